//! Reading delimited text as bare cells, with no header and no types.

use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::{StringArray, StringBuilder};
use geostrata_model::{Position, Result};

use super::header::separator_of_rows;
use super::records::{Cell, Cutter, line_start, utf8};
use super::usual_separator;
use crate::package::{RawBatch, RawBatches, RawRows};
use crate::text::{BATCH_BYTES, Fault, Part, Scan, Source, batch_rows, split};
use crate::{Format, Framing};

pub(crate) struct RawText {
    /// The name to give in errors.
    shown: PathBuf,
    source: Source,
    separator: u8,
    expected: usize,
    /// Their rows count lines, from the one after `lines_above`.
    parts: Vec<Part>,
    lines_above: u64,
}

impl RawText {
    pub(crate) fn open(
        path: &Path,
        shown: &Path,
        format: Format,
        (expected, framing): (usize, &Framing),
    ) -> Result<Self> {
        let source = Source::open(path, framing)?;
        let bytes = source.bytes();
        let locate = |(at, error): Fault| error.at(source.line(at));
        let (separator, start) =
            separator_of_rows((bytes, source.top(framing)?), usual_separator(format), expected)
                .map_err(locate)?;
        let scan = |range: Range<usize>| {
            let end = end_of_records(bytes, separator, range.clone())?;
            let rows = source.line_ends(range.start..end);
            Ok(Scan { found: (), rows, end, is_last: end == bytes.len() })
        };
        let guess = |range| line_start(bytes, range);
        let parts = split(&source, start, guess, scan, |fault, _| locate(fault), |(), _| Ok(()))?;
        let lines_above = source.line_ends(0..start);
        Ok(Self { shown: shown.to_owned(), source, separator, expected, parts, lines_above })
    }

    /// The next rows among those that start in `rest`, the first of them on `line`.
    fn batch(&self, rest: &mut Range<usize>, line: &mut u64) -> Result<RawBatch, Fault> {
        let (base, bytes) = (rest.start, &self.source.bytes()[rest.start..]);
        let mut cutter = Cutter::new(bytes, self.separator);
        let (mut batch, mut cells, mut widest) = (RawBatch::default(), Vec::new(), self.expected);
        let limit = rest.len().min(BATCH_BYTES);
        while cutter.at < limit && batch.len() < batch_rows(widest) {
            let (at, first) = (cutter.at, cells.len());
            cutter.record(&mut cells)?;
            let row = &cells[first..];
            if row.iter().all(|cell| bytes[cell.range()].trim_ascii().is_empty()) {
                cells.truncate(first);
            } else if batch.len() > batch_rows(row.len()) {
                // One very wide row must not pad thousands of others.
                cells.truncate(first);
                cutter.at = at;
                break;
            } else {
                widest = widest.max(row.len());
                batch.numbers.push(*line);
                batch.widths.push(row.len());
            }
            *line += self.source.line_ends(base + at..base + cutter.at);
        }
        batch.columns = columns(utf8(&bytes[..cutter.at])?, &cells, &batch.widths, widest);
        rest.start += cutter.at;
        Ok(batch)
    }
}

/// Where the records that start in `range` end.
fn end_of_records(bytes: &[u8], separator: u8, range: Range<usize>) -> Result<usize, Fault> {
    if range.is_empty() {
        return Ok(range.start);
    }
    let end = line_start(bytes, range.end..bytes.len()).unwrap_or(bytes.len());
    if memchr::memchr(b'"', &bytes[range.start..end]).is_none() {
        return Ok(end);
    }
    let (mut cutter, mut cells) = (Cutter::new(&bytes[range.start..], separator), Vec::new());
    while cutter.at < range.len() {
        cells.clear();
        cutter.record(&mut cells).map_err(|(at, error)| (range.start + at, error))?;
    }
    Ok(range.start + cutter.at)
}

fn columns(text: &str, cells: &[Cell], widths: &[usize], count: usize) -> Vec<StringArray> {
    let column = |index: usize| {
        let mut builder = StringBuilder::with_capacity(widths.len(), text.len() / count);
        let mut first = 0;
        for &width in widths {
            match cells[first..first + width].get(index).filter(|cell| !cell.range().is_empty()) {
                Some(cell) => builder.append_value(cell.text(text)),
                None => builder.append_null(),
            }
            first += width;
        }
        builder.finish()
    };
    (0..count).map(column).collect()
}

impl RawRows for RawText {
    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn read(&self, part: usize) -> RawBatches<'_> {
        let Some(part) = self.parts.get(part) else { return Box::new(std::iter::empty()) };
        let (mut rest, mut line) = (part.bytes.clone(), self.lines_above + part.rows.start + 1);
        self.source.batches(&self.shown, part.bytes.clone(), move || {
            while !rest.is_empty() {
                let base = rest.start;
                let batch = self.batch(&mut rest, &mut line);
                let batch = batch.map_err(|(at, error)| error.at(self.source.line(base + at)))?;
                if !batch.is_empty() {
                    return Ok(Some(batch));
                }
            }
            Ok(None)
        })
    }

    fn estimated_rows(&self) -> u64 {
        self.parts.last().map_or(0, |part| part.rows.end)
    }

    fn separator(&self) -> Option<u8> {
        Some(self.separator)
    }

    fn position(&self, number: u64) -> Position {
        Position::Line(number)
    }
}
