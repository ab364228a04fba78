//! Filling in the pages of a cached segment from the bucket.
//!
//! A bucket takes as long to answer as to send some megabytes, and answers many requests at once.
//! So whatever is known to be needed is asked for in one round, before it is read.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use geostrata_model::{ErrorKind, Result};

use super::pages::{PAGE, Pages};
use super::rtree::Tree;
use super::{Footer, Rect, Segment};
use crate::mutex::held;
use crate::store::cache::{Copy, Searched};

/// The pages that a first miss brings. Each further miss brings four times as many, up to a piece.
const FEW: usize = 8;
/// A smaller gap than this is fetched too, to save a request.
const GAP: usize = 4;
/// The most pages in one request, so that a long stretch comes over several connections.
const PIECE: usize = 1024;
/// The most pages in one round, which are all in memory, and the most that are fetched ahead.
const ROUND: usize = 8192;
/// A scan fetches as much of a column as goes with this many bytes of whole plain rows.
const AHEAD_BYTES: usize = 32 << 20;
/// Enough for the footer of most tables, and for the top of the spatial index before it.
const TAIL_BYTES: usize = 40 << 10;
/// A file of up to this size is fetched whole.
const SMALL_BYTES: usize = 1 << 20;

/// Fetches the footer and the page checksums, and what every read of the segment starts with.
pub(super) fn fetch_tail(copy: &Copy, checksum: u32) -> Result<Option<Footer>> {
    let (size, mut tail_bytes) = (copy.map.len(), TAIL_BYTES);
    loop {
        let start = size.saturating_sub(size / PAGE * 4 + tail_bytes + 16) / PAGE * PAGE;
        let start = if size <= SMALL_BYTES { 0 } else { start };
        let tail = copy.fetch(std::slice::from_ref(&(start..size)))?.concat();
        if let Some(footer) = Footer::read(&tail, start, checksum) {
            let (pages, end) = tail.split_at(footer.body - start);
            copy.fill(footer.body, end)?;
            store(copy, footer.body, start / PAGE, pages)?;
            // The directory and the list of chunks lie just before the keys.
            let wanted = std::iter::once(footer.directory..footer.keys + 1);
            let wanted = wanted.chain(footer.bytes_of_key(footer.rows - 1));
            let wanted = wanted.map(|bytes| pages_of(bytes, start.min(footer.body)));
            return fetch(copy, footer.body, &joined(wanted, GAP), drop).map(|()| Some(footer));
        }
        match Footer::length(&tail) {
            Some(length) if length > tail_bytes => tail_bytes = length,
            _ => return Ok(None),
        }
    }
}

impl Searched for Segment {
    fn fetch_near(&self, window: Rect) -> Result<()> {
        let Self { pages, footer, .. } = self;
        let rows = Tree::new(pages, footer.tree, footer.leaves).search_by_level(window)?;
        let state = |row| footer.states.map(|at| at + row * 8..at + row * 8 + 8);
        let tombstone = |row| footer.tombstones.map(|at| at + row / 8..at + row / 8 + 1);
        let of_row = |row| footer.bytes_of_key(row).chain(state(row)).chain(tombstone(row));
        pages.fetch_bytes(rows.into_iter().flat_map(of_row))
    }
}

impl Footer {
    /// Where the key of a row is. If keys differ in length, that is a guess.
    fn bytes_of_key(&self, row: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let end = self.key_ends.unwrap_or(self.keys + self.rows * self.key_width);
        let place = |row| self.keys + end.saturating_sub(self.keys) * row / self.rows;
        let ends = self.key_ends.into_iter();
        let ends = ends.flat_map(move |at| [at..at + 4, at + row * 4 - 4..at + row * 4 + 4]);
        ends.chain(std::iter::once(place(row)..place(row + 1)))
    }
}

/// The pages that hold those of some bytes that lie before `end`.
fn pages_of(bytes: Range<usize>, end: usize) -> Range<usize> {
    bytes.start / PAGE..bytes.end.min(end).div_ceil(PAGE)
}

/// Ranges in order, with those that are at most `gap` apart made one.
fn joined(ranges: impl Iterator<Item = Range<usize>>, gap: usize) -> Vec<Range<usize>> {
    let mut ranges = Vec::from_iter(ranges.filter(|range| !range.is_empty()));
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let joins = next.start <= last.end + gap;
        last.end = if joins { last.end.max(next.end) } else { last.end };
        joins
    });
    ranges
}

/// Fetches ranges of pages, stores those that are right, and names these to `stored`.
fn fetch(
    copy: &Copy,
    body: usize,
    ranges: &[Range<usize>],
    mut stored: impl FnMut(Range<usize>),
) -> Result<()> {
    let cut = |pages: &Range<usize>| {
        let end = body.min(pages.end * PAGE);
        pages.clone().step_by(PIECE).map(move |page| page * PAGE..end.min((page + PIECE) * PAGE))
    };
    let pieces = Vec::from_iter(ranges.iter().flat_map(cut));
    let mut rest = &pieces[..];
    while !rest.is_empty() {
        let mut total = 0;
        let fit = rest.iter().take_while(|piece| {
            total += piece.len();
            total <= ROUND * PAGE
        });
        let round;
        (round, rest) = rest.split_at(fit.count());
        for (piece, bytes) in round.iter().zip(copy.fetch(round)?) {
            store(copy, body, piece.start / PAGE, &bytes)?.into_iter().for_each(&mut stored);
        }
    }
    Ok(())
}

