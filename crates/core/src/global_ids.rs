//! A row whose GlobalID has stayed is the same row, even if it comes with another key.
//!
//! A file has no journal, so there a changed key looks like a delete and an insert. Taken for that,
//! it would cascade to the row's children and attachments.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::AsArray;
use geostrata_model::{Column, Result, Table};

use crate::key::{Key, Keys};
use crate::store::segment::Pick;
use crate::view::{Changed, Selection};
use crate::{Scan, Snapshot, TableView, parallel};

/// Rows that have taken other keys. The old keys are in order.
#[derive(Default)]
pub(crate) struct KeyChanges {
    pub old: Keys,
    pub new: Keys,
}

/// GlobalIDs, each with the key of its row, in the order of the keys.
type Holders = Vec<(String, Vec<u8>)>;

/// The GlobalIDs of some rows, apart from those that `other` has under the same key.
fn not_in(
    other: &TableView,
    (view, rows): (&TableView, &Selection),
    column: &Column,
) -> Result<Holders> {
    let found = other.find(&rows.keys)?;
    let mut holders = Vec::new();
    for batch in view.batches(found.len()) {
        let ours = view.reader(&rows.picks[batch.clone()])?.cells(column, column.ty)?;
        let theirs = other.reader(&found[batch.clone()])?.cells(column, column.ty)?;
        let pairs = ours.as_string::<i32>().iter().zip(theirs.as_string::<i32>());
        for (row, (ours, theirs)) in batch.zip(pairs) {
            let id = ours.filter(|_| ours != theirs);
            holders.extend(id.map(|id| (id.to_owned(), rows.keys.get(row).0.to_vec())));
        }
    }
    Ok(holders)
}

impl TableView {
    /// The GlobalIDs of the rows with some sorted keys, by key.
    pub(crate) fn global_ids(&self, keys: &Keys) -> Result<HashMap<Vec<u8>, String>> {
        let Some(column) = self.table.global_id() else { return Ok(HashMap::new()) };
        let rows = self.lookup(keys.clone())?.present();
        let nothing = Self::of_segments(&self.table, &[]);
        let holders = not_in(&nothing, (self, &rows), column)?;
        Ok(holders.into_iter().map(|(id, key)| (key, id)).collect())
    }
}

impl KeyChanges {
    /// Pairs the keys that GlobalIDs have left with those at which they have arrived. Where one has
    /// arrived at several, as when a feature is split, the first row is the old one.
    fn between(left: &Holders, arrived: &Holders) -> Self {
        let first = HashMap::<_, _>::from_iter(arrived.iter().rev().map(|(id, key)| (id, key)));
        let mut changes = Self::default();
        for (id, old) in left {
            if let Some(new) = first.get(id) {
                changes.old.push(Key(old));
                changes.new.push(Key(new));
            }
        }
        changes
    }

    /// Those of the `stored` rows that are among the `given` ones under another key.
    pub fn of_replacing(view: &TableView, stored: &Scan, given: &TableView) -> Result<Self> {
        let is_given = |column: &&Column| given.table.column_by_id(column.id).is_some();
        let Some(column) = view.table.global_id().filter(is_given) else {
            return Ok(Self::default());
        };
        let left =
            parallel::map(&stored.ranges, |it| not_in(given, (view, &stored.select(it)?), column))?;
        let left = left.concat();
        if left.is_empty() {
            return Ok(Self::default());
        }
        let wanted = HashSet::<&String>::from_iter(left.iter().map(|(id, _)| id));
        let arrived = given.map_all(|rows| {
            let mut arrived = not_in(view, (given, &rows), column)?;
            arrived.retain(|(id, _)| wanted.contains(id));
            Ok(arrived)
        })?;
        Ok(Self::between(&left, &arrived.concat()))
    }
}

impl Snapshot {
    /// Gives rows their new keys. A row that has one of those keys, and does not move itself, is
    /// deleted first. That cascades at once, or its children would pass to the row that follows it.
    pub(crate) fn move_over(&mut self, table: &Arc<Table>, changes: &KeyChanges) -> Result<()> {
        let moving = HashSet::<Key<'_>>::from_iter(changes.old.iter());
        let taken = Keys::sorted(changes.new.iter().filter(|key| !moving.contains(key)));
        let displaced = self.view(table)?.lookup(taken)?.present().keys;
        self.delete_at_once(table, displaced)?;
        self.move_rows(table, &changes.old, &changes.new)
    }

    /// Deletes the rows with some sorted keys, and cascades without waiting for the commit.
    pub(crate) fn delete_at_once(&mut self, table: &Arc<Table>, keys: Keys) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let before = self.clone();
        self.stage_tombstones(table, &[keys])?;
        self.cascade(&before)
    }

    /// Makes one row of each that has been deleted since `before` and the new row that has its
    /// GlobalID. References to the old key follow.
    pub(crate) fn follow_global_ids(&mut self, before: &Self) -> Result<()> {
        let may_have_moved = |table: &Table| {
            let mut staged = self.unsettled(table).flat_map(|(_, run)| run);
            table.global_id().is_some() && staged.any(|segment| segment.has_tombstones())
        };
        if !self.schema.tables.iter().any(|table| may_have_moved(table)) {
            return Ok(());
        }
        for diff in &before.diff_where(self, may_have_moved)?.tables {
            let table = diff.table();
            let counts = diff.counts();
            let was_there = |now: &&Column| diff.pair().then(now).is_some_and(|it| it.ty == now.ty);
            let column = table.global_id().filter(was_there);
            let Some(column) = column.filter(|_| counts.deleted > 0 && counts.inserted > 0) else {
                continue;
            };
            let then = before.row_ids(table)?;
            let now = self.row_ids(table)?;
            let only_in = |changed: &Changed, picks: &[Pick]| {
                // A key that has been changed as such has been followed already.
                changed.filter(|row| {
                    let key = changed.keys.get(row);
                    !picks[row].is_some() && then.origin(key) == now.origin(key)
                })
            };
            let mut left = Vec::new();
            let mut arrived = Vec::new();
            for changed in diff.changed()? {
                let deleted = only_in(changed, &changed.new).old_rows();
                left.extend(not_in(&diff.new, (&diff.old, &deleted), column)?);
                let inserted = only_in(changed, &changed.old).new_rows();
                arrived.extend(not_in(&diff.old, (&diff.new, &inserted), column)?);
            }
            let KeyChanges { old, new } = KeyChanges::between(&left, &arrived);
            self.follow_moves(table, &old, &new, Self::stage)?;
        }
        Ok(())
    }
}
