//! Merging the rows of one table, cell by cell.

use std::collections::HashMap;
use std::sync::Mutex;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::interleave;
use arrow::compute::kernels::cmp;
use arrow::datatypes::Int64Type;
use geostrata_model::{Column, Fill, KeyKind, Result, Table, Tracking, Value};

use super::conflict::Judge;
use super::moved::Fate;
use super::redelivery::Redeliveries;
use super::schema::TablePlan;
use super::triple::{SIDES, Triple};
use super::{By, Conflict, ConflictKind, Side};
use crate::key::{self, Key, Keys};
use crate::mutex::held;
use crate::snapshot::Run;
use crate::stage::write_keys;
use crate::store::segment::{Block, Pick};
use crate::view::{BATCH_ID, Pair, Selection, cells, with_batch};
use crate::{BatchId, Snapshot, TableView};

#[derive(Default)]
pub(super) struct MergedRows {
    /// What to lay over the rows beneath.
    pub run: Run,
    /// With each one's encoded key, in key order.
    pub conflicts: Vec<(Vec<u8>, Conflict)>,
    /// Surrogate keys that the ancestor lacks, and under which the sides have different values.
    pub collisions: Vec<i64>,
    /// Surrogate keys of rows that both sides changed, and that were merged cell by cell.
    pub blended: Vec<i64>,
}

/// Merges a table. If `carried`, what lies beneath is the edit's own rows over the target's.
pub(super) fn merge(
    plan: &TablePlan,
    beneath: &Snapshot,
    carried: bool,
    judge: &Judge,
    redeliveries: &Redeliveries<'_>,
) -> Result<MergedRows> {
    let [ancestor, edit, target] = &plan.views;
    let undone = |side| plan.columns.iter().any(|column| column.source(side) != side);
    let mut keys = Pair { old: ancestor, new: edit }.candidates()?;
    let stored = beneath.view(&plan.table)?;
    // With the same columns all round, a row that the target left alone is already right beneath.
    let alike = |view: &TableView| {
        view.table.columns == plan.table.columns && view.table.ids().eq(plan.table.ids())
    };
    let in_place = carried && plan.nothing_undone && plan.views.iter().all(alike);
    if !in_place {
        keys.extend(Pair { old: target, new: &stored }.candidates()?);
    }
    if undone(Side::Target) {
        keys.extend(Pair { old: ancestor, new: target }.candidates()?);
    }
    // A column that the target has brought back shows other cells of the very same stored row.
    let shows_the_same = |column: &Triple<Column>| {
        let ids = |side| column[side].iter().flat_map(Column::ids);
        column[Side::Target].is_none() || ids(Side::Target).eq(ids(Side::Ancestor))
    };
    let edit_has_all = !undone(Side::Edit)
        && plan.columns.iter().all(|column| column[Side::Edit].is_some() && shows_the_same(column));
    let found = Mutex::new(MergedRows::default());
    let batches = plan.views.iter().any(TableView::has_batches);
    let written = if batches { with_batch(&plan.table) } else { plan.table.clone() };
    let run = write_keys(&beneath.store, &written, &keys, |keys, writer| {
        let mut picks = [ancestor.find(&keys)?, edit.find(&keys)?, target.find(&keys)?];
        let left_alone =
            |row: usize| Pair { old: ancestor, new: target }.same_row(picks[0][row], picks[2][row]);
        let (alone, shared): (Vec<usize>, Vec<usize>) =
            (0..keys.len()).partition(|&row| left_alone(row));
        if edit_has_all {
            // Hiding the other two makes such a row the edit's alone, and spares reading them.
            alone.iter().for_each(|&row| (picks[0][row], picks[2][row]) = (Pick::NONE, Pick::NONE));
        }
        let rows = if in_place { shared } else { (0..keys.len()).collect() };
        (Pair { old: edit, new: target }).larger().batches(rows.len()).try_for_each(|batch| {
            let rows = &rows[batch];
            let picks = picks.each_ref().map(|picks| rows.iter().map(|&row| picks[row]).collect());
            let mut batch = Batch::read(plan, &written, keys.take(rows), picks)?;
            batch.count_redeliveries(redeliveries)?;
            writer.push(&batch.merge(judge, &found)?)
        })
    })?;
    let mut found = std::mem::take(&mut *held(&found));
    found.conflicts.sort_by(|a, b| a.0.cmp(&b.0));
    found.collisions.sort_unstable();
    Ok(MergedRows { run, ..found })
}

