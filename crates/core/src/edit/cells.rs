//! Changing one row at a time.

use std::sync::Arc;

use geostrata_model::{Result, Table, Type, Value};

use super::Workspace;
use super::rows::{Action, Cells, RowEdit, RowEditor, Which, no_row};
use crate::key::Keys;
use crate::store::segment::{Block, Fate, Writer, layout_of};
use crate::view::BATCH_ID;
use crate::{Seen, Snapshot, TableView, key_text};

impl Snapshot {
    /// Stages one whole row under a key that some state has, or with no row a tombstone. The row
    /// takes the batch number that it has in `origin`.
    pub(crate) fn put_row(
        &mut self,
        table: &Arc<Table>,
        key: Keys,
        row: Option<&[Value]>,
        origin: &TableView,
    ) -> Result<()> {
        let Some(row) = row else { return self.stage_tombstones(table, &[key]) };
        let cells =
            table.columns.iter().zip(row).filter(|(column, _)| !table.key.contains(&column.id));
        let columns = cells.map(|(column, value)| {
            let array = Value::array(std::slice::from_ref(value), column.ty);
            array.map_err(|error| {
                error
                    .in_table(&table.name)
                    .at_key(crate::key::show(table, key.get(0)))
                    .in_column(&column.name)
            })
        });
        let (mut columns, mut layout) = (columns.collect::<Result<Vec<_>>>()?, layout_of(table));
        if origin.has_batches() {
            layout.push((BATCH_ID, Type::Int64));
            columns
                .push(origin.reader(&origin.find(&key)?)?.plan().gather((BATCH_ID, Type::Int64))?);
        }
        let mut writer = Writer::new(&self.store, &layout, Fate::Current);
        writer.push(&Block { keys: key, columns, ..Block::default() })?;
        let run = writer.finish()?;
        self.stage_copies(table, run)
    }
}

impl TableView {
    /// Copies one of its rows into `row`, a row of `table`, in the columns that both have.
    pub(crate) fn overlay(&self, values: Vec<Value>, table: &Table, row: &mut [Value]) {
        for (column, value) in self.table.columns.iter().zip(values) {
            if let Some(index) = table.columns.iter().position(|other| other.is(column)) {
                row[index] = value;
            }
        }
    }

    fn require(&self, key: &[Value]) -> Result<Vec<Value>> {
        self.get(key)?.ok_or_else(|| no_row(&self.table).at_key(key_text(key)))
    }
}

fn owned(cells: &[(&str, Value)]) -> Cells {
    cells.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect()
}

impl Workspace {
    fn apply(&mut self, table: &str, action: Action) -> Result<Vec<Value>> {
        let edit = RowEdit::new(table, action);
        self.atomically(|workspace| {
            let mut editor = RowEditor::new(&mut workspace.work);
            let at = editor.locate(&edit)?;
            let edited = editor.apply(&edit, at, Seen::Rows(Vec::new()))?;
            editor.flush().map(|()| edited.key)
        })
    }

    /// Adds a row, and returns its key. Columns left out have their default; a surrogate key left out is drawn.
    pub fn insert(&mut self, table: &str, cells: &[(&str, Value)]) -> Result<Vec<Value>> {
        self.apply(table, Action::Insert(owned(cells)))
    }

    /// Changes some cells of a row. If they change its key, references to it follow.
    pub fn update(&mut self, table: &str, key: &[Value], cells: &[(&str, Value)]) -> Result<()> {
        self.apply(table, Action::Update(Which::Key(key.to_vec()), owned(cells))).map(drop)
    }

    /// Gives rows new keys all at once, so that two may swap. References to them follow.
    pub fn change_keys(&mut self, table: &str, moves: &[(Vec<Value>, Vec<Value>)]) -> Result<()> {
        let view = self.work.table(table)?;
        let encode = |(old, new): &(Vec<Value>, Vec<Value>)| {
            view.require(old)?;
            Ok((Keys::of_values(view.table(), old)?, Keys::of_values(view.table(), new)?))
        };
        let mut moves = moves.iter().map(encode).collect::<Result<Vec<_>>>()?;
        moves.sort_by(|a, b| a.0.bytes.cmp(&b.0.bytes));
        let old: Keys = moves.iter().map(|(old, _)| old.get(0)).collect();
        let new: Keys = moves.iter().map(|(_, new)| new.get(0)).collect();
        self.atomically(|workspace| workspace.work.move_rows(view.table(), &old, &new))
    }

    /// Deletes a row.
    pub fn delete(&mut self, table: &str, key: &[Value]) -> Result<()> {
        self.apply(table, Action::Delete(Which::Key(key.to_vec()))).map(drop)
    }
}
