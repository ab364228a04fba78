//! Reading what may have been edited in a layer.

use std::sync::Arc;

use arrow::array::Int64Array;
use geostrata_formats::Editor;
use geostrata_load::Progress;
use geostrata_load::returning::confirm_deletes;
use geostrata_model::quoting::sql_name;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, Field, Result, Value};

use super::journal::{self, Lineage};
use crate::layer::{Layer, integers};
use crate::messages::{Compare, Misfit};
use crate::position::Position;
use crate::row_sets::{spool, values};
use crate::{Peer, RowSets};

/// Adds the three sets that a [`Checkin`](crate::messages::Checkin) has for a layer. Returns the
/// values that do not fit.
pub(super) fn gather(
    editor: &Editor,
    layer: &Layer,
    position: &Position,
    sets: &mut RowSets,
) -> Result<Vec<Misfit>> {
    let mut replay = journal::replay(editor, layer)?;
    let fields = layer.fields();
    let place = |name: &String| fields.iter().position(|field| field.name == *name);
    let key_places = Vec::from_iter(layer.key.iter().filter_map(place));
    let mut lineages = MemoryRows { fields: layer.lineage_fields(), batches: Vec::new() };
    let (rows, misfits) = spool(fields.clone(), |keep| {
        editor.read(&layer.name, &fields, &journal::named_rows(layer), |rowids, batch| {
            let lineage = |(row, &rowid): (usize, &i64)| {
                let cell = |&index: &usize| Value::at(batch.column(index), fields[index].ty, row);
                let key = Vec::from_iter(key_places.iter().map(cell));
                let Lineage { token, origin } = replay.take_holder(&key).unwrap_or_default();
                let origin = origin.map(|place| replay.keys[place].values.clone());
                let origin = origin.unwrap_or_else(|| vec![Value::Null; key.len()]);
                Vec::from_iter([rowid.into(), token.into()].into_iter().chain(origin))
            };
            let some = Vec::from_iter(rowids.iter().enumerate().map(lineage));
            lineages.batches.extend(MemoryRows::of(layer.lineage_fields(), &some)?.batches);
            keep(&batch)
        })
    })?;
    // The stand-in for a stale base may have somebody else's row under a key that is new here.
    let keys = replay.keys.into_iter().filter(|key| !(position.is_stale && key.is_introduced));
    sets.push_boxed(rows);
    sets.push(lineages);
    sets.push(MemoryRows::of(layer.key_fields(), &Vec::from_iter(keys.map(|key| key.values)))?);
    Ok(misfits.iter().map(misfit).collect())
}

fn misfit(error: &Error) -> Misfit {
    Misfit {
        row: error.place().position.map(|position| position.number()),
        column: error.place().column.clone(),
        message: error.message().to_owned(),
        hint: error.advice().cloned(),
    }
}

/// Has every row compared with the base, and enters those that differ in the journal.
pub(super) fn compare_all(
    peer: &impl Peer,
    editor: &Editor,
    layer: &Layer,
    request: Compare,
    progress: &dyn Progress,
) -> Result<()> {
    let sql = format!("SELECT count(*) FROM {}", sql_name(&layer.name));
    let count = editor.connection().query_row(&sql, [], |row| row.get(0));
    progress.start(&layer.name, count.map_err(Editor::failure)?);
    let fields = layer.fields_and_rowid();
    let (all, misfits) = spool(fields.clone(), |keep| {
        editor.read(&layer.name, &layer.fields(), "1", |rowids, batch| {
            let mut arrays = batch.columns().to_vec();
            arrays.push(Arc::new(Int64Array::from(rowids.to_vec())));
            progress.advance(rowids.len() as u64);
            progress.proceed()?;
            keep(&Field::batch(&fields, arrays, rowids.len())?)
        })
    })?;
    let mut sets = RowSets::default();
    sets.push_boxed(all);
    let guard = request.guard;
    let (compared, mut sets) = peer.send(request, sets)?;
    let differing = values(&*sets.take(integers(&["rowid"]))?)?.into_iter().flatten();
    // They are reported when their rows are read as edits.
    let unfit = misfits.iter().filter_map(|error| error.place().position);
    let unfit = unfit.map(|position| Value::Integer(position.number() as i64));
    for rowid in differing.chain(unfit) {
        let Value::Integer(rowid) = rowid else { continue };
        journal::note_row(editor, layer, rowid)?;
    }
    let missing = values(&*sets.take(layer.key_fields())?)?;
    missing.iter().try_for_each(|key| journal::note_absence(editor, layer, key))?;
    confirm_deletes(missing.len(), compared.expected, guard)
}
