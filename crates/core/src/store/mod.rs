//! Storage: a catalog that is transacted on, and immutable files that are put, got and deleted.

mod cache;
pub(crate) mod catalog;
pub(crate) mod files;
pub(crate) mod format;
pub(crate) mod large_values;
mod listing;
mod open;
pub(crate) mod segment;
mod shared;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result, StateId, Table};

use self::cache::Cache;
use self::catalog::{Catalog, Listing, Tx, VersionId};
use self::files::{Files, Lock};
use self::format::damaged;
use self::large_values::LargeValues;
use self::open::OpenSegments;
use self::segment::{Bytes, Interval, Segment};
use crate::backend::{Arrival, Server, Shared};
use crate::diff::KnownTotals;
use crate::edit::Queues;
use crate::environment::Environment;
use crate::identity::KnownIds;
use crate::lock::{LockQueues, Timeouts, Wait};
use crate::maintain::MAINTENANCE_LOCK;
use crate::mutex::held;
use crate::object_ids::KnownLists;
use crate::parallel;
use crate::table_numbers::KnownNumbers;

/// Held by whoever deletes segment files, and by whoever needs them all to stay.
pub(crate) const SWEEP_LOCK: &str = "sweep";
const MISSING: &str = "the file is missing";

/// What errors call the thing that a lock guards.
fn lock_subject(name: &str) -> String {
    match name {
        MAINTENANCE_LOCK => "the storage that compress rewrites".to_owned(),
        SWEEP_LOCK => "the set of files that backup and check read".to_owned(),
        _ => name.to_owned(),
    }
}

pub(crate) struct Store {
    pub catalog: Arc<Catalog>,
    /// The database's folder, or for a shared one this machine's folder for it.
    pub files: Arc<Files>,
    pub large_values: Arc<LargeValues>,
    remote: Option<Remote>,
    pub environment: Arc<dyn Environment>,
    pub totals: KnownTotals,
    pub ids: KnownIds,
    pub table_numbers: KnownNumbers,
    pub object_ids: KnownLists,
    pub queues: Queues,
    pub locks: LockQueues,
    pub timeouts: Mutex<Timeouts>,
    open: Mutex<OpenSegments>,
}

/// What only a shared database has.
struct Remote {
    server: Arc<dyn Server>,
    cache: Arc<Cache>,
    /// The files that this process is uploading or is about to list.
    uploads: Mutex<HashSet<String>>,
    /// Dropping it ends the heartbeat.
    _alive: Sender<()>,
}

impl Store {
    pub fn open(root: &Path, environment: Arc<dyn Environment>) -> Result<Self> {
        Ok(Self::new(Catalog::open(root, environment.clone())?, root, None, environment))
    }

    pub fn open_shared(shared: &Shared, environment: Arc<dyn Environment>) -> Result<Arc<Self>> {
        let (catalog, storage) = Catalog::open_shared(shared.server.clone(), environment.clone())?;
        let name = twox_hash::XxHash64::oneshot(0, storage.segments.as_bytes());
        let root = shared.cache.join(format!("{name:016x}"));
        let mut private = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        private.recursive(true).create(&root).map_err(|cause| Error::io("create", &root, cause))?;
        let cache = Cache::new(shared, storage.segments, root.join("cache"), environment.clone());
        let (_alive, alive) = std::sync::mpsc::channel();
        let remote = Remote {
            _alive,
            server: shared.server.clone(),
            cache: Arc::new(cache),
            uploads: Mutex::default(),
        };
        let store = Arc::new(Self::new(catalog, &root, Some(remote), environment));
        // What a writer that has ended left here was never listed, or is in the bucket.
        store.files.of_ended_writers()?.iter().for_each(|name| drop(store.files.delete(name)));
        Self::start_heartbeat(&store, storage.grace, alive).map(|()| store)
    }

