//! From a join to a table. One lock covers all of it, so a cancel, a retry and a pairing have an order.

mod admission;
mod wait;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Node;
use crate::arena::{Arena, Pending, Table};
use crate::computer::Level;
use crate::game::{Entrant, Opponent, Origin, Settings};
use crate::ids::{InviteCode, MatchId, PlayerId, WallTime};
use crate::lobby::{Lobby, Place, Queue, Seeker};
use crate::refusal::{Reason, Refusal, Result};
use crate::seat::{BySeat, Seat};

pub use wait::Wait;

/// Far longer than any join can be on its way between nodes.
const FENCE_LIFE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Join {
    pub entrant: Entrant,
    pub wish: Wish,
    pub since: Instant,
    /// Orders the attempts at one `request_id` across nodes.
    pub attempt: WallTime,
}

#[derive(Clone)]
pub enum Wish {
    Quick { settings: Settings, rating: Option<i32>, computer_after: Option<Duration> },
    Computer(Settings, Level),
    Invite(Settings, Duration),
    Accept(InviteCode),
    Rematch { of: MatchId, settings: Settings, seat: Seat, computer: Option<Level> },
}

pub enum Joined {
    Seated(Arc<Table>),
    Waiting(Wait),
    /// For a reason that is not stored yet.
    Refused(Pending<Refusal>),
}

#[derive(Default)]
pub struct Hall {
    lobby: Lobby<Contact>,
    /// The latest attempt at each `request_id` that a node has claimed, and when.
    fences: HashMap<(PlayerId, Box<str>), (WallTime, Instant)>,
}

struct Contact {
    wish: Wish,
    attempt: WallTime,
    answer: oneshot::Sender<Result<Arc<Table>>>,
}

impl Hall {
    fn dismiss(&mut self, place: Place, refusal: Refusal) {
        if let Some((_, contact)) = self.lobby.leave(place) {
            let _ = contact.answer.send(Err(refusal));
        }
    }

    fn waiting_with(&self, player: PlayerId, request_id: &str) -> Option<(Place, &Seeker, &Contact)> {
        self.lobby.places(player).find(|(_, seeker, _)| seeker.entrant.request_id.as_deref() == Some(request_id))
    }
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

fn replaced() -> Refusal {
    Reason::Replaced.because("your newer request has taken this one's place")
}

impl Node {
    pub fn join(self: &Arc<Self>, mut join: Join) -> Result<Joined> {
        let hall = &mut *self.hall.lock();
        let (arena, player) = (self.own_arena()?, join.entrant.player.id);
        if self.closing.is_cancelled() {
            return Err(Refusal::unavailable());
        }
        let rematch_of = if let Wish::Rematch { of, .. } = join.wish { Some(of) } else { None };
        if let Some(table) = self.started_by(player, join.entrant.request_id.as_deref(), rematch_of) {
            return Ok(Joined::Seated(table));
        }
        let mut resumed = false;
        if let Some(request_id) = &join.entrant.request_id {
            if hall.fences.get(&(player, request_id.clone())).is_some_and(|(latest, _)| join.attempt < *latest) {
                return Err(replaced());
            }
            if let Some((place, seeker, contact)) = hall.waiting_with(player, request_id) {
                (join.wish, join.since, resumed) = (contact.wish.clone(), seeker.since, true);
                hall.dismiss(place, replaced());
            }
        }
        let Join { entrant, wish, since, attempt } = join;
        let (queue, settings) = match wish {
            Wish::Accept(code) => return self.accept(hall, code, &entrant),
            Wish::Quick { settings, rating: None, .. } => (Queue::Casual(settings), settings),
            Wish::Quick { settings, .. } => (Queue::Rated(settings.ruleset), settings),
            Wish::Rematch { of, settings, computer: None, .. } => (Queue::Rematch(of), settings),
            Wish::Rematch { of, settings, computer: Some(level), .. } => {
                self.admit(hall, player, false)?;
                return Ok(Joined::Seated(arena.start(
                    settings,
                    Origin::Rematch(of),
                    entrant,
                    Opponent::Computer(level),
                )));
            }
            Wish::Computer(settings, level) => {
                self.admit(hall, player, false)?;
                return Ok(Joined::Seated(arena.start(settings, Origin::Casual, entrant, Opponent::Computer(level))));
            }
            Wish::Invite(settings, valid_for) => {
                self.admit(hall, player, false)?;
                return Ok(Joined::Seated(arena.invite(settings, entrant, valid_for)));
            }
        };
        let earlier = hall.lobby.places(player).find(|(_, seeker, _)| seeker.queue == queue);
        match earlier.map(|(place, seeker, _)| (place, seeker.since)) {
            // This one has come from another node, and is the older.
            Some((_, other_since)) if since < other_since => return Err(replaced()),
            Some((place, _)) => hall.dismiss(place, replaced()),
            None if resumed => {}
            None => self.admit(hall, player, true)?,
        }
        let rating = if let Wish::Quick { rating: Some(rating), .. } = wish { rating } else { 0 };
        let seeker = Seeker { entrant, queue, rating, since };
        if let Some(opponent) = hall.lobby.opponent_for(&seeker, now()).and_then(|place| hall.lobby.leave(place)) {
            return Ok(Joined::Seated(pair(&arena, settings, opponent, seeker)));
        }
        let (answer, answered) = oneshot::channel();
        let place = hall.lobby.enter(seeker, Contact { wish: wish.clone(), attempt, answer });
        Ok(Joined::Waiting(Wait { node: self.clone(), place: Some(place), queue, settings, wish, since, answered }))
    }

