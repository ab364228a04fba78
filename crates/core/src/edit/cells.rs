//! Changing one row at a time.

use std::sync::Arc;

use arrow::array::ArrayRef;
use geostrata_model::{Column, Result, Table, Type, Value};

use super::Workspace;
use super::rows::{Action, Cells, RowEdit, RowEditor, Which, no_row};
use crate::key::{Key, Keys};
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
        self.put_rows(table, &[(key.get(0), row)], origin)
    }

    /// Like [`put_row`](Self::put_row), for many rows in key order.
    pub(crate) fn put_rows(
        &mut self,
        table: &Arc<Table>,
        rows: &[(Key<'_>, Option<&[Value]>)],
        origin: &TableView,
    ) -> Result<()> {
        let deleted: Keys = rows.iter().filter(|(_, row)| row.is_none()).map(|it| it.0).collect();
        if !deleted.is_empty() {
            self.stage_tombstones(table, &[deleted])?;
        }
        let written = Vec::from_iter(rows.iter().filter_map(|&(key, row)| Some((key, row?))));
        if written.is_empty() {
            return Ok(());
        }
        let mut layout = layout_of(table);
        layout.columns.extend(origin.has_batches().then_some((BATCH_ID, Type::Int64)));
        let mut writer = Writer::new(&self.store, &layout, Fate::Kept);
        for batch in origin.batches(written.len()) {
            let rows = &written[batch];
            let keys: Keys = rows.iter().map(|(key, _)| *key).collect();
            let columns = table.value_columns().map(|column| array_of(table, column, rows));
            let mut columns = columns.collect::<Result<Vec<_>>>()?;
            if origin.has_batches() {
                let reader = origin.reader(&origin.find(&keys)?)?;
                columns.push(reader.plan().gather((BATCH_ID, Type::Int64))?);
            }
            writer.push(&Block { keys, columns, ..Block::default() })?;
        }
        let run = writer.finish()?;
        self.stage_copies(table, run)
    }
}

/// One column of some whole rows. An error names the row whose cell does not fit.
fn array_of(table: &Table, column: &Column, rows: &[(Key<'_>, &[Value])]) -> Result<ArrayRef> {
    let index = table.index_of(column.id);
    let cells = Vec::from_iter(rows.iter().map(|(_, row)| row[index].clone()));
    Value::array(&cells, column.ty).map_err(|error| {
        let misfit = rows.iter().find_map(|(key, row)| {
            let error = Value::array(&row[index..=index], column.ty).err()?;
            Some(error.at_key(crate::key::show(table, *key)))
        });
        misfit.unwrap_or(error).in_table(&table.name).in_column(&column.name)
    })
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
