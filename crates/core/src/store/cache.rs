//! The local copies of a bucket's files.
//!
//! A copy is a sparse file of the full length, into which pages are fetched when they are first
//! read. Their checksums tell which are there, so the cache has no index, survives any crash, and
//! can be shared by processes or deleted at any time.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};

use geostrata_model::{Error, ErrorKind, Result};
use memmap2::Mmap;

use super::files::map;
use crate::Environment;
use crate::backend::{Bucket, Shared};
use crate::mutex::held;

/// The cache is measured whenever this share of it has been added.
const STEPS: u64 = 16;
/// How many files one read waits for at once.
const FILES_AT_ONCE: usize = 32;

pub(crate) struct Cache {
    address: String,
    open_bucket: fn(&str) -> Result<Arc<dyn Bucket>>,
    bucket: Mutex<Option<Arc<dyn Bucket>>>,
    folder: PathBuf,
    most: u64,
    added: AtomicU64,
    environment: Arc<dyn Environment>,
}

/// A copy of one file.
pub(crate) struct Copy {
    pub map: Mmap,
    /// How often a page was read that nobody had asked for beforehand.
    pub misses: AtomicU64,
    /// The segments that it was last listed with, which a search goes through as well.
    pub peers: Mutex<Arc<[Weak<dyn Searched>]>>,
    file: Mutex<File>,
    name: String,
    cache: Arc<Cache>,
    has_holes: AtomicBool,
    /// The pages that some thread is fetching.
    coming: Mutex<Vec<Range<usize>>>,
    came: Condvar,
}

/// A segment, as far as its peers know it.
pub(crate) trait Searched: Send + Sync {
    /// Fetches what a search of an extent is going to read.
    fn fetch_near(&self, window: [f32; 4]) -> Result<()>;
}

/// Keeps other threads from fetching some pages of a copy.
pub(crate) struct Reserved<'a>(&'a Copy, &'a [Range<usize>]);

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        held(&self.0.coming).retain(|pages| !meets(self.1, pages));
        self.0.came.notify_all();
    }
}

fn meets(sorted: &[Range<usize>], range: &Range<usize>) -> bool {
    let next = sorted.partition_point(|it| it.end <= range.start);
    sorted.get(next).is_some_and(|it| it.start < range.end)
}

/// Does work that mostly waits for the bucket, on more threads than there are cores. It only
/// fetches ahead, so the one failure that it reports is that the bucket is away.
pub(crate) fn ahead<I: Sync>(items: &[I], work: impl Fn(&I) -> Result<()> + Sync) -> Result<()> {
    let (waiting, away) = (Mutex::new(items.iter()), Mutex::new(None));
    let next = || held(&waiting).next().filter(|_| held(&away).is_none());
    let run = || {
        for error in std::iter::from_fn(next).filter_map(|item| work(item).err()) {
            if error.kind() == ErrorKind::Unavailable {
                *held(&away) = Some(error);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..items.len().min(FILES_AT_ONCE) {
            drop(std::thread::Builder::new().spawn_scoped(scope, run));
        }
        run();
    });
    held(&away).take().map_or(Ok(()), Err)
}

impl Cache {
    pub fn new(
        shared: &Shared,
        address: String,
        folder: PathBuf,
        environment: Arc<dyn Environment>,
    ) -> Self {
        let (open_bucket, bucket, most) = (shared.bucket, Mutex::default(), shared.cache_bytes);
        // Short commands each add less than a step, so each measures once if it adds anything.
        Self {
            address,
            open_bucket,
            bucket,
            folder,
            most,
            added: AtomicU64::new(most),
            environment,
        }
    }

    /// Opening it reads the system's certificates, which takes longer than most cached reads do.
    pub fn bucket(&self) -> Result<Arc<dyn Bucket>> {
        let mut bucket = held(&self.bucket);
        let opened = bucket.take().map_or_else(|| (self.open_bucket)(&self.address), Ok)?;
        Ok(bucket.insert(opened).clone())
    }

    /// A file's name for errors.
    pub fn address_of(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.address).into()
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    pub fn open(self: &Arc<Self>, name: &str, size: u64) -> Result<Copy> {
        let path = self.folder.join(name);
        let open = || {
            fs::create_dir_all(&self.folder)?;
            let file =
                File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
            if file.metadata()?.len() != size {
                file.set_len(size)?;
            }
            let now = self.environment.now().try_into().unwrap_or(std::time::UNIX_EPOCH);
            file.set_modified(now).map(|()| file)
        };
        self.copy(name, open().map_err(|cause| Error::io("write", &path, cause))?)
    }

    /// A copy that has nothing yet and that no one else sees, to check the bucket's own bytes by.
    pub fn open_afresh(self: &Arc<Self>, name: &str, size: u64) -> Result<Copy> {
        let create =
            fs::create_dir_all(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder));
        let file = create.and_then(|file| file.set_len(size).map(|()| file));
        self.copy(name, file.map_err(|cause| Error::io("write to", &self.folder, cause))?)
    }

    fn copy(self: &Arc<Self>, name: &str, file: File) -> Result<Copy> {
        let map = map(&file).map_err(|cause| Error::io("read", &self.folder.join(name), cause))?;
        Ok(Copy {
            map,
            misses: AtomicU64::new(0),
            peers: Mutex::default(),
            has_holes: AtomicBool::new(has_holes(&file)),
            file: Mutex::new(file),
            name: name.to_owned(),
            cache: self.clone(),
            coming: Mutex::default(),
            came: Condvar::new(),
        })
    }

    /// Takes over a file that has been uploaded. If that fails, it is fetched like any other.
    pub fn adopt(&self, name: &str, from: &Path) {
        let size = fs::metadata(from).map_or(0, |about| about.len());
        let _ = fs::create_dir_all(&self.folder)
            .and_then(|()| fs::rename(from, self.folder.join(name)));
        self.grown(size);
    }

    pub fn evict(&self, name: &str) {
        let _ = fs::remove_file(self.folder.join(name));
    }

    /// Evicts the copies that were opened or filled longest ago, until there is room for a step.
    fn grown(&self, bytes: u64) {
        if self.added.fetch_add(bytes, Ordering::Relaxed) + bytes < self.most / STEPS {
            return;
        }
        self.added.store(0, Ordering::Relaxed);
        let measure = |entry: fs::DirEntry| {
            let about = entry.metadata().ok()?;
            Some((about.modified().ok()?, used(&about), entry.path()))
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut copies: Vec<_> = entries.filter_map(measure).collect();
        copies.sort_unstable();
        let mut total: u64 = copies.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, path) in copies {
            if total > self.most - self.most / STEPS && fs::remove_file(path).is_ok() {
                total -= bytes;
            }
        }
    }
}