impl TableView {
    /// Some rows as values in the columns of `table`, which is this table at another state.
    pub(crate) fn values_as(
        &self,
        table: &Table,
        rows: &Selection,
    ) -> Result<Vec<Option<Vec<Value>>>> {
        let align = |values| {
            let mut row = vec![Value::Null; table.columns.len()];
            self.overlay(values, table, &mut row);
            row
        };
        Ok(self.values(rows)?.into_iter().map(|row| row.map(align)).collect())
    }
}

/// One column of a batch, as each side has it.
struct Cells<'a> {
    column: &'a Column,
    sides: [ArrayRef; 3],
    edited: BooleanBuffer,
    targeted: BooleanBuffer,
    /// Where edit and target differ. A side that lacks the column differs from nothing.
    apart: BooleanBuffer,
    /// The side that each row's cell comes from.
    chosen: Vec<Side>,
}

/// Rows that are merged together.
struct Batch<'a> {
    plan: &'a TablePlan,
    keys: Keys,
    picks: [Vec<Pick>; 3],
    cells: Vec<Cells<'a>>,
    /// Whether each row exists after the merge.
    exists: Vec<bool>,
    /// The rows in which a side's cells count as changed only because a batch has delivered them
    /// again, each with that side and batch.
    redelivered: HashMap<usize, (Side, BatchId)>,
}

impl<'a> Batch<'a> {
    /// `written` is the merged table, with the batch number if any side has one.
    fn read(
        plan: &'a TablePlan,
        written: &'a Table,
        keys: Keys,
        picks: [Vec<Pick>; 3],
    ) -> Result<Self> {
        let readers = plan
            .views
            .iter()
            .zip(&picks)
            .map(|(view, picks)| view.reader(picks))
            .collect::<Result<Vec<_>>>()?;
        let only_edit =
            [&picks[0], &picks[2]].iter().all(|picks| picks.iter().all(|pick| !pick.is_some()));
        let column = |(column, triple): (&'a Column, &Triple<Column>)| {
            let read = |side| match &triple[side] {
                Some(theirs) => readers[triple.source(side) as usize].cells(theirs, column.ty),
                None => Ok(new_null_array(&column.ty.arrow(), keys.len())),
            };
            let sides = [read(Side::Ancestor)?, read(Side::Edit)?, read(Side::Target)?];
            let distinct = |a: Side, b: Side| match only_edit
                || triple[b].is_none()
                || a == Side::Edit && triple[a].is_none()
            {
                true => Ok(BooleanBuffer::new_unset(keys.len())),
                false => cells::distinct(&sides[a as usize], &sides[b as usize], column.ty),
            };
            let (edited, targeted) =
                (distinct(Side::Ancestor, Side::Edit)?, distinct(Side::Ancestor, Side::Target)?);
            let apart = distinct(Side::Edit, Side::Target)?;
            let from_edit = |row: usize| {
                picks[1][row].is_some() && (edited.value(row) || !picks[2][row].is_some())
            };
            let chosen = (0..keys.len())
                .map(|row| if from_edit(row) { Side::Edit } else { Side::Target })
                .collect();
            Ok(Cells { column, sides, edited, targeted, apart, chosen })
        };
        let columns = plan
            .table
            .columns
            .iter()
            .zip(&plan.columns)
            .filter(|(column, _)| !plan.table.key.contains(&column.id));
        let mut cells = columns.map(column).collect::<Result<Vec<_>>>()?;
        excuse_filled(plan, &mut cells);
        if let Some(column) = written.column_by_id(BATCH_ID) {
            let [ancestor, edit, target] =
                [0, 1, 2].map(|side| readers[side].cells(column, column.ty));
            cells.push(Cells::batch_numbers(column, [ancestor?, edit?, target?], &picks[2]));
        }
        let exists =
            (0..keys.len()).map(|row| match picks.each_ref().map(|picks| picks[row].is_some()) {
                [true, edit, target] => edit && target,
                [false, edit, target] => edit || target,
            });
        Ok(Self { plan, exists: exists.collect(), keys, picks, cells, redelivered: HashMap::new() })
    }

