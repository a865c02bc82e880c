//! One server's share of the service: the arenas that it holds, its lobby, and where the rest is.

mod keeper;
mod matchmaker;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::arena::{Arena, Load, Table, World};
use crate::game::Game;
use crate::ids::{JournalNumber, MatchId};
use crate::lobby::Queue;
use crate::refusal::{Refusal, Result};
use crate::store::{self, Directory, Tenure, format};

pub use keeper::Keeper;
use matchmaker::Hall;
pub use matchmaker::{Join, Joined, Wait, Wish};

/// Where another node takes its peers' calls.
pub type Address = Arc<str>;

/// Seconds for which a queue's home stays on one node.
const TURN: u64 = 2;
const SHARED_FROM_BYTES: usize = 2 << 10;

pub struct Node {
    pub world: Arc<World>,
    address: Address,
    /// New matches go to the first. The others were adopted, and are given up once they are empty.
    arenas: RwLock<Vec<Arc<Arena>>>,
    directory: RwLock<Directory>,
    looks_begun: AtomicU64,
    /// The latest finished read of the directory, by its number.
    last_look: tokio::sync::Mutex<Option<(u64, store::Result<()>)>>,
    /// Matches from the archive that somebody is reading.
    shelf: Mutex<HashMap<MatchId, Weak<Table>>>,
    hall: Mutex<Hall>,
    disk_is_low: AtomicBool,
    pub serving: watch::Sender<bool>,
    /// Cancelled when the node begins to shut down.
    pub closing: CancellationToken,
}

/// Who answers for a journal's matches.
pub enum Host {
    Arena(Arc<Arena>),
    /// Nobody holds the journal, and all of its matches are in the records.
    Archive,
    Peer(Address),
}

pub enum Found<T> {
    Here(T),
    Elsewhere(Address),
}

impl Node {
    pub fn new(world: World, address: Address) -> Arc<Self> {
        Arc::new(Self {
            world: Arc::new(world),
            address,
            arenas: RwLock::default(),
            directory: RwLock::default(),
            looks_begun: 0.into(),
            last_look: None.into(),
            shelf: Mutex::default(),
            hall: Mutex::default(),
            disk_is_low: false.into(),
            serving: watch::Sender::new(false),
            closing: CancellationToken::new(),
        })
    }

    pub fn is_clustered(&self) -> bool {
        self.world.store.is_shared()
    }

    pub fn arenas(&self) -> Vec<Arc<Arena>> {
        self.arenas.read().iter().filter(|arena| arena.is_open()).cloned().collect()
    }

    /// The arena that takes new matches and guests.
    pub fn own_arena(&self) -> Result<Arc<Arena>> {
        self.arenas.read().iter().find(|arena| arena.is_open()).cloned().ok_or_else(Refusal::unavailable)
    }

    /// `forwarded` says that a peer chose this node, so that the call goes no further.
    pub async fn host(&self, journal: JournalNumber, forwarded: bool) -> Result<Host> {
        if let Some(arena) = self.arena(journal) {
            return Ok(Host::Arena(arena));
        }
        match self.tenure(journal) {
            Tenure::Held(holder) if holder != self.address && !forwarded => return Ok(Host::Peer(holder)),
            // Saying that there is no such match takes fresh knowledge.
            _ => self.refresh().await?,
        };
        match self.tenure(journal) {
            Tenure::Held(holder) if holder != self.address && !forwarded => Ok(Host::Peer(holder)),
            Tenure::Vacant => Ok(self.archivist().filter(|_| !forwarded).map_or(Host::Archive, Host::Peer)),
            _ => self.arena(journal).map(Host::Arena).ok_or_else(Refusal::unavailable),
        }
    }

    /// The one lookup: memory, then the archive, which gives the same type.
    pub async fn find(&self, id: MatchId, forwarded: bool) -> Result<Found<Arc<Table>>> {
        let arena = match self.host(id.journal(), forwarded).await? {
            Host::Peer(address) => return Ok(Found::Elsewhere(address)),
            Host::Archive => None,
            Host::Arena(arena) => match arena.table(id) {
                Some(table) => return Ok(Found::Here(table)),
                None => Some(arena),
            },
        };
        match (self.world.records.game(id).await?, arena) {
            (Some(game), _) => Ok(Found::Here(self.shelve(game))),
            // An arena that has just closed finds nothing either.
            (None, Some(arena)) => Err(arena.pending(Refusal::no_such_match()).open().await?),
            (None, None) => Err(Refusal::no_such_match()),
        }
    }

