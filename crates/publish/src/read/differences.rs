//! The net differences between two moments.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::distinct;
use geostrata_core::{Counts, OPERATION_COLUMN, Operation};
use geostrata_model::{Error, Extent, Field, Result, Type, hint};
use jiff::Timestamp;
use rayon::prelude::*;

use super::Layout;
use super::archive::Archive;
use super::select::{Selection, Wanted};
use super::sort::{Pick, Picked, order};
use super::states::{Ids, Need};

/// The rows that differ, in the columns of `to`, each marked with what happened to it. A row that
/// has left the extent is deleted, and a deleted row has its values at `from`.
pub(super) fn between(
    archive: &Archive,
    (from, to): (Timestamp, Timestamp),
    extent: Option<Extent>,
    layout: &Layout,
) -> Result<(Picked, Counts)> {
    let (then, now) = (archive.columns.at(from), archive.columns.at(to));
    if let Some((_, taken)) =
        layout.columns.iter().find(|(_, field)| field.is_named(OPERATION_COLUMN))
    {
        return Err(Error::refused("the differences need this name for a column of their own")
            .in_column(&taken.name)
            .with_hint(hint!("leave it out with " {columns})));
    }
    let sides = |(place, field): &Wanted| {
        // A column that went and came back is stored twice, under one id or under one name.
        let ids = |stored: usize| &archive.columns.stored[stored].ids;
        let same = |a: usize, b: usize| a == b || ids(a).iter().any(|id| ids(b).contains(id));
        let is_left_over = |stored| now.columns.iter().all(|column| !same(column.stored, stored));
        let namesake = || {
            then.columns.iter().find(|it| it.field.is_named(&field.name) && is_left_over(it.stored))
        };
        let old = then
            .columns
            .iter()
            .find(|it| place.is_some_and(|place| same(it.stored, place)))
            .or_else(namesake);
        let old = old.and_then(|old| Some((old.stored, old.field.ty.common(field.ty)?)));
        // Going back to a narrower type, the old values still have to fit.
        let field = match old.filter(|(_, ty)| *ty != field.ty) {
            Some((_, ty)) => Field::new(&field.name, ty),
            None => field.clone(),
        };
        ((old.map(|(stored, _)| stored), field.clone()), (*place, field))
    };
    let (old, new): (Vec<Wanted>, Vec<Wanted>) = layout.columns.iter().map(sides).unzip();
    let windows = (archive.window(extent, from)?, archive.window(extent, to)?);

    // Only a key that was written in between can differ, unless the columns themselves do.
    let geometry =
        |definition: &crate::columns::Definition| definition.geometry().map(|it| it.stored);
    let alike = old == new && geometry(then) == geometry(now) && !archive.has_ends();
    let (start, end) = (from.min(to).as_microsecond(), from.max(to).as_microsecond());
    let mut groups = archive.groups.clone();
    groups.retain(|it| {
        alike && it.last > start && it.first <= end && archive.is_near(it, windows.1.as_ref())
    });
    let written = archive.location.map(&groups, |group| {
        let states = archive.states(group, Need::Rank, &[])?;
        let rows = states.rows().filter(|&row| start < states.from(row) && states.from(row) <= end);
        Ok(rows.map(|row| states.ids[row]).collect::<Vec<_>>())
    })?;
    let written: Option<Ids> = alike.then(|| written.into_iter().flatten().collect());

    let old = Selection::new(archive, from, windows.0, written.as_ref(), &old)?.batches()?;
    let fields: Vec<Field> = new[..layout.shown].iter().map(|(_, field)| field.clone()).collect();
    let new = Selection::new(archive, to, windows.1, written.as_ref(), &new)?.batches()?;
    compare(old, new, fields, &layout.key)
}

fn compare(
    old: Vec<RecordBatch>,
    new: Vec<RecordBatch>,
    mut fields: Vec<Field>,
    key: &[usize],
) -> Result<(Picked, Counts)> {
    let (olds, news, shown) = (old.len(), new.len(), fields.len());
    let both = [old, new].concat();
    let sorted = order(&both, key)?;
    let keys = both.iter().map(|batch| super::states::sortable(batch.project(key)?.columns()));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    let rows: Vec<&[Pick]> =
        sorted.chunk_by(|a, b| keys[a.0].row(a.1) == keys[b.0].row(b.1)).collect();

    // The new rows are there twice, marked as inserted and as updated, without being copied.
    fields.push(Field::new(OPERATION_COLUMN, Type::Text));
    let marked = |batch: &RecordBatch, operation: Operation| {
        let names = StringArray::new_repeated(operation.name(), batch.num_rows());
        let arrays = batch.columns()[..shown].iter().cloned().chain([Arc::new(names) as ArrayRef]);
        Ok(RecordBatch::try_new(Field::arrow_schema(&fields), arrays.collect())?)
    };
    let (old, new) = both.split_at(olds);
    let batches = [(old, Operation::Delete), (new, Operation::Insert), (new, Operation::Update)];
    let batches = batches
        .iter()
        .flat_map(|&(batches, operation)| batches.iter().map(move |batch| (batch, operation)));
    let batches =
        batches.map(|(batch, operation)| marked(batch, operation)).collect::<Result<_>>()?;
    let picked = Picked::new(fields, batches, Vec::new());

    let changed = rows.par_chunks(picked.step).map(|rows| {
        let (old, new): (Vec<Pick>, Vec<Pick>) =
            rows.iter().map(|it| (it[0], it[it.len() - 1])).unzip();
        let mut differs: Vec<bool> = rows.iter().map(|picks| picks.len() == 1).collect();
        for column in 0..shown {
            let cells = distinct(&picked.cells(column, &old)?, &picked.cells(column, &new)?)?;
            cells.values().set_indices().for_each(|row| differs[row] = true);
        }
        let pick = |picks: &[Pick]| match *picks {
            [_, (batch, row)] => (batch + news, row),
            _ => picks[0],
        };
        Ok(rows
            .iter()
            .zip(differs)
            .filter(|(_, differs)| *differs)
            .map(|(picks, _)| pick(picks))
            .collect())
    });
    let picks = changed.collect::<Result<Vec<Vec<Pick>>>>()?.concat();
    let count = |batches: std::ops::Range<usize>| {
        picks.iter().filter(|(at, _)| batches.contains(at)).count() as u64
    };
    let counts = Counts {
        deleted: count(0..olds),
        inserted: count(olds..olds + news),
        updated: count(olds + news..usize::MAX),
    };
    Ok((picked.with_picks(picks), counts))
}