    /// Marks as changed the cells that [the latest batch](Redeliveries::latest) has repeated, where
    /// the other side has changed or deleted them.
    fn count_redeliveries(&mut self, redeliveries: &Redeliveries<'_>) -> Result<()> {
        let Some(numbers) = self.cells.last().filter(|cells| cells.column.id == BATCH_ID) else {
            return Ok(());
        };
        let numbers = numbers.sides.clone();
        let key = self.plan.table.key_columns()[0];
        let mut repeated = HashMap::<(usize, usize), Vec<usize>>::new();
        for row in 0..self.keys.len() {
            let number = |side: usize| {
                let numbers = numbers[side].as_primitive::<Int64Type>();
                let number = numbers.is_valid(row).then(|| BatchId(numbers.value(row) as u64));
                self.picks[side][row].is_some().then_some(number)
            };
            let Some((side, batch)) = redeliveries.latest([0, 1, 2].map(number))? else { continue };
            let overwrites = redeliveries.overwrites(batch)?;
            let other = if side == Side::Edit { Side::Target } else { Side::Edit };
            let is_unchanged = self.cells.iter().all(|cells| !cells.changed_by(side).value(row));
            for (index, cells) in self.cells.iter().enumerate() {
                let counts = if self.exists[row] {
                    cells.changed_by(other).value(row)
                        && !cells.changed_by(side).value(row)
                        && overwrites.covers(cells.column, cells.sides[side as usize].is_null(row))
                } else {
                    // Against a delete, the batch number stands for the whole row.
                    is_unchanged && cells.column.id == BATCH_ID && overwrites.covers(key, false)
                };
                if counts {
                    repeated.entry((index, side as usize)).or_default().push(row);
                    self.redelivered.insert(row, (side, batch));
                }
            }
        }
        for ((index, side), rows) in repeated {
            let Cells { edited, targeted, .. } = &mut self.cells[index];
            let changed = if side == Side::Edit as usize { edited } else { targeted };
            let mut flags = Vec::from_iter(changed.iter());
            rows.into_iter().for_each(|row| flags[row] = true);
            *changed = flags.into();
        }
        Ok(())
    }

    /// How the sides disagree about a row if it is taken as a whole.
    fn dispute(&self, row: usize) -> Option<ConflictKind> {
        let any = |differs: for<'c> fn(&'c Cells<'a>) -> &'c BooleanBuffer| {
            self.cells.iter().any(|cells| differs(cells).value(row))
        };
        match self.picks.each_ref().map(|picks| picks[row].is_some()) {
            [true, true, false] => any(|c| &c.edited).then_some(ConflictKind::UpdateDelete),
            [true, false, true] => any(|c| &c.targeted).then_some(ConflictKind::DeleteUpdate),
            [false, true, true] => any(|c| &c.apart).then_some(ConflictKind::InsertInsert),
            [true, true, true] => {
                let differ = self.cells.iter().any(|cells| {
                    cells.apart.value(row) || cells.edited.value(row) != cells.targeted.value(row)
                });
                (any(|c| &c.edited) && any(|c| &c.targeted) && differ)
                    .then_some(ConflictKind::UpdateUpdate)
            }
            _ => None,
        }
    }

