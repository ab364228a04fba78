//! The stored bytes of one column of one zone.

use std::ops::Range;

use geostrata_model::{Error, Result};

use crate::store::segment::pages::{PAGE, Pages};

/// How far a decoder may load past the bytes that it uses. The footer that follows every chunk is
/// longer than this.
pub(super) const PADDING: usize = 72;

/// A chunk, or the end of one. Its pages are checked as they are read.
#[derive(Clone, Copy)]
pub(in crate::store::segment) struct Chunk<'a> {
    pages: &'a Pages,
    /// The chunk, and whatever follows it.
    bytes: &'a [u8],
    length: usize,
    /// Its offset in the segment, unless all its pages have been checked.
    unchecked: Option<usize>,
}

impl<'a> Chunk<'a> {
    /// Some bytes of a segment, of which `rows` rows are going to be read.
    #[inline]
    pub fn stored(pages: &'a Pages, bytes: Range<usize>, rows: usize) -> Result<Self> {
        let is_mostly_needed = bytes.len() <= rows * PAGE / 2;
        if is_mostly_needed {
            pages.get(bytes.clone())?;
        }
        let rest = pages.raw().get(bytes.start..).filter(|rest| rest.len() >= bytes.len());
        Ok(Self {
            pages,
            bytes: rest.ok_or_else(|| pages.damaged("an offset points outside it"))?,
            length: bytes.len(),
            unchecked: (!is_mostly_needed).then_some(bytes.start),
        })
    }

    /// A chunk of format 1 that has been decompressed.
    pub fn unpacked(pages: &'a Pages, bytes: &'a [u8]) -> Self {
        Self { pages, bytes, length: bytes.len(), unchecked: None }
    }

    #[inline(always)]
    pub(super) fn get(&self, range: Range<usize>) -> Result<&'a [u8]> {
        self.check(&range).map(|()| &self.bytes[range])
    }

    /// Like [`get`](Self::get), with [`PADDING`] after the range. Those bytes have not been
    /// checked, so nothing may depend on them.
    #[inline(always)]
    pub(super) fn padded(&self, range: Range<usize>) -> Result<&'a [u8]> {
        self.check(&range)?;
        self.bytes.get(range.start..range.end + PADDING).ok_or_else(|| self.malformed())
    }

    #[inline(always)]
    fn check(&self, range: &Range<usize>) -> Result<()> {
        if range.start > range.end || range.end > self.length {
            return Err(self.malformed());
        }
        match self.unchecked {
            Some(at) => self.pages.get(at + range.start..at + range.end).map(drop),
            None => Ok(()),
        }
    }

    /// The chunk without its first bytes.
    #[inline(always)]
    pub(super) fn after(&self, bytes: usize) -> Result<Self> {
        Ok(Self {
            pages: self.pages,
            length: self.length.checked_sub(bytes).ok_or_else(|| self.malformed())?,
            bytes: &self.bytes[bytes..],
            unchecked: self.unchecked.map(|at| at + bytes),
        })
    }

    /// Loads the first and last byte of some ranges into the processor's cache.
    ///
    /// Scattered rows miss the cache at every cell. The processor overlaps the misses of a loop
    /// that does nothing else, so warming them all and then copying is several times faster.
    #[inline]
    pub(super) fn warm(&self, ranges: &[Range<usize>]) {
        let byte = |at: usize| self.bytes.get(at).copied().unwrap_or(0);
        std::hint::black_box(ranges.iter().fold(0, |sum, it| sum ^ byte(it.start) ^ byte(it.end)));
    }

    #[cold]
    pub(super) fn malformed(&self) -> Error {
        self.pages.damaged("a column cannot be decoded")
    }
}
