//! Constraint conflicts: changes that are valid apart and not together.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{Constraint, Result, Table, Value};

use super::cascades::Deletes;
use super::conflict::Judge;
use super::{Choice, Conflict, ConflictKind, Side};
use crate::Snapshot;
use crate::constraints::{RowRef, Violation, violations};
use crate::fill::Occasion;
use crate::schema::{carry, column_names};

/// Finds the constraints that `work` breaks, and mends it as far as they have been decided.
/// `disputed` has the conflicts about rows. A row whose conflict is open is passed over, since what
/// it holds is only a stand-in.
pub(super) fn settle(
    sides: &[Snapshot; 3],
    work: &mut Snapshot,
    occasion: Occasion<'_>,
    judge: &Judge,
    disputed: &mut [(RowRef, Conflict)],
) -> Result<Vec<Conflict>> {
    let target = &sides[Side::Target as usize];
    let mut deletes = Deletes::new(sides);
    let with_delete = disputed.iter().filter(|(_, conflict)| {
        matches!(conflict.kind, ConflictKind::UpdateDelete | ConflictKind::DeleteUpdate)
    });
    deletes.look_up(&work.schema, with_delete.map(|(row, _)| row))?;
    disputed.iter_mut().for_each(|(row, conflict)| deletes.explain(row, conflict));
    let open_rows = disputed.iter().filter(|(_, conflict)| conflict.is_open());
    let open_rows: HashSet<&RowRef> = open_rows.map(|(row, _)| row).collect();
    let mut decided: Vec<Conflict> = Vec::new();
    // For each conflict, its place in `decided` and how often mending has been tried.
    let mut tries: HashMap<Choice, (usize, u8)> = HashMap::new();
    loop {
        deletes.undo(work)?;
        work.fill(target, occasion)?;
        let matters = |table: &Table| {
            !table.constraints.is_empty() || work.schema.links_to(table).next().is_some()
        };
        let diff = target.diff_where(work, matters)?;
        let (found, mut open, mut mended) = (work.clone(), Vec::new(), false);
        let mut broken = violations(target, &found, &diff, usize::MAX)?;
        broken.iter_mut().try_for_each(|violation| violation.find_parent(&found, sides))?;
        broken.retain(|violation| !violation.rows().any(|row| open_rows.contains(row)));
        deletes.look_up(&found.schema, broken.iter().filter_map(Violation::missing))?;
        for violation in broken {
            let mut conflict = describe(sides, &found, &violation, judge)?;
            if let Some(parent) = violation.missing() {
                deletes.explain(parent, &mut conflict);
            }
            let (choice, Some(kept)) = (conflict.decisions[0].choice, conflict.decisions[0].kept)
            else {
                open.push(conflict);
                continue;
            };
            let (index, tried) = tries.entry(choice).or_insert_with(|| {
                decided.push(conflict);
                (decided.len() - 1, 0)
            });
            deletes.settled.extend(violation.rows().cloned());
            match *tried {
                0 => take_rows(work, &sides[kept as usize], &violation)?,
                1 => take_constraint(work, &sides[kept as usize], &violation),
                // Other resolutions undo this one, so it has to be made again.
                _ => decided[*index].decisions[0].kept = None,
            }
            mended |= *tried < 2;
            *tried = 2.min(*tried + 1);
        }
        if !mended {
            decided.extend(open);
            return Ok(decided);
        }
    }
}

impl Violation {
    /// The row that is referred to and is not there.
    fn missing(&self) -> Option<&RowRef> {
        self.other.as_ref().filter(|_| self.is_orphan())
    }

    fn rows(&self) -> impl Iterator<Item = &RowRef> {
        std::iter::once(&self.row).chain(&self.other)
    }
}

/// A row as one state has it, in the columns of the merged table.
fn row_at(state: &Snapshot, row: &RowRef) -> Result<Option<Vec<Value>>> {
    let view = state.counterpart(&row.table)?;
    Ok(view.values_as(&row.table, &view.lookup(row.keys())?)?.pop().flatten())
}

fn describe(
    sides: &[Snapshot; 3],
    work: &Snapshot,
    violation: &Violation,
    judge: &Judge,
) -> Result<Conflict> {
    let shown = |row: &RowRef| {
        let rows = [row_at(&sides[0], row)?, row_at(&sides[1], row)?, row_at(&sides[2], row)?];
        Result::<_>::Ok(judge.row_conflict(ConflictKind::Constraint, &row.table, rows))
    };
    let (mut conflict, mut about) = shown(&violation.row)?;
    if let Some(other) = &violation.other {
        about = about.with(shown(other)?.1.choice().0);
    }
    conflict.columns = column_names(&violation.row.table, violation.constraint.columns());
    conflict.detail = violation.describe(work)?;
    conflict.decisions = vec![judge.decide(about.with_json(&violation.constraint).choice(), None)];
    Ok(conflict)
}

/// Makes the rows of a violation as `kept` has them, as far as the constraint looks at them.
fn take_rows(work: &mut Snapshot, kept: &Snapshot, violation: &Violation) -> Result<()> {
    for (index, row) in violation.rows().enumerate() {
        let table = work.schema.counterpart(&row.table).unwrap_or(&row.table).clone();
        let is_parent = violation.is_orphan() && index > 0;
        let mut columns = match &violation.constraint {
            Constraint::References { to, .. } if is_parent => to.clone(),
            constraint => constraint.columns().to_vec(),
        };
        // A cell depends on the cells that it is computed from, and on the one that picks its domain.
        let mut next = 0;
        while let Some(&id) = columns.get(next) {
            let sources = table.constraints.iter().filter(|rule| {
                matches!(rule, Constraint::Filled { .. } | Constraint::Depends { .. })
                    && rule.columns()[0] == id
            });
            let sources = Vec::from_iter(
                sources.flat_map(Constraint::columns).filter(|id| !columns.contains(id)),
            );
            columns.extend(sources);
            next += 1;
        }
        let mended = match (row_at(kept, row)?, row_at(work, row)?) {
            (Some(wanted), Some(mut current)) if !columns.is_empty() => {
                for index in columns.iter().map(|&id| table.index_of(id)) {
                    current[index] = wanted[index].clone();
                }
                Some(current)
            }
            // A row referred to may come back, but is never taken from others that need it.
            (_, Some(_)) | (None, None) if is_parent => continue,
            (wanted, _) => wanted,
        };
        work.put_row(&table, row.keys(), mended.as_deref(), &kept.counterpart(&table)?)?;
    }
    Ok(())
}

/// Makes the constraint and its domains as `kept` has them, which may be not at all.
fn take_constraint(work: &mut Snapshot, kept: &Snapshot, violation: &Violation) {
    let Some(table) = work.schema.counterpart(&violation.row.table) else { return };
    let theirs = kept.schema.counterpart(table).into_iter().flat_map(|theirs| &theirs.constraints);
    let wanted = theirs
        .filter_map(|rule| carry(rule, &work.schema, table))
        .find(|rule| rule.same_slot(&violation.constraint));
    let mut table = (**table).clone();
    table.constraints.retain(|rule| !rule.same_slot(&violation.constraint));
    table.constraints.extend(wanted);
    let schema = work.schema_mut();
    schema.put(Arc::new(table));
    let domains = violation.constraint.domains().into_iter();
    domains
        .filter_map(|name| kept.schema.find_domain(name))
        .for_each(|it| schema.put_named(it.clone()));
    schema.take_missing_domains(&kept.schema);
}
