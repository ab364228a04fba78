//! Rows in PostgreSQL's binary COPY format.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use geostrata_core::key_text;
use geostrata_model::{Error, Result, Rows, Type, Value, hint};

use super::{EPOCH_DAYS, EPOCH_MICROSECONDS};

/// The dates and timestamps that PostgreSQL has, counted from its epoch.
pub(super) const DAYS: Range<i32> = -2_451_545..2_145_031_949;
pub(super) const MICROSECONDS: Range<i64> = -211_813_488_000_000_000..9_223_371_331_200_000_000;

/// The bit of an EWKB type which says that an SRID follows.
const HAS_SRID: u32 = 0x2000_0000;

/// The column type that holds every value of `ty`, as `format_type` spells it.
pub(super) fn sql_type(ty: Type) -> String {
    let name = match ty {
        Type::Decimal(precision, scale) => return format!("numeric({precision},{scale})"),
        Type::Empty | Type::Text => "text",
        Type::Boolean => "boolean",
        Type::Int16 => "smallint",
        Type::Int32 => "integer",
        Type::Int64 => "bigint",
        Type::Float32 => "real",
        Type::Float64 => "double precision",
        Type::Binary => "bytea",
        Type::Date => "date",
        Type::Time => "time without time zone",
        Type::Timestamp => "timestamp without time zone",
        Type::Instant => "timestamp with time zone",
        // jsonb would respell numbers, and drop repeated members.
        Type::Json => "json",
        Type::Uuid => "uuid",
        Type::Geometry => "geometry",
    };
    name.to_owned()
}

/// Appends the cell of a row, or says what PostgreSQL cannot hold.
type Cell<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), &'static str> + 'a>;

fn cells(array: &ArrayRef, ty: Type, srid: u32) -> Cell<'_> {
    macro_rules! numbers {
        ($arrow:ty, $convert:expr) => {{
            let values = array.as_primitive::<$arrow>().values();
            Box::new(move |row, out| {
                let value = $convert(values[row]).ok_or("a date that far away")?;
                out.extend_from_slice(&value.to_be_bytes());
                Ok(())
            })
        }};
    }
    match ty {
        Type::Int16 => numbers!(Int16Type, Some),
        Type::Int32 => numbers!(Int32Type, Some),
        Type::Int64 => numbers!(Int64Type, Some),
        Type::Float32 => numbers!(Float32Type, Some),
        Type::Float64 => numbers!(Float64Type, Some),
        Type::Time => numbers!(Time64MicrosecondType, Some),
        Type::Date => numbers!(Date32Type, days),
        Type::Timestamp | Type::Instant => numbers!(TimestampMicrosecondType, microseconds),
        Type::Boolean => {
            let values = array.as_boolean();
            Box::new(move |row, out| {
                out.push(values.value(row).into());
                Ok(())
            })
        }
        Type::Decimal(_, scale) => {
            let values = array.as_primitive::<Decimal128Type>();
            Box::new(move |row, out| {
                numeric(values.value(row), scale, out);
                Ok(())
            })
        }
        Type::Empty | Type::Text | Type::Json => {
            let values = array.as_string::<i32>();
            let any_nul = values.value_data().contains(&0);
            Box::new(move |row, out| {
                if any_nul && values.value(row).contains('\0') {
                    return Err("text with a NUL character");
                }
                out.extend_from_slice(values.value(row).as_bytes());
                Ok(())
            })
        }
        Type::Uuid => {
            let values = array.as_string::<i32>();
            Box::new(move |row, out| {
                let id =
                    uuid::Uuid::try_parse(values.value(row)).map_err(|_| "a malformed UUID")?;
                out.extend_from_slice(id.as_bytes());
                Ok(())
            })
        }
        Type::Binary | Type::Geometry => {
            let values = array.as_binary::<i32>();
            Box::new(move |row, out| {
                match values.value(row).split_first_chunk().filter(|_| srid != 0) {
                    Some((&[order, a, b, c, d], body)) => {
                        let code = u32::from_le_bytes([a, b, c, d]) | HAS_SRID;
                        out.push(order);
                        out.extend_from_slice(
                            [code.to_le_bytes(), srid.to_le_bytes()].as_flattened(),
                        );
                        out.extend_from_slice(body);
                    }
                    None => out.extend_from_slice(values.value(row)),
                }
                Ok(())
            })
        }
    }
}

