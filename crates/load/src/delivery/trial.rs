//! Finding the file and the line of everything that the store would refuse in a package.
//!
//! A commit stops at its first violation, and knows the row only by its key. So once a load is
//! bound to fail, its rows are written to a workspace that is never committed, and the store lists
//! all the violations there. No constraint is evaluated here.

use std::cell::OnceCell;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::filter;
use geostrata_core::{OnExisting, OnNew, Snapshot, Workspace};
use geostrata_model::convert::convert_or_null;
use geostrata_model::{Constraint, ErrorKind, Field, Fill, KeyKind, Result, Type, Value};

use super::Job;
use super::check::Planned;
use super::listing::{Listing, Written};
use super::sheet::Sheet;
use super::table_rows::{TableRows, in_memory};
use crate::format::{PackageFormat, Target};

impl Job<'_> {
    /// Adds a fault for each violation that the parts would bring about in `stored`, unless its
    /// cell has one already.
    pub(super) fn list_violations(
        &mut self,
        stored: &Snapshot,
        facility: Option<(&PackageFormat, &str)>,
        parts: &[Planned<'_>],
    ) -> Result<()> {
        let has_rules = self.enforces_rules && !stored.schema().rules.is_empty();
        let is_done = self.faults.count() > 0 && !has_rules && has_no_more_to_find(stored, parts);
        // In a full list there is no telling which cells have a fault.
        if is_done || self.faults.is_full() {
            return Ok(());
        }
        let (workspace, written) = self.trial(stored, facility, parts)?;
        let after = workspace.snapshot().clone();
        let mut listing = Listing::new(&written, &after, &self.faults, &self.report.package);
        let listed = match self.db.findings(workspace, usize::MAX) {
            Ok(findings) => findings
                .iter()
                .try_for_each(|it| listing.violation(it))
                .and_then(|()| if has_rules { listing.rules(&findings) } else { Ok(()) }),
            Err(error) if error.kind() == ErrorKind::Invalid => {
                listing.failed_formulas(&error);
                Ok(())
            }
            Err(error) => Err(error),
        };
        let found = listing.found;
        self.faults.absorb(found);
        listed
    }

    /// Writes the parts' rows over `stored`, to a workspace that is never committed.
    pub(super) fn trial<'a>(
        &self,
        stored: &Snapshot,
        facility: Option<(&PackageFormat, &str)>,
        parts: &'a [Planned<'_>],
    ) -> Result<(Workspace, Vec<Written<'a>>)> {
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
        Ok((workspace, written))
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
