//! Where a publication lies: a folder, a bucket, or a web server.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use geostrata_formats::Ranges;
use geostrata_model::{Error, Result};
pub(crate) use geostrata_remote::location::{Access, Document, Partial, require_size};
use geostrata_remote::location::{Files, open};
use rayon::prelude::*;

/// How many requests to a server may be under way at once.
const REQUESTS: usize = 16;

/// A place, and how much has been read from it.
#[derive(Clone)]
pub(crate) struct Location {
    files: Arc<dyn Files>,
    /// Threads that wait for a server.
    waiters: Option<Arc<rayon::ThreadPool>>,
    fetched: Arc<AtomicU64>,
}

impl std::ops::Deref for Location {
    type Target = dyn Files;

    fn deref(&self) -> &Self::Target {
        &*self.files
    }
}

impl Location {
    pub fn open(url: &str, access: Access) -> Result<Self> {
        let files = open(url, access)?;
        let waiters = files
            .is_remote()
            .then(|| rayon::ThreadPoolBuilder::new().num_threads(REQUESTS).build());
        let failed =
            |cause| Error::io("start threads for", Path::new(url), std::io::Error::other(cause));
        Ok(Self {
            files,
            waiters: waiters.transpose().map_err(failed)?.map(Arc::new),
            fetched: Arc::default(),
        })
    }

    /// A file's name for errors.
    pub fn path(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.address()).into()
    }

    /// How many bytes of data files have been read.
    pub fn fetched(&self) -> u64 {
        self.fetched.load(Ordering::Relaxed)
    }

    pub fn ranges(&self, name: &str, size: u64) -> Arc<dyn Ranges> {
        Arc::new(Named { location: self.clone(), name: name.to_owned(), size })
    }

    /// Maps items whose work is to read from here, many at a time.
    pub fn map<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        match &self.waiters {
            _ if items.len() <= 1 => items.iter().map(work).collect(),
            Some(pool) => pool.install(|| items.par_iter().with_max_len(1).map(work).collect()),
            None => items.par_iter().map(work).collect(),
        }
    }
}

struct Named {
    location: Location,
    name: String,
    size: u64,
}

impl Ranges for Named {
    fn length(&self) -> u64 {
        self.size
    }

    fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let bytes = ranges.iter().map(|range| range.end - range.start).sum();
        self.location.fetched.fetch_add(bytes, Ordering::Relaxed);
        self.location.fetch(&self.name, self.size, ranges)
    }
}
