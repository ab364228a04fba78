//! Cutting bytes into records and cells.
//!
//! The `csv` crate does not say which cells were quoted, and that is what tells empty text from
//! null here; nor does it object to a quote that is never closed.

use std::borrow::Cow;
use std::ops::Range;

use geostrata_model::Error;

use crate::text::{BATCH_BYTES, Fault, MAX_COLUMNS, batch_rows, not_utf8, too_many_columns};

/// The longest record. Offsets within a block then fit 32 bits.
const MAX_RECORD_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Bare,
    Quoted,
    /// Quoted, with doubled quotes inside.
    Escaped,
}

/// Where a cell's contents lie, without the quotes around them.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    start: u32,
    end: u32,
    quoting: Quoting,
}

impl Cell {
    pub(super) fn is_quoted(self) -> bool {
        self.quoting != Quoting::Bare
    }

    pub(super) fn is_null(self) -> bool {
        self.start == self.end && !self.is_quoted()
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub(super) fn text(self, source: &str) -> Cow<'_, str> {
        let text = &source[self.range()];
        match self.quoting {
            Quoting::Escaped => text.replace("\"\"", "\"").into(),
            _ => text.into(),
        }
    }
}

/// Appends the cells of the record at `at`, and returns where the next record starts.
#[inline]
pub(super) fn record(
    bytes: &[u8],
    mut at: usize,
    separator: u8,
    cells: &mut Vec<Cell>,
) -> Result<usize, Fault> {
    let (start, most) = (at, cells.len() + MAX_COLUMNS);
    loop {
        let mut first = at;
        while bytes.get(first) == Some(&b' ') {
            first += 1;
        }
        let quoted = match bytes.get(first) {
            Some(b'"') => quoted_cell(bytes, first, separator)?,
            _ => None,
        };
        let (cell, end) = quoted.unwrap_or_else(|| {
            let end = cell_end(bytes, first, separator);
            (Cell { start: at as u32, end: end as u32, quoting: Quoting::Bare }, end)
        });
        cells.push(cell);
        at = match bytes.get(end) {
            _ if end - start > MAX_RECORD_BYTES => {
                return Err((start, Error::invalid("the row is longer than 1 GiB")));
            }
            Some(&byte) if byte == separator && cells.len() < most => end + 1,
            Some(&byte) if byte == separator => return Err((start, too_many_columns())),
            _ => return Ok(after_line_end(bytes, end)),
        };
    }
}

/// The place after the line end at `at`.
pub(super) fn after_line_end(bytes: &[u8], at: usize) -> usize {
    (at + 1 + usize::from(bytes[at..].starts_with(b"\r\n"))).min(bytes.len())
}

/// The cell whose quote opens at `open`, and where it ends; `None` if the quote is just text.
fn quoted_cell(bytes: &[u8], open: usize, separator: u8) -> Result<Option<(Cell, usize)>, Fault> {
    let (mut close, mut quoting) = (open + 1, Quoting::Quoted);
    loop {
        close += memchr::memchr(b'"', &bytes[close..]).ok_or_else(|| {
            let error = Error::invalid("a quote opens here and is never closed")
                .with_hint("the file may be cut short; otherwise close the quote");
            (open, error)
        })?;
        if bytes.get(close + 1) != Some(&b'"') {
            break;
        }
        (close, quoting) = (close + 2, Quoting::Escaped);
    }
    let end = close + 1 + bytes[close + 1..].iter().take_while(|&&byte| byte == b' ').count();
    if bytes.get(end).is_none_or(|byte| [separator, b'\n', b'\r'].contains(byte)) {
        return Ok(Some((Cell { start: open as u32 + 1, end: close as u32, quoting }, end)));
    }
    // Many tab-separated files use no quoting, so a cell may start with a quoted word.
    if separator == b'\t' && cell_end(bytes, open, separator) > close {
        return Ok(None);
    }
    let error = Error::invalid("text follows the closing quote of a cell that starts here")
        .with_hint("quote the whole cell, and write each quote inside it twice");
    Err((open, error))
}

