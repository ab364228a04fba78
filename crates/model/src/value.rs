//! Single cells, for edits of a few rows and for showing rows to people.

use std::fmt;

use arrow::array::{Array, ArrayRef};

use crate::{Result, Type};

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
        todo!()
    }

    /// An array of `ty` with these values. Text is parsed; a value that does not fit is an error.
    pub fn array(values: &[Self], ty: Type) -> Result<ArrayRef> {
        todo!()
    }
}

/// As CSV shows it: null is empty and geometry is WKT.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

// Also: From<bool>, From<i64>, From<f64>, From<&str>, From<String>, and Serialize (always valid
// JSON: NaN and infinities as strings, geometry as WKT, binary as in CSV).