#[cfg(unix)]
fn used(about: &fs::Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::blocks(about) * 512
}

#[cfg(not(unix))]
fn used(about: &fs::Metadata) -> u64 {
    about.len()
}

fn has_holes(file: &File) -> bool {
    !cfg!(unix) || !file.metadata().is_ok_and(|about| used(&about) >= about.len())
}

impl Copy {
    /// Whether it is worth looking for missing pages before they are read.
    #[inline]
    pub fn has_holes(&self) -> bool {
        self.has_holes.load(Ordering::Relaxed)
    }

    /// Fetches what a search of it, and of those that it was listed with, is going to read.
    pub fn fetch_near(&self, window: [f32; 4]) -> Result<()> {
        let peers = Vec::from_iter(held(&self.peers).iter().filter_map(Weak::upgrade));
        ahead(&peers, |peer| peer.fetch_near(window))
    }

    /// Waits until no other thread is fetching any of some sorted pages.
    pub fn reserve<'a>(&'a self, pages: &'a [Range<usize>]) -> Reserved<'a> {
        let taken = |coming: &mut Vec<_>| coming.iter().any(|other| meets(pages, other));
        let coming = self.came.wait_while(held(&self.coming), taken);
        coming.unwrap_or_else(PoisonError::into_inner).extend_from_slice(pages);
        Reserved(self, pages)
    }

    /// Ranges of the bucket's file, unchecked. A missing file is an error of kind `NotFound`.
    pub fn fetch(&self, ranges: &[Range<usize>]) -> Result<Vec<Vec<u8>>> {
        let ranges: Vec<_> =
            ranges.iter().map(|range| range.start as u64..range.end as u64).collect();
        let missing =
            || Error::not_found("the file is missing").in_file(&self.cache.address_of(&self.name));
        self.cache.bucket()?.get(&self.name, self.map.len() as u64, &ranges)?.ok_or_else(missing)
    }

    /// Stores bytes that have been checked, so no reader can see a byte change to a wrong one.
    pub fn fill(&self, at: usize, bytes: &[u8]) -> Result<()> {
        let written = {
            let mut file = held(&self.file);
            let written = file.seek(SeekFrom::Start(at as u64)).and_then(|_| file.write_all(bytes));
            self.has_holes.store(has_holes(&file), Ordering::Relaxed);
            written
        };
        written.map_err(|cause| Error::io("write", &self.cache.folder.join(&self.name), cause))?;
        self.cache.grown(bytes.len() as u64);
        Ok(())
    }
}
