//! Where a publication lies: a folder, a bucket, or a web server.

mod folder;
mod remote;

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use geostrata_formats::Ranges;
use geostrata_model::{Error, Result};
use rayon::prelude::*;
use tempfile::TempPath;

use self::folder::Folder;
use self::remote::Remote;

/// How many requests to a server may be under way at once.
const REQUESTS: usize = 16;

/// Whose requests a bucket is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// The owner's.
    Signed,
    /// The owner's if the environment names credentials, and otherwise anybody's.
    Either,
    /// Anybody's.
    Anonymous,
}

/// A small file as it was read.
#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub bytes: Bytes,
    /// The server's entity tag.
    tag: Option<String>,
}

/// A file that is being written, and that no reader can see.
pub(crate) struct Partial {
    pub file: File,
    path: Option<TempPath>,
}

/// Named files. Each write is durable, and is seen whole or not at all.
pub(crate) trait Files: Send + Sync {
    /// The place as a reader would name it, without secrets or a closing slash.
    fn address(&self) -> &str;

    /// The size of a file, if it exists.
    fn size(&self, name: &str) -> Result<Option<u64>>;

    /// Every file's name and size; none if the place cannot be listed.
    fn list(&self) -> Result<Option<Vec<(String, u64)>>>;

    fn get(&self, name: &str) -> Result<Option<Document>>;

    /// Some bytes of a file, which must have `size` in all.
    fn fetch(&self, name: &str, size: u64, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;

    fn put(&self, name: &str, bytes: Bytes) -> Result<()>;

    /// Writes a file only if it is still as `old` says; none if it is not.
    fn replace(&self, name: &str, old: Option<&Document>, new: Bytes) -> Result<Option<Document>>;

    fn start(&self) -> Result<Partial>;

    /// Gives a complete file its name.
    fn finish(&self, partial: Partial, name: &str) -> Result<()>;

    /// Deletes those of the files that exist.
    fn delete(&self, names: &[String]) -> Result<()>;

    /// Deletes what writers that have died left half written.
    fn sweep(&self) -> Result<()>;
}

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
        let wrong = |message: &str| {
            Error::invalid(message).with_hint("give a folder, s3://BUCKET/PATH or an https:// URL")
        };
        if url.is_empty() {
            return Err(wrong("the location is empty"));
        }
        if !url.contains("://") {
            return Ok(Self::of(Arc::new(Folder::new(Path::new(url))?)));
        }
        let parsed =
            url::Url::parse(url).map_err(|cause| wrong("it is not a URL").because(cause))?;
        let remote = match parsed.scheme() {
            "file" => {
                let path = parsed.to_file_path().map_err(|()| wrong("it is not a local path"))?;
                return Ok(Self::of(Arc::new(Folder::new(&path)?)));
            }
            "s3" | "s3a" => Remote::bucket(&parsed, access)?,
            "http" | "https" if access == Access::Signed => {
                return Err(Error::invalid("a web server can only be read").with_hint(
                    "publish to the folder that it serves, or to s3://BUCKET/PATH with AWS_ENDPOINT_URL set",
                ));
            }
            "http" | "https" => Remote::web(&parsed)?,
            scheme => return Err(wrong(&format!("{scheme}:// is not a kind of location"))),
        };
        let waiters = rayon::ThreadPoolBuilder::new().num_threads(REQUESTS).build();
        let waiters = waiters.map_err(|cause| remote::unable("start threads for", url, cause))?;
        Ok(Self { waiters: Some(Arc::new(waiters)), ..Self::of(Arc::new(remote)) })
    }

    fn of(files: Arc<dyn Files>) -> Self {
        Self { files, waiters: None, fetched: Arc::default() }
    }

    pub fn is_remote(&self) -> bool {
        self.waiters.is_some()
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

/// Fails unless a file has the size that it was listed with.
pub(crate) fn require_size(path: &Path, found: Option<u64>, listed: u64) -> Result<()> {
    let message = match found {
        Some(found) if found == listed => return Ok(()),
        Some(found) => format!("the file is damaged: it has {found} bytes, not {listed}"),
        None => "the file is missing".to_owned(),
    };
    Err(Error::new(geostrata_model::ErrorKind::Damaged, message)
        .in_file(path)
        .with_hint("its owner can restore it from a copy, or publish to an empty location"))
}
