//! A segment's bytes, checked a page at a time as they are first read.

use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use geostrata_model::{Error, Result};

use crate::store::cache::Copy;
use crate::store::format::damaged;

pub(super) const PAGE: usize = 4096;

/// A whole segment.
pub(crate) enum Bytes {
    Mapped(memmap2::Mmap),
    Inline(Vec<u8>),
    /// Its pages are fetched as they are first read.
    Cached(Copy),
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Inline(bytes) => bytes,
            Self::Cached(copy) => &copy.map,
        }
    }
}

/// A body of pages, followed by one checksum for each.
pub(super) struct Pages {
    owner: Bytes,
    body: usize,
    pub checked: Box<[AtomicBool]>,
    /// The file to blame.
    path: PathBuf,
}

impl Pages {
    pub fn new(owner: Bytes, body: usize, path: PathBuf) -> Result<Self> {
        if body > owner.len() || body + body.div_ceil(PAGE) * 4 > owner.len() {
            return Err(damaged(&path, "it is shorter than it should be"));
        }
        let checked = (0..body.div_ceil(PAGE)).map(|_| AtomicBool::new(false)).collect();
        Ok(Self { owner, body, checked, path })
    }

    /// Every byte, unchecked.
    #[inline]
    pub fn raw(&self) -> &[u8] {
        &self.owner
    }

    /// Bytes of the body whose pages have the right checksums.
    #[inline(always)]
    pub fn get(&self, range: Range<usize>) -> Result<&[u8]> {
        // Most reads are of a key or an offset, for which a call would cost more than the read.
        let page = range.start / PAGE;
        let is_checked = self.checked.get(page).is_some_and(|it| it.load(Ordering::Relaxed));
        if !(is_checked && (range.start..=self.body.min((page + 1) * PAGE)).contains(&range.end)) {
            self.check_range(range.clone())?;
        }
        Ok(&self.raw()[range])
    }

    #[inline(never)]
    fn check_range(&self, range: Range<usize>) -> Result<()> {
        if range.start > range.end || range.end > self.body {
            return Err(self.damaged("an offset points outside it"));
        }
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            if !self.checked[page].load(Ordering::Relaxed) {
                self.check(page)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn array<const N: usize>(&self, at: usize) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.get(at..at.saturating_add(N))?);
        Ok(bytes)
    }

    #[inline(always)]
    pub fn u32(&self, at: usize) -> Result<usize> {
        Ok(u32::from_le_bytes(self.array(at)?) as usize)
    }

    #[inline]
    pub fn u64(&self, at: usize) -> Result<u64> {
        Ok(u64::from_le_bytes(self.array(at)?))
    }

    /// Checks every page.
    pub fn check_all(&self) -> Result<()> {
        self.get(0..self.body).map(drop)
    }

    #[inline(never)]
    fn check(&self, page: usize) -> Result<()> {
        if self.verify(page) {
            return Ok(());
        }
        if let Some(copy) = self.copy() {
            self.fetch_around(copy, page)?;
            if self.checked[page].load(Ordering::Relaxed) {
                return Ok(());
            }
        }
        Err(self.damaged(&format!("the checksum of page {page} is wrong")))
    }

    pub fn copy(&self) -> Option<&Copy> {
        if let Bytes::Cached(copy) = &self.owner { Some(copy) } else { None }
    }

    pub fn is_here(&self, page: usize) -> bool {
        self.checked[page].load(Ordering::Relaxed) || self.verify(page)
    }

    pub fn bytes_of(&self, pages: Range<usize>) -> Range<usize> {
        pages.start * PAGE..self.body.min(pages.end * PAGE)
    }

    pub fn matches(&self, page: usize, bytes: &[u8]) -> bool {
        crc32fast::hash(bytes).to_le_bytes() == self.raw()[self.body + page * 4..][..4]
    }

    fn verify(&self, page: usize) -> bool {
        let bytes = &self.raw()[self.bytes_of(page..page + 1)];
        // One page in four billion has the checksum of the hole that stands for it in a cache.
        let may_be_hole = || self.copy().is_some() && bytes.iter().all(|&byte| byte == 0);
        let right = self.matches(page, bytes) && !may_be_hole();
        self.checked[page].fetch_or(right, Ordering::Relaxed);
        right
    }

    #[cold]
    pub fn damaged(&self, how: &str) -> Error {
        damaged(&self.path, how)
    }
}