    /// The indices of the columns in which a disputed row's edits cannot both be kept.
    fn clashes(&self, row: usize, kind: ConflictKind) -> Vec<usize> {
        let clashes = |cells: &Cells<'_>| match kind {
            ConflictKind::UpdateDelete => cells.edited.value(row),
            ConflictKind::DeleteUpdate => cells.targeted.value(row),
            ConflictKind::InsertInsert => cells.apart.value(row),
            _ => cells.edited.value(row) && cells.targeted.value(row) && cells.apart.value(row),
        };
        (0..self.cells.len()).filter(|&index| clashes(&self.cells[index])).collect()
    }

    /// The side that may have given a row's key to another row.
    fn reused_by(&self, row: usize, judge: &Judge) -> Option<Side> {
        let (table, key) = (&self.plan.table, self.keys.get(row));
        let global_id = table.global_id().map(|column| column.id);
        let global_ids = self.cells.iter().find(|cells| Some(cells.column.id) == global_id);
        let has_replaced = |&side: &Side| {
            let has_another = |ids: &Cells<'_>| {
                ids.changed_by(side).value(row)
                    && ids.apart.value(row)
                    && ids.sides.iter().all(|ids| ids.is_valid(row))
            };
            global_ids.is_some_and(has_another)
                || matches!(judge.fates.of(side, table, key), Some(Fate::Replaced))
        };
        let is_surrogate = table.key_kind == KeyKind::Surrogate;
        let reused = is_surrogate.then(|| judge.reused.get(&(table.id, key.integer())).copied());
        reused.flatten().or_else(|| [Side::Edit, Side::Target].into_iter().find(has_replaced))
    }

    /// Whether edits to different columns of a row merge.
    fn by_cell(&self, row: usize, judge: &Judge) -> bool {
        judge.options.by == By::Attribute && self.reused_by(row, judge).is_none()
    }

    fn merge(mut self, judge: &Judge, found: &Mutex<MergedRows>) -> Result<Block> {
        let table = &self.plan.table;
        let mut disputes: Vec<(usize, ConflictKind)> =
            (0..self.keys.len()).filter_map(|row| Some((row, self.dispute(row)?))).collect();
        if table.key_kind == KeyKind::Surrogate {
            let key = |row: usize| self.keys.get(row).integer();
            let collided = disputes.extract_if(.., |&mut (row, kind)| {
                kind == ConflictKind::InsertInsert && !judge.revived.contains(&(table.id, key(row)))
            });
            held(found).collisions.extend(collided.map(|(row, _)| key(row)));
            let blended = disputes.iter().filter(|&&(row, kind)| {
                kind == ConflictKind::UpdateUpdate && self.by_cell(row, judge)
            });
            held(found).blended.extend(blended.map(|&(row, _)| key(row)));
        }
        if judge.resolutions.is_empty() {
            disputes.retain(|&(row, kind)| {
                !self.by_cell(row, judge) || !self.clashes(row, kind).is_empty()
            });
        }
        let rows: Vec<usize> = disputes.iter().map(|(row, _)| *row).collect();
        let mut values = Vec::new();
        for (view, picks) in self.plan.views.iter().zip(&self.picks).filter(|_| !rows.is_empty()) {
            let picks = rows.iter().map(|&row| picks[row]).collect();
            values.push(
                view.values_as(table, &Selection { keys: self.keys.take(&rows), picks })?
                    .into_iter(),
            );
        }
        for (row, kind) in disputes {
            let conflict =
                self.settle(row, kind, [0, 1, 2].map(|side| values[side].next().flatten()), judge);
            held(found)
                .conflicts
                .extend(conflict.map(|conflict| (self.keys.get(row).0.to_vec(), conflict)));
        }
        let columns =
            self.cells.iter().map(|cells| cells.merged(&self.exists)).collect::<Result<_>>()?;
        Ok(Block {
            keys: self.keys,
            columns,
            tombstones: self.exists.iter().map(|exists| !exists).collect(),
            states: Vec::new(),
        })
    }

    /// Applies what has been decided about a disputed row, and returns the conflict if it is one.
    fn settle(
        &mut self,
        row: usize,
        kind: ConflictKind,
        rows: [Option<Vec<Value>>; 3],
        judge: &Judge,
    ) -> Option<Conflict> {
        let (mut conflict, about) = judge.row_conflict(kind, &self.plan.table, rows);
        let (whole, mut clashes) = (about.choice(), self.clashes(row, kind));
        let both_have_it = matches!(kind, ConflictKind::UpdateUpdate | ConflictKind::InsertInsert);
        // A row that was decided as a whole stays so, however it is compared later.
        if both_have_it && self.by_cell(row, judge) && !judge.resolutions.contains_key(&whole) {
            for &index in &clashes {
                let cells = &mut self.cells[index];
                let decision = judge.decide(whole.of_cell(cells.column), Some(cells.column));
                cells.chosen[row] = decision.kept.unwrap_or(Side::Edit);
                conflict.decisions.push(decision);
            }
            let back_to_nothing =
                conflict.decisions.iter().all(|decision| decision.kept == Some(Side::Ancestor));
            self.exists[row] = !(kind == ConflictKind::InsertInsert && back_to_nothing);
        } else {
            let decision = judge.decide(whole, None);
            let kept = decision.kept.unwrap_or(if kind == ConflictKind::DeleteUpdate {
                Side::Target
            } else {
                Side::Edit
            });
            self.exists[row] = self.picks[kept as usize][row].is_some();
            self.cells.iter_mut().for_each(|cells| cells.chosen[row] = kept);
            conflict.decisions.push(decision);
            if kind == ConflictKind::UpdateUpdate {
                let changed =
                    |cells: &Cells<'_>| cells.edited.value(row) || cells.targeted.value(row);
                clashes =
                    (0..self.cells.len()).filter(|&index| changed(&self.cells[index])).collect();
            }
        }
        clashes.retain(|&index| self.cells[index].column.id != BATCH_ID);
        conflict.columns =
            clashes.iter().map(|&index| self.cells[index].column.name.clone()).collect();
        let columns = conflict.columns.join(", ");
        let removed = |side| match judge.fates.of(side, &self.plan.table, self.keys.get(row)) {
            Some(Fate::Moved(new)) => {
                format!("gave the row the key {}", key::show(&self.plan.table, Key(new)))
            }
            _ => "deleted the row".to_owned(),
        };
        conflict.detail = match kind {
            ConflictKind::UpdateDelete => {
                format!("the edit changed {columns}, and the target {}", removed(Side::Target))
            }
            ConflictKind::DeleteUpdate => {
                format!("the edit {}, and the target changed {columns}", removed(Side::Edit))
            }
            ConflictKind::InsertInsert if self.plan.table.key_kind == KeyKind::Surrogate => {
                format!("both brought the row back, and differ in {columns}")
            }
            ConflictKind::InsertInsert => format!("both added the row, and differ in {columns}"),
            _ if conflict.decisions.iter().any(|decision| decision.column.is_none()) => {
                format!("both changed the row, in {columns}")
            }
            _ => format!("both changed {columns}"),
        };
        if let Some((side, batch)) = self.redelivered.get(&row) {
            let what =
                if both_have_it { format!("changed {columns}") } else { "taken it out".into() };
            conflict.detail = format!(
                "batch {batch} delivered the row again in the {side}, and the other side has {what}"
            );
        }
        if let Some(side) = self.reused_by(row, judge) {
            conflict.detail +=
                &format!("; the {side} deleted it and used its key again, perhaps for another row");
        }
        (!conflict.decisions.is_empty()).then_some(conflict)
    }
}

