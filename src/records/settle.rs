//! Enters ended matches and new guests in the records, exactly once.
//!
//! The journal's settled position commits with them, so neither a crash nor a second node can count
//! one again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Leader, Profile, Records, keys};
use crate::game::{Ending, Game};
use crate::ids::{JournalNumber, Player, PlayerId, WallTime};
use crate::rules::{Outcome, Ruleset};
use crate::seat::{BySeat, Seat};
use crate::store::{Change, Error, Position, Result, format};

/// The fewest entries that are worth a write, when writes keep colliding.
const LEAST_SHARE: usize = 256;

#[derive(Clone)]
pub enum Entry {
    Ended(Arc<Game>),
    Guest(Player),
}

impl Entry {
    pub fn players(&self) -> impl Iterator<Item = &Player> {
        let players = match self {
            Self::Ended(game) => Seat::BOTH.map(|seat| Some(&game.entrant(seat)?.player)),
            Self::Guest(guest) => [Some(guest), None],
        };
        players.into_iter().flatten()
    }
}

impl Records {
    /// `entries` are all that the journal holds up to the last of their positions, in order.
    pub async fn settle(&self, journal: JournalNumber, entries: &[(Position, Entry)]) -> Result<()> {
        let _turn = self.turn.lock().await;
        let mut share = entries.len();
        loop {
            let revision = self.store.revision().await?;
            let settled = self.settled(journal).await?;
            let after = |position: Position| entries.partition_point(|(entered, _)| *entered <= position);
            let rest = &entries[after(settled)..];
            let Some(&(through, _)) = rest.iter().take(share).next_back() else { return Ok(()) };
            let mut ledger = self.enter(&entries[after(settled)..after(through)]).await?;
            ledger.changes.insert(keys::settled(journal), Some(format::encode(&through)));
            match self.store.write(revision, ledger.close().await).await? {
                true if after(through) == entries.len() => return Ok(()),
                true => {}
                // Another node got in first, as it always would before a batch that takes too long.
                false => share = LEAST_SHARE.max(share / 2),
            }
        }
    }

    async fn enter(&self, entries: &[(Position, Entry)]) -> Result<Ledger> {
        let mut players = BTreeSet::new();
        in_slices(entries, |(_, entry)| players.extend(entry.players().map(|player| player.id))).await;
        let stored = self.store.get(players.iter().copied().map(keys::profile).collect()).await?;
        let (mut ledger, mut failure) = (Ledger::default(), None);
        in_slices(players.into_iter().zip(stored), |(player, bytes)| {
            match bytes.as_deref().map(format::decode).transpose() {
                Ok(profile) => ledger.profiles.extend(profile.map(|profile| (player, profile))),
                Err(error @ Error::Damaged(_)) => {
                    tracing::error!(%error, %player, "cannot count a player's matches");
                    ledger.damaged.push(player);
                }
                Err(error) => failure = Some(error),
            }
        })
        .await;
        failure.map_or(Ok(()), Err)?;
        in_slices(entries, |(_, entry)| ledger.enter(entry)).await;
        Ok(ledger)
    }
}

/// Gives the players' tasks turns in between. On a saturated node a turn is long, so there are only a
/// few, or the records would never catch up.
pub async fn in_slices<T>(items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>, mut work: impl FnMut(T)) {
    let items = items.into_iter();
    let slice = (items.len() / 12).max(128);
    for (done, item) in (1..).zip(items) {
        work(item);
        if done % slice == 0 {
            tokio::task::yield_now().await;
        }
    }
}

#[derive(Default)]
struct Ledger {
    profiles: BTreeMap<PlayerId, Profile>,
    /// Their profiles stay as they are, and hold up nobody else's.
    damaged: Vec<PlayerId>,
    /// Sorted, so that the database meets each of its pages once.
    changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl Ledger {
    fn enter(&mut self, entry: &Entry) {
        for player in entry.players() {
            // A login's name may change, and the latest stands.
            self.profile(player).player.name = player.name.clone();
        }
        let Entry::Ended(game) = entry else { return };
        let Some((ending, time)) = game.ended() else { return };
        let id = game.header().id;
        self.changes.insert(keys::game(id), Some(format::encode(game)));
        if game.score().rounds() > 0 {
            self.changes.insert(keys::rounds(id), Some(format::encode(&game.pack_history())));
        }
        for player in entry.players() {
            self.changes.insert(keys::history(player.id, (time, id)), Some(Vec::new()));
        }
        if ending.counts() {
            self.count(game, ending, time);
        }
    }

    fn count(&mut self, game: &Game, ending: Ending, time: WallTime) {
        let players = BySeat::from_fn(|seat| Some(&game.entrant(seat)?.player));
        for seat in Seat::BOTH {
            let Some(profile) = players[seat].map(|player| self.profile(player)) else { continue };
            let tally =
                if players[!seat].is_some() { &mut profile.against_players } else { &mut profile.against_computer };
            let count = match seat.outcome(ending.winner()) {
                Outcome::Win => &mut tally.wins,
                Outcome::Loss => &mut tally.losses,
                Outcome::Tie => &mut tally.draws,
            };
            *count = count.saturating_add(1);
        }
        if let Some(players) = players.both().filter(|_| game.is_rated()) {
            self.rate(game.header().settings.ruleset, players, ending.winner(), time);
        }
    }

    fn rate(&mut self, ruleset: Ruleset, players: BySeat<&Player>, winner: Option<Seat>, time: WallTime) {
        let before = players.map(|player| self.profile(player).rating(ruleset));
        for seat in Seat::BOTH {
            let (player, rating) = (players[seat], before[seat].after(seat.outcome(winner), before[!seat], time));
            let ratings = &mut self.profile(player).ratings;
            ratings.retain(|(rated, _)| *rated != ruleset);
            ratings.push((ruleset, rating));
            ratings.sort_by_key(|(rated, _)| *rated as u8);

            let place = |rating| keys::leader(ruleset, keys::standing(rating, player.id));
            if !before[seat].is_provisional() {
                self.changes.insert(place(&before[seat]), None);
            }
            if !rating.is_provisional() {
                self.changes.insert(place(&rating), Some(format::encode(&Leader { player: player.clone(), rating })));
            }
        }
    }

    fn profile(&mut self, player: &Player) -> &mut Profile {
        self.profiles.entry(player.id).or_insert_with(|| Profile::new(player.clone()))
    }

    async fn close(self) -> Vec<Change> {
        let Self { profiles, damaged, mut changes } = self;
        in_slices(profiles, |(id, profile)| {
            if !damaged.contains(&id) {
                changes.insert(keys::profile(id), Some(format::encode(&profile)));
            }
        })
        .await;
        changes.into_iter().collect()
    }
}
