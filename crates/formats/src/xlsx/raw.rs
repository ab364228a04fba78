//! Reading a sheet as bare cells, with no header and no types.

use std::ops::Range;

use geostrata_model::{Position, Result};

use super::Workbook;
use super::cell::Kind;
use super::sheet::{Run, Sheet};
use crate::package::{RawBatch, RawBatches, RawRows};
use crate::{Framing, Loss};

pub(crate) struct RawSheet {
    sheet: Sheet,
    runs: Vec<Range<usize>>,
    expected: usize,
}

impl RawSheet {
    pub(crate) fn open(
        workbook: &Workbook,
        name: &str,
        (expected, framing): (usize, &Framing),
    ) -> Result<Self> {
        let sheet = workbook.sheet(name, (false, Loss::Refuse), framing)?;
        Ok(Self { runs: sheet.runs(0), sheet, expected })
    }

    fn batch(&self, rows: Range<usize>) -> RawBatch {
        let (run, mut batch) = (Run::new(&self.sheet, rows), RawBatch::default());
        for (index, row) in run.rows.iter().enumerate() {
            let cells = self.sheet.cells(row);
            let errors = cells.iter().filter(|cell| cell.kind == Kind::Error);
            batch.errors.extend(errors.map(|cell| (index, usize::from(cell.column))));
            batch.numbers.push(row.number);
            batch.widths.push(
                cells.last().map_or(0, |cell| usize::from(cell.column) + 1).max(self.expected),
            );
        }
        let column = |index| run.column(index).map(|cell| Some(self.sheet.text(cell?))).collect();
        batch.columns = (0..batch.widths.iter().copied().max().unwrap_or(0)).map(column).collect();
        batch
    }
}

impl RawRows for RawSheet {
    fn parts(&self) -> usize {
        self.runs.len()
    }

    fn read(&self, part: usize) -> RawBatches<'_> {
        Box::new(self.runs.get(part).into_iter().map(|rows| Ok(self.batch(rows.clone()))))
    }

    fn estimated_rows(&self) -> u64 {
        self.sheet.rows.len() as u64
    }

    fn separator(&self) -> Option<u8> {
        None
    }

    fn position(&self, number: u64) -> Position {
        Position::Row(number)
    }
}
