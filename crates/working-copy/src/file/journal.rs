//! The journal: a table to which triggers add the key of each row that is written.
//!
//! It says where to look, and which row became which. Values always come from the rows themselves.
//! The triggers are plain SQL, and name no column but the key's, so that others can be dropped.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use geostrata_core::key_text;
use geostrata_formats::{Editor, Trigger};
use geostrata_model::quoting::sql_name;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Field, Result, Type, Value};
use rusqlite::params_from_iter;
use rusqlite::types::{Value as Sql, ValueRef};

use crate::layer::{Layer, mark_fields};

const JOURNAL: &str = "gpkgext_geostrata_edits";
const TRIGGER_PREFIX: &str = "gpkgext_geostrata_";
const TRIGGERS: [&str; 5] = ["insert", "delete", "update", "rekey", "replace"];

/// What happened under a key. `Left` is followed by the `Arrived` of the same row.
#[derive(Clone, Copy)]
enum Event {
    Touched,
    Inserted,
    Deleted,
    Left,
    Arrived,
}

const EVENTS: [Event; 5] =
    [Event::Touched, Event::Inserted, Event::Deleted, Event::Left, Event::Arrived];

/// Where a row of the file came from.
#[derive(Clone, Copy, Default)]
pub(super) struct Lineage {
    /// The token of its first event.
    pub token: i64,
    /// The place in [`Replay::keys`] of the key that it had when it was first seen, unless it was
    /// inserted.
    pub origin: Option<usize>,
}

/// A key that has been written.
pub(super) struct WrittenKey {
    pub values: Vec<Value>,
    /// Whether no row had it before its first event.
    pub is_introduced: bool,
    /// The row that has it now.
    pub holder: Option<Lineage>,
}

/// What the journal comes to for one layer.
#[derive(Default)]
pub(super) struct Replay {
    pub keys: Vec<WrittenKey>,
    /// The place of each among them, by its text.
    places: HashMap<Box<str>, usize>,
}

impl Replay {
    /// Takes the row that has a key. A second row with that key has no lineage.
    pub fn take_holder(&mut self, key: &[Value]) -> Option<Lineage> {
        self.keys[*self.places.get(key_text(key).as_str())?].holder.take()
    }

    /// The place of a key. If this is its first event, the row that had it gets that event's token.
    fn place_of(&mut self, values: Vec<Value>, event: Event, token: i64) -> usize {
        *self.places.entry(key_text(&values).into()).or_insert_with(|| {
            let is_introduced = matches!(event, Event::Inserted | Event::Arrived);
            let holder = Some(Lineage { token, origin: Some(self.keys.len()) });
            self.keys.push(WrittenKey { values, is_introduced, holder });
            self.keys.len() - 1
        })
    }
}

fn run(editor: &Editor, sql: &str) -> Result<()> {
    editor.connection().execute_batch(sql).map_err(Editor::failure)
}

fn trigger_name(number: usize, event: &str) -> String {
    format!("{TRIGGER_PREFIX}{number}_{event}")
}

fn key_columns(width: usize) -> Vec<String> {
    (1..=width).map(|index| format!("key_{index}")).collect()
}

/// The start of a statement that adds an event. The rowid and the key follow.
fn adding(number: usize, width: usize, event: Event) -> String {
    let keys = key_columns(width).join(", ");
    format!(
        "INSERT INTO {JOURNAL} (token, layer, event, row, {keys}) SELECT random(), {number}, {},",
        event as u8
    )
}

/// The rowid and the key of the row that SQL calls `row`.
fn identity(row: &str, rowid: &str, key: &[String]) -> String {
    let names = std::iter::once(rowid).chain(key.iter().map(String::as_str));
    Vec::from_iter(names.map(|name| format!("{row}.{}", sql_name(name)))).join(", ")
}

pub(super) fn exists(editor: &Editor) -> Result<bool> {
    editor.has_table(JOURNAL)
}

/// Makes an empty journal for keys of up to `width` columns. They keep the types that they come in.
pub(super) fn start(editor: &Editor, width: usize) -> Result<()> {
    run(editor, &format!("DROP TABLE IF EXISTS {JOURNAL}"))?;
    let own =
        "number INTEGER PRIMARY KEY, token INTEGER, layer INTEGER, event INTEGER, row INTEGER";
    editor.create_own_table(JOURNAL, &format!("{own}, {}", key_columns(width.max(1)).join(", ")))
}

/// Starts recording the edits of a table, whatever is left of its triggers.
pub(super) fn watch(editor: &Editor, layer: &Layer) -> Result<()> {
    triggers(editor, layer.number, &layer.name, &layer.key)?.iter().try_for_each(|trigger| {
        run(editor, &format!("DROP TRIGGER IF EXISTS {}; {}", trigger.name, trigger.sql()))
    })
}