fn days(since_1970: i32) -> Option<i32> {
    since_1970.checked_sub(EPOCH_DAYS).filter(|days| DAYS.contains(days))
}

fn microseconds(since_1970: i64) -> Option<i64> {
    since_1970.checked_sub(EPOCH_MICROSECONDS).filter(|time| MICROSECONDS.contains(time))
}

/// A numeric has digits in base 10,000, aligned at the decimal point.
fn numeric(value: i128, scale: u8, out: &mut Vec<u8>) {
    let (mut rest, mut digits, mut count) = (value.unsigned_abs(), [0; 12], 0);
    let fraction_digits = scale.div_ceil(4);
    let mut padding = 10u128.pow(u32::from(fraction_digits * 4 - scale));
    while rest > 0 {
        digits[count] = (rest % (10_000 / padding) * padding) as i16;
        (rest, padding, count) = (rest / (10_000 / padding), 1, count + 1);
    }
    let weight = count as i16 - i16::from(fraction_digits) - 1;
    let head = [count as i16, weight, if value < 0 { 0x4000 } else { 0 }, scale.into()];
    out.extend(head.iter().chain(digits[..count].iter().rev()).flat_map(|word| word.to_be_bytes()));
}

/// Rows on their way to a table.
pub(super) struct Outgoing<'a> {
    pub rows: &'a dyn Rows,
    /// Where the key's columns are.
    pub key: Vec<usize>,
    /// One for each column, which is zero unless it is geometry.
    pub srids: Vec<u32>,
}

impl Outgoing<'_> {
    pub fn encode(&self, part: usize) -> Result<Vec<Vec<u8>>> {
        self.rows.read(part)?.map(|batch| self.encode_batch(&batch?)).collect()
    }

    fn encode_batch(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let columns: Vec<_> = (batch.columns().iter().zip(self.rows.fields()).zip(&self.srids))
            .map(|((array, field), &srid)| (array.nulls(), cells(array, field.ty, srid), field))
            .collect();
        let mut out = Vec::with_capacity(batch.num_rows() * columns.len() * 16);
        for row in 0..batch.num_rows() {
            out.extend_from_slice(&(columns.len() as i16).to_be_bytes());
            for (nulls, cell, field) in &columns {
                out.extend_from_slice(&(-1i32).to_be_bytes());
                if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                    continue;
                }
                let start = out.len();
                cell(row, &mut out).map_err(|what| {
                    let error = Error::refused(format!("PostgreSQL cannot hold {what}"));
                    self.about_cell(error, batch, row, &field.name)
                })?;
                let length = (out.len() - start) as i32;
                out[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
        Ok(out)
    }

    fn about_cell(&self, error: Error, batch: &RecordBatch, row: usize, column: &str) -> Error {
        let value = |&at: &usize| Value::at(batch.column(at), self.rows.fields()[at].ty, row);
        error
            .at_key(key_text(&self.key.iter().map(value).collect::<Vec<_>>()))
            .in_column(column)
            .with_hint(hint!("correct the value, or leave the column out with " {columns}))
    }

    /// Adds the cell that the server names in a context such as `COPY t, line 3, column c`.
    pub fn locate(&self, error: Error, context: &str) -> Error {
        let found = || {
            let (line, column) = context.split_once(", line ")?.1.split_once(", column ")?;
            let mut row = line.parse::<usize>().ok()?.checked_sub(1)?;
            for part in 0..self.rows.parts() {
                for batch in self.rows.read(part).ok()? {
                    let batch = batch.ok()?;
                    match row.checked_sub(batch.num_rows()) {
                        Some(later) => row = later,
                        None => return Some((batch, row, column)),
                    }
                }
            }
            None
        };
        match found() {
            Some((batch, row, column)) => self.about_cell(error, &batch, row, column),
            None => error,
        }
    }
}
