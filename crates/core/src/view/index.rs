//! Finding rows by something other than their key.
//!
//! Segments store the indexes that their table asks for. Any other is built in memory and kept with
//! the open segment, but only once the same question has been asked a few times, as in a server. A
//! command that asks once is quicker with a scan.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use geostrata_model::{Column, Result, TableId};
use rayon::slice::ParallelSliceMut;

use super::{Grain, KeySet, Selection, TableView};
use crate::mutex::held;
use crate::parallel;
use crate::store::segment::{Index, Segment, search_entries};

/// How often a table is scanned before it gets an index in memory.
const SCANS: u32 = 2;
/// This many rows are quickly indexed or looked up, however small a table is.
const FEW_ROWS: usize = 4096;
/// A scan is quicker than looking up more than one row in this many.
const SCAN_SHARE: usize = 32;
/// Each takes eight bytes a row.
const MOST_INDEXES: usize = 8;

/// What rows are found by.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum IndexOf {
    Values(Index),
    /// The [ids](crate::RowId) that the rows of this table would have if they had kept their keys.
    RowIds(TableId),
}

/// The indexes that have been built in memory for one segment.
#[derive(Default)]
pub(crate) struct BuiltIndexes(Mutex<HashMap<IndexOf, Slot>>);

#[derive(Default)]
struct Slot {
    asked: u32,
    entries: Option<Arc<[u64]>>,
}

impl Segment {
    fn built_index(&self, of: &IndexOf) -> Option<Arc<[u64]>> {
        held(&self.built_indexes.0).get(of).and_then(|slot| slot.entries.clone())
    }

    fn has_index(&self, of: &IndexOf) -> bool {
        matches!(of, IndexOf::Values(index) if self.indexes().any(|stored| stored == index))
            || self.built_index(of).is_some()
    }

    fn build_index(
        &self,
        of: &IndexOf,
        entries: impl Fn(Range<usize>) -> Result<Vec<u64>> + Sync,
    ) -> Result<Arc<[u64]>> {
        let starts = Vec::from_iter((0..self.rows()).step_by(self.batch_rows()));
        let rows = |start: usize| start..self.rows().min(start + self.batch_rows());
        let mut entries = parallel::map(&starts, |&start| entries(rows(start)))?.concat();
        entries.par_sort_unstable();
        let (entries, mut slots) = (Arc::<[u64]>::from(entries), held(&self.built_indexes.0));
        if slots.values().filter(|slot| slot.entries.is_some()).count() >= MOST_INDEXES {
            slots.clear();
        }
        slots.entry(of.clone()).or_default().entries = Some(entries.clone());
        Ok(entries)
    }
}

impl TableView {
    /// Whether so much of the table lacks an index that it has to be asked for again to be built.
    fn is_too_soon_for(&self, of: &IndexOf, total: usize) -> bool {
        let segments = self.sources.iter().map(|source| &source.segment);
        let lacking = Vec::from_iter(segments.filter(|segment| !segment.has_index(of)));
        let rows: usize = lacking.iter().map(|segment| segment.rows()).sum();
        let largest = lacking.iter().max_by_key(|segment| segment.rows());
        largest.filter(|_| rows > FEW_ROWS.max(total / 8)).is_some_and(|largest| {
            let mut slots = held(&largest.built_indexes.0);
            let slot = slots.entry(of.clone()).or_default();
            slot.asked = slot.asked.saturating_add(1);
            slot.asked <= SCANS
        })
    }

    /// The keys of at least those rows whose hash is `wanted`; none if a scan should find them.
    /// For a segment that stores no such index, `entries` gives those of some of its rows.
    pub(crate) fn indexed(
        &self,
        of: &IndexOf,
        mut wanted: Vec<u32>,
        entries: impl Fn(&Segment, Range<usize>) -> Result<Vec<u64>> + Sync,
    ) -> Result<Option<KeySet>> {
        let total: usize = self.sources.iter().map(|source| source.segment.rows()).sum();
        let most = FEW_ROWS.max(total / SCAN_SHARE);
        if wanted.len() > most || self.is_too_soon_for(of, total) {
            return Ok(None);
        }
        wanted.sort_unstable();
        wanted.dedup();
        let mut keys = KeySet::default();
        for segment in self.sources.iter().map(|source| &source.segment) {
            let (wanted, mut rows) = ((&wanted[..], most - keys.rows()), Vec::new());
            let stored = match of {
                IndexOf::Values(index) => segment.search_index(index, wanted, &mut rows),
                IndexOf::RowIds(_) => None,
            };
            let is_complete = stored.unwrap_or_else(|| {
                let build = || segment.build_index(of, |rows| entries(segment, rows));
                let built = segment.built_index(of).map_or_else(build, Ok)?;
                search_entries((built.len(), |at| Ok(built[at])), wanted, &mut rows)
            })?;
            if !is_complete {
                return Ok(None);
            }
            rows.sort_unstable();
            keys.add(segment, Some(rows));
        }
        Ok(Some(keys))
    }

    /// The keys of at least those rows that have one of some values in `columns`; none if a scan
    /// should find them. Each of `values` has an array for each column, in its type.
    pub(crate) fn with_values(
        &self,
        columns: &[&Column],
        values: &[Vec<ArrayRef>],
    ) -> Result<Option<KeySet>> {
        let Some(index) = Index::of(&self.table, columns) else { return Ok(None) };
        let wanted = values.iter().map(|values| Index::wanted(values));
        let Some(wanted) = wanted.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        let entries = |segment: &Segment, rows| segment.entries_for(&index, rows);
        self.indexed(&IndexOf::Values(index.clone()), wanted.concat(), entries)
    }

    /// The fewest keys that the table's indexes leave of the rows that meet the view's conditions.
    pub(crate) fn within_bounds(&self) -> Result<Option<KeySet>> {
        let values_of = |column: &Column| {
            let bounds = self.conditions.iter().flat_map(|condition| condition.bounds());
            let values = bounds.filter(|it| it.is_about(column)).filter_map(|it| it.values());
            values.min_by_key(|values| values.len()).cloned()
        };
        let mut found = Vec::new();
        for columns in self.table.indexed_columns() {
            let values: Option<Vec<ArrayRef>> = columns.iter().map(|it| values_of(it)).collect();
            let is_listed =
                |all: &Vec<ArrayRef>| all.len() == 1 || all.iter().all(|it| it.len() == 1);
            if let Some(values) = values.filter(is_listed) {
                found.extend(self.with_values(&columns, &[values])?);
            }
        }
        Ok(found.into_iter().min_by_key(KeySet::rows))
    }

    /// Like [`map_all`](Self::map_all), but only on the rows with some keys if those are given.
    pub(crate) fn map_among<T: Send>(
        &self,
        keys: Option<KeySet>,
        work: impl Fn(Selection) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        let Some(keys) = keys else { return self.map_all(work) };
        parallel::map(&keys.ranges(Grain::Probe)?, |range| {
            work(self.lookup(keys.keys(range)?)?.present())
        })
    }
}
