//! A store that dies with its process.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::leases::Leases;
use super::{Change, Directory, Error, Exported, Key, Lease, Position, Result, Store};
use crate::ids::JournalNumber;

#[derive(Default)]
pub struct Memory {
    journals: Mutex<Journals>,
    records: Mutex<(u64, Records)>,
}

type Records = BTreeMap<Key, Box<[u8]>>;

#[derive(Default)]
struct Journals {
    leases: Leases,
    batches: BTreeMap<(JournalNumber, Position), Vec<u8>>,
}

impl Memory {
    /// One that several nodes in this process may share, as in a simulation.
    pub fn shared() -> Self {
        let memory = Self::default();
        memory.journals.lock().leases.lapse = true;
        memory
    }
}

#[async_trait]
impl Store for Memory {
    fn is_shared(&self) -> bool {
        self.journals.lock().leases.lapse
    }

    async fn directory(&self) -> Result<Directory> {
        Ok(self.journals.lock().leases.directory())
    }

    async fn acquire(&self, journal: JournalNumber, epoch: u64, holder: &str) -> Result<Option<Lease>> {
        Ok(self.journals.lock().leases.acquire(journal, epoch, holder))
    }

    async fn load(&self, Lease { journal, .. }: Lease) -> Result<Vec<(Position, Vec<u8>)>> {
        let batches = &self.journals.lock().batches;
        Ok(batches.range((journal, 0)..=(journal, Position::MAX)).map(|(key, batch)| (key.1, batch.clone())).collect())
    }

    async fn append(&self, lease: Lease, position: Position, batch: Bytes, trim: Range<Position>) -> Result<()> {
        let mut journals = self.journals.lock();
        journals.leases.renew(lease)?;
        journals.batches.insert((lease.journal, position), batch.to_vec());
        for old in trim {
            journals.batches.remove(&(lease.journal, old));
        }
        Ok(())
    }

    async fn renew(&self, lease: Lease) -> Result<()> {
        self.journals.lock().leases.renew(lease)
    }

    async fn release(&self, lease: Lease, vacant: bool) -> Result<()> {
        self.journals.lock().leases.release(lease, vacant)
    }

    async fn revision(&self) -> Result<u64> {
        Ok(self.records.lock().0)
    }

    async fn get(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>> {
        let (_, records) = &*self.records.lock();
        Ok(keys.iter().map(|key| Some(records.get(key)?.to_vec())).collect())
    }

    async fn scan_back(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Vec<u8>)>> {
        let (_, records) = &*self.records.lock();
        let found = records.range(..keys.end).rev().take_while(|(key, _)| **key >= keys.start).take(limit);
        Ok(found.map(|(key, value)| (key.clone(), value.to_vec())).collect())
    }

    async fn write(&self, revision: u64, changes: Vec<Change>) -> Result<bool> {
        let (latest, records) = &mut *self.records.lock();
        if *latest != revision {
            return Ok(false);
        }
        *latest += 1;
        for (key, value) in changes {
            match value {
                Some(value) => records.insert(key, value.into()),
                None => records.remove(&key),
            };
        }
        Ok(true)
    }

    async fn export(&self, _: mpsc::Sender<Exported>) -> Result<()> {
        Err(Error::Failed("the memory store keeps nothing to copy".into()))
    }
}
