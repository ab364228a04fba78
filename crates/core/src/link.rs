//! The references between tables, and which rows they join.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use geostrata_model::convert::convert_or_null;
use geostrata_model::{Column, ColumnId, Constraint, OnDelete, Result, Table, TableId, Type};

use crate::key::{Key, Keys};
use crate::view::{Selection, TableView};
use crate::{Schema, TableDiff};

/// A reference from some columns of one table to the key or some unique columns of another.
///
/// What a row holds in the columns of either end is its *target*, encoded like a key in the types
/// of the parent's columns. In a reference to the key, a parent's target is its key.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub child: &'a Table,
    pub columns: &'a [ColumnId],
    pub parent: &'a Arc<Table>,
    pub to: &'a [ColumnId],
    pub on_delete: OnDelete,
}

/// The targets of some rows.
pub(crate) struct Targets {
    keys: Keys,
    /// Which rows have a value in every column.
    given: Option<NullBuffer>,
    /// Which of those have values that the parent's types can hold.
    fits: Option<NullBuffer>,
}

impl Targets {
    pub fn is_given(&self, row: usize) -> bool {
        self.given.as_ref().is_none_or(|given| given.is_valid(row))
    }

    pub fn key(&self, row: usize) -> Option<Key<'_>> {
        self.fits.as_ref().is_none_or(|fits| fits.is_valid(row)).then(|| self.keys.get(row))
    }

    /// All that there are.
    pub fn iter(&self) -> impl Iterator<Item = Key<'_>> {
        (0..self.keys.len()).filter_map(|row| self.key(row))
    }
}

impl Link<'_> {
    pub fn is_to_key(self) -> bool {
        self.to == self.parent.key
    }

    /// What some rows of the child refer to.
    pub fn targets(self, view: &TableView, rows: &Selection) -> Result<Targets> {
        self.encode(view, rows, &self.child.columns_by_id(self.columns))
    }

    /// What the children of some rows of the parent would refer to them by.
    pub fn own_targets(self, view: &TableView, rows: &Selection) -> Result<Targets> {
        if self.is_to_key() {
            return Ok(Targets { keys: rows.keys.clone(), given: None, fits: None });
        }
        self.encode(view, rows, &self.parent.columns_by_id(self.to))
    }

    fn encode(self, view: &TableView, rows: &Selection, columns: &[&Column]) -> Result<Targets> {
        self.targets_in(&view.arrays(rows, columns)?, columns)
    }

    /// The targets in some cells of the columns of either end.
    pub fn targets_in(self, arrays: &[ArrayRef], columns: &[&Column]) -> Result<Targets> {
        let valid = |arrays: &[ArrayRef]| {
            arrays.iter().fold(None, |all, a| NullBuffer::union(all.as_ref(), a.nulls()))
        };
        let typed = arrays.iter().zip(columns).zip(self.parent.columns_by_id(self.to));
        let converted: Vec<ArrayRef> =
            typed.map(|((array, column), to)| convert_or_null(array, column.ty, to.ty)).collect();
        Ok(Targets {
            keys: Keys::encode(&converted)?,
            given: valid(arrays),
            fits: valid(&converted),
        })
    }

    /// The keys of the child's rows that refer to one of `wanted`, with what each refers to.
    pub fn referrers(
        self,
        view: &TableView,
        wanted: &HashSet<Key<'_>>,
    ) -> Result<Vec<(Keys, Keys)>> {
        self.search(view, &self.child.columns_by_id(self.columns), wanted)
    }

    /// The keys of the parent's rows that some sorted targets refer to, with the target of each.
    pub fn holders(self, view: &TableView, wanted: Keys) -> Result<Vec<(Keys, Keys)>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        if self.is_to_key() {
            let keys = view.lookup(wanted)?.present().keys;
            return Ok(vec![(keys.clone(), keys)]);
        }
        self.search(view, &self.parent.columns_by_id(self.to), &wanted.iter().collect())
    }

    /// Those of some sorted targets that no row of the parent has.
    pub fn unheld(self, view: &TableView, wanted: Keys) -> Result<Keys> {
        let holders = self.holders(view, wanted.clone())?;
        let held = Keys::sorted(holders.iter().flat_map(|(_, targets)| targets.iter()));
        let mut held = held.iter().peekable();
        Ok(wanted.iter().filter(|target| held.next_if_eq(target).is_none()).collect())
    }

    /// The targets that the parent has lost by a difference, each with the key of the row that had
    /// it. With `only_deleted`, the rows that still exist with another target are left out.
    pub fn lost(self, diff: &TableDiff, only_deleted: bool) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let only_deleted = only_deleted || self.is_to_key();
        let mut lost = Vec::new();
        if only_deleted && diff.counts().deleted == 0 || diff.old.sources.is_empty() {
            return Ok(lost);
        }
        for changed in diff.changed()? {
            let changed = changed.filter(|row| {
                changed.old[row].is_some() && !(only_deleted && changed.new[row].is_some())
            });
            let then = self.own_targets(&diff.old, &changed.old_rows())?;
            let now = self.own_targets(&diff.new, &changed.new_rows())?;
            for (row, key) in changed.keys.iter().enumerate() {
                let is_kept = changed.new[row].is_some() && now.key(row) == then.key(row);
                let target = then.key(row).filter(|_| !is_kept);
                lost.extend(target.map(|target| (target.0.to_vec(), key.0.to_vec())));
            }
        }
        if !self.is_to_key() {
            // Another row may have it now, such as the same one under a new key.
            let targets = Keys::sorted(lost.iter().map(|(target, _)| Key(target)));
            let unheld = self.unheld(&diff.new, targets)?;
            let unheld: HashSet<Key<'_>> = unheld.iter().collect();
            lost.retain(|(target, _)| unheld.contains(&Key(target)));
        }
        Ok(lost)
    }

    fn search(
        self,
        view: &TableView,
        columns: &[&Column],
        wanted: &HashSet<Key<'_>>,
    ) -> Result<Vec<(Keys, Keys)>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        // An index is of the columns' own values, so it helps only if they are the targets.
        let types = Vec::from_iter(columns.iter().map(|column| column.ty));
        let is_alike =
            |(own, to): (&Type, &Column)| *own == to.ty || own.is_integer() && to.ty.is_integer();
        let to = self.parent.columns_by_id(self.to);
        let mut near = None;
        if types.iter().zip(to.iter().copied()).all(is_alike) {
            let targets: Keys = wanted.iter().copied().collect();
            let values = (0..types.len()).map(|place| targets.decode(&types, place));
            near = view.with_values(columns, &[values.collect::<Result<_>>()?])?;
        }
        let mut parts = view.map_among(near, |rows| {
            let targets = self.encode(view, &rows, columns)?;
            let refers = |&row: &usize| targets.key(row).is_some_and(|key| wanted.contains(&key));
            let found: Vec<usize> = (0..rows.picks.len()).filter(refers).collect();
            Ok((rows.keys.take(&found), targets.keys.take(&found)))
        })?;
        parts.retain(|(keys, _)| !keys.is_empty());
        Ok(parts)
    }
}

