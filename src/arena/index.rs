//! The ways to find a match that is in memory: by id, by code, by player, and by deadline.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::Table;
use crate::game::{Game, Origin, Time};
use crate::ids::{InviteCode, MatchId, PlayerId};
use crate::records::Entry;
use crate::seat::Seat;
use crate::store::Position;

/// Trees, because a hash map that outgrows its table moves every entry at once, while all players wait.
#[derive(Default)]
pub struct Index {
    /// Live matches, and ended ones until they are in the records.
    pub tables: BTreeMap<MatchId, Arc<Table>>,
    pub codes: BTreeMap<InviteCode, MatchId>,
    pub seats: BTreeMap<PlayerId, Vec<Seating>>,
    /// Exactly one for each live match.
    pub alarms: BTreeSet<(Time, MatchId)>,
    /// In the journal's order.
    pub unsettled: VecDeque<(Position, Entry)>,
}

/// A player's place in a live match, with what a repeated join would know it by.
pub struct Seating {
    pub id: MatchId,
    pub request_id: Option<Box<str>>,
    pub rematch_of: Option<MatchId>,
}

impl Index {
    pub fn insert(&mut self, table: &Arc<Table>, game: &Game, alarm: Time) {
        self.tables.insert(table.id, table.clone());
        if game.ended().is_none() {
            self.alarms.insert((alarm, table.id));
            Seat::BOTH.into_iter().for_each(|seat| self.seat(game, seat));
            if let Origin::Invitation(code) = game.header().origin {
                self.codes.insert(code, table.id);
            }
        }
    }

    pub fn seat(&mut self, game: &Game, seat: Seat) {
        let (header, Some(entrant)) = (game.header(), game.entrant(seat)) else { return };
        let rematch_of = if let Origin::Rematch(earlier) = header.origin { Some(earlier) } else { None };
        let seating = Seating { id: header.id, request_id: entrant.request_id.clone(), rematch_of };
        // Most players have one match.
        self.seats.entry(entrant.player.id).or_insert_with(|| Vec::with_capacity(1)).push(seating);
    }

    pub fn move_alarm(&mut self, id: MatchId, alarm: &mut Time, to: Time) {
        if self.alarms.remove(&(*alarm, id)) {
            self.alarms.insert((to, id));
            *alarm = to;
        }
    }

    pub fn end(&mut self, game: &Arc<Game>, alarm: Time, position: Position) {
        let (id, players) = (game.header().id, game.players());
        self.alarms.remove(&(alarm, id));
        if let Origin::Invitation(code) = &game.header().origin {
            self.codes.remove(code);
        }
        for player in [players.one, players.two].into_iter().flatten() {
            let Some(seatings) = self.seats.get_mut(&player) else { continue };
            seatings.retain(|seating| seating.id != id);
            if seatings.is_empty() {
                self.seats.remove(&player);
            }
        }
        self.unsettled.push_back((position, Entry::Ended(game.clone())));
    }
}
