//! Writing values as text that reads back to the same value.

use std::fmt::Write;

use arrow::array::{Array, AsArray, BinaryArray, BooleanArray, StringArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType,
};

use super::FLOAT_INTEGERS;
use super::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, civil};
use crate::{Type, geometry};

/// Writes the non-null cells of one array as CSV shows them.
pub struct Formatter<'a>(Cells<'a>);

enum Cells<'a> {
    Boolean(&'a BooleanArray),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Decimal(&'a [i128], u8),
    Text(&'a StringArray),
    Binary(&'a BinaryArray),
    Date(&'a [i32]),
    Time(&'a [i64]),
    /// With the zone's letter, if any.
    Timestamp(&'a [i64], &'static str),
    Geometry(&'a BinaryArray),
}

impl<'a> Formatter<'a> {
    /// Prepares to write an array that holds `ty`.
    pub fn new(array: &'a dyn Array, ty: Type) -> Self {
        let micros = || array.as_primitive::<TimestampMicrosecondType>().values();
        Self(match ty {
            Type::Boolean => Cells::Boolean(array.as_boolean()),
            Type::Int16 => Cells::Int16(array.as_primitive::<Int16Type>().values()),
            Type::Int32 => Cells::Int32(array.as_primitive::<Int32Type>().values()),
            Type::Int64 => Cells::Int64(array.as_primitive::<Int64Type>().values()),
            Type::Float32 => Cells::Float32(array.as_primitive::<Float32Type>().values()),
            Type::Float64 => Cells::Float64(array.as_primitive::<Float64Type>().values()),
            Type::Decimal(_, scale) => {
                Cells::Decimal(array.as_primitive::<Decimal128Type>().values(), scale)
            }
            Type::Empty | Type::Text | Type::Json | Type::Uuid => Cells::Text(array.as_string()),
            Type::Binary => Cells::Binary(array.as_binary()),
            Type::Date => Cells::Date(array.as_primitive::<Date32Type>().values()),
            Type::Time => Cells::Time(array.as_primitive::<Time64MicrosecondType>().values()),
            Type::Timestamp => Cells::Timestamp(micros(), ""),
            Type::Instant => Cells::Timestamp(micros(), "Z"),
            Type::Geometry => Cells::Geometry(array.as_binary()),
        })
    }

    /// Appends the cell at `row`, unquoted.
    pub fn write(&self, row: usize, out: &mut String) {
        match self.0 {
            Cells::Boolean(cells) => out.push_str(if cells.value(row) { "true" } else { "false" }),
            Cells::Int16(cells) => out.push_str(itoa::Buffer::new().format(cells[row])),
            Cells::Int32(cells) => out.push_str(itoa::Buffer::new().format(cells[row])),
            Cells::Int64(cells) => out.push_str(itoa::Buffer::new().format(cells[row])),
            Cells::Float32(cells) => write_shortest(cells[row], out),
            Cells::Float64(cells) => write_float(cells[row], out),
            Cells::Decimal(cells, scale) => write_decimal(cells[row], scale.into(), out),
            Cells::Text(cells) => out.push_str(cells.value(row)),
            Cells::Binary(cells) => write_hex(cells.value(row), out),
            Cells::Date(cells) => write_date(cells[row].into(), out),
            Cells::Time(cells) => write_time(cells[row], out),
            Cells::Timestamp(cells, zone) => {
                write_date(cells[row].div_euclid(MICROS_PER_DAY), out);
                out.push('T');
                write_time(cells[row].rem_euclid(MICROS_PER_DAY), out);
                out.push_str(zone);
            }
            Cells::Geometry(cells) => write_geometry(cells.value(row), out),
        }
    }
}

/// Appends the fewest digits that read back to the same float: `1`, `0.1`, `1e21`, `NaN`, `-inf`.
pub fn write_float(value: f64, out: &mut String) {
    // Without an exponent these would pass for integers that no float can be trusted with.
    if value.abs() > FLOAT_INTEGERS as f64 && value.abs() < 1e16 {
        let _ = write!(out, "{value:e}");
    } else {
        write_shortest(value, out);
    }
}

fn write_shortest(value: impl zmij::Float, out: &mut String) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(value);
    match text.as_bytes() {
        [.., b'.', b'0'] => out.push_str(&text[..text.len() - 2]),
        [.., b'+', _, _] | [.., b'+', _, _, _] => out.extend(text.split('+')),
        _ => out.push_str(text),
    }
}

fn write_decimal(units: i128, scale: usize, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(units.unsigned_abs());
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if units < 0 {
        out.push('-');
    }
    out.push_str(if whole.is_empty() { "0" } else { whole });
    write_fraction(fraction, scale, out);
}

/// Appends the last digits of a fraction with `places` places, unless it is zero.
fn write_fraction(digits: &str, places: usize, out: &mut String) {
    let kept = digits.trim_end_matches('0');
    if !kept.is_empty() {
        out.push('.');
        out.extend(std::iter::repeat_n('0', places - digits.len()));
        out.push_str(kept);
    }
}

fn write_pair(number: i64, out: &mut String) {
    if (0..100).contains(&number) {
        out.push(char::from(b'0' + number as u8 / 10));
        out.push(char::from(b'0' + number as u8 % 10));
    } else {
        out.push_str(itoa::Buffer::new().format(number));
    }
}

fn write_date(days: i64, out: &mut String) {
    let (year, month, day) = civil(days);
    if (0..10_000).contains(&year) {
        write_pair(year / 100, out);
        write_pair(year % 100, out);
    } else {
        let _ = write!(out, "{year:+07}");
    }
    for number in [month, day] {
        out.push('-');
        write_pair(number, out);
    }
}

fn write_time(micros: i64, out: &mut String) {
    let seconds = micros.div_euclid(MICROS_PER_SECOND);
    write_pair(seconds / 3600, out);
    for number in [seconds / 60 % 60, seconds % 60] {
        out.push(':');
        write_pair(number, out);
    }
    write_fraction(itoa::Buffer::new().format(micros.rem_euclid(MICROS_PER_SECOND)), 6, out);
}

/// Appends `\x` and two hexadecimal digits a byte.
pub(crate) fn write_hex(bytes: &[u8], out: &mut String) {
    out.push_str("\\x");
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    out.extend(nibbles.map(|nibble| char::from(b"0123456789abcdef"[usize::from(nibble)])));
}

/// Appends WKT, or the bytes themselves should they not be a geometry.
pub(crate) fn write_geometry(wkb: &[u8], out: &mut String) {
    let start = out.len();
    if geometry::write_wkt(wkb, out).is_err() {
        out.truncate(start);
        write_hex(wkb, out);
    }
}
