//! The store that several nodes share.
//!
//! Every write is one autocommit statement, so a node that is paused holds no lock.

mod connect;

use std::collections::HashMap;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use deadpool_postgres::{Object, Pool};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::{Access, Change, Directory, Error, Exported, JournalState, Key, LEASE_TERM, Lease, Position, Result};
use super::{Store, Tenure, format, send};
use crate::ids::JournalNumber;
use crate::limits::COMMIT_TIME;

/// For statements whose size follows the load: replays and batches of records.
const BULK_TIME: Duration = Duration::from_secs(60);

pub struct Postgres {
    /// Kept apart, so that no crowd of readers can cost a node its lease.
    journals: Pool,
    records: Pool,
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::failed(anyhow::Error::new(error).context("PostgreSQL"))
    }
}

/// Closes a connection unless its statement finished: one that hangs must not serve again.
struct Borrowed(Option<Object>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.take().map(Object::take);
    }
}

async fn connection(pool: &Pool) -> Result<Object> {
    match timeout(COMMIT_TIME, pool.get()).await {
        Ok(Ok(client)) => Ok(client),
        Ok(Err(deadpool_postgres::PoolError::Backend(error))) => Err(error.into()),
        Ok(Err(error)) => Err(Error::failed(error)),
        Err(_) => Err(silent()),
    }
}

fn silent() -> Error {
    Error::Failed("PostgreSQL does not answer".into())
}

async fn query(pool: &Pool, limit: Duration, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
    let mut borrowed = Borrowed(None);
    let client = borrowed.0.insert(connection(pool).await?);
    let rows = timeout(limit, async { client.query(&client.prepare_cached(sql).await?, values).await }).await;
    let rows = rows.map_err(|_| silent())??;
    borrowed.0 = None;
    Ok(rows)
}

fn number(row: &Row, column: usize) -> Result<u64> {
    Ok(row.try_get::<_, i64>(column)? as u64)
}

fn record(row: &Row) -> Result<(Key, Vec<u8>)> {
    Ok((row.try_get(0)?, row.try_get(1)?))
}

impl Postgres {
    pub async fn open(url: &str, access: Access) -> Result<Self> {
        let connector = connect::Connector::new(url).map_err(Error::failed)?;
        let pool = |size| connector.pool(size).map_err(Error::failed);
        let this = Self { journals: pool(4)?, records: pool(4)? };
        let client = connection(&this.records).await?;
        if access != Access::Read {
            client.batch_execute(include_str!("schema.sql")).await?;
        }
        let version: i32 = match client.query_one("SELECT format FROM rps_store", &[]).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                return Err(Error::Failed("that database is not an rps store".into()));
            }
            row => row?.try_get(0)?,
        };
        if version > format::VERSION.into() { Err(Error::Newer(version as u32)) } else { Ok(this) }
    }

    async fn fenced(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<()> {
        query(&self.journals, COMMIT_TIME, sql, values).await?.first().map(drop).ok_or(Error::Fenced)
    }
}

#[async_trait]
impl Store for Postgres {
    fn is_shared(&self) -> bool {
        true
    }

    async fn directory(&self) -> Result<Directory> {
        let sql = "SELECT number::bigint, epoch, holder, expires < clock_timestamp(), vacant,
                          (extract(epoch FROM now()) * 1000)::bigint
                   FROM rps_journals ORDER BY number";
        let mut directory = Directory::default();
        for row in query(&self.journals, LEASE_TERM, sql, &[]).await? {
            let tenure = match (row.try_get::<_, Option<&str>>(2)?, row.try_get(3)?, row.try_get(4)?) {
                (Some(holder), false, _) => Tenure::Held(holder.into()),
                (Some(holder), true, _) => Tenure::Lapsed(holder.into()),
                (None, _, false) => Tenure::Released,
                (None, _, true) => Tenure::Vacant,
            };
            directory.time = Duration::from_millis(number(&row, 5)?);
            directory.journals.push(JournalState { number: number(&row, 0)? as _, epoch: number(&row, 1)?, tenure });
        }
        Ok(directory)
    }

    async fn acquire(&self, journal: JournalNumber, epoch: u64, holder: &str) -> Result<Option<Lease>> {
        let sql = "INSERT INTO rps_journals AS old VALUES ($1, 1, $3, clock_timestamp() + $4 * interval '1s', false)
                   ON CONFLICT (number) DO UPDATE
                   SET epoch = old.epoch + 1, holder = $3, expires = excluded.expires, vacant = false
                   WHERE old.epoch = $2 AND (old.holder IS NULL OR old.holder = $3 OR old.expires < clock_timestamp())
                   RETURNING epoch";
        let values: [&(dyn ToSql + Sync); _] =
            [&i32::from(journal), &(epoch as i64), &holder, &LEASE_TERM.as_secs_f64()];
        let rows = query(&self.journals, COMMIT_TIME, sql, &values).await?;
        rows.first().map(|row| Ok(Lease { journal, epoch: number(row, 0)? })).transpose()
    }

    /// This must be a later statement than `acquire`, whose snapshot is older than its wait for the
    /// last holder's append.
    async fn load(&self, lease: Lease) -> Result<Vec<(Position, Vec<u8>)>> {
        let sql = "SELECT position, batch FROM rps_batches WHERE journal = $1 ORDER BY position";
        let rows = query(&self.journals, BULK_TIME, sql, &[&i32::from(lease.journal)]).await?;
        rows.into_iter().map(|row| Ok((number(&row, 0)?, row.try_get(1)?))).collect()
    }

