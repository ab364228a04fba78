//! Finding the separator and the header from the top of a file.

use std::collections::HashSet;

use geostrata_model::convert::{infer, quote};
use geostrata_model::{Error, Type};

use super::SEPARATORS;
use super::records::{Cutter, Dialect, after_line_end, utf8};
use crate::text::{BATCH_BYTES, Fault, not_utf8};

const SAMPLE_RECORDS: usize = 100;

pub(super) struct Header {
    pub(super) dialect: Dialect,
    /// One for each column; empty where the file gives none.
    pub(super) names: Vec<String>,
    /// Where the header starts, if there are titles above it.
    pub(super) below_titles: Option<usize>,
    /// Where the rows start.
    pub(super) end: usize,
}

/// One of the first records of the file that are not blank.
struct Line {
    start: usize,
    end: usize,
    cells: Vec<String>,
    /// Whether every cell is quoted, even one that has no need of it.
    all_quoted: bool,
    /// Whether a cell that is not quoted has a quote in it, as when the wrong separator cuts one.
    has_stray_quote: bool,
    follows_blank: bool,
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells without the empty ones at the end.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| infer(Type::Empty, cell) != Type::Text)
    }
}

/// The top of the file as one separator would cut it.
struct Sample {
    separator: u8,
    lines: Vec<Line>,
    /// What ended it early.
    fault: Option<Fault>,
}

impl Sample {
    fn take(bytes: &[u8], start: usize, separator: u8) -> Self {
        let mut sample = Self { separator, lines: Vec::new(), fault: None };
        sample.fault = sample.fill(bytes, start).err();
        sample
    }

    fn fill(&mut self, bytes: &[u8], mut start: usize) -> Result<(), Fault> {
        let mut follows_blank = false;
        while start < bytes.len()
            && self.lines.len() < SAMPLE_RECORDS
            && self.lines.first().is_none_or(|first| start - first.end < BATCH_BYTES)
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
            // Quotes that only some cells have are there to keep something, such as spaces.
            let cells = cells.iter().map(|cell| match cell.is_quoted() && !all_quoted {
                true => cell.text(text).into_owned(),
                false => cell.text(text).trim().to_owned(),
            });
            let line = Line {
                start,
                end,
                cells: cells.collect(),
                all_quoted,
                has_stray_quote,
                follows_blank,
            };
            follows_blank = line.filled() == 0;
            self.lines.extend((!follows_blank).then_some(line));
            start = end;
        }
        Ok(())
    }

    /// The number of lines above the header. Lines are titles only when they cannot be the header
    /// and the line below them cannot be data.
    fn titles(&self) -> usize {
        let widest = self.lines.iter().map(Line::filled).max().unwrap_or(0);
        let count = self.lines.iter().position(|line| line.filled() == widest).unwrap_or(0);
        let (titles, [header, rows @ ..]) = self.lines.split_at(count) else { return 0 };
        let is_header = header.width() == widest
            && !header.has_values()
            && !rows.is_empty()
            && rows.iter().all(|row| row.cells.len() >= widest);
        let stands_apart =
            header.follows_blank && titles.iter().all(|title| title.width() < widest);
        // One word above lines that happen to hold a separator may as well name a single column.
        let is_title = |title: &Line| {
            title.width() == 1
                && (title.cells.len() > 1
                    || (widest > 2 && title.cells[0].contains(' '))
                    || rows.iter().any(Line::has_values))
        };
        if is_header && (stands_apart || titles.iter().all(is_title)) { count } else { 0 }
    }

    /// How well the separator explains the sample; more is better.
    fn merit(&self, usual: u8) -> Option<impl Ord + use<>> {
        let titles = self.titles();
        let (header, rows) = self.lines[titles..].split_first()?;
        let width = header.width();
        let is_regular = self.fault.is_none()
            && rows.iter().all(|row| row.cells.len() >= width && row.width() <= width);
        let is_tsv = self.separator == usual && usual == b'\t';
        (header.cells.len() > 1).then_some((
            is_tsv,
            !header.has_stray_quote,
            is_regular,
            titles == 0,
            width,
        ))
    }
}

/// Reads the header. `usual` is the separator that the file's extension stands for.
pub(super) fn read(bytes: &[u8], usual: u8) -> Result<Header, Fault> {
    // Such as UTF-16 with no byte-order mark, or a spreadsheet under another name.
    let first_line = bytes.iter().take_while(|byte| !b"\r\n".contains(byte));
    if first_line.take(4096).any(|&byte| byte == 0) {
        return Err((0, not_utf8()));
    }
    let sample = match declared_separator(bytes) {
        Some((separator, start)) => Sample::take(bytes, start, separator),
        None => {
            let samples = SEPARATORS.iter().map(|&separator| Sample::take(bytes, 0, separator));
            let rated = samples.filter_map(|sample| Some((sample.merit(usual)?, sample)));
            let best = rated.max_by(|a, b| a.0.cmp(&b.0));
            best.map_or_else(|| Sample::take(bytes, 0, usual), |(_, sample)| sample)
        }
    };
    let titles = sample.titles();
    let Some((header, rows)) = sample.lines[titles..].split_first() else {
        let empty = || {
            Error::invalid("the file is empty").with_hint("its first line must name the columns")
        };
        return Err(sample.fault.unwrap_or_else(|| (0, empty())));
    };
    let names = header.cells[..header.width()].to_vec();
    let mut seen = HashSet::new();
    if let Some(name) =
        names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase()))
    {
        let error = Error::invalid(format!("two columns are named {}", quote(name)))
            .with_hint("rename one; names must differ by more than case");
        return Err((header.start, error));
    }
    // Some programs end every row with a separator, but not the header.
    let narrowest_row = rows.iter().map(|row| row.cells.len()).min().unwrap_or(0);
    let dialect = Dialect {
        separator: sample.separator,
        width: names.len(),
        padded_width: header.cells.len().max(narrowest_row),
        quotes_names: header.all_quoted,
    };
    Ok(Header {
        dialect,
        names,
        below_titles: (titles > 0).then_some(header.start),
        end: header.end,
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
