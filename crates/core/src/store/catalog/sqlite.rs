//! The catalog of a database in a folder: one SQLite file.

mod checksums;
mod tally;

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use geostrata_model::disk::{beside, sqlite_uri};
use geostrata_model::{Error, ErrorKind, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, FileControl, MAIN_DB, OpenFlags, ffi};

use self::checksums::{PAGE, RESERVED};
use self::tally::{Tally, TallyFile};
use crate::backend::Purpose;
use crate::mutex::held;
use crate::store::format::{APPLICATION_ID, FORMAT, damaged, newer_format, require_format};

pub(crate) const TALLY: &str = "catalog.sqlite-tally";
pub(super) const SCHEMA: &str = include_str!("schema.sql");
/// Transactions are short, so a wait this long means that something is stuck.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Sqlite {
    path: PathBuf,
    tally: TallyFile,
    /// Each with whether its commits wait for the disk.
    idle: Mutex<Vec<(Connection, bool)>>,
}

impl Sqlite {
    pub fn new(path: PathBuf) -> Self {
        Self { tally: TallyFile::new(path.with_file_name(TALLY)), path, idle: Mutex::default() }
    }

    /// Writes a file with empty tables, and has `fill` put rows into them.
    pub fn create(&self, fill: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        let failed = |cause| failure(&self.path, cause);
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let connection = open(&self.path, flags).map_err(failed)?;
        connection.pragma_update(None, "page_size", PAGE as i64).map_err(failed)?;
        connection
            .file_control(Some(MAIN_DB), FileControl::ReserveBytes(&mut (RESERVED as c_int)))
            .map_err(failed)?;
        // No one sees the file until it is whole, so one sync at the end is enough.
        let start = format!(
            "PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL; BEGIN;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {SCHEMA} {}",
            tally::SCHEMA
        );
        connection.execute_batch(&start).map_err(failed)?;
        fill(&connection)?;
        connection.execute_batch("COMMIT; PRAGMA journal_mode = WAL").map_err(failed)?;
        connection.close().map_err(|(_, cause)| failed(cause))?;
        let file = std::fs::File::options().write(true).open(&self.path);
        file.and_then(|file| file.sync_all()).map_err(|cause| Error::io("sync", &self.path, cause))
    }

    /// Requires a catalog of our format, with every commit that it has acknowledged. Returns the format.
    pub fn verify(&self) -> Result<i32> {
        // SQLite would take an empty file for a new database, and delete its log.
        if self.path.metadata().is_ok_and(|about| about.len() < PAGE as u64) {
            return Err(damaged(&self.path, "the catalog is cut short"));
        }
        let acknowledged = self.tally.read();
        self.transact(Purpose::Read, |connection| {
            self.verify_content(connection, acknowledged).inspect_err(|_| {
                // What is left of the log stays as it was found.
                let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
            })
        })
    }

    fn verify_content(&self, connection: &Connection, acknowledged: Option<Tally>) -> Result<i32> {
        let failed = |cause| failure(&self.path, cause);
        let number =
            |name| connection.pragma_query_value(None, name, |row| row.get(0)).map_err(failed);
        if number("application_id")? != APPLICATION_ID {
            return Err(damaged(&self.path, "it is not a Geostrata catalog"));
        }
        let format = number("user_version")?;
        require_format(format, &self.path)?;
        let tally = Tally::read(connection).map_err(failed)?;
        let Some(lost) = acknowledged.and_then(|it| it.lost_by(tally)) else { return Ok(format) };
        let how = format!("the catalog's log is damaged or missing (commits lost: {lost})");
        Err(damaged(&beside(&self.path, "-wal"), &how).with_hint(format!(
            "restore a backup; or, to go on without those commits, delete {}",
            self.tally.path.display()
        )))
    }

