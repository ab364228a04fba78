//! Changing tables and rows.

mod bulk;
mod cells;
mod delivery;
mod draft;
mod group;
mod move_back;
mod rows;
mod rules;
mod surrogates;
mod tables;
mod undo;

use geostrata_model::Result;

pub use self::bulk::{Expect, Replaced};
pub use self::delivery::{Delivered, OnExisting, OnNew};
pub use self::draft::Draft;
pub use self::group::Applied;
pub(crate) use self::group::Queues;
pub(crate) use self::rows::no_row;
pub use self::rows::{Action, Cells, Edited, RowEdit, Which};
pub use self::rules::Rule;
pub(crate) use self::tables::check_name;
pub use self::tables::{Alteration, NewTable};
pub use self::undo::Scope;
use crate::{Schema, Snapshot};

/// Changes laid over a state, which no one else sees. A [`Draft`] is one that can be committed.
///
/// Constraints are checked when the changes are committed, so their order is free.
pub struct Workspace {
    pub(crate) base: Snapshot,
    pub(crate) work: Snapshot,
}

impl Workspace {
    /// Starts with no changes.
    pub fn new(base: Snapshot) -> Self {
        Self { work: base.clone(), base }
    }

    /// Makes several changes as one step: if `change` fails, none of them is left.
    pub fn atomically<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.work.clone();
        change(self).inspect_err(|_| self.work = before)
    }

    /// The state that the changes lie over.
    pub fn base(&self) -> &Snapshot {
        &self.base
    }

    /// The state with the changes so far.
    pub fn snapshot(&self) -> &Snapshot {
        &self.work
    }

    /// Whether nothing has been done to it yet.
    pub fn is_untouched(&self) -> bool {
        self.work.staged.len() == self.base.staged.len() && self.work.schema == self.base.schema
    }

    /// The tables with the changes so far.
    pub fn schema(&self) -> &Schema {
        self.work.schema()
    }
}
