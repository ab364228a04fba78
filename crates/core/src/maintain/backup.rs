//! Copying a live database.

use std::fs;
use std::io::Write;
use std::path::Path;

use geostrata_model::{Error, Result, StateId};

use crate::store::files::{SEGMENTS, sync_folder};
use crate::store::{SWEEP_LOCK, Store};
use crate::{Database, parallel};

/// What a backup holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backup {
    /// Its newest state.
    pub newest: StateId,
    /// How many segments were copied.
    pub segments: usize,
    /// Their size.
    pub bytes: u64,
}

impl Database {
    /// Copies the database, as of one moment and with all its history, to a new or empty folder.
    /// Every page is checked on the way, and the copy is itself a database. Writers carry on.
    pub fn backup(&self, destination: &Path) -> Result<Backup> {
        let failed = |cause| Error::io("write", destination, cause);
        if destination.exists()
            && !fs::read_dir(destination).is_ok_and(|mut entries| entries.next().is_none())
        {
            return Err(Error::refused("it exists already")
                .in_file(destination)
                .with_hint("name a new or empty folder"));
        }
        // The catalog takes its place last, so a copy that was cut short is no database.
        let partial = destination.join("incomplete");
        fs::create_dir_all(&partial).map_err(failed)?;
        let copied = self.copy_to(&partial).and_then(|backup| {
            for name in [SEGMENTS, crate::store::catalog::FILE] {
                fs::rename(partial.join(name), destination.join(name)).map_err(failed)?;
                sync_folder(destination)?;
            }
            sync_folder(&destination.join("..")).map(|()| backup)
        });
        let _ = fs::remove_dir_all(&partial);
        copied
    }

    fn copy_to(&self, folder: &Path) -> Result<Backup> {
        let _files_stay = self.store.files.lock(SWEEP_LOCK)?;
        self.store.catalog.copy_into(folder)?;
        let (copy, segments) =
            (Store::open(folder, self.store.environment.clone())?, folder.join(SEGMENTS));
        fs::create_dir(&segments).map_err(|cause| Error::io("create", &segments, cause))?;
        let (newest, listings) =
            copy.catalog.read(|tx| Ok((tx.newest_id()?, tx.all_segments()?)))?;
        parallel::map(&listings, |listing| {
            // The listing and any inline bytes are the copy's; a file is still only in the original.
            let segment = copy.catalog.read(|tx| self.store.load_kept(tx, listing))?;
            segment.check_pages()?;
            let Some(path) = listing.file.as_ref().map(|name| segments.join(name)) else {
                return Ok(());
            };
            let write =
                |mut file: fs::File| file.write_all(segment.bytes()).and_then(|()| file.sync_all());
            fs::File::create_new(&path)
                .and_then(write)
                .map_err(|cause| Error::io("write", &path, cause))
        })?;
        sync_folder(&segments)?;
        Ok(Backup {
            newest,
            segments: listings.len(),
            bytes: listings.iter().map(|listing| listing.bytes).sum(),
        })
    }
}
