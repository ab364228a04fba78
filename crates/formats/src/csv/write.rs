//! Writing rows as delimited text.

use std::path::Path;

use arrow::array::{Array, AsArray, RecordBatch};
use geostrata_model::convert::{Formatter, write_float};
use geostrata_model::{Error, Field, Result, Type, hint};

use super::header::needs_quotes;
use super::{Formulas, SEPARATORS, usual_separator};
use crate::spelling::looks_typed;
use crate::text::{Fault, coordinates, header_names, write_float_cell, write_rows};
use crate::{Format, Loss, Output, WriteOptions};

struct Encoder<'a> {
    fields: &'a [Field],
    separator: u8,
    /// The column that is written as two coordinates.
    point: Option<usize>,
    loss: Loss,
    formulas: Formulas,
}

/// Writes a header and the rows, and returns their number.
pub(crate) fn write(
    path: &Path,
    format: Format,
    output: &Output<'_>,
    options: &WriteOptions,
) -> Result<u64> {
    let (fields, separator) = (output.rows.fields(), usual_separator(format));
    let (names, point) = header_names(fields, options.xy.as_ref())?;
    let mut header = String::new();
    for name in &names {
        let name = &*options.formulas.guard(name).map_err(|error| error.in_column(name))?;
        if needs_quotes(name) {
            write_quoted(name, &mut header)
        } else {
            header.push_str(name)
        }
        header.push(separator.into());
    }
    header.pop();
    header.push('\n');
    let encoder =
        Encoder { fields, separator, point, loss: options.loss, formulas: options.formulas };
    write_rows(path, output, [&header, ""], |_| {}, |batch, out| encoder.encode(batch, out))
}

impl Encoder<'_> {
    fn encode(&self, batch: &RecordBatch, out: &mut String) -> Result<(), Fault> {
        let columns = self.fields.iter().zip(batch.columns());
        let columns: Vec<_> = columns
            .map(|(field, array)| (field, array, array.nulls(), Formatter::new(array, field.ty)))
            .collect();
        let mut scratch = String::new();
        for row in 0..batch.num_rows() {
            let start = out.len();
            for (index, (field, array, nulls, formatter)) in columns.iter().enumerate() {
                let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
                match field.ty {
                    _ if self.point == Some(index) => {
                        let wkb = (!is_null).then(|| array.as_binary::<i32>().value(row));
                        self.write_point(wkb, out)
                            .map_err(|error| (row, error.in_column(&field.name)))?;
                    }
                    _ if is_null => {}
                    Type::Text | Type::Json => {
                        let text = self.formulas.guard(array.as_string::<i32>().value(row));
                        let text = &*text.map_err(|error| (row, error.in_column(&field.name)))?;
                        if self.has_syntax(text) || looks_typed(text, &mut scratch) {
                            write_quoted(text, out);
                        } else {
                            out.push_str(text);
                        }
                    }
                    Type::Geometry => {
                        let cell = out.len();
                        formatter.write(row, out);
                        if self.separator == b',' && out[cell..].contains(',') {
                            out.insert(cell, '"');
                            out.push('"');
                        }
                    }
                    Type::Float32 | Type::Float64 => write_float_cell(formatter, row, out),
                    _ => formatter.write(row, out),
                }
                out.push(self.separator.into());
            }
            out.pop();
            self.keep_empty_row(start, out).map_err(|error| (row, error))?;
            out.push('\n');
        }
        Ok(())
    }

    /// Whether a text holds something that a reader would take for structure. With only one
    /// column the header does not show which separator is meant, so all of them count.
    fn has_syntax(&self, text: &str) -> bool {
        let bytes = text.as_bytes();
        let is_syntax =
            |byte| (byte == self.separator) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
        bytes.iter().fold(false, |found, &byte| found | is_syntax(byte))
            || (self.fields.len() == 1 && bytes.iter().any(|byte| SEPARATORS.contains(byte)))
    }

    /// Readers skip a row with nothing in it. `""` keeps it, and is null in all but text columns.
    fn keep_empty_row(&self, start: usize, out: &mut String) -> Result<()> {
        if !out[start..].bytes().all(|byte| byte == self.separator) {
            return Ok(());
        }
        let typed =
            self.fields.iter().position(|field| !matches!(field.ty, Type::Text | Type::Empty));
        match (typed, self.loss) {
            (Some(index), _) => out.insert_str(start + index, "\"\""),
            (None, Loss::Accept) => out.insert_str(start, "\"\""),
            (None, Loss::Refuse) => {
                return Err(Error::refused(
                    "the row has no value at all, and readers skip an empty line",
                )
                .in_column(&self.fields[0].name)
                .with_hint(hint!(
                    "write the key too, or add " {accept_loss = true}
                    " to write empty text for the null"
                )));
            }
        }
        Ok(())
    }

    fn write_point(&self, wkb: Option<&[u8]>, out: &mut String) -> Result<()> {
        let point = coordinates(wkb, self.loss)?;
        point.inspect(|[x, _]| write_float(*x, out));
        out.push(self.separator.into());
        point.inspect(|[_, y]| write_float(*y, out));
        Ok(())
    }
}

fn write_quoted(text: &str, out: &mut String) {
    out.push('"');
    for piece in text.split_inclusive('"') {
        out.push_str(piece);
        out.extend(piece.ends_with('"').then_some('"'));
    }
    out.push('"');
}
