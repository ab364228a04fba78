//! Building an array of any type from cells of any kind.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder,
    Float64Builder, Int16Builder, Int32Builder, Int64Builder, StringBuilder,
    Time64MicrosecondBuilder, TimestampMicrosecondBuilder,
};

use super::{
    FLOAT_INTEGERS, MAX_VALUE_BYTES, parse, quote, too_large, write_float, write_geometry,
    write_hex,
};
use crate::{Error, Result, Type, Value, geometry};

/// Builds an array of one type from cells of any kind, each converted exactly.
///
/// A cell that does not fit is an error that quotes it, and adds nothing to the array.
///
/// ```
/// use geostrata_model::{Type, convert::Builder};
///
/// let mut builder = Builder::new(Type::Int32, 2);
/// builder.push_text("42")?;
/// builder.push_float(3.0)?;
/// assert!(builder.push_text("3.5").is_err());
/// assert_eq!(builder.finish().len(), 2);
/// # Ok::<(), geostrata_model::Error>(())
/// ```
pub struct Builder {
    ty: Type,
    cells: Cells,
    scratch: Vec<u8>,
}

enum Cells {
    Boolean(BooleanBuilder),
    Int16(Int16Builder),
    Int32(Int32Builder),
    Int64(Int64Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    Decimal(Decimal128Builder, u8, u8),
    Text(StringBuilder),
    Binary(BinaryBuilder),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
}

/// Evaluates one expression on whichever Arrow builder is inside.
macro_rules! with_cells {
    ($cells:expr, $name:ident => $body:expr) => {
        match $cells {
            Cells::Boolean($name) => $body,
            Cells::Int16($name) => $body,
            Cells::Int32($name) => $body,
            Cells::Int64($name) => $body,
            Cells::Float32($name) => $body,
            Cells::Float64($name) => $body,
            Cells::Decimal($name, ..) => $body,
            Cells::Text($name) => $body,
            Cells::Binary($name) => $body,
            Cells::Date($name) => $body,
            Cells::Time($name) => $body,
            Cells::Timestamp($name) => $body,
        }
    };
}

impl Builder {
    /// A builder with room for this many cells.
    pub fn new(ty: Type, rows: usize) -> Self {
        let cells = match ty {
            Type::Boolean => Cells::Boolean(BooleanBuilder::with_capacity(rows)),
            Type::Int16 => Cells::Int16(Int16Builder::with_capacity(rows)),
            Type::Int32 => Cells::Int32(Int32Builder::with_capacity(rows)),
            Type::Int64 => Cells::Int64(Int64Builder::with_capacity(rows)),
            Type::Float32 => Cells::Float32(Float32Builder::with_capacity(rows)),
            Type::Float64 => Cells::Float64(Float64Builder::with_capacity(rows)),
            Type::Decimal(precision, scale) => {
                let cells = Decimal128Builder::with_capacity(rows).with_data_type(ty.arrow());
                Cells::Decimal(cells, precision, scale)
            }
            Type::Empty | Type::Text | Type::Json | Type::Uuid => {
                Cells::Text(StringBuilder::with_capacity(rows, rows * 16))
            }
            Type::Binary | Type::Geometry => {
                Cells::Binary(BinaryBuilder::with_capacity(rows, rows * 32))
            }
            Type::Date => Cells::Date(Date32Builder::with_capacity(rows)),
            Type::Time => Cells::Time(Time64MicrosecondBuilder::with_capacity(rows)),
            Type::Timestamp | Type::Instant => Cells::Timestamp(
                TimestampMicrosecondBuilder::with_capacity(rows).with_data_type(ty.arrow()),
            ),
        };
        Self { ty, cells, scratch: Vec::new() }
    }

    /// The type of the array.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// Adds a null.
    #[inline]
    pub fn push_null(&mut self) {
        with_cells!(&mut self.cells, cells => cells.append_null());
    }

    /// Parses a text. Unless the array holds text, spaces around it are ignored and a blank is null.
    #[inline(always)]
    pub fn push_text(&mut self, text: &str) -> Result<()> {
        match &mut self.cells {
            Cells::Text(cells) if matches!(self.ty, Type::Text) => append_text(cells, text),
            _ => self.push_parsed(text),
        }
    }

