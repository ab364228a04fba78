//! Segments: immutable rows in key order, with their states and indexes.
//!
//! `docs/storage-format.md` gives the byte layout.

mod columns;
mod encoding;
mod fetch;
mod footer;
mod gather;
mod index;
mod large;
mod pages;
mod rtree;
mod sift;
mod verify;
mod write;
mod zones;

use std::cmp::Ordering;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use geostrata_model::{ColumnId, Result, StateId, Table, Type};

pub(crate) use self::encoding::ValueSpan;
#[cfg(fuzzing)]
pub use self::encoding::trials;
use self::footer::Footer;
pub(crate) use self::gather::{Pick, Plan};
pub(crate) use self::index::{Index, as_one_column, search_entries};
pub(crate) use self::large::LargeCell;
pub(crate) use self::pages::Bytes;
use self::pages::Pages;
pub(crate) use self::rtree::{FANOUT, Rect, Tree, union};
pub(crate) use self::write::{Block, Fate, SEGMENT_BYTES, Writer};
use super::files::Claim;
use super::format::{FORMAT, damaged, is_later_format, newer_format};
use super::large_values::{LargeValues, StagedValue};
use crate::key::{Key, gallop};

#[cfg(target_endian = "big")]
compile_error!("segments hold little-endian values that are copied as they are");

/// What a segment stores of each row, besides its key.
#[derive(Clone, Default)]
pub(crate) struct Layout {
    /// Each under the id and type that it is written with. Key columns are not among them, since
    /// the keys hold their values.
    pub columns: Vec<(ColumnId, Type)>,
    pub indexes: Vec<Index>,
}

/// How the rows of `table` are stored.
pub(crate) fn layout_of(table: &Table) -> Layout {
    let columns = table.value_columns().map(|column| (column.id, column.ty)).collect();
    Layout { columns, indexes: Index::all_of(table) }
}

/// The states that a segment's rows were written by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub first: StateId,
    pub last: StateId,
}

impl Span {
    pub fn of(state: StateId) -> Self {
        Self { first: state, last: state }
    }
}

/// The states after `after`, up to and including `upto`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub after: StateId,
    pub upto: StateId,
}

impl Interval {
    pub const ALL: Self = Self { after: StateId::EMPTY, upto: StateId(i64::MAX as u64) };

    pub fn contains(self, state: StateId) -> bool {
        self.after < state && state <= self.upto
    }

    pub fn covers(self, span: Span) -> bool {
        self.contains(span.first) && self.contains(span.last)
    }

    /// The parts of this interval that lie outside `other`.
    pub fn without(self, other: Option<Self>) -> impl Iterator<Item = Self> {
        let other = other.unwrap_or(Self { after: self.upto, upto: self.upto });
        let below = Self { after: self.after, upto: self.upto.min(other.after) };
        let above = Self { after: self.after.max(other.upto), upto: self.upto };
        [below, above].into_iter().filter(|part| part.after < part.upto)
    }
}

/// An open segment. Its rows are sorted by key, and the rows of one key newest first.
pub(crate) struct Segment {
    pub id: i64,
    /// The file's name; none for a segment that lives in the catalog.
    pub file: Option<String>,
    /// Until a state commits the segment, this holds a stand-in.
    pub span: Span,
    pub checksum: u32,
    /// Set while the file belongs to a write that has not committed.
    pub claim: Option<Claim>,
    /// The files of its large values that no state had when it was written.
    pub staged_values: Vec<Arc<StagedValue>>,
    /// Whether this process has written it, and met no malformed geometry in doing so.
    pub is_known_well_formed: bool,
    /// Where its large values are, if it has any.
    large_values: Option<Arc<LargeValues>>,
    pub first_key: Vec<u8>,
    pub last_key: Vec<u8>,
    /// The indexes that this process has built for it.
    pub built_indexes: crate::view::BuiltIndexes,
    /// The rows that are neither tombstones nor in the spatial index.
    unplaced: OnceLock<Vec<u32>>,
    footer: Footer,
    pages: Pages,
}

