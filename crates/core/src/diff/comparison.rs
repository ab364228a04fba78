//! Comparing the rows of a copy, such as a file or a replica, with the table.

use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef, RecordBatch};
use geostrata_model::{Column, Extent, Result, Value};

use crate::key::Keys;
use crate::store::segment::Pick;
use crate::view::{TableView, cells};
use crate::{Filter, parallel};

/// How a row of a copy compares with the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// The table has the same values.
    Same,
    /// The table has other values for that key.
    Different,
    /// The table has no such row, or not within the extent.
    Absent,
    /// Another row of the copy has the same key.
    Repeated,
}

/// A comparison in progress. It takes the copy's rows in any order, from any number of threads.
pub struct Comparison<'a> {
    view: &'a TableView,
    columns: &'a [Column],
    extent: Option<Extent>,
    /// For each row of each of the view's segments, whether the copy has it.
    met: Vec<Vec<AtomicBool>>,
}

impl TableView {
    /// Starts comparing a copy of the rows that touch `extent`. The `columns` include the key's.
    pub fn comparison<'a>(
        &'a self,
        columns: &'a [Column],
        extent: Option<Extent>,
    ) -> Comparison<'a> {
        let flags = |rows| std::iter::repeat_with(AtomicBool::default).take(rows).collect();
        let met = self.sources.iter().map(|source| flags(source.segment.rows())).collect();
        let extent = extent.filter(|_| self.table.geometry().is_some());
        Comparison { view: self, columns, extent, met }
    }
}

impl Comparison<'_> {
    fn flag(&self, pick: Pick) -> &AtomicBool {
        &self.met[pick.source as usize][pick.row as usize]
    }

    /// Compares a batch whose first arrays are those of the columns. Also gives the table's cells
    /// for the same keys, as an array for each column.
    pub fn compare(&self, rows: &RecordBatch) -> Result<(Vec<Likeness>, Vec<ArrayRef>)> {
        let table = &self.view.table;
        let arrays = || self.columns.iter().zip(rows.columns());
        let array_of = |id| arrays().find(|(column, _)| column.answers_to(id));
        let key = Vec::from_iter(table.key.iter().filter_map(|&id| Some(array_of(id)?.1.clone())));
        let keys = Keys::encode(&key)?;
        let sorted = Keys::sorted(keys.iter());
        let found = self.view.find(&sorted)?;
        let pick = |(row, encoded)| match key.iter().all(|array| array.is_valid(row)) {
            true => found[sorted.seek(0, encoded)],
            false => Pick::NONE,
        };
        let picks: Vec<Pick> = keys.iter().enumerate().map(pick).collect();
        let reader = self.view.reader(&picks)?;
        let mut differs = vec![false; picks.len()];
        let mut stored = Vec::new();
        for (column, array) in arrays() {
            if table.key.contains(&column.id) {
                stored.push(array.clone());
                continue;
            }
            let ours = reader.cells(column, column.ty)?;
            let distinct = cells::distinct(&ours, array, column.ty)?;
            distinct.set_indices().for_each(|row| differs[row] = true);
            stored.push(ours);
        }
        let inside = self.view.inside(&picks, self.extent)?;
        let likeness = |row: usize| match differs[row] {
            _ if !inside[row] => Likeness::Absent,
            _ if self.flag(picks[row]).swap(true, Ordering::Relaxed) => Likeness::Repeated,
            true => Likeness::Different,
            false => Likeness::Same,
        };
        Ok(((0..picks.len()).map(likeness).collect(), stored))
    }

    /// How many rows the copy should have, and the keys of those that it has not shown.
    pub fn missing(&self) -> Result<(usize, Vec<Vec<Value>>)> {
        let scan = self.view.scan(&Filter { extent: self.extent, ..Filter::default() })?;
        let parts = parallel::map(&scan.ranges, |range| {
            let rows = scan.select(range)?;
            let is_missing = |&row: &usize| !self.flag(rows.picks[row]).load(Ordering::Relaxed);
            let missing = Vec::from_iter((0..rows.picks.len()).filter(is_missing));
            Ok((rows.picks.len(), rows.keys.take(&missing).values(&self.view.table)?))
        })?;
        let expected = parts.iter().map(|(rows, _)| rows).sum();
        Ok((expected, parts.into_iter().flat_map(|(_, keys)| keys).collect()))
    }
}
