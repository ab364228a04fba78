//! The catalog, whose transactions are the commit points: an SQLite file, or tables in PostgreSQL.

mod batches;
mod documents;
mod merges;
mod moves;
mod names;
mod revivals;
mod segments;
mod shared;
mod sql;
mod sqlite;
mod states;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use geostrata_model::{Error, Result, StateId, Token};

pub use self::batches::{Batch, BatchFile, BatchId, BatchOutcome};
use self::documents::Documents;
pub(crate) use self::merges::PastRenumbering;
pub use self::merges::Renumbering;
pub use self::names::{Keeps, Marker, Pin};
pub(crate) use self::segments::Listing;
use self::sql::{Row, json, moment, to_json};
use self::sqlite::Sqlite;
pub use self::states::{State, StateKind, TableCounts};
pub use self::versions::{Version, VersionId, Visibility, no_version};
use crate::backend::{Arrival, Purpose, Server, Transaction};
use crate::environment::{Environment, Step};
use crate::lock::{LockQueues, Refusal, Wait};

pub(crate) const FILE: &str = "catalog.sqlite";
pub(crate) const TALLY: &str = "catalog.sqlite-tally";
/// The format of a new database. It keeps that until it stores something that needs a later one.
const FORMAT: i32 = 1;
const FORMAT_WITH_VIEWS: i32 = 2;
const NEWEST_FORMAT: i32 = FORMAT_WITH_VIEWS;
const SCHEMA: &str = include_str!("schema.sql");
/// Transactions are short, so a wait this long means that something is stuck.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Catalog {
    engine: Engine,
    /// The file, or the server's address.
    path: PathBuf,
    environment: Arc<dyn Environment>,
    /// Threads queue here, rather than poll a file or hold a connection each.
    writing: LockQueues,
    documents: Documents,
}

enum Engine {
    Local(Sqlite),
    Remote(Arc<dyn Server>),
}

/// A transaction.
pub(crate) struct Tx<'a> {
    link: Link<'a>,
    catalog: &'a Catalog,
}

