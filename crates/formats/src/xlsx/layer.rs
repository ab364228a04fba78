//! A sheet as a table with a header and types.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use geostrata_model::convert::Inference;
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Position, Result, Rows, Type, hint};
use rayon::prelude::*;

use super::cell::Kind;
use super::mixed::PERCENT;
use super::sheet::{Cell, Run, Sheet};
use crate::doubt::{Doubt, Target};
use crate::spelling::{Habits, Survey};
use crate::text::{
    Cells, Line, SAMPLE_LINES, Table, UsualRows, count_titles, inferred, point_cells,
    repeated_header, require_clear_header, rival_header, titles_skipped, two_headers,
};
use crate::{Framing, Layer, LayerInfo, ReadOptions};

pub(super) struct SheetLayer {
    path: PathBuf,
    sheet: Sheet,
    /// The index of the row below the header.
    first: usize,
    runs: Vec<Range<usize>>,
    table: Table,
}

impl SheetLayer {
    pub(super) fn new(
        path: &Path,
        mut sheet: Sheet,
        mut info: LayerInfo,
        options: &ReadOptions,
    ) -> Result<Self> {
        let (titles, names) = header(&mut sheet, &mut info, &options.framing)?;
        info.notices
            .extend((titles > 0).then(|| titles_skipped(Position::Row(sheet.rows[titles].number))));
        let point = options.xy.as_ref().map(|xy| point_cells(&names, xy)).transpose()?;
        let first = titles + 1;
        let (runs, columns) = (sheet.runs(first), survey(&sheet, first, &names));
        let mut habits = Habits::of(&columns, None, options.date_order);
        habits.has_typed_numbers = info.record.is_none();
        let mut table =
            Table { names, columns, habits, loss: options.loss, info, cells: Vec::new() };
        table.add_fields(point, |number| Position::Row(number as u64))?;
        let mut layer = Self { path: path.to_owned(), sheet, first, runs, table };
        layer.refine_fields();
        layer.note_doubts();
        Ok(layer)
    }

    /// Takes the types that text alone does not show: those of the record, and times of day.
    fn refine_fields(&mut self) {
        let refined = |(field, &cells): (&Field, &Cells)| {
            let Cells::One(index) = cells else { return None };
            let mut record = self.table.info.record.iter().flat_map(|record| &record.fields);
            let recorded = record.find(|recorded| recorded.is_named(&field.name));
            let recorded = recorded
                .filter(|recorded| recorded.geometry.is_some() == (recorded.ty == Type::Geometry));
            let recorded = recorded.filter(|recorded| self.fits(cells, recorded));
            let recorded =
                recorded.map(|recorded| Field { name: field.name.clone(), ..recorded.clone() });
            recorded.or_else(|| {
                (field.ty == Type::Text && self.holds_times(index))
                    .then(|| inferred(&field.name, Type::Time))
            })
        };
        let fields = self.table.info.fields.par_iter().zip(&self.table.cells);
        let refined: Vec<Option<Field>> = fields.map(refined).collect();
        self.table.note_doubts(|index| refined[index].is_some());
        let info = &mut self.table.info;
        let mut is_primary = true;
        for (field, refined) in info.fields.iter_mut().zip(refined) {
            if let Some(refined) = refined {
                info.crs_assumed &= !(is_primary && refined.crs().is_some());
                *field = refined;
            }
            is_primary &= field.ty != Type::Geometry;
        }
    }

    /// Notes the columns with cells that are stored as something else than was typed.
    fn note_doubts(&mut self) {
        let Self { sheet, table, .. } = self;
        let mut percentages: HashMap<u16, &Cell> = HashMap::new();
        let mut partial_dates: HashMap<u16, &Cell> = HashMap::new();
        for cell in sheet.rows[self.first..].iter().flat_map(|row| sheet.cells(row)) {
            if cell.kind == Kind::PartialDate {
                partial_dates.entry(cell.column).or_insert(cell);
            } else if sheet.unit(cell) == PERCENT {
                percentages.entry(cell.column).or_insert(cell);
            }
        }
        for (field, cells) in table.info.fields.iter().zip(&table.cells) {
            let Cells::One(index) = *cells else { continue };
            let mut doubt = |target, message, hint| {
                table.info.doubts.push(Doubt { column: field.name.clone(), target, message, hint });
            };
            if let Some(cell) = percentages.get(&(index as u16)) {
                let fraction = sheet.text(cell);
                doubt(
                    Target::Integers,
                    format!(
                        "a percentage would go in as {fraction}, and the table has whole numbers"
                    ),
                    hint!(
                        "write the percentages as plain numbers; or if fractions are meant, make the column a number with "
                        {strata table alter {widen_column}}
                    ),
                );
            }
            if let Some(cell) = partial_dates.get(&(index as u16)) {
                doubt(
                    Target::Text,
                    format!(
                        "the date {} may be a spreadsheet's reading of a text like 1-2",
                        sheet.text(cell)
                    ),
                    hint!("type it again in a cell formatted as text, or show the whole date"),
                );
            }
        }
    }

