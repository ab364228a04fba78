//! Noticing commits that the catalog has lost.
//!
//! SQLite takes a log that is damaged, cut short or missing for one that ends there, and forgets
//! the later commits without a word. So the catalog counts its commits, and the count is copied to
//! a file beside it once a commit is durable. The copy may lag, and can never be ahead.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use rusqlite::{Connection, Result};

use crate::mutex::held;

/// The `file` is random, so that a count says nothing about a catalog that is put in its place.
pub(super) const SCHEMA: &str = "
    CREATE TABLE tally (file INTEGER NOT NULL, commits INTEGER NOT NULL) STRICT;
    INSERT INTO tally VALUES (random(), 0);";

/// How many commits one catalog file has had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tally {
    file: i64,
    commits: i64,
}

impl Tally {
    pub fn read(connection: &Connection) -> Result<Self> {
        let mut statement = connection.prepare_cached("SELECT file, commits FROM tally")?;
        statement.query_row([], |row| Ok(Self { file: row.get(0)?, commits: row.get(1)? }))
    }

    /// Counts the transaction that is under way.
    pub fn advance(connection: &Connection) -> Result<Self> {
        connection.prepare_cached("UPDATE tally SET commits = commits + 1")?.execute([])?;
        Self::read(connection)
    }

    /// How many commits are missing from a catalog that should have had these.
    pub fn lost_by(self, catalog: Self) -> Option<i64> {
        (self.file == catalog.file && self.commits > catalog.commits)
            .then(|| self.commits - catalog.commits)
    }

    fn bytes(self) -> Vec<u8> {
        let numbers = [self.file.to_le_bytes(), self.commits.to_le_bytes()].concat();
        [&numbers[..], &crc32fast::hash(&numbers).to_le_bytes()].concat()
    }
}

/// The file with the copy.
pub(super) struct TallyFile {
    pub path: PathBuf,
    open: Mutex<Option<File>>,
}

impl TallyFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, open: Mutex::default() }
    }

    /// The file is never synced, so after a power cut it may hold anything, which then says nothing.
    pub fn read(&self) -> Option<Tally> {
        let bytes = std::fs::read(&self.path).ok()?;
        let [file, commits, ..] = bytes.as_chunks().0 else { return None };
        let tally =
            Tally { file: i64::from_le_bytes(*file), commits: i64::from_le_bytes(*commits) };
        bytes.starts_with(&tally.bytes()).then_some(tally)
    }

    /// The commit stands whether or not this succeeds.
    pub fn write(&self, tally: Tally) {
        let mut open = held(&self.open);
        let create = || File::options().create(true).truncate(false).write(true).open(&self.path);
        *open = open.take().or_else(|| create().ok());
        if let Some(file) = &mut *open {
            let _ = file.rewind().and_then(|()| file.write_all(&tally.bytes()));
        }
    }
}
