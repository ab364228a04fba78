//! How the cells of one column of one zone are stored, as a *chunk*.
//!
//! A chunk is a byte of flags, a validity bitmap if it has nulls, and its values in one of several
//! light encodings. Each of them gives any row without decoding the others, and gives back every bit.
//! Decoders take nothing on trust: a chunk that makes no sense is an error, never a panic.

mod bits;
mod builder;
mod chunk;
mod dictionary;
mod encoder;
mod grid;
mod numbers;
mod packed;
mod plain;
mod shapes;
mod sieve;
mod span;
mod strings;
mod symbols;
#[cfg(test)]
mod tests;
#[cfg(any(test, fuzzing))]
pub mod trials;

use std::ops::Range;

use arrow::array::ArrayData;
use arrow::datatypes::DataType;
use geostrata_model::{Error, Result};

pub(super) use self::builder::Builder;
pub(super) use self::chunk::Chunk;
pub(super) use self::encoder::Encoder;
pub(super) use self::sieve::{Sieve, set_bits};
pub(super) use self::span::EVERYTHING;
pub(crate) use self::span::ValueSpan;
use self::symbols::Symbols;
pub(super) use self::symbols::TABLE_BYTES;
use super::pages::Pages;

/// The lowest bit of the flags. The others are the number of the encoding.
const HAS_NULLS: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Encoding {
    Plain,
    /// Plain strings whose ends take 32 bits instead of 16.
    PlainWide,
    Integers,
    Floats,
    Dictionary,
    Symbols,
    Shapes,
}

impl Encoding {
    const ALL: [Self; 7] = {
        use Encoding::*;
        [Plain, PlainWide, Integers, Floats, Dictionary, Symbols, Shapes]
    };
}

/// The bytes that one plain value takes; none for text and binary.
fn width(ty: &DataType) -> Option<usize> {
    if *ty == DataType::Boolean { Some(1) } else { ty.primitive_width() }
}

/// The bytes that the values of `rows` take when they are plain.
pub(super) fn size(data: &ArrayData, rows: Range<usize>) -> usize {
    match width(data.data_type()) {
        Some(width) => width * rows.len(),
        None => {
            let offsets = data.buffer::<i32>(0);
            (offsets[rows.end] - offsets[rows.start]) as usize + rows.len() * 2
        }
    }
}

#[cold]
fn too_large() -> Error {
    Error::invalid("one batch of a column holds more than 2 GB")
}

/// A chunk whose flags have been read.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    rows: usize,
    validity: Option<&'a [u8]>,
    encoding: Encoding,
    values: Chunk<'a>,
    /// The segment, and where the column's symbol table is in it.
    table: (&'a Pages, Option<usize>),
}

impl<'a> Cells<'a> {
    #[inline]
    pub fn parse(chunk: Chunk<'a>, rows: usize, table: (&'a Pages, Option<usize>)) -> Result<Self> {
        let flags = chunk.get(0..1)?[0];
        let encoding = Encoding::ALL.get(usize::from(flags >> 1)).ok_or_else(|| chunk.malformed());
        let validity = (flags & HAS_NULLS != 0).then(|| chunk.get(1..1 + rows.div_ceil(8)));
        let validity = validity.transpose()?;
        let values = chunk.after(1 + validity.map_or(0, <[u8]>::len))?;
        Ok(Self { rows, validity, encoding: *encoding?, values, table })
    }

    pub fn is_dictionary(&self) -> bool {
        self.encoding == Encoding::Dictionary
    }

    fn symbols(&self) -> Result<Symbols<'a>> {
        let (pages, at) = self.table;
        let table = at.map(|at| pages.get(at..at.saturating_add(TABLE_BYTES))).transpose()?;
        table.and_then(Symbols::parse).ok_or_else(|| self.values.malformed())
    }
}
