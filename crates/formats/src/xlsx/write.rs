//! Writing tables as the sheets of a workbook.
//!
//! A value that Excel would change is written as text, which the record turns back.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Date32Type, Time64MicrosecondType, TimestampMicrosecondType};
use geostrata_model::convert::Formatter;
use geostrata_model::{Error, ErrorKind, Field, Position, Result, Type, hint};
use rust_xlsxwriter::utility::check_sheet_name;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet};

use super::record::{self, Records};
use super::{EMPTY_TEXT_FORMAT, EPOCH, MILLIS_PER_DAY, SERIAL_DAYS};
use crate::text::{Fault, MAX_COLUMNS, coordinates, header_names, too_many_columns};
use crate::{Loss, Output, WriteOptions};

/// The rows of a sheet, the header among them.
const MAX_ROWS: u64 = 1 << 20;
/// The UTF-16 units in a cell, and in a sheet's name.
const MAX_CELL_UNITS: usize = 32_767;
const MAX_NAME_UNITS: usize = 31;
/// The digits of a number that Excel shows and keeps.
const MAX_DIGITS: usize = 15;
/// At the usual level, deflating takes half of an export's time.
const DEFLATE_LEVEL: u8 = 2;

/// Writes a sheet for each table, and returns the number of rows.
pub(crate) fn write(path: &Path, outputs: &[Output<'_>], options: &WriteOptions) -> Result<u64> {
    let (mut book, mut records, mut total) = (Workbook::new(), Records::new(), 0);
    for output in outputs {
        let mut add = || {
            let name = sheet_name(&output.record.table, &records, options.loss)?;
            let sheet = book.add_worksheet_with_constant_memory().map_err(failed)?;
            total += write_sheet(sheet.set_name(&name).map_err(failed)?, output, options)?;
            records.insert(name, output.full_record());
            Ok(())
        };
        add().map_err(|error: Error| error.in_table(&output.record.table))?;
    }
    let moment = ExcelDateTime::from_timestamp(options.moment.as_second()).map_err(failed)?;
    let mut properties = DocProperties::new().set_creation_datetime(&moment);
    for (name, value) in record::write(&records).map_err(failed)? {
        properties = properties.set_custom_property(name, value);
    }
    book.set_zip_compression_level(DEFLATE_LEVEL);
    let mut file = BufWriter::new(File::options().write(true).open(path).map_err(failed)?);
    book.set_properties(&properties).save_to_writer(&mut file).map_err(failed)?;
    file.flush().map_err(failed)?;
    Ok(total)
}

fn sheet_name(table: &str, earlier: &Records, loss: Loss) -> Result<String> {
    let allowed = table.replace(['[', ']', ':', '*', '?', '/', '\\'], "_");
    let mut name = start_of(&allowed, MAX_NAME_UNITS).trim_matches('\'').to_owned();
    // Excel keeps this name for itself.
    name.extend(name.eq_ignore_ascii_case("history").then_some('_'));
    if (name != table && loss == Loss::Refuse) || check_sheet_name(&name).is_err() {
        return Err(Error::refused(format!(
            "a sheet's name has at most {MAX_NAME_UNITS} characters, none of []:*?/\\ and no ' at either end, and is not History"
        ))
        .with_hint(hint!(
            "rename the table, or add " {accept_loss = true} " to name the sheet {name}"
        )));
    }
    if earlier.keys().any(|other| other.to_lowercase() == name.to_lowercase()) {
        return Err(Error::refused(format!("two sheets would be named {name}"))
            .with_hint("rename one of the tables, or write them to separate files"));
    }
    Ok(name)
}

fn write_sheet(sheet: &mut Worksheet, output: &Output<'_>, options: &WriteOptions) -> Result<u64> {
    let fields = output.rows.fields();
    let (names, point) = header_names(fields, options.xy.as_ref())?;
    if names.len() > MAX_COLUMNS {
        return Err(too_many_columns());
    }
    refuse_too_many_rows(output)?;
    let places =
        |index: usize| (index + usize::from(point.is_some_and(|point| index > point))) as u16;
    let columns: Vec<Column<'_>> = (fields.iter().enumerate())
        .map(|(index, field)| Column::new(field, places(index), point == Some(index), options.loss))
        .collect();
    let bold = Format::new().set_bold();
    for (place, name) in (0..).zip(&names) {
        let ty = columns.iter().rfind(|column| column.place <= place).map(|column| column.field.ty);
        // A date in too narrow a column shows as ####.
        let least = if matches!(ty, Some(Type::Timestamp | Type::Instant)) { 20 } else { 12 };
        sheet
            .set_column_width(place, (name.chars().count() + 2).clamp(least, 40) as f64)
            .map_err(failed)?;
        sheet.write_string_with_format(0, place, *name, &bold).map_err(failed)?;
    }
    sheet.set_freeze_panes(1, 0).map_err(failed)?;
    let mut written = 0;
    for part in 0..output.rows.parts() {
        for batch in output.rows.read(part)? {
            let batch = batch?;
            if written + batch.num_rows() as u64 >= MAX_ROWS {
                return Err(too_many_rows());
            }
            write_batch(sheet, &columns, &batch, written as u32 + 1).map_err(|(row, error)| {
                let error = output.name_row(error, &batch, row);
                match error.place().key {
                    Some(_) => error,
                    None => error.at(Position::Row(written + row as u64 + 1)),
                }
            })?;
            written += batch.num_rows() as u64;
        }
    }
    Ok(written)
}

/// Counting is far quicker than writing a million rows in vain.
fn refuse_too_many_rows(output: &Output<'_>) -> Result<()> {
    if output.rows.estimated_rows() >= MAX_ROWS {
        let mut count = 0;
        for part in 0..output.rows.parts() {
            count += output.rows.count(part)? as u64;
            if count >= MAX_ROWS {
                return Err(too_many_rows());
            }
        }
    }
    Ok(())
}

fn too_many_rows() -> Error {
    Error::refused(format!("a sheet holds at most {MAX_ROWS} rows, the header among them"))
        .with_hint("write a .csv, .gpkg or .parquet")
}

fn write_batch(
    sheet: &mut Worksheet,
    columns: &[Column<'_>],
    batch: &RecordBatch,
    first: u32,
) -> Result<(), Fault> {
    let cells = columns.iter().zip(batch.columns());
    let cells: Vec<_> = cells
        .map(|(column, array)| (column, array, Formatter::new(array, column.field.ty)))
        .collect();
    let mut text = String::new();
    for row in 0..batch.num_rows() {
        let mut is_blank = true;
        for (column, array, formatter) in cells.iter().filter(|(_, array, _)| array.is_valid(row)) {
            text.clear();
            formatter.write(row, &mut text);
            let written = column.write(sheet, first + row as u32, array, row, &text);
            written.map_err(|error| (row, error.in_column(&column.field.name)))?;
            is_blank = false;
        }
        if is_blank && columns[0].loss == Loss::Refuse {
            let error =
                Error::refused("the row has no value at all, and readers skip an empty row")
                    .in_column(&columns[0].field.name)
                    .with_hint(hint!(
                        "write the key too, or add " {accept_loss = true} " to leave the row empty"
                    ));
            return Err((row, error));
        }
    }
    Ok(())
}

/// How one field is written.
struct Column<'a> {
    field: &'a Field,
    /// Its column in the sheet.
    place: u16,
    /// Whether it is written as two coordinates.
    is_point: bool,
    loss: Loss,
    number: Format,
    text: Format,
}

impl<'a> Column<'a> {
    fn new(field: &'a Field, place: u16, is_point: bool, loss: Loss) -> Self {
        let number = match field.ty {
            // The general format shows twelve digits or more with an exponent.
            Type::Int64 | Type::Decimal(_, 0) => "0".to_owned(),
            Type::Decimal(_, scale @ ..=30) => format!("0.{}", "0".repeat(scale.into())),
            Type::Date => "yyyy-mm-dd".to_owned(),
            Type::Time => "hh:mm:ss".to_owned(),
            Type::Timestamp => "yyyy-mm-dd hh:mm:ss".to_owned(),
            _ => "General".to_owned(),
        };
        let [number, text] = [&number, "@"].map(|code| Format::new().set_num_format(code));
        Self { field, place, is_point, loss, number, text }
    }

    /// Writes a cell that is not null, and that CSV shows as `text`.
    fn write(
        &self,
        sheet: &mut Worksheet,
        at: u32,
        array: &ArrayRef,
        row: usize,
        text: &str,
    ) -> Result<()> {
        let written = if self.is_point {
            let point = coordinates(Some(array.as_binary::<i32>().value(row)), self.loss)?;
            sheet.write_row(at, self.place, point.into_iter().flatten())
        } else if self.field.ty == Type::Boolean {
            sheet.write_boolean(at, self.place, array.as_boolean().value(row))
        } else if let Some(number) = number(self.field.ty, array, row, text) {
            sheet.write_number_with_format(at, self.place, number, &self.number)
        } else if text.is_empty() {
            sheet.write_blank(at, self.place, &Format::new().set_num_format(EMPTY_TEXT_FORMAT))
        } else {
            sheet.write_string_with_format(at, self.place, self.fitted(text)?, &self.text)
        };
        written.map(drop).map_err(failed)
    }

    fn fitted<'t>(&self, text: &'t str) -> Result<&'t str> {
        let (start, can_be_cut) = (start_of(text, MAX_CELL_UNITS), self.field.ty == Type::Text);
        if start.len() == text.len() || (can_be_cut && self.loss == Loss::Accept) {
            return Ok(start);
        }
        let hint = match can_be_cut {
            true => hint!(
                "write another format, or add " {accept_loss = true} " to cut the text short"
            ),
            false => "write another format, or leave the column out".into(),
        };
        Err(Error::refused(format!(
            "the value is longer than the {MAX_CELL_UNITS} characters that a cell holds"
        ))
        .with_hint(hint))
    }
}

