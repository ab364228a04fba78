//! Telling the header of a table from the titles above it, and its rows from the totals below.

use std::collections::HashSet;

use geostrata_model::convert::{infer, quote};
use geostrata_model::{Error, Position, Result, Type, hint};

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

    pub(crate) fn has_values(&self) -> bool {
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

/// The lines above the first of the fullest ones, that line, and those below it.
fn at_fullest(lines: &[Line]) -> Option<(&[Line], &Line, &[Line])> {
    let widest = lines.iter().map(Line::filled).max()?;
    let (above, rest) = lines.split_at(lines.iter().position(|line| line.filled() == widest)?);
    rest.split_first().map(|(fullest, below)| (above, fullest, below))
}

/// The number of lines above the header. Lines are titles only when they cannot be the header
/// and the line below them cannot be data.
pub(crate) fn count_titles(lines: &[Line]) -> usize {
    let Some((titles, header, rows)) = at_fullest(lines) else { return 0 };
    let (count, widest) = (titles.len(), header.filled());
    // A column that is empty all the way down may part two blocks of a sheet.
    let is_unused =
        |index: usize| rows.iter().all(|row| row.cells.get(index).is_none_or(String::is_empty));
    let is_header = (0..header.width())
        .all(|index| !header.cells[index].is_empty() || is_unused(index))
        && !header.has_values()
        && !rows.is_empty()
        && rows.iter().all(|row| row.cells.len() >= widest);
    let stands_apart =
        header.follows_blank && titles.iter().all(|title| title.width() < header.width());
    // One word above lines that happen to hold a separator may as well name a single column.
    let is_title = |title: &Line| {
        title.width() == 1
            && (title.cells.len() > 1
                || (widest > 2 && title.cells[0].contains(' '))
                || rows.iter().any(Line::has_values))
    };
    if is_header && (stands_apart || titles.iter().all(is_title)) { count } else { 0 }
}

/// Where no title was found, the index of a later line that looks more like the header than the
/// first does: it names more columns, and has no value where the lines below it have.
pub(crate) fn rival_header(lines: &[Line]) -> Option<usize> {
    let (above, fullest, rows) = at_fullest(lines)?;
    let names_few = above.first()?.filled() * 2 <= fullest.filled() && fullest.filled() > 2;
    let has_names = !fullest.has_values() && fullest.names().is_ok() && !rows.is_empty();
    (has_names && (names_few || rows.iter().all(Line::has_values))).then_some(above.len())
}

/// The error for two lines that could each be the header.
pub(crate) fn two_headers(first: Position, rival: Position) -> Error {
    Error::refused(format!("it could be the header, or a title above the header on {rival}"))
        .at(first)
        .with_hint(hint!("add " {header_row = first.number()} " or " {header_row = rival.number()}))
}

pub(crate) fn no_header_at(named: Position) -> Error {
    Error::invalid("it is empty, so it cannot be the header")
        .at(named)
        .with_hint(hint!("check " {header_row}))
}

pub(crate) fn titles_skipped(header: Position) -> String {
    format!("the header is on {header}; the titles above it were skipped")
}

/// The error for a row that repeats the header, in a table of only text. There it could be data.
pub(crate) fn repeated_header() -> Error {
    Error::refused("the row repeats the header")
        .with_hint("remove it; or if it is data, import the table in another format")
}

/// What the first cell of a row of totals says.
const TOTALS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "average",
    "mean",
    "totaal",
    "totale",
    "summe",
    "gesamt",
    "somme",
];

/// Fails if a table's `last` row looks like a row of totals or a note. `rows` are some of the
/// rows above it.
pub(crate) fn require_no_footer(header: &Line, rows: &[Line], last: &Line) -> Result<()> {
    let Some(column) = last.cells.iter().position(|cell| !cell.is_empty()) else { return Ok(()) };
    let word = &last.cells[column];
    // A laboratory's fraction may be `Total`, and then it is in other full rows too.
    let has_it = |row: &Line| row.cells.get(column) == Some(word) && row.cells != last.cells;
    let is_usual = last.filled() == header.filled() && rows.iter().any(has_it);
    let what = if names_totals(word) && !is_usual {
        "a row of totals"
    } else if last.follows_blank && last.filled() == 1 && header.filled() > 2 && word.contains(' ')
    {
        "a note"
    } else {
        return Ok(());
    };
    Err(Error::refused(format!("the last row looks like {what}")).with_hint(hint!(
        "add " {footer = 1} " to leave it out, with a higher number for more rows; or "
        {footer = 0} " if it is data"
    )))
}

/// Whether the first cell of a row says that it sums the others up.
pub fn names_totals(cell: &str) -> bool {
    let word = cell.trim().trim_end_matches(':');
    TOTALS.iter().any(|total| word.eq_ignore_ascii_case(total))
}
