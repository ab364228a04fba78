//! What a state shows, as plain maps.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_core::{Snapshot, TableView};
use geostrata_model::{KeyKind, Type, Value};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Integer(i64),
    Text(String),
}

pub type Key = Vec<Part>;
/// The cells outside the key that are not null, by column name.
pub type Row = BTreeMap<String, Value>;
pub type Content = BTreeMap<String, Table>;

pub fn key_values(key: &Key) -> Vec<Value> {
    let value = |part: &Part| match part {
        Part::Integer(integer) => Value::Integer(*integer),
        Part::Text(text) => Value::Text(text.clone()),
    };
    key.iter().map(value).collect()
}

pub fn key_of(values: &[Value]) -> Key {
    let part = |value: &Value| match value {
        Value::Integer(integer) => Part::Integer(*integer),
        other => Part::Text(other.to_string()),
    };
    values.iter().map(part).collect()
}

/// A table's or column's name, and the ids by which it is known in other states.
#[derive(Clone, Debug, Default)]
pub struct Label {
    pub name: String,
    pub ids: Vec<u64>,
}

impl Label {
    pub fn is(&self, other: &Self) -> bool {
        self.ids.iter().any(|id| other.ids.contains(id))
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.is(other)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub label: Label,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub label: Label,
    pub surrogate: bool,
    pub key: Vec<(String, Type)>,
    /// The columns outside the key.
    pub columns: BTreeMap<String, Column>,
    pub rows: BTreeMap<Key, Row>,
}

/// Whether two cells hold one value, though perhaps as different types.
pub fn same(a: Option<&Value>, b: Option<&Value>) -> bool {
    match a.zip(b) {
        Some((a, b)) if std::mem::discriminant(a) != std::mem::discriminant(b) => {
            a.to_string() == b.to_string()
        }
        _ => a == b,
    }
}

pub fn converted(value: &Value, ty: Type) -> Value {
    match (value, ty) {
        (_, Type::Int32 | Type::Int64) => Value::Integer(value.to_string().parse().unwrap()),
        (_, Type::Float64) => Value::Float(value.to_string().parse().unwrap()),
        (_, Type::Text) => Value::Text(value.to_string()),
        _ => value.clone(),
    }
}

pub fn same_rows(a: &Row, b: &Row) -> bool {
    a.keys().chain(b.keys()).all(|name| same(a.get(name), b.get(name)))
}

impl Table {
    /// A table of the store, without its rows.
    pub fn defined(table: &geostrata_model::Table) -> Self {
        let column = |column: &geostrata_model::Column| {
            let label =
                Label { name: column.name.clone(), ids: column.ids().map(|id| id.0).collect() };
            (column.name.clone(), Column { label, ty: column.ty })
        };
        Self {
            label: Label { name: table.name.clone(), ids: table.ids().map(|id| id.0).collect() },
            surrogate: table.key_kind == KeyKind::Surrogate,
            key: table.key_columns().iter().map(|c| (c.name.clone(), c.ty)).collect(),
            columns: table.value_columns().map(column).collect(),
            rows: BTreeMap::new(),
        }
    }

    pub fn read(view: &TableView) -> Self {
        let rows = view.scan(&Default::default()).unwrap().values().unwrap();
        let rows: Vec<_> = rows.into_iter().map(|row| split(view.table(), row)).collect();
        assert!(rows.is_sorted_by(|a, b| a.0 < b.0), "rows come in key order, each once");
        assert_eq!(view.count().unwrap(), rows.len() as u64);
        Self { rows: rows.into_iter().collect(), ..Self::defined(view.table()) }
    }

    /// This table's form in another state.
    pub fn within<'a>(&self, content: &'a Content) -> Option<&'a Self> {
        content.values().find(|other| other.label.is(&self.label))
    }

    /// The rows that another state has of this table, under this one's column names.
    pub fn rows_in(&self, content: &Content) -> BTreeMap<Key, Row> {
        let Some(other) = self.within(content) else { return BTreeMap::new() };
        let translate = |row: &Row| {
            let cell = |column: &Column| {
                let theirs =
                    other.columns.values().find(|theirs| theirs.label.is(&column.label))?;
                Some((column.label.name.clone(), row.get(&theirs.label.name)?.clone()))
            };
            self.columns.values().filter_map(cell).collect()
        };
        other.rows.iter().map(|(key, row)| (key.clone(), translate(row))).collect()
    }
}

/// The keys whose rows differ.
pub fn changed_keys(old: &BTreeMap<Key, Row>, new: &BTreeMap<Key, Row>) -> BTreeSet<Key> {
    let differs =
        |key: &&Key| old.get(*key).zip(new.get(*key)).is_none_or(|(a, b)| !same_rows(a, b));
    old.keys().chain(new.keys()).filter(differs).cloned().collect()
}

/// Cuts a row of the store into its key and its other cells.
pub fn split(table: &geostrata_model::Table, row: Vec<Value>) -> (Key, Row) {
    let key = key_of(&table.key_of(&row));
    let cells = table.columns.iter().zip(row);
    let cells = cells.filter(|(c, value)| !table.key.contains(&c.id) && *value != Value::Null);
    (key, cells.map(|(column, value)| (column.name.clone(), value)).collect())
}

pub fn read(snapshot: &Snapshot) -> Content {
    let names = snapshot.schema().tables.iter().map(|table| table.name.clone());
    names.map(|name| (name.clone(), Table::read(&snapshot.table(&name).unwrap()))).collect()
}

/// Whether some table or column of one state is two of the other, so that neither is its form there.
pub fn ambiguous(a: &Content, b: &Content) -> bool {
    let splits = |a: &Content, b: &Content| {
        a.values().any(|table| {
            let forms: Vec<_> = b.values().filter(|other| other.label.is(&table.label)).collect();
            let twice = |column: &Column| {
                forms[0].columns.values().filter(|other| other.label.is(&column.label)).count() > 1
            };
            forms.len() > 1 || forms.len() == 1 && table.columns.values().any(twice)
        })
    };
    splits(a, b) || splits(b, a)
}

#[track_caller]
pub fn assert_same(found: &Content, expected: &Content, what: &str) {
    assert!(
        found.keys().eq(expected.keys()),
        "{what}: {:?}, not {:?}",
        found.keys(),
        expected.keys()
    );
    for (found, expected) in found.values().zip(expected.values()) {
        let name = &found.label.name;
        assert_eq!(found.columns, expected.columns, "{what}: the columns of {name}");
        for key in found.rows.keys().chain(expected.rows.keys()) {
            assert_eq!(found.rows.get(key), expected.rows.get(key), "{what}: {name} {key:?}");
        }
        assert_eq!(found, expected, "{what}");
    }
}
