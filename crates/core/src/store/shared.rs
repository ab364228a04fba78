//! Opening, uploading and deleting the files of a shared database.
//!
//! A file is deleted only after it has been loose for the grace period with no process saying that
//! it uses it. A commit lists an uploaded file only if it has not been doomed meanwhile.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result};

use super::cache::ahead;
use super::catalog::{Listing, Tx};
use super::segment::{Bytes, Segment};
use super::{Remote, SWEEP_LOCK, Store};
use crate::mutex::held;
use crate::{Step, parallel};

/// How many times in a grace period a process says which files it uses.
const BEATS: u32 = 8;

impl Store {
    /// Fetches, for all the files at once, what opening those that the cache lacks will need.
    pub(super) fn fetch_tails(&self, listings: &[Listing]) -> Result<()> {
        let Some(Remote { cache, .. }) = &self.remote else { return Ok(()) };
        let is_open = |id| held(&self.open).get(id).is_some();
        let files = listings.iter().filter_map(|it| Some((it, it.file.as_ref()?)));
        let cold = Vec::from_iter(files.filter(|(it, name)| !is_open(it.id) && !cache.has(name)));
        ahead(&cold, |(listing, name)| {
            self.load(listing, Bytes::Cached(cache.open(name, listing.bytes)?)).map(drop)
        })
    }

    /// Uploads files, and runs the transaction that lists them.
    pub(super) fn commit_shared<T>(
        &self,
        remote: &Remote,
        names: &[&str],
        write: impl FnOnce(&Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        held(&remote.uploads).extend(names.iter().map(|&name| name.to_owned()));
        let result = self.upload(remote, names).and_then(|()| {
            self.catalog.write(|tx| {
                for name in names {
                    if !tx.fasten(name)? {
                        let late = Error::new(
                            ErrorKind::Busy,
                            "the upload took too long, and was given up",
                        );
                        return Err(late.with_hint("nothing was written; try again"));
                    }
                }
                write(tx)
            })
        });
        names.iter().for_each(|&name| _ = held(&remote.uploads).remove(name));
        names
            .iter()
            .filter(|_| result.is_ok())
            .for_each(|name| remote.cache.adopt(name, &self.files.path(name)));
        result
    }

    fn upload(&self, remote: &Remote, files: &[&str]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        // First, so that whatever a crash leaves in the bucket is known, and deleted in time.
        self.catalog.write(|tx| files.iter().try_for_each(|name| tx.loosen(name)))?;
        let put = |&name: &&str| {
            let path = self.files.path(name);
            self.environment
                .before(Step::SyncSegment)
                .map_err(|cause| Error::io("upload", &path, cause))?;
            remote.cache.bucket()?.put(name, &self.files.map(name)?)
        };
        parallel::map(files, put).map(drop)
    }

    /// The files that this process has open or is uploading.
    fn in_use(&self, remote: &Remote) -> Vec<String> {
        let open = held(&self.open).all();
        let files = open.iter().filter_map(|segment| segment.file.clone());
        files.chain(held(&remote.uploads).iter().cloned()).collect()
    }

    /// Lets go of the segments that are only kept open for the next read, if they have been
    /// replaced or evicted. Returns the loose files that are in use even so.
    fn let_go(&self, remote: &Remote) -> Result<Vec<String>> {
        let mut loose = self.in_use(remote);
        if !loose.is_empty() {
            loose = self.catalog.read(|tx| tx.loose_among(&loose))?;
        }
        let is_current = |segment: &Arc<Segment>| {
            segment.file.as_ref().is_none_or(|name| !loose.contains(name) && remote.cache.has(name))
        };
        held(&self.open).keep_only(is_current);
        let in_use = HashSet::<String>::from_iter(self.in_use(remote));
        loose.retain(|name| in_use.contains(name));
        Ok(loose)
    }

    /// Keeps the files that this process uses from being deleted, for as long as it lives.
    pub(super) fn start_heartbeat(
        store: &Arc<Self>,
        grace: Duration,
        alive: Receiver<()>,
    ) -> Result<()> {
        let store = Arc::downgrade(store);
        let beat = move || loop {
            let _ = alive.recv_timeout((grace / BEATS).max(Duration::from_millis(250)));
            let Some(store) = store.upgrade() else { return };
            // While the catalog cannot be reached, nobody else can doom a file either.
            let loose = store.remote.as_ref().and_then(|remote| store.let_go(remote).ok());
            if let Some(loose) = loose.filter(|loose| !loose.is_empty() && !grace.is_zero()) {
                let _ = store.catalog.write(|tx| tx.keep_longer(&loose));
            }
        };
        let started = std::thread::Builder::new().name("heartbeat".to_owned()).spawn(beat);
        started
            .map(drop)
            .map_err(|cause| Error::new(ErrorKind::Io, "cannot start a thread").because(cause))
    }

    /// Deletes the loose files whose time has passed, unless a backup or a check is under way.
    pub(super) fn sweep_bucket(&self, remote: &Remote) -> Result<()> {
        let Some(_lock) = self.try_lock(SWEEP_LOCK)? else { return Ok(()) };
        let in_use = self.let_go(remote)?;
        let doomed = self.catalog.write(|tx| tx.doom(&in_use))?;
        if doomed.is_empty() {
            return Ok(());
        }
        let step = self.environment.before(Step::DeleteSegment);
        step.map_err(|cause| Error::io("delete", &remote.cache.address_of(&doomed[0]), cause))?;
        remote.cache.bucket()?.delete(&doomed)?;
        doomed.iter().for_each(|name| remote.cache.evict(name));
        self.catalog.write(|tx| tx.forget_loose(&doomed))
    }
}
