//! Cutting bytes into records and cells.
//!
//! The `csv` crate does not say which cells were quoted, and that is what tells empty text from
//! null here; nor does it object to a quote that is never closed.

use std::borrow::Cow;
use std::ops::Range;

use geostrata_model::convert::MAX_RECORD_BYTES;
use geostrata_model::{Error, Hint, hint};

use crate::text::{
    BATCH_BYTES, Fault, MAX_COLUMNS, UsualRows, batch_rows, not_utf8, repeated_header,
    too_many_columns,
};

/// How far a [`Cutter`] looks: past the longest record that starts within one part of a file. A
/// line or a quote that never ends is thus not followed far, and offsets fit 32 bits.
const REACH: usize = MAX_RECORD_BYTES + (16 << 20);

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

    /// Whether it is null, or has only spaces and no quotes around them.
    #[inline(always)]
    pub(super) fn is_blank(self, source: &str) -> bool {
        !self.is_quoted() && source.as_bytes()[self.range()].iter().all(|&byte| byte == b' ')
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    pub(super) fn text(self, source: &str) -> Cow<'_, str> {
        let text = &source[self.range()];
        match self.quoting {
            Quoting::Escaped => unescape(text).into(),
            _ => text.into(),
        }
    }
}

#[inline(never)]
fn unescape(text: &str) -> String {
    text.replace("\"\"", "\"")
}

/// Cuts records from the start of some bytes.
pub(super) struct Cutter<'a> {
    bytes: &'a [u8],
    separator: u8,
    /// Where the next record starts.
    pub(super) at: usize,
    /// A bit for each separator and line end among the 64 bytes from `window` that no cell has
    /// ended at yet. Cells are short, so one search serves several.
    stops: u64,
    window: usize,
}

impl<'a> Cutter<'a> {
    pub(super) fn new(bytes: &'a [u8], separator: u8) -> Self {
        let bytes = &bytes[..bytes.len().min(REACH)];
        Self { bytes, separator, at: 0, stops: stops(bytes, separator), window: 0 }
    }

    /// Appends the cells of the next record.
    #[inline(always)]
    pub(super) fn record(&mut self, cells: &mut Vec<Cell>) -> Result<(), Fault> {
        let (bytes, start, most) = (self.bytes, self.at, cells.len() + MAX_COLUMNS);
        let mut at = start;
        let end = loop {
            let mut end = self.next_stop();
            let mut cell = Cell { start: at as u32, end: end as u32, quoting: Quoting::Bare };
            if matches!(bytes.get(at), Some(b'"' | b' '))
                && let Some(quoted) = quoted_cell(bytes, at..end, self.separator)?
            {
                let passed = end;
                (cell, end) = quoted;
                if end > passed {
                    self.skip_past(end);
                }
            }
            cells.push(cell);
            if bytes.get(end) != Some(&self.separator) {
                break end;
            }
            if cells.len() == most {
                return Err((start, too_many_columns()));
            }
            at = end + 1;
        };
        if end - start > MAX_RECORD_BYTES {
            return Err((start, too_long("the row is longer than")));
        }
        self.at = after_line_end(bytes, end);
        if self.at > end + 1 {
            self.next_stop();
        }
        Ok(())
    }

    #[inline(always)]
    fn next_stop(&mut self) -> usize {
        while self.stops == 0 {
            self.window += 64;
            match self.bytes.get(self.window..) {
                Some(rest) => self.stops = stops(rest, self.separator),
                None => return self.bytes.len(),
            }
        }
        let stop = self.window + self.stops.trailing_zeros() as usize;
        self.stops &= self.stops - 1;
        stop
    }

    fn skip_past(&mut self, stop: usize) {
        self.window = stop;
        self.stops = stops(&self.bytes[stop..], self.separator) & !1;
    }
}

#[cold]
fn too_long(what: &str) -> Error {
    Error::invalid(format!("{what} {} MiB, which is the limit", MAX_RECORD_BYTES >> 20))
        .with_hint("check that the file is CSV, and that its lines and quotes end")
}

/// A bit for each separator and line end among the first 64 bytes.
#[inline]
fn stops(bytes: &[u8], separator: u8) -> u64 {
    let is_stop = |byte: u8| (byte == separator) | (byte == b'\n') | (byte == b'\r');
    let Some(window) = bytes.first_chunk::<64>() else {
        return bytes.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(is_stop(byte)));
    };
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(window) {
        *flag = u8::from(is_stop(byte));
    }
    // The product gathers the low bits of eight bytes in its top byte.
    let gather =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}

/// The place after the line end at `at`.
pub(super) fn after_line_end(bytes: &[u8], at: usize) -> usize {
    (at + 1 + usize::from(bytes[at..].starts_with(b"\r\n"))).min(bytes.len())
}

/// The first start of a line in a range, other than the start of the file.
pub(super) fn line_start(bytes: &[u8], range: Range<usize>) -> Option<usize> {
    let before = range.start.checked_sub(1)?;
    let end = before + memchr::memchr2(b'\n', b'\r', &bytes[before..range.end])?;
    Some(after_line_end(bytes, end)).filter(|start| range.contains(start))
}