    fn push_parsed(&mut self, whole: &str) -> Result<()> {
        let (ty, text) = (self.ty, whole.trim_ascii());
        if text.is_empty() && !matches!(ty, Type::Empty) {
            self.push_null();
            return Ok(());
        }
        let pushed = match &mut self.cells {
            Cells::Boolean(cells) => parse::boolean(text).map(|v| cells.append_value(v)),
            Cells::Int16(cells) => parse::integer(text).map(|v| cells.append_value(v)),
            Cells::Int32(cells) => parse::integer(text).map(|v| cells.append_value(v)),
            Cells::Int64(cells) => parse::integer(text).map(|v| cells.append_value(v)),
            Cells::Float32(cells) => parse::float32(text).map(|v| cells.append_value(v)),
            Cells::Float64(cells) => parse::float64(text).map(|v| cells.append_value(v)),
            Cells::Decimal(cells, precision, scale) => {
                parse::decimal(text, *precision, *scale).map(|v| cells.append_value(v))
            }
            Cells::Date(cells) => parse::date(text).map(|v| cells.append_value(v)),
            Cells::Time(cells) => parse::time(text).map(|v| cells.append_value(v)),
            Cells::Timestamp(cells) => {
                let parse = if ty == Type::Instant { parse::instant } else { parse::timestamp };
                parse(text).map(|v| cells.append_value(v))
            }
            Cells::Text(cells) if ty == Type::Json => {
                serde_json::from_str::<serde::de::IgnoredAny>(whole)
                    .map_err(|cause| misfit(text, ty).because(cause))?;
                return append_text(cells, whole);
            }
            Cells::Text(cells) if ty == Type::Uuid => uuid::Uuid::try_parse(text).ok().map(|id| {
                cells.append_value(id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()))
            }),
            Cells::Text(_) => None,
            Cells::Binary(cells) => {
                self.scratch.clear();
                // WKB starts with its byte order, 00 or 01.
                let bare = (ty == Type::Geometry && text.starts_with('0')).then_some(text);
                match text.strip_prefix("\\x").or(bare) {
                    Some(hex) => {
                        let bytes = parse::hex(hex).ok_or_else(|| misfit(text, ty))?;
                        return self.push_bytes(&bytes);
                    }
                    None if ty == Type::Geometry => {
                        geometry::parse_wkt(text, &mut self.scratch)?;
                        return append_bytes(cells, &self.scratch);
                    }
                    None => None,
                }
            }
        };
        pushed.ok_or_else(|| misfit(text, ty))
    }

    /// Adds true or false, which are 1 and 0 to a number.
    pub fn push_boolean(&mut self, value: bool) -> Result<()> {
        match self.cells {
            Cells::Text(_) => self.push_text(if value { "true" } else { "false" }),
            _ => self.push_integer(value.into()),
        }
    }

    /// Adds an integer. A float takes none beyond 2^53.
    #[inline]
    pub fn push_integer(&mut self, value: i64) -> Result<()> {
        match &mut self.cells {
            Cells::Int64(cells) => cells.append_value(value),
            Cells::Float32(_) | Cells::Float64(_) => {
                if value.unsigned_abs() > FLOAT_INTEGERS {
                    return Err(misfit(&value.to_string(), self.ty));
                }
                return self.push_float(value as f64);
            }
            _ => return self.push_text(itoa::Buffer::new().format(value)),
        }
        Ok(())
    }

