//! Telling the header of a table from the titles above it.

use std::collections::HashSet;

use geostrata_model::convert::{infer, quote};
use geostrata_model::{Error, Position, Result, Type};

/// How many lines at the top of a table are looked at.
pub(crate) const SAMPLE_LINES: usize = 100;

/// One of the first lines of a file or sheet that are not blank.
pub(crate) struct Line {
    pub(crate) cells: Vec<String>,
    pub(crate) follows_blank: bool,
}

impl Line {
    pub(crate) fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells without the empty ones at the end.
    pub(crate) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| infer(Type::Empty, cell) != Type::Text)
    }

    /// The names that the line gives as a header, which are empty where it gives none.
    pub(crate) fn names(&self) -> Result<Vec<String>> {
        let (names, mut seen) = (&self.cells[..self.width()], HashSet::new());
        match names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase())) {
            Some(name) => Err(Error::invalid(format!("two columns are named {}", quote(name)))
                .with_hint("rename one; names must differ by more than case")),
            None => Ok(names.to_vec()),
        }
    }
}

/// The number of lines above the header. Lines are titles only when they cannot be the header
/// and the line below them cannot be data.
pub(crate) fn count_titles(lines: &[Line]) -> usize {
    let widest = lines.iter().map(Line::filled).max().unwrap_or(0);
    let count = lines.iter().position(|line| line.filled() == widest).unwrap_or(0);
    let (titles, [header, rows @ ..]) = lines.split_at(count) else { return 0 };
    let is_header = header.width() == widest
        && !header.has_values()
        && !rows.is_empty()
        && rows.iter().all(|row| row.cells.len() >= widest);
    let stands_apart = header.follows_blank && titles.iter().all(|title| title.width() < widest);
    // One word above lines that happen to hold a separator may as well name a single column.
    let is_title = |title: &Line| {
        title.width() == 1
            && (title.cells.len() > 1
                || (widest > 2 && title.cells[0].contains(' '))
                || rows.iter().any(Line::has_values))
    };
    if is_header && (stands_apart || titles.iter().all(is_title)) { count } else { 0 }
}

pub(crate) fn titles_skipped(header: Position) -> String {
    format!("the header is on {header}; the titles above it were skipped")
}

/// A notice if the first cell of a table's last row says that it sums the others up.
///
/// The row is kept, because `Total` can be a value too.
pub fn totals_notice(first_cell: &str, place: impl FnOnce() -> Position) -> Option<String> {
    let word = first_cell.trim().trim_end_matches(':');
    let is_it =
        ["total", "totals", "grand total", "sum"].iter().any(|w| word.eq_ignore_ascii_case(w));
    is_it.then(|| format!("{} looks like a row of totals, and was read as data", place()))
}
