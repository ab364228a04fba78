//! The catalog: one SQLite database, whose transactions are the commit points.

mod batches;
mod documents;
mod merges;
mod moves;
mod names;
mod segments;
mod states;
mod versions;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result, StateId, Token};
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};

pub use self::batches::{Batch, BatchFile, BatchId, BatchOutcome};
use self::documents::Documents;
pub(crate) use self::merges::PastRenumbering;
pub use self::merges::Renumbering;
pub use self::names::{Keeps, Marker, Pin};
pub(crate) use self::segments::Listing;
pub use self::states::{State, StateKind, TableCounts};
pub use self::versions::{Version, VersionId, Visibility, no_version};
use super::held;
use crate::environment::{Environment, Step};

pub(crate) const FILE: &str = "catalog.sqlite";
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"GSTR");
const FORMAT: i32 = 1;
/// Transactions are short, so a wait this long means that something is stuck.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Catalog {
    path: PathBuf,
    environment: Arc<dyn Environment>,
    idle: Mutex<Vec<(Connection, Cell<Option<Durability>>)>>,
    /// Threads queue here, since SQLite would make them sleep and poll.
    writing: Mutex<()>,
    documents: Documents,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Durability {
    Now,
    Later,
}

/// A transaction.
pub(crate) struct Tx<'a> {
    connection: &'a Connection,
    /// What the connection has last been set to.
    durability: &'a Cell<Option<Durability>>,
    catalog: &'a Catalog,
}

impl Catalog {
    /// Writes a new catalog, with the root version, into `root`.
    pub fn create(root: &Path, environment: &dyn Environment) -> Result<()> {
        let path = root.join(FILE);
        let create = || {
            let connection = Connection::open(&path)?;
            // No one sees the file until it is whole, so one sync at the end is enough.
            connection.execute_batch(&format!(
                "PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL; BEGIN;
                 PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {}",
                include_str!("schema.sql")
            ))?;
            connection
                .execute("INSERT INTO database VALUES (?, 0)", [environment.random() as i64])?;
            connection.execute(
                "INSERT INTO versions VALUES (1, 'default', 'default', NULL, 0, ?, ?, '', 0, '\"public\"')",
                (environment.now().as_microsecond(), environment.author()),
            )?;
            connection.execute_batch("COMMIT; PRAGMA journal_mode = WAL")
        };
        create().map_err(|cause| failure(&path, cause))?;
        sync(&path)
    }

    pub fn open(root: &Path, environment: Arc<dyn Environment>) -> Result<Self> {
        let (idle, writing, documents) = Default::default();
        let catalog = Self { path: root.join(FILE), environment, idle, writing, documents };
        let number = |tx: &Tx<'_>, pragma| tx.value::<i32>(pragma, []);
        let stamp = catalog.read(|tx| {
            Ok((number(tx, "PRAGMA application_id")?, number(tx, "PRAGMA user_version")?))
        })?;
        match stamp {
            (APPLICATION_ID, FORMAT) => Ok(catalog),
            (APPLICATION_ID, format) => {
                let message = format!(
                    "it has storage format {format}, and this program reads format {FORMAT}"
                );
                Err(Error::refused(message).in_file(root).with_hint("upgrade strata"))
            }
            _ => Err(super::damaged(&catalog.path, "it is not a Geostrata catalog")),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn with_connection<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        let idle = held(&self.idle).pop();
        let connect = || connect(&self.path).map(|connection| (connection, Cell::default()));
        let (connection, durability) =
            idle.map_or_else(connect, Ok).map_err(|e| failure(&self.path, e))?;
        let result = work(&Tx { connection: &connection, durability: &durability, catalog: self });
        if connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok() {
            held(&self.idle).push((connection, durability));
        }
        result
    }

    /// Reads one moment of the catalog, without waiting for writers.
    pub fn read<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.with_connection(|tx| {
            tx.run("BEGIN", [])?;
            let result = work(tx)?;
            tx.run("COMMIT", [])?;
            Ok(result)
        })
    }

