//! Copying a live database, to a folder or to a shared place.

use std::fs;
use std::io::Write;
use std::path::Path;

use geostrata_model::{Error, Result, StateId};

use crate::backend::Shared;
use crate::database::new_bucket_folder;
use crate::store::catalog::{self, Catalog, TALLY, Tx};
use crate::store::files::{Files, LOCKS, SEGMENTS, sync_folder};
use crate::{Database, parallel};

/// The folder in which a copy is made, inside its destination.
const PARTIAL: &str = "incomplete-backup";

/// What a backup holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backup {
    /// Its newest state.
    pub newest: StateId,
    /// How many segments were copied.
    pub segments: usize,
    /// Their size, with that of the large values.
    pub bytes: u64,
}

impl Database {
    /// Copies the database, as of one moment and with all its history, to a new or empty folder.
    /// Every page is checked on the way, and the copy is itself a database. Writers carry on.
    pub fn backup(&self, destination: &Path) -> Result<Backup> {
        let failed = |cause| Error::io("write", destination, cause);
        let taken = || {
            let error = Error::refused("it exists already").in_file(destination);
            error.with_hint("name a new or empty folder")
        };
        // The catalog takes its place last, so a copy that was cut short is no database.
        let partial = destination.join(PARTIAL);
        let segments = partial.join(SEGMENTS);
        if !is_free(destination) {
            return Err(taken());
        }
        let files = Files::new(&partial, self.store.environment.clone());
        let _only_writer =
            files.try_lock("backup")?.filter(|_| is_free(destination)).ok_or_else(taken)?;
        let left = fs::read_dir(&partial).map_err(failed)?.flatten().map(|entry| entry.path());
        for path in left.filter(|path| !path.ends_with(LOCKS)).chain([destination.join(SEGMENTS)]) {
            // What cannot be cleared away fails the copy below.
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
        fs::create_dir_all(&segments).map_err(failed)?;
        let put = |name: &str, bytes: &[u8]| {
            let write = |mut file: fs::File| file.write_all(bytes).and_then(|()| file.sync_all());
            let path = segments.join(name);
            fs::File::create_new(&path)
                .and_then(write)
                .map_err(|cause| Error::io("write", &path, cause))
        };
        let finish = |tx: &Tx<'_>| {
            sync_folder(&segments)?;
            Catalog::create(&partial, self.store.environment.clone(), |copy| tx.copy_into(copy))?;
            // An empty tally says nothing, and replaces that of whatever the backup is copied over.
            fs::write(partial.join(TALLY), []).map_err(failed)?;
            for name in [SEGMENTS, TALLY, catalog::FILE] {
                fs::rename(partial.join(name), destination.join(name)).map_err(failed)?;
                sync_folder(destination)?;
            }
            sync_folder(&destination.join(".."))
        };
        let copied = self.copy(put, finish);
        // It stays for as long as it has to mark the rest as an interrupted copy.
        if copied.is_ok() || !destination.join(SEGMENTS).exists() {
            let _ = fs::remove_dir_all(&partial);
        }
        copied
    }

    /// Like [`backup`](Self::backup), to a catalog server and a new folder below `segments`.
    pub fn backup_shared(&self, destination: &Shared, segments: &str) -> Result<Backup> {
        let environment = &self.store.environment;
        let (bucket, sent) = (
            new_bucket_folder(destination, segments, &**environment)?,
            std::sync::Mutex::default(),
        );
        let put = |name: &str, bytes: &[u8]| {
            Vec::push(&mut crate::mutex::held(&sent), name.to_owned());
            bucket.put(name, bytes)
        };
        let mut listed = false;
        let copied = self.copy(put, |tx| {
            listed = true;
            let server = destination.server.clone();
            Catalog::create_shared(server, bucket.address(), environment.clone(), |copy| {
                tx.copy_into(copy)
            })
        });
        // Once a catalog may list them, they stay. The first error is the one to report.
        copied.inspect_err(|_| drop((!listed).then(|| bucket.delete(&crate::mutex::held(&sent)))))
    }

    /// Checks every segment and large value, and hands each file to `put`, then has `finish` copy the catalog.
    fn copy(
        &self,
        put: impl Fn(&str, &[u8]) -> Result<()> + Sync,
        finish: impl FnOnce(&Tx<'_>) -> Result<()>,
    ) -> Result<Backup> {
        let _files_stay = self.store.keep_files()?;
        self.store.catalog.read(|tx| {
            let listings = tx.all_segments()?;
            self.store.map_kept(tx, &listings, |listing, segment| {
                let segment = segment?;
                segment.check_pages()?;
                listing.file.as_ref().map_or(Ok(()), |name| put(name, segment.bytes()))
            })?;
            let values = Vec::from_iter(tx.large_values()?.into_keys());
            parallel::map(&values, |&value| {
                put(&value.file(), &self.store.large_values.get_kept(value)?)
            })?;
            finish(tx)?;
            let bytes = tx.stored_bytes()?;
            Ok(Backup { newest: tx.newest_id()?, segments: listings.len(), bytes })
        })
    }
}

/// Whether a folder is new, is empty, or has only what an interrupted backup leaves.
fn is_free(folder: &Path) -> bool {
    let interrupted = folder.join(PARTIAL).is_dir();
    let is_left = |entry: std::io::Result<fs::DirEntry>| {
        interrupted
            && entry.is_ok_and(|it| {
                [PARTIAL, SEGMENTS, TALLY].iter().any(|name| it.file_name() == *name)
            })
    };
    !folder.exists() || fs::read_dir(folder).is_ok_and(|mut entries| entries.all(is_left))
}
