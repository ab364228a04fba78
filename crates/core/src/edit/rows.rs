//! Edits of single rows, gathered in memory so that many of them make one segment.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_null_array};
use geostrata_model::{
    Column, Error, ErrorKind, Fill, KeyKind, Result, StateId, Table, TableId, Value,
};

use crate::actor::forbidden;
use crate::fill::{give_defaults, global_ids};
use crate::key::{self, Key, Keys};
use crate::stage::duplicate;
use crate::store::segment::{Block, Fate, Writer, layout_of};
use crate::view::{Selection, cells};
use crate::{RowId, Seen, Snapshot, TableView};

/// Values by the names of their columns.
pub type Cells = Vec<(String, Value)>;

/// A row that exists.
#[derive(Clone, Debug, PartialEq)]
pub enum Which {
    /// The one with this key.
    Key(Vec<Value>),
    /// The one with this id.
    Id(RowId),
}

/// What to do to a row.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Add it. Columns left out have their default; a surrogate key left out is drawn.
    Insert(Cells),
    /// Add it, or if the key among the cells has a row, change those cells.
    Upsert(Cells),
    /// Change some cells. If they change its key, it keeps its id and references to it follow.
    Update(Which, Cells),
    /// Delete it.
    Delete(Which),
}

/// An edit of one row.
#[derive(Clone, Debug, PartialEq)]
pub struct RowEdit {
    /// The row's table.
    pub table: String,
    /// What to do.
    pub action: Action,
    /// The [stamp](crate::Page::stamps) that the row must still have.
    pub expect: Option<StateId>,
}

impl RowEdit {
    /// An edit that goes ahead whoever last wrote the row.
    pub fn new(table: &str, action: Action) -> Self {
        Self { table: table.to_owned(), action, expect: None }
    }
}

/// What became of an edited row.
#[derive(Clone, Debug, PartialEq)]
pub struct Edited {
    /// Its key now.
    pub key: Vec<Value>,
    /// Its id.
    pub id: RowId,
    /// Whether it was there before.
    pub existed: bool,
    /// Whether anything about it changed.
    pub changed: bool,
    /// Its stamp, once that is known.
    pub stamp: Option<StateId>,
}

/// The rows of one table that are waiting to be staged: their stored cells, or none if deleted.
struct Waiting {
    /// With the batch number, so that edited rows keep theirs.
    view: TableView,
    table: Arc<Table>,
    ids: crate::RowIds,
    rows: BTreeMap<Vec<u8>, Option<Vec<ArrayRef>>>,
}

/// Applies edits to a snapshot. An edit that fails leaves nothing behind.
pub(crate) struct RowEditor<'a> {
    pub work: &'a mut Snapshot,
    waiting: BTreeMap<TableId, Waiting>,
    /// Surrogate keys that have been reserved and not used.
    spare: BTreeMap<TableId, std::ops::Range<i64>>,
    /// How many edits are still to come, which is how many keys are worth reserving at once.
    pub coming: usize,
}

/// The row that an edit is about, before the edit.
pub(crate) struct Located {
    pub table: Arc<Table>,
    pub key: Keys,
}

impl<'a> RowEditor<'a> {
    pub fn new(work: &'a mut Snapshot) -> Self {
        Self { work, waiting: BTreeMap::new(), spare: BTreeMap::new(), coming: 0 }
    }

    fn open(&mut self, table: &Arc<Table>) -> Result<&mut Waiting> {
        if !self.waiting.contains_key(&table.id) {
            let (view, ids) = (self.work.view(table)?.whole(), self.work.row_ids(table)?);
            let waiting = Waiting { view, table: table.clone(), ids, rows: BTreeMap::new() };
            self.waiting.insert(table.id, waiting);
        }
        Ok(self.waiting.get_mut(&table.id).expect("it has just been put there"))
    }

    pub fn table(&self, name: &str) -> Result<Arc<Table>> {
        self.work.schema.table(name).cloned()
    }

