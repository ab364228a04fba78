//! Telling the header of a table from the titles above it and the rows below it.

use std::collections::HashSet;

use geostrata_model::convert::{infer, quote};
use geostrata_model::{Error, Position, Result, Type, hint};

use crate::spelling::looks_typed;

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

/// What programs and people write for a missing value.
const MISSING: [&str; 9] = ["na", "n/a", "nd", "n.d.", "null", "none", "unknown", "bdl", "#n/a"];

/// The broad kind of a cell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Word,
    Number,
    /// A date or boolean, or a value in a local spelling.
    OtherValue,
}

fn content(cell: &str) -> Content {
    match infer(Type::Empty, cell) {
        Type::Int64 | Type::Float64 => Content::Number,
        _ if !cell.is_empty() && looks_typed(cell, &mut String::new()) => Content::OtherValue,
        _ => Content::Word,
    }
}

/// The kind of value in a column of these rows, if it has at least `fewest` values and no word.
fn values_below(rows: &[Line], column: usize, fewest: usize) -> Option<Content> {
    let cells = rows.iter().filter_map(|row| row.cells.get(column));
    let kinds = Vec::from_iter(cells.filter(|cell| !cell.is_empty()).map(|cell| content(cell)));
    kinds.first().copied().filter(|_| kinds.len() >= fewest && !kinds.contains(&Content::Word))
}

/// Fails if the line that was taken for the header looks like a row, or the row below it like a
/// header or a row of units. `place` is given the index of one of the lines.
pub(crate) fn require_clear_header(
    lines: &[Line],
    place: impl Fn(usize) -> Position,
) -> Result<()> {
    let [header, rows @ ..] = lines else { return Ok(()) };
    let Some((first, later)) = rows.split_first() else { return Ok(()) };
    // Years are usual names for columns of numbers.
    let is_year = |name: &str| name.parse().is_ok_and(|year: u16| (1800..2200).contains(&year));
    let over_values = header.cells.iter().enumerate().filter_map(|(column, name)| {
        Some((name, values_below(rows, column, 1).filter(|_| !name.is_empty())?))
    });
    let over_values = Vec::from_iter(over_values);
    let names_a_value = header.cells.iter().zip(&first.cells).any(|(name, cell)| {
        !name.is_empty() && content(name) == Content::Word && content(cell) != Content::Word
    });
    if !names_a_value
        && over_values.iter().all(|(name, below)| content(name) == *below)
        && over_values.iter().any(|(name, _)| !is_year(name))
    {
        return Err(Error::refused("it looks like a row of values, and not like a header")
            .at(place(0))
            .with_hint(hint!(
                "put a line of names above it; or if it is the header, add "
                {header_row = place(0).number()}
            )));
    }
    let is_label = |(column, cell): &(usize, &String)| {
        cell.contains(|it: char| it.is_alphabetic() || it == '%')
            && !cell.starts_with(|it: char| it.is_ascii_digit() || "<>".contains(it))
            && !MISSING.contains(&cell.to_lowercase().as_str())
            && values_below(later, *column, 2).is_some()
    };
    let labels = first.cells.iter().enumerate().filter(is_label).count();
    let repeats_header =
        first.cells.iter().zip(&header.cells).all(|(a, b)| a.eq_ignore_ascii_case(b));
    let has_labels = labels > 1 || labels == 1 && first.cells[0].is_empty();
    if has_labels && !repeats_header && first.cells.iter().all(|it| content(it) == Content::Word) {
        return Err(Error::refused(
            "it has words above columns of values, as units or a header have",
        )
        .at(place(1))
        .with_hint(hint!(
            "remove it; or add " {header_row = place(1).number()} " if it is the header, or "
            {header_row = place(0).number()} " if it is data"
        )));
    }
    Ok(())
}