    fn new(
        catalog: Catalog,
        root: &Path,
        remote: Option<Remote>,
        environment: Arc<dyn Environment>,
    ) -> Self {
        let files = Arc::new(Files::new(root, environment.clone()));
        let catalog = Arc::new(catalog);
        let cache = remote.as_ref().map(|remote| remote.cache.clone());
        Self {
            large_values: Arc::new(LargeValues::new(catalog.clone(), files.clone(), cache)),
            catalog,
            files,
            remote,
            environment,
            totals: KnownTotals::default(),
            ids: KnownIds::default(),
            table_numbers: KnownNumbers::default(),
            object_ids: KnownLists::default(),
            queues: Queues::default(),
            locks: LockQueues::default(),
            timeouts: Mutex::default(),
            open: Mutex::default(),
        }
    }

    pub fn is_shared(&self) -> bool {
        self.remote.is_some()
    }

    /// Starts the clock on a wait for a lock.
    pub fn begin_wait(&self) -> Wait {
        Wait::new(held(&self.timeouts).lock)
    }

    /// Waits for a lock that every process of the database respects.
    pub fn lock(&self, name: &str) -> Result<Lock> {
        let take = |time| self.lock_within(name, time);
        self.begin_wait().acquire(&self.locks, name, || lock_subject(name), take)
    }

    /// Like [`lock`](Self::lock), in a folder that may not be written to.
    pub fn lock_to_read(&self, name: &str) -> Result<Lock> {
        let take = |time| self.files.lock_to_read(name, time);
        self.begin_wait().acquire(&self.locks, name, || lock_subject(name), take)
    }

