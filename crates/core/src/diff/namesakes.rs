//! Differences as people mean them: what has one name in both states is one thing.
//!
//! Storage and merging go by ids, and to them a column that two versions have each added is one
//! dropped and another added, with every value changed.

use std::sync::Arc;

use geostrata_model::{Column, ColumnId, Result, Table};

use super::{Diff, TableDiff};
use crate::wider_key::key_fits;
use crate::{SchemaChange, Snapshot, TableCounts};

impl Snapshot {
    /// The differences from this state to `to`, in one table or all. A table or column that is gone
    /// is compared with a new one of the same name, if they can hold the same rows.
    pub fn compare(&self, to: &Self, table: Option<&str>) -> Result<Diff> {
        let diff = table.map_or_else(|| self.diff(to), |name| self.diff_named(to, name))?;
        let (mut dropped, rest): (Vec<_>, Vec<_>) =
            diff.tables.into_iter().partition(TableDiff::is_dropped);
        let mut kept = Vec::new();
        for diff in rest {
            let (old, new) = (&diff.old.table, diff.table());
            let succeeds = |gone: &TableDiff| {
                diff.schema_changes == [SchemaChange::CreateTable] && stands_for(new, gone.table())
            };
            kept.push(match dropped.iter().position(succeeds) {
                Some(index) => self.by_name(dropped.remove(index).table(), to, new)?,
                None if namesakes(old, new).is_empty() => diff,
                None => self.by_name(old, to, new)?,
            });
        }
        kept.iter_mut().for_each(|diff| cancel_constraints(&mut diff.schema_changes));
        kept.retain(|diff| table.is_some() || !diff.is_empty());
        dropped.extend(kept);
        Ok(Diff { tables: dropped, views: diff.views })
    }

    /// The differences in the table or the view that has this name in either state.
    fn diff_named(&self, to: &Self, name: &str) -> Result<Diff> {
        let mut views = self.diff_views(to)?;
        views.retain(|view| view.table().is_named(name));
        let schemas = [&self.schema, &to.schema];
        let is_only_a_view = schemas.iter().any(|schema| schema.find_view(name).is_some())
            && schemas.iter().all(|schema| schema.find(name).is_none());
        let tables = if is_only_a_view { Vec::new() } else { self.diff_table(to, name)?.tables };
        Ok(Diff { tables, views })
    }

    /// The totals of `diff`, which leads from this state to `to`. Rows that were only stored anew
    /// for a wider key do not count.
    pub(crate) fn totals(&self, to: &Self, diff: &Diff) -> Result<Vec<TableCounts>> {
        let widened = |diff: &TableDiff| {
            diff.is_dropped()
                && to.schema.across_widening(diff.table()).is_some_and(|new| !new.is(diff.table()))
        };
        Ok(if diff.tables.iter().any(widened) {
            self.compare(to, None)?.totals()
        } else {
            diff.totals()
        })
    }

    fn by_name(&self, old: &Arc<Table>, to: &Self, new: &Arc<Table>) -> Result<TableDiff> {
        let (mut before, after) = if key_fits(old, new) {
            (self.keyed_like(old, new)?, to.view(new)?)
        } else {
            (self.view(old)?, to.keyed_like(new, old)?)
        };
        before.namesakes = namesakes(old, new);
        let mut linked = (**new).clone();
        for &(now, then) in &before.namesakes {
            linked.columns[new.index_of(now)].aliases.push(then);
        }
        let changes = SchemaChange::between((&self.schema, old), (&to.schema, &linked));
        TableDiff::new(before, after, changes)
    }
}

/// Leaves out constraints that are dropped and added again, as a reference is when the table that
/// it refers to has another id.
fn cancel_constraints(changes: &mut Vec<SchemaChange>) {
    use SchemaChange::{AddConstraint, DropConstraint};
    let all = changes.clone();
    changes.retain(|change| match change.clone() {
        AddConstraint { constraint } => !all.contains(&DropConstraint { constraint }),
        DropConstraint { constraint } => !all.contains(&AddConstraint { constraint }),
        _ => true,
    });
}

/// Whether a new table is to be compared with one that is gone.
fn stands_for(new: &Table, old: &Table) -> bool {
    let mut keys = old.key_columns().into_iter().zip(new.key_columns());
    let same_names = new.is_named(&old.name) && keys.all(|(then, now)| now.is_named(&then.name));
    (same_names || old.key == new.key) && (key_fits(old, new) || key_fits(new, old))
}

/// The columns that only `new` has, each with one of its name and kind that only `old` has.
fn namesakes(old: &Table, new: &Table) -> Vec<(ColumnId, ColumnId)> {
    let namesake = |now: &Column| {
        let then = old.columns.iter().find(|then| then.is_named(&now.name))?;
        let alike = then.ty.common(now.ty).is_some()
            && then.crs().zip(now.crs()).is_none_or(|(a, b)| a.is_equivalent(b));
        (alike && new.counterpart(then).is_none()).then_some((now.id, then.id))
    };
    new.columns.iter().filter(|now| old.counterpart(now).is_none()).filter_map(namesake).collect()
}
