//! Finding what has been done to a layer, by comparing its rows with the base.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use geostrata_access::Session;
use geostrata_core::{Filter, Likeness, Snapshot, key_text};
use geostrata_load::returning::{Edits, Rounding};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Error, ErrorKind, Field, Position, Result, Rows, Value};

use super::base::{Base, Given};
use crate::layer::{Layer, integers};
use crate::messages::{Compare, Compared, Misfit};
use crate::row_sets::{each_batch, each_row};
use crate::{Message, RowSets};

/// How many whole rows are held at a time. Of the others, only the edited cells are kept.
const ROWS_AT_ONCE: usize = 4096;

/// Which row of the file continues the base's row under a key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    /// None so far. One that has the key now may.
    Open,
    /// The one that first had the key, which is still to be compared.
    Reserved,
    /// One that has been compared.
    Taken,
}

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
    let sent = Sent {
        cells: sets.take(layer.fields())?,
        lineages: sets.take(layer.lineage_fields())?,
        layer: &layer,
    };
    let (mut keys, mut claims) = (Vec::new(), HashMap::<Box<str>, Claim>::new());
    let mut list = |key: Vec<Value>| {
        if !key.contains(&Value::Null)
            && claims.insert(key_text(&key).into(), Claim::Open).is_none()
        {
            keys.push(key);
        }
    };
    each_row(&*sets.take(layer.key_fields())?).try_for_each(|key| key.map(&mut list))?;
    if !base.position.is_stale {
        sent.rows().try_for_each(|row| row.map(|row| list(table.key_of(&row.values))))?;
    }
    for lineage in each_row(&*sent.lineages) {
        let origin = origin_in(&mut lineage?).map(|origin| key_text(&origin));
        if let Some(claim) = origin.and_then(|origin| claims.get_mut(origin.as_str())) {
            *claim = Claim::Reserved;
        }
    }

    let stored_under = |keys: Vec<Vec<Value>>| {
        let filter = Filter { keys: Some(keys), extent: given.extent, ..Filter::default() };
        let by_key = |row: Vec<Value>| (key_text(&table.key_of(&row)), layer.as_in_file(row));
        let stored = given.view.scan(&filter)?.values()?;
        Result::<_>::Ok(HashMap::<_, _>::from_iter(stored.into_iter().map(by_key)))
    };
    let all_rows = given.has_other_grants.then(|| whole.table(&table.name)).transpose()?;
    let mut unread = sent.rows();
    loop {
        let rows = unread.by_ref().take(ROWS_AT_ONCE).collect::<Result<Vec<_>>>()?;
        if rows.is_empty() {
            break;
        }
        let wanted = rows.iter().flat_map(|row| {
            let own = table.key_of(&row.values);
            row.origin.clone().filter(|origin| *origin != own).into_iter().chain([own])
        });
        let wanted = wanted.filter(|key| {
            !key.contains(&Value::Null) && claims.contains_key(key_text(key).as_str())
        });
        let mut stored = stored_under(wanted.collect())?;
        let mut take = |key: &[Value], expected: Claim| {
            let text = key_text(key);
            let claim = claims.get_mut(text.as_str()).filter(|claim| **claim == expected)?;
            stored.remove(&text).inspect(|_| *claim = Claim::Taken)
        };
        for row in rows {
            let before = row.origin.as_ref().and_then(|origin| take(origin, Claim::Reserved));
            // A row that was deleted and put back under its key is the same row.
            let before = before.or_else(|| take(&table.key_of(&row.values), Claim::Open));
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
    }
    drop(unread);

    let is_left = |text: &str| claims.get(text) != Some(&Claim::Taken);
    let mut deleted = BTreeMap::new();
    for some in keys.chunks(ROWS_AT_ONCE) {
        let left = Vec::from_iter(some.iter().filter(|key| is_left(&key_text(key))).cloned());
        let stored = stored_under(left)?.into_iter().filter(|(text, _)| is_left(text));
        deleted.extend(stored.map(|(text, row)| (text, table.key_of(&row))));
    }
    edits.delete(deleted.into_values());
    Ok((Touched { layer, keys, has_other_grants: given.has_other_grants }, edits))
}

fn no_longer_granted() -> Error {
    Error::new(ErrorKind::Forbidden, "the account no longer has this row").with_hint(
        "an admin can widen the account's grants; or delete the row from the file, which leaves it in the database",
    )
}

/// The rows that the journal names, and the lineage of each.
struct Sent<'a> {
    layer: &'a Layer,
    cells: Box<dyn Rows + Send>,
    lineages: Box<dyn Rows + Send>,
}

impl Sent<'_> {
    fn rows(&self) -> impl Iterator<Item = Result<Row>> {
        let (mut cells, mut lineages) = (each_row(&*self.cells), each_row(&*self.lineages));
        std::iter::from_fn(move || match (cells.next(), lineages.next()) {
            (Some(cells), Some(lineage)) => Some(cells.and_then(|it| self.row(it, lineage?))),
            (None, None) => None,
            (Some(odd), None) | (None, Some(odd)) => Some(odd.and_then(|_| Err(mismatch()))),
        })
    }

    fn row(&self, cells: Vec<Value>, mut lineage: Vec<Value>) -> Result<Row> {
        let origin = origin_in(&mut lineage);
        let [Value::Integer(rowid), Value::Integer(token)] = lineage[..] else {
            return Err(mismatch());
        };
        let mut given = cells.into_iter();
        let cell = |column: &Option<_>| column.as_ref().and_then(|_| given.next());
        let cells = self.layer.columns.in_file.iter().map(cell);
        let mut values = Vec::from_iter(cells.map(|cell| cell.unwrap_or(Value::Null)));
        values.extend(given);
        Ok(Row { rowid: rowid.unsigned_abs(), token, origin, values })
    }
}

/// Takes from a row's lineage the key that it first had, unless it was inserted.
fn origin_in(lineage: &mut Vec<Value>) -> Option<Vec<Value>> {
    Some(lineage.split_off(2)).filter(|key| !key.contains(&Value::Null))
}

fn mismatch() -> Error {
    Error::invalid("the rows that were sent do not match their journal")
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
