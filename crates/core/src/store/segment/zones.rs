//! Zones: the stretches of a segment's rows in which each column is stored as one chunk.
//!
//! Format 1 calls them blocks, and stores the chunks of each together. Since format 2 the chunks of
//! each column lie together instead, and a list gives their places and their least and greatest values.

use std::ops::Range;

use geostrata_model::{Column, Result};

use super::Segment;
use super::encoding::{Cells, Chunk, EVERYTHING, ValueSpan};
use crate::key::gallop;

/// The most rows in a zone.
pub(super) const ZONE_ROWS: usize = 1024;

#[derive(Clone, Copy, Default)]
pub(super) struct Zone {
    pub index: usize,
    pub first_row: usize,
    pub rows: usize,
}

impl Zone {
    pub fn holds(self, row: usize) -> bool {
        (self.first_row..self.first_row + self.rows).contains(&row)
    }
}

impl Segment {
    /// The zone that holds `row`, searching on from the zone `hint` where that helps.
    pub(super) fn zone_of(&self, row: usize, hint: Zone) -> Result<Zone> {
        let footer = &self.footer;
        let first_row = |index| self.pages.u32(footer.directory + index * footer.zone_bytes());
        let start = if hint.first_row <= row { hint.index } else { 0 };
        let start = start.max(row / ZONE_ROWS).min(footer.zones - 1);
        let after =
            gallop(start + 1..footer.zones, |index| first_row(index).map(|first| first <= row))?;
        let end = if after < footer.zones { first_row(after)? } else { self.rows() };
        let rows = first_row(after - 1)?..end;
        if !rows.contains(&row) || end > self.rows() || rows.len() > ZONE_ROWS {
            return Err(self.pages.damaged("a row is in no zone"));
        }
        Ok(Zone { index: after - 1, first_row: rows.start, rows: rows.len() })
    }

    /// In format 1, where the block of a zone starts. The directory follows the last.
    pub(super) fn block_start(&self, zone: usize) -> Result<usize> {
        if zone >= self.footer.zones {
            return Ok(self.footer.directory);
        }
        let start = self.pages.u64(self.footer.directory + zone * 12 + 4)?;
        Ok(start.min(self.footer.body as u64) as usize)
    }

    /// Where the list of chunks has a column of a zone; none in format 1.
    #[inline]
    fn entry_of(&self, zone: usize, column: usize) -> Option<usize> {
        let footer = &self.footer;
        footer.chunks.map(|list| list + (column * footer.zones + zone) * footer.chunk_bytes())
    }

    /// The bytes of one column of a zone. There are none if all its cells are null.
    #[inline]
    pub(super) fn chunk_of(&self, zone: usize, column: usize) -> Result<Range<usize>> {
        if let Some(entry) = self.entry_of(zone, column) {
            let start = self.pages.u64(entry)?.min(self.footer.body as u64) as usize;
            return Ok(start..start + self.pages.u32(entry + 8)?);
        }
        let block = self.block_start(zone)?;
        let start = match column {
            0 => self.layout().len() * 4,
            _ => self.pages.u32(block + column * 4 - 4)?,
        };
        Ok(block + start..block + self.pages.u32(block + column * 4)?)
    }

    /// The ordinals of the least and the greatest value in one column of a zone.
    pub(super) fn ordinals_of(&self, zone: usize, column: usize) -> Result<[i64; 2]> {
        let Some(entry) = self.entry_of(zone, column).filter(|_| self.footer.zones > 1) else {
            return Ok(EVERYTHING);
        };
        Ok([self.pages.u64(entry + 12)? as i64, self.pages.u64(entry + 20)? as i64])
    }

    #[inline]
    pub(super) fn cells<'a>(
        &'a self,
        chunk: Chunk<'a>,
        zone: Zone,
        column: usize,
    ) -> Result<Cells<'a>> {
        Cells::parse(chunk, zone.rows, (&self.pages, self.footer.symbols.get(&column).copied()))
    }

    /// Whether the first zone stores a column as a dictionary.
    pub fn has_dictionary(&self, column: &Column) -> Result<bool> {
        let place = self.layout().iter().position(|&(id, _)| column.answers_to(id));
        let Some(place) = place.filter(|_| self.footer.chunks.is_some()) else { return Ok(false) };
        let (zone, bytes) = (self.zone_of(0, Zone::default())?, self.chunk_of(0, place)?);
        Ok(!bytes.is_empty()
            && self.cells(Chunk::stored(&self.pages, bytes, 0)?, zone, place)?.is_dictionary())
    }

    /// Checks that no zone has a value outside the least and the greatest that are listed for it.
    pub(super) fn check_zone(
        &self,
        zone: Zone,
        column: usize,
        cells: &arrow::array::ArrayRef,
    ) -> Result<()> {
        let listed = self.ordinals_of(zone.index, column)?;
        if listed != EVERYTHING && ValueSpan::of(cells).is_some_and(|span| !span.is_within(listed))
        {
            return Err(self.pages.damaged("a zone has a value outside its bounds"));
        }
        Ok(())
    }
}
