//! Constraint conflicts: changes that are valid apart and not together.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{Constraint, Result, Table};

use super::cascades::Deletes;
use super::conflict::Judge;
use super::row_cache::{PendingRows, RowCache};
use super::{Choice, Conflict, ConflictKind, Decision, Side};
use crate::constraints::{RowRef, Violation, violations};
use crate::fill::Occasion;
use crate::schema::{carry, column_names};
use crate::{Schema, Snapshot};

/// How many violations have their rows read together.
const VIOLATIONS_AT_ONCE: usize = 4096;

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
        let mut pending = PendingRows::default();
        for violations in broken.chunks(VIOLATIONS_AT_ONCE) {
            let rows = RowsInvolved::read(sides, &found, violations)?;
            for violation in violations {
                let mut conflict = describe(&rows, &found, violation, judge);
                if let Some(parent) = violation.missing() {
                    deletes.explain(parent, &mut conflict);
                }
                let Decision { choice, kept: Some(kept), .. } = conflict.decisions[0] else {
                    open.push(conflict);
                    continue;
                };
                let (index, tried) = tries.entry(choice).or_insert_with(|| {
                    decided.push(conflict);
                    (decided.len() - 1, 0)
                });
                deletes.settled.extend(violation.rows().cloned());
                match *tried {
                    0 => take_rows(&mut pending, &work.schema, &rows, kept, violation),
                    1 => take_constraint(work, &sides[kept as usize], violation),
                    // Other resolutions undo this one, so it has to be made again.
                    _ => decided[*index].decisions[0].kept = None,
                }
                mended |= *tried < 2;
                *tried = 2.min(*tried + 1);
            }
        }
        pending.stage(work, sides)?;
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

/// The rows that some violations are about.
struct RowsInvolved {
    /// In the order of [`Side`].
    sides: [RowCache; 3],
    /// As they were when the violations were found.
    merged: RowCache,
}

impl RowsInvolved {
    fn read(sides: &[Snapshot; 3], merged: &Snapshot, violations: &[Violation]) -> Result<Self> {
        let read = |state| RowCache::read(state, violations.iter().flat_map(Violation::rows));
        let sides = [read(&sides[0])?, read(&sides[1])?, read(&sides[2])?];
        Ok(Self { sides, merged: read(merged)? })
    }
}

fn describe(
    rows: &RowsInvolved,
    work: &Snapshot,
    violation: &Violation,
    judge: &Judge,
) -> Conflict {
    let shown = |row: &RowRef| {
        let sides = rows.sides.each_ref().map(|side| side.get(row).clone());
        judge.row_conflict(ConflictKind::Constraint, &row.table, sides)
    };
    let (mut conflict, mut about) = shown(&violation.row);
    if let Some(other) = &violation.other {
        about = about.with(shown(other).1.choice().0);
    }
    let (table, columns) = (&violation.row.table, violation.constraint.columns());
    let merged = rows.merged.get(&violation.row).as_ref();
    let cell = |&id| merged?.get(table.index_of(id)).cloned();
    let values = Vec::from_iter(columns.iter().filter_map(cell));
    conflict.columns = column_names(table, columns);
    conflict.detail = violation.describe_values(work, &values);
    conflict.decisions = vec![judge.decide(about.with_json(&violation.constraint).choice(), None)];
    conflict
}

/// Makes the rows of a violation as `kept` has them, as far as the constraint looks at them.
fn take_rows(
    pending: &mut PendingRows,
    schema: &Schema,
    rows: &RowsInvolved,
    kept: Side,
    violation: &Violation,
) {
    for (index, row) in violation.rows().enumerate() {
        let table = schema.counterpart(&row.table).unwrap_or(&row.table);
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
        let current = pending.get(row).unwrap_or(rows.merged.get(row)).clone();
        let mended = match (rows.sides[kept as usize].get(row), current) {
            (Some(wanted), Some(mut current)) if !columns.is_empty() => {
                for index in columns.iter().map(|&id| table.index_of(id)) {
                    current[index] = wanted[index].clone();
                }
                Some(current)
            }
            // A row referred to may come back, but is never taken from others that need it.
            (_, Some(_)) | (None, None) if is_parent => continue,
            (wanted, _) => wanted.clone(),
        };
        pending.put(row, mended, kept);
    }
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
