//! Turning the violations that the store finds in a [trial](super::trial) into faults.

use std::cell::OnceCell;
use std::collections::HashMap;

use arrow::array::ArrayRef;
use geostrata_core::{Finding, Snapshot, key_text};
use geostrata_model::{ColumnId, Constraint, Error, Fill, Result, Table, Type, Value};

use super::faults::Faults;
use super::sheet::Sheet;
use super::{Check, Fault};
use crate::format::Target;

/// The rows that one sheet has written to one table.
pub(super) struct Written<'a> {
    pub sheet: &'a Sheet<'a>,
    pub target: &'a Target,
    /// For each of them, its row in the sheet.
    pub rows: Vec<usize>,
    /// The key's columns, in the table's types.
    pub keys: Vec<(ArrayRef, Type)>,
    /// For each of them, whether its blank cells leave a stored row's values as they are.
    pub amends: Vec<bool>,
    pub by_key: OnceCell<HashMap<String, usize>>,
}

/// Where a row of a table came from: its place among the rows that were written.
pub(super) type Origin<'a> = (&'a Written<'a>, usize);

/// The names of some columns, with those that a computed one is worked out from in its place.
fn sources(table: &Table, ids: &[ColumnId], names: &mut Vec<String>) {
    for column in table.columns_by_id(ids) {
        match table.fills().find(|(filled, ..)| filled.is(column)) {
            Some((_, Fill::Computed(_), [_, reads @ ..])) => sources(table, reads, names),
            _ if names.contains(&column.name) => {}
            _ => names.push(column.name.clone()),
        }
    }
}

impl Written<'_> {
    fn find(&self, key: &str) -> Option<usize> {
        let key_of = |row: usize| {
            let values = self.keys.iter().map(|(cells, ty)| Value::at(cells, *ty, row));
            (key_text(&Vec::from_iter(values)), row)
        };
        self.by_key.get_or_init(|| (0..self.rows.len()).map(key_of).collect()).get(key).copied()
    }

    /// The section's columns that some of the table's come from; its key if there is none.
    pub fn columns(&self, table: &Table, ids: &[ColumnId]) -> Vec<usize> {
        let section = self.sheet.section;
        let mut names = Vec::new();
        sources(table, ids, &mut names);
        let taken = section.indices(&self.target.columns);
        let mut columns = Vec::new();
        for name in names {
            let found = taken.iter().find(|&&index| section.columns[index].gives(&name));
            columns.extend(found.filter(|index| !columns.contains(*index)));
        }
        if columns.is_empty() { section.indices(&self.target.key) } else { columns }
    }
}

/// The faults of a trial.
pub(super) struct Listing<'a> {
    written: &'a [Written<'a>],
    /// The tables with the trial's rows.
    pub after: &'a Snapshot,
    /// The faults that the sheets' own checks have found.
    pub known: &'a Faults,
    /// What a fault names as its file, if no line of the package is to blame.
    pub package: &'a str,
    pub found: Faults,
}

impl<'a> Listing<'a> {
    pub fn new(
        written: &'a [Written<'a>],
        after: &'a Snapshot,
        known: &'a Faults,
        package: &'a str,
    ) -> Self {
        Self { written, after, known, package, found: Faults::default() }
    }

    /// Where the row with this key came from, if the package has written it.
    pub fn origin(&self, (table, key): (&Table, String)) -> Option<Origin<'a>> {
        let mut ours = self.written.iter().rev().filter(|it| table.is_named(&it.target.name));
        ours.find_map(|written| Some((written, written.find(&key)?)))
    }

    /// Notes a row that breaks a constraint.
    pub fn violation(&mut self, mut finding: Finding<'_>) -> Result<()> {
        let check = Check::of(finding.constraint());
        let mut own = self.origin(finding.row());
        let other = finding.other_row().and_then(|row| self.origin(row));
        let order = |origin: Option<Origin<'_>>| origin.map(|(it, row)| (it.sheet.order, row));
        if check == Check::Duplicate && order(other) > order(own) {
            finding.blame_other_row();
            own = other;
        }
        let words = |word: fn(&Error) -> String| match finding.error() {
            Ok(error) => word(&error),
            Err(failure) => failure.in_full(),
        };
        match (own, other.zip(finding.other_row()), finding.constraint()) {
            (Some(origin), _, constraint) => {
                let columns = origin.0.columns(finding.row().0, constraint.columns());
                self.add(origin, &columns, check, || words(|error| error.message().to_owned()));
            }
            // The package changes a value that a stored row refers to.
            (None, Some((origin, (parent, _))), Constraint::References { to, .. }) => {
                self.add(origin, &origin.0.columns(parent, to), check, || words(Error::to_string));
            }
            _ if self.known.count() == 0 => {
                let error = finding.error()?;
                let message = error.to_string();
                self.found
                    .add((0, 0, 0), || Fault { message, ..Fault::of(&error, check, self.package) });
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes the rows for which a check or a computed column could not be evaluated.
    pub fn failed_formulas(&mut self, error: &Error) {
        for failure in std::iter::once(error).chain(error.others()) {
            self.failed_formula(failure, error.place().column.as_deref());
        }
    }

    fn failed_formula(&mut self, error: &Error, column: Option<&str>) {
        let at = self.after;
        let table = error.place().table.as_ref().and_then(|name| at.schema().find(name));
        let Some((table, key)) = table.zip(error.place().key.clone()) else { return };
        let Some(origin) = self.origin((table, key)) else { return };
        let column = column.and_then(|name| table.column(name).ok());
        let columns = origin.0.columns(table, &Vec::from_iter(column.map(|it| it.id)));
        let (check, what) = match column {
            Some(column) => (Check::Computed, format!("{} cannot be computed", column.name)),
            None => (Check::Condition, "a check cannot be evaluated".to_owned()),
        };
        self.add(origin, &columns, check, || format!("{what}: {}", error.message()));
    }

    /// A cell that could not be read has been written as a null, so nothing more is said of it.
    fn add(
        &mut self,
        (written, index): Origin<'_>,
        columns: &[usize],
        check: Check,
        message: impl FnOnce() -> String,
    ) {
        let (sheet, row) = (written.sheet, written.rows[index]);
        if columns.iter().any(|&column| sheet.has_fault(self.known, row, column)) {
            return;
        }
        let shows_stored = written.amends[index]
            && check == Check::Condition
            && columns.iter().any(|&column| sheet.is_blank(row, column));
        sheet.fault(&mut self.found, (Some(row), columns), check, |_| match shows_stored {
            true => {
                format!("{}; under this commit type, a blank keeps the stored value", message())
            }
            false => message(),
        });
    }
}
