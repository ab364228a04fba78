//! Reading a part as a section: finding its header, if it has one, and its rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringBuilder};
use geostrata_core::BATCH_COLUMN;
use geostrata_formats::package::{Part, RawBatch};
use geostrata_formats::{Framing, UsualRows};
use geostrata_model::{Error, Result, Rows, Type, same_name};

use super::cells::trimmed;
use super::faults::Faults;
use super::header::{Slot, has_key, is_known};
use super::sheet::Sheet;
use super::{Job, line_numbers};
use crate::format::Section;
use crate::input::Input;

/// How far down a header is looked for.
const HEADER_ROWS: usize = 50;
/// The most text that one column of a section may hold.
const COLUMN_BYTES: usize = 1 << 30;
const COMMENTED_ROW: &str = "the row starts with # like a comment, but has the cells of a row; \
    delete it, or if it is data, put another column first";

/// A cell of a header without the mark that makes its row a comment.
fn bare(cell: &str) -> &str {
    cell.trim().trim_start_matches('#').trim_start()
}

fn filled<'a>(batch: &'a RawBatch, row: usize) -> impl Iterator<Item = &'a str> + use<'a> {
    batch.row(row).into_iter().map(bare).filter(|cell| !cell.is_empty())
}

fn is_comment(batch: &RawBatch, row: usize) -> bool {
    let first = batch.columns.first().filter(|first| first.is_valid(row));
    first.is_some_and(|first| first.value(row).trim_start().starts_with('#'))
        && !batch.errors.contains(&(row, 0))
}

/// Whether a comment may be a row whose key starts with `#`. A template's row of types is not.
fn could_be_data(batch: &RawBatch, row: usize) -> bool {
    let is_type = |cell: &str| cell.to_lowercase().starts_with("text(");
    filled(batch, row).count() > 1 && !filled(batch, row).any(is_type)
}

/// The row that names the section's columns, among the comments and titles at the top.
fn find_header(batch: &RawBatch, section: &Section) -> Option<usize> {
    let mut best: Option<(usize, usize)> = None;
    for row in 0..batch.len().min(HEADER_ROWS) {
        let names = Vec::from_iter(filled(batch, row));
        let cells = names.len();
        let named = names.iter().filter(|name| is_known(section, name)).count();
        let is_header = has_key(section, &names) || named >= 2 && named * 2 >= cells;
        if is_header && best.is_none_or(|(_, most)| named > most) {
            best = Some((row, named));
        }
        let is_title = best.is_none() && cells <= (section.width() / 2).clamp(1, 4);
        if !is_comment(batch, row) && !is_title {
            break;
        }
    }
    best.map(|(row, _)| row)
}

/// The first rows of a text file or sheet.
fn first_batch(part: &Part, expected: usize, framing: &Framing) -> Result<RawBatch> {
    let rows = part.raw(expected, framing)?;
    let first = (0..rows.parts()).flat_map(|stretch| rows.read(stretch)).next();
    first.transpose().map(Option::unwrap_or_default)
}

/// What the rows below the header have in common, in the first batch of a part.
fn usual_rows(first: &RawBatch, header: Option<usize>, section: &Section) -> UsualRows {
    let cells = |row| Vec::from_iter(first.row(row).into_iter().map(|cell| bare(cell).to_owned()));
    let declared = || section.in_files().map(|index| section.columns[index].name.clone()).collect();
    let rows = header.map_or(0, |header| header + 1)..first.len();
    let rows = rows.filter(|&row| !is_comment(first, row));
    UsualRows::of(&header.map_or_else(declared, cells), rows.map(cells))
}

/// Fails if a part ends in something that is no row of data.
fn require_data_at_end(part: &Part, section: &Section, framing: &Framing) -> Result<()> {
    let rows = part.raw(section.width(), framing)?;
    let mut batches = (0..rows.parts()).flat_map(|stretch| rows.read(stretch));
    let first = batches.next().transpose()?.unwrap_or_default();
    let usual = usual_rows(&first, find_header(&first, section), section);
    let batch = batches.last().transpose()?.unwrap_or(first);
    let rows = (0..batch.len()).filter(|&row| !is_comment(&batch, row));
    let rows = Vec::from_iter(rows.map(|row| batch.row(row)));
    let [.., above, last] = &rows[..] else { return Ok(()) };
    if last.len() < above.len() {
        return Err(Error::invalid("the last row lacks cells"));
    }
    usual.check(above).and_then(|()| usual.check_last(last, false))
}

