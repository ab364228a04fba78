//! Cutting a file at true record boundaries, on every core.
//!
//! Where a record starts can only be known by reading from the top, so each stretch of the file
//! is first scanned from a guess. A guess stands only if the scan before it ended exactly there;
//! otherwise the stretch is scanned again from the true place.

use std::ops::Range;

use geostrata_model::rows::in_order;
use geostrata_model::{Error, Result};

use super::Source;

const PART_BYTES: usize = 4 << 20;
const GUESSES: usize = 16;

/// A run of whole records.
pub(crate) struct Part {
    pub(crate) bytes: Range<usize>,
    /// The indices of its rows in the file.
    pub(crate) rows: Range<u64>,
}

/// What reading the records that start in one stretch gave.
pub(crate) struct Scan<T> {
    pub(crate) found: T,
    pub(crate) rows: u64,
    /// Where the next record starts, or the records end.
    pub(crate) end: usize,
    /// Whether no record follows.
    pub(crate) is_last: bool,
}

/// Scans the records from `start`, and hands each part's findings to `accept` in order. `guess`
/// gives the first likely start of a record in a range, and `locate` places a scan's failure,
/// given the number of rows before the scan.
///
/// The result has at least one part, and its last ends where the records do.
pub(crate) fn split<T: Send, E>(
    source: &Source,
    start: usize,
    guess: impl Fn(Range<usize>) -> Option<usize> + Sync,
    scan: impl Fn(Range<usize>) -> Result<Scan<T>, E> + Sync,
    locate: impl Fn(E, u64) -> Error,
    mut accept: impl FnMut(T, u64) -> Result<()>,
) -> Result<Vec<Part>> {
    let length = source.bytes().len();
    let edge = |index: usize| (start + index * PART_BYTES).min(length);
    let attempt = |index: usize| {
        let limit = edge(index + 1);
        let first = if index == 0 { Some(start) } else { guess(edge(index)..limit) };
        let tries = if index == 0 { 1 } else { GUESSES };
        let guesses = std::iter::successors(first, |&at| guess((at + 1).min(limit)..limit));
        let guessed = guesses.take(tries).find_map(|at| Some((at, scan(at..limit).ok()?)));
        source.release(edge(index)..limit);
        Ok((limit, guessed))
    };
    let (mut parts, mut at, mut rows, mut ended) = (Vec::new(), start, 0, false);
    in_order((length - start).div_ceil(PART_BYTES).max(1), attempt, |(limit, guessed)| {
        if ended || (at >= limit && limit < length) {
            return Ok(());
        }
        let confirmed = guessed.filter(|(from, _)| *from == at);
        let part = confirmed.map_or_else(|| scan(at..limit), |(_, scan)| Ok(scan));
        let part = part.map_err(|failure| locate(failure, rows))?;
        accept(part.found, rows)?;
        parts.push(Part { bytes: at..part.end, rows: rows..rows + part.rows });
        (at, rows, ended) = (part.end, rows + part.rows, part.is_last);
        Ok(())
    })?;
    Ok(parts)
}
