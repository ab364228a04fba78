//! Copying chosen rows of several segments into one array.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use geostrata_model::{ColumnId, Result, Type};

use super::chunk::{Builder, Chunk};
use super::pages::PAGE;
use super::{Segment, large};
use crate::key::gallop;
use crate::store::large_values::{LargeValue, is_stored_apart};

/// A row of one of a list of segments, or no row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pick {
    pub source: u32,
    pub row: u32,
}

impl Pick {
    pub const NONE: Self = Self { source: u32::MAX, row: 0 };

    pub fn new(source: usize, row: usize) -> Self {
        Self { source: source as u32, row: row as u32 }
    }

    pub fn is_some(self) -> bool {
        self.source != u32::MAX
    }
}

/// A block of a segment.
#[derive(Clone, Copy, Default)]
struct Place {
    index: usize,
    first_row: usize,
    rows: usize,
    offset: usize,
}

impl Place {
    fn holds(self, row: usize) -> bool {
        (self.first_row..self.first_row + self.rows).contains(&row)
    }
}

/// A cell up to this size is copied a second time sooner than its block is visited again.
const SMALL_CELL: usize = 256;
/// How many visits are warmed before they are copied.
const WARMED: usize = 64;

/// Picks that follow each other and lie in one block. Without a source, they are nulls.
struct Visit {
    source: Option<usize>,
    block: Place,
    stretches: Range<usize>,
    rows: usize,
}

/// Where picked rows lie, worked out once for all their columns.
pub(crate) struct Plan<'a> {
    /// The segments that something was picked from.
    segments: Vec<&'a Segment>,
    visits: Vec<Visit>,
    /// Consecutive rows, counted from the start of their block.
    stretches: Vec<Range<usize>>,
    rows: usize,
    /// How often the picks come back to a block after one from another segment.
    returns: usize,
    /// Where each pick is among those that are visited, if that is in another order.
    places: Option<UInt32Array>,
}

impl Segment {
    /// The block that holds `row`, searching on from block `hint` where that helps.
    fn block_of(&self, row: usize, hint: Place) -> Result<Place> {
        let entry = |index: usize| self.footer.directory + index * 12;
        let start = if hint.first_row <= row { hint.index } else { 0 };
        let after = gallop(start + 1..self.footer.blocks, |index| {
            self.pages.u32(entry(index)).map(|first| first <= row)
        })?;
        let first_row = self.pages.u32(entry(after - 1))?;
        let end =
            if after < self.footer.blocks { self.pages.u32(entry(after))? } else { self.rows() };
        let offset = self.pages.u64(entry(after - 1) + 4)? as usize;
        if !(first_row..end).contains(&row) || end > self.rows() || offset > self.footer.body {
            return Err(self.pages.damaged("a row is in no block"));
        }
        Ok(Place { index: after - 1, first_row, rows: end - first_row, offset })
    }

    /// The bytes of one column of a block.
    #[inline]
    fn chunk_of(&self, block: Place, column: usize) -> Result<Range<usize>> {
        let end = self.pages.u32(block.offset + column * 4)?;
        let start = match column {
            0 => self.layout().len() * 4,
            _ => self.pages.u32(block.offset + column * 4 - 4)?,
        };
        Ok(block.offset + start..block.offset + end)
    }
}

impl<'a> Plan<'a> {
    pub fn new(source: impl Fn(usize) -> &'a Segment, picks: &[Pick]) -> Result<Self> {
        let plan = Self::in_order(&source, picks)?;
        let has_small_cells = |it: &&Segment| it.row_bytes() <= SMALL_CELL * it.layout().len();
        if plan.returns * 8 <= picks.len().max(WARMED) || !plan.segments.iter().all(has_small_cells)
        {
            return Ok(plan);
        }
        // The segments take turns. Reading each in one go and then shuffling the cells costs less.
        let mut order = Vec::from_iter(0..picks.len());
        order.sort_by_key(|&index| picks[index].source);
        let mut places = vec![0; picks.len()];
        (0..).zip(&order).for_each(|(place, &index)| places[index] = place);
        let grouped = Vec::from_iter(order.iter().map(|&index| picks[index]));
        Ok(Self { places: Some(places.into()), ..Self::in_order(&source, &grouped)? })
    }

