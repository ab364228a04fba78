//! Text in FSST (fast static symbol table): each byte is the code of up to eight bytes of text.
//!
//! A column of a segment has one table. The `fsst` crate trains it and compresses. Its decompressor
//! panics on damaged codes and does not tell where each string ends, so decoding is done here.

use std::ops::Range;

use fsst::{Compressor, ESCAPE_CODE};
use geostrata_model::Result;

use super::Builder;
use super::chunk::{Chunk, PADDING};
use super::strings::{self, Strings};

/// The bytes of a stored table: 255 symbols of eight bytes, then the length of each.
pub(in crate::store::segment) const TABLE_BYTES: usize = 255 * 9;

/// Appends some values, unless they shrink by less than a fifth.
pub(super) fn write(compressor: &Compressor, values: &[&[u8]], out: &mut Vec<u8>) -> bool {
    let (mut codes, mut ends) = (Vec::new(), vec![0]);
    compressor
        .compress_bulk_into::<{ Compressor::DEFAULT_BULK_LANES }>(values, &mut codes, &mut ends);
    let is_worthwhile = codes.len() * 5 <= values.iter().map(|it| it.len()).sum::<usize>() * 4;
    if is_worthwhile {
        strings::write(&Vec::from_iter(ends.into_iter().map(|end| end as i64)), &codes, out);
    }
    is_worthwhile
}

pub(super) fn table_of(compressor: &Compressor) -> Vec<u8> {
    let mut table = vec![0; TABLE_BYTES];
    let (symbols, lengths) = table.split_at_mut(255 * 8);
    for (slot, symbol) in symbols.as_chunks_mut().0.iter_mut().zip(compressor.symbol_table()) {
        *slot = symbol.to_u64().to_le_bytes();
    }
    lengths.iter_mut().zip(compressor.symbol_lengths()).for_each(|(slot, length)| *slot = *length);
    table
}

/// A stored table.
#[derive(Clone, Copy)]
pub(in crate::store::segment) struct Symbols<'a> {
    symbols: &'a [[u8; 8]; 255],
    lengths: &'a [u8; 255],
}

impl<'a> Symbols<'a> {
    pub fn parse(table: &'a [u8]) -> Option<Self> {
        Some(Self { symbols: table.as_chunks().0.first_chunk()?, lengths: table.last_chunk()? })
    }

    /// The text of a code other than the escape code, padded to eight bytes, and its length.
    #[inline(always)]
    fn symbol(self, code: u8) -> (&'a [u8; 8], usize) {
        (&self.symbols[usize::from(code)], usize::from(self.lengths[usize::from(code)].min(8)))
    }

    /// For each byte, whether the codes of `text` could end in it.
    pub(super) fn endings_of(self, text: &[u8]) -> [bool; 256] {
        // A byte that follows the escape code stands for itself.
        std::array::from_fn(|code| {
            let symbol = (code < 255).then(|| self.symbol(code as u8));
            text.last() == Some(&(code as u8))
                || symbol.is_some_and(|(symbol, length)| text.ends_with(&symbol[..length]))
        })
    }

    /// Whether some codes stand for `text`. How the text would be compressed now does not matter.
    pub(super) fn spell(self, codes: &[u8], text: &[u8]) -> bool {
        let (mut codes, mut text) = (codes.iter(), text.iter());
        while let Some(&code) = codes.next() {
            let part = match code {
                ESCAPE_CODE => codes.next().map(std::slice::from_ref),
                _ => Some(self.symbol(code)).map(|(symbol, length)| &symbol[..length]),
            };
            if !part.is_some_and(|part| part.iter().all(|byte| text.next() == Some(byte))) {
                return false;
            }
        }
        text.next().is_none()
    }
}

impl Builder {
    pub(super) fn push_symbols(
        &mut self,
        (chunk, total): (Chunk<'_>, usize),
        symbols: Symbols<'_>,
        stretches: &[Range<usize>],
    ) -> Result<()> {
        let (codes, ends) = Strings::parse(chunk, total)?.gather(stretches, &mut self.gathered)?;
        let codes = &codes[..codes.len() - PADDING];
        if self.text.len() < codes.len() * 8 + 8 {
            self.text.resize(codes.len() * 8 + 8, 0);
            self.positions.resize(codes.len() + 2, 0);
        }
        // All the strings are decoded as one, which spares a mispredicted branch for each. Where
        // each code's text starts tells afterwards where they end.
        let (text, positions) = (&mut self.text[..], &mut self.positions[..=codes.len()]);
        let (mut at, mut length) = (0, 0);
        while let Some(&code) = codes.get(at) {
            positions[at] = length as u32;
            if code == ESCAPE_CODE {
                text[length] = *codes.get(at + 1).ok_or_else(|| chunk.malformed())?;
                (at, length) = (at + 2, length + 1);
            } else {
                let (symbol, bytes) = symbols.symbol(code);
                text[length..length + 8].copy_from_slice(symbol);
                (at, length) = (at + 1, length + bytes);
            }
        }
        positions[codes.len()] = length as u32;
        // An end that is out of place gives an offset that the finished array refuses.
        let before = self.bytes.len() as u32;
        let offset =
            |&end| positions.get(end).map_or(-1, |it: &u32| it.wrapping_add(before) as i32);
        self.offsets.extend(ends.iter().map(offset));
        self.bytes.extend_from_slice(&text[..length]);
        Ok(())
    }
}
