//! Creating and opening a database.

use std::path::Path;
use std::sync::Arc;

use geostrata_model::{Error, Result, Token};
use jiff::Timestamp;

use crate::store::Store;
use crate::store::catalog::{self, Catalog};
use crate::store::files::{SEGMENTS, sync_folder};
use crate::{Environment, System};

/// An open database. Any number of threads and processes may use one at once.
#[derive(Clone)]
pub struct Database {
    pub(crate) store: Arc<Store>,
    pub(crate) actor: Option<Arc<crate::Actor>>,
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Database({})", self.path().display())
    }
}

impl Database {
    /// Creates a database, with no state yet, in the folder `path`.
    pub fn create(path: &Path) -> Result<Self> {
        Self::create_with(path, Arc::new(System::default()))
    }

    /// Like [`create`](Self::create), with a clock and randomness of the caller's choice.
    pub fn create_with(path: &Path, environment: Arc<dyn Environment>) -> Result<Self> {
        let exists = || Error::refused("there is a database here already").in_file(path);
        if Self::exists(path) {
            return Err(exists());
        }
        let failed = |cause| Error::io("create", path, cause);
        // The catalog takes its name only once it is whole.
        let partial = path.join(format!("new-{:016x}", environment.random()));
        std::fs::create_dir_all(path.join(SEGMENTS))
            .and_then(|()| std::fs::create_dir(&partial))
            .map_err(failed)?;
        let placed = Catalog::create(&partial, &*environment).and_then(|()| {
            let _only_creator =
                crate::store::files::Files::new(path, environment.clone()).lock("create")?;
            if Self::exists(path) {
                return Err(exists());
            }
            std::fs::rename(partial.join(catalog::FILE), path.join(catalog::FILE)).map_err(failed)
        });
        let _ = std::fs::remove_dir_all(&partial);
        placed?;
        sync_folder(path)?;
        sync_folder(&path.join(".."))?;
        Self::open_with(path, environment)
    }

    /// Whether the folder `path` holds a database.
    pub fn exists(path: &Path) -> bool {
        path.join(catalog::FILE).exists()
    }

    /// Opens the database in the folder `path`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, Arc::new(System::default()))
    }

    /// Like [`open`](Self::open), with a clock and randomness of the caller's choice.
    pub fn open_with(path: &Path, environment: Arc<dyn Environment>) -> Result<Self> {
        if !Self::exists(path) {
            let error = Error::not_found("there is no database here").in_file(path);
            return Err(error.with_hint("create one with `strata init`, or name another with --db"));
        }
        Ok(Self { store: Arc::new(Store::open(path, environment)?), actor: None })
    }

    /// The database's folder.
    pub fn path(&self) -> &Path {
        self.store.files.root()
    }

    /// The random value that tells this database, and its backups, from any other.
    pub fn token(&self) -> Result<Token> {
        self.store.catalog.read(|tx| tx.database_token())
    }

    /// The time by the database's clock.
    pub fn now(&self) -> Timestamp {
        self.store.environment.now()
    }
}
