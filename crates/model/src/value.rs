//! Single cells, for edits of a few rows and for showing rows to people.

use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float32Type, Float64Type, Int16Type, Int32Type, Int64Type};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::convert::{Builder, Formatter, write_float, write_geometry, write_hex};
use crate::rows::MemoryRows;
use crate::{Field, Result, Table, Type};

const BATCH_ROWS: usize = 4096;

/// One cell. Integers of every width are `Integer`, and floats are `Float`.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// A floating-point number.
    Float(f64),
    /// Text; also a decimal, date, time, timestamp, instant or JSON document, as CSV shows it.
    Text(String),
    /// Bytes.
    Binary(Vec<u8>),
    /// Little-endian ISO WKB.
    Geometry(Vec<u8>),
}

impl Value {
    /// The cell at `row` of an array that holds `ty`.
    pub fn at(array: &dyn Array, ty: Type, row: usize) -> Self {
        match ty {
            _ if array.is_null(row) => Self::Null,
            Type::Boolean => Self::Boolean(array.as_boolean().value(row)),
            Type::Int16 => Self::Integer(array.as_primitive::<Int16Type>().value(row).into()),
            Type::Int32 => Self::Integer(array.as_primitive::<Int32Type>().value(row).into()),
            Type::Int64 => Self::Integer(array.as_primitive::<Int64Type>().value(row)),
            Type::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            Type::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            Type::Binary => Self::Binary(array.as_binary::<i32>().value(row).to_vec()),
            Type::Geometry => Self::Geometry(array.as_binary::<i32>().value(row).to_vec()),
            _ => {
                let mut text = String::new();
                Formatter::new(array, ty).write(row, &mut text);
                Self::Text(text)
            }
        }
    }

    /// The cells at `row` of a batch with these fields.
    pub fn row(batch: &RecordBatch, fields: &[Field], row: usize) -> Vec<Self> {
        let cells = batch.columns().iter().zip(fields);
        cells.map(|(array, field)| Self::at(array, field.ty, row)).collect()
    }

    /// An array of `ty` with these values. Text is parsed; a value that does not fit is an error.
    pub fn array(values: &[Self], ty: Type) -> Result<ArrayRef> {
        let mut builder = Builder::new(ty, values.len());
        values.iter().try_for_each(|value| builder.push(value))?;
        Ok(builder.finish())
    }
}

/// As CSV shows it: null is empty and geometry is WKT.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        match self {
            Self::Null => {}
            Self::Boolean(value) => return value.fmt(f),
            Self::Integer(value) => return value.fmt(f),
            Self::Text(value) => return f.pad(value),
            Self::Float(value) => write_float(*value, &mut text),
            Self::Binary(bytes) => write_hex(bytes, &mut text),
            Self::Geometry(wkb) => write_geometry(wkb, &mut text),
        }
        f.pad(&text)
    }
}

/// Always valid JSON: NaN, infinities, bytes and geometry are strings, as CSV shows them.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Boolean(value) => serializer.serialize_bool(*value),
            Self::Integer(value) => serializer.serialize_i64(*value),
            Self::Float(value) if value.is_finite() => serializer.serialize_f64(*value),
            _ => serializer.collect_str(self),
        }
    }
}

/// Bytes, geometry and NaN come back as text, which their column's type reads as the same value.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::Bool(value) => Self::Boolean(value),
            serde_json::Value::String(text) => Self::Text(text),
            other => {
                let number = other.as_i64().map(Self::Integer).or(other.as_f64().map(Self::Float));
                number.unwrap_or(Self::Null)
            }
        })
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Text(value.to_owned())
    }
}

impl From<String> for Value {
    fn from(value: String) -> Self {
        Self::Text(value)
    }
}

impl MemoryRows {
    /// Rows that each have a value for every field. Text is parsed to the field's type.
    pub fn of(fields: Vec<Field>, rows: &[Vec<Value>]) -> Result<Self> {
        let batch = |rows: &[Vec<Value>]| {
            let array = |(index, field): (usize, &Field)| {
                let mut builder = Builder::new(field.ty, rows.len());
                let pushed = rows.iter().try_for_each(|row| builder.push(&row[index]));
                pushed.map(|()| builder.finish()).map_err(|error| error.in_column(&field.name))
            };
            let arrays = fields.iter().enumerate().map(array).collect::<Result<_>>()?;
            Field::batch(&fields, arrays, rows.len())
        };
        let batches = rows.chunks(BATCH_ROWS).map(batch).collect::<Result<_>>()?;
        Ok(Self { fields, batches })
    }

    /// Keys of a table, as rows.
    pub fn of_keys(table: &Table, keys: &[Vec<Value>]) -> Result<Self> {
        Self::of(table.key_columns().iter().map(|column| column.field.clone()).collect(), keys)
    }
}
