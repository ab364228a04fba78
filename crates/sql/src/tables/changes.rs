//! Differences and history as tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use geostrata_core::{Before, RowEvent, Snapshot, State, TableDiff};
use geostrata_model::convert::convert;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Error, Field, Result, Rows, Table, Type, Value};

use super::Catalog;
use super::editors::Change;
use super::source::{Parts, read};
use super::system::{id, moment, word};

/// What a history says of each change, before the row itself.
const ABOUT: [(&str, Type); 7] = [
    ("state", Type::Int64),
    ("moment", Type::Instant),
    ("version", Type::Text),
    ("kind", Type::Text),
    ("author", Type::Text),
    ("message", Type::Text),
    ("operation", Type::Text),
];

fn table_diff(from: &Snapshot, to: &Snapshot, table: &str) -> Result<TableDiff> {
    match <[TableDiff; 1]>::try_from(from.compare(to, Some(table))?.tables) {
        Ok([only]) => Ok(only),
        Err(_) => Err(Error::refused(
            "it was replaced by a table with another key, so their rows cannot be matched",
        )
        .in_table(table)),
    }
}

/// The rows that `strata diff --before --out` writes.
pub(super) fn diff(from: &Snapshot, to: &Snapshot, table: &str) -> Result<Parts> {
    if from.schema().find(table).is_none() {
        // A view's name has differences too, but no rows that differ.
        to.schema().table(table)?;
    }
    let diff = table_diff(from, to, table)?;
    let rows = diff.rows(Before::Include)?;
    let (fields, count, estimate) = (rows.fields().to_vec(), rows.parts(), rows.estimated_rows());
    let read = move |part, enough| read(&diff.rows(Before::Include)?, part, enough);
    Ok(Parts::new(fields, count, estimate, Arc::new(read)))
}

/// The table keeps its names. One of ours that it has too becomes `state_2` or the like.
fn history_fields(table: &Table) -> Vec<Field> {
    let own = table.fields();
    let about = ABOUT.map(|(name, ty)| Field::new(Field::free_name(name, own.iter()), ty));
    [&about[..], &own].concat()
}

/// Where a column is among those of the table at another state.
fn place(then: &Table, column: &Column) -> Option<usize> {
    then.counterpart(column).map(|found| then.index_of(found.id))
}

impl Catalog<'_> {
    fn about(&self, state: &State) -> Result<Vec<Value>> {
        let (version, State { author, message, .. }) = (self.version_name(state.version)?, state);
        let texts = [author.as_str().into(), message.as_str().into()];
        Ok([id(state.id), moment(state.moment), version, word(state.kind)]
            .into_iter()
            .chain(texts)
            .collect())
    }

    /// The changes to one row, oldest first, with the edits that posts brought.
    pub(super) fn row_history(&self, name: &str, key: &[Value]) -> Result<MemoryRows> {
        let (snapshot, name) = self.locate(name)?;
        let table = snapshot.schema().table(name)?;
        let row = |RowEvent { state, table: then, change }: RowEvent| {
            let values = change.new.or(change.old).unwrap_or_default();
            let cell = |column| place(&then, column).and_then(|index| values.get(index)).cloned();
            let cells = table.columns.iter().map(|column| cell(column).unwrap_or(Value::Null));
            let about = self.about(&state)?.into_iter().chain([change.operation.name().into()]);
            Ok(about.chain(cells).collect())
        };
        let events = self.sql.session.row_history(&snapshot, name, key)?.into_iter().rev();
        MemoryRows::of(history_fields(table), &events.map(row).collect::<Result<Vec<_>>>()?)
    }

    /// What each state that led here did to a table, oldest first, with the edits that posts brought.
    pub(super) fn table_history(&self, name: &str) -> Result<Parts> {
        let (snapshot, name) = self.locate(name)?;
        let table = snapshot.schema().table(name)?.clone();
        let (mut parts, mut estimate) = (Vec::new(), 0);
        for change in self.changes_to(&snapshot, &table)? {
            let count = change.diff.rows(Before::Omit)?.parts();
            estimate += change.diff.counts().total();
            let step = Arc::new(Step { about: self.about(&change.state)?, change });
            parts.extend((0..count).map(|part| (step.clone(), part)));
        }
        let (fields, count) = (history_fields(&table), parts.len());
        let read = move |index: usize, _| parts[index].0.read(&table, parts[index].1);
        Ok(Parts::new(fields, count, estimate, Arc::new(read)))
    }
}

/// What one state did.
struct Step {
    about: Vec<Value>,
    change: Change,
}

impl Step {
    /// A part of its rows, in the columns that `table` has now.
    fn read(&self, table: &Table, part: usize) -> Result<Vec<RecordBatch>> {
        let (rows, then) = (self.change.diff.rows(Before::Omit)?, self.change.diff.table());
        let schema = Field::arrow_schema(&history_fields(table));
        let arrange = |batch: RecordBatch| {
            let (first, mut arrays) =
                (UInt32Array::from(vec![0; batch.num_rows()]), Vec::<ArrayRef>::new());
            for (value, (_, ty)) in self.about.iter().zip(ABOUT) {
                let one = Value::array(std::slice::from_ref(value), ty)?;
                arrays.push(arrow::compute::take(&one, &first, None)?);
            }
            arrays.push(batch.column(then.columns.len()).clone());
            for column in &table.columns {
                arrays.push(match place(then, column) {
                    Some(index) => convert(batch.column(index), rows.fields()[index].ty, column.ty)
                        .map_err(|misfit| misfit.error.in_column(&column.name))?,
                    None => new_null_array(&column.ty.arrow(), batch.num_rows()),
                });
            }
            Ok(RecordBatch::try_new(schema.clone(), arrays)?)
        };
        // Rows are left out afterwards, so stopping at a limit could leave too few.
        let batches = read(&rows, part, usize::MAX)?.into_iter();
        batches.map(|batch| arrange(self.change.relevant(batch)?)).collect()
    }
}
