//! The cells of a sheet, held in memory without the gaps between them.

use std::io::{Read, Seek};
use std::ops::Range;

use calamine::{DataRef, Xlsx, XlsxError};
use geostrata_model::{Error, Position, Result};
use rust_xlsxwriter::utility::column_number_to_name;

use super::cell::{self, Kind, Look};
use crate::Loss;
use crate::guard::guard;
use crate::text::{BATCH_BYTES, Entry, Grid, MAX_COLUMNS, batch_rows};

/// The most that the rows in use times the columns may come to.
const MAX_AREA: usize = 200_000_000;
/// The most text in one sheet. A shared string counts each time that it is used.
const MAX_TEXT_BYTES: usize = 1 << 30;

pub(super) struct Cell {
    pub(super) column: u16,
    pub(super) kind: Kind,
    text: Range<u32>,
}

pub(super) struct Row {
    /// Counted from 1.
    pub(super) number: u64,
    cells: Range<usize>,
}

#[derive(Default)]
pub(super) struct Sheet {
    text: String,
    cells: Vec<Cell>,
    /// Those that are not blank.
    pub(super) rows: Vec<Row>,
    /// The columns up to the last that is in use.
    pub(super) width: usize,
}

impl Sheet {
    /// Reads a sheet. In one that is `ours`, empty text and rows of spaces are values.
    pub(super) fn read(
        book: &mut Xlsx<impl Read + Seek>,
        name: &str,
        is_ours: bool,
        loss: Loss,
    ) -> Result<Self> {
        let (mut sheet, is_1904, mut has_gaps) = (Self::default(), book.has_1904_epoch(), false);
        let mut reader = parse(|| book.worksheet_cells_reader(name))?;
        let formats = reader.styles().iter().map(|style| style.number_format.as_ref());
        let looks: Vec<Look> = formats
            .map(|format| Look::of(format.map_or("", |format| &format.format_code)))
            .collect();
        while let Some((cell, style)) = parse(|| reader.next_cell_with_style_id())? {
            let (look, start) = (looks.get(style).copied().unwrap_or_default(), sheet.text.len());
            let kind = cell::write(cell.get_value(), look, is_1904, &mut sheet.text);
            has_gaps |= matches!(cell.get_value(), DataRef::Empty);
            if let Some(kind) = kind.or((is_ours && look.is_empty_text).then_some(Kind::Text)) {
                sheet.add(cell.get_position(), kind, start)?;
            }
        }
        drop(reader);
        if has_gaps && loss == Loss::Refuse {
            refuse_uncalculated(book, name)?;
        }
        if !is_ours {
            let mut rows = std::mem::take(&mut sheet.rows);
            rows.retain(|row| {
                sheet.cells(row).iter().any(|cell| !sheet.text(cell).trim_ascii().is_empty())
            });
            sheet.rows = rows;
        }
        Ok(sheet)
    }

    /// Adds the cell whose text begins at `start`.
    fn add(&mut self, place: (u32, u32), kind: Kind, start: usize) -> Result<()> {
        let (number, column) = (u64::from(place.0) + 1, place.1 as usize);
        let last = self.rows.last().zip(self.cells.last());
        if last
            .is_some_and(|(row, cell)| (row.number, usize::from(cell.column)) >= (number, column))
        {
            let error = Error::invalid("the sheet's cells are out of order");
            return Err(at_cell(error.with_hint("open the workbook and save it again"), place));
        }
        if self.rows.last().is_none_or(|row| row.number != number) {
            self.rows.push(Row { number, cells: self.cells.len()..self.cells.len() });
        }
        self.width = self.width.max(column + 1);
        let excess = if self.width > MAX_COLUMNS {
            format!("{MAX_COLUMNS} columns")
        } else if self.rows.len().saturating_mul(self.width) > MAX_AREA {
            format!("{MAX_AREA} cells, counting the empty ones in its rows")
        } else if self.text.len() > MAX_TEXT_BYTES {
            "1 GiB of text".to_owned()
        } else {
            self.cells.push(Cell {
                column: column as u16,
                kind,
                text: start as u32..self.text.len() as u32,
            });
            self.rows.iter_mut().rev().take(1).for_each(|row| row.cells.end += 1);
            return Ok(());
        };
        let error = Error::invalid(format!("the sheet has more than {excess}"))
            .with_hint("clear any stray cells far from the table, or split the sheet");
        Err(at_cell(error, place))
    }