    /// Stops every earlier attempt at a join on this node, and finds the live match that one started.
    pub fn claim(
        &self,
        player: PlayerId,
        request_id: Option<&str>,
        rematch_of: Option<MatchId>,
        attempt: WallTime,
    ) -> Option<MatchId> {
        let hall = &mut *self.hall.lock();
        if let Some(request_id) = request_id {
            let fence = hall.fences.entry((player, request_id.into())).or_insert((attempt, now()));
            *fence = (attempt.max(fence.0), now());
            if let Some((place, ..)) =
                hall.waiting_with(player, request_id).filter(|(.., older)| older.attempt < attempt)
            {
                hall.dismiss(place, replaced());
            }
        }
        self.started_by(player, request_id, rematch_of).map(|table| table.id)
    }

    /// Which of a match's players waits here for a rematch.
    pub fn rematch_offer(&self, of: MatchId, players: BySeat<Option<PlayerId>>) -> Option<Seat> {
        let lobby = &self.hall.lock().lobby;
        players.find(|player| {
            player.is_some_and(|player| lobby.places(player).any(|(_, seeker, _)| seeker.queue == Queue::Rematch(of)))
        })
    }

    pub fn live_count(&self, player: PlayerId) -> usize {
        self.arenas.read().iter().map(|arena| arena.live_count(player)).sum()
    }

    pub fn waiting(&self) -> usize {
        self.hall.lock().lobby.waiting()
    }

    /// Their streams end as UNAVAILABLE.
    pub(super) fn dismiss_waiters(&self) {
        let hall = &mut *self.hall.lock();
        for place in hall.lobby.everyone() {
            hall.dismiss(place, Refusal::unavailable());
        }
    }

    pub(super) fn tidy_hall(&self) {
        self.hall.lock().fences.retain(|_, (_, set)| now() < *set + FENCE_LIFE);
    }

    pub fn started_by(
        &self,
        player: PlayerId,
        request_id: Option<&str>,
        rematch_of: Option<MatchId>,
    ) -> Option<Arc<Table>> {
        request_id.map(drop).or(rematch_of.map(drop))?;
        self.arenas.read().iter().find_map(|arena| arena.started_by(player, request_id, rematch_of))
    }

    /// The live match whose invitation this player has accepted already.
    pub fn accepted_by(&self, player: PlayerId, code: InviteCode) -> Option<Arc<Table>> {
        self.arena(code.journal)?
            .invitation(code)
            .filter(|table| table.peek(|game| game.seat_of(player)) == Some(Seat::Two))
    }

    fn accept(&self, hall: &Hall, code: InviteCode, entrant: &Entrant) -> Result<Joined> {
        let arena = self.arena(code.journal).ok_or_else(Refusal::unavailable)?;
        let Some(table) = arena.invitation(code) else {
            return Ok(Joined::Refused(arena.pending(Refusal::no_such_invitation())));
        };
        if table.peek(|game| game.seat_of(entrant.player.id)).is_none() {
            self.admit_player(hall, entrant.player.id)?;
        }
        Ok(table.accept(entrant).map_or_else(Joined::Refused, |()| Joined::Seated(table)))
    }
}

/// Seats a waiter, whom it tells, with a newcomer.
fn pair(arena: &Arc<Arena>, settings: Settings, (waiter, contact): (Seeker, Contact), newcomer: Seeker) -> Arc<Table> {
    let origin = match waiter.queue {
        Queue::Casual(_) => Origin::Casual,
        Queue::Rated(_) => Origin::Rated,
        Queue::Rematch(of) => Origin::Rematch(of),
    };
    let (one, two) = match contact.wish {
        Wish::Rematch { seat: Seat::Two, .. } => (newcomer, waiter),
        _ => (waiter, newcomer),
    };
    let table = arena.start(settings, origin, one.entrant, Opponent::Player(two.entrant));
    // A waiter who has just gone never moves, and the clock aborts the match.
    let _ = contact.answer.send(Ok(table.clone()));
    table
}
