//! Delimited text: CSV and TSV.
//!
//! Opening a file surveys all of it, to find each column's type and where the parts start.
//! Reading a part then parses its cells straight to the types that were asked for.

mod formulas;
mod header;
mod layer;
mod raw;
mod read;
mod records;
mod write;

pub use formulas::Formulas;
pub(crate) use layer::open;
pub(crate) use raw::RawText;
pub(crate) use write::write;

use crate::Format;

/// The separators that are found without being named.
const SEPARATORS: [u8; 4] = *b"|,;\t";

fn usual_separator(format: Format) -> u8 {
    if format == Format::Tsv { b'\t' } else { b',' }
}
