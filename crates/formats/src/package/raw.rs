//! The cells of a part as bare text.

use arrow::array::{Array, StringArray};
use geostrata_model::{Position, Result};

/// The batches of one stretch of rows, in order. None is empty, and an error is the last item.
pub type RawBatches<'a> = Box<dyn Iterator<Item = Result<RawBatch>> + 'a>;

/// Every row that is not blank, headers and titles too, in stretches that can be read on any
/// thread and more than once.
pub trait RawRows: Send + Sync {
    /// How many stretches there are. One may turn out to be empty.
    fn parts(&self) -> usize;

    /// Reads one stretch.
    fn read(&self, part: usize) -> RawBatches<'_>;

    /// About how many rows there are, for progress and planning only.
    fn estimated_rows(&self) -> u64;

    /// The separator of a text file, for [`Habits::of`](crate::spelling::Habits::of).
    fn separator(&self) -> Option<u8>;

    /// One of [`RawBatch::numbers`] as a line or a row.
    fn position(&self, number: u64) -> Position;
}

/// A few thousand rows of text.
#[derive(Clone, Debug, Default)]
pub struct RawBatch {
    /// As many as were expected, or as the widest row has if that is more. A cell that is empty,
    /// even in quotes, or that its row lacks is null. Spaces are kept.
    pub columns: Vec<StringArray>,
    /// The line on which each row starts, or its row in the sheet, counted from 1.
    pub numbers: Vec<u64>,
    /// How many cells each row has, empty ones too. A sheet's rows are never short.
    pub widths: Vec<usize>,
    /// The row and column, as indices, of each cell of a sheet that shows an error in place of a
    /// value. Its text is what it shows, such as `#DIV/0!`.
    pub errors: Vec<(usize, usize)>,
}

impl RawBatch {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    /// The cells of the row with this index, which must be below [`len`](Self::len).
    pub fn row(&self, row: usize) -> Vec<&str> {
        let columns = self.columns[..self.widths[row]].iter();
        columns.map(|column| if column.is_null(row) { "" } else { column.value(row) }).collect()
    }
}