    fn in_order(source: &impl Fn(usize) -> &'a Segment, picks: &[Pick]) -> Result<Self> {
        let mut plan = Self {
            segments: Vec::new(),
            visits: Vec::new(),
            stretches: Vec::new(),
            rows: picks.len(),
            returns: 0,
            places: None,
        };
        // For each source: its place in `segments`, and the block last picked from.
        let mut recent: Vec<Option<(usize, Place)>> = Vec::new();
        let follows =
            |a: &Pick, b: &Pick| a.source == b.source && (!a.is_some() || a.row + 1 == b.row);
        for run in picks.chunk_by(follows) {
            if !run[0].is_some() {
                plan.add(None, Place::default(), 0..run.len());
                continue;
            }
            let (index, mut row) = (run[0].source as usize, run[0].row as usize);
            recent.resize(recent.len().max(index + 1), None);
            let (slot, block) = recent[index].get_or_insert_with(|| {
                plan.segments.push(source(index));
                (plan.segments.len() - 1, Place::default())
            });
            let end = row + run.len();
            let is_back = plan.visits.last().is_some_and(|visit| visit.source != Some(*slot));
            plan.returns += usize::from(is_back && block.holds(row));
            while row < end {
                if !block.holds(row) {
                    *block = plan.segments[*slot].block_of(row, *block)?;
                }
                let rows = row - block.first_row..block.rows.min(end - block.first_row);
                row += rows.len();
                plan.add(Some(*slot), *block, rows);
            }
        }
        for (slot, segment) in plan.segments.iter().enumerate() {
            let own = plan.visits.iter().filter(|visit| visit.source == Some(slot));
            segment.prefetch(own.map(|visit| visit.block.index))?;
        }
        Ok(plan)
    }