    pub(super) fn cells(&self, row: &Row) -> &[Cell] {
        &self.cells[row.cells.clone()]
    }

    pub(super) fn text(&self, cell: &Cell) -> &str {
        &self.text[cell.text.start as usize..cell.text.end as usize]
    }

    /// The rows from the one with this index on, cut into runs that each make a batch.
    pub(super) fn runs(&self, mut start: usize) -> Vec<Range<usize>> {
        let (mut runs, most) = (Vec::new(), batch_rows(self.width));
        let offset = |row: &Row| self.cells[row.cells.start].text.start as usize;
        while let rows @ [first, ..] = &self.rows[start..] {
            let rows = &rows[..rows.len().min(most)];
            let end = start + rows.partition_point(|row| offset(row) - offset(first) < BATCH_BYTES);
            runs.push(start..end);
            start = end;
        }
        runs
    }
}

/// Some of a sheet's rows.
pub(super) struct Run<'a> {
    pub(super) sheet: &'a Sheet,
    pub(super) rows: &'a [Row],
}

impl<'a> Run<'a> {
    pub(super) fn new(sheet: &'a Sheet, rows: Range<usize>) -> Self {
        Self { sheet, rows: &sheet.rows[rows] }
    }

    /// The cells of one column, a row at a time.
    pub(super) fn column(&self, index: usize) -> impl Iterator<Item = Option<&'a Cell>> {
        self.rows.iter().map(move |row| {
            let (cells, column) = (self.sheet.cells(row), |cell: &Cell| usize::from(cell.column));
            cells
                .get(index)
                .filter(|cell| column(cell) == index)
                .or_else(|| cells.binary_search_by_key(&index, column).ok().map(|at| &cells[at]))
        })
    }
}

impl Grid for Run<'_> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn entries(&self, index: usize) -> impl Iterator<Item = Entry<'_>> {
        self.column(index).map(|cell| match cell.map(|cell| (cell.kind, self.sheet.text(cell))) {
            None => Entry::Null,
            Some((Kind::Text, text)) => Entry::Written(text.into()),
            Some((Kind::Error, shown)) => Entry::Failed(shown),
            Some((_, text)) => Entry::Typed(text),
        })
    }
}

/// Libraries write formulas without results, and those cells would pass for empty ones.
fn refuse_uncalculated(book: &mut Xlsx<impl Read + Seek>, name: &str) -> Result<()> {
    let mut reader = parse(|| book.worksheet_cells_reader(name))?;
    while let Some(cell) = parse(|| reader.next_cell_with_formula_metadata())? {
        if cell.formula.is_some() && matches!(cell.value, DataRef::Empty) {
            let error = Error::refused("the cell has a formula that was never calculated")
                .with_hint("open the workbook in a spreadsheet program and save it");
            return Err(at_cell(error, cell.pos));
        }
    }
    Ok(())
}

fn at_cell(error: Error, (row, column): (u32, u32)) -> Error {
    let letters = column_number_to_name(column.min(16_383) as u16);
    error.at(Position::Row(u64::from(row) + 1)).in_column(&letters)
}

/// Runs a step of the parser.
pub(super) fn parse<T>(step: impl FnOnce() -> Result<T, XlsxError>) -> Result<T> {
    guard(step).map_err(|cause| {
        Error::invalid("it is damaged, or is not an Excel workbook")
            .with_hint("save it again as .xlsx")
            .because(cause)
    })
}
