//! The cells of a sheet, held in memory without the gaps between them.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek};
use std::ops::Range;

use calamine::{DataRef, Dimensions, Xlsx};
use geostrata_model::{Error, Position, Result};
use rust_xlsxwriter::utility::column_number_to_name;

use super::cell::{self, Kind};
use super::look::NumberFormat;
use super::marks::{Marks, STRUCK_OUT};
use super::mixed;
use crate::guard::guard;
use crate::text::{BATCH_BYTES, Entry, Grid, MAX_COLUMNS, batch_rows, no_header_at};
use crate::{Framing, Loss};

/// The most that the rows in use times the columns may come to.
pub(super) const MAX_AREA: usize = 200_000_000;
/// The most text in one sheet. A shared string counts each time that it is used.
const MAX_TEXT_BYTES: usize = 1 << 30;

pub(super) struct Cell {
    pub(super) column: u16,
    pub(super) kind: Kind,
    /// For a number, 1 more than the index of its unit among the sheet's, or 0 if it has none.
    pub(super) unit: u8,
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
    /// The units that number formats show.
    units: Vec<String>,
    /// The first cell that may not mean what it holds, and why.
    doubt: Option<((u32, u32), String)>,
}

impl Sheet {
    /// Reads a sheet. In one that is `ours`, empty text and spaces are values.
    pub(super) fn read(
        book: &mut Xlsx<impl Read + Seek>,
        (name, marks): (&str, &Marks),
        (is_ours, loss): (bool, Loss),
        framing: &Framing,
    ) -> Result<Self> {
        let (mut sheet, is_1904, mut has_gaps) = (Self::default(), book.has_1904_epoch(), false);
        let mut reader = parse(|| book.worksheet_cells_reader(name))?;
        let codes = reader.styles().iter().map(|style| style.number_format.as_ref());
        let formats = Vec::from_iter(
            codes.map(|format| NumberFormat::of(format.map_or("", |it| &it.format_code))),
        );
        let fonts = reader.styles().iter().map(|style| style.font.as_ref());
        let struck = Vec::from_iter(fonts.map(|font| font.is_some_and(|it| it.strikethrough)));
        let general = NumberFormat::of("");
        while let Some((cell, style)) = parse(|| reader.next_cell_with_style_id())? {
            has_gaps |= matches!(cell.get_value(), DataRef::Empty);
            let shown = (cell.get_value(), formats.get(style).unwrap_or(&general));
            let place = cell.get_position();
            if let Some(kind) = sheet.take(place, shown, (is_1904, is_ours), framing)? {
                let struck = (struck.get(style) == Some(&true)).then_some(STRUCK_OUT);
                sheet.suspect(place, struck.or_else(|| marks.doubt(place, kind)));
            }
        }
        drop(reader);
        let sheet = sheet.finish(&marks.merged, loss, framing)?;
        if has_gaps && loss == Loss::Refuse {
            let last = sheet
                .rows
                .last()
                .filter(|_| framing.footer > Some(0))
                .map_or(u64::MAX, |row| row.number);
            refuse_uncalculated(book, name, |place| {
                is_framed(place, framing) && u64::from(place.0) < last
            })?;
        }
        Ok(sheet)
    }

