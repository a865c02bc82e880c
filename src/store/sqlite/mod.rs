//! The default store: two SQLite files, so that settling records never holds up a move.

mod folder;
mod recent;
mod records;
mod worker;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};
use tokio::sync::mpsc;

use super::leases::Leases;
use super::{Access, Change, Directory, Error, Exported, Key, Lease, Position, Result, Store, abandoned, send};
use crate::ids::JournalNumber;
use folder::{Folder, JOURNAL, RECORDS};
use records::{Records, revision};
use worker::Worker;

/// A batch's row id is its journal above its position.
const POSITION_BITS: u32 = 47;
const LAST_POSITION: Position = (1 << POSITION_BITS) - 1;

fn row(journal: JournalNumber, position: Position) -> u64 {
    u64::from(journal) << POSITION_BITS | position
}

pub struct Sqlite {
    journal: Worker,
    reader: Worker,
    writer: Worker,
    records: Arc<Records>,
    /// The folder's lock keeps other processes out, so leases need not be stored.
    leases: Mutex<Leases>,
    folder: Arc<Folder>,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Failed(error.to_string()),
        }
    }
}

impl Sqlite {
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let folder = Folder::open(path, access)?;
        let (journal, writer, reader) = (folder.connect(JOURNAL)?, folder.connect(RECORDS)?, folder.connect(RECORDS)?);
        // The records grow without bound, so they are checked as they are read instead.
        let verdict: String = journal.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Error::Damaged(format!("{JOURNAL}: {}", verdict.replace('\n', " "))));
        }
        // Every commit waits while SQLite checkpoints the journal, so that must be little work.
        journal.execute_batch("PRAGMA wal_autocheckpoint = 256")?;
        // They wait for the disk behind the records' checkpoints too, whose pages are scattered. The cache
        // lets a large write store each of its pages once.
        writer.execute_batch("PRAGMA wal_autocheckpoint = 64; PRAGMA cache_size = -32768")?;
        folder.check_schema(&reader)?;
        let records = Arc::new(Records::open(&reader)?);

        let mut leases = Leases::default();
        let mut from = 0;
        let next = "SELECT min(id) FROM batches WHERE id >= ?";
        while let Some(id) = journal.query_row(next, [from], |row| row.get::<_, Option<u64>>(0))? {
            leases.found((id >> POSITION_BITS) as JournalNumber);
            from = (id | LAST_POSITION) + 1;
        }
        Ok(Self {
            journal: Worker::start("journal", journal)?,
            reader: Worker::start("records-read", reader)?,
            writer: Worker::start("records-write", writer)?,
            records,
            leases: Mutex::new(leases),
            folder: folder.into(),
        })
    }
}

fn batches(db: &Connection, rows: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
    let mut select = db.prepare("SELECT id, batch FROM batches WHERE id >= ? AND id < ? ORDER BY id")?;
    Ok(select.query_map([rows.start, rows.end], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

#[async_trait]
impl Store for Sqlite {
    fn is_shared(&self) -> bool {
        false
    }

    async fn directory(&self) -> Result<Directory> {
        Ok(self.leases.lock().directory())
    }

    async fn acquire(&self, journal: JournalNumber, epoch: u64, holder: &str) -> Result<Option<Lease>> {
        Ok(self.leases.lock().acquire(journal, epoch, holder))
    }

    async fn load(&self, Lease { journal, .. }: Lease) -> Result<Vec<(Position, Vec<u8>)>> {
        let rows = self.journal.run(move |db| batches(db, row(journal, 0)..row(journal, LAST_POSITION))).await?;
        Ok(rows.into_iter().map(|(id, batch)| (id & LAST_POSITION, batch)).collect())
    }

    async fn append(&self, lease: Lease, position: Position, batch: Bytes, trim: Range<Position>) -> Result<()> {
        self.leases.lock().renew(lease)?;
        let row = move |position| row(lease.journal, position);
        let append = move |db: &mut Connection| {
            let trimming = (!trim.is_empty()).then(|| db.unchecked_transaction()).transpose()?;
            db.prepare_cached("INSERT INTO batches VALUES (?, ?)")?.execute((row(position), &*batch))?;
            if let Some(trimming) = trimming {
                db.prepare_cached("DELETE FROM batches WHERE id >= ? AND id < ?")?
                    .execute([trim.start, trim.end].map(row))?;
                trimming.commit()?;
            }
            Ok(())
        };
        self.journal.run(append).await
    }

    async fn renew(&self, lease: Lease) -> Result<()> {
        self.leases.lock().renew(lease)
    }

    async fn release(&self, lease: Lease, vacant: bool) -> Result<()> {
        // A server that stops leaves nothing in the logs, unless a copy is reading them.
        for worker in [&self.journal, &self.writer] {
            worker
                .run(|db| Ok(db.execute_batch("PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE)")?))
                .await?;
        }
        self.leases.lock().release(lease, vacant)
    }

    async fn revision(&self) -> Result<u64> {
        self.writer.run(|db| revision(db)).await
    }

    async fn get(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>> {
        let records = self.records.clone();
        self.reader.run(move |db| records.get(db, &keys)).await
    }

    async fn scan_back(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Vec<u8>)>> {
        let records = self.records.clone();
        self.reader.run(move |db| records.scan_back(db, &keys, limit)).await
    }

    async fn write(&self, revision: u64, changes: Vec<Change>) -> Result<bool> {
        let (records, folder) = (self.records.clone(), self.folder.clone());
        self.writer.run(move |db| folder.upgrade(db).and_then(|()| records.write(db, revision, &changes))).await
    }

    async fn catch_up(&self) -> Result<bool> {
        if self.records.is_filed() {
            return Ok(false);
        }
        let records = self.records.clone();
        self.writer.run(move |db| records.file(db)).await.map(|()| true)
    }

    async fn export(&self, to: mpsc::Sender<Exported>) -> Result<()> {
        // The two files agree if the records did not move on while the journal's snapshot began.
        let begin = |sql: &'static str| move |db: &mut Connection| Ok(db.execute_batch(sql)?);
        loop {
            self.reader.run(begin("BEGIN")).await?;
            let seen = self.reader.run(|db| revision(db)).await?;
            self.journal.run(begin("BEGIN; SELECT min(id) FROM batches WHERE id < 0 GROUP BY id")).await?;
            if seen == self.revision().await? {
                break;
            }
            tokio::try_join!(self.reader.run(begin("END")), self.journal.run(begin("END")))?;
        }
        let rows = self.journal.run(|db| batches(db, 0..i64::MAX as u64)).await?;
        self.journal.run(begin("END")).await?;
        for (id, batch) in rows {
            send(&to, Exported::Batch((id >> POSITION_BITS) as JournalNumber, id & LAST_POSITION, batch)).await?;
        }
        let take = move |records| to.blocking_send(Exported::Records(records)).map_err(|_| abandoned());
        self.reader.run(|db| Records::export(db, take)).await?;
        self.reader.run(begin("END")).await
    }

    fn free_bytes(&self) -> Option<u64> {
        fs4::available_space(&self.folder.path).ok()
    }
}
