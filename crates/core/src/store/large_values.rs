//! Large values, such as photos. Each is stored once, in a file of its own, and segments refer to it.
//!
//! The catalog lists each file with the number of stored cells that refer to it. That count changes
//! in the transactions that list and unlist segments, and a file is discarded when it reaches zero.
//! Only a prune can bring that about.
//!
//! Files are named like those of segments, and not after their content. So a name is never used
//! twice, and deleting a value cannot race with storing the same bytes again.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use geostrata_model::{Error, ErrorKind, Result, Type};

use super::MISSING;
use super::cache::{Cache, ahead};
use super::catalog::Catalog;
use super::files::{Claim, Files, VALUE_EXTENSION, file_name};
use super::format::damaged;
use super::segment::Segment;
use crate::mutex::held;

/// A value of at least this many bytes is large.
pub(crate) const LARGE_BYTES: usize = 64 << 10;
/// How many stored files with the same length and checksum a new value is compared with.
const MOST_COMPARED: usize = 4;

/// Whether large values of a type are stored apart. Geometry is not, since whoever rewrites a
/// segment has to read it for the spatial index.
pub(crate) fn is_stored_apart(ty: Type) -> bool {
    matches!(ty, Type::Binary | Type::Text | Type::Json)
}

/// What a value is looked up by. Equal fingerprints prove nothing, so the bytes are compared too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fingerprint {
    pub bytes: u32,
    /// The CRC-32 of the value.
    pub checksum: u32,
}

impl Fingerprint {
    fn of(content: &[u8]) -> Self {
        // Arrow's offsets keep a value below 2 GB.
        Self { bytes: content.len() as u32, checksum: crc32fast::hash(content) }
    }
}

/// A reference to a large value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LargeValue {
    /// The process that wrote the file.
    pub writer: u64,
    pub id: u64,
    pub fingerprint: Fingerprint,
}

impl LargeValue {
    pub fn file(self) -> String {
        file_name(self.writer, self.id, VALUE_EXTENSION)
    }

    pub fn bytes(self) -> u64 {
        self.fingerprint.bytes.into()
    }
}

/// The file of a value that no state had when it was written. The staged segments that refer to it
/// share it, and the last of them deletes it unless it has been committed.
pub(crate) struct StagedValue {
    pub value: LargeValue,
    pub claim: Claim,
    /// Set once a transaction that lists it may have committed. From then on only the catalog can
    /// say whether the file is there.
    offered: AtomicBool,
    /// Two drafts with the same new value take turns to commit, so that only one uploads it.
    committing: Mutex<()>,
}

impl StagedValue {
    pub fn is_offered(&self) -> bool {
        self.offered.load(Ordering::SeqCst)
    }

    pub fn offer(&self) {
        self.offered.store(true, Ordering::SeqCst);
    }

    pub fn begin_commit(&self) -> MutexGuard<'_, ()> {
        held(&self.committing)
    }
}

/// How the number of cells that refer to each value changes when `new` replaces `old`.
pub(crate) fn change_in_uses(
    old: &[&Segment],
    new: &[&Segment],
) -> Result<BTreeMap<LargeValue, i64>> {
    let mut change = BTreeMap::new();
    for (segments, step) in [(old, -1), (new, 1)] {
        for segment in segments {
            for cell in segment.large_cells()? {
                *change.entry(cell.value).or_default() += step;
            }
        }
    }
    change.retain(|_, uses| *uses != 0);
    Ok(change)
}

/// Reads and writes the large values of one database.
pub(crate) struct LargeValues {
    catalog: Arc<Catalog>,
    files: Arc<Files>,
    /// The way to the bucket of a shared database.
    cache: Option<Arc<Cache>>,
    staged: Mutex<HashMap<Fingerprint, Weak<StagedValue>>>,
}

impl LargeValues {
    pub(super) fn new(catalog: Arc<Catalog>, files: Arc<Files>, cache: Option<Arc<Cache>>) -> Self {
        Self { catalog, files, cache, staged: Mutex::default() }
    }