    /// Takes a lock if it is free.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        self.lock_within(name, Duration::ZERO)
    }

    /// Takes a lock, unless it stays held for all of `time`. This does not wait in line.
    pub fn lock_within(&self, name: &str, time: Duration) -> Result<Option<Lock>> {
        match &self.remote {
            Some(remote) => remote.server.lock(name, time),
            None => self.files.lock_within(name, time),
        }
    }

    /// Whether someone holds a lock.
    pub fn is_locked(&self, name: &str) -> Result<bool> {
        match &self.remote {
            Some(_) => Ok(self.try_lock(name)?.is_none()),
            None => Ok(self.files.is_locked(name)),
        }
    }

    /// A new id for a table, column or segment. It fits a JSON number, and is never zero.
    pub fn random_id(&self) -> i64 {
        (self.environment.random() >> 11).max(1) as i64
    }

    /// The file that holds a segment.
    pub fn path_of(&self, file: Option<&str>) -> PathBuf {
        match (file, &self.remote) {
            (None, _) => self.catalog.path().to_owned(),
            (Some(name), None) => self.files.path(name),
            (Some(name), Some(remote)) => remote.cache.address_of(name),
        }
    }

    fn load(&self, listing: &Listing, bytes: Bytes) -> Result<Segment> {
        let path = self.path_of(listing.file.as_deref());
        let Listing { id, file, span, checksum, .. } = listing;
        Segment::open(*id, file.clone(), *span, *checksum, bytes, path, &self.large_values)
    }

    /// Runs `work` on every core, on segments that are opened afresh and past any cache. It is for
    /// a holder of [`SWEEP_LOCK`], to whom a missing file is damage.
    pub fn map_kept<T: Send>(
        &self,
        tx: &Tx<'_>,
        listings: &[Listing],
        work: impl Fn(&Listing, Result<Segment>) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        let open = |listing: &Listing, inline: &Option<Vec<u8>>| {
            let bytes = match (&listing.file, &self.remote) {
                (None, _) => Bytes::Inline(inline.clone().unwrap_or_default()),
                (Some(name), None) => Bytes::Mapped(self.files.map(name)?),
                (Some(name), Some(it)) => Bytes::Cached(it.cache.open_afresh(name, listing.bytes)?),
            };
            self.load(listing, bytes)
        };
        let mut results = Vec::new();
        for some in listings.chunks(64) {
            let inline =
                |it: &Listing| it.file.is_none().then(|| tx.inline_bytes(it.id)).transpose();
            let some = some.iter().map(|it| Ok((it, inline(it)?))).collect::<Result<Vec<_>>>()?;
            results.extend(parallel::map(&some, |(listing, inline)| {
                let segment = open(listing, inline).map_err(|error| match error.kind() {
                    ErrorKind::NotFound => damaged(&self.path_of(listing.file.as_deref()), MISSING),
                    _ => error,
                });
                work(listing, segment)
            })?);
        }
        Ok(results)
    }

    /// Opens the segments that `list` chooses, all as of one moment of the catalog.
    ///
    /// Readers take no lock. An open file outlives its deletion, and when one is deleted between
    /// the listing and the opening, a newer listing names the files that replaced it.
    pub fn segments(
        &self,
        list: impl Fn(&Tx<'_>) -> Result<Vec<Listing>>,
    ) -> Result<Vec<(Listing, Arc<Segment>)>> {
        let mut missing = None;
        loop {
            let opened = self.catalog.recall(|tx| {
                let open = |listing| self.cached(tx, &listing).map(|segment| (listing, segment));
                let listings = list(tx)?;
                self.fetch_tails(&listings)?;
                Ok(listings.into_iter().map(open).collect::<Result<Vec<_>>>())
            })?;
            match opened {
                Ok(opened) => {
                    self.remember(&opened);
                    return Ok(opened);
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                Err(error) if error.place().file == missing => {
                    return Err(damaged(&missing.unwrap_or_default(), MISSING));
                }
                Err(error) => {
                    Arrival::renew();
                    missing = error.place().file.clone();
                }
            }
        }
    }

    /// The segments, history too, that may hold rows which a version wrote in `interval`.
    pub fn written(
        &self,
        version: VersionId,
        table: &Table,
        interval: Interval,
    ) -> Result<Vec<Arc<Segment>>> {
        let opened = self.segments(|tx| {
            let listings = table.ids().map(|id| tx.segments(version, id, interval, StateId::EMPTY));
            Ok(listings.collect::<Result<Vec<_>>>()?.concat())
        })?;
        Ok(opened.into_iter().map(|(_, segment)| segment).collect())
    }

    fn cached(&self, tx: &Tx<'_>, listing: &Listing) -> Result<Arc<Segment>> {
        if let Some(segment) = held(&self.open).get(listing.id) {
            return Ok(segment);
        }
        let bytes = match (&listing.file, &self.remote) {
            (None, _) => Bytes::Inline(tx.inline_bytes(listing.id)?),
            (Some(name), None) => Bytes::Mapped(self.files.map(name)?),
            (Some(name), Some(remote)) => Bytes::Cached(remote.cache.open(name, listing.bytes)?),
        };
        let segment = Arc::new(self.load(listing, bytes)?);
        Ok(held(&self.open).add(listing.id, segment))
    }

    fn remember(&self, opened: &[(Listing, Arc<Segment>)]) {
        Segment::introduce(opened.iter().map(|(_, segment)| segment));
        held(&self.open).remember(opened, |name| match &self.remote {
            Some(remote) => remote.cache.has(name),
            None => self.files.path(name).exists(),
        });
    }

    /// Deletes files that the catalog no longer lists, unless a backup or a check is reading them.
    pub fn discard(&self, files: impl IntoIterator<Item = String>) -> Result<()> {
        if let Some(remote) = &self.remote {
            return self.sweep_bucket(remote);
        }
        let mut files = files.into_iter().peekable();
        if files.peek().is_some()
            && let Some(_lock) = self.files.try_lock(SWEEP_LOCK)?
        {
            // Where an open file cannot be deleted, a later sweep gets it.
            files.for_each(|name| drop(self.files.delete(&name)));
        }
        Ok(())
    }

    /// Deletes the files that crashed or interrupted writers left behind.
    pub fn sweep(&self) -> Result<()> {
        // In this order: a writer seen to have ended cannot list a file afterwards.
        let mut files = self.files.of_ended_writers()?;
        let listed: HashSet<String> = self.catalog.read(|tx| {
            let segments = tx.all_segments()?.into_iter().filter_map(|listing| listing.file);
            Ok(segments.chain(tx.large_values()?.into_keys().map(|value| value.file())).collect())
        })?;
        files.retain(|name| !listed.contains(name));
        self.discard(files)
    }
}