    /// Adds a float.
    #[inline]
    pub fn push_float(&mut self, value: f64) -> Result<()> {
        let text = || {
            let mut text = String::new();
            write_float(value, &mut text);
            text
        };
        match &mut self.cells {
            Cells::Float64(cells) => cells.append_value(value),
            Cells::Float32(cells) if f64::from(value as f32) == value || value.is_nan() => {
                cells.append_value(value as f32);
            }
            Cells::Int16(_) | Cells::Int32(_) | Cells::Int64(_)
                if value.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&value) =>
            {
                return self.push_integer(value as i64);
            }
            Cells::Float32(_) => return Err(misfit(&text(), self.ty)),
            _ => return self.push_text(&text()),
        }
        Ok(())
    }

    /// Adds bytes, which a geometry array reads as WKB.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        if let Cells::Binary(cells) = &mut self.cells {
            if self.ty == Type::Binary {
                return append_bytes(cells, bytes);
            }
            self.scratch.clear();
            geometry::normalize_into(bytes, &mut self.scratch)?;
            return append_bytes(cells, &self.scratch);
        }
        let mut text = String::new();
        write_hex(bytes, &mut text);
        self.push_text(&text)
    }

    /// Adds a value of any kind.
    pub fn push(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Null => {
                self.push_null();
                Ok(())
            }
            Value::Boolean(value) => self.push_boolean(*value),
            Value::Integer(value) => self.push_integer(*value),
            Value::Float(value) => self.push_float(*value),
            Value::Text(text) => self.push_text(text),
            Value::Geometry(wkb) if !matches!(self.cells, Cells::Binary(_)) => {
                let mut text = String::new();
                write_geometry(wkb, &mut text);
                self.push_text(&text)
            }
            Value::Binary(bytes) | Value::Geometry(bytes) => self.push_bytes(bytes),
        }
    }

    /// Hands over the array, and starts an empty one.
    pub fn finish(&mut self) -> ArrayRef {
        with_cells!(&mut self.cells, cells => Arc::new(cells.finish()))
    }
}

/// Arrow's offsets are 32 bits wide, and its builders panic beyond them.
#[inline]
fn check_room(used: usize, more: usize) -> Result<()> {
    if more > MAX_VALUE_BYTES {
        return Err(too_large());
    }
    if used + more > i32::MAX as usize {
        return Err(Error::invalid("the values of one batch take more than 2 GiB"));
    }
    Ok(())
}

#[inline(always)]
fn append_text(cells: &mut StringBuilder, text: &str) -> Result<()> {
    check_room(cells.values_slice().len(), text.len())?;
    cells.append_value(text);
    Ok(())
}

fn append_bytes(cells: &mut BinaryBuilder, bytes: &[u8]) -> Result<()> {
    check_room(cells.values_slice().len(), bytes.len())?;
    cells.append_value(bytes);
    Ok(())
}

#[cold]
fn misfit(text: &str, ty: Type) -> Error {
    let is_number = text.parse::<f64>().is_ok();
    let (problem, hint) = match ty {
        Type::Empty => {
            ("does not fit a column that holds only nulls".into(), "give the column a type")
        }
        Type::Boolean => ("is not a boolean".into(), "write true or false"),
        Type::Int16
        | Type::Int32
        | Type::Int64
        | Type::Float32
        | Type::Float64
        | Type::Decimal(..) => {
            if is_number {
                let problem = format!("does not fit the type {ty} exactly");
                (problem, "correct the value, or give the column a type that holds it")
            } else {
                (
                    "is not a number".into(),
                    "write a number like 1234 or 1234.5, or leave the cell empty",
                )
            }
        }
        Type::Date => ("is not a date".into(), "write a day of the calendar like 2024-12-31"),
        Type::Time => ("is not a time".into(), "write it like 23:59:00, to microseconds at most"),
        Type::Timestamp if parse::instant(text).is_some() => (
            "has a time zone, which a timestamp does not".into(),
            "remove the zone, or use a column of type instant",
        ),
        Type::Instant if parse::timestamp(text).is_some() => (
            "has no time zone, which an instant needs".into(),
            "write it like 2024-12-31T23:59:00Z or 2024-12-31T23:59:00+01:00",
        ),
        Type::Timestamp => (
            "is not a timestamp".into(),
            "write it like 2024-12-31T23:59:00, to microseconds at most",
        ),
        Type::Instant => (
            "is not an instant".into(),
            "write it like 2024-12-31T23:59:00Z, to microseconds at most",
        ),
        Type::Json | Type::Text => ("is not JSON".into(), "put text in double quotes"),
        Type::Uuid => {
            ("is not a UUID".into(), "write it like 6f1d3c2a-9b47-4e05-8c11-2d7a5e90b3f4")
        }
        Type::Binary => {
            ("is not binary data".into(), "write \\x and two hexadecimal digits a byte")
        }
        Type::Geometry => ("is not a geometry".into(), "write WKT, or WKB in hexadecimal digits"),
    };
    Error::invalid(format!("{} {problem}", quote(text))).with_hint(hint)
}
