//! Reading a scan a page at a time, the last page as quickly as the first.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::RecordBatch;
use geostrata_model::{Field, Result, Rows, StateId};

use crate::key::{Key, Keys, gallop};
use crate::store::segment::Pick;
use crate::{RowId, RowIds, Scan, parallel};

/// Where a page starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    /// After this many rows.
    Offset(u64),
    /// After the row that an earlier page gave as its [`last`](Page::last). Any bytes are safe.
    After(Vec<u8>),
}

/// The rows of a scan in key order. It remembers where they are, so keep it between pages.
pub struct Pages {
    scan: Scan,
    /// The rows of each of the scan's ranges.
    picks: Vec<OnceLock<Vec<Pick>>>,
}

/// Some consecutive rows.
pub struct Page {
    /// Their cells, in the scan's columns.
    pub batch: RecordBatch,
    /// The state that wrote each. It changes whenever the row does.
    pub stamps: Vec<StateId>,
    /// Whether any row follows.
    pub more: bool,
    keys: Keys,
}

impl Page {
    /// What the next page starts after; none if this one is empty.
    pub fn last(&self) -> Option<&[u8]> {
        self.keys.len().checked_sub(1).map(|last| self.keys.get(last).0)
    }

    /// The id of each row.
    pub fn ids<'a>(&'a self, ids: &'a RowIds) -> impl Iterator<Item = RowId> + 'a {
        self.keys.iter().map(|key| ids.of_key(key))
    }
}

impl Scan {
    /// Prepares to read it in pages.
    pub fn pages(self) -> Pages {
        Pages { picks: self.ranges.iter().map(|_| OnceLock::new()).collect(), scan: self }
    }
}

impl Pages {
    /// The columns of every page.
    pub fn fields(&self) -> &[Field] {
        self.scan.fields()
    }

    /// About the most memory that it will hold, in bytes.
    pub fn weight(&self) -> u64 {
        self.scan.estimated_rows() * 12
    }

    fn part(&self, index: usize) -> Result<&[Pick]> {
        if let Some(picks) = self.picks[index].get() {
            return Ok(picks);
        }
        let picks = self.scan.select(&self.scan.ranges[index])?.picks;
        Ok(self.picks[index].get_or_init(|| picks))
    }

    /// Finds the rows of some ranges, on every core.
    fn prepare(&self, ranges: Range<usize>) -> Result<()> {
        let missing: Vec<usize> = ranges.filter(|&at| self.picks[at].get().is_none()).collect();
        parallel::map(&missing, |&index| self.part(index).map(drop)).map(drop)
    }

    /// Exactly how many rows there are.
    pub fn total(&self) -> Result<u64> {
        self.prepare(0..self.picks.len())?;
        (0..self.picks.len()).map(|index| Ok(self.part(index)?.len() as u64)).sum()
    }

    /// Up to `limit` rows.
    pub fn page(&self, start: &Start, limit: usize) -> Result<Page> {
        let (first, mut skip) = match start {
            Start::Offset(offset) => (0, usize::try_from(*offset).unwrap_or(usize::MAX)),
            Start::After(key) => self.place_after(Key(key))?,
        };
        let (mut picks, wanted) = (Vec::new(), limit.saturating_add(1));
        for index in first..self.picks.len() {
            // Having come this far, it is likely to go further.
            if index > first + 1 && self.picks[index].get().is_none() {
                self.prepare(index..self.picks.len().min(2 * index - first))?;
            }
            let part = self.part(index)?;
            picks.extend(part.iter().skip(skip).take(wanted - picks.len()));
            skip = skip.saturating_sub(part.len());
            if picks.len() == wanted {
                break;
            }
        }
        let more = picks.len() == wanted;
        picks.truncate(limit);
        let view = &self.scan.view;
        let stamp = |&pick: &Pick| view.segment(pick).state(pick.row as usize);
        let stamps = picks.iter().map(stamp).collect::<Result<_>>()?;
        let rows = view.keyed(picks)?;
        Ok(Page { batch: self.scan.batch(&rows)?, stamps, more, keys: rows.keys })
    }

    /// The range in which the rows after `key` start, and how many of its rows come before them.
    fn place_after(&self, key: Key<'_>) -> Result<(usize, usize)> {
        let ranges = &self.scan.ranges;
        let index =
            ranges.partition_point(|range| range.end.as_ref().is_some_and(|end| Key(end) <= key));
        if index == ranges.len() {
            return Ok((index, 0));
        }
        let (part, view) = (self.part(index)?, &self.scan.view);
        let passed =
            |at: usize| view.segment(part[at]).key(part[at].row as usize).map(|k| k <= key);
        Ok((index, gallop(0..part.len(), passed)?))
    }
}
