//! The catalog, whose transactions are the commit points: an SQLite file, or tables in PostgreSQL.

mod batches;
mod documents;
mod large_values;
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

use geostrata_model::{Error, Result, StateId, Token};

pub use self::batches::{Batch, BatchFile, BatchId, BatchOutcome};
pub(crate) use self::merges::PastRenumbering;
pub use self::merges::Renumbering;
pub use self::names::{Keeps, Marker, Pin};
pub(crate) use self::segments::Listing;
pub(crate) use self::sql::Tx;
use self::sql::{Context, Link, Row, json, moment, to_json};
pub(crate) use self::sqlite::TALLY;
use self::sqlite::{PATIENCE, SCHEMA, Sqlite};
pub use self::states::{State, StateKind, TableCounts};
pub use self::versions::{Version, VersionId, Visibility, no_version};
use super::format::{FORMAT, require_format};
use crate::backend::{Arrival, Purpose, Server};
use crate::environment::{Environment, Step};
use crate::lock::{LockQueues, Refusal, Wait};

pub(crate) const FILE: &str = "catalog.sqlite";

pub(crate) struct Catalog {
    engine: Engine,
    context: Context,
    /// Threads queue here, rather than poll a file or hold a connection each.
    writing: LockQueues,
}

enum Engine {
    Local(Sqlite),
    Remote(Arc<dyn Server>),
}

impl Catalog {
    fn new(engine: Engine, path: PathBuf, environment: Arc<dyn Environment>) -> Self {
        Self { engine, context: Context::new(path, environment), writing: LockQueues::default() }
    }

    /// Requires a format that this program reads.
    fn with_format(mut self, format: i32) -> Result<Self> {
        self.context.has_newest_format = format == FORMAT;
        require_format(format, self.path()).map(|()| self)
    }

    /// Writes a new catalog into the folder `root`, with the rows that `fill` gives it.
    pub fn create(
        root: &Path,
        environment: Arc<dyn Environment>,
        fill: impl FnOnce(&Tx<'_>) -> Result<()>,
    ) -> Result<()> {
        let path = root.join(FILE);
        let catalog = &Context::new(path.clone(), environment);
        Sqlite::new(path).create(|connection| fill(&Tx { link: Link::Local(connection), catalog }))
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
        let format = file.verify()?;
        Self::new(Engine::Local(file), root.join(FILE), environment).with_format(format)
    }

    pub fn open_shared(
        server: Arc<dyn Server>,
        environment: Arc<dyn Environment>,
    ) -> Result<(Self, shared::Storage)> {
        let catalog =
            Self::new(Engine::Remote(server.clone()), server.address().into(), environment);
        let storage = catalog.read(|tx| tx.storage())?;
        Ok((catalog.with_format(storage.format)?, storage))
    }

    pub fn path(&self) -> &Path {
        &self.context.path
    }

    fn transact<T>(&self, purpose: Purpose, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        match &self.engine {
            Engine::Local(file) => file.transact(purpose, |it| {
                work(&Tx { link: Link::Local(it), catalog: &self.context })
            }),
            Engine::Remote(server) => {
                let transaction = server.begin(purpose)?;
                let result =
                    work(&Tx { link: Link::Remote(&*transaction), catalog: &self.context })?;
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
            let result = work(&Tx { link: Link::Remote(&*memory), catalog: &self.context });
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
            let begun = self.context.environment.before(step);
            begun.map_err(|cause| Error::io("write", self.path(), cause))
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

impl Tx<'_> {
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
    fn upgrade_format(&self) -> Result<()> {
        if self.catalog.has_newest_format || self.format()? >= FORMAT {
            return Ok(());
        }
        self.set_format(FORMAT)
    }

    fn set_format(&self, format: i32) -> Result<()> {
        let sql = match self.link {
            Link::Local(_) => format!("PRAGMA user_version = {format}"),
            Link::Remote(_) => format!("UPDATE storage SET format = {format}"),
        };
        self.run(&sql, ()).map(drop)
    }

    /// Copies every row into an empty catalog, which gets the same format.
    pub fn copy_into(&self, copy: &Tx<'_>) -> Result<()> {
        copy.set_format(self.format()?)?;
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
