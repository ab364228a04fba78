//! From the file's keys to the database's: ids for new rows, and references that follow.

use std::collections::HashMap;
use std::sync::Arc;

use geostrata_core::{Schema, Workspace, key_text};
use geostrata_model::{KeyKind, Result, Table, TableId, Value};

use super::changes::{Cell, Change, Changes, TableChanges};
use super::edits::{Edits, Row};

/// How many keys deep references are followed. Only a cycle goes deeper.
const DEEPEST: usize = 16;

/// The id of each new row of a table with a surrogate key, by its token.
pub(super) type Ids = HashMap<i64, i64>;

/// The key that rows will have, by their table and the text of another key.
type Map = HashMap<(TableId, String), Vec<Value>>;

/// Gives an id to each new row that an earlier checkin has not, and returns those.
pub(super) fn draw_ids(
    edits: &[Edits],
    known: &Ids,
    head: &Workspace,
    base: &Workspace,
) -> Result<Ids> {
    let mut drawn = Ids::new();
    for Edits { layer, rows, .. } in edits {
        let table = &layer.table;
        let is_due = |row: &&Row| row.before.is_none() && !known.contains_key(&row.token);
        let due = rows.iter().filter(is_due).filter(|_| table.key_kind == KeyKind::Surrogate);
        let now = head.schema().counterpart(table).filter(|now| now.columns == table.columns);
        let now = now.map(|now| head.snapshot().table(&now.name)).transpose()?;
        let (then, mut tokens) = (base.snapshot().table(&table.name)?, Vec::new());
        for row in due {
            // `strata import` of the file takes its new rows under the file's own numbers.
            let key = table.key_of(&row.values);
            let stored = now.as_ref().map(|now| now.get(&key)).transpose()?.flatten();
            match key[..] {
                [Value::Integer(id)]
                    if stored.as_ref() == Some(&row.values) && then.get(&key)?.is_none() =>
                {
                    drawn.insert(row.token, id);
                }
                _ => tokens.push(row.token),
            }
        }
        if !tokens.is_empty() {
            let first = base.reserve_keys(&table.name, tokens.len())?;
            drawn.extend(tokens.into_iter().zip(first..));
        }
    }
    Ok(drawn)
}

pub(super) struct Keys<'a> {
    schema: &'a Schema,
    /// By the key in the file, and by the key in the base.
    in_file: Map,
    in_base: Map,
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

/// How many other keys a table's key is built on.
fn depth(schema: &Schema, table: &Table, left: usize) -> usize {
    let parents = key_references(schema, table).filter(|_| left > 0);
    parents.map(|(parent, _)| 1 + depth(schema, parent, left - 1)).max().unwrap_or(0)
}

fn replace(row: &mut [Value], columns: &[usize], new: impl FnOnce(Vec<Value>) -> Vec<Value>) {
    let old = Vec::from_iter(columns.iter().map(|&index| row[index].clone()));
    if !old.contains(&Value::Null) {
        columns.iter().zip(new(old)).for_each(|(&index, value)| row[index] = value);
    }
}

impl<'a> Keys<'a> {
    /// Works out every edited row's key, and puts `edits` in order, parents first.
    pub fn new(schema: &'a Schema, edits: &mut [Edits], ids: &Ids) -> Self {
        edits.sort_by_cached_key(|edits| depth(schema, &edits.layer.table, DEEPEST));
        let mut keys = Self { schema, in_file: Map::new(), in_base: Map::new() };
        for Edits { layer, rows, .. } in &*edits {
            let table = &layer.table;
            for row in rows {
                let origin = row.before.as_ref().map(|before| table.key_of(before));
                let key = match table.key_kind {
                    KeyKind::Natural => table.key_of(&keys.followed(table, row)),
                    // The number in the file means nothing, so a row keeps its id if that changes.
                    KeyKind::Surrogate => {
                        origin.clone().unwrap_or_else(|| vec![ids[&row.token].into()])
                    }
                };
                keys.in_base
                    .extend(origin.map(|origin| ((table.id, key_text(&origin)), key.clone())));
                keys.in_file.insert((table.id, key_text(&table.key_of(&row.values))), key);
            }
        }
        keys
    }

    /// The key that an edited row will have.
    pub fn of(&self, table: &Table, row: &Row) -> &[Value] {
        &self.in_file[&(table.id, key_text(&table.key_of(&row.values)))]
    }

    /// What becomes of a key of the base when the keys that it is built on change.
    fn implied(&self, table: &Table, key: Vec<Value>, left: usize) -> Vec<Value> {
        let mut row = vec![Value::Null; table.columns.len()];
        table.key.iter().zip(key).for_each(|(&id, value)| row[table.index_of(id)] = value);
        for (parent, columns) in key_references(self.schema, table).filter(|_| left > 0) {
            replace(&mut row, &columns, |key| self.moved(parent, key, left - 1));
        }
        table.key_of(&row)
    }

    /// What becomes of a key of the base.
    fn moved(&self, table: &Table, key: Vec<Value>, left: usize) -> Vec<Value> {
        let edited = self.in_base.get(&(table.id, key_text(&key))).cloned();
        edited.unwrap_or_else(|| self.implied(table, key, left))
    }

    /// A row with its references brought up to date. One that was not edited means the row that
    /// had that key in the base. One that was means the row that has it in the file, if any does.
    fn followed(&self, table: &Table, row: &Row) -> Vec<Value> {
        let mut values = row.values.clone();
        for (parent, columns) in self.schema.references_from(table) {
            let is_edited = columns.iter().any(|&index| row.differs(index));
            replace(&mut values, &columns, |key| {
                let named = self.in_file.get(&(parent.id, key_text(&key))).filter(|_| is_edited);
                named.cloned().unwrap_or_else(|| self.moved(parent, key, DEEPEST))
            });
        }
        values
    }

    /// The edits in the database's keys.
    pub fn translate(&self, edits: &[Edits]) -> Changes {
        Changes(edits.iter().map(|edits| self.translate_table(edits)).collect())
    }

    fn translate_table(&self, Edits { layer, rows, deleted, .. }: &Edits) -> TableChanges {
        let table = &layer.table;
        let dropped = table.columns.iter().zip(&layer.columns).filter(|(_, ours)| ours.is_none());
        let mut changes = TableChanges {
            added: layer.added.clone(),
            dropped: dropped.map(|(column, _)| column.name.clone()).collect(),
            deleted: deleted.iter().map(|key| Cell::all(key)).collect(),
            ..TableChanges::new(table)
        };
        for row in rows {
            let (key, mut values) = (self.of(table, row), self.followed(table, row));
            table
                .key
                .iter()
                .zip(key)
                .for_each(|(&id, value)| values[table.index_of(id)] = value.clone());
            let origin = row.before.as_ref().map(|before| table.key_of(before));
            let from = origin.clone().map(|origin| self.implied(table, origin, DEEPEST));
            let from = from.filter(|from| key_text(from) != key_text(key));
            changes.moved.extend(from.map(|from| (Cell::all(&from), Cell::all(key))));
            let cells = values.into_iter().enumerate();
            let cells =
                cells.filter(|(index, value)| row.differs(*index) || *value != row.values[*index]);
            changes.rows.push(Change {
                origin: origin.map(|origin| Cell::all(&origin)),
                token: row.token,
                cells: cells.map(|(index, value)| (index, Cell(value))).collect(),
            });
        }
        changes
    }
}