/// The cell that starts like the `bare` one, and where it ends, if it is in fact quoted.
fn quoted_cell(
    bytes: &[u8],
    bare: Range<usize>,
    separator: u8,
) -> Result<Option<(Cell, usize)>, Fault> {
    let Some(open) = bare.clone().find(|&at| bytes[at] != b' ').filter(|&at| bytes[at] == b'"')
    else {
        return Ok(None);
    };
    let (mut close, mut quoting) = (open + 1, Quoting::Quoted);
    loop {
        close += memchr::memchr(b'"', &bytes[close..]).ok_or_else(|| {
            if bytes.len() - open > MAX_RECORD_BYTES {
                return (open, too_long("a quote opens here and is not closed within"));
            }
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
    if separator == b'\t' && bare.end > close {
        return Ok(None);
    }
    let error = Error::invalid("text follows the closing quote of a cell that starts here")
        .with_hint("quote the whole cell, and write each quote inside it twice");
    Err((open, error))
}

/// How a file's rows are laid out.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    /// The number of cells up to the last column that has a name.
    pub(super) width: usize,
    /// The number of cells that a row may have, if those beyond `width` are empty.
    pub(super) padded_width: usize,
    /// Whether the header quotes every name, needed or not.
    pub(super) quotes_names: bool,
    /// Whether a space follows each separator of the header, and so is no part of a cell.
    pub(super) is_spaced: bool,
    /// Whether `""` is null, as it is in a file that quotes even its empty cells.
    pub(super) quotes_nulls: bool,
    /// Where the header starts in the file, and its length.
    pub(super) header: (usize, usize),
    /// Whether the first rows have numbers or dates, so that a copy of the header is no row.
    pub(super) has_values: bool,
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

    /// Whether a record repeats the header, as where files have been joined or pages printed.
    #[inline]
    fn is_header(self, record: &[u8], file: &[u8]) -> bool {
        let (start, length) = self.header;
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        self.width > 1 && record.trim_ascii_end().eq_ignore_ascii_case(&file[start..][..length])
    }

    /// Takes from the cells of a row what the file's writer adds to every cell.
    fn tidy(self, cells: &mut [Cell], bytes: &[u8]) {
        for (index, cell) in cells.iter_mut().enumerate() {
            if cell.is_quoted() && self.quotes_nulls && cell.range().is_empty() {
                cell.quoting = Quoting::Bare;
            } else if !cell.is_quoted() && self.is_spaced && index > 0 {
                cell.start += u32::from(bytes[cell.range()].starts_with(b" "));
            }
        }
    }

    fn check_width(self, cells: &[Cell], bytes: &[u8]) -> Result<(), Error> {
        let (count, width) = (cells.len(), self.width);
        let is_empty = |cell: &Cell| bytes[cell.range()].trim_ascii().is_empty();
        if (width..=self.padded_width).contains(&count) && cells[width..].iter().all(is_empty) {
            return Ok(());
        }
        let separator = char::from(self.separator);
        let hint: Hint = match count < width {
            true => {
                "add the missing cells; if this is the last line, the file may be cut short".into()
            }
            false => hint!(
                "name every column, and quote cells that hold {separator:?}; if there are titles above the header, name its line with "
                {header_row}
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
        let mut cutter = Cutter::new(bytes, dialect.separator);
        while cutter.at < limit && self.starts.len() < most {
            let (at, first) = (cutter.at, self.cells.len());
            cutter.record(&mut self.cells)?;
            let cells = &self.cells[first..];
            let is_header = dialect.is_header(&bytes[at..cutter.at], self.bytes);
            if is_header && !dialect.has_values {
                return Err((at, repeated_header()));
            }
            if is_header || dialect.is_blank(cells, bytes) {
                self.cells.truncate(first);
            } else {
                if cells.len() != dialect.width {
                    dialect.check_width(cells, bytes).map_err(|error| (at, error))?;
                    self.cells.truncate(first + dialect.width);
                }
                if dialect.is_spaced || dialect.quotes_nulls {
                    dialect.tidy(&mut self.cells[first..], bytes);
                }
                self.starts.push(base + at);
            }
        }
        self.text = utf8(&bytes[..cutter.at])?;
        Ok(cutter.at)
    }

    /// Fails at a row that looks like a total, a title or a note.
    pub(super) fn require_data(&self, usual: &UsualRows) -> Result<(), Fault> {
        for (row, &start) in self.cells.chunks_exact(self.dialect.width).zip(&self.starts) {
            let is_alone = row.len() > 2 && row[1..].iter().all(|cell| cell.range().is_empty());
            if usual.may_be_unusual(self.text[row[0].range()].trim_ascii(), is_alone) {
                let cells = row.iter().map(|cell| self.text[cell.range()].trim_ascii());
                usual.check(&Vec::from_iter(cells)).map_err(|error| (start, error))?;
            }
        }
        Ok(())
    }

    /// The cells of one column, a row at a time.
    pub(super) fn column(&self, index: usize) -> impl Iterator<Item = Cell> {
        self.cells.chunks_exact(self.dialect.width).map(move |row| row[index])
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| (error.valid_up_to(), not_utf8()))
}
