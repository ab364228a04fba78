//! From the file's keys to the database's: new rows take their ids, and references follow.

use std::collections::HashMap;
use std::sync::Arc;

use geostrata_core::{Schema, key_text};
use geostrata_model::{KeyKind, Table, TableId, Value};

use super::changes::{Change, Changes, TableChanges};
use super::edits::{EditList, EditedRow, Edits};

/// How many keys deep references are followed. Only a cycle goes deeper.
const DEEPEST: usize = 16;

/// The key that rows will have, by their table and the text of another key.
type Map = HashMap<(TableId, String), Vec<Value>>;

/// The keys of the rows that are new or move. Any other row keeps the key that it has.
#[derive(Default)]
pub(super) struct Keys {
    /// By the key in the file.
    in_file: Map,
    /// By the key in the base.
    in_base: Map,
}

/// The edits of a table, with the schema that it went out in.
pub(super) type Layer<'a> = (&'a Schema, &'a Table, &'a EditList);

impl Edits<'_> {
    pub(super) fn layer(&self) -> Layer<'_> {
        (self.base.schema(), &self.table, &self.list)
    }
}

/// The references that are part of a table's key.
fn key_references<'a>(
    schema: &'a Schema,
    table: &'a Table,
) -> impl Iterator<Item = (&'a Arc<Table>, Vec<usize>)> {
    let in_key = |index: &usize| table.key.contains(&table.columns[*index].id);
    schema
        .references_from(table)
        .filter(move |(parent, columns)| columns.iter().all(in_key) && !parent.is(table))
}

/// A row of the table that has a key, and is otherwise null.
fn row_of(table: &Table, key: &[Value]) -> Vec<Value> {
    let mut row = vec![Value::Null; table.columns.len()];
    table.key.iter().zip(key).for_each(|(&id, value)| row[table.index_of(id)] = value.clone());
    row
}

fn replace(row: &mut [Value], columns: &[usize], new: impl FnOnce(Vec<Value>) -> Vec<Value>) {
    let old = Vec::from_iter(columns.iter().map(|&index| row[index].clone()));
    if !old.contains(&Value::Null) {
        columns.iter().zip(new(old)).for_each(|(&index, value)| row[index] = value);
    }
}

impl Keys {
    pub fn new(edits: &[Edits<'_>]) -> Self {
        Self::of_layers(edits.iter().map(Edits::layer))
    }

    /// Parents come first among the layers, and every new row with a surrogate key has its id.
    pub fn of_layers<'a>(layers: impl Iterator<Item = Layer<'a>>) -> Self {
        let mut keys = Self::default();
        for (schema, table, list) in layers {
            for row in &list.rows {
                let key = match table.key_kind {
                    KeyKind::Natural => table.key_of(&keys.followed(schema, table, row)),
                    KeyKind::Surrogate => keys.of(table, row),
                };
                if row.has_new_key() || key != row.key {
                    let origin = row.origin.as_ref().map(|origin| (table.id, key_text(origin)));
                    keys.in_base.extend(origin.map(|origin| (origin, key.clone())));
                    keys.in_file.insert((table.id, key_text(&row.key)), key);
                }
            }
        }
        keys
    }

    /// The key that an edited row will have.
    pub fn of(&self, table: &Table, row: &EditedRow) -> Vec<Value> {
        match table.key_kind {
            KeyKind::Natural if self.in_file.is_empty() => row.key.clone(),
            KeyKind::Natural => {
                self.in_file.get(&(table.id, key_text(&row.key))).unwrap_or(&row.key).clone()
            }
            // The number in the file means nothing, so a row keeps its id if that changes.
            KeyKind::Surrogate => row
                .origin
                .clone()
                .unwrap_or_else(|| vec![row.id.map_or(Value::Null, Value::Integer)]),
        }
    }

    /// What becomes of a key of the base when the keys that it is built on change.
    fn implied(&self, schema: &Schema, table: &Table, key: &[Value], left: usize) -> Vec<Value> {
        let mut row = row_of(table, key);
        for (parent, columns) in key_references(schema, table).filter(|_| left > 0) {
            replace(&mut row, &columns, |key| self.moved(schema, parent, &key, left - 1));
        }
        table.key_of(&row)
    }

    /// What becomes of a key of the base.
    fn moved(&self, schema: &Schema, table: &Table, key: &[Value], left: usize) -> Vec<Value> {
        let edited = self.in_base.get(&(table.id, key_text(key))).cloned();
        edited.unwrap_or_else(|| self.implied(schema, table, key, left))
    }

    /// A row's key and its edited references, brought up to date. Its other cells are null.
    ///
    /// A reference that was not edited means the row that had that key in the base. One that was
    /// means the row that has it in the file, if any does.
    fn followed(&self, schema: &Schema, table: &Table, row: &EditedRow) -> Vec<Value> {
        let mut values = row_of(table, &row.key);
        let before = row_of(table, row.origin.as_deref().unwrap_or_default());
        let references = Vec::from_iter(schema.references_from(table));
        for (index, value) in &row.cells {
            if references.iter().any(|(_, columns)| columns.contains(index)) {
                values[*index] = value.clone();
            }
        }
        let given = values.clone();
        for (parent, columns) in references {
            let is_edited = columns.iter().any(|&index| given[index] != before[index]);
            replace(&mut values, &columns, |key| {
                let named = self.in_file.get(&(parent.id, key_text(&key))).filter(|_| is_edited);
                named.cloned().unwrap_or_else(|| self.moved(schema, parent, &key, DEEPEST))
            });
        }
        values
    }

    /// Some layers' edits in the database's keys.
    pub fn translate<'a, 'b: 'a>(&self, edits: impl Iterator<Item = &'a Edits<'b>>) -> Changes {
        Changes(edits.map(|edits| self.translate_layer(edits.layer())).collect())
    }

    pub fn translate_layer(&self, (schema, table, list): Layer<'_>) -> TableChanges {
        let mut changes = TableChanges {
            added: list.added.clone(),
            widened: list.widened.clone(),
            dropped: list.dropped.clone(),
            absent: list.absent.clone(),
            deleted: list.deleted.clone(),
            rows: Vec::with_capacity(list.rows.len()),
            ..TableChanges::new(table)
        };
        for row in &list.rows {
            let key = self.of(table, row);
            let from =
                row.origin.as_ref().map(|origin| self.implied(schema, table, origin, DEEPEST));
            let from = from.filter(|from| key_text(from) != key_text(&key));
            changes.moved.extend(from.map(|from| (from, key.clone())));
            let followed = self.followed(schema, table, row);
            let cell = |(index, value): &(usize, Value)| {
                let reference = followed.get(*index).filter(|value| **value != Value::Null);
                (*index, reference.unwrap_or(value).clone())
            };
            let mut cells = Vec::from_iter(row.cells.iter().map(cell));
            if row.origin.as_ref() != Some(&key) {
                cells.extend(table.key.iter().map(|&id| table.index_of(id)).zip(key));
            }
            changes.rows.push(Change { origin: row.origin.clone(), token: row.token, cells });
        }
        changes
    }
}
