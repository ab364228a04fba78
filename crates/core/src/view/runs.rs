//! Finding the rows of a range without reading most of their keys.
//!
//! Most rows usually lie in one large segment, with a few newer ones scattered between them. Only
//! those few are merged by key; the stretches between them are taken as they lie.

use std::cmp::Reverse;
use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use geostrata_model::{Column, Result};

use super::{KeyRange, Selection, TableView};
use crate::key::Keys;
use crate::store::segment::Pick;

/// A neighbouring segment with this many rows in a range is worth a range of its own.
const OWN_RANGE_ROWS: usize = 256;

/// The rows of one source that may meet the view's conditions, going by their bounds.
struct Sifted {
    rows: Vec<u32>,
    /// For each condition, whether all those rows are known to meet it.
    is_met: Vec<bool>,
}

impl TableView {
    /// The same rows as [`select`](Self::select) gives, without their keys.
    pub(crate) fn picks(&self, range: &KeyRange) -> Result<Vec<Pick>> {
        let within = self.sources.iter().map(|source| range.rows_of(&source.segment));
        let within = within.collect::<Result<Vec<_>>>()?;
        let plain = (0..within.len()).filter(|&index| self.sources[index].is_plain());
        let Some(main) = plain.clone().max_by_key(|&index| within[index].len()) else {
            return Ok(self.select(range)?.picks);
        };
        let (source, mut rest) = (&self.sources[main], within[main].clone());
        let others = plain.filter(|&index| within[index].len() >= OWN_RANGE_ROWS);
        let mut others = others.map(|index| &self.sources[index].segment);
        if let Some(neighbour) = others.find(|other| !other.overlaps(&source.segment)) {
            let border = neighbour.first_key.clone().max(source.segment.first_key.clone());
            let mut picks = self.picks(&KeyRange { end: Some(border.clone()), ..range.clone() })?;
            picks.extend(self.picks(&KeyRange { start: border, ..range.clone() })?);
            return Ok(picks);
        }
        let sifted = self.sifted(main, rest.clone())?;
        let mut left = sifted.as_ref().map(|sifted| &sifted.rows[..]);
        let mut picks = Vec::with_capacity(left.map_or(rest.len(), <[u32]>::len) + 64);
        let mut take = |rows: Range<usize>, picks: &mut Vec<Pick>| match &mut left {
            None => picks.extend(rows.map(|row| Pick::new(main, row))),
            Some(left) => {
                let before =
                    |end: usize| left.iter().take_while(|&&row| (row as usize) < end).count();
                let (start, end) = (before(rows.start), before(rows.end));
                picks.extend(left[start..end].iter().map(|&row| Pick::new(main, row as usize)));
                *left = &left[end..];
            }
        };
        let mut others = within;
        others[main] = 0..0;
        for rows in self.entries_of(others)?.chunk_by(|a, b| a.key.cmp(&b.key).is_eq()) {
            let (other, segment) = (rows[0], &source.segment);
            let at = segment.seek(rest.start, other.key)?.min(rest.end);
            take(rest.start..at, &mut picks);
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
        take(rest, &mut picks);
        let is_met = |condition: usize| sifted.as_ref().is_some_and(|it| it.is_met[condition]);
        self.passing_unless(picks, |condition| is_met(condition).then_some(main as u32))
    }

    /// Sifts some rows of a source; gives nothing if the view's conditions have no bounds to go by.
    fn sifted(&self, source: usize, rows: Range<usize>) -> Result<Option<Sifted>> {
        let (mut spans, mut owners, mut is_met) = (Vec::new(), Vec::new(), Vec::new());
        for (index, condition) in self.conditions.iter().enumerate() {
            is_met.push(condition.is_only_its_bounds());
            for bounds in condition.bounds() {
                let column = self.table.value_columns().find(|it| bounds.is_about(it));
                is_met[index] &= column.is_some() && bounds.is_one_span();
                spans.extend(column.map(|column| (column, &bounds.span)));
                owners.extend(column.map(|_| index));
            }
        }
        if spans.is_empty() {
            return Ok(None);
        }
        let (rows, is_exact) = self.sources[source].segment.sift(&spans, rows)?;
        owners.into_iter().zip(is_exact).for_each(|(owner, is_exact)| is_met[owner] &= is_exact);
        Ok(Some(Sifted { rows, is_met }))
    }

    /// Picked rows, with their keys only if one of `columns` is part of the key.
    pub(crate) fn for_columns(&self, picks: &[Pick], columns: &[&Column]) -> Result<Selection> {
        if columns.iter().any(|column| self.table.key.contains(&column.id)) {
            return self.keyed(picks.to_vec());
        }
        Ok(Selection { keys: Keys::default(), picks: picks.to_vec() })
    }

    /// Those of some rows that meet the view's conditions, which are tested in order.
    pub(crate) fn passing(&self, picks: Vec<Pick>) -> Result<Vec<Pick>> {
        self.passing_unless(picks, |_| None)
    }

    /// The same, given for a condition's place the source whose rows are known to meet it.
    fn passing_unless(
        &self,
        mut picks: Vec<Pick>,
        met_by: impl Fn(usize) -> Option<u32>,
    ) -> Result<Vec<Pick>> {
        for (index, condition) in self.conditions.iter().enumerate() {
            let columns = condition.columns().iter().map(|name| self.table.column(name));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let met_by = met_by(index);
            let open = Vec::from_iter(picks.iter().copied().filter(|it| Some(it.source) != met_by));
            if open.is_empty() {
                continue;
            }
            let mut passes = BooleanBufferBuilder::new(open.len());
            for batch in self.batches(open.len()) {
                let rows = &open[batch];
                let cells = self.arrays(&self.for_columns(rows, &columns)?, &columns)?;
                passes.append_buffer(&condition.test(&cells, rows.len())?);
            }
            let passes = passes.finish();
            if open.len() == picks.len() {
                picks = passes.set_indices().map(|at| open[at]).collect();
            } else {
                let mut passes = passes.iter();
                picks.retain(|pick| Some(pick.source) == met_by || passes.next() == Some(true));
            }
        }
        Ok(picks)
    }
}