/// Keeps the cells that the database has filled from counting as anyone's edit. Computed ones are
/// worked out again after the merge, and of two stamps the later one stays.
fn excuse_filled(plan: &TablePlan, all: &mut [Cells<'_>]) {
    let fill = |cells: &Cells<'_>| plan.table.fill_of(cells.column);
    let moments = all.iter().find(|cells| fill(cells) == Some(&Fill::Tracks(Tracking::Edited)));
    let target_is_later = moments.and_then(|it| cmp::gt(&it.sides[2], &it.sides[1]).ok());
    for cells in all {
        let never = BooleanBuffer::new_unset(cells.chosen.len());
        match fill(cells) {
            Some(Fill::Computed(_) | Fill::Tracks(_)) => {
                for row in (&cells.edited & &cells.targeted).set_indices() {
                    if target_is_later.as_ref().is_some_and(|it| it.is_valid(row) && it.value(row))
                    {
                        cells.chosen[row] = Side::Target;
                    }
                }
                (cells.edited, cells.targeted, cells.apart) = (never.clone(), never.clone(), never);
            }
            // Rows that are older than the column got their GlobalIDs without being edited.
            Some(Fill::GlobalId) if cells.sides[0].null_count() == cells.chosen.len() => {
                (cells.edited, cells.targeted) = (never.clone(), never);
            }
            _ => {}
        }
    }
}

impl<'a> Cells<'a> {
    /// Batch numbers never clash. Where both sides have a new one, the later batch's stays.
    fn batch_numbers(column: &'a Column, sides: [ArrayRef; 3], target_rows: &[Pick]) -> Self {
        let number = |side: usize, row| {
            sides[side].is_valid(row).then(|| sides[side].as_primitive::<Int64Type>().value(row))
        };
        let choose = |row: usize| {
            let [ancestor, edit, target] = [0, 1, 2].map(|side| number(side, row));
            let from_edit = !target_rows[row].is_some()
                || edit != ancestor && (target == ancestor || edit > target);
            if from_edit { Side::Edit } else { Side::Target }
        };
        let (chosen, never) = (
            (0..target_rows.len()).map(choose).collect(),
            BooleanBuffer::new_unset(target_rows.len()),
        );
        Self { column, sides, edited: never.clone(), targeted: never.clone(), apart: never, chosen }
    }

    /// Where a side, which is not the ancestor, has changed the cell.
    fn changed_by(&self, side: Side) -> &BooleanBuffer {
        if side == Side::Edit { &self.edited } else { &self.targeted }
    }

    fn merged(&self, exists: &[bool]) -> Result<ArrayRef> {
        let edit = &self.sides[Side::Edit as usize];
        let edit_serves = |row: usize| {
            if exists[row] { self.chosen[row] == Side::Edit } else { edit.is_null(row) }
        };
        if (0..exists.len()).all(edit_serves) {
            return Ok(edit.clone());
        }
        let null = new_null_array(edit.data_type(), 1);
        let arrays: Vec<&dyn Array> = self.sides.iter().chain([&null]).map(AsRef::as_ref).collect();
        let source = |row: usize| {
            if exists[row] { (self.chosen[row] as usize, row) } else { (SIDES.len(), 0) }
        };
        Ok(interleave(&arrays, &(0..exists.len()).map(source).collect::<Vec<_>>())?)
    }
}
