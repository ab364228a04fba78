//! What a delete or a new key does to the rows that refer to a row.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::ArrayRef;
use geostrata_model::convert::convert;
use geostrata_model::{Column, ColumnId, Error, OnDelete, Result, Table};

use crate::Snapshot;
use crate::key::{Key, Keys, key_types};
use crate::snapshot::Run;
use crate::sort::{Sorting, unchanged};
use crate::stage::duplicate;
use crate::store::segment::{Block, Fate};

/// The values of some keys, as an array for each column of the key.
fn key_cells(table: &Table, keys: &Keys) -> Result<Vec<ArrayRef>> {
    let types = key_types(table);
    (0..types.len()).map(|index| keys.decode(&types, index)).collect()
}

impl Snapshot {
    /// Deletes the rows whose references cascade from rows deleted since `before`. A row that has
    /// only [come back under another key](Self::follow_global_ids) is not deleted.
    pub(crate) fn cascade(&mut self, before: &Self) -> Result<()> {
        self.follow_global_ids(before)?;
        let schema = self.schema.clone();
        let cascading = |parent| {
            schema.links_to(parent).filter(|(_, link)| link.on_delete == OnDelete::Cascade)
        };
        let is_parent = |table: &Table| {
            schema.by_id(table.id).is_some_and(|table| cascading(table).next().is_some())
        };
        loop {
            let mut deleted_more = false;
            for diff in before
                .diff_where(self, is_parent)?
                .tables
                .iter()
                .filter(|diff| diff.counts().deleted > 0)
            {
                let Some(parent) = schema.by_id(diff.table().id) else { continue };
                for (child, link) in cascading(parent) {
                    let lost = link.lost(diff, true)?;
                    let lost = lost.iter().map(|(target, _)| Key(target)).collect();
                    let found = link.referrers(&self.view(child)?, &lost)?;
                    deleted_more |= !found.is_empty();
                    self.stage_tombstones(
                        child,
                        &found.into_iter().map(|(keys, _)| keys).collect::<Vec<_>>(),
                    )?;
                }
            }
            if !deleted_more {
                return Ok(());
            }
        }
    }

    /// Like [`move_rows`](Self::move_rows), for rows that give up their ids, since another
    /// version's rows have the same.
    pub(crate) fn rekey(&mut self, table: &Arc<Table>, old: &Keys, new: &Keys) -> Result<()> {
        let before = self.moves.len();
        // The merge has drawn the keys itself, and reserves them only once it has succeeded.
        self.move_copies(table, old, new)?;
        self.moves.truncate(before);
        Ok(())
    }

    /// Like [`move_rows`](Self::move_rows), for keys that need no checks, as another state has them.
    pub(crate) fn move_copies(&mut self, table: &Arc<Table>, old: &Keys, new: &Keys) -> Result<()> {
        self.overwrite(table, old, &table.key, key_cells(table, new)?, Self::stage_copies)
    }

    /// Gives the rows with the sorted keys `old` the keys `new`, and carries references along.
    pub(crate) fn move_rows(&mut self, table: &Arc<Table>, old: &Keys, new: &Keys) -> Result<()> {
        self.require_no_leftovers(table, new)?;
        self.overwrite(table, old, &table.key, key_cells(table, new)?, Self::stage)
    }

    /// Fails if other rows still refer to a row that has been deleted under one of these keys.
    /// They would pass to the row that takes the key, since deletes cascade only at the commit.
    fn require_no_leftovers(&self, table: &Arc<Table>, keys: &Keys) -> Result<()> {
        if self.unsettled(table).next().is_none() {
            return Ok(());
        }
        let keys = self.committed().view(table)?.lookup(Keys::sorted(keys.iter()))?.present().keys;
        let found = keys.iter().zip(self.view(table)?.find(&keys)?);
        let deleted = HashSet::from_iter(found.filter(|(_, pick)| !pick.is_some()).map(|it| it.0));
        for (child, link) in self.schema.links_to(table).filter(|_| !deleted.is_empty()) {
            if link.is_to_key() && !link.referrers(&self.view(child)?, &deleted)?.is_empty() {
                let text = format!(
                    "rows of {} still refer to the deleted row that had the new key",
                    child.name
                );
                let hint = "commit the delete first, or delete or change those rows";
                return Err(Error::refused(text).in_table(&table.name).with_hint(hint));
            }
        }
        Ok(())
    }

