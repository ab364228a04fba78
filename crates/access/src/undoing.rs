//! Who sees batches, and who undoes what has been done.

use std::sync::Arc;

use geostrata_core::{Batch, BatchId, Database, MergeOptions, Outcome, Scope, Version};
use geostrata_model::{Error, ErrorKind, Result, StateId, Table};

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

    /// Takes a state's changes back out of a version, by default the one that made it. Returns
    /// that version, and the conflicts with later work if those stopped it.
    pub fn revert(
        &self,
        state: StateId,
        version: Option<&str>,
        options: MergeOptions,
        message: &str,
    ) -> Result<(Version, Outcome)> {
        self.require(Role::Editor)?;
        let owner = self.reference(&format!("@{state}"))?.version;
        let name = named_or(version, &owner)?;
        let mut draft = self.unlimited_editor(name)?.edit(name)?;
        let (version, conflicts) = (draft.version().clone(), draft.revert(state, options)?);
        if !conflicts.is_empty() {
            return Ok((version, Outcome { conflicts, ..Outcome::default() }));
        }
        Ok((version, draft.commit(message)?))
    }

    /// Makes a version, by default the reference's own, as it was at a reference. `scope` is
    /// given the version's name, and says how much of it.
    pub fn restore(
        &self,
        reference: &str,
        version: Option<&str>,
        scope: impl FnOnce(&str) -> Result<Scope>,
        message: &str,
    ) -> Result<(Version, Outcome)> {
        self.require(Role::Editor)?;
        let source = self.reference(reference)?;
        let name = named_or(version, &source.version)?;
        let mut draft = self.unlimited_editor(name)?.edit(name)?;
        draft.restore(&source.snapshot, &scope(name)?)?;
        Ok((draft.version().clone(), draft.commit(message)?))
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

/// The version to change: the one that was named, or else the one that a state belongs to.
pub fn named_or<'a>(named: Option<&'a str>, owner: &'a Version) -> Result<&'a str> {
    if named.is_none() && owner.deleted {
        let message =
            format!("that state was made in version {}, which has been deleted", owner.name);
        return Err(Error::invalid(message).with_hint("name the version to change"));
    }
    Ok(named.unwrap_or(&owner.name))
}
