//! Storage: a catalog that is transacted on, and immutable segments that are put, got and deleted.

pub(crate) mod catalog;
pub(crate) mod files;
pub(crate) mod segment;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use geostrata_model::{ErrorKind, Result, StateId, Table, TableId};

use self::catalog::{Catalog, Listing, Tx, VersionId};
use self::files::Files;
use self::segment::{Bytes, Interval, Segment, damaged};
use crate::diff::KnownTotals;
use crate::edit::Queues;
use crate::environment::Environment;
use crate::identity::KnownIds;

/// Held by whoever deletes segment files, and by whoever needs them all to stay.
pub(crate) const SWEEP_LOCK: &str = "sweep";
const MISSING: &str = "the file is missing";

/// Locks a cache. A panic elsewhere cannot leave one in a wrong state.
pub(crate) fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Store {
    pub catalog: Catalog,
    pub files: Arc<Files>,
    pub environment: Arc<dyn Environment>,
    pub totals: KnownTotals,
    pub ids: KnownIds,
    pub queues: Queues,
    open: Mutex<OpenSegments>,
}

/// Segments stay open, and their pages checked, while in use or among those last read of a table.
#[derive(Default)]
struct OpenSegments {
    by_id: HashMap<i64, Weak<Segment>>,
    recent: HashMap<(VersionId, TableId), Vec<Arc<Segment>>>,
}

impl Store {
    pub fn open(root: &Path, environment: Arc<dyn Environment>) -> Result<Self> {
        let catalog = Catalog::open(root, environment.clone())?;
        let files = Arc::new(Files::new(root, environment.clone()));
        Ok(Self {
            catalog,
            files,
            environment,
            totals: KnownTotals::default(),
            ids: KnownIds::default(),
            queues: Queues::default(),
            open: Mutex::default(),
        })
    }

    /// A new id for a table, column or segment. It fits a JSON number, and is never zero.
    pub fn random_id(&self) -> i64 {
        (self.environment.random() >> 11).max(1) as i64
    }

    /// The file that holds a segment.
    pub fn path_of(&self, file: Option<&str>) -> PathBuf {
        file.map_or_else(|| self.catalog.path().to_owned(), |name| self.files.path(name))
    }

    /// Opens a listed segment afresh.
    pub fn load(&self, tx: &Tx<'_>, listing: &Listing) -> Result<Segment> {
        let bytes = match &listing.file {
            Some(name) => Bytes::Mapped(self.files.map(name)?),
            None => Bytes::Inline(tx.inline_bytes(listing.id)?),
        };
        let path = self.path_of(listing.file.as_deref());
        Segment::open(listing.id, listing.file.clone(), listing.span, listing.checksum, bytes, path)
    }

    /// Like [`load`](Self::load), for a holder of [`SWEEP_LOCK`], to whom a missing file is damage.
    pub fn load_kept(&self, tx: &Tx<'_>, listing: &Listing) -> Result<Segment> {
        self.load(tx, listing).map_err(|error| match error.kind() {
            ErrorKind::NotFound => damaged(&self.path_of(listing.file.as_deref()), MISSING),
            _ => error,
        })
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
            let opened = self.catalog.read(|tx| {
                let open = |listing| self.cached(tx, &listing).map(|segment| (listing, segment));
                Ok(list(tx)?.into_iter().map(open).collect::<Result<Vec<_>>>())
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
                Err(error) => missing = error.place().file.clone(),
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
        if let Some(segment) = held(&self.open).by_id.get(&listing.id).and_then(Weak::upgrade) {
            return Ok(segment);
        }
        let segment = Arc::new(self.load(tx, listing)?);
        let by_id = &mut held(&self.open).by_id;
        if by_id.len() == by_id.capacity() {
            by_id.retain(|_, segment| segment.strong_count() > 0);
        }
        by_id.insert(listing.id, Arc::downgrade(&segment));
        Ok(segment)
    }

    fn remember(&self, opened: &[(Listing, Arc<Segment>)]) {
        let recent = &mut held(&self.open).recent;
        if recent.len() > 4096 {
            recent.clear();
        }
        for layer in opened.chunk_by(|(a, _), (b, _)| (a.version, a.table) == (b.version, b.table))
        {
            let segments = layer.iter().map(|(_, segment)| segment.clone()).collect();
            recent.insert((layer[0].0.version, layer[0].0.table), segments);
        }
    }

    /// Runs a catalog transaction that lists new segments, after making them durable.
    ///
    /// A crash in between leaves files that nothing lists, never a state that cannot be read.
    pub fn commit<T>(
        &self,
        segments: &[&Segment],
        write: impl FnOnce(&Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        let claims: Vec<_> = segments.iter().filter_map(|segment| segment.claim.as_ref()).collect();
        self.files.sync(&claims.iter().map(|claim| claim.name.as_str()).collect::<Vec<_>>())?;
        self.catalog.write(|tx| {
            let result = write(tx)?;
            // From here the transaction may have committed even if an error says otherwise.
            claims.iter().for_each(|claim| claim.keep());
            Ok(result)
        })
    }

    /// Deletes files that the catalog no longer lists, unless a backup or a check is reading them.
    pub fn discard(&self, files: impl IntoIterator<Item = String>) -> Result<()> {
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
        let listed: std::collections::HashSet<String> = self
            .catalog
            .read(|tx| tx.all_segments())?
            .into_iter()
            .filter_map(|listing| listing.file)
            .collect();
        files.retain(|name| !listed.contains(name));
        self.discard(files)
    }
}
