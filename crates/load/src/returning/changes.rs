//! A file's edits as changes to its base, in a form that can be stored and applied again.

use std::collections::{BTreeMap, HashMap, HashSet};

use geostrata_core::{
    Alteration, BatchId, Expect, Filter, OnExisting, OnNew, Schema, Snapshot, TableView, Workspace,
    key_text,
};
use geostrata_model::rows::{Batches, MemoryRows};
use geostrata_model::{
    Column, Constraint, Error, Field, Fill, Result, Rows, Table, Type, Value, constant_of,
};
use serde::{Deserialize, Serialize};

use super::Edits;

/// How many rows are held as values at a time while they are written.
const CHUNK_ROWS: usize = 16_384;

/// The changes to each table. Those that refer to others come after them.
#[derive(Default, Serialize, Deserialize)]
pub struct Changes(pub(super) Vec<TableChanges>);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct TableChanges {
    /// Its name in the base.
    pub table: String,
    pub added: Vec<Field>,
    /// The added columns that the version has from an earlier return, with their ids.
    #[serde(skip)]
    pub shared: Vec<Column>,
    /// The names of the added columns to leave out.
    #[serde(skip)]
    pub forgotten: Vec<String>,
    #[serde(default)]
    pub widened: Vec<Field>,
    pub dropped: Vec<String>,
    /// The columns that have a default, and that the file lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<String>,
    pub deleted: Vec<Vec<Value>>,
    /// Keys that change, as they are once those of earlier tables have.
    pub moved: Vec<(Vec<Value>, Vec<Value>)>,
    pub rows: Vec<Change>,
}

/// A row to write.
#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    /// The key of the base's row that gives the other cells; none for a new row.
    pub origin: Option<Vec<Value>>,
    pub token: i64,
    /// Each with its index among the base's columns, followed by the added ones.
    pub cells: Vec<(usize, Value)>,
}

impl Changes {
    /// Whether they change nothing.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|table| {
            table.rows.len() + table.deleted.len() + table.added.len() + table.dropped.len() == 0
        })
    }

    /// Adds a row of nulls for each new row that has its id already, and whose token is not here.
    /// Another copy of the file has brought such a row, and starting from nulls, the cells of the
    /// two agree or else conflict.
    pub fn add_rows_of_other_copies(&mut self, edits: &Edits<'_>) {
        let table = &edits.table;
        let at =
            self.0.iter().position(|changes| changes.table == table.name).unwrap_or_else(|| {
                self.0.push(TableChanges::new(table));
                self.0.len() - 1
            });
        let sent = &mut self.0[at].rows;
        let tokens = HashSet::<i64>::from_iter(sent.iter().map(|row| row.token));
        for row in edits.rows().iter().filter(|row| !tokens.contains(&row.token)) {
            sent.extend(row.id.map(|id| Change {
                origin: None,
                token: row.token,
                cells: vec![(table.index_of(table.key[0]), id.into())],
            }));
        }
    }

    /// Makes each column that `taken` added to the version the same one on all sides of the merge.
    /// If the version has changed it since, it counts as being added now.
    pub(super) fn share_columns(&mut self, taken: &mut Self, base: &Schema, version: &Schema) {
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

    /// Lays the changes over their base. The rows that they write belong to `batch`, if there is one.
    pub(super) fn apply(&self, base: &Snapshot, batch: Option<BatchId>) -> Result<Workspace> {
        let mut workspace = Workspace::new(base.clone());
        let mut for_each_table =
            |step: &mut dyn FnMut(&TableChanges, &mut Workspace) -> Result<()>| {
                self.0.iter().try_for_each(|changes| {
                    step(changes, &mut workspace).map_err(|error| error.in_table(&changes.table))
                })
            };
        for_each_table(&mut TableChanges::prepare)?;
        for_each_table(&mut TableChanges::change_keys)?;
        for_each_table(&mut |changes, workspace| changes.write(workspace, batch))?;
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
        // A column that has had no value becomes text, unless the file says better.
        let becomes_text = |(index, column): &(usize, &Column)| {
            column.ty == Type::Empty
                && !self.widened.iter().any(|wider| wider.name == column.name)
                && is_filled(*index)
        };
        let text = |name: &str| Field { provisional: true, ..Field::new(name, Type::Text) };
        let filled = table.columns.iter().enumerate().filter(becomes_text);
        let widened =
            filled.map(|(_, column)| text(&column.name)).chain(self.widened.iter().cloned());
        let dropped = self.dropped.iter().cloned().map(Alteration::DropColumn);
        for alteration in widened.map(Alteration::Widen).chain(dropped) {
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
        workspace.delete_rows(&self.table, &MemoryRows::of_keys(&table, &self.deleted)?)
    }

    fn change_keys(&self, workspace: &mut Workspace) -> Result<()> {
        if self.moved.is_empty() { Ok(()) } else { workspace.change_keys(&self.table, &self.moved) }
    }

    fn write(&self, workspace: &mut Workspace, batch: Option<BatchId>) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let view = workspace.snapshot().table(&self.table)?;
        let table = view.table();
        let then = workspace.base().schema().table(&self.table)?.clone();
        let written = then.columns.iter().map(|column| &column.field).chain(&self.added);
        let place = |field: &Field| table.columns.iter().position(|it| it.name == field.name);
        let places = Vec::from_iter(written.map(place));
        let defaulted = Vec::from_iter((0..table.columns.len()).filter(|&place| {
            let column = &table.columns[place];
            has_variable_default(table, column) || self.absent.contains(&column.name)
        }));
        // The rows, by the columns that they leave to their defaults.
        let mut groups: BTreeMap<Vec<usize>, Vec<&Change>> = BTreeMap::new();
        for change in &self.rows {
            let is_left_out = |&place: &usize| {
                let mut cells = change.cells.iter().rev();
                let cell = cells.find(|(index, _)| places.get(*index) == Some(&Some(place)));
                change.origin.is_none() && cell.is_none_or(|(_, value)| *value == Value::Null)
            };
            let left_out = Vec::from_iter(defaulted.iter().copied().filter(is_left_out));
            groups.entry(left_out).or_default().push(change);
        }
        groups.into_iter().try_for_each(|(left_out, changes)| {
            let fields = without(table.fields(), &left_out);
            let rows =
                &WholeRows { view: &view, then: &then, places: &places, changes, left_out, fields };
            match batch {
                Some(batch) => workspace
                    .deliver(&self.table, (rows, &[]), (OnExisting::Replace, OnNew::Insert), batch)
                    .map(drop),
                None => workspace.write(&self.table, rows, Expect::Any),
            }
        })
    }
}

