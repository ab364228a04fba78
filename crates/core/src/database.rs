//! Creating and opening a database.

use std::path::Path;
use std::sync::Arc;

use geostrata_model::{Error, ErrorKind, Result, Token, hint};
use jiff::Timestamp;

use crate::backend::{Bucket, Shared};
use crate::lock::{LockQueues, Timeouts, Wait};
use crate::store::Store;
use crate::store::catalog::{self, Catalog};
use crate::store::files::{Files, SEGMENTS, sync_folder};
use crate::store::format::damaged;
use crate::{Environment, System};

/// An open database. Any number of threads and processes may use one at once.
#[derive(Clone)]
pub struct Database {
    pub(crate) store: Arc<Store>,
    pub(crate) actor: Option<Arc<crate::Actor>>,
    pub(crate) preview: crate::Preview,
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Database({})", self.address())
    }
}

impl Database {
    /// Creates a database, with no state yet, in the folder `path`.
    pub fn create(path: &Path) -> Result<Self> {
        Self::create_with(path, Arc::new(System::default()))
    }

    /// Like [`create`](Self::create), with a clock and randomness of the caller's choice.
    pub fn create_with(path: &Path, environment: Arc<dyn Environment>) -> Result<Self> {
        let exists = || taken(path);
        if Self::exists(path) {
            return Err(exists());
        }
        require_no_remains(path)?;
        let failed = |cause| Error::io("create", path, cause);
        // The catalog takes its name only once it is whole.
        let partial = path.join(format!("new-{:016x}", environment.random()));
        std::fs::create_dir_all(path.join(SEGMENTS))
            .and_then(|()| std::fs::create_dir(&partial))
            .map_err(failed)?;
        let placed = Catalog::create(&partial, environment.clone(), |tx| tx.begin_history())
            .and_then(|()| {
                let files = Files::new(path, environment.clone());
                let _only_creator = Wait::new(Timeouts::default().lock).acquire(
                    &LockQueues::default(),
                    "create",
                    || format!("the new database in {}", path.display()),
                    |time| files.lock_within("create", time),
                )?;
                if Self::exists(path) {
                    return Err(exists());
                }
                std::fs::rename(partial.join(catalog::FILE), path.join(catalog::FILE))
                    .map_err(failed)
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
            return require_no_remains(path).and(Err(no_database(path)));
        }
        Ok(Self {
            store: Arc::new(Store::open(path, environment)?),
            actor: None,
            preview: Default::default(),
        })
    }

    /// Creates a database that several machines share. Its files go into a new folder below the
    /// address `segments`.
    pub fn create_shared(
        shared: &Shared,
        segments: &str,
        environment: Arc<dyn Environment>,
    ) -> Result<Self> {
        let bucket = new_bucket_folder(shared, segments, &*environment)?;
        Catalog::create_shared(
            shared.server.clone(),
            bucket.address(),
            environment.clone(),
            |tx| tx.begin_history(),
        )?;
        Self::open_shared(shared, environment)
    }

    /// Opens a database that several machines share.
    pub fn open_shared(shared: &Shared, environment: Arc<dyn Environment>) -> Result<Self> {
        match Store::open_shared(shared, environment) {
            Err(error) if error.kind() == ErrorKind::NotFound && !shared.server.exists()? => {
                Err(no_database(Path::new(shared.server.address())))
            }
            store => Ok(Self { store: store?, actor: None, preview: Default::default() }),
        }
    }

    /// Whether its catalog is on a server that several machines may use.
    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// Where the database is: its folder, or its catalog's address without secrets.
    pub fn address(&self) -> String {
        let place = if self.store.is_shared() { self.store.catalog.path() } else { self.path() };
        place.to_string_lossy().into_owned()
    }

    /// Takes a turn at work that one process should do at a time, on whichever machine; none if
    /// another has it. The turn ends when it is dropped or its process dies.
    pub fn try_turn(&self, work: &str) -> Result<Option<Box<dyn Send + Sync>>> {
        self.store
            .try_lock(&format!("turn-{:016x}", twox_hash::XxHash64::oneshot(0, work.as_bytes())))
    }

    /// Like [`try_turn`](Self::try_turn), for work that comes up once. It leaves no lock file.
    pub fn try_single_turn(&self, name: &str) -> Result<Option<Box<dyn Send + Sync>>> {
        struct Turn(
            Database,
            String,
            #[expect(dead_code, reason = "it is held")] Box<dyn Send + Sync>,
        );
        impl Drop for Turn {
            fn drop(&mut self) {
                self.0.store.files.forget_lock(&self.1);
            }
        }
        let name = format!("turn-{:032x}", twox_hash::XxHash3_128::oneshot(name.as_bytes()));
        Ok(self.store.try_lock(&name)?.map(|lock| Box::new(Turn(self.clone(), name, lock)) as _))
    }

    /// The database's folder, or for a shared one this machine's folder for it.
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

/// A new catalog would take the segments of a lost one for litter, and its log for its own.
fn require_no_remains(folder: &Path) -> Result<()> {
    let names = |folder: &Path| {
        let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
        files.map(|file| file.file_name().to_string_lossy().into_owned())
    };
    let remains = names(&folder.join(SEGMENTS))
        .any(|name| name.ends_with(".seg") || name.ends_with(".val"))
        || names(folder).any(|name| name.starts_with(&format!("{}-", catalog::FILE)));
    if remains && !Database::exists(folder) {
        return Err(damaged(&folder.join(catalog::FILE), "the catalog is missing"));
    }
    Ok(())
}

fn taken(place: &Path) -> Error {
    Error::refused("there is a database here already").in_file(place)
}

fn no_database(place: &Path) -> Error {
    let error = Error::not_found("there is no database here").in_file(place);
    error.with_hint(hint!("create one with " {strata init} ", or name another with " {db}))
}

/// A folder that no other database uses, for a catalog that does not exist yet.
pub(crate) fn new_bucket_folder(
    shared: &Shared,
    segments: &str,
    environment: &dyn Environment,
) -> Result<Arc<dyn Bucket>> {
    if shared.server.exists()? {
        return Err(taken(Path::new(shared.server.address())));
    }
    let below = (shared.bucket)(segments)?;
    let bucket = (shared.bucket)(&format!("{}/{:016x}", below.address(), environment.random()))?;
    // Now, rather than at the first large write, is the time to learn that it cannot be written.
    let note =
        format!("These are the rows of the Geostrata database at {}.\n", shared.server.address());
    bucket.put("README.txt", note.as_bytes()).map(|()| bucket)
}