/// Whether a part has rows of several cells, unlike a note or an empty template.
pub(super) fn looks_like_a_table(part: &Part, framing: &Framing) -> bool {
    !part.has_raw_cells()
        || first_batch(part, 0, framing).is_ok_and(|batch| {
            let rows: Vec<usize> =
                (0..batch.len()).filter(|&row| !is_comment(&batch, row)).collect();
            let wide = rows
                .iter()
                .filter(|&&row| batch.widths[row] > 1 && filled(&batch, row).count() > 1);
            wide.count() * 2 > rows.len()
        })
}

/// Whether a part's header names the section's key, and no column that the section lacks.
pub(super) fn header_fits(part: &Part, section: &Section, framing: &Framing) -> bool {
    let takes_any = section.unpivot.iter().any(|unpivot| unpivot.heading.is_some());
    let fits = |names: Vec<&str>| {
        let is_taken = |name: &&str| same_name(name, BATCH_COLUMN) || is_known(section, name);
        (takes_any || names.iter().all(is_taken)) && has_key(section, &names)
    };
    let header_fits = || {
        if !part.has_raw_cells() {
            let layer = part.layer(&Default::default()).ok()?;
            return Some(fits(layer.info().fields.iter().map(|f| f.name.as_str()).collect()));
        }
        let batch =
            first_batch(part, section.width(), &framing.or(&section.framing().ok()?)).ok()?;
        Some(fits(filled(&batch, find_header(&batch, section)?).collect()))
    };
    header_fits() == Some(true)
}

/// Whether a part may be a section's: it has a header of its columns, or rows as wide as it is.
pub(super) fn may_be_section(part: &Part, section: &Section, framing: &Framing) -> bool {
    let fits = |batch: RawBatch| {
        find_header(&batch, section).is_some() || batch.widths.contains(&section.width())
    };
    header_fits(part, section, framing)
        || part.has_raw_cells() && first_batch(part, section.width(), framing).is_ok_and(fits)
}

impl Sheet<'_> {
    /// In a row with too few cells, values may have slipped to the left.
    fn check_widths(&self, width: usize, widths: &[usize], faults: &mut Faults) {
        if let Some(most) = widths.iter().max().filter(|&&most| most < width) {
            let message = format!(
                "its rows have only {most} of {width} cells; to leave columns out, name the others in a header"
            );
            return self.misshapen(faults, None, ("", ""), &message);
        }
        for (&line, cells) in self.lines.iter().zip(widths).filter(|(_, cells)| **cells < width) {
            let message = format!("the row has only {cells} of its {width} cells");
            self.misshapen(faults, Some(line), ("", ""), &message);
        }
    }
}

