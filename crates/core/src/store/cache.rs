//! The local copies of a bucket's files.
//!
//! A copy is a sparse file of the full length, into which pages are fetched when they are first
//! read. Their checksums tell which are there, so the cache has no index, survives any crash, and
//! can be shared by processes or deleted at any time.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use geostrata_model::{Error, Result};
use memmap2::Mmap;

use super::files::map;
use super::held;
use crate::Environment;
use crate::backend::Bucket;

/// The cache is measured whenever this share of it has been added.
const STEPS: u64 = 16;

pub(crate) struct Cache {
    pub bucket: Arc<dyn Bucket>,
    folder: PathBuf,
    most: u64,
    added: AtomicU64,
    environment: Arc<dyn Environment>,
}

/// A copy of one file.
pub(crate) struct Copy {
    pub map: Mmap,
    file: Mutex<File>,
    name: String,
    cache: Arc<Cache>,
}

impl Cache {
    pub fn new(
        bucket: Arc<dyn Bucket>,
        folder: PathBuf,
        most: u64,
        environment: Arc<dyn Environment>,
    ) -> Self {
        // Short commands each add less than a step, so each measures once if it adds anything.
        Self { bucket, folder, most, added: AtomicU64::new(most), environment }
    }

    /// A file's name for errors.
    pub fn address_of(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.bucket.address()).into()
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
        Ok(Copy { map, file: Mutex::new(file), name: name.to_owned(), cache: self.clone() })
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

impl Copy {
    /// Ranges of the bucket's file, unchecked. A missing file is an error of kind `NotFound`.
    pub fn fetch(&self, ranges: &[Range<usize>]) -> Result<Vec<Vec<u8>>> {
        let ranges: Vec<_> =
            ranges.iter().map(|range| range.start as u64..range.end as u64).collect();
        let missing =
            || Error::not_found("the file is missing").in_file(&self.cache.address_of(&self.name));
        self.cache.bucket.get(&self.name, self.map.len() as u64, &ranges)?.ok_or_else(missing)
    }

    /// Stores bytes that have been checked, so no reader can see a byte change to a wrong one.
    pub fn fill(&self, at: usize, bytes: &[u8]) -> Result<()> {
        let written = {
            let mut file = held(&self.file);
            file.seek(SeekFrom::Start(at as u64)).and_then(|_| file.write_all(bytes))
        };
        written.map_err(|cause| Error::io("write", &self.cache.folder.join(&self.name), cause))?;
        self.cache.grown(bytes.len() as u64);
        Ok(())
    }
}
