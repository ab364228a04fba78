//! Turning values of one type into another, and into and out of text.

mod builder;
mod calendar;
mod cast;
mod format;
mod infer;
mod parse;
pub(crate) mod size;
#[cfg(test)]
mod tests;

pub use builder::Builder;
pub use cast::{convert, convert_or_null};
pub use format::{Formatter, write_float};
pub(crate) use format::{write_geometry, write_hex};
pub use infer::{Inference, infer};
pub use parse::without_offset;
pub use size::{MAX_RECORD_BYTES, MAX_VALUE_BYTES, too_large};

use crate::Error;

/// The largest integer up to which a 64-bit float holds every integer.
const FLOAT_INTEGERS: u64 = 1 << 53;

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

/// A text in quotes for a message, cut short when it is long.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