/// Stores those of the pages from `first` on that are right. Reading reports the others.
fn store(copy: &Copy, body: usize, first: usize, bytes: &[u8]) -> Result<Vec<Range<usize>>> {
    let checksums = copy.map[body..].as_chunks::<4>().0.iter().skip(first);
    let right = (bytes.chunks(PAGE).zip(checksums).zip(first..))
        .filter(|((page, checksum), _)| crc32fast::hash(page).to_le_bytes() == **checksum);
    let runs = joined(right.map(|(_, page)| page..page + 1), 0);
    for run in &runs {
        let end = bytes.len().min((run.end - first) * PAGE);
        copy.fill(run.start * PAGE, &bytes[(run.start - first) * PAGE..end])?;
    }
    Ok(runs)
}

impl Pages {
    /// Its copy, if that may lack pages.
    #[inline]
    pub(super) fn partial(&self) -> Option<&Copy> {
        self.copy().filter(|copy| copy.has_holes())
    }

    fn body_length(&self) -> usize {
        self.bytes_of(0..self.checked.len()).end
    }

    /// Whether reading some bytes would have to wait for the bucket.
    pub(super) fn lacks(&self, bytes: Range<usize>) -> bool {
        pages_of(bytes, self.body_length()).any(|page| !self.is_here(page))
    }

    /// Fetches, all at once, what the cache lacks of some bytes.
    pub(super) fn fetch_bytes(&self, bytes: impl Iterator<Item = Range<usize>>) -> Result<()> {
        let Some(copy) = self.partial() else { return Ok(()) };
        self.fetch(copy, &joined(bytes.map(|bytes| pages_of(bytes, self.body_length())), 0))
    }

    /// Fetches a page that has been found missing, with those that are likely to be read next.
    ///
    /// Chunks are fetched before they are read, so a miss is in the keys or another index. Those
    /// are small, and a few misses cost as much as all of one does.
    pub(super) fn fetch_around(&self, copy: &Copy, page: usize) -> Result<()> {
        let misses = copy.misses.fetch_add(1, Ordering::Relaxed);
        let width = PIECE.min(FEW << (2 * misses.min(8)));
        let start = page / width * width;
        self.fetch(copy, &[self.with_next(start..start + width)])
    }

    /// Pages that follow on from fetched ones are joined by as many again.
    fn with_next(&self, pages: Range<usize>) -> Range<usize> {
        let before = (pages.start.saturating_sub(ROUND)..pages.start).rev();
        let run = before.take_while(|&page| self.checked[page].load(Ordering::Relaxed)).count();
        pages.start..self.checked.len().min(pages.end + run)
    }

    /// Fetches the missing ones among some sorted pages.
    fn fetch(&self, copy: &Copy, wanted: &[Range<usize>]) -> Result<()> {
        let missing = |wanted: &[Range<usize>]| {
            let pages = wanted.iter().cloned().flatten().filter(|&page| !self.is_here(page));
            joined(pages.map(|page| page..page + 1), 0)
        };
        let wanted = missing(wanted);
        let _reserved = copy.reserve(&wanted);
        // Another thread may have fetched them meanwhile.
        let unchecked = |&page: &usize| !self.checked[page].load(Ordering::Relaxed);
        let left = wanted.iter().cloned().flatten().filter(unchecked);
        let stored = |pages: Range<usize>| {
            self.checked[pages].iter().for_each(|page| page.store(true, Ordering::Relaxed))
        };
        let left = joined(left.map(|page| page..page + 1), GAP);
        fetch(copy, self.body_length(), &left, stored).map_err(|error| match error.kind() {
            ErrorKind::NotFound => self.damaged("the file is missing"),
            _ => error,
        })
    }
}

impl Segment {
    /// Tells the copies that lack pages, among segments that are read together, of each other.
    pub(crate) fn introduce<'a>(all: impl Iterator<Item = &'a Arc<Self>> + Clone) {
        let partial = all.filter_map(|segment| Some((segment, segment.pages.partial()?)));
        let peer = |(segment, _)| Arc::<Self>::downgrade(segment) as Weak<dyn Searched>;
        let peers: Arc<[_]> = partial.clone().map(peer).collect();
        partial.for_each(|(_, copy)| *held(&copy.peers) = peers.clone());
    }

    /// The bytes that hold one column of a zone. In format 1 that is taken to be the whole block.
    fn bytes_around(&self, zone: usize, column: usize) -> Result<Range<usize>> {
        match self.footer.chunks {
            Some(_) => self.chunk_of(zone, column),
            None => Ok(self.block_start(zone)?..self.block_start(zone + 1)?),
        }
    }

    /// Fetches, all at once, what the cache lacks of every column of some zones.
    pub(super) fn fetch_zones(&self, zones: impl Iterator<Item = usize>) -> Result<()> {
        if self.pages.partial().is_none() {
            return Ok(());
        }
        let chunks = zones.flat_map(|zone| (0..self.layout().len()).map(move |at| (zone, at)));
        let bytes = chunks.map(|(zone, column)| self.bytes_around(zone, column));
        self.pages.fetch_bytes(bytes.collect::<Result<Vec<_>>>()?.into_iter())
    }

    /// If the cache lacks one column of a zone, fetches it with those of the zones that follow.
    #[inline]
    pub(super) fn fetch_ahead(&self, zone: usize, column: usize) -> Result<()> {
        if self.pages.partial().is_none() || !self.pages.lacks(self.bytes_around(zone, column)?) {
            return Ok(());
        }
        let count = AHEAD_BYTES / (self.footer.plain / self.footer.zones).max(1);
        let zones = zone..self.footer.zones.min(zone + 1 + count);
        let bytes = zones.map(|zone| self.bytes_around(zone, column));
        self.pages.fetch_bytes(bytes.collect::<Result<Vec<_>>>()?.into_iter())
    }
}
