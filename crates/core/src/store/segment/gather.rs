//! Copying chosen rows of several segments into one array.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use geostrata_model::{ColumnId, Result, Type};

use super::encoding::{Builder, Chunk};
use super::zones::Zone;
use super::{Segment, large};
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

/// A cell up to this size is copied a second time sooner than its zone is visited again.
const SMALL_CELL: usize = 256;
/// Fewer picks than this are read in their own order.
const FEW_PICKS: usize = 64;
/// Whoever picks at least this many rows of an average zone is taken to be scanning.
const SCANNED_ROWS: usize = 8;

/// Picks that follow each other and lie in one zone. Without a source, they are nulls.
struct Visit {
    source: Option<usize>,
    zone: Zone,
    stretches: Range<usize>,
    rows: usize,
}

/// Where picked rows lie, worked out once for all their columns.
pub(crate) struct Plan<'a> {
    /// The segments that something was picked from.
    segments: Vec<&'a Segment>,
    visits: Vec<Visit>,
    /// Consecutive rows, counted from the start of their zone.
    stretches: Vec<Range<usize>>,
    rows: usize,
    /// How often the picks come back to a zone after one from another segment.
    returns: usize,
    /// Where each pick is among those that are visited, if that is in another order.
    places: Option<UInt32Array>,
}

/// How many of the first picks are consecutive rows of one segment, or are all absent.
#[inline]
fn run_length(picks: &[Pick]) -> usize {
    const STEP: usize = 16;
    let Pick { source, row } = picks[0];
    let step = u32::from(picks[0].is_some());
    let differs = |at: usize, pick: &Pick| {
        (pick.source ^ source) | (pick.row ^ row.wrapping_add(at as u32 * step))
    };
    let mut length = 1;
    // A long run is compared many picks at a time, which the compiler can vectorise.
    while let Some(next) =
        picks[length..].first_chunk::<STEP>().filter(|it| differs(length, &it[0]) == 0)
        && next.iter().enumerate().fold(0, |any, (at, pick)| any | differs(length + at, pick)) == 0
    {
        length += STEP;
    }
    let rest = picks[length..].iter().enumerate();
    length + rest.take_while(|&(at, pick)| differs(length + at, pick) == 0).count()
}

impl<'a> Plan<'a> {
    pub fn new(source: impl Fn(usize) -> &'a Segment, picks: &[Pick]) -> Result<Self> {
        let plan = Self::in_order(&source, picks)?;
        let has_small_cells = |it: &&Segment| it.row_bytes() <= SMALL_CELL * it.layout().len();
        if plan.returns * 8 <= picks.len().max(FEW_PICKS)
            || !plan.segments.iter().all(has_small_cells)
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
        // For each source: its place in `segments`, and the zone last picked from.
        let mut recent: Vec<Option<(usize, Zone)>> = Vec::new();
        let mut rest = picks;
        while !rest.is_empty() {
            let run;
            (run, rest) = rest.split_at(run_length(rest));
            if !run[0].is_some() {
                plan.add(None, Zone::default(), 0..run.len());
                continue;
            }
            let (index, mut row) = (run[0].source as usize, run[0].row as usize);
            recent.resize(recent.len().max(index + 1), None);
            let (slot, zone) = recent[index].get_or_insert_with(|| {
                plan.segments.push(source(index));
                (plan.segments.len() - 1, Zone::default())
            });
            let end = row + run.len();
            let is_back = plan.visits.last().is_some_and(|visit| visit.source != Some(*slot));
            plan.returns += usize::from(is_back && zone.holds(row));
            while row < end {
                if !zone.holds(row) {
                    *zone = plan.segments[*slot].zone_of(row, *zone)?;
                }
                let rows = row - zone.first_row..zone.rows.min(end - zone.first_row);
                row += rows.len();
                plan.add(Some(*slot), *zone, rows);
            }
        }
        for (slot, segment) in plan.segments.iter().enumerate().filter(|_| !plan.is_scan()) {
            let own = plan.visits.iter().filter(|visit| visit.source == Some(slot));
            segment.fetch_zones(own.map(|visit| visit.zone.index))?;
        }
        Ok(plan)
    }

    #[inline]
    fn add(&mut self, source: Option<usize>, zone: Zone, rows: Range<usize>) {
        let next = self.stretches.len();
        match self
            .visits
            .last_mut()
            .filter(|visit| (visit.source, visit.zone.index) == (source, zone.index))
        {
            Some(visit) => (visit.stretches.end, visit.rows) = (next + 1, visit.rows + rows.len()),
            None => self.visits.push(Visit {
                source,
                zone,
                stretches: next..next + 1,
                rows: rows.len(),
            }),
        }
        self.stretches.push(rows);
    }

    /// Whether the picks lie close together. From a bucket, a scan fetches each column as it is
    /// read and with the zones ahead, and other picks fetch all columns of their zones at once.
    fn is_scan(&self) -> bool {
        self.rows >= FEW_PICKS && self.rows >= self.visits.len() * SCANNED_ROWS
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
                let first = visit.zone.first_row + rows.start;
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
        self.build(Builder::new(stored.1, self.rows, self.estimate(&columns)), &columns)
    }

    /// Like [`gather`](Self::gather), as a dictionary array; none if some values are stored apart.
    pub fn gather_dictionary(&self, stored: (ColumnId, Type)) -> Result<Option<ArrayRef>> {
        let build =
            || self.build(Builder::of_dictionary(stored.1, self.rows), &self.places_of(stored));
        self.large_values(stored)?.is_empty().then(build).transpose()
    }

    /// The picked cells of a column, given its place in the layout of each segment.
    fn build(&self, mut builder: Builder, columns: &[Option<usize>]) -> Result<ArrayRef> {
        let mut unpacked = vec![(usize::MAX, Vec::new()); self.segments.len()];
        for visit in &self.visits {
            let stored = visit.source.and_then(|source| Some((source, columns[source]?)));
            let Some((source, column)) = stored else {
                builder.push_nulls(visit.rows);
                continue;
            };
            let (segment, zone) = (self.segments[source], visit.zone);
            if self.is_scan() {
                segment.fetch_ahead(zone.index, column)?;
            }
            let bytes = segment.chunk_of(zone.index, column)?;
            if bytes.is_empty() {
                builder.push_nulls(visit.rows);
                continue;
            }
            let chunk = if segment.footer.compressed {
                if unpacked[source].0 != zone.index {
                    unpacked[source] = (zone.index, unpack(segment, bytes)?);
                }
                Chunk::unpacked(&segment.pages, &unpacked[source].1)
            } else {
                Chunk::stored(&segment.pages, bytes, visit.rows)?
            };
            let stretches = &self.stretches[visit.stretches.clone()];
            builder.push(&segment.cells(chunk, zone, column)?, stretches, visit.rows)?;
        }
        let cells = builder.finish()?;
        Ok(match &self.places {
            Some(places) => arrow::compute::take(&cells, places, None)?,
            None => cells,
        })
    }

    /// About how many bytes a column's values take.
    fn estimate(&self, columns: &[Option<usize>]) -> usize {
        let each = |(segment, column): (&&Segment, &Option<usize>)| {
            Some(segment.footer.sizes.get((*column)?)? / segment.rows())
        };
        let each = self.segments.iter().zip(columns).filter_map(each).max().unwrap_or(0);
        (each.saturating_mul(self.rows + self.rows / 8)).min(16 << 20)
    }
}

/// Decompresses a chunk of the history of format 1.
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
    plain.ok_or_else(|| segment.pages.damaged("a zone cannot be decompressed"))
}
