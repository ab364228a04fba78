//! One table at one state: which stored row stands for each key.

mod batch_column;
pub(crate) mod cells;
mod compare;
mod index;
mod keyset;
mod read;
mod runs;
mod tiles;

use std::cmp::Reverse;
use std::sync::Arc;

use geostrata_model::{ColumnId, Result, StateId, Table};

pub use self::batch_column::BATCH_COLUMN;
pub(crate) use self::batch_column::{BATCH_ID, with_batch};
pub(crate) use self::compare::{Changed, Pair};
pub(crate) use self::index::{BuiltIndexes, IndexOf};
pub(crate) use self::keyset::{Grain, KeyRange, KeySet};
pub(crate) use self::read::Reader;
pub(crate) use self::tiles::{Node, SAMPLES};
use crate::key::{Key, Keys};
use crate::store::segment::{Interval, Pick, Segment};

/// A segment as one state sees it.
#[derive(Clone)]
pub(crate) struct Source {
    pub segment: Arc<Segment>,
    /// A lower rank hides a higher one; within a rank, a newer row hides an older one.
    pub rank: i32,
    /// The states whose rows count.
    pub visible: Interval,
}

/// A table at one state. It stays readable whatever is written or compressed afterwards.
#[derive(Clone)]
pub struct TableView {
    pub(crate) table: Arc<Table>,
    /// In the order in which they are likely to win.
    pub(crate) sources: Vec<Source>,
    /// As the old side of a comparison: a column of the new side that it does not have by id, and
    /// the column of its own to compare with that.
    pub(crate) namesakes: Vec<(ColumnId, ColumnId)>,
    /// A row that fails one of these counts as absent.
    pub(crate) conditions: Vec<Arc<dyn crate::Condition>>,
}

/// Keys in order, each with its row.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub keys: Keys,
    pub picks: Vec<Pick>,
}

impl Selection {
    pub fn take(&self, indices: &[usize]) -> Self {
        Self {
            keys: self.keys.take(indices),
            picks: indices.iter().map(|&index| self.picks[index]).collect(),
        }
    }

    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        Self { keys: self.keys.slice(rows.clone()), picks: self.picks[rows].to_vec() }
    }

    /// Leaves out the keys that have no row.
    pub fn present(self) -> Self {
        let present: Vec<usize> =
            (0..self.picks.len()).filter(|&index| self.picks[index].is_some()).collect();
        if present.len() == self.picks.len() { self } else { self.take(&present) }
    }
}

/// A stored row, tombstones included. They sort with the row that wins first.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: Key<'a>,
    pub rank: i32,
    pub state: StateId,
    pub pick: Pick,
}

impl TableView {
    pub(crate) fn new(table: Arc<Table>, mut sources: Vec<Source>) -> Self {
        sources.sort_by_key(|source| (source.rank, Reverse(source.segment.span.last)));
        Self { table, sources, namesakes: Vec::new(), conditions: Vec::new() }
    }

    /// A view of segments that hide nothing of each other but by their rows' states.
    pub(crate) fn of_segments(table: &Arc<Table>, segments: &[Arc<Segment>]) -> Self {
        let source = |segment: &Arc<Segment>| Source {
            segment: segment.clone(),
            rank: 0,
            visible: Interval::ALL,
        };
        Self::new(table.clone(), segments.iter().map(source).collect())
    }

    /// The table's definition.
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    pub(crate) fn segment(&self, pick: Pick) -> &Arc<Segment> {
        &self.sources[pick.source as usize].segment
    }

    pub(crate) fn segments(&self) -> Vec<Arc<Segment>> {
        self.sources.iter().map(|source| source.segment.clone()).collect()
    }

    /// Every key that may have a row.
    pub(crate) fn all_keys(&self) -> KeySet {
        self.sources.iter().map(|source| &source.segment).collect()
    }

    /// The most memory that an average row of any segment takes.
    pub(crate) fn row_bytes(&self) -> usize {
        self.sources.iter().map(|source| source.segment.row_bytes()).max().unwrap_or(1)
    }

    /// The number of rows, when the segments' sizes alone tell it.
    pub(crate) fn plain_count(&self) -> Option<u64> {
        let mut segments: Vec<&Segment> =
            self.sources.iter().map(|source| &*source.segment).collect();
        segments.sort_by_key(|segment| &segment.first_key);
        let plain = self.conditions.is_empty()
            && self.sources.iter().all(Source::is_plain)
            && segments.windows(2).all(|two| !two[0].overlaps(two[1]));
        plain.then(|| segments.iter().map(|segment| segment.rows() as u64).sum())
    }

    /// The number of rows.
    pub fn count(&self) -> Result<u64> {
        if let Some(count) = self.plain_count() {
            return Ok(count);
        }
        let count = |range: &KeyRange| Ok(self.picks(range)?.len() as u64);
        Ok(crate::parallel::map(&self.all_keys().ranges(Grain::Scan)?, count)?.iter().sum())
    }

