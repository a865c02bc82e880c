//! What is kept: journals of live matches, and ordered records of everything else.
//!
//! The trait knows only bytes, so the game and the records are written once for every database.

mod copy;
pub mod format;
mod leases;
mod memory;
mod postgres;
mod sqlite;

use std::net::IpAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::ids::JournalNumber;
use crate::refusal::Refusal;

pub use copy::{copy, secret};
pub use memory::Memory;

/// How long a lease on a shared store lasts after each append.
pub const LEASE_TERM: Duration = Duration::from_secs(3);

/// Counts a journal's batches from 1, without gaps.
pub type Position = u64;
pub type Key = Vec<u8>;
/// A record to set, or with `None` to delete.
pub type Change = (Key, Option<Vec<u8>>);
pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("another node has taken over the journal")]
    Fenced,
    /// A write that fails like this may or may not have happened.
    #[error("{0}")]
    Failed(String),
    #[error("the store is damaged: {0}. Restore it from a backup")]
    Damaged(String),
    #[error("the store has format {0}, from a newer version of rps")]
    Newer(u32),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if matches!(error, Error::Damaged(_) | Error::Newer(_)) {
            tracing::error!(%error, "cannot read a record");
        }
        Self::unavailable()
    }
}

/// The right to append to a journal, until somebody acquires it with a later epoch.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub journal: JournalNumber,
    pub epoch: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// By the node with this address.
    Held(Arc<str>),
    /// That node has stopped renewing.
    Lapsed(Arc<str>),
    /// It has live matches, and awaits a holder.
    Released,
    /// All of its matches are in the records.
    Vacant,
}

#[derive(Clone, Debug)]
pub struct JournalState {
    pub number: JournalNumber,
    pub epoch: u64,
    pub tenure: Tenure,
}

#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub journals: Vec<JournalState>,
    /// The store's own clock, which every node reads alike.
    pub time: Duration,
}

/// A piece of a consistent image of a store.
pub enum Exported {
    Batch(JournalNumber, Position, Vec<u8>),
    Records(Vec<(Key, Vec<u8>)>),
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Whether other nodes may use this store at the same time. Only then do leases lapse.
    fn is_shared(&self) -> bool;

    async fn directory(&self) -> Result<Directory>;

    /// Takes a journal, unless it has changed hands since `epoch` or another node's lease is running.
    /// Epoch 0 creates it.
    async fn acquire(&self, journal: JournalNumber, epoch: u64, holder: &str) -> Result<Option<Lease>>;

    /// Every batch that any earlier holder appended and did not trim, in order.
    async fn load(&self, lease: Lease) -> Result<Vec<(Position, Vec<u8>)>>;

    /// At once: renews the lease, stores a batch durably, and drops the batches in `trim`.
    async fn append(&self, lease: Lease, position: Position, batch: Bytes, trim: Range<Position>) -> Result<()>;

    async fn renew(&self, lease: Lease) -> Result<()>;

    async fn release(&self, lease: Lease, vacant: bool) -> Result<()>;

    /// How many times the records have been written.
    async fn revision(&self) -> Result<u64>;

    async fn get(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>>;

    /// The last `limit` records in a range of keys, last first.
    async fn scan_back(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Vec<u8>)>>;

    /// Makes all of the changes durably, or none and `false` if `revision` is no longer the latest.
    async fn write(&self, revision: u64, changes: Vec<Change>) -> Result<bool>;

    /// Does a little of the work that writes have put off, and says whether there was any.
    async fn catch_up(&self) -> Result<bool> {
        Ok(false)
    }

    /// Sends everything as it stood at one instant.
    async fn export(&self, to: mpsc::Sender<Exported>) -> Result<()>;

    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// This machine's address as the database sees it.
    async fn own_address(&self) -> Result<Option<IpAddr>> {
        Ok(None)
    }
}

/// What `--store` names. It has no `Debug`: a URL may hold a password.
#[derive(Clone)]
pub enum Location {
    Memory,
    Folder(PathBuf),
    Postgres(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Creates the store if there is none.
    Write,
    /// For a copy, which must not disturb a store that is there already.
    Create,
    /// Beside a running server.
    Read,
}

impl From<&str> for Location {
    fn from(text: &str) -> Self {
        let text = text.trim();
        if text.eq_ignore_ascii_case("memory") {
            Self::Memory
        } else if text.contains("://") {
            Self::Postgres(text.into())
        } else {
            Self::Folder(text.into())
        }
    }
}

impl Location {
    pub async fn open(&self, access: Access) -> Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Memory => Arc::new(Memory::default()),
            Self::Folder(folder) => Arc::new(sqlite::Sqlite::open(folder, access)?),
            Self::Postgres(url) => Arc::new(postgres::Postgres::open(url, access).await?),
        })
    }
}

impl Error {
    /// Keeps the causes, which database drivers leave out of their messages.
    fn failed(error: impl Into<anyhow::Error>) -> Self {
        Self::Failed(format!("{:#}", error.into()))
    }
}

async fn send(to: &mpsc::Sender<Exported>, piece: Exported) -> Result<()> {
    to.send(piece).await.map_err(|_| abandoned())
}

fn abandoned() -> Error {
    Error::Failed("the copy was abandoned".into())
}
