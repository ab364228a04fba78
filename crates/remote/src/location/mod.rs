//! Named files in a folder, in a bucket, or on a web server.

mod folder;
mod remote;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use geostrata_model::{Error, Result};
use tempfile::TempPath;

use self::folder::Folder;
use self::remote::Remote;

/// Whose requests a bucket is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The owner's.
    Signed,
    /// The owner's if the environment names credentials, and otherwise anybody's.
    Either,
    /// Anybody's.
    Anonymous,
}

/// A small file as it was read.
#[derive(Clone, Debug)]
pub struct Document {
    /// Its content.
    pub bytes: Bytes,
    /// The server's entity tag.
    tag: Option<String>,
}

/// A file that is being written, and that no reader can see.
pub struct Partial {
    /// Where to write.
    pub file: File,
    path: Option<TempPath>,
}

/// Named files. Each write is durable, and is seen whole or not at all.
pub trait Files: Send + Sync {
    /// The place as a reader would name it, without secrets or a closing slash.
    fn address(&self) -> &str;

    /// Whether reading it means waiting for a server.
    fn is_remote(&self) -> bool;

    /// The size of a file, if it exists.
    fn size(&self, name: &str) -> Result<Option<u64>>;

    /// Every file's name and size; none if the place cannot be listed.
    fn list(&self) -> Result<Option<Vec<(String, u64)>>>;

    /// A whole small file, if it exists.
    fn get(&self, name: &str) -> Result<Option<Document>>;

    /// Some bytes of a file, which must have `size` in all.
    fn fetch(&self, name: &str, size: u64, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;

    /// Writes a small file.
    fn put(&self, name: &str, bytes: Bytes) -> Result<()>;

    /// Writes a file of any size.
    fn put_from(&self, name: &str, content: &mut dyn Read, size: u64) -> Result<()>;

    /// Writes a file only if it is still as `old` says; none if it is not.
    fn replace(&self, name: &str, old: Option<&Document>, new: Bytes) -> Result<Option<Document>>;

    /// Begins a file whose name and size are not known yet.
    fn start(&self) -> Result<Partial>;

    /// Gives a complete file its name.
    fn finish(&self, partial: Partial, name: &str) -> Result<()>;

    /// Deletes those of the files that exist.
    fn delete(&self, names: &[String]) -> Result<()>;

    /// Deletes what writers that have died left half written.
    fn sweep(&self) -> Result<()>;
}

/// Opens a folder, `s3://BUCKET/PATH`, or for reading an `http` or `https` URL.
pub fn open(url: &str, access: Access) -> Result<Arc<dyn Files>> {
    let wrong = |message: &str| {
        Error::invalid(message).with_hint("give a folder, s3://BUCKET/PATH or an https:// URL")
    };
    if url.is_empty() {
        return Err(wrong("the location is empty"));
    }
    if !url.contains("://") {
        return Ok(Arc::new(Folder::new(Path::new(url))?));
    }
    let parsed = url::Url::parse(url).map_err(|cause| wrong("it is not a URL").because(cause))?;
    let remote = match parsed.scheme() {
        "file" => {
            let path = parsed.to_file_path().map_err(|()| wrong("it is not a local path"))?;
            return Ok(Arc::new(Folder::new(&path)?));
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
    Ok(Arc::new(remote))
}

/// Fails unless a file has the size that it was listed with.
pub fn require_size(path: &Path, found: Option<u64>, listed: u64) -> Result<()> {
    let message = match found {
        Some(found) if found == listed => return Ok(()),
        Some(found) => format!("the file is damaged: it has {found} bytes, not {listed}"),
        None => "the file is missing".to_owned(),
    };
    Err(Error::new(geostrata_model::ErrorKind::Damaged, message)
        .in_file(path)
        .with_hint("its owner can restore it from a copy, or publish to an empty location"))
}
