//! How far a batch's rows have come: waiting, posted, turned down or reverted.

use std::fmt;

use geostrata_model::{Result, StateId};
use serde::Serialize;

use crate::receipts::undoings;
use crate::store::catalog::Tx;
use crate::store::segment::Interval;
use crate::{Batch, Database, Snapshot, State, StateKind, Version, VersionId};

/// What has become of the changes of a committed batch.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum BatchStatus {
    /// They are in a version, and have yet to reach `default`.
    Waiting,
    /// They are in `default`.
    Posted,
    /// Their version was deleted without posting them.
    TurnedDown,
    /// They have been taken back out.
    Reverted,
}

impl fmt::Display for BatchStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["waiting", "posted", "turned down", "reverted"][*self as usize])
    }
}

impl Database {
    /// Gives nothing for a batch that made no state, unless it has been reverted.
    pub(super) fn status_of(&self, batch: &Batch) -> Result<Option<BatchStatus>> {
        let has_a_revert = batch.is_superseded || !batch.reverted_by.is_empty();
        let Some(state) = batch.state else {
            return Ok(has_a_revert.then_some(BatchStatus::Reverted));
        };
        let present_in = |version: &Version| match version.id {
            VersionId::DEFAULT => BatchStatus::Posted,
            _ => BatchStatus::Waiting,
        };
        let version = self.store.catalog.read(|tx| tx.highest_reached(state))?;
        if !version.deleted && !self.snapshot_of(version.head)?.has_reverted(batch)? {
            return Ok(Some(present_in(&version)));
        }
        Ok(Some(match self.partly_posted_to(batch, &version)? {
            Some(ancestor) => present_in(&ancestor),
            None if version.deleted && !has_a_revert => BatchStatus::TurnedDown,
            None => BatchStatus::Reverted,
        }))
    }
}

impl Snapshot {
    /// Whether a batch has been taken back out here, by its own revert or by a revert or a restore
    /// of its state, and that has not been taken back itself.
    pub(crate) fn has_reverted(&self, batch: &Batch) -> Result<bool> {
        if batch.is_superseded {
            return Ok(true);
        }
        self.store.catalog.read(|tx| {
            let of_all_tables = undoings(tx, None)?;
            for &revert in &batch.reverted_by {
                if self.has_changes_of(tx, revert, &of_all_tables)? {
                    return Ok(true);
                }
            }
            let Some(state) = batch.state else { return Ok(false) };
            // A restore may cover only some tables, and then each of the batch's has to be among them.
            let mut tables = Vec::from_iter(tx.state(state)?.changes.iter().map(|it| Some(it.id)));
            if tables.is_empty() {
                tables.push(None);
            }
            for table in tables {
                let undoings = undoings(tx, table)?;
                if undoings.is_empty() || self.has_changes_of(tx, state, &undoings)? {
                    return Ok(false);
                }
            }
            self.has_changes_of(tx, state, &[])
        })
    }

    /// Whether all of a batch's changes have reached this state, even if they are gone again.
    pub(crate) fn has_had(&self, batch: &Batch) -> Result<bool> {
        let Some(state) = batch.state else { return Ok(false) };
        self.store.catalog.read(|tx| self.has_changes_of(tx, state, &[]))
    }
}

impl Tx<'_> {
    /// A state, and then each state that a post has taken its changes up to.
    pub(crate) fn with_posts(&self, mut id: StateId) -> Result<Vec<StateId>> {
        let mut states = vec![id];
        loop {
            let version = self.state(id)?.version;
            if version == VersionId::DEFAULT {
                return Ok(states);
            }
            let later =
                self.own_states(version, Interval { after: id, ..Interval::ALL }, usize::MAX)?;
            // Only a full post raises the floor, and so is sure to have taken them all.
            let takes_it = |state: &&State| state.kind == StateKind::Posted && state.floor >= id;
            let Some(post) = later.iter().rev().find(takes_it) else { return Ok(states) };
            id = post.base;
            states.push(id);
        }
    }

    /// The highest version that all of a state's changes have been posted to. It may have been deleted.
    pub(crate) fn highest_reached(&self, id: StateId) -> Result<Version> {
        let last = self.with_posts(id)?.pop().unwrap_or(id);
        self.version(self.state(last)?.version)
    }
}
