//! Finding the rows that differ between two views of a table, at a cost set by their number.

use std::collections::HashMap;

use arrow::array::{Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use geostrata_model::{Column, ColumnId, Result, Type};

use super::{Grain, KeySet, Reader, Selection, Source, TableView, cells};
use crate::key::Keys;
use crate::store::segment::{Interval, Pick, Plan};
use crate::{Counts, parallel};

/// Two views of one table. Rows are compared in the columns of `new`.
#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub old: &'a TableView,
    pub new: &'a TableView,
}

/// Keys in order, each with its row in either view.
#[derive(Default)]
pub(crate) struct Changed {
    pub keys: Keys,
    pub old: Vec<Pick>,
    pub new: Vec<Pick>,
}

impl Changed {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn take(&self, indices: &[usize]) -> Self {
        let take = |picks: &[Pick]| indices.iter().map(|&index| picks[index]).collect();
        Self { keys: self.keys.take(indices), old: take(&self.old), new: take(&self.new) }
    }

    pub fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        self.take(&(0..self.len()).filter(|&index| keep(index)).collect::<Vec<_>>())
    }

    pub fn old_rows(&self) -> Selection {
        Selection { keys: self.keys.clone(), picks: self.old.clone() }
    }

    pub fn new_rows(&self) -> Selection {
        Selection { keys: self.keys.clone(), picks: self.new.clone() }
    }

    pub fn counts(&self) -> Counts {
        let absent = |picks: &[Pick]| picks.iter().filter(|pick| !pick.is_some()).count() as u64;
        let (inserted, deleted) = (absent(&self.old), absent(&self.new));
        Counts { inserted, updated: self.len() as u64 - inserted - deleted, deleted }
    }
}

fn same_ids(a: &Column, b: &Column) -> bool {
    a.ids().all(|id| b.answers_to(id)) && b.ids().all(|id| a.answers_to(id))
}