    /// Finds the key that an edit is about, or draws one.
    pub fn locate(&mut self, edit: &RowEdit) -> Result<Located> {
        let table = self.table(&edit.table)?;
        let values = match &edit.action {
            Action::Insert(cells) | Action::Upsert(cells) => {
                let given = |column: &Column| {
                    let cell = cells.iter().rfind(|(name, _)| column.is_named(name));
                    match cell.map_or(Value::Null, |(_, value)| value.clone()) {
                        Value::Null if table.fill_of(column) == Some(&Fill::GlobalId) => {
                            Value::at(&global_ids(&self.work.store, 1), column.ty, 0)
                        }
                        value => value,
                    }
                };
                let values: Vec<Value> = table.key_columns().into_iter().map(given).collect();
                if table.key_kind == KeyKind::Surrogate && values == [Value::Null] {
                    vec![Value::Integer(self.draw(&table)?)]
                } else {
                    values
                }
            }
            Action::Update(Which::Key(key), _) | Action::Delete(Which::Key(key)) => key.clone(),
            Action::Update(Which::Id(id), _) | Action::Delete(Which::Id(id)) => {
                let Waiting { view, ids, .. } = self.open(&table)?;
                ids.find(view, *id)?.ok_or_else(|| no_row(&table))?
            }
        };
        Ok(Located { key: Keys::of_values(&table, &values)?, table })
    }

    fn draw(&mut self, table: &Arc<Table>) -> Result<i64> {
        // An earlier edit may have chosen a key that was reserved here.
        while let Some(key) = self.spare.get_mut(&table.id).and_then(Iterator::next) {
            let Waiting { view, rows, .. } = self.open(table)?;
            if !rows.contains_key(&Key::of_integer(key)[..]) && !view.has_key(key)? {
                return Ok(key);
            }
        }
        let (store, count) = (self.work.store.clone(), self.coming + 1);
        let Waiting { view, rows, .. } = self.open(table)?;
        let first = view.reserve_keys(&store, rows.keys().map(|key| Key(key).integer()), count)?;
        self.spare.insert(table.id, first + 1..first + count as i64);
        Ok(first)
    }

    /// Applies an edit for someone who may change the rows that are `seen`.
    pub fn apply(&mut self, edit: &RowEdit, at: Located, seen: Seen) -> Result<Edited> {
        let Located { table, key } = at;
        if matches!(seen, Seen::Nothing) {
            return Err(forbidden("you may not change this table").in_table(&table.name));
        }
        if self.open(&table)?.rows.contains_key(&key.bytes) {
            self.flush()?;
        }
        let store = self.work.store.clone();
        let waiting = self.open(&table)?;
        let (row, stamp) = waiting.current(edit, key, seen)?;
        let (existed, old_key) = (row.picks[0].is_some(), row.keys.clone());
        let id = waiting.ids.of_key(old_key.get(0));
        let done = |key: &Keys, changed: bool| {
            let (key, stamp) = (key.values(&table)?.remove(0), stamp.filter(|_| !changed));
            Ok::<_, Error>(Edited { key, id, existed, changed, stamp })
        };
        let (cells, moves) = match &edit.action {
            Action::Delete(_) => {
                waiting.rows.insert(old_key.bytes.clone(), None);
                return done(&old_key, true);
            }
            Action::Update(_, cells) => (cells, true),
            Action::Insert(cells) | Action::Upsert(cells) => (cells, false),
        };
        let (mut stored, differs, new_key) = waiting.edited(&row, cells, moves)?;
        if !existed {
            let mut block = Block { keys: old_key.clone(), columns: stored, ..Block::default() };
            let is_given = |column: &Column| cells.iter().any(|(name, _)| column.is_named(name));
            give_defaults(&store, &waiting.view.table, &mut block, &row.picks, is_given)?;
            stored = block.columns;
        }
        if new_key == old_key {
            if differs || !existed {
                waiting.rows.insert(old_key.bytes.clone(), Some(stored));
            }
            return done(&old_key, differs || !existed);
        }
        // On a copy, so that a failure halfway leaves nothing behind.
        self.flush()?;
        let mut work = self.work.clone();
        let mut moved = RowEditor::new(&mut work);
        moved.open(&table)?.rows.insert(old_key.bytes.clone(), Some(stored));
        moved.flush()?;
        work.move_rows(&table, &old_key, &new_key)?;
        *self.work = work;
        done(&new_key, true)
    }

    /// Stages what is waiting. If that fails it goes on waiting, so that no edit which has been
    /// applied is dropped unnoticed.
    pub fn flush(&mut self) -> Result<()> {
        for Waiting { view, table, rows, .. } in self.waiting.values() {
            if rows.is_empty() {
                continue;
            }
            let layout = layout_of(&view.table);
            let column = |(index, (_, ty)): (usize, &(_, geostrata_model::Type))| {
                let null = new_null_array(&ty.arrow(), 1);
                let cells = rows.values().map(|row| row.as_ref().map_or(&null, |row| &row[index]));
                arrow::compute::concat(&cells.map(|cell| &**cell).collect::<Vec<&dyn Array>>())
            };
            let mut writer = Writer::new(&self.work.store, &layout, Fate::Kept);
            writer.push(&Block {
                keys: rows.keys().map(|key| Key(key)).collect(),
                columns: layout.columns.iter().enumerate().map(column).collect::<Result<_, _>>()?,
                tombstones: rows.values().map(Option::is_none).collect(),
                states: Vec::new(),
            })?;
            let run = writer.finish()?;
            self.work.stage(table, run)?;
        }
        self.waiting.clear();
        Ok(())
    }
}

