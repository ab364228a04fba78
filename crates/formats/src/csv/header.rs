//! Finding the separator and the header from the top of a file.

use std::cmp::Reverse;

use geostrata_model::{Error, Result};

use super::SEPARATORS;
use super::records::{Cutter, Dialect, after_line_end, utf8};
use crate::text::{
    BATCH_BYTES, Fault, Line, SAMPLE_LINES, Source, UsualRows, count_titles, not_utf8,
    require_clear_header, rival_header,
};

pub(super) struct Header {
    pub(super) dialect: Dialect,
    /// One for each column; empty where the file gives none.
    pub(super) names: Vec<String>,
    /// Where the header starts, if there are titles above it.
    pub(super) below_titles: Option<usize>,
    /// Where the rows start.
    pub(super) end: usize,
    /// Where it starts, and where a later line does that could be the header too.
    pub(super) rival: Option<(usize, usize)>,
    /// Itself and the first rows, and where each starts.
    lines: Vec<Line>,
    starts: Vec<usize>,
}

impl Header {
    /// Fails if it is not clear that this is the header, and the next line a row.
    pub(super) fn require_clear(&self, source: &Source) -> Result<()> {
        require_clear_header(&self.lines, |index| source.line(self.starts[index]))
    }

    /// What the first rows have in common. It fails if the last line looks like no data.
    pub(super) fn usual_rows(&self, source: &Source) -> Result<UsualRows, Fault> {
        let usual = UsualRows::of(&self.names, self.lines[1..].iter().map(|it| it.cells.clone()));
        let (start, follows_blank) = source.last_line();
        let last = Sample::take(source.bytes(), start, self.dialect.separator).lines.pop();
        if let Some(last) = last.filter(|_| start >= self.end) {
            usual.check_last(&last.cells, follows_blank).map_err(|error| (start, error))?;
        }
        Ok(usual)
    }
}

/// Where a [`Line`] stands in the file, and how it is quoted.
struct Record {
    start: usize,
    end: usize,
    /// Whether every cell is quoted, even one that has no need of it.
    all_quoted: bool,
    /// Whether a cell that is not quoted has a quote in it, as when the wrong separator cuts one.
    has_stray_quote: bool,
    /// Whether a space follows every separator.
    is_spaced: bool,
}

/// The top of the file as one separator would cut it.
struct Sample {
    separator: u8,
    /// Whether the first line is known to be the header.
    is_at_header: bool,
    lines: Vec<Line>,
    /// One for each line.
    records: Vec<Record>,
    /// What ended it early.
    fault: Option<Fault>,
}

impl Sample {
    fn take(bytes: &[u8], start: usize, separator: u8) -> Self {
        let mut sample = Self {
            separator,
            is_at_header: false,
            lines: Vec::new(),
            records: Vec::new(),
            fault: None,
        };
        sample.fault = sample.fill(bytes, start).err();
        sample
    }

    fn fill(&mut self, bytes: &[u8], mut start: usize) -> Result<(), Fault> {
        let mut follows_blank = false;
        while start < bytes.len()
            && self.lines.len() < SAMPLE_LINES
            && self.records.first().is_none_or(|first| start - first.end < BATCH_BYTES)
        {
            let (mut cells, placed) = (Vec::new(), move |(at, error)| (start + at, error));
            let mut cutter = Cutter::new(&bytes[start..], self.separator);
            cutter.record(&mut cells).map_err(placed)?;
            let end = start + cutter.at;
            let text = utf8(&bytes[start..end]).map_err(placed)?;
            let all_quoted = cells.iter().all(|cell| cell.is_quoted() || cell.is_null())
                && cells.iter().any(|cell| cell.is_quoted() && !needs_quotes(&cell.text(text)));
            let has_stray_quote =
                cells.iter().any(|cell| !cell.is_quoted() && cell.text(text).contains('"'));
            let is_spaced =
                cells[1..].iter().all(|cell| !cell.is_quoted() && cell.text(text).starts_with(' '));
            // Quotes that only some cells have are there to keep something, such as spaces.
            let cells = cells.iter().map(|cell| match cell.is_quoted() && !all_quoted {
                true => clipped(&cell.text(text)),
                false => clipped(cell.text(text).trim()),
            });
            let line = Line { cells: cells.collect(), follows_blank };
            follows_blank = line.filled() == 0;
            if !follows_blank {
                self.lines.push(line);
                self.records.push(Record { start, end, all_quoted, has_stray_quote, is_spaced });
            }
            start = end;
        }
        Ok(())
    }

    fn titles(&self) -> usize {
        if self.is_at_header { 0 } else { count_titles(&self.lines) }
    }

    /// How well the separator explains the sample; more is better.
    fn merit(&self, usual: u8) -> Option<impl Ord + use<>> {
        let titles = self.titles();
        let (header, rows) = self.lines[titles..].split_first()?;
        let width = header.width();
        let is_regular = self.fault.is_none()
            && rows.iter().all(|row| row.cells.len() >= width && row.width() <= width);
        let is_tsv = self.separator == usual && usual == b'\t';
        // Names and numbers often hold commas, but hardly ever a semicolon or tab in every line.
        let is_telling =
            is_regular && !rows.is_empty() && width > 1 && b";\t".contains(&self.separator);
        (header.cells.len() > 1).then_some((
            is_tsv,
            !self.records[titles].has_stray_quote,
            is_regular,
            titles == 0,
            is_telling,
            width,
        ))
    }

