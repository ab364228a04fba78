//! The cells of a segment whose values are [stored apart](crate::store::large_values).
//!
//! In its chunk such a cell is an empty value. A section of the segment lists these cells, so the
//! encodings know nothing of them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, StringArray};
use geostrata_model::{Error, ErrorKind, Result};

use super::{SEGMENT_BYTES, Segment};
use crate::key::gallop;
use crate::store::large_values::{Fingerprint, LARGE_BYTES, LargeValue, LargeValues};

/// The bytes of one entry of the section.
pub(super) const ENTRY_BYTES: usize = 32;

/// A cell that refers to a large value. They sort in the order of the section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LargeCell {
    pub row: usize,
    /// The column's place in the layout.
    pub column: usize,
    pub value: LargeValue,
}

impl LargeCell {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let LargeValue { writer, id, fingerprint } = self.value;
        let numbers =
            [self.row as u32, self.column as u32, fingerprint.bytes, fingerprint.checksum];
        out.extend(numbers.into_iter().flat_map(u32::to_le_bytes));
        out.extend([writer, id].into_iter().flat_map(u64::to_le_bytes));
    }
}

/// What the large values add to the size that a row is taken to have, given their cells in order.
///
/// That size decides how many rows are read at once. The average will do while all the values fit
/// in memory together. Beyond that, a batch of only the largest rows has to fit.
pub(super) fn weight(cells: &[LargeCell], rows: usize) -> usize {
    let of_row =
        |cells: &[LargeCell]| cells.iter().map(|it| it.value.bytes() as usize).sum::<usize>();
    let total = of_row(cells);
    let largest = cells.chunk_by(|a, b| a.row == b.row).map(of_row).max().unwrap_or(0);
    (total / rows).max(if total > SEGMENT_BYTES { largest / 32 } else { 0 })
}

impl Segment {
    pub fn has_large_values(&self) -> bool {
        self.footer.large_cells > 0
    }

    /// All its cells that refer to large values.
    pub fn large_cells(&self) -> Result<Vec<LargeCell>> {
        self.large_cells_of(0..self.rows())
    }

    pub(super) fn large_cells_of(&self, rows: Range<usize>) -> Result<Vec<LargeCell>> {
        let (pages, count) = (&self.pages, self.footer.large_cells);
        let offset = |index: usize| self.footer.large + index * ENTRY_BYTES;
        let first_from = |start, row| {
            gallop(start..count, |index| pages.u32(offset(index)).map(|found| found < row))
        };
        let read = |at: usize| {
            let fingerprint = Fingerprint {
                bytes: pages.u32(at + 8)? as u32,
                checksum: pages.u32(at + 12)? as u32,
            };
            let value =
                LargeValue { writer: pages.u64(at + 16)?, id: pages.u64(at + 24)?, fingerprint };
            let cell = LargeCell { row: pages.u32(at)?, column: pages.u32(at + 4)?, value };
            match rows.contains(&cell.row) {
                true => Ok(cell),
                false => Err(pages.damaged("its large values are out of order")),
            }
        };
        let start = first_from(0, rows.start)?;
        (start..first_from(start, rows.end)?).map(offset).map(read).collect()
    }
}

/// Text or binary, as binary.
fn bytes_of(array: &ArrayRef) -> BinaryArray {
    match array.as_string_opt::<i32>() {
        Some(text) => text.clone().into(),
        None => array.as_binary().clone(),
    }
}

/// The rows of a text or binary array that hold large values, each with its bytes.
pub(super) fn find(array: &ArrayRef) -> Vec<(usize, arrow::buffer::Buffer)> {
    let cells = bytes_of(array);
    let rows = cells.offsets().lengths().enumerate();
    let large = rows.filter(|&(row, length)| length >= LARGE_BYTES && cells.is_valid(row));
    let start = |row: usize| cells.offsets()[row] as usize;
    large.map(|(row, length)| (row, cells.values().slice_with_length(start(row), length))).collect()
}

/// A text or binary array with other bytes in some rows, which are given in order.
pub(super) fn replace(
    array: &ArrayRef,
    rows: impl Iterator<Item = (usize, Result<Vec<u8>>)>,
) -> Result<ArrayRef> {
    let (mut rows, mut cells) = (rows.peekable(), BinaryBuilder::new());
    for (row, cell) in bytes_of(array).iter().enumerate() {
        let other = rows.next_if(|(at, _)| *at == row).map(|(_, bytes)| bytes).transpose()?;
        let cell = other.as_deref().or(cell);
        if i32::try_from(cells.values_slice().len() + cell.map_or(0, <[u8]>::len)).is_err() {
            return Err(Error::invalid("one batch of a column holds more than 2 GB"));
        }
        cells.append_option(cell);
    }
    if array.as_string_opt::<i32>().is_none() {
        return Ok(Arc::new(cells.finish()));
    }
    let damaged =
        |cause| Error::new(ErrorKind::Damaged, "stored text cannot be read").because(cause);
    Ok(Arc::new(StringArray::try_from_binary(cells.finish()).map_err(damaged)?))
}

/// Puts large values into the rows of an array that refer to them.
pub(super) fn fill(
    array: &ArrayRef,
    cells: &[(usize, LargeValue)],
    store: &LargeValues,
) -> Result<ArrayRef> {
    store.prefetch(cells.iter().map(|&(_, value)| value))?;
    replace(array, cells.iter().map(|&(row, value)| (row, store.get(value))))
}