    /// The journals that may have matches outside the records, and the other nodes that hold some.
    pub async fn survey(&self) -> Result<(Vec<JournalNumber>, Vec<Address>)> {
        let directory = self.refresh().await?;
        let occupied = directory.journals.iter().filter(|journal| journal.tenure != Tenure::Vacant);
        let peers = holders(&directory).into_iter().filter(|holder| **holder != self.address).cloned();
        Ok((occupied.map(|journal| journal.number).collect(), peers.collect()))
    }

    /// The other node on which a queue's waiters meet just now, unless it is this one.
    ///
    /// A quick queue's home moves from node to node. If it stood still, a lone waiter could wait there
    /// for ever while another node paired a steady stream of its own.
    pub fn home(&self, queue: Queue) -> Option<Address> {
        let home = match queue {
            Queue::Rematch(id) => match self.tenure(id.journal()) {
                _ if self.arena(id.journal()).is_some() => None,
                Tenure::Held(holder) => Some(holder),
                Tenure::Vacant => self.archivist(),
                _ => None,
            },
            _ => {
                let directory = self.directory.read();
                let nodes = holders(&directory);
                let turn =
                    format::encode(&queue).into_iter().map(u64::from).sum::<u64>() + directory.time.as_secs() / TURN;
                nodes.get(turn.checked_rem(nodes.len() as u64)? as usize).copied().cloned()
            }
        };
        home.filter(|home| *home != self.address)
    }

    /// Whether, as far as this node has heard, only the archive can answer for a journal.
    pub fn is_vacant(&self, journal: JournalNumber) -> bool {
        self.tenure(journal) == Tenure::Vacant
    }

    /// Forgets what is no longer needed. Call it now and then.
    pub fn tidy(&self) {
        self.shelf.lock().retain(|_, table| table.strong_count() > 0);
        self.tidy_hall();
    }

    pub fn load(&self) -> Load {
        self.arenas.read().iter().map(|arena| arena.load()).fold(Load::default(), |sum, load| Load {
            live: sum.live + load.live,
            unsettled: sum.unsettled + load.unsettled,
            history_bytes: sum.history_bytes + load.history_bytes,
            uncommitted_bytes: sum.uncommitted_bytes + load.uncommitted_bytes,
        })
    }

    pub fn arena(&self, journal: JournalNumber) -> Option<Arc<Arena>> {
        self.arenas.read().iter().find(|arena| arena.number() == journal).cloned()
    }

    fn tenure(&self, journal: JournalNumber) -> Tenure {
        let directory = self.directory.read();
        directory
            .journals
            .iter()
            .find(|state| state.number == journal)
            .map_or(Tenure::Vacant, |state| state.tenure.clone())
    }

    /// The other node, unless it is this one, that sweeps the records and takes the rematch offers for
    /// matches whose journal nobody holds.
    fn archivist(&self) -> Option<Address> {
        holders(&self.directory.read()).first().copied().filter(|first| **first != self.address).cloned()
    }

    /// Gives a directory that was read after this call began. Callers share reads, so that no crowd of
    /// them can come between the node and its lease.
    async fn refresh(&self) -> store::Result<Directory> {
        let begun = self.looks_begun.load(SeqCst);
        let mut last = self.last_look.lock().await;
        if last.as_ref().is_none_or(|(number, _)| *number < begun) {
            let number = self.looks_begun.fetch_add(1, SeqCst);
            *last = Some((number, self.world.store.directory().await.map(|fresh| *self.directory.write() = fresh)));
        }
        last.as_ref().map_or(Ok(()), |(_, outcome)| outcome.clone()).map(|()| self.directory.read().clone())
    }

    /// A long match's readers share one copy of it.
    fn shelve(&self, game: Game) -> Arc<Table> {
        let (id, long) = (game.header().id, game.heap_bytes() > SHARED_FROM_BYTES);
        let mut shelf = self.shelf.lock();
        shelf.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let table = Table::archived(game);
            long.then(|| shelf.insert(id, Arc::downgrade(&table)));
            table
        })
    }
}

/// The nodes that are alive, in the same order for everyone.
fn holders(directory: &Directory) -> Vec<&Address> {
    let held = directory.journals.iter().filter_map(|journal| match &journal.tenure {
        Tenure::Held(holder) => Some(holder),
        _ => None,
    });
    let mut holders: Vec<_> = held.collect();
    holders.sort();
    holders.dedup();
    holders
}
