//! Putting finished files in place: one alone, or several together.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use geostrata_model::{Error, Result, hint};
use tempfile::{TempDir, TempPath};

use crate::sidecar;

/// A hidden file beside its destination, which goes again unless it is placed.
pub(crate) struct Partial {
    file: TempPath,
    destination: PathBuf,
}

impl Partial {
    pub(crate) fn beside(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io("write", path, cause);
        let whole = std::path::absolute(path).map_err(failed)?;
        let file = tempfile::Builder::new()
            .prefix(".strata-")
            .make_in(whole.parent().unwrap_or(&whole), |name| File::create_new(name))
            .map_err(failed)?;
        Ok(Self { file: file.into_temp_path(), destination: path.to_owned() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.file
    }

    pub(crate) fn place(self, overwrite: bool) -> Result<()> {
        let path = self.destination.clone();
        let folder = self.file.with_file_name("");
        let failed = |cause| Error::io("write", &path, cause);
        // Synced before it takes the name, so that a power cut cannot leave half a file there.
        sync(&self.file).map_err(failed)?;
        self.rename(overwrite)?;
        geostrata_model::disk::sync_folder(&folder).map_err(failed)
    }

    /// Gives it its name, and syncs nothing.
    pub(crate) fn rename(self, overwrite: bool) -> Result<()> {
        let Self { file, destination: path } = self;
        let placed = if overwrite { file.persist(&path) } else { file.persist_noclobber(&path) };
        placed.map_err(|refusal| Error::io("write", &path, refusal.error))
    }
}

/// Writes a file that appears whole or not at all.
pub fn write_bytes(path: &Path, bytes: &[u8], overwrite: bool) -> Result<()> {
    if path.is_dir() {
        return Err(is_a_folder(path));
    }
    if !overwrite && path.exists() {
        return Err(already_exists(path));
    }
    let partial = Partial::beside(path)?;
    fs::write(partial.path(), bytes).map_err(|cause| Error::io("write", path, cause))?;
    partial.place(overwrite)
}

/// A hidden folder beside the destination, in which its files are made.
pub(crate) struct Staging {
    root: TempDir,
    destination: PathBuf,
    name: OsString,
}

impl Staging {
    pub(crate) fn beside(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let destination = path.parent().unwrap_or(&path).to_owned();
        // The error for a missing folder should not show the name of the hidden one.
        fs::metadata(&destination)?;
        let root = TempDir::with_prefix_in(".strata-", &destination)?;
        ["new", "old"].iter().try_for_each(|name| fs::create_dir(root.path().join(name)))?;
        Ok(Self { root, destination, name: path.file_name().unwrap_or_default().to_owned() })
    }

    /// Where to write the main file. The others go beside it.
    pub(crate) fn path(&self) -> PathBuf {
        self.root.path().join("new").join(&self.name)
    }

    /// Moves every file into place. Those with a `stale` extension describe the old file, and go.
    /// So does its sidecar, even where the file itself has been moved away.
    ///
    /// The old main file leaves first and the new one arrives last, so that no reader finds one
    /// among the other's companions.
    pub(crate) fn place(self, stale: &[&str], overwrite: bool) -> Result<()> {
        let main = self.destination.join(&self.name);
        let failed = |cause| Error::io("write", &main, cause);
        let (new, old) = (self.root.path().join("new"), self.root.path().join("old"));
        sync(&new).map_err(failed)?;
        let mut arriving = names_in(&new).map_err(failed)?;
        arriving.sort_by_key(|name| *name == self.name);
        let spellings = stale.iter().flat_map(|end| [end.to_lowercase(), end.to_uppercase()]);
        let stale = spellings.map(|end| Path::new(&self.name).with_extension(end).into_os_string());
        let record = Some(sidecar::path_of(Path::new(&self.name)).into_os_string())
            .filter(|_| !new.join(&self.name).is_dir());
        let leaving: Vec<OsString> =
            arriving.iter().rev().cloned().chain(stale).chain(record.clone()).collect();
        let is_there = |name: &&OsString| self.destination.join(name).symlink_metadata().is_ok();
        for name in leaving.iter().filter(is_there) {
            let path = self.destination.join(name);
            if !overwrite && Some(name) != record.as_ref() {
                return Err(already_exists(&path));
            }
            // Only a File Geodatabase, which has a file named `gdb`, is a folder that may go.
            if path.is_dir() && !(new.join(name).is_dir() && path.join("gdb").is_file()) {
                return Err(is_a_folder(&path));
            }
        }
        let mut done = Vec::new();
        let mut shift = |from: &Path, to: &Path, name: &OsString| {
            let (from, to) = (from.join(name), to.join(name));
            fs::rename(&from, &to).map(|()| done.push((from, to)))
        };
        let moved = (leaving.iter().filter(is_there))
            .try_for_each(|name| shift(&self.destination, &old, name))
            .and_then(|()| {
                arriving.iter().try_for_each(|name| shift(&new, &self.destination, name))
            });
        if let Err(cause) = moved {
            if done.iter().rev().try_for_each(|(from, to)| fs::rename(to, from)).is_err() {
                let _ = self.root.keep();
                return Err(
                    failed(cause).with_hint(format!("the old files are in {}", old.display()))
                );
            }
            return Err(failed(cause));
        }
        geostrata_model::disk::sync_folder(&self.destination).map_err(failed)
    }
}

/// The refusal to replace a file that has not been given up.
pub fn already_exists(path: &Path) -> Error {
    Error::refused("the file exists")
        .in_file(path)
        .with_hint(hint!("add " {overwrite = true} " to replace it"))
}

pub(crate) fn is_a_folder(path: &Path) -> Error {
    Error::refused("it is a folder").in_file(path).with_hint("choose another name")
}

/// What a folder holds, in order of name.
pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

fn sync(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return File::options().write(true).open(path)?.sync_all();
    }
    names_in(path)?.iter().try_for_each(|name| sync(&path.join(name)))
}

/// Refuses a name that has an SQLite log beside it, since SQLite would apply that to a new file.
pub(crate) fn require_no_log(path: &Path) -> Result<()> {
    for suffix in ["-wal", "-journal"] {
        if geostrata_model::disk::beside(path, suffix).exists() {
            return Err(Error::refused("a file of this name is open, or was not closed")
                .in_file(path)
                .with_hint(format!("close it in other programs, or delete its {suffix} file")));
        }
    }
    Ok(())
}
