//! Finding what has been done to a layer, by comparing its rows with the base.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use geostrata_access::Session;
use geostrata_core::{Filter, Likeness, Snapshot, key_text};
use geostrata_load::returning::{Edits, Rounding};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Error, ErrorKind, Field, Position, Result, Value};

use super::base::{Base, Given};
use crate::layer::{Layer, integers};
use crate::messages::{Compare, Compared, Misfit};
use crate::row_sets::{each_batch, values};
use crate::{Message, RowSets};

/// A layer, and every key under which it may differ from the base.
pub(super) struct Touched {
    pub layer: Layer,
    pub keys: Vec<Vec<Value>>,
    pub has_other_grants: bool,
}

/// A row that the journal names.
struct Row {
    rowid: u64,
    token: i64,
    /// The key that it had when it was first seen, unless it was inserted.
    origin: Option<Vec<Value>>,
    /// A value for each of the table's columns, and then for each added one.
    values: Vec<Value>,
}

/// Compares the rows that the journal names with those that the layer was given.
///
/// `whole` is the base that the edits will be laid over. It has every row if they can be committed.
pub(super) fn find(
    base: &Base<'_>,
    whole: &Snapshot,
    (layer, given): (Layer, Given),
    (file, misfits): (&str, Vec<Misfit>),
    sets: &mut RowSets,
) -> Result<(Touched, Edits<'static>)> {
    let table = &layer.table;
    let source = (PathBuf::from(file), Some(base.position.export.unwrap_or_default()));
    let mut edits = Edits::new((whole, table), source, &layer.columns, Position::Row);
    for Misfit { row, column, message, hint } in misfits {
        let error = column.iter().fold(Error::invalid(message), |error, it| error.in_column(it));
        edits.refuse(hint.into_iter().fold(error, Error::with_hint), row);
    }
    let rows = read(&layer, sets)?;
    let key_of = |row: &Row| key_text(&table.key_of(&row.values));
    let written = values(&*sets.take(layer.key_fields())?)?;
    let present = rows.iter().filter(|_| !base.position.is_stale);
    let keys = written.into_iter().chain(present.map(|row| table.key_of(&row.values)));
    let mut listed = HashSet::new();
    let keys = Vec::from_iter(
        keys.filter(|key| !key.contains(&Value::Null) && listed.insert(key_text(key))),
    );

    let filter = Filter { keys: Some(keys.clone()), extent: given.extent, ..Filter::default() };
    let by_key = |row: Vec<Value>| (key_text(&table.key_of(&row)), layer.as_in_file(row));
    let stored = given.view.scan(&filter)?.values()?;
    let mut unclaimed: HashMap<_, _> = stored.into_iter().map(by_key).collect();
    let claim = |row: &Row| unclaimed.remove(&key_text(row.origin.as_ref()?));
    let claims = Vec::from_iter(rows.iter().map(claim));
    let all_rows = given.has_other_grants.then(|| whole.table(&table.name)).transpose()?;
    for (row, before) in rows.into_iter().zip(claims) {
        // A row that was deleted and put back under its key is the same row.
        let before = before.or_else(|| unclaimed.remove(&key_of(&row)));
        // Taken for a new row, one that the account has lost would be there twice.
        if let Some((all_rows, origin)) = all_rows.as_ref().zip(row.origin.as_ref())
            && before.is_none()
            && all_rows.get(origin)?.is_some()
        {
            edits.refuse(no_longer_granted().at_key(key_text(origin)), Some(row.rowid));
        } else if let Some(mut edited) =
            edits.compare(row.rowid, row.values, before.as_deref(), Rounding::Exact)
        {
            edited.token = row.token;
            edits.add(edited);
        }
    }
    let mut deleted = Vec::from_iter(unclaimed);
    deleted.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    edits.delete(deleted.iter().map(|(_, row)| table.key_of(row)));
    Ok((Touched { layer, keys, has_other_grants: given.has_other_grants }, edits))
}

fn no_longer_granted() -> Error {
    Error::new(ErrorKind::Forbidden, "the account no longer has this row").with_hint(
        "an admin can widen the account's grants; or delete the row from the file, which leaves it in the database",
    )
}

fn read(layer: &Layer, sets: &mut RowSets) -> Result<Vec<Row>> {
    let cells = values(&*sets.take(layer.fields())?)?;
    let lineages = values(&*sets.take(layer.lineage_fields())?)?;
    let mismatch = || Error::invalid("the rows that were sent do not match their journal");
    if cells.len() != lineages.len() {
        return Err(mismatch());
    }
    let row = |(cells, mut lineage): (Vec<Value>, Vec<Value>)| {
        let origin = Some(lineage.split_off(2)).filter(|key| !key.contains(&Value::Null));
        let [Value::Integer(rowid), Value::Integer(token)] = lineage[..] else {
            return Err(mismatch());
        };
        let mut given = cells.into_iter();
        let cell = |column: &Option<_>| column.as_ref().and_then(|_| given.next());
        let cells = layer.columns.in_file.iter().map(cell);
        let mut values = Vec::from_iter(cells.map(|cell| cell.unwrap_or(Value::Null)));
        values.extend(given);
        Ok(Row { rowid: rowid.unsigned_abs(), token, origin, values })
    };
    cells.into_iter().zip(lineages).map(row).collect()
}

impl Message for Compare {
    type Reply = Compared;

    fn answer(self, session: &Session, mut sets: RowSets) -> Result<(Compared, RowSets)> {
        let (layer, given) = Base::of(session, &self.position)?.layer(&self.layer, self.guard)?;
        let pairs = layer.table.columns.iter().zip(&layer.columns.in_file);
        let as_read = |(column, field): (&Column, &Option<Field>)| {
            Some(Column { field: field.clone()?, ..column.clone() })
        };
        let compared = Vec::from_iter(pairs.filter_map(as_read));
        let comparison = given.view.comparison(&compared, given.extent);
        let mut differing = Vec::new();
        each_batch(&*sets.take(layer.fields_and_rowid())?, |batch| {
            let (likeness, _) = comparison.compare(&batch)?;
            let last = batch.num_columns() - 1;
            let added = &batch.columns()[compared.len()..last];
            let rowids = batch.column(last).as_primitive::<Int64Type>().values();
            for (row, &rowid) in rowids.iter().enumerate() {
                if added.iter().any(|array| array.is_valid(row)) || likeness[row] != Likeness::Same
                {
                    differing.push(vec![Value::Integer(rowid)]);
                }
            }
            Ok(())
        })?;
        let (expected, missing) = comparison.missing()?;
        let mut sets = RowSets::default();
        sets.push(MemoryRows::of(integers(&["rowid"]), &differing)?);
        sets.push(MemoryRows::of(layer.key_fields(), &missing)?);
        Ok((Compared { expected }, sets))
    }
}
