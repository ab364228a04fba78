//! Filling in the pages of a cached segment from the bucket.

use std::ops::Range;
use std::sync::atomic::Ordering;

use geostrata_model::{ErrorKind, Result};

use super::pages::{PAGE, Pages};
use super::{Footer, Segment};
use crate::store::cache::Copy;

/// A request costs as much as this many pages do, so none asks for fewer or leaves a smaller gap.
const FEW: usize = 8;
/// The most pages that are fetched ahead of a reader who goes through them in order.
const AHEAD: usize = 2048;
/// Enough for the footer of most tables.
const FOOTER_BYTES: usize = 16 << 10;

/// Fetches the page checksums and the footer, and stores them if they are right.
pub(super) fn fetch_tail(copy: &Copy, checksum: u32) -> Result<Option<Footer>> {
    let (size, mut footer_bytes) = (copy.map.len(), FOOTER_BYTES);
    loop {
        let start = size.saturating_sub(size / PAGE * 4 + footer_bytes + 16);
        let tail = copy.fetch(std::slice::from_ref(&(start..size)))?.concat();
        if let Some(footer) = Footer::read(&tail, start, checksum) {
            return copy.fill(footer.body, &tail[footer.body - start..]).map(|()| Some(footer));
        }
        match Footer::length(&tail) {
            Some(length) if length > footer_bytes => footer_bytes = length,
            _ => return Ok(None),
        }
    }
}

impl Pages {
    /// Fetches a page that has been found missing, with those that are likely to be read next.
    pub(super) fn fetch_around(&self, copy: &Copy, page: usize) -> Result<()> {
        let start = page / FEW * FEW;
        self.fetch(copy, vec![self.with_next(start..start + FEW)])
    }

    /// Pages that follow on from fetched ones are joined by as many again.
    fn with_next(&self, pages: Range<usize>) -> Range<usize> {
        let before = (pages.start.saturating_sub(AHEAD)..pages.start).rev();
        let run = before.take_while(|&page| self.checked[page].load(Ordering::Relaxed)).count();
        let next = (pages.end..self.checked.len()).take(run);
        let missing = next.take_while(|&page| !self.checked[page].load(Ordering::Relaxed)).count();
        pages.start..self.checked.len().min(pages.end + missing)
    }

    /// Fetches ranges of pages, and stores those that are right. Reading reports the others.
    fn fetch(&self, copy: &Copy, ranges: Vec<Range<usize>>) -> Result<()> {
        let bytes = Vec::from_iter(ranges.iter().map(|pages| self.bytes_of(pages.clone())));
        let fetched = copy.fetch(&bytes).map_err(|error| match error.kind() {
            ErrorKind::NotFound => self.damaged("the file is missing"),
            _ => error,
        })?;
        for (pages, bytes) in ranges.into_iter().zip(fetched) {
            let right = Vec::from_iter(
                pages.clone().zip(bytes.chunks(PAGE)).map(|(page, it)| self.matches(page, it)),
            );
            let mut first = 0;
            for run in right.chunk_by(|a, b| a == b) {
                let (from, upto) = (first, first + run.len());
                if run[0] {
                    copy.fill(
                        (pages.start + from) * PAGE,
                        &bytes[from * PAGE..bytes.len().min(upto * PAGE)],
                    )?;
                    let checked = &self.checked[pages.start + from..pages.start + upto];
                    checked.iter().for_each(|page| page.store(true, Ordering::Relaxed));
                }
                first = upto;
            }
        }
        Ok(())
    }
}

impl Segment {
    /// Fetches, all at once, those of some blocks that the cache lacks.
    pub(super) fn prefetch(&self, blocks: impl Iterator<Item = usize>) -> Result<()> {
        let (pages, Some(copy)) = (&self.pages, self.pages.copy()) else { return Ok(()) };
        let offset = |block: usize| match block < self.footer.blocks {
            true => pages.u64(self.footer.directory + block * 12 + 4).map(|offset| offset as usize),
            false => Ok(self.footer.directory),
        };
        let mut missing: Vec<Range<usize>> = Vec::new();
        for block in blocks {
            let (start, end) = (offset(block)? / PAGE, offset(block + 1)?.div_ceil(PAGE));
            // The first page is read in any case, so looking at it costs a warm cache nothing.
            if start < end && end <= pages.checked.len() && !pages.is_here(start) {
                missing.push(start..end);
            }
        }
        missing.sort_unstable_by_key(|pages| pages.start);
        missing.dedup_by(|next, last| {
            let joins = next.start <= last.end + FEW;
            last.end = if joins { last.end.max(next.end) } else { last.end };
            joins
        });
        let Some(last) = missing.last_mut() else { return Ok(()) };
        *last = pages.with_next(last.clone());
        pages.fetch(copy, missing)
    }
}