impl Segment {
    /// Opens stored bytes, whose footer must have the checksum that the catalog lists.
    pub fn open(
        id: i64,
        file: Option<String>,
        span: Span,
        checksum: u32,
        bytes: Bytes,
        path: PathBuf,
        large_values: &Arc<LargeValues>,
    ) -> Result<Self> {
        if let Some(&[b'G', b'S', b'G', digit @ b'0'..=b'9']) = bytes.last_chunk::<4>()
            && is_later_format((digit - b'0').into(), FORMAT)
        {
            return Err(newer_format(Some((digit - b'0').into()), &path));
        }
        let footer = match (Footer::read(&bytes, 0, checksum), &bytes) {
            (None, Bytes::Cached(copy)) => fetch::fetch_tail(copy, checksum)?,
            (footer, _) => footer,
        };
        let footer = footer
            .ok_or_else(|| damaged(&path, "a segment is cut short, or its footer is wrong"))?;
        let pages = Pages::new(bytes, footer.body, path)?;
        let (first_key, last_key, built_indexes) = Default::default();
        let mut segment = Self {
            id,
            file,
            span,
            checksum,
            claim: None,
            staged_values: Vec::new(),
            is_known_well_formed: false,
            large_values: (footer.large_cells > 0).then(|| large_values.clone()),
            first_key,
            last_key,
            built_indexes,
            unplaced: OnceLock::new(),
            footer,
            pages,
        };
        segment.first_key = segment.key(0)?.0.to_vec();
        segment.last_key = segment.key(segment.rows() - 1)?.0.to_vec();
        Ok(segment)
    }

    pub fn rows(&self) -> usize {
        self.footer.rows
    }

    pub fn bytes(&self) -> &[u8] {
        self.pages.raw()
    }

    /// About how much memory one row takes.
    pub fn row_bytes(&self) -> usize {
        self.stored_row_bytes() + self.footer.large_weight
    }

    /// The same without the values that are stored apart.
    pub fn stored_row_bytes(&self) -> usize {
        self.footer.plain / self.rows() + self.first_key.len() + 1
    }

    /// How many of its rows to decode at a time, if large values are left out.
    pub fn batch_rows(&self) -> usize {
        ((4 << 20) / self.stored_row_bytes()).clamp(1, 4096)
    }

    /// The columns that it stores.
    pub fn layout(&self) -> &[(ColumnId, Type)] {
        &self.footer.layout
    }

    /// Whether maintenance would write it in much less room: it is of format 1, or has much plain text.
    pub fn is_shrinkable(&self) -> bool {
        self.footer.chunks.is_none() || self.footer.shrinkable
    }

    /// Whether every row is known to have a value in a column.
    pub fn is_filled(&self, column: &geostrata_model::Column) -> bool {
        let mut places = self.layout().iter().enumerate();
        places.any(|(place, (id, _))| {
            column.answers_to(*id) && !self.footer.with_nulls.contains(&place)
        })
    }

    /// Whether some key has several rows.
    pub fn repeats_keys(&self) -> bool {
        self.footer.repeats
    }

    pub fn has_tombstones(&self) -> bool {
        self.footer.tombstones.is_some()
    }

