//! Changing a GeoPackage or SQLite file in place, in one transaction.

mod alter;
mod define;
mod functions;
mod own_tables;
mod rows;
mod upkeep;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::read::catalog::Catalog;
use super::read::source::{query, unreadable};
use crate::staging::Partial;
use crate::{Format, Trigger, WriteOptions};

/// How long another program may keep the file locked, as QGIS does while it saves.
const PATIENCE: Duration = Duration::from_secs(10);

/// The journal mode stays as it is: QGIS switches a file that it has open to WAL.
const WRITING: &str = "PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE";
/// A new file is thrown away if anything fails, and synced once before it takes its name.
const UNSEEN: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN";

/// A transaction on a GeoPackage or SQLite file. Dropping it undoes everything.
///
/// Other programs may have the file open. They can read meanwhile, and their writes wait.
pub struct Editor {
    connection: Connection,
    path: PathBuf,
    options: WriteOptions,
    is_geopackage: bool,
    /// Where a new file lies until it is committed.
    unplaced: Option<Partial>,
    /// Those of the tables just written to a new file. They are added together, before anything
    /// else is done to a table.
    pending_triggers: RefCell<Vec<Trigger>>,
}

impl Editor {
    /// Starts changing a file, once no other program is writing to it.
    pub fn open(path: &Path, options: &WriteOptions) -> Result<Self> {
        Self::begin(path, path, options, WRITING)
    }

    /// Starts reading one state of a file, without holding up others who want to change it.
    pub fn look_at(path: &Path, options: &WriteOptions) -> Result<Self> {
        Self::begin(path, path, options, "BEGIN")
    }

    /// Starts a new file for about this many rows. It takes its name when it is committed.
    pub fn create(path: &Path, rows: u64, options: &WriteOptions) -> Result<Self> {
        let format = Format::of(path)?;
        let partial = Partial::beside(path)?;
        super::write::start(partial.path(), format, rows).map_err(|error| error.in_file(path))?;
        let editor = Self::begin(partial.path(), path, options, UNSEEN)?;
        Ok(Self { unplaced: Some(partial), ..editor })
    }

    /// Opens the file at `real`, which messages call `path`.
    fn begin(real: &Path, path: &Path, options: &WriteOptions, begin: &str) -> Result<Self> {
        let real = real
            .canonicalize()
            .map_err(|cause| Error::io("open", path, cause).with_hint("check the file's name"))?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connect = || {
            let connection = Connection::open_with_flags(real, flags)?;
            connection.busy_timeout(PATIENCE)?;
            functions::register(&connection)?;
            connection.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA cache_size = -65536")?;
            connection.execute_batch(begin).map(|()| connection)
        };
        let connection = connect().map_err(|cause| Self::failure(cause).in_file(path))?;
        let is_geopackage =
            Catalog::read(&connection).map_err(|error| error.in_file(path))?.is_geopackage;
        if !is_geopackage && Format::of(path)? == Format::GeoPackage {
            return Err(Error::invalid("the file is not a GeoPackage")
                .in_file(path)
                .with_hint("check that its extension is right, and that it is complete"));
        }
        let (path, options) = (path.to_owned(), options.clone());
        let pending_triggers = RefCell::default();
        Ok(Self { connection, path, options, is_geopackage, unplaced: None, pending_triggers })
    }

    /// The connection, for tables and triggers of the caller's own.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Whether the file is a GeoPackage rather than plain SQLite.
    pub fn is_geopackage(&self) -> bool {
        self.is_geopackage
    }

    /// Whether there is a table or view with this name, whatever the case.
    pub fn has_table(&self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM sqlite_schema WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE";
        // The first way finds a table without a scan, and never a view.
        Ok(self.connection.table_exists(Some("main"), name).unwrap_or(false)
            || !query::<(i64,)>(&self.connection, sql, [name])?.is_empty())
    }

    /// The names of the tables that an import would take.
    pub fn layers(&self) -> Result<Vec<String>> {
        match Catalog::read(&self.connection)?.layers(None) {
            Ok((entries, _)) => Ok(entries.iter().map(|entry| entry.name.clone()).collect()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// Makes the changes durable. A new file appears under its name, unless that has been taken.
    pub fn commit(self) -> Result<()> {
        self.add_triggers(Vec::new()).map_err(|error| error.in_file(&self.path))?;
        let Self { connection, path, options, unplaced, .. } = self;
        connection
            .execute_batch("COMMIT")
            .and_then(|()| connection.close().map_err(|(_, cause)| cause))
            .map_err(|cause| Self::failure(cause).in_file(&path))?;
        let Some(partial) = unplaced else { return Ok(()) };
        crate::staging::require_no_log(&path)?;
        partial.place(options.overwrite)
    }

    /// Explains a failure of a statement on the [connection](Self::connection).
    pub fn failure(cause: rusqlite::Error) -> Error {
        match cause.sqlite_error_code() {
            Some(
                ErrorCode::NotADatabase
                | ErrorCode::DatabaseCorrupt
                | ErrorCode::DatabaseBusy
                | ErrorCode::DatabaseLocked,
            ) => unreadable(cause),
            Some(
                ErrorCode::DiskFull
                | ErrorCode::SystemIoFailure
                | ErrorCode::CannotOpen
                | ErrorCode::ReadOnly,
            ) => Error::new(ErrorKind::Io, "cannot write it").because(cause),
            Some(ErrorCode::ConstraintViolation) => {
                Error::new(ErrorKind::Constraint, "a constraint in the file refuses the row")
                    .because(cause)
                    .with_hint("remove that constraint or index from the file")
            }
            _ => super::turned_down("SQLite refuses the change", cause),
        }
    }

    fn run(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<usize> {
        self.connection.execute(sql, parameters).map_err(Self::failure)
    }

    /// Runs `work`, and names the file and the table in its error.
    fn on<T>(&self, table: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let done = self.add_triggers(Vec::new()).and_then(|()| work());
        done.map_err(|error| error.in_file(&self.path).in_table(table))
    }
}
