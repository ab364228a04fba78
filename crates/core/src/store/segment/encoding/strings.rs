//! A list of byte strings after their packed offsets. FSST codes and shapes are stored this way.

use std::ops::Range;

use geostrata_model::Result;

use super::chunk::{Chunk, PADDING};
use super::packed::{Packed, write_small};
use super::sieve::retain_rows;

/// Appends strings. There is an offset for the start of each, and one for the end of the last.
pub(super) fn write(offsets: &[i64], bytes: &[u8], out: &mut Vec<u8>) {
    write_small(offsets, out);
    out.extend_from_slice(bytes);
}

/// Room for the strings that are being decoded, kept from one chunk to the next.
#[derive(Default)]
pub(super) struct Gathered {
    pub ranges: Vec<Range<usize>>,
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

/// A stored list.
pub(super) struct Strings<'a> {
    offsets: Packed<'a>,
    bytes: Chunk<'a>,
}

impl<'a> Strings<'a> {
    pub fn parse(chunk: Chunk<'a>, count: usize) -> Result<Self> {
        Packed::parse(chunk, count + 1).map(|(offsets, bytes)| Self { offsets, bytes })
    }

    /// Clears, in a bitmap of all the strings, the bits of those that fail either test. The first is
    /// of their last byte, and should be quick.
    pub fn retain(
        &self,
        (keep, count): (&mut [u8], usize),
        may_end_in: impl Fn(u8) -> bool,
        test: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        let bytes = self.bytes.get(0..self.offsets.get(count)? as usize)?;
        let may_end_at =
            |end: i64| bytes.get((end as usize).wrapping_sub(1)).is_some_and(|&it| may_end_in(it));
        self.offsets.retain_from(1, keep, may_end_at)?;
        retain_rows(keep, count, |row| {
            let range = self.offsets.get(row)? as usize..self.offsets.get(row + 1)? as usize;
            self.bytes.get(range).map(&test)
        })
    }

    /// The strings of some stretches, one after another, and the end of each. [`PADDING`] follows
    /// the last. The ends before the last are as they were stored, and may be anything.
    pub fn gather<'r>(
        &self,
        stretches: &[Range<usize>],
        room: &'r mut Gathered,
    ) -> Result<(&'r [u8], &'r [usize])>
    where
        'a: 'r,
    {
        let Gathered { ranges, ends, bytes } = room;
        ranges.clear();
        ends.clear();
        let mut length = 0_usize;
        for rows in stretches {
            let start = self.offsets.get(rows.start)? as usize;
            let end = self.offsets.get(rows.end)? as usize;
            let shift = length.wrapping_sub(start);
            if rows.len() > 1 {
                let (first, inner) = (ends.len(), rows.start + 1..rows.end);
                ends.resize(first + inner.len(), 0);
                self.offsets.read(
                    std::slice::from_ref(&inner),
                    &mut ends[first..],
                    |slot, end| {
                        *slot = (end as usize).wrapping_add(shift);
                    },
                )?;
            }
            length = end.wrapping_add(shift);
            ends.push(length);
            ranges.push(start..end);
        }
        if let [only] = &ranges[..] {
            return Ok((self.bytes.padded(only.clone())?, ends));
        }
        self.bytes.warm(ranges);
        bytes.clear();
        for range in ranges.iter() {
            // A copy of a known size needs no call, and most strings are short.
            let (padded, end) = (self.bytes.padded(range.clone())?, bytes.len() + range.len());
            match range.len() {
                ..=16 => bytes.extend_from_slice(&padded[..16]),
                17..=64 => bytes.extend_from_slice(&padded[..64]),
                length => bytes.extend_from_slice(&padded[..length]),
            }
            bytes.truncate(end);
        }
        bytes.extend_from_slice(&[0; PADDING]);
        Ok((bytes, ends))
    }
}