    /// Changes the catalog, durably and all at once. One writer runs at a time.
    pub fn write<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.transact(Durability::Now, work)
    }

    /// Changes the catalog without waiting for the disk. The change is durable by the time that
    /// any later [`write`](Self::write) is, since the log is replayed in order.
    pub fn write_lazily<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.transact(Durability::Later, work)
    }

    fn transact<T>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        let _turn = held(&self.writing);
        let step = |step| {
            self.environment.before(step).map_err(|cause| Error::io("write", &self.path, cause))
        };
        self.with_connection(|tx| {
            if tx.durability.replace(None) != Some(durability) {
                let level = if durability == Durability::Now { "FULL" } else { "NORMAL" };
                let set = tx.connection.pragma_update(None, "synchronous", level);
                set.map_err(|cause| failure(&self.path, cause))?;
            }
            tx.durability.set(Some(durability));
            tx.run("BEGIN IMMEDIATE", [])?;
            let result = work(tx)?;
            step(Step::Commit)?;
            tx.run("COMMIT", [])?;
            step(Step::Acknowledge)?;
            Ok(result)
        })
    }

    /// Copies one moment of the catalog into the folder `root`.
    pub fn copy_into(&self, root: &Path) -> Result<()> {
        let path = root.join(FILE);
        let name = path
            .to_str()
            .ok_or_else(|| Error::invalid("the path is not Unicode").in_file(&path))?;
        self.with_connection(|tx| tx.run("VACUUM INTO ?", [name]))?;
        let copy = connect(&path).and_then(|copy| copy.execute_batch("PRAGMA journal_mode = WAL"));
        copy.map_err(|cause| failure(&path, cause))?;
        sync(&path)
    }
}

fn sync(path: &Path) -> Result<()> {
    let file = std::fs::File::options().write(true).open(path);
    file.and_then(|file| file.sync_all()).map_err(|cause| Error::io("sync", path, cause))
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

fn failure(path: &Path, cause: rusqlite::Error) -> Error {
    let error = match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::new(ErrorKind::Busy, "another process holds the catalog").with_hint("try again")
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
            super::damaged(path, "the catalog cannot be read")
        }
        Some(_) => Error::new(ErrorKind::Io, "cannot use the catalog"),
    };
    error.in_file(path).because(cause)
}

impl Tx<'_> {
    /// Runs a statement and returns how many rows it changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        let changed =
            self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(params));
        changed.map_err(|cause| failure(&self.catalog.path, cause))
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self
            .connection
            .prepare_cached(sql)
            .and_then(|mut query| query.query_map(params, read)?.collect());
        rows.map_err(|cause| failure(&self.catalog.path, cause))
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    /// The one value of a query that must give a row.
    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.one(sql, params, |row| row.get(0))?
            .ok_or_else(|| self.damaged("a row is missing from the catalog"))
    }

    fn damaged(&self, how: &str) -> Error {
        super::damaged(&self.catalog.path, how)
    }

    /// The token that tells this database from all others, and that its backups share.
    pub fn database_token(&self) -> Result<Token> {
        Ok(Token(self.value::<i64>("SELECT token FROM database", [])? as u64))
    }

    /// Every change version from this one on can be read.
    pub fn horizon(&self) -> Result<StateId> {
        self.value("SELECT horizon FROM database", []).map(StateId)
    }

    pub fn raise_horizon(&self, horizon: StateId) -> Result<()> {
        self.run("UPDATE database SET horizon = max(horizon, ?)", [horizon.0]).map(drop)
    }

    /// What SQLite finds wrong with its own file.
    pub fn integrity_problems(&self) -> Result<Vec<String>> {
        let mut lines: Vec<String> = self.all("PRAGMA integrity_check", [], |row| row.get(0))?;
        lines.retain(|line| line != "ok");
        Ok(lines)
    }
}

fn moment(row: &Row<'_>, index: usize) -> rusqlite::Result<Timestamp> {
    let micros = row.get(index)?;
    Timestamp::from_microsecond(micros)
        .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(index, micros))
}

/// Reads a cell that holds JSON.
fn json<T: serde::de::DeserializeOwned>(row: &Row<'_>, index: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(index)?.as_str()?).map_err(|cause| {
        rusqlite::Error::FromSqlConversionFailure(index, rusqlite::types::Type::Text, cause.into())
    })
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|cause| Error::invalid("cannot encode a catalog entry").because(cause))
}
