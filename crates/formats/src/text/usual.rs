//! Telling the rows of a table from the totals, section titles and notes among them.

use geostrata_model::{Error, Result, hint};

use super::SAMPLE_LINES;

/// Labels of a row of totals that may also be data, as a laboratory's fraction `Total` is.
const TOTALS: [&str; 13] = [
    "total", "totals", "sum", "average", "mean", "totaal", "totale", "totalt", "suma", "summe",
    "gesamt", "ergebnis", "somme",
];
/// Labels that are nothing else.
const SURE_TOTALS: [&str; 8] = [
    "subtotal",
    "sub-total",
    "grand total",
    "subtotaal",
    "sous-total",
    "zwischensumme",
    "gesamtsumme",
    "gesamtergebnis",
];

/// Whether a cell is one of the labels, alone or before a colon.
fn is_among(labels: &[&str], cell: &str) -> bool {
    let word = cell.split(':').next().unwrap_or_default().trim();
    labels.iter().any(|label| word.eq_ignore_ascii_case(label))
}

/// Whether the first cell of a row says that it sums the others up.
pub fn names_totals(cell: &str) -> bool {
    is_among(&TOTALS, cell) || is_among(&SURE_TOTALS, cell)
}

fn count_filled(cells: &[impl AsRef<str>]) -> usize {
    cells.iter().filter(|cell| !cell.as_ref().is_empty()).count()
}

/// The column and text of the first cell that is not empty.
fn label(cells: &[impl AsRef<str>]) -> Option<(usize, &str)> {
    cells.iter().map(AsRef::as_ref).enumerate().find(|(_, cell)| !cell.is_empty())
}

/// What the first rows of a table have in common, against which any row can be held.
/// All cells are given without the spaces around them.
pub struct UsualRows {
    names: Vec<String>,
    /// For each byte, whether a name or a label of totals starts with it, in either case.
    initials: [bool; 256],
    /// The first rows that are labelled like totals.
    labelled: Vec<Vec<String>>,
    /// How many of the others have several cells. The fields below describe those.
    count: usize,
    /// For each column, whether all of them fill it.
    is_filled: Vec<bool>,
    /// For each column, the sum of its numbers.
    sums: Vec<f64>,
    /// Whether any has a space in its first cell.
    has_phrases: bool,
}

impl UsualRows {
    /// Looks at the first of the rows below a header with these names.
    pub fn of(names: &[String], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let (labelled, mut rows): (Vec<_>, Vec<_>) = rows
            .take(SAMPLE_LINES)
            .partition(|row| label(row).is_some_and(|(_, word)| names_totals(word)));
        rows.retain(|row| count_filled(row) > 1);
        let column = |index: usize| rows.iter().map(move |row| row.get(index).map_or("", |it| it));
        let mut initials = [false; 256];
        let words = names.iter().map(String::as_str).chain(TOTALS).chain(SURE_TOTALS);
        for initial in words.filter_map(|word| word.bytes().next()) {
            initials[usize::from(initial.to_ascii_lowercase())] = true;
            initials[usize::from(initial.to_ascii_uppercase())] = true;
        }
        let is_filled = |index| !rows.is_empty() && column(index).all(|cell| !cell.is_empty());
        let labelled_rows = || rows.iter().filter(|row| !row[0].is_empty());
        let sum = |index: usize| -> f64 {
            labelled_rows().filter_map(|row| row.get(index)?.parse::<f64>().ok()).sum()
        };
        Self {
            names: names.to_vec(),
            initials,
            labelled,
            count: labelled_rows().count(),
            is_filled: (0..names.len()).map(is_filled).collect(),
            sums: (0..names.len()).map(sum).collect(),
            has_phrases: column(0).any(|cell| cell.contains(' ')),
        }
    }

    /// A quick test that most rows of data fail, and no row that [`check`](Self::check) refuses.
    /// `is_alone` says that the row has only its `first` cell.
    #[inline]
    pub(crate) fn may_be_unusual(&self, first: &str, is_alone: bool) -> bool {
        is_alone
            || first.bytes().next().is_some_and(|initial| self.initials[usize::from(initial)])
                && (names_totals(first) || self.is_name(first))
    }