impl Schema {
    /// The link that a constraint of `child` makes, if it is a reference to a table that is here.
    pub(crate) fn link<'a>(&'a self, child: &'a Table, rule: &'a Constraint) -> Option<Link<'a>> {
        let Constraint::References { columns, table, on_delete, to, .. } = rule else {
            return None;
        };
        let parent = self.by_id(*table)?;
        let to = if to.is_empty() { &parent.key } else { to };
        Some(Link { child, columns, parent, to, on_delete: *on_delete })
    }

    pub(crate) fn links_from<'a>(&'a self, child: &'a Table) -> impl Iterator<Item = Link<'a>> {
        child.constraints.iter().filter_map(move |rule| self.link(child, rule))
    }

    /// The links to `parent`, each with its child.
    pub(crate) fn links_to<'a>(
        &'a self,
        parent: &'a Table,
    ) -> impl Iterator<Item = (&'a Arc<Table>, Link<'a>)> {
        let is_meant = |rule: &&Constraint| matches!(rule, Constraint::References { table, .. } if parent.answers_to(*table));
        self.tables.iter().flat_map(move |child| {
            let rules = child.constraints.iter().filter(is_meant);
            rules.filter_map(move |rule| Some((child, self.link(child, rule)?)))
        })
    }

    /// The tables whose keys `child` refers to, each with the places of the referring columns.
    pub fn references_from<'a>(
        &'a self,
        child: &Table,
    ) -> impl Iterator<Item = (&'a Arc<Table>, Vec<usize>)> {
        child.constraints.iter().filter_map(move |rule| match rule {
            Constraint::References { columns, table, to, .. } if to.is_empty() => {
                Some((self.by_id(*table)?, columns.iter().map(|&id| child.index_of(id)).collect()))
            }
            _ => None,
        })
    }

    /// How many tables lie above this one, along its longest chain of references.
    pub fn depth(&self, table: &Table) -> usize {
        self.depth_below(table, &mut Vec::new())
    }

    fn depth_below(&self, table: &Table, passed: &mut Vec<TableId>) -> usize {
        passed.push(table.id);
        let mut most = 0;
        for Link { parent, .. } in self.links_from(table) {
            if !passed.contains(&parent.id) {
                most = most.max(1 + self.depth_below(parent, passed));
            }
        }
        passed.pop();
        most
    }
}