    /// Overwrites some columns of the rows with sorted `keys`. Those columns may be the key's.
    pub(crate) fn overwrite(
        &mut self,
        table: &Arc<Table>,
        keys: &Keys,
        ids: &[ColumnId],
        cells: Vec<ArrayRef>,
        stage: fn(&mut Self, &Arc<Table>, Run) -> Result<()>,
    ) -> Result<()> {
        let view = self.view(table)?.whole();
        let (table, rows) = (view.table(), view.lookup(keys.clone())?);
        let reader = view.reader(&rows.picks)?;
        let column = |column: &Column| match ids.iter().position(|&id| column.answers_to(id)) {
            Some(index) => Ok(cells[index].clone()),
            None => reader.column(column, keys),
        };
        let moved = Keys::encode(
            &table.key_columns().into_iter().map(column).collect::<Result<Vec<_>>>()?,
        )?;
        let map: HashMap<Key<'_>, Key<'_>> =
            keys.iter().zip(moved.iter()).filter(|(old, new)| old != new).collect();
        let taken = view
            .lookup(Keys::sorted(map.values().copied().filter(|new| !map.contains_key(new))))?
            .present();
        if let Some(key) = taken.keys.iter().next() {
            return Err(duplicate(table, key));
        }
        let columns = table.value_columns().map(column).collect::<Result<_>>()?;
        let store = self.store.clone();
        let sorting = Sorting::new(&store, table, Fate::Scratch, &unchanged);
        let mut sorter = sorting.sorter();
        sorter.push(Block { keys: moved.clone(), columns, ..Block::default() })?;
        self.stage_tombstones(table, &[Keys::sorted(map.keys().copied())])?;
        stage(self, table, sorting.join(sorter.finish(1)?)?)?;
        self.follow_moves(table, keys, &moved, stage)
    }

    /// Notes that the rows which had the `old` keys have the `new` ones, and carries references along.
    pub(crate) fn follow_moves(
        &mut self,
        table: &Arc<Table>,
        old: &Keys,
        new: &Keys,
        stage: fn(&mut Self, &Arc<Table>, Run) -> Result<()>,
    ) -> Result<()> {
        let moves = || old.iter().zip(new.iter()).filter(|(old, new)| old != new);
        let map: HashMap<Key<'_>, Key<'_>> = moves().collect();
        if map.is_empty() {
            return Ok(());
        }
        self.note_moves(table, moves())?;
        let (schema, old_keys) = (self.schema.clone(), map.keys().copied().collect());
        for (child, link) in schema.links_to(table).filter(|(_, link)| link.is_to_key()) {
            let (ids, columns) = (link.columns, child.columns_by_id(link.columns));
            let found = link.referrers(&self.view(child)?, &old_keys)?;
            let children: Keys = found.iter().flat_map(|(children, _)| children.iter()).collect();
            let parents: Keys =
                found.iter().flat_map(|(_, parents)| parents.iter()).map(|old| map[&old]).collect();
            let types = key_types(table);
            let cell = |(index, column): (usize, &&Column)| {
                let converted = convert(&parents.decode(&types, index)?, types[index], column.ty);
                converted
                    .map_err(|misfit| misfit.error.in_table(&child.name).in_column(&column.name))
            };
            if !children.is_empty() {
                let cells = columns.iter().enumerate().map(cell).collect::<Result<_>>()?;
                self.overwrite(child, &children, ids, cells, stage)?;
            }
        }
        Ok(())
    }
}
