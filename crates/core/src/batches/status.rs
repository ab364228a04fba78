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
    /// Gives nothing for a batch that made no state.
    pub(super) fn status_of(&self, batch: &Batch) -> Result<Option<BatchStatus>> {
        let Some(state) = batch.state else { return Ok(None) };
        let version = self.store.catalog.read(|tx| tx.highest_reached(state))?;
        let may_be_reverted = batch.is_superseded || !batch.reverted_by.is_empty();
        Ok(Some(if version.deleted {
            BatchStatus::TurnedDown
        } else if may_be_reverted && self.snapshot_of(version.head)?.has_reverted(batch)? {
            BatchStatus::Reverted
        } else if version.id == VersionId::DEFAULT {
            BatchStatus::Posted
        } else {
            BatchStatus::Waiting
        }))
    }
}

impl Snapshot {
    /// Whether a revert of the batch has reached this state, and has not been taken back itself.
    pub(super) fn has_reverted(&self, batch: &Batch) -> Result<bool> {
        self.store.catalog.read(|tx| {
            let undoings = undoings(tx, None)?;
            for &revert in &batch.reverted_by {
                if self.has_changes_of(tx, revert, &undoings)? {
                    return Ok(true);
                }
            }
            Ok(batch.is_superseded)
        })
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