    #[inline]
    fn add(&mut self, source: Option<usize>, block: Place, rows: Range<usize>) {
        let next = self.stretches.len();
        match self
            .visits
            .last_mut()
            .filter(|visit| (visit.source, visit.block.index) == (source, block.index))
        {
            Some(visit) => (visit.stretches.end, visit.rows) = (next + 1, visit.rows + rows.len()),
            None => self.visits.push(Visit {
                source,
                block,
                stretches: next..next + 1,
                rows: rows.len(),
            }),
        }
        self.stretches.push(rows);
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    /// The distinct stored columns, among the picked segments, whose id is `wanted`.
    pub fn stored(&self, wanted: impl Fn(ColumnId) -> bool) -> Vec<(ColumnId, Type)> {
        let mut found = Vec::new();
        for stored in self.segments.iter().flat_map(|segment| segment.layout()) {
            if wanted(stored.0) && stored.1 != Type::Empty && !found.contains(stored) {
                found.push(*stored);
            }
        }
        found
    }

    /// Whether every picked row is known to have a value in a column, without reading it.
    pub fn is_filled(&self, column: &geostrata_model::Column) -> bool {
        self.segments.iter().all(|segment| segment.is_filled(column))
    }

    /// The cells stored under exactly this id and type; null for rows that have none.
    pub fn gather(&self, stored: (ColumnId, Type)) -> Result<ArrayRef> {
        let cells = self.gather_stored(stored)?;
        let large = self.large_values(stored)?;
        match self.segments.iter().find_map(|segment| segment.large_values.as_ref()) {
            Some(store) if !large.is_empty() => large::fill(&cells, &large, store),
            _ => Ok(cells),
        }
    }

    /// Where a stored column is in the layout of each segment.
    fn places_of(&self, stored: (ColumnId, Type)) -> Vec<Option<usize>> {
        let position =
            |segment: &&Segment| segment.layout().iter().position(|column| *column == stored);
        self.segments.iter().map(position).collect()
    }

    /// The picks, in order, whose cell in a stored column refers to a large value.
    pub fn large_values(&self, stored: (ColumnId, Type)) -> Result<Vec<(usize, LargeValue)>> {
        let mut found = Vec::new();
        if !is_stored_apart(stored.1) || !self.segments.iter().any(|it| it.has_large_values()) {
            return Ok(found);
        }
        let columns = self.places_of(stored);
        let mut visited = 0;
        for visit in &self.visits {
            for rows in &self.stretches[visit.stretches.clone()] {
                let first = visit.block.first_row + rows.start;
                if let Some(source) = visit.source {
                    let cells = self.segments[source].large_cells_of(first..first + rows.len())?;
                    let own = cells.iter().filter(|cell| Some(cell.column) == columns[source]);
                    found.extend(own.map(|cell| (visited + cell.row - first, cell.value)));
                }
                visited += rows.len();
            }
        }
        let Some(places) = &self.places else { return Ok(found) };
        let of_pick = |(pick, &place): (usize, &u32)| {
            let index = found.binary_search_by_key(&(place as usize), |&(place, _)| place).ok()?;
            Some((pick, found[index].1))
        };
        Ok(places.values().iter().enumerate().filter_map(of_pick).collect())
    }

    /// Like [`gather`](Self::gather), with an empty value in place of each large one.
    pub fn gather_stored(&self, stored: (ColumnId, Type)) -> Result<ArrayRef> {
        let columns = self.places_of(stored);
        let mut builder = Builder::new(stored.1, self.rows, self.estimate(&columns)?);
        let mut unpacked: Vec<(usize, Vec<u8>)> =
            vec![(usize::MAX, Vec::new()); self.segments.len()];
        let mut chunks = Vec::with_capacity(WARMED.min(self.visits.len()));
        for visits in self.visits.chunks(WARMED) {
            chunks.clear();
            for visit in visits {
                let stored =
                    visit.source.and_then(|source| Some((self.segments[source], columns[source]?)));
                chunks.push(
                    stored.map_or(Ok(0..0), |(segment, column)| {
                        segment.chunk_of(visit.block, column)
                    })?,
                );
            }
            if self.stretches.len() * 8 > self.rows {
                self.warm(&builder, visits, &chunks);
            }
            for (visit, bytes) in visits.iter().zip(chunks.drain(..)) {
                let Some(source) = visit.source.filter(|_| !bytes.is_empty()) else {
                    builder.push_nulls(visit.rows);
                    continue;
                };
                let Segment { pages, footer, .. } = self.segments[source];
                let chunk = if footer.compressed {
                    if unpacked[source].0 != visit.block.index {
                        unpacked[source] =
                            (visit.block.index, unpack(self.segments[source], bytes)?);
                    }
                    Chunk::Ready(pages, &unpacked[source].1)
                } else if bytes.len() <= visit.rows * PAGE {
                    // Most of its pages are needed anyway.
                    Chunk::Ready(pages, pages.get(bytes)?)
                } else {
                    Chunk::Stored(pages, bytes.start)
                };
                builder.push(chunk, visit.block.rows, &self.stretches[visit.stretches.clone()])?;
            }
        }
        let cells = builder.finish()?;
        Ok(match &self.places {
            Some(places) => arrow::compute::take(&cells, places, None)?,
            None => cells,
        })
    }

    fn warm(&self, builder: &Builder, visits: &[Visit], chunks: &[Range<usize>]) {
        let stored = visits.iter().zip(chunks).filter_map(|(visit, bytes)| {
            let segment = self.segments[visit.source?];
            let chunk =
                segment.bytes().get(bytes.clone()).filter(|_| !segment.footer.compressed)?;
            Some((chunk, visit.block.rows, &self.stretches[visit.stretches.clone()]))
        });
        let front =
            stored.clone().fold(0, |sum, (chunk, _, rows)| sum ^ builder.warm_front(chunk, rows));
        std::hint::black_box(stored.fold(front, |sum, (chunk, total, rows)| {
            sum ^ builder.warm_values(chunk, total, rows)
        }));
    }

    /// About how many bytes a column's values take, judging by the first block.
    fn estimate(&self, columns: &[Option<usize>]) -> Result<usize> {
        let stored = |visit: &Visit| Some((visit.source?, columns[visit.source?]?, visit.block));
        let Some((source, column, block)) = self.visits.iter().find_map(stored) else {
            return Ok(0);
        };
        let each = self.segments[source].chunk_of(block, column)?.len() / block.rows;
        Ok((each * self.rows * 5 / 4).min(16 << 20))
    }
}

fn unpack(segment: &Segment, bytes: Range<usize>) -> Result<Vec<u8>> {
    thread_local! {
        static CONTEXT: std::cell::RefCell<zstd::bulk::Decompressor<'static>> = Default::default();
    }
    let packed = segment.pages.get(bytes)?;
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten();
    let size = size.filter(|&size| size <= segment.footer.plain as u64);
    let plain = size.and_then(|size| {
        CONTEXT.with_borrow_mut(|context| context.decompress(packed, size as usize).ok())
    });
    plain.ok_or_else(|| segment.pages.damaged("a block cannot be decompressed"))
}
