//! What has been done to a layer, in the file's own keys.

use std::collections::{HashMap, HashSet};

use geostrata_core::{Filter, Snapshot, key_text};
use geostrata_formats::Editor;
use geostrata_model::{Error, ErrorKind, KeyKind, Position, Result, Type, Value};

use super::journal::{self, Replay};
use super::layer::Layer;

/// A row of the file that is new, or differs from the base.
pub(super) struct Row {
    pub rowid: i64,
    /// Tells it from the new rows of other copies of the file.
    pub token: i64,
    /// A value for each of the table's columns, and then for each added one.
    pub values: Vec<Value>,
    /// The row of the base that it was.
    pub before: Option<Vec<Value>>,
}

pub(super) struct Edits {
    pub layer: Layer,
    pub rows: Vec<Row>,
    pub deleted: Vec<Vec<Value>>,
    /// Every key under which the file may differ from the base.
    pub keys: Vec<Vec<Value>>,
}

impl Row {
    /// Adds the row's place to an error.
    pub fn locate(&self, error: Error) -> Error {
        u64::try_from(self.rowid).into_iter().map(Position::Row).fold(error, Error::at)
    }
}

impl Edits {
    /// Compares the rows that the journal names with the base.
    pub fn find(editor: &Editor, layer: Layer, base: &Snapshot) -> Result<Self> {
        let Replay { mut keys, mut holders } = journal::replay(editor, &layer)?;
        let (table, mut rows) = (&layer.table, read(editor, &layer)?);
        let mut texts = HashSet::new();
        for row in &rows {
            let key = table.key_of(&row.values);
            if let Some(null) = key.iter().position(|value| *value == Value::Null) {
                let error = Error::new(ErrorKind::Constraint, "the key has no value");
                return Err(row.locate(error.in_column(&layer.key[null]).with_hint("fill it in")));
            }
            if !texts.insert(key_text(&key)) {
                let error = Error::new(ErrorKind::DuplicateKey, "two rows have this key");
                return Err(
                    row.locate(error.at_key(key_text(&key)).with_hint("change one of them"))
                );
            }
            keys.insert(key_text(&key), key);
        }
        let keys = Vec::from_iter(keys.into_values());
        let view = base.table(&table.name)?;
        let filter = Filter { keys: Some(keys.clone()), extent: layer.extent, ..Filter::default() };
        let by_key = |row: Vec<Value>| (key_text(&table.key_of(&row)), row);
        let mut unclaimed: HashMap<_, _> =
            view.scan(&filter)?.values()?.into_iter().map(by_key).collect();
        for row in &mut rows {
            let lineage = holders.remove(&key_text(&table.key_of(&row.values))).unwrap_or_default();
            row.token = lineage.token;
            row.before = lineage.origin.and_then(|origin| unclaimed.remove(&key_text(&origin)));
        }
        // A row that was deleted and put back under its key is the same row.
        for row in rows.iter_mut().filter(|row| row.before.is_none()) {
            let key = table.key_of(&row.values);
            row.before = unclaimed.remove(&key_text(&key));
            let may_clash = table.key_kind == KeyKind::Natural && layer.extent.is_some();
            if row.before.is_none() && may_clash && is_outside(&layer, base, &key)? {
                return Err(row.locate(taken_outside(&key)));
            }
        }
        for row in &mut rows {
            let Some(before) = &row.before else { continue };
            let key = table.key_of(&row.values);
            if table.key_kind == KeyKind::Natural
                && layer.extent.is_some()
                && key != table.key_of(before)
                && is_outside(&layer, base, &key)?
            {
                return Err(row.locate(taken_outside(&key)));
            }
            for (index, old) in before.iter().enumerate() {
                let (new, ty) = (&mut row.values[index], table.columns[index].ty);
                if layer.columns[index].is_none() || is_as_a_tool_keeps(old, new, ty) {
                    new.clone_from(old);
                }
            }
        }
        let deleted = unclaimed.values().map(|row| table.key_of(row)).collect();
        rows.retain(|row| (0..row.values.len()).any(|index| row.differs(index)));
        Ok(Self { layer, rows, deleted, keys })
    }
}

impl Row {
    /// Whether a cell is another than in the base, where a new row or column has only nulls.
    pub fn differs(&self, index: usize) -> bool {
        match (self.before.as_ref().and_then(|before| before.get(index)), &self.values[index]) {
            (Some(Value::Float(old)), Value::Float(new)) if old.is_nan() => !new.is_nan(),
            (old, new) => old.unwrap_or(&Value::Null) != new,
        }
    }
}

/// Whether the base has a row with this key, and the file was not given it.
fn is_outside(layer: &Layer, base: &Snapshot, key: &[Value]) -> Result<bool> {
    let view = base.table(&layer.table.name)?;
    let filter =
        Filter { keys: Some(vec![key.to_vec()]), extent: layer.extent, ..Filter::default() };
    Ok(view.get(key)?.is_some() && view.scan(&filter)?.first(1)?.is_empty())
}

fn taken_outside(key: &[Value]) -> Error {
    Error::new(ErrorKind::DuplicateKey, "a row outside the file's extent has this key")
        .at_key(key_text(key))
        .with_hint("give the row another key")
}

/// The rows that the journal names.
fn read(editor: &Editor, layer: &Layer) -> Result<Vec<Row>> {
    let (fields, mut rows) = (layer.fields(), Vec::new());
    editor.read(&layer.name, &fields, &journal::named_rows(layer), |rowids, batch| {
        for (row, &rowid) in rowids.iter().enumerate() {
            let mut given = Value::row(&batch, &fields, row).into_iter();
            let cell = |column: &Option<_>| column.as_ref().and_then(|_| given.next());
            let mut values = Vec::from_iter(
                layer.columns.iter().map(cell).map(|cell| cell.unwrap_or(Value::Null)),
            );
            values.extend(given);
            rows.push(Row { rowid, token: 0, values, before: None });
        }
        Ok(())
    })?;
    Ok(rows)
}

/// Whether `new` is what becomes of `old` in a row that is saved for another reason: SQLite has no
/// NaN, and GDAL writes every cell back with times cut or rounded to milliseconds.
fn is_as_a_tool_keeps(old: &Value, new: &Value, ty: Type) -> bool {
    let micros = |value: &Value| {
        let array = Value::array(std::slice::from_ref(value), ty).ok()?;
        array.to_data().buffer::<i64>(0).first().copied()
    };
    match (old, new) {
        (Value::Float(old), Value::Null) => old.is_nan(),
        (Value::Text(_), Value::Text(_)) if matches!(ty, Type::Timestamp | Type::Instant) => {
            let moments = micros(old).zip(micros(new));
            moments.is_some_and(|(old, new)| new % 1000 == 0 && old.abs_diff(new) < 1000)
        }
        _ => false,
    }
}