/// The first separator or line end from `at`. Cells are short, so this looks at eight bytes at a
/// time in place of calling a vectorized search.
#[inline]
fn cell_end(bytes: &[u8], mut at: usize, separator: u8) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let stops = [separator, b'\n', b'\r'];
    while let Some(word) = bytes[at..].first_chunk::<8>() {
        let word = u64::from_le_bytes(*word);
        let differences = stops.map(|stop| word ^ (ONES * u64::from(stop)));
        let hits = differences.iter().fold(0, |hits, x| hits | (x.wrapping_sub(ONES) & !x));
        if hits & (ONES << 7) != 0 {
            return at + (hits & (ONES << 7)).trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !stops.contains(byte)).count()
}

/// How a file's rows are laid out.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    /// The number of cells up to the last column that has a name.
    pub(super) width: usize,
    /// The number of cells that a row may have, if those beyond `width` are empty.
    pub(super) padded_width: usize,
    /// Whether every name in the header is quoted.
    pub(super) quotes_names: bool,
}

impl Dialect {
    /// Whether a record is no row at all. A file that quotes everything has no other way than
    /// `"",""` to write an empty row.
    fn is_blank(self, cells: &[Cell], bytes: &[u8]) -> bool {
        let counts_quoted = self.quotes_names && self.width > 1;
        cells.iter().all(|cell| match cell.is_quoted() {
            true => counts_quoted && cell.range().is_empty(),
            false => bytes[cell.range()].iter().all(|&byte| byte == b' '),
        })
    }

    fn check_width(self, cells: &[Cell], bytes: &[u8]) -> Result<(), Error> {
        let (count, width) = (cells.len(), self.width);
        let is_empty = |cell: &Cell| bytes[cell.range()].trim_ascii().is_empty();
        if (width..=self.padded_width).contains(&count) && cells[width..].iter().all(is_empty) {
            return Ok(());
        }
        let hint = match count < width {
            true => {
                "add the missing cells; if this is the last line, the file may be cut short".into()
            }
            false => format!(
                "name every column, and quote cells that hold {:?}",
                char::from(self.separator)
            ),
        };
        let noun = if count == 1 { "cell" } else { "cells" };
        Err(Error::invalid(format!("the row has {count} {noun}, but the header names {width}"))
            .with_hint(hint))
    }
}

/// A few thousand rows, cut into cells.
pub(super) struct Block<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    /// The records that are still to be read start in this range.
    pub(super) rest: Range<usize>,
    /// The text that the cells point into.
    pub(super) text: &'a str,
    /// Where each row starts in the file.
    pub(super) starts: Vec<usize>,
    cells: Vec<Cell>,
}

impl<'a> Block<'a> {
    /// An empty block, ready to read the records that start in `range`.
    pub(super) fn new(bytes: &'a [u8], dialect: Dialect, range: Range<usize>) -> Self {
        Self { bytes, dialect, rest: range, text: "", starts: Vec::new(), cells: Vec::new() }
    }

    /// Moves on to the next rows, and says whether there are any.
    pub(super) fn advance(&mut self) -> Result<bool, Fault> {
        self.starts.clear();
        self.cells.clear();
        while self.starts.is_empty() && !self.rest.is_empty() {
            let base = self.rest.start;
            self.rest.start += self.fill(base).map_err(|(at, error)| (base + at, error))?;
        }
        Ok(!self.starts.is_empty())
    }

    fn fill(&mut self, base: usize) -> Result<usize, Fault> {
        let (bytes, dialect) = (&self.bytes[base..], self.dialect);
        let (limit, most) = (self.rest.len().min(BATCH_BYTES), batch_rows(dialect.width));
        let mut at = 0;
        while at < limit && self.starts.len() < most {
            let first = self.cells.len();
            let next = record(bytes, at, dialect.separator, &mut self.cells)?;
            let cells = &self.cells[first..];
            if dialect.is_blank(cells, bytes) {
                self.cells.truncate(first);
            } else {
                if cells.len() != dialect.width {
                    dialect.check_width(cells, bytes).map_err(|error| (at, error))?;
                    self.cells.truncate(first + dialect.width);
                }
                self.starts.push(base + at);
            }
            at = next;
        }
        self.text = utf8(&bytes[..at])?;
        Ok(at)
    }

    /// The cells of one column, a row at a time.
    pub(super) fn column(&self, index: usize) -> impl Iterator<Item = Cell> {
        self.cells.chunks_exact(self.dialect.width).map(move |row| row[index])
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| (error.valid_up_to(), not_utf8()))
}