    /// The fence must lock the journal's row. One that only reads it lets an append commit after a
    /// takeover has loaded.
    async fn append(&self, lease: Lease, position: Position, batch: Bytes, trim: Range<Position>) -> Result<()> {
        let sql = "WITH held AS (
                       UPDATE rps_journals SET expires = clock_timestamp() + $3 * interval '1s'
                       WHERE number = $1 AND epoch = $2 RETURNING number
                   ), trimmed AS (
                       DELETE FROM rps_batches
                       WHERE journal = $1 AND position >= $6 AND position < $7 AND EXISTS (SELECT FROM held)
                   )
                   INSERT INTO rps_batches SELECT number, $4, $5 FROM held RETURNING 1";
        let [epoch, position, from, to] = [lease.epoch, position, trim.start, trim.end].map(|n| n as i64);
        let term = LEASE_TERM.as_secs_f64();
        self.fenced(sql, &[&i32::from(lease.journal), &epoch, &term, &position, &&*batch, &from, &to]).await
    }

    async fn renew(&self, lease: Lease) -> Result<()> {
        let sql = "UPDATE rps_journals SET expires = clock_timestamp() + $3 * interval '1s'
                   WHERE number = $1 AND epoch = $2 RETURNING 1";
        self.fenced(sql, &[&i32::from(lease.journal), &(lease.epoch as i64), &LEASE_TERM.as_secs_f64()]).await
    }

    async fn release(&self, lease: Lease, vacant: bool) -> Result<()> {
        let sql = "UPDATE rps_journals SET epoch = epoch + 1, holder = NULL, vacant = $3
                   WHERE number = $1 AND epoch = $2 RETURNING 1";
        self.fenced(sql, &[&i32::from(lease.journal), &(lease.epoch as i64), &vacant]).await
    }

    async fn revision(&self) -> Result<u64> {
        let rows = query(&self.records, COMMIT_TIME, "SELECT revision FROM rps_store", &[]).await?;
        number(rows.first().ok_or_else(format::unreadable)?, 0)
    }

    async fn get(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>> {
        // The planner cannot turn this into a scan of the table, however small it was when it planned.
        let sql = "SELECT wanted, (SELECT value FROM rps_records WHERE key = wanted) FROM unnest($1::bytea[]) wanted";
        let rows = query(&self.records, COMMIT_TIME, sql, &[&keys]).await?;
        let found = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        let found: HashMap<&[u8], Option<&[u8]>> = found.collect::<Result<_>>()?;
        Ok(keys.iter().map(|key| Some(found.get(&key[..]).copied()??.to_vec())).collect())
    }

    async fn scan_back(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Vec<u8>)>> {
        let sql = "SELECT key, value FROM rps_records WHERE key >= $1 AND key < $2 ORDER BY key DESC LIMIT $3";
        query(&self.records, COMMIT_TIME, sql, &[&keys.start, &keys.end, &(limit as i64)])
            .await?
            .iter()
            .map(record)
            .collect()
    }

    async fn write(&self, revision: u64, changes: Vec<Change>) -> Result<bool> {
        let sql = "WITH turn AS (
                       UPDATE rps_store SET revision = revision + 1 WHERE revision = $1 RETURNING 1
                   ), deleted AS (
                       DELETE FROM rps_records WHERE key = ANY ($2) AND EXISTS (SELECT FROM turn)
                   ), written AS (
                       INSERT INTO rps_records SELECT * FROM unnest($3::bytea[], $4::bytea[])
                       WHERE EXISTS (SELECT FROM turn)
                       ON CONFLICT (key) DO UPDATE SET value = excluded.value
                   )
                   SELECT FROM turn";
        let deleted: Vec<_> = changes.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key).collect();
        let (keys, values): (Vec<_>, Vec<_>) =
            changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))).unzip();
        Ok(!query(&self.records, BULK_TIME, sql, &[&(revision as i64), &deleted, &keys, &values]).await?.is_empty())
    }

    async fn export(&self, to: mpsc::Sender<Exported>) -> Result<()> {
        let client = Object::take(connection(&self.records).await?);
        let begin = "SET idle_in_transaction_session_timeout = 0;
                     BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
                     DECLARE records NO SCROLL CURSOR FOR SELECT key, value FROM rps_records ORDER BY key";
        client.batch_execute(begin).await?;
        for row in client.query("SELECT journal::bigint, position, batch FROM rps_batches ORDER BY 1, 2", &[]).await? {
            send(&to, Exported::Batch(number(&row, 0)? as _, number(&row, 1)?, row.try_get(2)?)).await?;
        }
        loop {
            let rows = client.query("FETCH 2000 FROM records", &[]).await?;
            if rows.is_empty() {
                return Ok(());
            }
            send(&to, Exported::Records(rows.iter().map(record).collect::<Result<_>>()?)).await?;
        }
    }

    async fn own_address(&self) -> Result<Option<IpAddr>> {
        let rows = query(&self.records, COMMIT_TIME, "SELECT inet_client_addr()", &[]).await?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?.flatten())
    }
}
