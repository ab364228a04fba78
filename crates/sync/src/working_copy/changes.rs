//! A file's edits as changes to its base, in a form that can be stored and applied again.

use std::collections::HashMap;

use geostrata_core::{Alteration, Expect, Filter, Schema, Snapshot, Workspace, key_text};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Field, Result, Table, Type, Value};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

/// A value that comes back from JSON as one that its column's type reads as the same.
#[derive(Clone, Serialize)]
pub(super) struct Cell(pub Value);

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Json::deserialize(deserializer)? {
            Json::Bool(value) => value.into(),
            Json::String(text) => text.into(),
            other => other
                .as_i64()
                .map(Value::Integer)
                .or(other.as_f64().map(Value::Float))
                .unwrap_or(Value::Null),
        }))
    }
}

impl Cell {
    pub fn all(values: &[Value]) -> Vec<Self> {
        values.iter().cloned().map(Self).collect()
    }
}

fn plain(cells: &[Cell]) -> Vec<Value> {
    cells.iter().map(|cell| cell.0.clone()).collect()
}

/// Tables whose keys are built on those of others come after them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Changes(pub Vec<TableChanges>);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct TableChanges {
    /// Its name in the base.
    pub table: String,
    pub added: Vec<Field>,
    /// The added columns that the version has from an earlier checkin, with their ids.
    #[serde(skip)]
    pub shared: Vec<Column>,
    /// The names of the added columns to leave out.
    #[serde(skip)]
    pub forgotten: Vec<String>,
    pub dropped: Vec<String>,
    pub deleted: Vec<Vec<Cell>>,
    /// Keys that change, as they are once those of earlier tables have.
    pub moved: Vec<(Vec<Cell>, Vec<Cell>)>,
    pub rows: Vec<Change>,
}

/// A row to write.
#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    /// The key of the base's row that gives the other cells; none for a new row.
    pub origin: Option<Vec<Cell>>,
    pub token: i64,
    /// Each with its index among the base's columns, followed by the added ones.
    pub cells: Vec<(usize, Cell)>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|table| {
            table.rows.len() + table.deleted.len() + table.added.len() + table.dropped.len() == 0
        })
    }

    /// Makes each column that `taken` added to the version the same one on all sides of the merge.
    /// If the version has changed it since, it counts as being added now.
    pub fn share_columns(&mut self, taken: &mut Self, base: &Schema, version: &Schema) {
        for earlier in &mut taken.0 {
            let Some(then) = base.find(&earlier.table) else { continue };
            let columns = version.counterpart(then).into_iter().flat_map(|now| &now.columns);
            let gained =
                Vec::from_iter(columns.filter(|column| then.counterpart(column).is_none()));
            for field in &earlier.added {
                match gained.iter().find(|column| column.field == *field) {
                    Some(&column) => earlier.shared.push(column.clone()),
                    None => earlier.forgotten.push(field.name.clone()),
                }
            }
            for changes in self.0.iter_mut().filter(|changes| changes.table == earlier.table) {
                changes.shared.clone_from(&earlier.shared);
            }
        }
    }

    /// Lays the changes over their base.
    pub fn apply(&self, base: &Snapshot) -> Result<Workspace> {
        let mut workspace = Workspace::new(base.clone());
        for step in [TableChanges::prepare, TableChanges::change_keys, TableChanges::write] {
            for changes in &self.0 {
                step(changes, &mut workspace).map_err(|error| error.in_table(&changes.table))?;
            }
        }
        Ok(workspace)
    }
}

impl TableChanges {
    pub fn new(table: &Table) -> Self {
        Self { table: table.name.clone(), ..Self::default() }
    }

    /// Changes the columns, and deletes rows.
    fn prepare(&self, workspace: &mut Workspace) -> Result<()> {
        let table = workspace.schema().table(&self.table)?.clone();
        let is_filled = |index: usize| {
            self.rows.iter().flat_map(|row| &row.cells).any(|(other, _)| *other == index)
        };
        let columns = table.columns.iter().enumerate();
        let filled =
            columns.filter(|(index, column)| column.ty == Type::Empty && is_filled(*index));
        let text = |name: &str| Field { provisional: true, ..Field::new(name, Type::Text) };
        let alterations = (filled.map(|(_, column)| Alteration::Widen(text(&column.name))))
            .chain(self.dropped.iter().cloned().map(Alteration::DropColumn));
        for alteration in alterations {
            workspace.alter_table(&self.table, alteration)?;
        }
        for field in self.added.iter().filter(|field| !self.forgotten.contains(&field.name)) {
            match self.shared.iter().find(|column| column.field == *field) {
                Some(column) => workspace.adopt_column(&self.table, column)?,
                None => {
                    drop(workspace.alter_table(&self.table, Alteration::AddColumn(field.clone()))?)
                }
            }
        }
        if self.deleted.is_empty() {
            return Ok(());
        }
        let keys = Vec::from_iter(self.deleted.iter().map(|key| plain(key)));
        workspace.delete_rows(&self.table, &MemoryRows::of_keys(&table, &keys)?)
    }

    fn change_keys(&self, workspace: &mut Workspace) -> Result<()> {
        let moves = Vec::from_iter(self.moved.iter().map(|(old, new)| (plain(old), plain(new))));
        if moves.is_empty() { Ok(()) } else { workspace.change_keys(&self.table, &moves) }
    }

    fn write(&self, workspace: &mut Workspace) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let view = workspace.base().table(&self.table)?;
        let (then, now) = (view.table(), workspace.schema().table(&self.table)?);
        let origins = self.rows.iter().filter_map(|row| row.origin.as_deref().map(plain)).collect();
        let stored = view.scan(&Filter { keys: Some(origins), ..Filter::default() })?.values()?;
        let by_key = |row: Vec<Value>| (key_text(&then.key_of(&row)), row);
        let mut stored: HashMap<_, _> = stored.into_iter().map(by_key).collect();
        let width = then.columns.len() + self.added.len();
        let names = then.columns.iter().map(|column| &column.field).chain(&self.added);
        let column = |(index, field): (usize, &Field)| {
            Some((index, now.column(&field.name).ok()?.field.clone()))
        };
        let (kept, fields): (Vec<usize>, _) = names.enumerate().filter_map(column).unzip();
        let rows = Vec::from_iter(self.rows.iter().map(|change| {
            let origin = change.origin.as_deref().map(|key| key_text(&plain(key)));
            let mut row = origin.and_then(|key| stored.remove(&key)).unwrap_or_default();
            row.resize(width, Value::Null);
            for (index, cell) in change.cells.iter().filter(|(index, _)| *index < width) {
                row[*index] = cell.0.clone();
            }
            kept.iter().map(|&index| std::mem::replace(&mut row[index], Value::Null)).collect()
        }));
        workspace.write(&self.table, &MemoryRows::of(fields, &rows)?, Expect::Any)
    }
}
