//! Text or binary with few distinct values: each is stored once, and a row has its number.

use std::ops::Range;

use geostrata_model::Result;

use super::chunk::{Chunk, PADDING};
use super::packed::{Packed, write_small};
use super::plain::bytes_of;
use super::{Builder, too_large};

pub(super) const MOST_ENTRIES: usize = 256;
/// The size of the hash table that finds the distinct values.
const SLOTS: usize = 4 * MOST_ENTRIES;

/// The first and last eight bytes of a value. With its length, they are all of a short one.
#[inline]
fn outline(value: &[u8]) -> (u64, u64) {
    if let Some((head, tail)) = value.first_chunk().zip(value.last_chunk()) {
        return (u64::from_le_bytes(*head), u64::from_le_bytes(*tail));
    }
    match value.first_chunk().zip(value.last_chunk()) {
        Some((head, tail)) => (u32::from_le_bytes(*head).into(), u32::from_le_bytes(*tail).into()),
        None => (value.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0),
    }
}

/// The distinct values and the number of each row's, unless too few values repeat.
pub(super) fn build<'v>(values: &[&'v [u8]]) -> Option<(Vec<&'v [u8]>, Vec<i64>)> {
    let most = MOST_ENTRIES.min(values.len() / 2);
    let mut slots = [u16::MAX; SLOTS];
    let (mut entries, mut outlines) = (Vec::<&[u8]>::new(), Vec::new());
    let mut codes = Vec::with_capacity(values.len());
    for &value in values {
        let own @ (head, tail) = outline(value);
        let hash =
            (head ^ tail.rotate_left(29) ^ value.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut slot = (hash >> 54) as usize;
        let code = loop {
            let code = usize::from(slots[slot % SLOTS]);
            match entries.get(code) {
                None => break entries.len(),
                Some(entry)
                    if (outlines[code], entry.len()) == (own, value.len())
                        && (value.len() <= 16 || *entry == value) =>
                {
                    break code;
                }
                Some(_) => slot += 1,
            }
        };
        if code == entries.len() {
            // If the first values all differ, the rest need not be looked at.
            if code == most || code == 64 && codes.len() == 64 {
                return None;
            }
            slots[slot % SLOTS] = code as u16;
            entries.push(value);
            outlines.push(own);
        }
        codes.push(code as i64);
    }
    Some((entries, codes))
}

pub(super) fn write(entries: &[&[u8]], codes: &[i64], out: &mut Vec<u8>) {
    out.push((entries.len() - 1) as u8);
    let mut end = 0;
    for entry in entries {
        end += entry.len() as u32;
        out.extend(end.to_le_bytes());
    }
    entries.iter().for_each(|entry| out.extend_from_slice(entry));
    write_small(codes, out);
}

/// A stored dictionary, with the rows' codes.
pub(super) struct Dictionary<'a> {
    ends: &'a [[u8; 4]],
    entries: Chunk<'a>,
    pub codes: Packed<'a>,
}

impl<'a> Dictionary<'a> {
    pub fn parse(chunk: Chunk<'a>, rows: usize) -> Result<Self> {
        let count = usize::from(chunk.get(0..1)?[0]) + 1;
        let ends = chunk.get(1..1 + count * 4)?.as_chunks().0;
        let entries = chunk.after(1 + count * 4)?;
        let (codes, _) = Packed::parse(entries.after(bytes_of(ends, &(0..count)).end)?, rows)?;
        Ok(Self { ends, entries, codes })
    }

    pub fn entries(&self) -> impl Iterator<Item = Result<&'a [u8]>> {
        (0..self.ends.len()).map(|code| self.entries.get(bytes_of(self.ends, &(code..code + 1))))
    }
}

impl Builder {
    /// Appends `count` values from some stretches of a dictionary's rows.
    pub(super) fn push_entries(
        &mut self,
        dictionary: &Dictionary<'_>,
        stretches: &[Range<usize>],
        count: usize,
    ) -> Result<()> {
        const SHORT: usize = 32;
        // The codes stand where the offsets will be.
        let first = self.offsets.len();
        self.offsets.resize(first + count, 0);
        let slots = &mut self.offsets[first..];
        dictionary.codes.read(stretches, slots, |slot, code| *slot = i32::from(code as u8))?;
        for slot in slots {
            let code = *slot as usize;
            if code >= dictionary.ends.len() {
                return Err(dictionary.entries.malformed());
            }
            let padded = dictionary.entries.padded(bytes_of(dictionary.ends, &(code..code + 1)))?;
            let length = padded.len() - PADDING;
            let end = self.bytes.len() + length;
            *slot = i32::try_from(end).map_err(|_| too_large())?;
            // A copy of a known size needs no call.
            match length {
                ..=SHORT => self.bytes.extend_from_slice(&padded[..SHORT]),
                _ => self.bytes.extend_from_slice(&padded[..length]),
            }
            self.bytes.truncate(end);
        }
        Ok(())
    }
}
