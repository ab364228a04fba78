//! Who sees batches, and who undoes what has been done.

use std::sync::Arc;

use geostrata_core::{Batch, BatchId, BatchOutcome, Database, MergeOptions, Outcome, Version};
use geostrata_model::{ErrorKind, Result, Table};

use crate::session::forbidden;
use crate::{Role, Session};

impl Session {
    /// A table of a version or, where the version lacks it, of its parent.
    pub fn table_of_either_side(&self, version: &str, name: &str) -> Result<Arc<Table>> {
        let version = self.version(version)?;
        let find = |version: &Version| {
            self.in_sight(self.db().snapshot_of(version.head)?)?.schema().table(name).cloned()
        };
        find(&version).or_else(|missing| match version.parent {
            Some(parent) => find(&self.db().version_by_id(parent)?).map_err(|_| missing),
            None => Err(missing),
        })
    }

    /// The database, to read what describes all tables and belongs to no version, such as the
    /// package formats. That needs every table.
    pub fn unlimited_reader(&self) -> Result<&Database> {
        let limited = || forbidden("this needs an account that has every table");
        self.grants().map_or(Ok(self.db()), |_| Err(limited()))
    }

    /// The batches that the account sees, newest first. Their errors quote rows of any table.
    pub fn batches(&self) -> Result<Vec<Batch>> {
        let mut seen = Vec::new();
        for batch in self.unlimited_reader()?.batches(usize::MAX)? {
            seen.extend(self.sees_batch(&batch)?.then_some(batch));
        }
        Ok(seen)
    }

    /// One batch; none if it went into a version that the account does not see.
    pub fn batch(&self, id: BatchId) -> Result<Option<Batch>> {
        match self.unlimited_reader()?.batch(id) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
            Ok(batch) => Ok(self.sees_batch(&batch)?.then_some(batch)),
        }
    }

    fn sees_batch(&self, batch: &Batch) -> Result<bool> {
        if let Some(state) = batch.state {
            return self.sees_version(self.db().state(state)?.version);
        }
        if self.role() == Role::Admin || batch.submitter == self.name() {
            return Ok(true);
        }
        if let Some(version) = batch.version_id {
            return self.sees_version(version);
        }
        // Only the version's name is on record, and that may have passed to another since.
        match self.version(&batch.version) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            found => Ok(found?.created <= batch.started),
        }
    }

    /// Asks a running batch of the account's to stop, and waits a little for that. Returns the batch
    /// as it is then: it may have committed first, or still be on its way to stopping.
    pub fn cancel_batch(&self, mut batch: Batch) -> Result<Batch> {
        const PATIENCE: u32 = 200;
        self.require(if batch.submitter == self.name() { Role::Editor } else { Role::Admin })?;
        if batch.outcome != BatchOutcome::Running {
            return Ok(batch);
        }
        self.db().set_cancelled(batch.id, true)?;
        for _ in 0..PATIENCE {
            std::thread::sleep(std::time::Duration::from_millis(50));
            batch = self.db().batch(batch.id)?;
            if batch.outcome != BatchOutcome::Running {
                return self.db().set_cancelled(batch.id, false).map(|()| batch);
            }
        }
        Ok(batch)
    }

    /// Takes a batch's changes back out of a version, by default the highest that they reached.
    pub fn revert_batch(
        &self,
        batch: &Batch,
        version: Option<&str>,
        options: MergeOptions,
    ) -> Result<(Version, Outcome)> {
        self.require(Role::Editor)?;
        let name = match version {
            Some(name) => name.to_owned(),
            None => self.db().reached_by(batch)?.name,
        };
        self.unlimited_editor(&name)?.revert_batch(batch.id, Some(&name), options)
    }
}