/// The rows that some changes come to. Each part is put together when it is read, so that the cells
/// which were not edited are never all in memory.
struct WholeRows<'a> {
    /// The table once keys have changed, so references that were not edited have followed their rows.
    view: &'a TableView,
    /// The table in the base.
    then: &'a Table,
    /// For each index of a [`Change`]'s cell, its column in `view`.
    places: &'a [Option<usize>],
    changes: Vec<&'a Change>,
    /// The columns of `view` that `fields` lacks.
    left_out: Vec<usize>,
    fields: Vec<Field>,
}

impl Rows for WholeRows<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.changes.len().div_ceil(CHUNK_ROWS)
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let rows = self.values(self.changes.chunks(CHUNK_ROWS).nth(part).unwrap_or_default())?;
        Ok(Box::new(MemoryRows::of(self.fields.clone(), &rows)?.batches.into_iter().map(Ok)))
    }

    fn estimated_rows(&self) -> u64 {
        self.changes.len() as u64
    }
}

impl WholeRows<'_> {
    fn values(&self, changes: &[&Change]) -> Result<Vec<Vec<Value>>> {
        let Self { view, then, places, .. } = *self;
        let now = view.table();
        let key_places = Vec::from_iter(then.key.iter().map(|&id| then.index_of(id)));
        let key_now = |change: &Change| {
            let edited = |index| change.cells.iter().find(|(other, _)| *other == index);
            let parts = key_places.iter().zip(change.origin.as_ref()?);
            Some(Vec::from_iter(
                parts.map(|(&index, old)| edited(index).map_or(old, |(_, new)| new).clone()),
            ))
        };
        let keys = Some(changes.iter().copied().filter_map(key_now).collect());
        let stored = view.scan(&Filter { keys, ..Filter::default() })?.values()?;
        let by_key = |row: Vec<Value>| (key_text(&now.key_of(&row)), row);
        let mut stored: HashMap<_, _> = stored.into_iter().map(by_key).collect();
        let whole = |change: &Change| {
            let mut row = match key_now(change).map(|key| key_text(&key)) {
                Some(key) => stored.remove(&key).ok_or_else(|| no_such_row(key))?,
                None => vec![Value::Null; now.columns.len()],
            };
            for (index, value) in &change.cells {
                if let Some(&Some(place)) = places.get(*index) {
                    row[place] = value.clone();
                }
            }
            Ok(without(row, &self.left_out))
        };
        changes.iter().copied().map(whole).collect()
    }
}

/// Whether a column's default is a formula, or depends on another column. No file can give such a
/// default to its new rows, so there a null stands for it.
fn has_variable_default(table: &Table, column: &Column) -> bool {
    let depends = |rule: &Constraint| {
        matches!(rule, Constraint::Depends { columns: [own, _], cases }
            if column.answers_to(*own) && cases.iter().any(|case| case.default.is_some()))
    };
    matches!(table.fill_of(column), Some(Fill::Default(it)) if constant_of(&it.text).is_none())
        || table.constraints.iter().any(depends)
}

/// The items that are not at these places, which are in order.
fn without<T>(mut items: Vec<T>, places: &[usize]) -> Vec<T> {
    places.iter().rev().for_each(|&place| drop(items.remove(place)));
    items
}

pub(super) fn no_such_row(key: String) -> Error {
    Error::refused("the row cannot be found, since its key was changed to fit the file")
        .at_key(key)
        .with_hint("undo this edit in the file, and make it in the database")
}
