//! The rows of a batch whose keys have been changed since, which a revert would not find.

use std::sync::Arc;

use geostrata_model::{Result, Table, Value};

use crate::key::{self, Keys};
use crate::{Conflict, ConflictKind, Snapshot};

/// A row that has another key now.
pub(super) struct Rekeyed {
    pub table: Arc<Table>,
    pub old: Keys,
    pub new: Keys,
}

impl Rekeyed {
    /// Those among the rows of `then` with some sorted keys that `now` has under other keys.
    pub fn find(table: &Arc<Table>, keys: &Keys, [then, now]: [&Snapshot; 2]) -> Result<Vec<Self>> {
        let old_ids = then.row_ids(table)?;
        let new_ids = now.row_ids(table)?;
        let moved = old_ids.differences(&new_ids);
        let moved = moved.iter().filter(|&key| keys.contains(key)).collect();
        let view = now.counterpart(table)?;
        let mut found = Vec::new();
        for key in then.counterpart(table)?.lookup(moved)?.present().keys.iter() {
            let new = Keys::from_iter([new_ids.holder(old_ids.origin(key))]);
            if view.find(&new)?[0].is_some() {
                found.push(Self { table: table.clone(), old: Keys::from_iter([key]), new });
            }
        }
        Ok(found)
    }

    /// Gives the row its new key in an earlier state, unless a parent has taken it along already.
    pub fn follow(&self, state: &mut Snapshot) -> Result<()> {
        let view = state.counterpart(&self.table)?;
        if view.find(&self.old)?[0].is_some() && !view.find(&self.new)?[0].is_some() {
            state.move_rows(view.table(), &self.old, &self.new)?;
        }
        Ok(())
    }

    /// The conflict between undoing the row and its new key. The sides are those of a merge.
    pub fn conflict(&self, [ancestor, edit, target]: [&Snapshot; 3]) -> Result<Conflict> {
        let table = &self.table;
        let row = |side: &Snapshot, key: &Keys| -> Result<Option<Vec<Value>>> {
            let view = side.counterpart(table)?;
            Ok(view.values_as(table, &view.lookup(key.clone())?)?.pop().flatten())
        };
        let rows = [row(ancestor, &self.old)?, row(edit, &self.old)?, row(target, &self.new)?];
        let (kind, undoing) = match rows[1] {
            Some(_) => (ConflictKind::UpdateUpdate, "changed"),
            None => (ConflictKind::DeleteUpdate, "deleted"),
        };
        let new = key::show(table, self.new.get(0));
        Ok(Conflict {
            columns: table.key_names(),
            detail: format!("the edit {undoing} the row, and the target changed its key to {new}"),
            ..Conflict::open(kind, table, rows)
        })
    }
}
