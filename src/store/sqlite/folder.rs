//! The store's folder: what it is, who has it, and its databases. A refused folder is left untouched.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};

use crate::store::{Access, Error, Result};

/// Names the format, and carries the lock. It is empty until the databases beside it are whole.
const MARKER: &str = "FORMAT";
const MARKER_TEXT: &str = "rps store, format ";
/// Of the folder. The bytes in its rows have a number of their own.
const FORMAT: u32 = 2;
pub const JOURNAL: &str = "journal.db";
pub const RECORDS: &str = "records.db";

const SCHEMAS: [(&str, &str); 3] = [
    (JOURNAL, "CREATE TABLE IF NOT EXISTS batches (id INTEGER PRIMARY KEY, batch BLOB NOT NULL) STRICT"),
    (
        RECORDS,
        "CREATE TABLE IF NOT EXISTS records (key BLOB PRIMARY KEY, value BLOB NOT NULL) STRICT, WITHOUT ROWID;
         CREATE TABLE IF NOT EXISTS revision AS SELECT 0 AS latest",
    ),
    (RECORDS, LOG_SCHEMA),
];

/// What format 2 adds to the records.
const LOG_SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS recent (revision INTEGER PRIMARY KEY, changes BLOB NOT NULL) STRICT";

pub struct Folder {
    pub path: PathBuf,
    access: Access,
    format: AtomicU32,
    marker: File,
}

impl Folder {
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let refuse = |why: &str| Error::Failed(format!("{} {why}", path.display()));
        let io = |error: io::Error| refuse(&format!("cannot be used as a store: {error}"));
        let not_a_store = || refuse("is not an rps store. For a new store, name an empty folder or a new one");
        let writing = access != Access::Read;

        match (path.join(MARKER).metadata().ok().map(|marker| marker.len()), access) {
            (Some(_), Access::Create) => return Err(refuse("already holds a store, and a copy never overwrites")),
            (Some(1..), _) => {}
            (_, Access::Read) => return Err(refuse("is not an rps store")),
            (begun, _) => {
                private_folder().create(path).map_err(io)?;
                // The root of a volume has `lost+found`.
                let belongs = |name: &str| {
                    name == "lost+found"
                        || begun.is_some() && [MARKER, JOURNAL, RECORDS].iter().any(|own| name.starts_with(own))
                };
                if !fs::read_dir(path).map_err(io)?.flatten().all(|entry| belongs(&entry.file_name().to_string_lossy()))
                {
                    return Err(not_a_store());
                }
            }
        }
        let marker = private_file().read(true).write(writing).create(writing).open(path.join(MARKER)).map_err(io)?;
        match if writing { marker.try_lock() } else { Ok(()) } {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(refuse("is in use by another rps server")),
            Err(TryLockError::Error(error)) => return Err(io(error)),
        }
        let mut text = String::new();
        (&marker).take(100).read_to_string(&mut text).map_err(|_| not_a_store())?;
        let format = if text.is_empty() && writing {
            for (name, schema) in SCHEMAS {
                // SQLite gives its side files the permissions of the database.
                private_file().append(true).create(true).open(path.join(name)).map_err(io)?;
                Connection::open(path.join(name))?.execute_batch(&format!("PRAGMA journal_mode = WAL; {schema}"))?;
            }
            mark(&marker).map_err(io)?;
            #[cfg(unix)]
            for folder in [path, &path.join("..")] {
                // A parent that cannot be read was not written by us either.
                let _ = File::open(folder).map(|folder| folder.sync_all());
            }
            FORMAT
        } else {
            text.trim().strip_prefix(MARKER_TEXT).and_then(|n| n.parse().ok()).ok_or_else(not_a_store)?
        };
        if format > FORMAT {
            return Err(Error::Newer(format));
        }
        Ok(Self { path: path.into(), access, format: format.into(), marker })
    }

    pub fn check_schema(&self, records: &Connection) -> Result<()> {
        let whole = self.format.load(Relaxed) < FORMAT || records.table_exists(None, "recent")?;
        whole.then_some(()).ok_or_else(|| Error::Damaged(format!("{RECORDS} has lost its log")))
    }

    /// Comes before a write, when the folder is known not to be refused. The marker is last, so an upgrade
    /// that is cut short is done again.
    pub fn upgrade(&self, records: &Connection) -> Result<()> {
        if self.format.load(Relaxed) < FORMAT {
            records.execute_batch(LOG_SCHEMA)?;
            mark(&self.marker).map_err(Error::failed)?;
            self.format.store(FORMAT, Relaxed);
            tracing::info!(format = FORMAT, "upgraded the store; earlier versions of rps cannot open it");
        }
        Ok(())
    }

    pub fn connect(&self, name: &str) -> Result<Connection> {
        let file = self.path.join(name);
        if !file.metadata().is_ok_and(|file| file.len() > 0) {
            return Err(Error::Damaged(format!("{name} is missing or empty")));
        }
        let has_log = self.path.join(format!("{name}-wal")).exists();
        let db =
            Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        // Closing would fold a crash's log into a database that may yet be refused.
        db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
        db.pragma_update(None, "query_only", self.access == Access::Read)?;
        db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864")?;
        Ok(db)
    }
}

/// One write, so that the marker is never half there.
fn mark(mut marker: &File) -> io::Result<()> {
    marker.rewind()?;
    marker.write_all(format!("{MARKER_TEXT}{FORMAT}\n").as_bytes())?;
    marker.sync_all()
}

fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true);
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}