/// The triggers that record the edits of a table.
pub(super) fn triggers(
    editor: &Editor,
    number: usize,
    table: &str,
    key: &[String],
) -> Result<Vec<Trigger>> {
    let (name, rowid) = (sql_name(table), editor.rowid_name(table)?);
    let add = |event, row: &str| {
        format!("{} {}", adding(number, key.len(), event), identity(row, &rowid, key))
    };
    let same = key.iter().map(|name| format!("OLD.{0} IS NEW.{0}", sql_name(name)));
    let (same, id) = (Vec::from_iter(same).join(" AND "), sql_name(&rowid));
    let triggers = [
        ("AFTER INSERT", "1".to_owned(), add(Event::Inserted, "NEW")),
        ("AFTER DELETE", "1".to_owned(), add(Event::Deleted, "OLD")),
        ("AFTER UPDATE", same.clone(), add(Event::Touched, "NEW")),
        (
            "AFTER UPDATE",
            format!("NOT ({same})"),
            format!("{}; {}", add(Event::Left, "OLD"), add(Event::Arrived, "NEW")),
        ),
        // INSERT OR REPLACE deletes the row that is in its way, and fires no trigger for that.
        (
            "BEFORE INSERT",
            "1".to_owned(),
            format!(
                "{} FROM {name} AS other WHERE other.{id} = NEW.{id}",
                add(Event::Touched, "other")
            ),
        ),
    ];
    let trigger = |(suffix, (event, condition, action)): (&str, (&str, String, String))| Trigger {
        name: trigger_name(number, suffix),
        table: table.to_owned(),
        event: event.to_owned(),
        body: format!("WHEN {condition} BEGIN {action}; END"),
    };
    Ok(TRIGGERS.into_iter().zip(triggers).map(trigger).collect())
}

pub(super) fn unwatch_all(editor: &Editor) -> Result<()> {
    editor.drop_triggers(TRIGGER_PREFIX)
}

/// The file's tables and the journal's triggers, as they were when this was read.
pub(super) struct FileSchema {
    /// The SQL of each table, by its name in lower case.
    definitions: HashMap<String, String>,
    /// The table of each trigger, by the trigger's name.
    triggers: HashMap<String, String>,
}

impl FileSchema {
    pub fn read(editor: &Editor) -> Result<Self> {
        let pairs = |sql: &str| {
            let mut statement = editor.connection().prepare(sql)?;
            let pairs = statement.query_map([], |row| <(String, String)>::try_from(row))?;
            pairs.collect::<rusqlite::Result<HashMap<_, _>>>()
        };
        let definitions = pairs("SELECT lower(name), sql FROM sqlite_schema WHERE type = 'table'");
        let triggers = pairs("SELECT name, tbl_name FROM sqlite_schema WHERE type = 'trigger'");
        Ok(Self {
            definitions: definitions.map_err(Editor::failure)?,
            triggers: triggers.map_err(Editor::failure)?,
        })
    }

    pub fn definition(&self, table: &str) -> Option<&String> {
        self.definitions.get(&table.to_ascii_lowercase())
    }

    /// Whether a table still has all its triggers.
    pub fn is_watched(&self, number: usize, table: &str) -> bool {
        TRIGGERS.iter().all(|event| {
            let watched = self.triggers.get(&trigger_name(number, event));
            watched.is_some_and(|watched| watched.eq_ignore_ascii_case(table))
        })
    }
}

/// The number and the random token of each event.
pub(super) fn marks(editor: &Editor) -> Result<MemoryRows> {
    let sql = format!("SELECT number, coalesce(token, 0) FROM {JOURNAL}");
    let read = || {
        editor
            .connection()
            .prepare(&sql)?
            .query_map([], |row| <(i64, i64)>::try_from(row))?
            .collect()
    };
    let marks: rusqlite::Result<(Vec<i64>, Vec<i64>)> = read();
    let (numbers, tokens) = marks.map_err(Editor::failure)?;
    let count = numbers.len();
    let arrays = [numbers, tokens].map(|column| Arc::new(Int64Array::from(column)) as ArrayRef);
    let fields = mark_fields();
    Ok(MemoryRows { batches: vec![Field::batch(&fields, arrays.into(), count)?], fields })
}

/// Whether anything has been written in a layer.
pub(super) fn has_events(editor: &Editor, number: usize) -> Result<bool> {
    let sql = format!("SELECT 1 FROM {JOURNAL} WHERE layer = ?");
    let found = editor.connection().prepare(&sql).and_then(|mut sql| sql.exists([number]));
    found.map_err(Editor::failure)
}

