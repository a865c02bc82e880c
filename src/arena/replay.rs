//! Builds an arena from its journal. Replay consults no clock, chance or strategy.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::sleep;

use super::writer::{ROW_BYTES, TICK};
use super::{Arena, Clock, Journal, Running, Table, World, Writer};
use crate::game::{Game, Time};
use crate::ids::MatchId;
use crate::records::Entry;
use crate::store::format::{Batch, Fact, unreadable};
use crate::store::{Error, Lease, Position, Result};

/// After an outage, whoever must act has at least this long.
const GRACE: Duration = Duration::from_secs(30);
/// Work between two turns for the tasks of the node's other arenas.
const SLICE_BYTES: u64 = 256 << 10;

/// A journal as far as it has been read.
#[derive(Default)]
pub struct Replay {
    settled: Position,
    first: Option<Position>,
    last: Position,
    bytes: u64,
    now: Time,
    live: HashMap<MatchId, Box<Game>, foldhash::fast::FixedState>,
    unsettled: VecDeque<(Position, Entry)>,
}

impl Replay {
    pub fn read(&mut self, position: Position, batch: &[u8]) -> Result<()> {
        if self.first.is_some() && Some(position) != self.last.checked_add(1) {
            return Err(Error::Damaged("the journal has a gap".into()));
        }
        self.first.get_or_insert(position);
        self.last = position;
        self.bytes += batch.len() as u64 + ROW_BYTES;
        let (now, facts) = Batch::decode(batch)?;
        self.now = now;
        for fact in facts {
            let entry = match fact? {
                Fact::Match(game, rounds) => {
                    let game = game.with_history(rounds).ok_or_else(unreadable)?;
                    self.live.insert(game.header().id, game.into());
                    continue;
                }
                Fact::Step(id, step) => {
                    // Its start has been trimmed: it is settled, or comes again whole further on.
                    let Some(game) = self.live.get_mut(&id) else { continue };
                    game.apply(step, now).ok_or_else(unreadable)?;
                    let Some(ended) = game.ended().and_then(|_| self.live.remove(&id)) else { continue };
                    Entry::Ended(ended.into())
                }
                Fact::Guest(guest) => Entry::Guest(guest),
            };
            if position > self.settled {
                self.unsettled.push_back((position, entry));
            }
        }
        Ok(())
    }

    pub fn live(&self) -> impl Iterator<Item = &Game> {
        self.live.values().map(|game| &**game)
    }
}

impl Running {
    pub async fn open(world: Arc<World>, lease: Lease) -> Result<Self> {
        tokio::select! {
            biased;
            opened = Self::replay(world.clone(), lease) => opened,
            Err(error) = keep_renewing(&world, lease) => Err(error),
        }
    }

    async fn replay(world: Arc<World>, lease: Lease) -> Result<Self> {
        let mut replay = Replay { settled: world.records.settled(lease.journal).await?, ..Replay::default() };
        for (position, batch) in world.store.load(lease).await? {
            let before = replay.bytes;
            replay.read(position, &batch)?;
            if replay.bytes / SLICE_BYTES > before / SLICE_BYTES {
                yield_now().await;
            }
        }
        if replay.settled > replay.last {
            return Err(Error::Damaged("the journal is older than the records".into()));
        }
        let arena = Arc::new(Arena {
            world,
            lease,
            journal: Arc::new(Journal::after(replay.last)),
            clock: Clock::stopped_at(replay.now),
            index: Default::default(),
            history_bytes: 0.into(),
            grown_bytes: replay.bytes.into(),
            needed_from: 0.into(),
            cannot_settle: false.into(),
            stopping: Default::default(),
        });
        let mut running = Self { arena: arena.clone(), writer: Writer { oldest: replay.first.unwrap_or(1) } };
        let ended = replay.unsettled.iter().filter_map(|(_, entry)| match entry {
            Entry::Ended(game) => Some(Game::clone(game)),
            Entry::Guest(_) => None,
        });
        for (count, game) in (1..).zip(replay.live.into_values().map(|game| *game).chain(ended)) {
            Table::new(Some(arena.clone()), game).enrol(&arena, Some(replay.now.saturating_add(GRACE)));
            if count % 2_000 == 0 {
                yield_now().await;
            }
        }
        arena.index.lock().unsettled = replay.unsettled;
        arena.clock.run_for(Duration::ZERO);
        // This proves that the store takes writes, syncs whatever was read, and takes the place of any
        // failed batch that a crash could otherwise bring back.
        running.writer.commit(&arena).await?;
        Ok(running)
    }
}

async fn keep_renewing(world: &World, lease: Lease) -> Result<Infallible> {
    loop {
        sleep(TICK).await;
        world.store.renew(lease).await?;
    }
}
