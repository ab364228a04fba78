//! Finding the file and the line of everything that the store would refuse in a package.
//!
//! A commit stops at its first violation, and knows the row only by its key. So once a load is
//! bound to fail, its rows are written to a workspace that is never committed, and the store lists
//! all the violations there. No constraint is evaluated here.

use std::cell::OnceCell;
use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::filter;
use geostrata_core::{Database, Finding, OnExisting, OnNew, Snapshot, Workspace, key_text};
use geostrata_model::convert::convert_or_null;
use geostrata_model::{
    ColumnId, Constraint, Error, ErrorKind, Field, Fill, KeyKind, Result, Table, Type, Value,
};

use super::check::Planned;
use super::faults::Faults;
use super::sheet::Sheet;
use super::table_rows::{TableRows, in_memory};
use super::{Check, Fault, Job};
use crate::format::{PackageFormat, Target};

/// The rows that one sheet has written to one table.
struct Written<'a> {
    sheet: &'a Sheet<'a>,
    target: &'a Target,
    /// For each of them, its row in the sheet.
    rows: Vec<usize>,
    /// The key's columns, in the table's types.
    keys: Vec<(ArrayRef, Type)>,
    /// For each of them, whether its blank cells leave a stored row's values as they are.
    amends: Vec<bool>,
    by_key: OnceCell<HashMap<String, usize>>,
}

/// Where a row of a table came from: its place among the rows that were written.
type Origin<'a> = (&'a Written<'a>, usize);

impl Job<'_> {
    /// Adds a fault for each violation that the parts would bring about in `stored`, unless its
    /// cell has one already.
    pub(super) fn list_violations(
        &mut self,
        stored: &Snapshot,
        facility: Option<(&PackageFormat, &str)>,
        parts: &[Planned<'_>],
    ) -> Result<()> {
        // In a full list there is no telling which cells have a fault.
        if self.faults.is_full() || self.faults.count() > 0 && has_no_more_to_find(stored, parts) {
            return Ok(());
        }
        let mut workspace = Workspace::new(stored.clone());
        let mut written = Vec::new();
        for Planned { sheet, actions, .. } in parts.iter().filter(|part| part.sheet.len() > 0) {
            for (target, &actions) in sheet.section.tables.iter().zip(actions) {
                self.cancel.poll()?;
                let facility = facility
                    .and_then(|(format, code)| Some((format.facility_column(target)?, code)));
                let rows = TableRows::new(sheet, target, facility)?;
                written.push(self.try_out(&mut workspace, (sheet, target), rows, actions)?);
            }
        }
        let mut found = Faults::default();
        let mut listing = Listing { written: &written, known: &self.faults, found: &mut found };
        let listed = listing.all(self.db, workspace, &self.report.package);
        self.faults.absorb(found);
        listed
    }

    /// Writes those of some rows that have a key, or that the table would give one.
    fn try_out<'a>(
        &self,
        workspace: &mut Workspace,
        (sheet, target): (&'a Sheet<'a>, &'a Target),
        mut given: TableRows,
        actions: (OnExisting, OnNew),
    ) -> Result<Written<'a>> {
        let stored = workspace.base().table(&target.name)?;
        let table = stored.table();
        let mut keys = Vec::new();
        for column in table.key_columns() {
            let cells = match given.column(&column.name) {
                Some((field, cells)) => convert_or_null(cells, field.ty, column.ty),
                None => arrow::array::new_null_array(&column.ty.arrow(), given.heads.len()),
            };
            let is_drawn = table.key_kind == KeyKind::Surrogate
                || table.fill_of(column) == Some(&Fill::GlobalId);
            let cells =
                if is_drawn { with_stand_ins(&cells, column.ty, sheet.order)? } else { cells };
            given.columns.retain(|(field, _)| !field.is_named(&column.name));
            given.columns.push((Field::new(&column.name, column.ty), cells.clone()));
            keys.push((cells, column.ty));
        }
        let exists = stored.has_keys(&Vec::from_iter(keys.iter().map(|(it, _)| it.clone())))?;
        let is_written = |row: usize| {
            let is_taken = if exists[row] {
                actions.0 != OnExisting::Reject
            } else {
                actions.1 != OnNew::Skip
            };
            is_taken && keys.iter().all(|(cells, _)| cells.is_valid(row))
        };
        let chosen = BooleanArray::from(Vec::from_iter((0..exists.len()).map(is_written)));
        let columns = given.columns.iter_mut().map(|(_, cells)| cells);
        for cells in columns.chain(keys.iter_mut().map(|(cells, _)| cells)) {
            *cells = filter(cells, &chosen)?;
        }
        let rows = in_memory(given.columns)?;
        workspace.deliver(&target.name, (&rows, &given.compounds), actions, self.batch.id)?;
        let amends = |row: usize| exists[row] && actions.0 != OnExisting::Replace;
        Ok(Written {
            sheet,
            target,
            rows: chosen.values().set_indices().map(|row| given.heads[row]).collect(),
            keys,
            amends: chosen.values().set_indices().map(amends).collect(),
            by_key: OnceCell::new(),
        })
    }
}