/// Records a row that differs, though no trigger saw it written.
pub(super) fn note_row(editor: &Editor, layer: &Layer, rowid: i64) -> Result<()> {
    let sql = format!(
        "{} {} FROM {} AS it WHERE it.{} = ?",
        adding(layer.number, layer.key.len(), Event::Touched),
        identity("it", &layer.rowid, &layer.key),
        sql_name(&layer.name),
        sql_name(&layer.rowid)
    );
    let added = editor.connection().prepare_cached(&sql).and_then(|mut sql| sql.execute([rowid]));
    added.map(drop).map_err(Editor::failure)
}

/// Records a key whose row is gone, though no trigger saw it go.
pub(super) fn note_absence(editor: &Editor, layer: &Layer, key: &[Value]) -> Result<()> {
    let start = adding(layer.number, key.len(), Event::Deleted);
    let sql = format!("{start} NULL{}", ", ?".repeat(key.len()));
    let cells = params_from_iter(key.iter().map(|value| match value {
        Value::Integer(number) => Sql::Integer(*number),
        other => Sql::Text(other.to_string()),
    }));
    let added = editor.connection().prepare_cached(&sql).and_then(|mut sql| sql.execute(cells));
    added.map(drop).map_err(Editor::failure)
}

/// An SQL condition for the rows that the journal names. Both ways are needed: a row may have no
/// key yet, and rewriting a table may have changed its rowids.
pub(super) fn named_rows(layer: &Layer) -> String {
    let (table, id, number) = (sql_name(&layer.name), sql_name(&layer.rowid), layer.number);
    let pairs = layer.key.iter().zip(key_columns(layer.key.len()));
    let same = pairs.map(|(ours, theirs)| format!("it.{} = event.{theirs}", sql_name(ours)));
    format!(
        "{id} IN (SELECT row FROM {JOURNAL} WHERE layer = {number} UNION ALL SELECT it.{id} \
        FROM {JOURNAL} AS event CROSS JOIN {table} AS it ON {} WHERE event.layer = {number})",
        Vec::from_iter(same).join(" AND ")
    )
}

/// A cell of a key in its column's type; none if it is null or does not fit.
fn typed(cell: ValueRef<'_>, ty: Type) -> Option<Value> {
    let value = match cell {
        ValueRef::Null => return None,
        ValueRef::Integer(number) if ty == Type::Int64 => return Some(Value::Integer(number)),
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Float(number),
        ValueRef::Text(text) => Value::from(str::from_utf8(text).ok()?),
        ValueRef::Blob(bytes) => Value::Binary(bytes.to_vec()),
    };
    Some(Value::at(&Value::array(&[value], ty).ok()?, ty, 0)).filter(|value| *value != Value::Null)
}

pub(super) fn replay(editor: &Editor, layer: &Layer) -> Result<Replay> {
    let types = Vec::from_iter(layer.table.key_columns().iter().map(|column| column.ty));
    let keys = key_columns(types.len()).join(", ");
    let sql =
        format!("SELECT token, event, row, {keys} FROM {JOURNAL} WHERE layer = ? ORDER BY number");
    let read = || {
        let mut statement = editor.connection().prepare(&sql)?;
        let mut events = statement.query([layer.number])?;
        let (mut replay, mut moving) = (Replay::default(), None);
        // Rows that have no key for the time being, by rowid.
        let mut keyless: HashMap<Option<i64>, Lineage> = HashMap::new();
        while let Some(row) = events.next()? {
            let (token, event, rowid) = (row.get(0)?, row.get::<_, usize>(1)?, row.get(2)?);
            let cell = |(index, &ty)| typed(row.get_ref(index).ok()?, ty);
            let key: Option<Vec<Value>> = (3_usize..).zip(&types).map(cell).collect();
            let event = *EVENTS.get(event).unwrap_or(&Event::Touched);
            let place = key.map(|mut key| {
                key.shrink_to_fit();
                replay.place_of(key, event, token)
            });
            let before = match place {
                Some(place) => replay.keys[place].holder.take(),
                None => keyless.remove(&rowid),
            };
            let after = match event {
                Event::Touched => before,
                // A row that replaces another under the same key takes its place.
                Event::Inserted => before.filter(|lineage| lineage.token != token),
                Event::Arrived => moving.take(),
                Event::Deleted => continue,
                Event::Left => {
                    moving = before;
                    continue;
                }
            };
            let after = after.unwrap_or(Lineage { token, origin: None });
            match place {
                Some(place) => replay.keys[place].holder.replace(after),
                None => keyless.insert(rowid, after),
            };
        }
        Ok(replay)
    };
    read().map_err(Editor::failure)
}
