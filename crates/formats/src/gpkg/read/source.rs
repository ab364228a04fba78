//! Connections that write nothing, and notice when someone else does.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use geostrata_model::disk::{beside, sqlite_uri};
use geostrata_model::{Error, ErrorKind, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::bounds;

const COPY_AGAIN: &str = "copy or download the file again";

/// How to get at the rows without creating a `-wal` or `-shm` file, which a connection that only
/// reads would leave behind, and cannot create in a read-only folder.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    /// With SQLite's locks: the file has a rollback journal, or a program has it open.
    Shared,
    /// The file is in WAL mode and has no log.
    Immutable,
    /// There is a log without its shared index, so each connection builds one in memory.
    PrivateLog,
}

/// The length and time of last change of a file, if it exists.
type Stamp = Option<(u64, Option<SystemTime>)>;

/// An open file, shared by its layers.
pub(crate) struct Source {
    /// The path as it was given, for messages.
    pub(crate) path: PathBuf,
    real: PathBuf,
    access: Access,
    stamps: [Stamp; 2],
    /// A connection, and the `data_version` that it saw first.
    watch: (Mutex<Connection>, i64),
    idle: Mutex<Vec<Connection>>,
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let real = path.canonicalize().map_err(|cause| Error::io("open", path, cause))?;
        let stamps = stamps(&real);
        let [length, log_length] = stamps.map(|stamp| stamp.map_or(0, |(length, _)| length));
        let header = Header::read(&real)
            .map_err(|cause| Error::io("read", path, cause))?
            .ok_or_else(not_sqlite)?;
        let access = match (header.wal, stamps[1].is_some() && beside(&real, "-shm").exists()) {
            (false, _) | (true, true) => Access::Shared,
            (true, false) if log_length == 0 => Access::Immutable,
            (true, false) => Access::PrivateLog,
        };
        // SQLite would fill a cut page with zeros.
        if length < header.length && log_length == 0 && !beside(&real, "-journal").exists() {
            let message =
                format!("the file is cut short: it has {length} of {} bytes", header.length);
            return Err(Error::invalid(message).with_hint(COPY_AGAIN));
        }
        let watch = connect(&real, access).map_err(unreadable)?;
        let version = data_version(&watch).map_err(unreadable)?;
        let watch = (Mutex::new(watch), version);
        Ok(Self { path: path.to_owned(), real, access, stamps, watch, idle: Mutex::default() })
    }

    /// Runs `read` on a connection of its own. Whatever it returns, the file has been as it was
    /// when opened, so that all reads together are of one state and writers are hardly held up.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let connection =
            spare.map_or_else(|| connect(&self.real, self.access), Ok).map_err(unreadable);
        let result = connection.and_then(|connection| {
            let bytes = self.stamps.iter().flatten().map(|(length, _)| length).sum();
            let result = bounds::within(bytes, || read(&connection));
            idle().push(connection);
            result
        });
        self.check_unchanged().and(result).map_err(|error| error.in_file(&self.path))
    }

    fn check_unchanged(&self) -> Result<()> {
        let version = || data_version(&self.watch.0.lock().unwrap_or_else(PoisonError::into_inner));
        if stamps(&self.real) == self.stamps && version().map_err(unreadable)? == self.watch.1 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Busy, "the file changed while it was being read")
            .with_hint("wait until the other program has saved its edits, and try again"))
    }
}

struct Header {
    wal: bool,
    /// How long the file should be at least.
    length: u64,
}

impl Header {
    fn read(path: &Path) -> std::io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        File::open(path)?.take(100).read_to_end(&mut bytes)?;
        if bytes.len() < 100 || !bytes.starts_with(b"SQLite format 3\0") {
            return Ok(None);
        }
        let number = |at: usize, length| {
            bytes[at..at + length].iter().fold(0, |n, &byte| n << 8 | u64::from(byte))
        };
        let page_size = if number(16, 2) == 1 { 65_536 } else { number(16, 2) };
        // Old versions of SQLite do not keep the count of pages, and then these two differ.
        let pages = if number(24, 4) == number(92, 4) { number(28, 4) } else { 1 };
        Ok(Some(Self { wal: bytes[19] == 2, length: pages * page_size }))
    }
}

/// Of the file and of its log.
fn stamps(path: &Path) -> [Stamp; 2] {
    ["", "-wal"].map(|suffix| {
        beside(path, suffix).metadata().ok().map(|file| (file.len(), file.modified().ok()))
    })
}

fn data_version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))
}

fn connect(path: &Path, access: Access) -> rusqlite::Result<Connection> {
    let parameter = match access {
        Access::Shared => "mode=ro",
        Access::Immutable => "immutable=1",
        Access::PrivateLog if cfg!(windows) => "vfs=win32-none",
        Access::PrivateLog => "vfs=unix-none",
    };
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(sqlite_uri(path, parameter), flags)?;
    bounds::install(&connection);
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    if access == Access::PrivateLog {
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    }
    // A scan reads each page once, so a cache that stays in the processor's own is fastest.
    connection.pragma_update(None, "cache_size", -256)?;
    Ok(connection)
}

fn not_sqlite() -> Error {
    Error::invalid("the file is not a GeoPackage or SQLite database")
        .with_hint("check that its extension is right, and that it is complete and not encrypted")
}

/// Explains a failure of SQLite to read.
pub(crate) fn unreadable(cause: rusqlite::Error) -> Error {
    let error = match cause.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => not_sqlite(),
        Some(ErrorCode::OperationInterrupted) => return bounds::too_much_work(),
        Some(ErrorCode::TooBig) => return geostrata_model::convert::too_large(),
        Some(ErrorCode::DatabaseCorrupt) => {
            Error::invalid("the file is damaged").with_hint(COPY_AGAIN)
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::new(ErrorKind::Busy, "another program has locked the file")
                .with_hint("try again when it is done")
        }
        Some(ErrorCode::ReadOnly) => Error::invalid("the file holds a write that was interrupted")
            .with_hint("open it once in the program that wrote it, which rolls that write back"),
        Some(ErrorCode::CannotOpen | ErrorCode::SystemIoFailure) => {
            Error::new(ErrorKind::Io, "cannot read it")
        }
        _ => Error::invalid("SQLite cannot read it"),
    };
    error.because(cause)
}

/// Every row of a query.
pub(crate) fn query<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl rusqlite::Params,
) -> Result<Vec<T>>
where
    T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
{
    let run =
        || connection.prepare_cached(sql)?.query_map(parameters, |row| T::try_from(row))?.collect();
    let rows: rusqlite::Result<Vec<T>> = run();
    rows.map_err(unreadable)
}