/// Whether the parts' tables have only the constraints that a sheet's own checks cover.
fn has_no_more_to_find(stored: &Snapshot, parts: &[Planned<'_>]) -> bool {
    let is_covered = |constraint: &Constraint| match constraint {
        Constraint::References { to, .. } => to.is_empty(),
        Constraint::NotNull { .. } | Constraint::ValidValues { .. } | Constraint::Range { .. } => {
            true
        }
        _ => false,
    };
    let targets = parts.iter().flat_map(|part| &part.sheet.section.tables);
    let tables = targets.filter_map(|target| stored.schema().find(&target.name));
    tables.flat_map(|table| &table.constraints).all(is_covered)
}

/// A key's cells with a made-up value for each null. Keys that the store drew could not be traced
/// to their lines.
fn with_stand_ins(cells: &ArrayRef, ty: Type, part: usize) -> Result<ArrayRef> {
    let value = |row: usize| match Value::at(cells, ty, row) {
        Value::Null if ty == Type::Uuid => {
            format!("00000000-0000-0000-{part:04x}-{row:012x}").into()
        }
        Value::Null => Value::Integer(i64::MIN + ((part as i64) << 40) + row as i64),
        given => given,
    };
    Value::array(&Vec::from_iter((0..cells.len()).map(value)), ty)
}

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
    fn columns(&self, table: &Table, ids: &[ColumnId]) -> Vec<usize> {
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

/// Turns what the store finds into faults.
struct Listing<'a> {
    written: &'a [Written<'a>],
    /// The faults that the sheets' own checks have found.
    known: &'a Faults,
    found: &'a mut Faults,
}

impl<'a> Listing<'a> {
    fn all(&mut self, db: &Database, workspace: Workspace, package: &str) -> Result<()> {
        let after = workspace.snapshot().clone();
        match db.findings(workspace, usize::MAX) {
            Ok(findings) => findings.iter().try_for_each(|it| self.violation(it, package)),
            Err(error) if error.kind() == ErrorKind::Invalid => {
                let column = error.place().column.as_deref();
                for failure in std::iter::once(&error).chain(error.others()) {
                    self.failed_formula(&after, failure, column);
                }
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    fn origin(&self, (table, key): (&Table, String)) -> Option<Origin<'a>> {
        let mut ours = self.written.iter().rev().filter(|it| table.is_named(&it.target.name));
        ours.find_map(|written| Some((written, written.find(&key)?)))
    }

    fn violation(&mut self, mut finding: Finding<'_>, package: &str) -> Result<()> {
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
                    .add((0, 0, 0), || Fault { message, ..Fault::of(&error, check, package) });
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes a row for which a check, or the computed `column`, could not be evaluated.
    fn failed_formula(&mut self, at: &Snapshot, error: &Error, column: Option<&str>) {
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
        sheet.fault(self.found, (Some(row), columns), check, |_| match shows_stored {
            true => {
                format!("{}; under this commit type, a blank keeps the stored value", message())
            }
            false => message(),
        });
    }
}