    pub fn transact<T>(
        &self,
        purpose: Purpose,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let failed = |cause| failure(&self.path, cause);
        let idle = held(&self.idle).pop();
        let (connection, mut waits) = match idle.map_or_else(|| self.connect(), Ok) {
            Ok(connected) => connected,
            Err(cause) if purpose == Purpose::Read && lacks_a_log(&cause) && self.is_at_rest() => {
                return self.read_at_rest(work);
            }
            Err(cause) => return Err(failed(cause)),
        };
        if purpose != Purpose::Read && waits != (purpose == Purpose::Write) {
            waits = !waits;
            connection
                .pragma_update(None, "synchronous", if waits { "FULL" } else { "NORMAL" })
                .map_err(failed)?;
        }
        let run =
            |sql| connection.prepare_cached(sql).and_then(|mut it| it.execute([])).map_err(failed);
        let changes = connection.total_changes();
        let commit = || {
            let changed = connection.total_changes() != changes;
            let tally = changed.then(|| Tally::advance(&connection)).transpose().map_err(failed)?;
            run("COMMIT")?;
            if let (Some(tally), Purpose::Write) = (tally, purpose) {
                self.tally.write(tally);
            }
            Ok(())
        };
        let begun = run(if purpose == Purpose::Read { "BEGIN" } else { "BEGIN IMMEDIATE" });
        let result =
            begun.and_then(|_| work(&connection)).and_then(|result| commit().map(|()| result));
        if connection.is_autocommit() || run("ROLLBACK").is_ok() {
            held(&self.idle).push((connection, waits));
        }
        result
    }

    fn connect(&self) -> rusqlite::Result<(Connection, bool)> {
        let connection = open(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        // The first of these reads the file, and so opens its log.
        let settings = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_spill = OFF";
        // If that fails, closing must leave the files as they are. They may be of a later format.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.execute_batch(settings)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        Ok((connection, true))
    }

    /// Whether every commit is in the main file.
    fn is_at_rest(&self) -> bool {
        match beside(&self.path, "-wal").metadata() {
            Ok(about) => about.len() == 0,
            Err(cause) => cause.kind() == std::io::ErrorKind::NotFound,
        }
    }

    /// Reads the main file alone, where no log can be made: on a full disk, or without the right to
    /// write. That takes no lock, so the answer counts only if no one else has written meanwhile.
    fn read_at_rest<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let modified = || self.path.metadata().and_then(|about| about.modified()).ok();
        let stamp = || (modified(), self.tally.read(), self.is_at_rest());
        let before = stamp();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let result = open(sqlite_uri(&self.path, "immutable=1").as_ref(), flags)
            .map_err(|cause| failure(&self.path, cause))
            .and_then(|connection| work(&connection));
        if before.2 && stamp() == before { result } else { Err(busy().in_file(&self.path)) }
    }
}

fn open(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags_and_vfs(path, flags, checksums::layer())?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise a statement is planned again whenever its parameters change.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

fn extended_code(cause: &rusqlite::Error) -> Option<c_int> {
    cause.sqlite_error().map(|error| error.extended_code.get())
}

fn is_read_only(cause: &rusqlite::Error) -> bool {
    matches!(cause.sqlite_error_code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
}

fn is_full(cause: &rusqlite::Error) -> bool {
    matches!(
        extended_code(cause),
        Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_SHMOPEN | ffi::SQLITE_IOERR_SHMSIZE)
    )
}

fn lacks_a_log(cause: &rusqlite::Error) -> bool {
    is_read_only(cause) || is_full(cause)
}

fn busy() -> Error {
    Error::new(ErrorKind::Busy, "another process holds the catalog").with_hint("try again")
}

pub(super) fn failure(path: &Path, cause: rusqlite::Error) -> Error {
    let io = |message, hint| Error::new(ErrorKind::Io, message).with_hint(hint);
    let error = match cause.sqlite_error_code() {
        _ if extended_code(&cause) == Some(checksums::WRONG) => {
            return damaged(path, "a page of the catalog is missing or has the wrong checksum");
        }
        _ if extended_code(&cause) == Some(checksums::NEWER) => return newer_format(None, path),
        _ if is_full(&cause) => io("the disk is full", "free some space, and try again"),
        _ if is_read_only(&cause) => io(
            "cannot write to the catalog",
            "check that the folder is not read-only, and that you may write to it and its files",
        ),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => busy(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
            damaged(path, "the catalog cannot be read")
        }
        Some(_) => Error::new(ErrorKind::Io, "cannot use the catalog"),
    };
    error.in_file(path).because(cause)
}
