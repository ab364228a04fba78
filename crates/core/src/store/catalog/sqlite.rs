//! The catalog of a database in a folder: one SQLite file.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{FORMAT, SCHEMA};
use crate::backend::Purpose;
use crate::store::held;
use crate::store::segment::damaged;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"GSTR");
/// Transactions are short, so a wait this long means that something is stuck.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Sqlite {
    path: PathBuf,
    /// Each with whether its commits wait for the disk.
    idle: Mutex<Vec<(Connection, bool)>>,
}

impl Sqlite {
    pub fn new(path: PathBuf) -> Self {
        Self { path, idle: Mutex::default() }
    }

    /// Writes a file with empty tables, and has `fill` put rows into them.
    pub fn create(&self, fill: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        let failed = |cause| failure(&self.path, cause);
        let connection = Connection::open(&self.path).map_err(failed)?;
        // No one sees the file until it is whole, so one sync at the end is enough.
        let start = format!(
            "PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL; BEGIN;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {SCHEMA}"
        );
        connection.execute_batch(&start).map_err(failed)?;
        fill(&connection)?;
        connection.execute_batch("COMMIT; PRAGMA journal_mode = WAL").map_err(failed)?;
        connection.close().map_err(|(_, cause)| failed(cause))?;
        let file = std::fs::File::options().write(true).open(&self.path);
        file.and_then(|file| file.sync_all()).map_err(|cause| Error::io("sync", &self.path, cause))
    }

    /// The storage format.
    pub fn format(&self) -> Result<i32> {
        self.transact(Purpose::Read, |connection| {
            let number = |name| connection.pragma_query_value(None, name, |row| row.get(0));
            match number("application_id").and_then(|id| Ok((id, number("user_version")?))) {
                Ok((APPLICATION_ID, format)) => Ok(format),
                Ok(_) => Err(damaged(&self.path, "it is not a Geostrata catalog")),
                Err(cause) => Err(failure(&self.path, cause)),
            }
        })
    }

    pub fn transact<T>(
        &self,
        purpose: Purpose,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let failed = |cause| failure(&self.path, cause);
        let idle = held(&self.idle).pop();
        let (connection, mut waits) =
            idle.map_or_else(|| Ok((connect(&self.path)?, true)), Ok).map_err(failed)?;
        if purpose != Purpose::Read && waits != (purpose == Purpose::Write) {
            waits = !waits;
            connection
                .pragma_update(None, "synchronous", if waits { "FULL" } else { "NORMAL" })
                .map_err(failed)?;
        }
        let run =
            |sql| connection.prepare_cached(sql).and_then(|mut it| it.execute([])).map_err(failed);
        let begun = run(if purpose == Purpose::Read { "BEGIN" } else { "BEGIN IMMEDIATE" });
        let result =
            begun.and_then(|_| work(&connection)).and_then(|result| run("COMMIT").map(|_| result));
        if connection.is_autocommit() || run("ROLLBACK").is_ok() {
            held(&self.idle).push((connection, waits));
        }
        result
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise a statement is planned again whenever its parameters change.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    Ok(connection)
}

pub(super) fn failure(path: &Path, cause: rusqlite::Error) -> Error {
    let error = match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::new(ErrorKind::Busy, "another process holds the catalog").with_hint("try again")
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
            damaged(path, "the catalog cannot be read")
        }
        Some(_) => Error::new(ErrorKind::Io, "cannot use the catalog"),
    };
    error.in_file(path).because(cause)
}
