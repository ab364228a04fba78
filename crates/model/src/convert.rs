//! Turning values of one type into another, and into and out of text.

use arrow::array::{Array, ArrayRef};

use crate::{Error, Type};

/// A value that does not fit the type it was asked to become.
#[derive(Debug)]
pub struct Misfit {
    /// Its index in the array.
    pub index: usize,
    /// What is wrong with it, quoting the value.
    pub error: Error,
}

impl From<Misfit> for Error {
    fn from(misfit: Misfit) -> Self {
        misfit.error
    }
}

/// Converts between any two types, exactly or not at all: text is parsed, 3.0 becomes the integer
/// 3, and 3.5 or 2^53 + 1 as a float is a misfit. Equal types cost nothing.
///
/// Stored cells are read through this after their column is widened, so for widening steps the
/// path must not matter: integer 1 and float 1.0 both become the text `1`, a decimal loses its
/// trailing zeros, and a 32-bit float becomes the text of the 64-bit float that equals it.
/// Text from any type converts back to the same value.
pub fn convert(array: &ArrayRef, from: Type, to: Type) -> Result<ArrayRef, Misfit> {
    todo!()
}

/// Like [`convert`], but misfits become null.
pub fn convert_or_null(array: &ArrayRef, from: Type, to: Type) -> ArrayRef {
    todo!()
}

/// Writes the non-null cells of one array as CSV shows them.
pub struct Formatter<'a> {
    array: &'a dyn Array,
}

impl<'a> Formatter<'a> {
    /// Prepares to write an array that holds `ty`.
    pub fn new(array: &'a dyn Array, ty: Type) -> Self {
        todo!()
    }

    /// Appends the cell at `row`, unquoted.
    pub fn write(&self, row: usize, out: &mut String) {
        todo!()
    }
}

/// The narrowest type that holds both `seen` and this non-null text without harming it.
/// Start from [`Type::Empty`].
pub fn infer(seen: Type, text: &str) -> Type {
    todo!()
}
