//! Finding what has been done to a layer, from its journal.

use std::collections::HashMap;
use std::path::Path;

use geostrata_core::{Filter, Snapshot, key_text};
use geostrata_formats::Editor;
use geostrata_load::returning::{Edits, Rounding};
use geostrata_model::{Position, Result, Token, Value};

use super::journal::{self, Replay};
use super::layer::Layer;

/// A layer, and every key under which it may differ from the base.
pub(super) struct Touched {
    pub layer: Layer,
    pub keys: Vec<Vec<Value>>,
}

/// A row that the journal names.
struct Row {
    rowid: u64,
    /// A value for each of the table's columns, and then for each added one.
    values: Vec<Value>,
}

/// Compares the rows that the journal names with the base. `export` is what the file's records call it.
pub(super) fn find(
    editor: &Editor,
    (path, export): (&Path, Token),
    layer: Layer,
    base: &Snapshot,
) -> Result<(Touched, Edits<'static>)> {
    let table = &layer.table;
    let mut edits =
        Edits::new((base, table), (path.to_owned(), Some(export)), &layer.columns, Position::Row);
    let Replay { mut keys, mut holders } = journal::replay(editor, &layer)?;
    let rows = read(editor, &layer, &mut edits)?;
    let key_of = |row: &Row| key_text(&table.key_of(&row.values));
    let complete =
        rows.iter().map(|row| table.key_of(&row.values)).filter(|key| !key.contains(&Value::Null));
    keys.extend(complete.map(|key| (key_text(&key), key)));
    let keys = Vec::from_iter(keys.into_values());

    let filter = Filter { keys: Some(keys.clone()), extent: layer.extent, ..Filter::default() };
    let by_key = |row: Vec<Value>| (key_text(&table.key_of(&row)), layer.as_in_file(row));
    let stored = base.table(&table.name)?.scan(&filter)?.values()?;
    let mut unclaimed: HashMap<_, _> = stored.into_iter().map(by_key).collect();
    let claim = |row: &Row| {
        let lineage = holders.remove(&key_of(row)).unwrap_or_default();
        (lineage.token, lineage.origin.and_then(|origin| unclaimed.remove(&key_text(&origin))))
    };
    let claims = Vec::from_iter(rows.iter().map(claim));
    for (row, (token, before)) in rows.into_iter().zip(claims) {
        // A row that was deleted and put back under its key is the same row.
        let before = before.or_else(|| unclaimed.remove(&key_of(&row)));
        if let Some(mut edited) =
            edits.compare(row.rowid, row.values, before.as_deref(), Rounding::Exact)
        {
            edited.token = token;
            edits.add(edited);
        }
    }
    let mut deleted = Vec::from_iter(unclaimed);
    deleted.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    edits.delete(deleted.iter().map(|(_, row)| table.key_of(row)));
    Ok((Touched { layer, keys }, edits))
}

/// The rows that the journal names. Each value that does not fit is refused, and read as null.
fn read(editor: &Editor, layer: &Layer, edits: &mut Edits<'_>) -> Result<Vec<Row>> {
    let fields = layer.fields();
    let mut rows = Vec::new();
    let misfits =
        editor.read(&layer.name, &fields, &journal::named_rows(layer), |rowids, batch| {
            for (row, &rowid) in rowids.iter().enumerate() {
                let mut given = Value::row(&batch, &fields, row).into_iter();
                let cell = |column: &Option<_>| column.as_ref().and_then(|_| given.next());
                let cells = layer.columns.in_file.iter().map(cell);
                let mut values = Vec::from_iter(cells.map(|cell| cell.unwrap_or(Value::Null)));
                values.extend(given);
                rows.push(Row { rowid: rowid.unsigned_abs(), values });
            }
            Ok(())
        })?;
    misfits.into_iter().for_each(|error| edits.refuse(error, None));
    Ok(rows)
}