    fn fits(&self, cells: Cells, field: &Field) -> bool {
        let fits = |rows: &Range<usize>| {
            let run = Run::new(&self.sheet, rows.clone());
            self.table.arrays(&run, std::slice::from_ref(field), &[cells]).is_ok()
        };
        field.ty == Type::Text || self.runs.iter().all(fits)
    }

    fn holds_times(&self, index: usize) -> bool {
        let run = Run::new(&self.sheet, self.first..self.sheet.rows.len());
        run.column(index).flatten().all(|cell| cell.kind == Kind::Time || cell.kind == Kind::Error)
    }
}

/// The number of rows above the header, and a name for each column of the sheet. Rows that repeat
/// the header are taken out.
fn header(
    sheet: &mut Sheet,
    info: &mut LayerInfo,
    framing: &Framing,
) -> Result<(usize, Vec<String>)> {
    let top = sheet.rows.len().min(SAMPLE_LINES);
    // A table need not start in column A.
    let firsts = sheet.rows[..top].iter().filter_map(|row| sheet.cells(row).first());
    let margin = firsts.map(|cell| usize::from(cell.column)).min().unwrap_or(0);
    let is_recorded = |name: &str| {
        info.record.iter().flat_map(|record| &record.fields).any(|field| field.name == name)
    };
    let line = |index: usize| {
        let mut cells = vec![String::new(); sheet.width - margin];
        for cell in sheet.cells(&sheet.rows[index]) {
            let text = sheet.text(cell);
            let text = if index == 0 && is_recorded(text) { text } else { text.trim() };
            cells[usize::from(cell.column).saturating_sub(margin)].push_str(text);
        }
        let above = index.checked_sub(1).map_or(0, |above| sheet.rows[above].number);
        Line { cells, follows_blank: sheet.rows[index].number > above + 1 }
    };
    let place = |index: usize| Position::Row(sheet.rows[index].number);
    let lines = Vec::from_iter((0..top).map(line));
    let titles = if framing.has_top() { 0 } else { count_titles(&lines) };
    let (header, rows) = lines[titles..].split_first().ok_or_else(|| {
        Error::invalid("the sheet is empty").with_hint("its first row must name the columns")
    })?;
    if let Some(rival) = rival_header(&lines).filter(|_| titles == 0 && !framing.has_top()) {
        return Err(two_headers(place(0), place(rival)));
    }
    if !framing.has_top() && info.record.is_none() {
        require_clear_header(&lines[titles..], |index| place(titles + index))?;
    }
    if framing.doubts_rows() && !rows.is_empty() {
        let usual = UsualRows::of(&header.cells, rows.iter().map(|row| row.cells.clone()));
        let last = sheet.rows.len() - 1;
        let Line { cells, follows_blank } = line(last);
        usual.check_last(&cells, follows_blank).map_err(|error| error.at(place(last)))?;
        for index in (titles + 1..=last).filter(|_| info.record.is_none()) {
            let cells = sheet.cells(&sheet.rows[index]);
            if usual.may_be_unusual(sheet.text(&cells[0]).trim(), cells.len() == 1) {
                usual.check(&line(index).cells).map_err(|error| error.at(place(index)))?;
            }
        }
    }
    let is_same = |(cell, name): (&Cell, &Cell)| {
        cell.column == name.column && sheet.text(cell).eq_ignore_ascii_case(sheet.text(name))
    };
    let named = sheet.cells(&sheet.rows[titles]);
    let is_copy = |row| {
        let cells = sheet.cells(row);
        cells.len() == named.len() && cells.iter().zip(named).all(is_same)
    };
    let may_repeat = header.filled() > 1 && info.record.is_none();
    let copies = sheet.rows[titles + 1..].iter().filter(|row| may_repeat && is_copy(row));
    let copies = Vec::from_iter(copies.map(|row| row.number));
    if let Some(&copy) = copies.first().filter(|_| !rows.iter().any(Line::has_values)) {
        return Err(repeated_header().at(Position::Row(copy)));
    }
    sheet.retain_rows(|_, row| copies.binary_search(&row.number).is_err());
    let mut names = vec![String::new(); margin];
    names.extend_from_slice(&header.cells);
    number_repeats(&mut names, info);
    Ok((titles, names))
}

