//! Copying chosen rows of several segments into one array.

use std::ops::Range;

use arrow::array::ArrayRef;
use geostrata_model::{ColumnId, Result, Type};

use super::Segment;
use super::chunk::{Builder, Chunk};
use crate::key::gallop;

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

/// Consecutive rows of one block. Without a source, that many nulls.
struct Stretch {
    source: Option<usize>,
    block: Place,
    rows: Range<usize>,
}

/// Where picked rows lie, worked out once for all their columns.
pub(crate) struct Plan<'a> {
    /// The segments that something was picked from.
    segments: Vec<&'a Segment>,
    stretches: Vec<Stretch>,
    rows: usize,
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
        if !(first_row..end).contains(&row) {
            return Err(self.pages.damaged("a row is in no block"));
        }
        let offset = self.pages.u64(entry(after - 1) + 4)? as usize;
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
        let mut plan = Self { segments: Vec::new(), stretches: Vec::new(), rows: picks.len() };
        // For each source: its place in `segments`, and the block last picked from.
        let mut recent: Vec<Option<(usize, Place)>> = Vec::new();
        let follows =
            |a: &Pick, b: &Pick| a.source == b.source && (!a.is_some() || a.row + 1 == b.row);
        for run in picks.chunk_by(follows) {
            if !run[0].is_some() {
                plan.stretches.push(Stretch {
                    source: None,
                    block: Place::default(),
                    rows: 0..run.len(),
                });
                continue;
            }
            let (index, mut row) = (run[0].source as usize, run[0].row as usize);
            recent.resize(recent.len().max(index + 1), None);
            let (slot, block) = recent[index].get_or_insert_with(|| {
                plan.segments.push(source(index));
                (plan.segments.len() - 1, Place::default())
            });
            let end = row + run.len();
            while row < end {
                if !(block.first_row..block.first_row + block.rows).contains(&row) {
                    *block = plan.segments[*slot].block_of(row, *block)?;
                }
                let rows = row - block.first_row..block.rows.min(end - block.first_row);
                row += rows.len();
                plan.stretches.push(Stretch { source: Some(*slot), block: *block, rows });
            }
        }
        Ok(plan)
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

    /// The cells stored under exactly this id and type; null for rows that have none.
    pub fn gather(&self, stored: (ColumnId, Type)) -> Result<ArrayRef> {
        let position =
            |segment: &&Segment| segment.layout().iter().position(|column| *column == stored);
        let columns: Vec<Option<usize>> = self.segments.iter().map(position).collect();
        let mut builder = Builder::new(stored.1, self.rows, self.estimate(&columns)?);
        let mut unpacked: Vec<(usize, Vec<u8>)> =
            vec![(usize::MAX, Vec::new()); self.segments.len()];
        for Stretch { source, block, rows } in &self.stretches {
            let Some((source, column)) = source.and_then(|source| Some((source, columns[source]?)))
            else {
                builder.push_nulls(rows.len());
                continue;
            };
            let segment = self.segments[source];
            let bytes = segment.chunk_of(*block, column)?;
            let chunk = if bytes.is_empty() {
                builder.push_nulls(rows.len());
                continue;
            } else if segment.footer.compressed {
                if unpacked[source].0 != block.index {
                    unpacked[source] = (block.index, unpack(segment, bytes)?);
                }
                Chunk::Unpacked(&segment.pages, &unpacked[source].1)
            } else {
                Chunk::Stored(&segment.pages, bytes.start)
            };
            builder.push(chunk, block.rows, rows.clone())?;
        }
        builder.finish()
    }

    /// About how many bytes a column's values take, judging by the first block.
    fn estimate(&self, columns: &[Option<usize>]) -> Result<usize> {
        let stored =
            |stretch: &Stretch| Some((stretch.source?, columns[stretch.source?]?, stretch.block));
        let Some((source, column, block)) = self.stretches.iter().find_map(stored) else {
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
