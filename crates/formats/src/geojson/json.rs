//! Single values to and from JSON, spelled as in a GeoJSON file.
//!
//! ```
//! use geostrata_formats::json::{Cells, read_value};
//! use geostrata_model::{Type, Value};
//!
//! let point = r#"{"type":"Point","coordinates":[1,2.5]}"#;
//! let value = read_value(serde_json::from_str(point).expect("it is JSON"), Type::Geometry)?;
//! let (array, mut json) = (Value::array(&[value], Type::Geometry)?, String::new());
//! Cells::new(&array, Type::Geometry).write(0, &mut json)?;
//! assert_eq!(json, point);
//! # Ok::<(), geostrata_model::Error>(())
//! ```

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Float32Type, Float64Type};
use geostrata_model::convert::{Builder, Formatter};
use geostrata_model::{ErrorKind, Result, Type, Value};
use serde_json::json;
use serde_json::value::RawValue;

use super::cell::{self, compact};
use super::object::not_geojson;
use super::shape;
use crate::Loss;
use crate::text::write_float_cell;

/// Appends WKB as a GeoJSON geometry. With [`Loss::Accept`], curves become lines and M is dropped.
pub fn write_geometry(wkb: &[u8], loss: Loss, out: &mut String) -> Result<()> {
    shape::write(wkb, loss, out)
}

/// The WKB of a GeoJSON geometry.
pub fn read_geometry(json: &RawValue) -> Result<Vec<u8>> {
    let mut wkb = Vec::new();
    shape::read(&serde_json::from_str(json.get()).map_err(not_geojson)?, Loss::Refuse, &mut wkb)?;
    Ok(wkb)
}

/// Adds a JSON value to a column, exactly or not at all. A geometry is GeoJSON, or WKT in a string.
pub fn push_value(builder: &mut Builder, json: &RawValue) -> Result<()> {
    match builder.ty() {
        Type::Geometry if json.get().starts_with('{') => builder.push_bytes(&read_geometry(json)?),
        _ => cell::push(builder, json, Loss::Refuse),
    }
}

/// A JSON value as a value of the type, by the rules of [`push_value`].
pub fn read_value(json: &RawValue, ty: Type) -> Result<Value> {
    let mut builder = Builder::new(ty, 1);
    push_value(&mut builder, json)?;
    Ok(Value::at(&builder.finish(), ty, 0))
}

/// Writes the cells of one array as JSON values.
pub struct Cells<'a> {
    pub(super) array: &'a dyn Array,
    ty: Type,
    formatter: Formatter<'a>,
}

impl<'a> Cells<'a> {
    /// The cells of an array that holds `ty`.
    pub fn new(array: &'a dyn Array, ty: Type) -> Self {
        Self { array, ty, formatter: Formatter::new(array, ty) }
    }

    /// Appends a cell. A geometry is GeoJSON, or WKT in a string if GeoJSON cannot hold it.
    #[inline]
    pub fn write(&self, row: usize, out: &mut String) -> Result<()> {
        if self.ty == Type::Geometry && self.array.is_valid(row) {
            match shape::write(self.array.as_binary::<i32>().value(row), Loss::Refuse, out) {
                Err(error) if error.kind() == ErrorKind::Refused => {}
                written => return written,
            }
        }
        self.write_property(row, out);
        Ok(())
    }

    /// Appends a cell, a geometry as WKT.
    /// Returns a JSON cell's text if what was written does not spell it exactly.
    #[inline]
    pub(super) fn write_property(&self, row: usize, out: &mut String) -> Option<&'a str> {
        let Self { array, ty, formatter } = self;
        match ty {
            _ if array.is_null(row) => out.push_str("null"),
            Type::Boolean | Type::Int16 | Type::Int32 | Type::Int64 | Type::Decimal(..) => {
                formatter.write(row, out)
            }
            Type::Float32 if array.as_primitive::<Float32Type>().value(row).is_finite() => {
                write_float_cell(formatter, row, out);
            }
            Type::Float64 if array.as_primitive::<Float64Type>().value(row).is_finite() => {
                write_float_cell(formatter, row, out);
            }
            Type::Text => write_string(array.as_string::<i32>().value(row), out),
            Type::Json => {
                let json = array.as_string::<i32>().value(row);
                if json == "null" || json.contains(['\n', '\r']) || json.trim_ascii() != json {
                    out.push_str(&compact(json));
                    return Some(json);
                }
                out.push_str(json);
            }
            _ => {
                // Of these texts only the `\x` of binary data needs an escape.
                out.push_str(if *ty == Type::Binary { "\"\\" } else { "\"" });
                formatter.write(row, out);
                out.push('"');
            }
        }
        None
    }
}

/// Appends text as a JSON string.
pub fn write_string(text: &str, out: &mut String) {
    if text
        .bytes()
        .fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'))
    {
        out.push_str(&json!(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}
