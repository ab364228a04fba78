//! Ruling out rows by their encoded cells, before any array is built.

use std::cell::OnceCell;

use geostrata_model::Result;

use super::dictionary::{Dictionary, MOST_ENTRIES};
use super::numbers::{Floats, float_ordinal};
use super::packed::Packed;
use super::plain::{bytes_of, offset};
use super::strings::Strings;
use super::{Cells, Encoding, ValueSpan};
use crate::store::segment::zones::ZONE_ROWS;

/// The places of the bits that are set among the first `count` of a bitmap.
pub(in crate::store::segment) fn set_bits(
    bits: &[u8],
    count: usize,
) -> impl Iterator<Item = usize> {
    arrow::util::bit_iterator::BitIndexIterator::new(bits, 0, count)
}

/// Clears those of the first `count` bits of a bitmap whose rows fail a test.
pub(super) fn retain_rows(
    keep: &mut [u8],
    count: usize,
    test: impl Fn(usize) -> Result<bool>,
) -> Result<()> {
    let mut before = [0; ZONE_ROWS / 8];
    before[..keep.len()].copy_from_slice(keep);
    for row in set_bits(&before, count) {
        keep[row / 8] &= !(u8::from(!test(row)?) << (row % 8));
    }
    Ok(())
}

/// Clears the bits of a bitmap whose items fail a test. It tests them all, without branching.
#[inline]
pub(super) fn retain_by<T>(keep: &mut [u8], items: &[T], test: impl Fn(&T) -> bool) {
    let mut passes = [0; ZONE_ROWS];
    passes.iter_mut().zip(items).for_each(|(passes, item)| *passes = u8::from(test(item)));
    for (keep, eight) in keep.iter_mut().zip(passes.as_chunks().0) {
        // The product gathers the lowest bit of each of the eight bytes in its top byte.
        *keep &= (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    }
}

/// Looks for the values of a span in the chunks of one column of one segment.
pub(in crate::store::segment) struct Sieve<'a> {
    pub span: &'a ValueSpan,
    /// The FSST codes that its only string could end in.
    endings: OnceCell<[bool; 256]>,
}

impl<'a> Sieve<'a> {
    pub fn new(span: &'a ValueSpan) -> Self {
        Self { span, endings: OnceCell::new() }
    }

    /// Clears, in a bitmap of a chunk's rows, bits of rows whose values are not in the span. Returns
    /// whether it has cleared all of those, which depends on the encoding.
    pub fn sift(&self, cells: &Cells<'_>, keep: &mut [u8]) -> Result<bool> {
        let (Cells { values, rows, .. }, span) = (*cells, self.span);
        keep.iter_mut()
            .zip(cells.validity.unwrap_or_default())
            .for_each(|(keep, bits)| *keep &= bits);
        match (cells.encoding, span.only_string()) {
            (Encoding::Integers, _) if !span.ty.is_floating() => {
                Packed::parse(values, rows)?.0.retain_from(0, keep, |it| span.has_ordinal(it))?;
            }
            (Encoding::Floats, _) => {
                let mut floats = vec![0.0; rows];
                Floats::parse(values, rows)?.read(std::slice::from_ref(&(0..rows)), &mut floats)?;
                retain_by(keep, &floats, |&float| span.has_ordinal(float_ordinal(float)));
            }
            (Encoding::Dictionary, _) => {
                let dictionary = Dictionary::parse(values, rows)?;
                let mut is_within = [false; MOST_ENTRIES];
                for (is_within, entry) in is_within.iter_mut().zip(dictionary.entries()) {
                    *is_within = span.has_string(entry?);
                }
                dictionary.codes.retain_from(0, keep, |code| is_within[usize::from(code as u8)])?;
            }
            (Encoding::Symbols, Some(text)) => {
                let symbols = cells.symbols()?;
                let endings = self.endings.get_or_init(|| symbols.endings_of(text));
                let may_end_in = |code| endings[usize::from(code)];
                let is_text = |codes: &[u8]| symbols.spell(codes, text);
                Strings::parse(values, rows)?.retain((keep, rows), may_end_in, is_text)?;
            }
            (Encoding::Plain, Some(text)) => retain_plain::<2>(cells, text, keep)?,
            (Encoding::PlainWide, Some(text)) => retain_plain::<4>(cells, text, keep)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Keeps the plain strings, whose ends have `N` bytes each, that equal a text that is not empty.
fn retain_plain<const N: usize>(cells: &Cells<'_>, text: &[u8], keep: &mut [u8]) -> Result<()> {
    let ends = cells.values.get(0..cells.rows * N)?.as_chunks::<N>().0;
    let bytes = cells.values.after(cells.rows * N)?.get(0..bytes_of(ends, &(0..cells.rows)).end)?;
    retain_by(keep, ends, |end| bytes.get(offset(end).wrapping_sub(1)) == text.last());
    let value = |row: usize| bytes.get(bytes_of(ends, &(row..row + 1)));
    retain_rows(keep, cells.rows, |row| Ok(value(row) == Some(text)))
}
