//! The live matches of one journal.
//!
//! Locks are taken in one order, and never across an await: a table, the index, the journal.

mod clock;
mod index;
mod journal;
mod replay;
mod table;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use tokio_util::sync::CancellationToken;

use crate::game::{Entrant, Game, Header, Opponent, Origin, Settings};
use crate::ids::{InviteCode, JournalNumber, MatchId, Player, PlayerId, WallTime};
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::records::{Entry, Records};
use crate::store::format::Fact;
use crate::store::{Lease, Store};

use clock::Clock;
use index::Index;
use journal::Journal;
pub use journal::Pending;
pub use replay::Replay;
pub use table::{Follower, Table};
use writer::Writer;

/// What a node and its arenas take from outside. A simulation brings its own chance and calendar.
pub struct World {
    pub store: Arc<dyn Store>,
    pub records: Records,
    pub limits: Limits,
    pub metrics: Metrics,
    pub rng: Mutex<StdRng>,
    pub wall_time: fn() -> WallTime,
    /// The journal is not trimmed before it has grown by this many bytes.
    pub trim_after: u64,
}

impl World {
    pub fn new(store: Arc<dyn Store>, limits: Limits) -> Self {
        let (records, rng) = (Records::new(store.clone()), Mutex::new(rand::make_rng()));
        Self {
            store,
            records,
            limits,
            metrics: Metrics::default(),
            rng,
            wall_time: crate::ids::wall_time,
            trim_after: 4 << 20,
        }
    }
}

pub struct Arena {
    world: Arc<World>,
    lease: Lease,
    journal: Arc<Journal>,
    clock: Clock,
    index: Mutex<Index>,
    history_bytes: AtomicUsize,
    /// What the journal has grown by since it was last rewritten.
    grown_bytes: AtomicU64,
    /// Batches before this one are no longer needed.
    needed_from: AtomicU64,
    /// The last attempt to write the records failed.
    cannot_settle: AtomicBool,
    stopping: CancellationToken,
}

/// How full an arena is.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub live: usize,
    pub unsettled: usize,
    pub history_bytes: usize,
    pub uncommitted_bytes: usize,
}

impl Arena {
    pub fn number(&self) -> JournalNumber {
        self.lease.journal
    }

    pub fn is_open(&self) -> bool {
        !self.journal.is_closed() && !self.stopping.is_cancelled()
    }

    pub fn is_settling(&self) -> bool {
        !self.cannot_settle.load(Relaxed)
    }