    /// Finds the file that has these bytes, or writes one under `id`. If no state has the file yet,
    /// the caller has to hold on to it until the commit.
    pub fn put(&self, id: i64, content: &[u8]) -> Result<(LargeValue, Option<Arc<StagedValue>>)> {
        let fingerprint = Fingerprint::of(content);
        let listed = self.catalog.read(|tx| tx.large_values_like(fingerprint))?;
        for value in listed.into_iter().take(MOST_COMPARED) {
            if self.holds(value, content)? {
                return Ok((value, None));
            }
        }
        // Held while writing, so that threads which meet the same value do not each write it.
        let mut staged = held(&self.staged);
        let known = staged.get(&fingerprint).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| !known.is_offered())
            && self.holds(known.value, content)?
        {
            return Ok((known.value, Some(known)));
        }
        let mut file = self.files.create(id, VALUE_EXTENSION)?;
        file.append(content)?;
        file.start_writeback();
        let value = LargeValue { writer: file.writer, id: id as u64, fingerprint };
        let (offered, committing) = Default::default();
        let new = Arc::new(StagedValue { value, claim: file.claim, offered, committing });
        if staged.len() == staged.capacity() {
            staged.retain(|_, value| value.strong_count() > 0);
        }
        staged.insert(fingerprint, Arc::downgrade(&new));
        Ok((value, Some(new)))
    }

    /// Whether a file has these bytes. A new row never comes to depend on a damaged file.
    fn holds(&self, value: LargeValue, content: &[u8]) -> Result<bool> {
        match self.get(value) {
            Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Pruned) => {
                Ok(false)
            }
            stored => Ok(stored? == content),
        }
    }

    /// A value's bytes, verified.
    pub fn get(&self, value: LargeValue) -> Result<Vec<u8>> {
        // In a shared database, only the values that have not been committed are among the files.
        match (self.read_file(value), &self.cache) {
            (Err(error), Some(cache)) if error.kind() == ErrorKind::NotFound => {
                self.read_cached(cache, value)
            }
            (read, _) => read,
        }
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => self.explain_missing(value),
            _ => error,
        })
    }

    /// Like [`get`](Self::get), past any cache. It is for a holder of the sweep lock, to whom a
    /// missing file is damage.
    pub fn get_kept(&self, value: LargeValue) -> Result<Vec<u8>> {
        let content = match &self.cache {
            Some(cache) => self.download(cache, value),
            None => self.read_file(value),
        };
        content.map_err(|error| match error.kind() {
            ErrorKind::NotFound => damaged(&self.path_of(value), MISSING),
            _ => error,
        })
    }

    /// Fetches from the bucket, all at once, those of some values that the cache lacks.
    pub fn prefetch(&self, values: impl Iterator<Item = LargeValue>) -> Result<()> {
        let Some(cache) = &self.cache else { return Ok(()) };
        let mut cold = Vec::from_iter(values.filter(|value| !cache.has(&value.file())));
        cold.sort_unstable();
        cold.dedup();
        if cold.len() > 1 { ahead(&cold, |&value| self.get(value).map(drop)) } else { Ok(()) }
    }

    fn read_file(&self, value: LargeValue) -> Result<Vec<u8>> {
        let path = self.files.path(&value.file());
        self.verified(value, std::fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?)
    }

    fn read_cached(&self, cache: &Arc<Cache>, value: LargeValue) -> Result<Vec<u8>> {
        let copy = cache.open(&value.file(), value.bytes())?;
        self.verified(value, copy.map.to_vec()).or_else(|_| {
            let content = self.download(cache, value)?;
            copy.fill(0, &content).map(|()| content)
        })
    }

    fn download(&self, cache: &Cache, value: LargeValue) -> Result<Vec<u8>> {
        let whole = 0..value.bytes();
        let parts = cache.bucket()?.get(&value.file(), whole.end, std::slice::from_ref(&whole))?;
        let content = parts.and_then(|mut parts| parts.pop());
        self.verified(value, content.ok_or_else(|| Error::not_found(MISSING))?)
    }

    fn verified(&self, value: LargeValue, content: Vec<u8>) -> Result<Vec<u8>> {
        if content.len() as u64 != value.bytes() || Fingerprint::of(&content) != value.fingerprint {
            return Err(damaged(&self.path_of(value), "a large value does not match its checksum"));
        }
        Ok(content)
    }

    /// Readers take no lock, so a prune can delete a value of the state that one is reading.
    fn explain_missing(&self, value: LargeValue) -> Error {
        match self.catalog.read(|tx| tx.uses_of(value)) {
            Ok(0) => Error::new(ErrorKind::Pruned, "the state was pruned while it was being read")
                .with_hint("read a later state, or keep this one with a marker"),
            Ok(_) => damaged(&self.path_of(value), MISSING),
            Err(error) => error,
        }
    }

    /// The file to blame.
    pub fn path_of(&self, value: LargeValue) -> PathBuf {
        let name = value.file();
        self.cache.as_ref().map_or_else(|| self.files.path(&name), |cache| cache.address_of(&name))
    }
}
