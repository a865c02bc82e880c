//! The records in SQLite: a sorted table, behind a log of the writes that it does not have yet.

use std::ops::Range;

use itertools::{EitherOrBoth, Itertools};
use parking_lot::RwLock;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior::Immediate};

use super::recent::{Latest, Recent};
use crate::store::{Change, Key, Result, format};

type Record = (Key, Vec<u8>);

/// A reader holds the lock while it asks the table too. A write may commit meanwhile, but it changes
/// the table only where the reader's `Recent` has the last word.
pub struct Records(RwLock<Recent>);

pub fn revision(db: &Connection) -> Result<u64> {
    Ok(db.prepare_cached("SELECT latest FROM revision")?.query_row([], |row| row.get(0))?)
}

fn recover(db: &Connection) -> Result<Recent> {
    // Format 1 has no log.
    if !db.table_exists(None, "recent")? {
        return Recent::recover(revision(db)?, std::iter::empty());
    }
    let mut select = db.prepare("SELECT changes FROM recent ORDER BY revision")?;
    Recent::recover(revision(db)?, select.query_map([], |row| row.get(0))?.map(|logged| Ok(logged?)))
}

impl Records {
    pub fn open(db: &Connection) -> Result<Self> {
        Ok(Self(recover(db)?.into()))
    }

    pub fn is_filed(&self) -> bool {
        // A caller on a player's thread must not wait, and asks again soon.
        self.0.try_read().is_some_and(|recent| recent.is_empty())
    }

    pub fn get(&self, db: &Connection, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        let recent = self.0.read();
        // One lock on the file, instead of one for each key.
        let _reading = (keys.len() > 1).then(|| db.unchecked_transaction()).transpose()?;
        let mut select = db.prepare_cached("SELECT value FROM records WHERE key = ?")?;
        let get = |key: &Key| match recent.get(key) {
            Some(value) => Ok(value.map(Vec::from)),
            None => Ok(select.query_row([key], |row| row.get(0)).optional()?),
        };
        keys.iter().map(get).collect()
    }

    pub fn scan_back(&self, db: &Connection, keys: &Range<Key>, limit: usize) -> Result<Vec<Record>> {
        let recent = self.0.read();
        let mut select = db.prepare_cached("SELECT * FROM records WHERE key >= ? AND key < ? ORDER BY key DESC")?;
        let rows = select.query_map([&keys.start, &keys.end], |row| Record::try_from(row))?;
        Ok(rows.process_results(|rows| {
            let both = recent.scan_back(keys).merge_join_by(rows, |(recent, _), (filed, _)| filed[..].cmp(recent));
            let latest = both.filter_map(|found| match found {
                EitherOrBoth::Left(recent) | EitherOrBoth::Both(recent, _) => record(recent),
                EitherOrBoth::Right(filed) => Some(filed),
            });
            latest.take(limit).collect()
        })?)
    }

    /// This and `file` are for the one writer.
    pub fn write(&self, db: &mut Connection, revision: u64, changes: &[Change]) -> Result<bool> {
        let all = db.transaction_with_behavior(Immediate)?;
        if self::revision(&all)? != revision {
            return Ok(false);
        }
        // A commit that was reported to fail took effect, so the caller may have read what it replaced.
        if self.0.read().revision != revision {
            *self.0.write() = recover(&all)?;
            return Ok(false);
        }
        let logged = format::encode(&changes);
        all.prepare_cached("UPDATE revision SET latest = ?")?.execute([revision + 1])?;
        all.prepare_cached("INSERT INTO recent VALUES (?, ?)")?.execute((revision + 1, &logged))?;
        self.commit_with_share(all, logged.len())?;
        self.0.write().advance(revision + 1, changes, logged.len());
        Ok(true)
    }

    pub fn file(&self, db: &mut Connection) -> Result<()> {
        self.commit_with_share(db.transaction_with_behavior(Immediate)?, 0)?;
        let recent = &mut *self.0.write();
        recent.advance(recent.revision, &[], 0);
        Ok(())
    }

    fn commit_with_share(&self, all: Transaction<'_>, logged_bytes: usize) -> Result<()> {
        let recent = self.0.read();
        let mut set = all.prepare_cached("REPLACE INTO records VALUES (?, ?)")?;
        let mut delete = all.prepare_cached("DELETE FROM records WHERE key = ?")?;
        for (key, value) in recent.share(logged_bytes) {
            match value {
                Some(value) => set.execute([key, value])?,
                None => delete.execute([key])?,
            };
        }
        if let Some(revision) = recent.filed_through(logged_bytes) {
            all.prepare_cached("DELETE FROM recent WHERE revision <= ?")?.execute([revision])?;
        }
        drop((set, delete, recent));
        Ok(all.commit()?)
    }

    /// Gives everything to `take`, a piece at a time, as of the transaction that `db` has open.
    pub fn export(db: &Connection, mut take: impl FnMut(Vec<Record>) -> Result<()>) -> Result<()> {
        let recent = recover(db)?;
        let mut select = db.prepare("SELECT * FROM records ORDER BY key")?;
        select.query_map([], |row| Record::try_from(row))?.process_results(|rows| {
            let all = rows.filter(|(key, _)| recent.get(key).is_none()).chain(recent.recovered().filter_map(record));
            all.chunks(2_000).into_iter().try_for_each(|piece| take(piece.collect()))
        })?
    }
}

fn record((key, value): Latest<'_>) -> Option<Record> {
    Some((key.into(), value?.into()))
}
