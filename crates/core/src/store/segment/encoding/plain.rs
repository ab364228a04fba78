//! Cells as they are: in format 1 all of them, and since then those that no encoding shrinks.

use std::ops::Range;

use arrow::array::ArrayData;
use arrow::buffer::BooleanBuffer;
use geostrata_model::Result;

use super::chunk::Chunk;
use super::{Builder, Encoding, width};

/// Appends the cells of some rows: those of a fixed width as in Arrow, and others after their ends.
pub(super) fn write(data: &ArrayData, rows: Range<usize>, out: &mut Vec<u8>) -> Encoding {
    let (start, end) = (data.offset() + rows.start, data.offset() + rows.end);
    match width(data.data_type()) {
        Some(1) => {
            let bits = BooleanBuffer::new(data.buffers()[0].clone(), start, rows.len());
            out.extend(bits.iter().map(u8::from));
        }
        Some(width) => out.extend_from_slice(&data.buffers()[0][start * width..end * width]),
        None => {
            let offsets = data.buffer::<i32>(0);
            let (first, last) = (offsets[rows.start], offsets[rows.end]);
            let ends = offsets[rows.start + 1..=rows.end].iter().map(|end| end - first);
            let is_wide = last - first > i32::from(u16::MAX);
            if is_wide {
                out.extend(ends.flat_map(i32::to_le_bytes));
            } else {
                out.extend(ends.flat_map(|end| (end as u16).to_le_bytes()));
            }
            out.extend_from_slice(&data.buffers()[1][first as usize..last as usize]);
            if is_wide {
                return Encoding::PlainWide;
            }
        }
    }
    Encoding::Plain
}

#[inline]
pub(super) fn offset<const N: usize>(end: &[u8; N]) -> usize {
    let mut bytes = [0; 4];
    bytes[..N].copy_from_slice(end);
    u32::from_le_bytes(bytes) as usize
}

/// Where some rows' values lie among all of a chunk's, given the end of each.
#[inline]
pub(super) fn bytes_of<const N: usize>(ends: &[[u8; N]], rows: &Range<usize>) -> Range<usize> {
    rows.start.checked_sub(1).map_or(0, |before| offset(&ends[before]))..offset(&ends[rows.end - 1])
}

impl Builder {
    pub(super) fn push_fixed(
        &mut self,
        chunk: Chunk<'_>,
        width: usize,
        stretches: &[Range<usize>],
    ) -> Result<()> {
        for rows in stretches {
            let values = chunk.get(rows.start * width..rows.end * width)?;
            // Copies of a known size need no call.
            match values.len() {
                4 => self.fixed.extend_from_slice(&values[..4]),
                8 => self.fixed.extend_from_slice(&values[..8]),
                _ => self.fixed.extend_from_slice(values),
            }
        }
        Ok(())
    }

    /// Appends strings from a chunk of `total`, whose ends have `N` bytes each.
    pub(super) fn push_plain_strings<const N: usize>(
        &mut self,
        chunk: Chunk<'_>,
        total: usize,
        stretches: &[Range<usize>],
    ) -> Result<()> {
        let ends = chunk.get(0..total * N)?.as_chunks::<N>().0;
        let values = chunk.after(total * N)?;
        let ranges = &mut self.gathered.ranges;
        ranges.clear();
        ranges.extend(stretches.iter().map(|rows| bytes_of(ends, rows)));
        values.warm(ranges);
        for (rows, bytes) in stretches.iter().zip(ranges) {
            let shift = self.bytes.len().wrapping_sub(bytes.start);
            let ends = ends[rows.clone()].iter();
            self.offsets.extend(ends.map(|end| offset(end).wrapping_add(shift) as i32));
            self.bytes.extend_from_slice(values.get(bytes.clone())?);
        }
        Ok(())
    }
}
