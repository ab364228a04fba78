//! Changes to files that survive a power cut.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use geostrata_model::{Error, Result};

/// The ending of a file that [`write`] has not finished.
pub const UNFINISHED: &str = "new";

/// Replaces a file, all at once.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_added_extension(UNFINISHED);
    File::create(&draft)
        .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()))
        .map_err(|cause| Error::io("write", &draft, cause))?;
    rename(&draft, path)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|cause| Error::io("move", from, cause))?;
    sync_parent(to)?;
    if from.parent() == to.parent() { Ok(()) } else { sync_parent(from) }
}

/// Creates a folder unless it is there.
pub fn folder(path: &Path) -> Result<()> {
    match fs::create_dir(path) {
        Ok(()) => sync_parent(path),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        Err(cause) => Err(Error::io("create", path, cause)),
    }
}

/// The result of an operation on `path`, or none if there is no such file.
pub fn if_there<T>(action: &str, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::io(action, path, cause)),
    }
}

/// Deletes a file unless it is gone.
pub fn remove(path: &Path) -> Result<()> {
    if_there("delete", path, fs::remove_file(path)).map(drop)
}

/// Whether anything has this name, even a link that leads nowhere.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(if_there("read", path, path.symlink_metadata())?.is_some())
}

/// The entries of a folder, by name.
pub fn list(path: &Path) -> Result<Vec<fs::DirEntry>> {
    let mut entries: Vec<_> = fs::read_dir(path)
        .and_then(Iterator::collect)
        .map_err(|cause| Error::io("list", path, cause))?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    Ok(entries)
}

fn sync_parent(path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    // Some network file systems have no way to sync a folder.
    match geostrata_model::disk::sync_folder(parent) {
        Err(cause) if !matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Err(Error::io("sync", parent, cause))
        }
        _ => Ok(()),
    }
}