/// Sheets that are laid out for the eye repeat names, such as a `Date` after each result.
fn number_repeats(names: &mut [String], info: &mut LayerInfo) {
    let given = Vec::from_iter(names.iter().map(|name| name.to_lowercase()));
    let mut taken: HashSet<String> = given.iter().cloned().collect();
    let (mut counts, mut renamed) = (HashMap::new(), Vec::new());
    for name in names.iter_mut().filter(|name| !name.is_empty()) {
        let count = counts.entry(name.to_lowercase()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            while !taken.insert(format!("{name}_{count}").to_lowercase()) {
                *count += 1;
            }
            *name = format!("{name}_{count}");
            renamed.push(name.as_str());
        }
    }
    let more =
        if renamed.len() > 1 { format!(" and {} more", renamed.len() - 1) } else { String::new() };
    let notice = |first| format!("columns that repeat a name are numbered: {first}{more}");
    info.notices.extend(renamed.first().map(notice));
    let is_repeated = |(_, given): &(&String, &String)| counts.get(*given) > Some(&1);
    info.repeated =
        names.iter().zip(&given).filter(is_repeated).map(|(name, _)| name.clone()).collect();
}

fn survey(sheet: &Sheet, first: usize, names: &[String]) -> Vec<Survey> {
    let mut columns: Vec<Survey> = names.iter().map(|name| Survey::named(name)).collect();
    for row in &sheet.rows[first..] {
        for cell in sheet.cells(row) {
            let (column, text) = (&mut columns[usize::from(cell.column)], sheet.text(cell));
            match cell.kind {
                Kind::Error => {}
                Kind::Text if column.is_only_text() => {}
                Kind::Text => column.add_at(text, row.number as usize),
                // Beyond 15 digits, a sheet's number is a float even when it is whole.
                Kind::Number if text.trim_start_matches(['-', '0']).len() > 15 => {
                    column.add_typed(Inference::FLOAT)
                }
                _ => {
                    let mut kind = Inference::default();
                    kind.add(text);
                    column.add_typed(kind);
                }
            }
        }
    }
    columns
}

impl Layer for SheetLayer {
    fn info(&self) -> &LayerInfo {
        &self.table.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        let fields = self.table.info.requested(columns)?;
        let cells = columns.iter().map(|&(index, _)| self.table.cells[index]).collect();
        Ok(Box::new(SheetRows { layer: self, fields, cells }))
    }

    fn position(&self, row: u64) -> Position {
        let found = self.sheet.rows[self.first..].get(row as usize);
        Position::Row(found.map_or(row.saturating_add(1), |row| row.number))
    }
}

struct SheetRows<'a> {
    layer: &'a SheetLayer,
    fields: Vec<Field>,
    /// One for each field.
    cells: Vec<Cells>,
}

impl SheetRows<'_> {
    fn batch(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let SheetLayer { path, sheet, table, .. } = self.layer;
        let run = Run::new(sheet, rows);
        let arrays = table.arrays(&run, &self.fields, &self.cells).map_err(|(row, error)| {
            error.in_file(path).in_table(&table.info.name).at(Position::Row(run.rows[row].number))
        })?;
        Field::batch(&self.fields, arrays, run.rows.len())
    }
}

impl Rows for SheetRows<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.layer.runs.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        Ok(Box::new(self.layer.runs.get(part).into_iter().map(|rows| self.batch(rows.clone()))))
    }

    fn estimated_rows(&self) -> u64 {
        (self.layer.sheet.rows.len() - self.layer.first) as u64
    }
}
