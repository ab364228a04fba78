//! Keeping a copy of a table, which may have only some of its columns and rows.

use arrow::array::{Array, AsArray, RecordBatch};
use geostrata_model::{Column, Extent, Result, geometry};

use super::{Counts, TableDiff};
use crate::key::Keys;
use crate::store::segment::Pick;
use crate::view::{KeySet, TableView, cells};
use crate::{Filter, Scan, parallel};

/// What brings a copy of a table from one state to another.
pub struct CopyChanges {
    /// The rows to insert or replace.
    pub written: Scan,
    /// The keys to delete, in the first state's key columns.
    pub deleted: Scan,
    /// How many of each. A row that enters the extent is inserted, and one that leaves is deleted.
    pub counts: Counts,
}

/// How a row of a copy compares with the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// The table has the same values.
    Same,
    /// The table has other values for that key.
    Different,
    /// The table has no such row, or not within the extent.
    Absent,
}

impl TableDiff {
    /// The differences as a copy sees them that has only the rows that touch `extent`, and only
    /// `columns`, which are the second state's.
    pub fn for_copy(&self, columns: &[Column], extent: Option<Extent>) -> Result<CopyChanges> {
        let wanted: Vec<&Column> = columns.iter().collect();
        let whole = columns.len() == self.new.table.columns.len();
        let parts = parallel::map(self.changed()?, |changed| {
            let was = self.old.inside(&changed.old, extent)?;
            let is = self.new.inside(&changed.new, extent)?;
            let stayed = changed.filter(|row| was[row] && is[row]);
            let updated =
                if whole { stayed.keys } else { self.pair().written_in(&stayed, &wanted)?.keys };
            let inserted = changed.filter(|row| !was[row] && is[row]).keys;
            let deleted = changed.filter(|row| was[row] && !is[row]).keys;
            Ok((Keys::sorted(inserted.iter().chain(updated.iter())), updated.len(), deleted))
        })?;
        let written: Keys = parts.iter().flat_map(|(written, ..)| written.iter()).collect();
        let deleted: Keys = parts.iter().flat_map(|(.., deleted)| deleted.iter()).collect();
        let updated: u64 = parts.iter().map(|(_, updated, _)| *updated as u64).sum();
        let (inserted, gone) = (written.len() as u64 - updated, deleted.len() as u64);
        Ok(CopyChanges {
            written: self.new.scan_listed(written, &wanted)?,
            deleted: self.old.scan_listed(deleted, &self.old.table.key_columns())?,
            counts: Counts { inserted, updated, deleted: gone },
        })
    }
}

impl TableView {
    /// Compares rows of a copy, in any order, with the table. The batch has an array for each of
    /// `columns`, which include the key's.
    pub fn compare(
        &self,
        columns: &[Column],
        extent: Option<Extent>,
        rows: &RecordBatch,
    ) -> Result<Vec<Likeness>> {
        let arrays = || columns.iter().zip(rows.columns());
        let array_of = |id| arrays().find(|(column, _)| column.answers_to(id));
        let key = self.table.key.iter().filter_map(|&id| Some(array_of(id)?.1.clone()));
        let key: Vec<_> = key.collect();
        let keys = Keys::encode(&key)?;
        let sorted = Keys::sorted(keys.iter());
        let found = self.find(&sorted)?;
        let pick = |(row, encoded)| match key.iter().all(|array| array.is_valid(row)) {
            true => found[sorted.seek(0, encoded)],
            false => Pick::NONE,
        };
        let picks: Vec<Pick> = keys.iter().enumerate().map(pick).collect();
        let mut differs = vec![false; picks.len()];
        let reader = self.reader(&picks)?;
        for (column, array) in arrays().filter(|(column, _)| !self.table.key.contains(&column.id)) {
            let distinct = cells::distinct(&reader.cells(column, column.ty)?, array, column.ty)?;
            distinct.set_indices().for_each(|row| differs[row] = true);
        }
        let likeness = |pair| match pair {
            (false, _) => Likeness::Absent,
            (true, true) => Likeness::Different,
            (true, false) => Likeness::Same,
        };
        Ok(self.inside(&picks, extent)?.into_iter().zip(differs).map(likeness).collect())
    }

    /// Which rows exist and touch the extent.
    fn inside(&self, picks: &[Pick], extent: Option<Extent>) -> Result<Vec<bool>> {
        let Some((extent, column)) = extent.zip(self.table.geometry()) else {
            return Ok(picks.iter().map(|pick| pick.is_some()).collect());
        };
        let shapes = self.reader(picks)?.cells(column, column.ty)?;
        let touches = |wkb| geometry::intersects(wkb, &extent);
        shapes.as_binary::<i32>().iter().map(|wkb| wkb.map_or(Ok(false), touches)).collect()
    }

    fn scan_listed(&self, keys: Keys, columns: &[&Column]) -> Result<Scan> {
        let mut set = KeySet::default();
        set.add_keys(keys, self.row_bytes());
        let names = columns.iter().map(|column| column.name.clone()).collect();
        self.scan_among(
            Some(std::sync::Arc::new(set)),
            &Filter { columns: Some(names), ..Filter::default() },
        )
    }
}