    /// Runs `work` on every range of rows, on every core.
    pub(crate) fn map_all<T: Send>(
        &self,
        work: impl Fn(Selection) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        crate::parallel::map(&self.all_keys().ranges(Grain::Scan)?, |range| {
            work(self.select(range)?)
        })
    }

    /// The row of each of some sorted, distinct keys.
    pub(crate) fn find(&self, keys: &Keys) -> Result<Vec<Pick>> {
        let mut found = vec![(i32::MAX, Reverse(StateId::EMPTY), Pick::NONE); keys.len()];
        for (index, Source { segment, rank, visible }) in self.sources.iter().enumerate() {
            let end = keys.seek(0, Key(&segment.last_key));
            let end = keys.len().min(end + 1);
            let (mut at, mut row) = (keys.seek(0, Key(&segment.first_key)), 0);
            // Each side leaps to the other's next key, so the shorter one sets the cost.
            while at < end {
                if (found[at].0, found[at].1) < (*rank, Reverse(segment.span.last)) {
                    at += 1;
                    continue;
                }
                row = segment.seek(row, keys.get(at))?;
                if row == segment.rows() {
                    break;
                }
                let next = segment.key(row)?;
                if next > keys.get(at) {
                    at = keys.seek(at + 1, next);
                    continue;
                }
                let state = segment.state(row)?;
                if visible.contains(state) {
                    if (*rank, Reverse(state)) < (found[at].0, found[at].1) {
                        let pick = if segment.is_tombstone(row)? {
                            Pick::NONE
                        } else {
                            Pick::new(index, row)
                        };
                        found[at] = (*rank, Reverse(state), pick);
                    }
                    at += 1;
                }
                row += 1;
            }
        }
        let mut picks: Vec<Pick> = found.into_iter().map(|(.., pick)| pick).collect();
        self.admit(keys, &mut picks).map(|()| picks)
    }

    /// Sorted, distinct keys with their rows, present or not.
    pub(crate) fn lookup(&self, keys: Keys) -> Result<Selection> {
        Ok(Selection { picks: self.find(&keys)?, keys })
    }

    /// Every stored row in a range that the view's states wrote, hidden or not.
    pub(crate) fn entries(&self, range: &KeyRange) -> Result<Vec<Entry<'_>>> {
        let rows = self.sources.iter().map(|source| range.rows_of(&source.segment));
        self.entries_of(rows.collect::<Result<_>>()?)
    }

    /// Like [`entries`](Self::entries), among some rows of each source.
    fn entries_of(&self, rows: Vec<std::ops::Range<usize>>) -> Result<Vec<Entry<'_>>> {
        let mut entries = Vec::with_capacity(rows.iter().map(ExactSizeIterator::len).sum());
        for (index, (Source { segment, rank, visible }, rows)) in
            self.sources.iter().zip(rows).enumerate()
        {
            for row in rows {
                let state = segment.state(row)?;
                if visible.contains(state) {
                    entries.push(Entry {
                        key: segment.key(row)?,
                        rank: *rank,
                        state,
                        pick: Pick::new(index, row),
                    });
                }
            }
        }
        // A stable sort finds the sorted runs, and so amounts to merging them.
        entries.sort_by(|a, b| {
            a.key.cmp(&b.key).then_with(|| (a.rank, b.state).cmp(&(b.rank, a.state)))
        });
        Ok(entries)
    }

    /// The rows in a range.
    pub(crate) fn select(&self, range: &KeyRange) -> Result<Selection> {
        let entries = self.entries(range)?;
        let mut selection = Selection::default();
        selection.picks.reserve(entries.len());
        for rows in entries.chunk_by(|a, b| a.key.cmp(&b.key).is_eq()) {
            let Entry { key, pick, .. } = rows[0];
            if !self.segment(pick).is_tombstone(pick.row as usize)? {
                selection.keys.push(key);
                selection.picks.push(pick);
            }
        }
        if self.conditions.is_empty() {
            return Ok(selection);
        }
        self.admit(&selection.keys, &mut selection.picks)?;
        Ok(selection.present())
    }

    /// Picked rows with their keys.
    pub(crate) fn keyed(&self, picks: Vec<Pick>) -> Result<Selection> {
        let keys = picks.iter().map(|&pick| self.segment(pick).key(pick.row as usize));
        Ok(Selection { keys: keys.collect::<Result<_>>()?, picks })
    }
}

impl Source {
    /// Whether each of its rows is a visible row of its own key.
    fn is_plain(&self) -> bool {
        self.visible.covers(self.segment.span)
            && !self.segment.repeats_keys()
            && !self.segment.has_tombstones()
    }
}