#[derive(Clone, Copy)]
enum Link<'a> {
    Local(&'a rusqlite::Connection),
    Remote(&'a dyn Transaction),
}

impl Catalog {
    fn new(engine: Engine, path: PathBuf, environment: Arc<dyn Environment>) -> Self {
        Self {
            engine,
            path,
            environment,
            writing: LockQueues::default(),
            documents: Documents::default(),
        }
    }

    /// Writes a new catalog into the folder `root`, with the rows that `fill` gives it.
    pub fn create(
        root: &Path,
        environment: Arc<dyn Environment>,
        fill: impl FnOnce(&Tx<'_>) -> Result<()>,
    ) -> Result<()> {
        let file = || Sqlite::new(root.join(FILE));
        let catalog = &Self::new(Engine::Local(file()), root.join(FILE), environment);
        file().create(|connection| fill(&Tx { link: Link::Local(connection), catalog }))
    }

    /// Like [`create`](Self::create), on a server and in one transaction.
    pub fn create_shared(
        server: Arc<dyn Server>,
        segments: &str,
        environment: Arc<dyn Environment>,
        fill: impl FnOnce(&Tx<'_>) -> Result<()>,
    ) -> Result<()> {
        let catalog =
            Self::new(Engine::Remote(server.clone()), server.address().into(), environment);
        catalog.transact(Purpose::Create, |tx| tx.create_shared(segments).and_then(|()| fill(tx)))
    }

    pub fn open(root: &Path, environment: Arc<dyn Environment>) -> Result<Self> {
        let file = Sqlite::new(root.join(FILE));
        file.verify()?;
        Ok(Self::new(Engine::Local(file), root.join(FILE), environment))
    }

    pub fn open_shared(
        server: Arc<dyn Server>,
        environment: Arc<dyn Environment>,
    ) -> Result<(Self, shared::Storage)> {
        let catalog =
            Self::new(Engine::Remote(server.clone()), server.address().into(), environment);
        let storage = catalog.read(|tx| tx.storage())?;
        require_format(storage.format, &catalog.path).map(|()| (catalog, storage))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn transact<T>(&self, purpose: Purpose, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        match &self.engine {
            Engine::Local(file) => {
                file.transact(purpose, |it| work(&Tx { link: Link::Local(it), catalog: self }))
            }
            Engine::Remote(server) => {
                let transaction = server.begin(purpose)?;
                let result = work(&Tx { link: Link::Remote(&*transaction), catalog: self })?;
                transaction.commit().map(|()| result)
            }
        }
    }

    /// Reads one moment of the catalog, without waiting for writers.
    pub fn read<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.transact(Purpose::Read, work)
    }

    /// Like [`read`](Self::read), for what many requests ask. For one that has an [`Arrival`], it
    /// tries a server's remembered answers first, so `work` may run twice.
    pub fn recall<T>(&self, work: impl Fn(&Tx<'_>) -> Result<T>) -> Result<T> {
        if let (Engine::Remote(server), Some(arrival)) = (&self.engine, Arrival::served()) {
            let memory = server.recall(arrival)?;
            let result = work(&Tx { link: Link::Remote(&*memory), catalog: self });
            if memory.commit().is_ok() {
                return result;
            }
        }
        self.read(work)
    }

    /// Changes the catalog, durably and all at once. One writer runs at a time.
    pub fn write<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.change(Purpose::Write, work)
    }

    /// Changes the catalog without waiting for the disk. The change is durable by the time that
    /// any later [`write`](Self::write) is, since the log is replayed in order.
    pub fn write_lazily<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.change(Purpose::WriteLazily, work)
    }

    fn change<T>(&self, purpose: Purpose, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        let subject = || "the catalog".to_owned();
        let wait = Wait::for_catalog(PATIENCE);
        let _turn = wait.acquire(&self.writing, FILE, subject, |_| Ok(Some(Box::new(()))))?;
        let step = |step| {
            self.environment.before(step).map_err(|cause| Error::io("write", &self.path, cause))
        };
        let result = self.transact(purpose, |tx| {
            // Beginning the transaction has waited for the writers of other processes.
            if wait.is_given_up() {
                return Err(Refusal::GivenUp.error(&subject()));
            }
            work(tx).and_then(|result| step(Step::Commit).map(|()| result))
        })?;
        step(Step::Acknowledge).map(|()| result)
    }
}

fn require_format(format: i32, place: &Path) -> Result<()> {
    let is_known = (FORMAT..=NEWEST_FORMAT).contains(&format);
    if is_known { Ok(()) } else { Err(newer_format(Some(format), place)) }
}

/// Whether a number that no checksum vouches for names a later format. One that a single flipped
/// bit makes of one of ours is damage, and will never be given to a format.
pub(crate) fn is_later_format(number: i32, newest: i32) -> bool {
    number > newest && (FORMAT..=newest).all(|ours| (number ^ ours).count_ones() > 1)
}

pub(crate) fn newer_format(format: Option<i32>, place: &Path) -> Error {
    let found = format.map_or("a storage format".into(), |it| format!("storage format {it}"));
    let message = format!("it has {found}, which is newer than this program");
    Error::refused(message).in_file(place).with_hint("upgrade strata")
}

impl Tx<'_> {
    fn damaged(&self, how: &str) -> Error {
        super::damaged(&self.catalog.path, how)
    }

    /// Gives an empty catalog its token and the root version.
    pub fn begin_history(&self) -> Result<()> {
        let environment = &self.catalog.environment;
        self.run("INSERT INTO database VALUES (?, 0)", [environment.random() as i64])?;
        let values = (
            environment.now().as_microsecond(),
            environment.author(),
            to_json(&Visibility::Public)?,
        );
        self.run(
            "INSERT INTO versions VALUES (1, 'default', 'default', NULL, 0, ?, ?, '', 0, ?)",
            values,
        )
        .map(drop)
    }

    fn format(&self) -> Result<i32> {
        match self.link {
            Link::Local(_) => self.value("PRAGMA user_version", ()),
            Link::Remote(_) => Ok(self.storage()?.format),
        }
    }

    /// Makes programs that read only earlier formats refuse the database from this commit on.
    fn raise_format(&self, format: i32) -> Result<()> {
        if self.format()? >= format {
            return Ok(());
        }
        let sql = match self.link {
            Link::Local(_) => format!("PRAGMA user_version = {format}"),
            Link::Remote(_) => format!("UPDATE storage SET format = {format}"),
        };
        self.run(&sql, ()).map(drop)
    }

    /// Copies every row into an empty catalog, which gets the same format.
    pub fn copy_into(&self, copy: &Tx<'_>) -> Result<()> {
        copy.raise_format(self.format()?)?;
        let definitions = SCHEMA.split("CREATE TABLE ").skip(1);
        for table in definitions.filter_map(|definition| definition.split(' ').next()) {
            self.each(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                let cells = row.cells().map_err(|cause| self.failure(cause))?;
                let marks = vec!["?"; cells.len()].join(", ");
                copy.run(&format!("INSERT INTO {table} VALUES ({marks})"), &cells[..]).map(drop)
            })?;
        }
        Ok(())
    }

    /// The token that tells this database from all others, and that its backups share.
    pub fn database_token(&self) -> Result<Token> {
        Ok(Token(self.value::<i64>("SELECT token FROM database", ())? as u64))
    }

    /// Every change version from this one on can be read.
    pub fn horizon(&self) -> Result<StateId> {
        self.value("SELECT horizon FROM database", ()).map(StateId)
    }

    pub fn raise_horizon(&self, horizon: StateId) -> Result<()> {
        self.run("UPDATE database SET horizon = ?1 WHERE horizon < ?1", [horizon.0]).map(drop)
    }

    /// What SQLite finds wrong with its own file. A server looks after its files itself.
    pub fn integrity_problems(&self) -> Result<Vec<String>> {
        if matches!(self.link, Link::Remote(_)) {
            return Ok(Vec::new());
        }
        // Pages that are in memory would not be read, and so not be verified.
        self.run("PRAGMA shrink_memory", ())?;
        let mut lines: Vec<String> = self.all("PRAGMA integrity_check", (), |row| row.get(0))?;
        lines.retain(|line| line != "ok");
        Ok(lines)
    }
}