    fn is_name(&self, cell: &str) -> bool {
        self.names.iter().any(|name| name.eq_ignore_ascii_case(cell))
    }

    /// Whether a cell is the sum of its column.
    fn has_sum(&self, cells: &[impl AsRef<str>]) -> bool {
        let is_sum = |cell: &str, sum: f64| {
            cell.parse().is_ok_and(|value: f64| (value - sum).abs() < sum.abs() * 1e-9)
        };
        self.count > 1
            && cells.iter().zip(&self.sums).any(|(cell, &sum)| is_sum(cell.as_ref(), sum))
    }

    /// What a row looks like, if not like data.
    fn oddity(&self, cells: &[impl AsRef<str>]) -> Option<&'static str> {
        let first = cells.first()?.as_ref();
        let cell = |index: usize| cells.get(index).map_or("", AsRef::as_ref);
        let has_gap = || (0..self.names.len()).any(|at| self.is_filled[at] && cell(at).is_empty());
        if is_among(&SURE_TOTALS, first)
            || is_among(&TOTALS, first) && (has_gap() || self.has_sum(cells))
        {
            return Some("a row of totals");
        }
        let has_codes = self.count > 0 && !self.has_phrases && count_filled(&self.names) > 2;
        if has_codes && first.contains(' ') && count_filled(cells) == 1 {
            return Some("a title or a note");
        }
        let is_reordered = count_filled(cells) > 1
            && count_filled(cells) == count_filled(&self.names)
            && cells.iter().all(|cell| cell.as_ref().is_empty() || self.is_name(cell.as_ref()))
            && self
                .names
                .iter()
                .all(|name| cells.iter().any(|it| name.eq_ignore_ascii_case(it.as_ref())))
            && self.names.iter().enumerate().any(|(at, name)| !name.eq_ignore_ascii_case(cell(at)));
        is_reordered.then_some("the header of another table")
    }

    /// Fails if a row looks like no data.
    pub fn check(&self, cells: &[impl AsRef<str>]) -> Result<()> {
        let Some(what) = self.oddity(cells) else { return Ok(()) };
        Err(Error::refused(format!("the row looks like {what}"))
            .with_hint(hint!("remove it; or if every row is data, add " {footer = 0})))
    }

    /// Fails if the last row looks like no data. That takes less than it does further up.
    pub fn check_last(&self, cells: &[impl AsRef<str>], follows_blank: bool) -> Result<()> {
        let Some((column, word)) = label(cells) else { return Ok(()) };
        let filled = count_filled(cells);
        // A laboratory's fraction may be `Total`, and then it is in other full rows too.
        let has_word = |row: &Vec<String>| {
            label(row) == Some((column, word)) && !row.iter().eq(cells.iter().map(AsRef::as_ref))
        };
        let is_usual = filled == count_filled(&self.names) && self.labelled.iter().any(has_word);
        let is_number = |cell: &str| cell.is_empty() || cell.parse::<f64>().is_ok();
        // The sums of a long table are not known here.
        let is_long = self.count + 1 >= SAMPLE_LINES && self.is_filled.first() == Some(&true);
        let is_bare_total = column > 0
            && cells.iter().all(|cell| is_number(cell.as_ref()))
            && (is_long || self.has_sum(cells));
        let is_note = filled == 1 && count_filled(&self.names) > 2 && word.contains(' ');
        let what = if names_totals(word) && !is_usual || is_bare_total {
            "a row of totals"
        } else if is_note && (follows_blank || self.oddity(cells).is_some()) {
            "a note"
        } else {
            return Ok(());
        };
        Err(Error::refused(format!("the last row looks like {what}")).with_hint(hint!(
            "add " {footer = 1} " to leave it out, with a higher number for more rows; or "
            {footer = 0} " if it is data"
        )))
    }
}