impl<'a> Pair<'a> {
    /// The view with the larger rows, which decides how many fit in a batch.
    pub fn larger(self) -> &'a TableView {
        if self.old.row_bytes() > self.new.row_bytes() { self.old } else { self.new }
    }

    /// The column of `old` that a column of `new` is compared with.
    pub fn then(self, now: &Column) -> Option<&'a Column> {
        let namesake = self.old.namesakes.iter().find(|(id, _)| *id == now.id);
        namesake.map_or_else(
            || self.old.table.counterpart(now),
            |&(_, id)| self.old.table.column_by_id(id),
        )
    }

    /// The keys whose rows may differ: those of rows that only one view sees, and of shared rows
    /// with cells that only one view's columns reach.
    pub fn candidates(self) -> Result<KeySet> {
        let mut keys = crate::attachments::shifted_keys(self)?;
        let (old, new) = (&self.old.table, &self.new.table);
        for (this, other) in [(self.old, self.new), (self.new, self.old)] {
            let others: HashMap<i64, Interval> =
                other.sources.iter().map(|s| (s.segment.id, s.visible)).collect();
            for Source { segment, visible, .. } in &this.sources {
                for interval in visible.without(others.get(&segment.id).copied()) {
                    keys.add(segment, segment.written_in(interval)?);
                }
            }
        }
        if std::sync::Arc::ptr_eq(old, new) {
            return Ok(keys);
        }
        // A condition can come out otherwise under another definition, for any row.
        if self.old.conditions.len() + self.new.conditions.len() > 0 && old != new {
            keys.extend(self.old.all_keys());
        }
        let mut unshared: Vec<ColumnId> = Vec::new();
        for column in &new.columns {
            let then = self.then(column);
            unshared
                .extend(column.ids().filter(|&id| then.is_none_or(|then| !then.answers_to(id))));
            unshared.extend(
                then.iter().flat_map(|then| then.ids()).filter(|&id| !column.answers_to(id)),
            );
        }
        let shared = |source: &&Source| {
            self.old.sources.iter().any(|old| old.segment.id == source.segment.id)
        };
        for Source { segment, .. } in
            self.new.sources.iter().filter(|source| !unshared.is_empty() && shared(source))
        {
            for &stored in segment.layout().iter().filter(|(id, _)| unshared.contains(id)) {
                let picks: Vec<Pick> = (0..segment.rows()).map(|row| Pick::new(0, row)).collect();
                let cells = Plan::new(|_| segment, &picks)?.gather_stored(stored)?;
                keys.add(
                    segment,
                    Some(
                        (0..cells.len() as u32)
                            .filter(|&row| cells.is_valid(row as usize))
                            .collect(),
                    ),
                );
            }
        }
        Ok(keys)
    }

    /// Runs `work` on the rows that differ, range by range, on every core.
    pub fn map<T: Send>(self, work: impl Fn(Changed) -> Result<T> + Sync + Send) -> Result<Vec<T>> {
        let candidates = self.candidates()?;
        parallel::map(&candidates.ranges(Grain::Probe)?, |range| {
            work(self.changed(candidates.keys(range)?)?)
        })
    }

    /// Whether both picks are one stored row, or both are absent.
    pub fn same_row(self, old: Pick, new: Pick) -> bool {
        match (old.is_some(), new.is_some()) {
            (true, true) => {
                old.row == new.row && self.old.segment(old).id == self.new.segment(new).id
            }
            (old, new) => old == new,
        }
    }

    /// Those of some sorted, distinct keys whose rows differ.
    pub fn changed(self, keys: Keys) -> Result<Changed> {
        let all = Changed { old: self.old.find(&keys)?, new: self.new.find(&keys)?, keys };
        let mut differs: Vec<bool> =
            (0..all.len()).map(|i| all.old[i].is_some() != all.new[i].is_some()).collect();
        // Cheap columns come first, and a row is dropped at its first difference.
        let mut columns: Vec<&Column> = self.new.table.value_columns().collect();
        columns.sort_by_key(|column| {
            (
                column.id != super::BATCH_ID,
                column.ty.arrow().primitive_width().is_none(),
                column.ty == Type::Geometry,
            )
        });
        let reach_alike = |now: &&Column| self.then(now).is_some_and(|then| same_ids(then, now));
        let alike = columns.iter().all(reach_alike);
        let open = |&i: &usize| {
            all.old[i].is_some()
                && all.new[i].is_some()
                && !(alike && self.same_row(all.old[i], all.new[i]))
        };
        let open: Vec<usize> = (0..all.len()).filter(open).collect();
        for batch in self.larger().batches(open.len()) {
            let (mut open, mut columns) = (open[batch].to_vec(), columns.iter());
            while !open.is_empty() && columns.len() > 0 {
                let picks =
                    |picks: &[Pick]| open.iter().map(|&index| picks[index]).collect::<Vec<_>>();
                let readers =
                    (self.old.reader(&picks(&all.old))?, self.new.reader(&picks(&all.new))?);
                let mut settled = BooleanBuffer::new_unset(open.len());
                while let Some(column) =
                    (settled.count_set_bits() * 4 < open.len()).then(|| columns.next()).flatten()
                {
                    settled = &settled | &self.cells_differ(column, &readers.0, &readers.1)?;
                }
                settled.set_indices().for_each(|index| differs[open[index]] = true);
                open.retain(|&index| !differs[index]);
            }
        }
        Ok(if differs.contains(&false) { all.filter(|index| differs[index]) } else { all })
    }

    /// Which rows differ in one column of `new` outside the key. An absent row counts as nulls.
    pub fn cells_differ(
        self,
        column: &Column,
        old: &Reader<'_>,
        new: &Reader<'_>,
    ) -> Result<BooleanBuffer> {
        let then = self.then(column);
        let mut types = new
            .stored_types(column)
            .chain(then.into_iter().flat_map(|then| old.stored_types(then)));
        // Text holds every type without loss, which the column's own type may not.
        let first = types.next().unwrap_or(column.ty);
        let ty = if types.all(|ty| ty == first) { first } else { Type::Text };
        let now = new.cells(column, ty)?;
        let then = then.map_or_else(
            || Ok(new_null_array(&ty.arrow(), now.len())),
            |then| old.cells(then, ty),
        )?;
        cells::distinct(&then, &now, ty)
    }

    /// The rows of `changed` that exist in `new` and are new or differ in any of `columns`.
    pub fn written_in(self, changed: &Changed, columns: &[&Column]) -> Result<Selection> {
        let (old, new) = (self.old.reader(&changed.old)?, self.new.reader(&changed.new)?);
        let mut written: BooleanBuffer = changed.old.iter().map(|pick| !pick.is_some()).collect();
        for column in columns.iter().filter(|column| !self.new.table.key.contains(&column.id)) {
            if written.count_set_bits() < written.len() {
                written = &written | &self.cells_differ(column, &old, &new)?;
            }
        }
        Ok(changed.filter(|index| written.value(index) && changed.new[index].is_some()).new_rows())
    }
}
