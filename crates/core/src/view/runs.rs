//! Finding the rows of a range without reading most of their keys.
//!
//! Most rows usually lie in one large segment, with a few newer ones scattered between them. Only
//! those few are merged by key; the stretches between them are taken as they lie.

use std::cmp::Reverse;

use geostrata_model::{Column, Result};

use super::{KeyRange, Selection, TableView};
use crate::key::Keys;
use crate::store::segment::Pick;

impl TableView {
    /// The same rows as [`select`](Self::select) gives, without their keys.
    pub(crate) fn picks(&self, range: &KeyRange) -> Result<Vec<Pick>> {
        let within = self.sources.iter().map(|source| range.rows_of(&source.segment));
        let within = within.collect::<Result<Vec<_>>>()?;
        let plain = (0..within.len()).filter(|&index| self.sources[index].is_plain());
        let Some(main) = plain.max_by_key(|&index| within[index].len()) else {
            return Ok(self.select(range)?.picks);
        };
        let (source, mut rest) = (&self.sources[main], within[main].clone());
        let mut picks = Vec::with_capacity(within.iter().map(ExactSizeIterator::len).sum());
        let mut others = within;
        others[main] = 0..0;
        for rows in self.entries_of(others)?.chunk_by(|a, b| a.key.cmp(&b.key).is_eq()) {
            let (other, segment) = (rows[0], &source.segment);
            let at = segment.seek(rest.start, other.key)?.min(rest.end);
            picks.extend((rest.start..at).map(|row| Pick::new(main, row)));
            rest.start = at;
            if at < rest.end && segment.key(at)?.cmp(&other.key).is_eq() {
                let own = (source.rank, Reverse(segment.state(at)?), main);
                if own < (other.rank, Reverse(other.state), other.pick.source as usize) {
                    continue;
                }
                rest.start += 1;
            }
            if !self.segment(other.pick).is_tombstone(other.pick.row as usize)? {
                picks.push(other.pick);
            }
        }
        picks.extend(rest.map(|row| Pick::new(main, row)));
        self.passing(picks)
    }

    /// Picked rows, with their keys only if one of `columns` is part of the key.
    pub(crate) fn for_columns(&self, picks: &[Pick], columns: &[&Column]) -> Result<Selection> {
        if columns.iter().any(|column| self.table.key.contains(&column.id)) {
            return self.keyed(picks.to_vec());
        }
        Ok(Selection { keys: Keys::default(), picks: picks.to_vec() })
    }

    /// Those of some rows that meet the view's conditions, which are tested in order.
    pub(crate) fn passing(&self, mut picks: Vec<Pick>) -> Result<Vec<Pick>> {
        for condition in &self.conditions {
            let columns = condition.columns().iter().map(|name| self.table.column(name));
            let (columns, mut passed) = (columns.collect::<Result<Vec<_>>>()?, Vec::new());
            for batch in self.batches(picks.len()) {
                let rows = &picks[batch];
                let cells = self.arrays(&self.for_columns(rows, &columns)?, &columns)?;
                passed.extend(condition.test(&cells, rows.len())?.set_indices().map(|at| rows[at]));
            }
            picks = passed;
        }
        Ok(picks)
    }
}