/// A value as Excel's number, if Excel keeps it so.
fn number(ty: Type, array: &ArrayRef, row: usize, text: &str) -> Option<f64> {
    let serial = |millis: i64| millis as f64 / MILLIS_PER_DAY as f64;
    let whole_millis = |micros: i64| (micros % 1000 == 0).then_some(micros / 1000);
    let since_1970 = |millis: i64| {
        let millis = millis - EPOCH * MILLIS_PER_DAY;
        SERIAL_DAYS.contains(&millis.div_euclid(MILLIS_PER_DAY)).then(|| serial(millis))
    };
    match ty {
        Type::Int16 | Type::Int32 | Type::Int64 | Type::Decimal(..) => {
            let text_digits = if text.contains('.') { text.trim_end_matches('0') } else { text };
            let digits =
                text_digits.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit);
            text.parse().ok().filter(|_| digits.count() <= MAX_DIGITS)
        }
        Type::Float32 | Type::Float64 => {
            text.parse().ok().filter(|value: &f64| value.is_normal() || value.to_bits() == 0)
        }
        Type::Date => {
            since_1970(i64::from(array.as_primitive::<Date32Type>().value(row)) * MILLIS_PER_DAY)
        }
        Type::Time => {
            whole_millis(array.as_primitive::<Time64MicrosecondType>().value(row)).map(serial)
        }
        Type::Timestamp => {
            since_1970(whole_millis(array.as_primitive::<TimestampMicrosecondType>().value(row))?)
        }
        _ => None,
    }
}

/// As much of a text as fits this many UTF-16 units.
fn start_of(text: &str, units: usize) -> &str {
    if text.len() <= units {
        return text;
    }
    let mut used = 0;
    let is_beyond = |character: char| {
        used += character.len_utf16();
        used > units
    };
    &text[..text.find(is_beyond).unwrap_or(text.len())]
}

/// The file is left for the caller to name, which knows what it will be called.
fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Io, "cannot write it").because(cause)
}