    /// Asks the arena to store what it has, and give up its journal.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    pub fn start(self: &Arc<Self>, settings: Settings, origin: Origin, one: Entrant, two: Opponent) -> Arc<Table> {
        self.create(settings, origin, one, two, settings.move_time)
    }

    pub fn invite(self: &Arc<Self>, settings: Settings, inviter: Entrant, valid_for: Duration) -> Arc<Table> {
        let code = InviteCode::new(self.number(), &mut *self.world.rng.lock());
        self.create(settings, Origin::Invitation(code), inviter, Opponent::Nobody, valid_for)
    }

    /// Gives a new guest a profile.
    pub fn welcome(&self, guest: Player) -> Pending<()> {
        let mut index = self.index.lock();
        let position = self.journal.write([Fact::Guest(guest.clone())], |_| None);
        index.unsettled.push_back((position, Entry::Guest(guest)));
        Pending::until(&self.journal, position, ())
    }

    pub fn table(&self, id: MatchId) -> Option<Arc<Table>> {
        self.index.lock().tables.get(&id).cloned()
    }

    pub fn invitation(&self, code: InviteCode) -> Option<Arc<Table>> {
        let index = self.index.lock();
        index.tables.get(index.codes.get(&code)?).cloned()
    }

    /// The live match that an earlier join with the same `request_id`, or for the same rematch, started.
    pub fn started_by(
        &self,
        player: PlayerId,
        request_id: Option<&str>,
        rematch_of: Option<MatchId>,
    ) -> Option<Arc<Table>> {
        let index = self.index.lock();
        let seating = index.seats.get(&player)?.iter().find(|seating| {
            request_id.is_some() && seating.request_id.as_deref() == request_id
                || rematch_of.is_some() && seating.rematch_of == rematch_of
        })?;
        index.tables.get(&seating.id).cloned()
    }

    pub fn live_count(&self, player: PlayerId) -> usize {
        self.index.lock().seats.get(&player).map_or(0, Vec::len)
    }

    /// A player's live matches, or the ended ones that are not yet in the records.
    pub fn tables_of(&self, player: PlayerId, live: bool) -> Vec<Arc<Table>> {
        let index = self.index.lock();
        let table = |id: &MatchId| index.tables.get(id).cloned();
        if live {
            return index.seats.get(&player).into_iter().flatten().filter_map(|seating| table(&seating.id)).collect();
        }
        let own = index.unsettled.iter().filter_map(|(_, entry)| match entry {
            Entry::Ended(game) => game.seat_of(player).and_then(|_| table(&game.header().id)),
            Entry::Guest(_) => None,
        });
        own.collect()
    }

    /// A player whom the records have not met yet.
    pub fn newcomer(&self, id: PlayerId) -> Option<Player> {
        let seated = |game: &Game| Some(game.entrant(game.seat_of(id)?)?.player.clone());
        self.tables_of(id, true).first().and_then(|table| table.peek(seated)).or_else(|| {
            self.index
                .lock()
                .unsettled
                .iter()
                .flat_map(|(_, entry)| entry.players())
                .find(|player| player.id == id)
                .cloned()
        })
    }

    /// Holds back a value that depends on the arena as a whole, such as that something is absent.
    pub fn pending<T>(&self, value: T) -> Pending<T> {
        Pending::until(&self.journal, self.journal.latest(), value)
    }

    pub fn load(&self) -> Load {
        let index = self.index.lock();
        Load {
            live: index.alarms.len(),
            unsettled: index.unsettled.len(),
            history_bytes: self.history_bytes.load(Relaxed),
            uncommitted_bytes: self.journal.backlog().1,
        }
    }

    fn create(
        self: &Arc<Self>,
        settings: Settings,
        origin: Origin,
        one: Entrant,
        two: Opponent,
        time: Duration,
    ) -> Arc<Table> {
        let created = (self.world.wall_time)();
        let id = MatchId::new(self.number(), created, &mut *self.world.rng.lock());
        let game = Game::new(Header { id, created, settings, origin, one, two }, self.clock.now() + time);
        let table = Table::new(Some(self.clone()), game);
        table.enrol(self, None);
        if self.journal.is_closed() {
            // It would keep a closed arena alive.
            self.index.lock().tables.remove(&id);
        }
        table
    }

    /// Ends every stream, and lets go of the tables, which would otherwise keep the arena alive.
    fn close(&self) {
        self.journal.close();
        let index = std::mem::take(&mut *self.index.lock());
        index.tables.values().for_each(|table| table.wake_followers());
    }
}

/// An arena's work, which must be run. Dropping it is a crash: nothing unstored is ever told.
pub struct Running {
    pub arena: Arc<Arena>,
    writer: Writer,
}

impl Running {
    /// Serves until the arena is stopped or a commit fails.
    pub async fn run(mut self) -> crate::store::Result<()> {
        let arena = &self.arena;
        tokio::select! {
            biased;
            stopped = self.writer.run(arena) => stopped?,
            never = arena.keep_time() => match never {},
            never = arena.keep_settling() => match never {},
            never = arena.keep_trimming() => match never {},
        }
        arena.journal.close();
        let Load { live, unsettled, .. } = arena.load();
        // An unstored step may have ended a match, but then it is unsettled.
        arena.world.store.release(arena.lease, live + unsettled == 0).await
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.arena.close();
    }
}
