//! The lock that lets one writer at a time change a version.

use std::collections::HashSet;
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result};

use super::{Lease, Refusal, Wait};
use crate::store::files::Lock;
use crate::{Database, Draft, Version, VersionId};

/// How long one of two locks is kept while the other is waited for.
const OVERLAP: Duration = Duration::from_millis(250);

fn lock_name(id: VersionId) -> String {
    format!("version-{}", id.0)
}

impl Database {
    /// Waits until the writers that are ahead have finished with a version, and takes no lock.
    /// It is for work that should not begin, or be recorded as failed, while the version is held.
    pub fn wait_until_writable(&self, version: &str) -> Result<()> {
        self.lock_version(self.version(version)?.id).map(drop)
    }

    /// Runs `write` on versions that are listed parents first, and returns the results in that
    /// order. A version that is locked goes last with its descendants, so it holds up no others.
    pub fn write_each<T>(
        &self,
        versions: impl IntoIterator<Item = Version>,
        write: impl Fn(&Version) -> T,
    ) -> Vec<(Version, T)> {
        let mut postponed = HashSet::new();
        let mut results = Vec::new();
        for version in versions {
            // If the lock cannot be looked at, `write` reports why.
            let has_to_wait = version.parent.is_some_and(|parent| postponed.contains(&parent))
                || self.store.is_locked(&lock_name(version.id)).unwrap_or(false);
            postponed.extend(has_to_wait.then_some(version.id));
            results.push(((!has_to_wait).then(|| write(&version)), version));
        }
        let finish = |(result, version): (Option<T>, Version)| {
            let result = result.unwrap_or_else(|| write(&version));
            (version, result)
        };
        results.into_iter().map(finish).collect()
    }

    /// Waits until no one else writes to a version, and returns it as it is then.
    pub(crate) fn lock_version(&self, id: VersionId) -> Result<(Version, Lock)> {
        let lock = self.wait_for_version(id, &self.store.begin_wait())?;
        Ok((self.undeleted(id)?, lock))
    }

    /// Locks a version and its parent.
    ///
    /// It lets go of one before it waits long for the other. Otherwise whoever holds the parent
    /// would hold up the child's writers too, and two callers could deadlock.
    pub(crate) fn lock_with_parent(&self, id: VersionId) -> Result<(Version, Lock)> {
        let wait = self.store.begin_wait();
        let mut first = id;
        let mut overlap = Duration::ZERO;
        loop {
            let first_lock = self.wait_for_version(first, &wait)?;
            let version = self.undeleted(id)?;
            let Some(parent) = version.parent else { return Ok((version, first_lock)) };
            let second = if first == id { parent } else { id };
            let brief = Wait::fixed(overlap);
            let goes_on = |_| brief.refusal(None).is_none();
            if let Some(second_lock) = self.lock_version_while(second, goes_on)? {
                // Until both were held, the parent could have been deleted.
                let version = self.undeleted(id)?;
                let has_both = version.parent.is_some_and(|it| [first, second].contains(&it));
                if has_both && !wait.is_given_up() {
                    return Ok((version, Box::new((first_lock, second_lock))));
                }
            }
            first = second;
            overlap = OVERLAP;
        }
    }

    /// Waits for a version's lock for as long as `goes_on`, which is told whether it is stalled.
    pub(crate) fn lock_version_while(
        &self,
        id: VersionId,
        goes_on: impl FnMut(bool) -> bool,
    ) -> Result<Option<Lock>> {
        let name = lock_name(id);
        self.store.locks.acquire(&name, |time| self.store.lock_within(&name, time), goes_on)
    }

    fn wait_for_version(&self, id: VersionId, wait: &Wait) -> Result<Lock> {
        let name = lock_name(id);
        let subject = || self.lock_subject(id);
        let take = |time| self.store.lock_within(&name, time);
        let lock = wait.acquire(&self.store.locks, &name, subject, take)?;
        if wait.is_given_up() { Err(Refusal::GivenUp.error(&subject())) } else { Ok(lock) }
    }

    /// What errors call a version that is locked.
    pub(crate) fn lock_subject(&self, id: VersionId) -> String {
        let named = |version: Version| format!("version {}", version.name);
        self.version_by_id(id).map_or_else(|_| "the version".to_owned(), named)
    }

    /// A version that was waited for, unless the writer before has deleted it.
    pub(crate) fn undeleted(&self, id: VersionId) -> Result<Version> {
        let version = self.version_by_id(id)?;
        if version.deleted {
            let message = format!("version {} has just been deleted", version.name);
            return Err(Error::new(ErrorKind::Busy, message));
        }
        Ok(version)
    }
}

impl Draft {
    /// Says that the draft now waits for its user, as a transaction does between statements.
    ///
    /// After the [idle timeout](crate::Timeouts) it unlocks its version, and keeps its changes.
    /// Call [`resume`](Self::resume) before using it again.
    pub fn pause(&mut self) {
        self.lease.pause(self.db.timeouts().idle);
    }

    /// Ends a [`pause`](Self::pause), and locks the version again if need be. It fails as `Busy` if
    /// another writer has changed the version, since what the draft has read may no longer hold.
    pub fn resume(&mut self) -> Result<()> {
        if self.lease.resume() {
            return Ok(());
        }
        let (version, lock) = self.db.lock_version(self.version().id)?;
        if version.head != self.version().head {
            let message = format!(
                "the transaction was idle for more than {:.0?}, and another writer has changed \
                 version {} since",
                self.db.timeouts().idle,
                version.name
            );
            return Err(Error::new(ErrorKind::Busy, message).with_hint(
                "nothing was written; roll it back and repeat it, or allow a longer idle timeout",
            ));
        }
        self.lease = Lease::new(lock);
        Ok(())
    }
}