    /// Whether any key could be in both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.first_key <= other.last_key && other.first_key <= self.last_key
    }

    #[inline(always)]
    pub fn key(&self, row: usize) -> Result<Key<'_>> {
        let Footer { keys, key_width, key_ends, .. } = self.footer;
        let range = match key_ends {
            None => row * key_width..(row + 1) * key_width,
            Some(ends) if row == 0 => 0..self.pages.u32(ends)?,
            Some(ends) => self.pages.u32(ends + row * 4 - 4)?..self.pages.u32(ends + row * 4)?,
        };
        self.pages.get(keys + range.start..keys + range.end).map(Key)
    }

    /// The first row from `start` on whose key is not below `key`.
    #[inline]
    pub fn seek(&self, start: usize, key: Key<'_>) -> Result<usize> {
        if key <= Key(&self.first_key) {
            return Ok(start);
        }
        if key > Key(&self.last_key) {
            return Ok(self.rows());
        }
        let below = |row| Ok(self.key(row)? < key);
        // Keys that come from this segment are found at the very next row.
        if start >= self.rows() || self.key(start)? >= key {
            return Ok(start);
        }
        let guess = self.guess(key).clamp(start, self.rows() - 1);
        match self.key(guess)?.cmp(&key) {
            Ordering::Less => return gallop(guess + 1..self.rows(), below),
            Ordering::Equal if !self.repeats_keys() => return Ok(guess),
            _ => {}
        }
        let back = gallop(0..guess - start, |back| below(guess - 1 - back).map(|below| !below))?;
        Ok(guess - back)
    }

    /// The row that a key between the first and the last would have if keys were evenly spread.
    /// For ids that is nearly right, and spares a search that misses the cache at every step.
    #[inline]
    fn guess(&self, key: Key<'_>) -> usize {
        if [key.0, &self.first_key, &self.last_key].iter().any(|key| key.len() != 8) {
            return 0;
        }
        let above_first =
            |key: Key<'_>| key.integer().abs_diff(Key(&self.first_key).integer()) as f64;
        (above_first(key) / above_first(Key(&self.last_key)) * (self.rows() - 1) as f64 + 0.5)
            as usize
    }

    #[inline]
    pub fn state(&self, row: usize) -> Result<StateId> {
        match self.footer.states {
            None => Ok(self.span.first),
            Some(states) => self.pages.u64(states + row * 8).map(StateId),
        }
    }

    #[inline]
    pub fn is_tombstone(&self, row: usize) -> Result<bool> {
        let Some(bits) = self.footer.tombstones else { return Ok(false) };
        Ok(self.pages.array::<1>(bits + row / 8)?[0] >> (row % 8) & 1 == 1)
    }

    /// The rows written in `interval`, in order; `None` for all of them.
    pub fn written_in(&self, interval: Interval) -> Result<Option<Vec<u32>>> {
        if interval.covers(self.span) {
            return Ok(None);
        }
        let Some(states) = self.footer.states else { return Ok(Some(Vec::new())) };
        let row = |index: usize| self.pages.u32(states + self.rows() * 8 + index * 4);
        let upto = |state| {
            gallop(0..self.rows(), |index| row(index).and_then(|row| Ok(self.state(row)? <= state)))
        };
        let indices: Range<usize> = upto(interval.after)?..upto(interval.upto)?;
        let mut rows = indices.map(|index| Ok(row(index)? as u32)).collect::<Result<Vec<_>>>()?;
        rows.sort_unstable();
        Ok(Some(rows))
    }

    pub fn tree(&self) -> Tree<'_> {
        Tree::new(&self.pages, self.footer.tree, self.footer.leaves)
    }

    /// The rows, in order, with a geometry whose bounds may meet `window`.
    pub fn near(&self, window: Rect) -> Result<Vec<u32>> {
        let mut rows = Vec::new();
        self.each_near(window, |row, _| {
            rows.push(row);
            true
        })?;
        rows.sort_unstable();
        Ok(rows)
    }

    /// Visits the rows whose bounds meet `window`, in no order, until `visit` returns false.
    pub fn each_near(&self, window: Rect, visit: impl FnMut(u32, Rect) -> bool) -> Result<()> {
        self.tree().search(window, visit)
    }

    /// The bounds of all its shapes.
    pub fn bounds(&self) -> Result<Option<Rect>> {
        self.tree().bounds()
    }

    /// At least the rows, in order, that have no shape in a geometry column; `None` for all rows.
    pub fn shapeless(&self, column: &geostrata_model::Column) -> Result<Option<&[u32]>> {
        if self.is_filled(column) {
            return Ok(Some(&[]));
        }
        // The index covers every geometry column, so it cannot tell of one among several.
        if self.layout().iter().any(|&(id, ty)| ty == Type::Geometry && !column.answers_to(id)) {
            return Ok(None);
        }
        if let Some(rows) = self.unplaced.get() {
            return Ok(Some(rows));
        }
        let mut rows = Vec::new();
        for (row, centre) in self.centres()?.into_iter().enumerate() {
            if centre[0].is_nan() && !self.is_tombstone(row)? {
                rows.push(row as u32);
            }
        }
        Ok(Some(self.unplaced.get_or_init(|| rows)))
    }

    /// Where each row lies; NaN for one without a shape.
    pub fn centres(&self) -> Result<Vec<[f32; 2]>> {
        rtree::centres(&self.pages, self.footer.tree, self.footer.leaves, self.rows())
    }
}