    /// Like `merit`, where there may be no header and rows should have `expected` cells.
    fn merit_as_rows(&self, expected: usize) -> Option<impl Ord + use<>> {
        let widths = || self.lines.iter().map(|line| line.cells.len());
        // The separators in all the lines that agree on a width.
        let explained =
            |width: usize| widths().filter(|&other| other == width).count() * (width - 1);
        let width = widths().filter(|&width| width > 1).max_by_key(|&width| explained(width))?;
        let strays = self.records.iter().filter(|record| record.has_stray_quote).count();
        (expected != 1 || widths().all(|other| other > 1))
            .then(|| (width == expected, explained(width), Reverse(strays)))
    }
}

/// The start of a cell, which is longer than a column's name may be.
fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(4096)].to_owned()
}

/// `top` is where the header starts, if that is known.
fn best_sample<M: Ord>(
    (bytes, top): (&[u8], Option<usize>),
    usual: u8,
    merit: impl Fn(&Sample) -> Option<M>,
) -> Result<Sample, Fault> {
    // Such as UTF-16 with no byte-order mark, or a spreadsheet under another name.
    let first_line = bytes.iter().take_while(|byte| !b"\r\n".contains(byte));
    if first_line.take(4096).any(|&byte| byte == 0) {
        return Err((0, not_utf8()));
    }
    let take = |start, separator| Sample {
        is_at_header: top.is_some(),
        ..Sample::take(bytes, top.unwrap_or(start), separator)
    };
    Ok(match declared_separator(bytes) {
        Some((separator, start)) => take(start, separator),
        None => {
            let samples = SEPARATORS.iter().map(|&separator| take(0, separator));
            let rated = samples.filter_map(|sample| Some((merit(&sample)?, sample)));
            let best = rated.max_by(|a, b| a.0.cmp(&b.0));
            best.map_or_else(|| take(0, usual), |(_, sample)| sample)
        }
    })
}

/// The separator of a file that may have no header, and where its rows start.
pub(super) fn separator_of_rows(
    (bytes, top): (&[u8], Option<usize>),
    usual: u8,
    expected: usize,
) -> Result<(u8, usize), Fault> {
    let sample = best_sample((bytes, top), usual, |sample| sample.merit_as_rows(expected))?;
    Ok((sample.separator, top.or(declared_separator(bytes).map(|(_, start)| start)).unwrap_or(0)))
}

/// Reads the header. `usual` is the separator that the file's extension stands for.
pub(super) fn read((bytes, top): (&[u8], Option<usize>), usual: u8) -> Result<Header, Fault> {
    let mut sample = best_sample((bytes, top), usual, |sample| sample.merit(usual))?;
    let titles = sample.titles();
    let Some((header, rows)) = sample.lines[titles..].split_first() else {
        let empty = || {
            Error::invalid("the file is empty").with_hint("its first line must name the columns")
        };
        return Err(sample.fault.unwrap_or_else(|| (0, empty())));
    };
    let record = &sample.records[titles];
    let names = header.names().map_err(|error| (record.start, error))?;
    // Some programs end every row with a separator, but not the header.
    let narrowest_row = rows.iter().map(|row| row.cells.len()).min().unwrap_or(0);
    let dialect = Dialect {
        separator: sample.separator,
        width: names.len(),
        padded_width: header.cells.len().max(narrowest_row),
        quotes_names: record.all_quoted,
        is_spaced: record.is_spaced,
        quotes_nulls: false,
        header: (record.start, bytes[record.start..record.end].trim_ascii_end().len()),
        has_values: rows.iter().any(Line::has_values),
    };
    let rival = rival_header(&sample.lines).filter(|_| titles == 0 && top.is_none());
    Ok(Header {
        dialect,
        names,
        below_titles: (titles > 0).then_some(record.start),
        end: record.end,
        rival: rival.map(|rival| (record.start, sample.records[rival].start)),
        starts: sample.records[titles..].iter().map(|record| record.start).collect(),
        lines: sample.lines.split_off(titles),
    })
}

/// Whether a column's name would be misread without quotes.
pub(super) fn needs_quotes(name: &str) -> bool {
    name.bytes().any(|byte| SEPARATORS.contains(&byte) || b"\"\r\n".contains(&byte))
        || name.trim() != name
        || name.starts_with('\u{feff}')
        || name.to_lowercase().starts_with("sep=")
}

/// The separator that Excel's `sep=;` line names, and where the next line starts.
fn declared_separator(bytes: &[u8]) -> Option<(u8, usize)> {
    let (word, rest) = bytes.split_at_checked(4)?;
    let [separator, b'\r' | b'\n', ..] = *rest else { return None };
    let can_separate =
        separator == b'\t' || (separator.is_ascii_punctuation() && separator != b'"');
    (word.eq_ignore_ascii_case(b"sep=") && can_separate)
        .then(|| (separator, after_line_end(bytes, 5)))
}
