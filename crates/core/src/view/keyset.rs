//! Sets of keys that may be too large to list at once, and are worked through range by range.

use std::ops::Range;
use std::sync::Arc;

use geostrata_model::Result;

use crate::key::{Key, Keys};
use crate::store::segment::Segment;

const RANGE_ROWS: usize = 48 << 10;
const RANGE_BYTES: usize = 16 << 20;

/// The keys from `start` up to, but not including, `end`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// The keys that both have, if there can be any.
    pub fn meet(&self, other: &Self) -> Option<Self> {
        let start = self.start.clone().max(other.start.clone());
        let end = self.end.iter().chain(&other.end).min().cloned();
        end.as_ref().is_none_or(|end| start < *end).then_some(Self { start, end })
    }

    /// The rows of a segment that lie in the range.
    pub fn rows_of(&self, segment: &Segment) -> Result<Range<usize>> {
        if self.end.as_ref().is_some_and(|end| *end <= segment.first_key) {
            return Ok(0..0);
        }
        let start = segment.seek(0, Key(&self.start))?;
        Ok(start
            ..self.end.as_ref().map_or(Ok(segment.rows()), |end| segment.seek(start, Key(end)))?)
    }
}

/// How finely to cut a set that is too small to fill several ranges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grain {
    /// Not at all: its rows lie together and are quickly read.
    Scan,
    /// Enough to share among the cores, since each key costs a search.
    Probe,
}

enum Part {
    /// These rows of a segment, in order; or all of them.
    Rows(Arc<Segment>, Option<Vec<u32>>),
    /// Sorted keys, and about how many bytes each one's row takes.
    List(Keys, usize),
}

impl Part {
    fn len(&self) -> usize {
        match self {
            Self::Rows(segment, rows) => rows.as_ref().map_or(segment.rows(), Vec::len),
            Self::List(keys, _) => keys.len(),
        }
    }

    fn row_bytes(&self) -> usize {
        match self {
            Self::Rows(segment, _) => segment.row_bytes(),
            Self::List(_, bytes) => *bytes,
        }
    }

    #[inline]
    fn key(&self, index: usize) -> Result<Key<'_>> {
        match self {
            Self::Rows(segment, rows) => {
                segment.key(rows.as_ref().map_or(index, |rows| rows[index] as usize))
            }
            Self::List(keys, _) => Ok(keys.get(index)),
        }
    }

    fn within(&self, range: &KeyRange) -> Result<Range<usize>> {
        Ok(match self {
            Self::Rows(segment, None) => range.rows_of(segment)?,
            Self::Rows(segment, Some(rows)) => {
                let Range { start, end } = range.rows_of(segment)?;
                let index = |row| rows.partition_point(|&listed| (listed as usize) < row);
                index(start)..index(end)
            }
            Self::List(keys, _) => {
                keys.seek(0, Key(&range.start))
                    ..range.end.as_ref().map_or(keys.len(), |end| keys.seek(0, Key(end)))
            }
        })
    }
}

/// The union of the keys of some rows of some segments.
#[derive(Default)]
pub(crate) struct KeySet {
    parts: Vec<Part>,
}

impl<'a> FromIterator<&'a Arc<Segment>> for KeySet {
    fn from_iter<I: IntoIterator<Item = &'a Arc<Segment>>>(segments: I) -> Self {
        Self {
            parts: segments.into_iter().map(|segment| Part::Rows(segment.clone(), None)).collect(),
        }
    }
}

impl KeySet {
    /// Adds sorted rows of a segment, or all of them.
    pub fn add(&mut self, segment: &Arc<Segment>, rows: Option<Vec<u32>>) {
        if rows.as_ref().is_none_or(|rows| !rows.is_empty()) {
            self.parts.push(Part::Rows(segment.clone(), rows));
        }
    }

    /// Adds sorted keys whose rows take about `row_bytes` each.
    pub fn add_keys(&mut self, keys: Keys, row_bytes: usize) {
        if !keys.is_empty() {
            self.parts.push(Part::List(keys, row_bytes));
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.parts.extend(other.parts);
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// At most how many keys there are.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }

    /// About how many bytes their rows take.
    pub fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.len() * part.row_bytes()).sum()
    }

    /// About how many bytes the rows in some ranges take.
    pub fn bytes_in(&self, ranges: &[KeyRange]) -> Result<usize> {
        let pieces =
            self.parts.iter().flat_map(|part| ranges.iter().map(move |range| (part, range)));
        pieces.map(|(part, range)| Ok(part.within(range)?.len() * part.row_bytes())).sum()
    }

    /// Cuts the keys into ranges of about equal work, each small enough to hold in memory.
    pub fn ranges(&self, grain: Grain) -> Result<Vec<KeyRange>> {
        let most_rows = if grain == Grain::Probe {
            (self.rows() / 8).clamp(512, RANGE_ROWS)
        } else {
            RANGE_ROWS
        };
        let weight = |part: &Part| part.row_bytes().max(RANGE_BYTES / most_rows);
        if self.parts.iter().map(|part| part.len() * weight(part)).sum::<usize>() <= RANGE_BYTES {
            return Ok(Vec::from_iter((!self.is_empty()).then(KeyRange::default)));
        }
        let mut samples = Vec::new();
        for part in &self.parts {
            let step = (RANGE_BYTES / 16 / weight(part)).max(1);
            for index in (0..part.len()).step_by(step) {
                samples.push((part.key(index)?, step.min(part.len() - index) * weight(part)));
            }
        }
        samples.sort_by_key(|(key, _)| *key);
        let (mut ranges, mut start, mut load) = (Vec::new(), Vec::new(), 0);
        for (key, weight) in samples {
            if load + weight > RANGE_BYTES && key.0 > &start[..] {
                let start = std::mem::replace(&mut start, key.0.to_vec());
                ranges.push(KeyRange { start, end: Some(key.0.to_vec()) });
                load = 0;
            }
            load += weight;
        }
        ranges.push(KeyRange { start, end: None });
        Ok(ranges)
    }

    /// Those of some sorted keys that are in the set.
    pub fn among(&self, keys: &Keys) -> Result<Keys> {
        let mut has = vec![false; keys.len()];
        for part in &self.parts {
            let mut at = 0;
            for (key, has) in keys.iter().zip(&mut has).filter(|(_, has)| !**has) {
                at = crate::key::gallop(at..part.len(), |index| part.key(index).map(|k| k < key))?;
                if at == part.len() {
                    break;
                }
                *has = part.key(at)? == key;
            }
        }
        Ok(keys.iter().zip(has).filter_map(|(key, has)| has.then_some(key)).collect())
    }

    /// The keys in a range, in order.
    pub fn keys(&self, range: &KeyRange) -> Result<Keys> {
        let mut keys = Vec::new();
        for part in &self.parts {
            for index in part.within(range)? {
                keys.push(part.key(index)?);
            }
        }
        Ok(Keys::sorted(keys))
    }
}