pub(crate) fn no_row(table: &Table) -> Error {
    Error::not_found("there is no such row").in_table(&table.name)
}

impl Waiting {
    /// The row that has a key and its stamp, if the edit may go ahead on it.
    fn current(
        &self,
        edit: &RowEdit,
        key: Keys,
        seen: Seen,
    ) -> Result<(Selection, Option<StateId>)> {
        let (view, table) = (&self.view, &self.table);
        let row = view.lookup(key)?;
        let (pick, key) = (row.picks[0], row.keys.get(0));
        let hidden = pick.is_some()
            && !seen.is_everything()
            && !view.clone().seen(seen).find(&row.keys)?[0].is_some();
        let placed = |error: Error| error.in_table(&table.name).at_key(key::show(table, key));
        match edit.action {
            Action::Insert(_) if pick.is_some() => return Err(duplicate(table, key)),
            Action::Upsert(_) if hidden => {
                return Err(placed(forbidden("the row with this key is not yours")));
            }
            Action::Update(ref which, _) | Action::Delete(ref which)
                if hidden || !pick.is_some() =>
            {
                // An id does not tell its key, so the answer must not either.
                let by_key = matches!(which, Which::Key(_));
                return Err(if by_key { placed(no_row(table)) } else { no_row(table) });
            }
            _ => {}
        }
        // A staged row has no state yet.
        let committed = pick.is_some() && view.sources[pick.source as usize].rank >= 0;
        let stamp = committed.then(|| view.segment(pick).state(pick.row as usize)).transpose()?;
        if edit.expect.is_some() && edit.expect != stamp {
            let error = Error::new(ErrorKind::Stale, "the row has changed since it was read");
            return Err(placed(error).with_hint("read it again, and repeat the edit"));
        }
        Ok((row, stamp))
    }

    /// A row's stored cells with some replaced, whether any differs, and its key. Unless it
    /// `moves`, the cells of the key are passed over.
    fn edited(
        &self,
        row: &Selection,
        cells: &Cells,
        moves: bool,
    ) -> Result<(Vec<ArrayRef>, bool, Keys)> {
        let (view, table) = (&self.view, &self.table);
        let columns: Vec<&Column> = view.table.value_columns().collect();
        // Once a cell differs, the others that are replaced need not be read.
        let reader = view.reader(&row.picks)?;
        let or_stored = |given: Option<ArrayRef>, column: &Column| {
            given.map_or_else(|| reader.cells(column, column.ty), Ok)
        };
        let (mut given, mut differs, mut key) = (vec![None; columns.len()], false, None);
        let mut maintained = None;
        for (name, value) in cells {
            let column = table.column(name)?;
            if let Some(place) = table.key.iter().position(|&id| id == column.id) {
                if moves {
                    if key.is_none() {
                        key = row.keys.values(table)?.pop();
                    }
                    key.iter_mut().for_each(|key| key[place] = value.clone());
                }
                continue;
            }
            let array = Value::array(std::slice::from_ref(value), column.ty).map_err(|error| {
                let key = key::show(table, row.keys.get(0));
                error.in_table(&table.name).at_key(key).in_column(&column.name)
            })?;
            let place = columns.iter().take_while(|other| other.id != column.id).count();
            let old = given[place].replace(array.clone());
            if !differs
                && cells::distinct(&or_stored(old, columns[place])?, &array, column.ty)?.value(0)
            {
                match table.maintains(column) {
                    true => maintained = Some(column),
                    false => differs = true,
                }
            }
        }
        let stored = given.into_iter().zip(columns).map(|(cell, column)| or_stored(cell, column));
        let stored = stored.collect::<Result<_>>()?;
        let key = key.map_or_else(|| Ok(row.keys.clone()), |key| Keys::of_values(table, &key))?;
        // Beside a real edit, such a cell is what a form has read and sends back with the rest.
        if let Some(column) =
            maintained.filter(|_| !differs && key == row.keys && row.picks[0].is_some())
        {
            return Err(table.not_writable(column));
        }
        Ok((stored, differs, key))
    }
}