    /// Adds a cell and returns its kind, unless it is blank or lies outside the table.
    pub(super) fn take(
        &mut self,
        place: (u32, u32),
        (value, format): (&DataRef<'_>, &NumberFormat),
        (is_1904, is_ours): (bool, bool),
        framing: &Framing,
    ) -> Result<Option<Kind>> {
        if !is_framed(place, framing) {
            return Ok(None);
        }
        let start = self.text.len();
        let kind = cell::write(value, format, is_1904, &mut self.text);
        if !is_ours && self.text[start..].trim_ascii().is_empty() {
            self.text.truncate(start);
            return Ok(None);
        }
        let Some(kind) = kind.or(format.is_empty_text.then_some(Kind::Text)) else {
            return Ok(None);
        };
        let unit = match (kind, value) {
            (Kind::Number, DataRef::Float(value)) => self.number_unit(&format.look(*value).0.unit),
            _ => 0,
        };
        self.add((place.0, place.1 - margin(framing)), (kind, unit), start)?;
        Ok(Some(kind))
    }

    fn number_unit(&mut self, unit: &str) -> u8 {
        if unit.is_empty() {
            return 0;
        }
        let known = self.units.iter().position(|known| known.eq_ignore_ascii_case(unit));
        if known.is_none() && self.units.len() < usize::from(u8::MAX) {
            self.units.push(unit.to_owned());
        }
        known.map_or(self.units.len(), |index| index + 1) as u8
    }

    /// The unit that a number is shown with, which may be empty.
    pub(super) fn unit(&self, cell: &Cell) -> &str {
        usize::from(cell.unit).checked_sub(1).map_or("", |index| &self.units[index])
    }

    /// Notes a reason, if there is one, to doubt the cell that was added last.
    pub(super) fn suspect(&mut self, place: (u32, u32), reason: Option<&str>) {
        if self.doubt.is_none() {
            self.doubt = reason.map(|reason| (place, reason.to_owned()));
        }
    }

    /// Leaves out the footer, fails at a cell in doubt, and gives cells what the sheet shows.
    pub(super) fn finish(
        mut self,
        merged: &[Dimensions],
        loss: Loss,
        framing: &Framing,
    ) -> Result<Self> {
        self.rows.truncate(self.rows.len().saturating_sub(framing.footer.unwrap_or(0)));
        if let Some(named) = framing.header_row
            && self.rows.first().is_none_or(|row| row.number != named)
        {
            return Err(no_header_at(Position::Row(named)));
        }
        if loss == Loss::Refuse {
            let last = self.rows.last().map_or(0, |row| row.number);
            if let Some((place, reason)) = self.doubt.take().filter(|it| u64::from(it.0.0) < last) {
                let hint = "make the cell hold just what is meant";
                return Err(at_cell(Error::refused(reason).with_hint(hint), place));
            }
            if let Some(((row, column), error)) = mixed::half_converted_dates(&self) {
                return Err(at_cell(error, (row, column + margin(framing))));
            }
        }
        let tall = merged.iter().filter(|area| area.end.0 > area.start.0).filter_map(|area| {
            let column = area.start.1.checked_sub(margin(framing))?;
            Some(((area.start.0, column), area.end.0))
        });
        let tall = HashMap::from_iter(tall);
        let has_mixed_units = mixed::units(&self);
        if tall.is_empty() && !has_mixed_units.contains(&true) {
            return Ok(self);
        }
        self.as_shown(&tall, &has_mixed_units)
    }

    /// A copy in which a cell that is merged downward stands in each of its rows, and the numbers
    /// of columns with mixed units have those written out. `tall` has the last row of each such cell.
    fn as_shown(&self, tall: &HashMap<(u32, u32), u32>, has_mixed_units: &[bool]) -> Result<Self> {
        let mut shown = Self { units: self.units.clone(), ..Self::default() };
        // For each column, the cell that it has in the present row, and the last row of that cell.
        let mut current: BTreeMap<u16, (&Cell, u32)> = BTreeMap::new();
        for row in &self.rows {
            let index = (row.number - 1) as u32;
            current.retain(|_, (_, last)| *last >= index);
            for cell in self.cells(row) {
                let last = tall.get(&(index, cell.column.into())).copied().unwrap_or(index);
                current.entry(cell.column).or_insert((cell, last));
            }
            for (cell, _) in current.values() {
                let start = shown.text.len();
                let kind = if cell.unit > 0 && has_mixed_units[usize::from(cell.column)] {
                    shown.text += &mixed::with_unit(self.text(cell), self.unit(cell));
                    (Kind::Text, 0)
                } else {
                    shown.text += self.text(cell);
                    (cell.kind, cell.unit)
                };
                shown.add((index, cell.column.into()), kind, start)?;
            }
        }
        Ok(shown)
    }

    pub(super) fn retain_rows(&mut self, keep: impl Fn(&Self, &Row) -> bool) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.retain(|row| keep(self, row));
        self.rows = rows;
    }

    /// Adds the cell whose text begins at `start`.
    fn add(&mut self, place: (u32, u32), (kind, unit): (Kind, u8), start: usize) -> Result<()> {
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
                unit,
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

/// The number of columns to the left of the range.
fn margin(framing: &Framing) -> u32 {
    framing.range.as_ref().map_or(0, |range| *range.columns.start())
}

/// Whether a cell lies in the range, and not above the header.
fn is_framed((row, column): (u32, u32), framing: &Framing) -> bool {
    framing
        .range
        .as_ref()
        .is_none_or(|range| range.rows.contains(&row) && range.columns.contains(&column))
        && framing.header_row.is_none_or(|header| u64::from(row) + 1 >= header)
}

/// Libraries write formulas without results, and those cells would pass for empty ones.
fn refuse_uncalculated(
    book: &mut Xlsx<impl Read + Seek>,
    name: &str,
    is_read: impl Fn((u32, u32)) -> bool,
) -> Result<()> {
    let mut reader = parse(|| book.worksheet_cells_reader(name))?;
    while let Some(cell) = parse(|| reader.next_cell_with_formula_metadata())? {
        if cell.formula.is_some() && matches!(cell.value, DataRef::Empty) && is_read(cell.pos) {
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
pub(super) fn parse<T, E: std::error::Error + Send + Sync + 'static>(
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    guard(step).map_err(|cause| {
        Error::invalid("it is damaged, or is not an Excel workbook")
            .with_hint("save it again as .xlsx")
            .because(cause)
    })
}