impl Job<'_> {
    /// Reads a part, and checks each of its cells. `order` is its place among the `parts` parts.
    pub(super) fn read<'s>(
        &mut self,
        (order, parts): (usize, usize),
        part: &Part,
        section: &'s Section,
    ) -> Result<Sheet<'s>> {
        let mut sheet = Sheet { is_of_format: true, ..Sheet::new(order, part, section) };
        match part.has_raw_cells() {
            true => self.read_text(part, parts, &mut sheet)?,
            false => self.read_layer(part, &mut sheet)?,
        }
        if sheet.len() == 0 {
            self.report.notices.push(format!("{} has no rows", sheet.file));
        }
        Ok(sheet)
    }

    /// How one of a package's `parts` parts is framed. See [`Framing::open_one_of`].
    fn framing_of(&self, part: &Part, section: &Section, parts: usize) -> Result<Framing> {
        let declared = section.framing()?;
        let given = &self.options.framing;
        given.open_one_of(parts, |tried| {
            let framing = tried.or(&declared);
            if tried != given {
                require_data_at_end(part, section, &framing)?;
            }
            Ok(framing)
        })
    }

    fn read_text(&mut self, part: &Part, parts: usize, sheet: &mut Sheet<'_>) -> Result<()> {
        let section = sheet.section;
        let framing = self.framing_of(part, section, parts)?;
        let rows = part.raw(section.width(), &framing)?;
        let mut batches = (0..rows.parts()).flat_map(|stretch| rows.read(stretch));
        let first = batches.next().transpose()?.unwrap_or_default();
        let header = find_header(&first, section);
        let names: Option<Vec<String>> =
            header.map(|row| first.row(row).into_iter().map(|c| bare(c).to_owned()).collect());
        // Without a header, a title is a lone cell above rows of several.
        let is_above =
            |&row: &usize| is_comment(&first, row) || first.widths[row] == 1 && section.width() > 2;
        let top = header.or((0..first.len()).find(|row| !is_above(row))).unwrap_or(0);
        if (0..top).any(|above| !is_comment(&first, above)) {
            let (file, line) = (&sheet.file, first.numbers[top]);
            self.report.notices.push(format!("{file}: the titles above line {line} were skipped"));
        }
        let headings = Vec::from_iter(names.iter().flatten().map(String::as_str));
        let header_line = header.map(|row| first.numbers[row]);
        let slots = match header {
            Some(_) => sheet.slots(&headings, header_line, &mut self.faults),
            None if section.unpivot.is_some() && !first.numbers.is_empty() => {
                let key = section.key.join(", ");
                let message = format!("it needs a header that gives the key: {key}");
                sheet.misshapen(&mut self.faults, None, ("", ""), &message);
                return sheet.fill(Vec::new(), (None, None), &mut self.faults);
            }
            None => section.in_files().map(Slot::Column).collect(),
        };
        let mut builders: Vec<StringBuilder> = slots.iter().map(|_| StringBuilder::new()).collect();
        let (mut start, mut widths) = (top + usize::from(header.is_some()), Vec::new());
        let above = (0..top).filter(|&row| header.is_none() && could_be_data(&first, row));
        let mut comments: Vec<u64> = above.map(|row| first.numbers[row]).collect();
        for row in (0..top).filter(|&row| first.widths[row] >= slots.len()) {
            let line = Some(first.numbers[row]).filter(|line| comments.contains(line));
            if line.is_some() {
                sheet.misshapen(&mut self.faults, line, ("", first.row(row)[0]), COMMENTED_ROW);
            }
        }
        let usual = usual_rows(&first, header, section);
        let mut oddities = Vec::new();
        let mut last_oddity = None;
        for batch in std::iter::once(Ok(first)).chain(batches) {
            self.cancel.poll()?;
            let batch = batch?;
            let last_row = (0..batch.len()).rfind(|&row| !is_comment(&batch, row));
            for row in std::mem::take(&mut start)..batch.len() {
                let (cells, line) = (batch.row(row), batch.numbers[row]);
                if is_comment(&batch, row) {
                    let is_row = could_be_data(&batch, row);
                    if is_row && cells.len() >= slots.len() {
                        sheet.misshapen(
                            &mut self.faults,
                            Some(line),
                            ("", cells[0]),
                            COMMENTED_ROW,
                        );
                    }
                    comments.extend(is_row.then_some(line));
                    continue;
                }
                if names.as_ref().is_some_and(|names| cells.iter().map(|cell| bare(cell)).eq(names))
                {
                    continue;
                }
                for (place, builder) in builders.iter_mut().enumerate() {
                    builder.append_option(
                        cells.get(place).map(|cell| cell.trim()).filter(|cell| !cell.is_empty()),
                    );
                }
                let is_stray = |(place, cell): &(usize, &&str)| {
                    !cell.trim().is_empty()
                        && slots.get(*place).is_none_or(|slot| *slot == Slot::Unnamed)
                };
                if let Some((place, cell)) = cells.iter().enumerate().find(is_stray) {
                    let message =
                        format!("cell {} has a value, and there is no column for it", place + 1);
                    sheet.misshapen(&mut self.faults, Some(line), ("", cell), &message);
                }
                if framing.doubts_rows() {
                    let cells = Vec::from_iter(cells.iter().map(|cell| cell.trim()));
                    oddities.extend(usual.check(&cells).err().map(|error| (line, error)));
                    if Some(row) == last_row {
                        last_oddity = usual.check_last(&cells, false).err().map(|it| (line, it));
                    }
                }
                sheet.lines.push(line);
                // A workbook does not store the blank cells at the end of a row.
                widths.push(if part.format().has_layers() { slots.len() } else { cells.len() });
            }
            for &(row, place) in &batch.errors {
                // In a column of any other type, the type check finds it.
                if let Some(index) = slots.get(place).and_then(|slot| slot.column())
                    && !is_comment(&batch, row)
                    && section.columns[index].ty == Type::Text
                    && !section.columns[index].is_null_word(batch.columns[place].value(row))
                {
                    let cell =
                        (section.columns[index].name.as_str(), batch.columns[place].value(row));
                    sheet.misshapen(
                        &mut self.faults,
                        Some(batch.numbers[row]),
                        cell,
                        "the cell shows a spreadsheet error",
                    );
                }
            }
            if builders.iter().any(|builder| builder.values_slice().len() > COLUMN_BYTES) {
                let error = Error::invalid("a column of a section can hold at most 1 GiB of text");
                return Err(error.in_file(part.file()).with_hint("deliver it as several packages"));
            }
        }
        oddities.retain(|(line, _)| last_oddity.as_ref().is_none_or(|(last, _)| last != line));
        for (line, error) in oddities.into_iter().chain(last_oddity) {
            error.advice().into_iter().for_each(|hint| self.faults.advise(hint.clone()));
            sheet.misshapen(&mut self.faults, Some(line), ("", ""), error.message());
        }
        if let Some(line) = comments.first() {
            let (file, count) = (&sheet.file, comments.len());
            self.report.notices.push(format!(
                "{file}: rows that start with # were skipped as comments: {count}, from line {line}"
            ));
        }
        let width =
            slots.iter().rposition(|slot| *slot != Slot::Unnamed).map_or(0, |last| last + 1);
        sheet.check_widths(width, &widths, &mut self.faults);
        let is_empty = header.is_none() && widths.is_empty();
        let cells = builders.iter_mut().map(|it| (Arc::new(it.finish()) as ArrayRef, Type::Text));
        let columns = slots.into_iter().zip(cells).filter(|_| !is_empty).collect();
        let raw = sheet.arrange((&headings, header_line), columns, &mut self.faults)?;
        sheet.fill(raw, (rows.separator(), self.options.date_order), &mut self.faults)
    }

    fn read_layer(&mut self, part: &Part, sheet: &mut Sheet<'_>) -> Result<()> {
        let (layer, section) = (part.layer(&self.read_options())?, sheet.section);
        let info = layer.info();
        let shape = section.columns.iter().find(|column| column.ty == Type::Geometry);
        // A file's own geometry is not passed over for one that is computed, unless it has its name.
        let shape = shape.filter(|column| column.computed.is_none());
        let names = info.fields.iter().map(|field| match shape {
            _ if section.index_of(&field.name).is_some() => field.name.as_str(),
            Some(shape) if field.ty == Type::Geometry => &shape.name,
            _ if info.row_number.as_ref() == Some(&field.name) => "",
            _ => &field.name,
        });
        let names = Vec::from_iter(names);
        let slots = sheet.slots(&names, None, &mut self.faults);
        let all = Input {
            layer: layer.as_ref(),
            columns: info.fields.iter().cloned().enumerate().collect(),
        }
        .rows()?;
        let batch = self.cancel.watch(&all).collect()?;
        let mut columns = Vec::new();
        for ((slot, field), array) in slots.into_iter().zip(&info.fields).zip(batch.columns()) {
            let cells = if field.ty == Type::Text { trimmed(array) } else { array.clone() };
            columns.push((slot, (cells, field.ty)));
            let Some(index) = slot.column() else { continue };
            let declared = section.columns[index].fields()?.remove(0);
            if let Some((theirs, ours)) =
                field.crs().zip(declared.crs()).filter(|(a, b)| !a.is_equivalent(b))
            {
                let message = format!("the file is in {theirs}, and the format asks for {ours}");
                sheet.misshapen(&mut self.faults, None, (&field.name, ""), &message);
            }
        }
        sheet.lines = line_numbers(layer.as_ref(), batch.num_rows());
        let raw = sheet.arrange((&names, None), columns, &mut self.faults)?;
        sheet.fill(raw, (None, self.options.date_order), &mut self.faults)
    }
}
