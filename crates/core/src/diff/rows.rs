//! A table's differences as rows: Arrow batches for files, and values for people.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringArray, new_null_array};
use arrow::compute::kernels::zip::zip;
use geostrata_model::convert::convert_or_null;
use geostrata_model::rows::Batches;
use geostrata_model::{Column, Error, Field, Result, Rows, Type, Value};
use serde::Serialize;

use super::TableDiff;
use crate::key::Keys;
use crate::store::segment::Pick;
use crate::view::{Changed, KeySet, Pair};
use crate::{Filter, Scan, TableView};

/// The column that says what happened to a row, under the name that FME gives it.
pub const OPERATION_COLUMN: &str = "fme_db_operation";

/// What happened to a row.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    /// Its key is new.
    Insert,
    /// It has other values.
    Update,
    /// It is gone.
    Delete,
}

impl Operation {
    /// The word used in [`OPERATION_COLUMN`].
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }

    fn of(old: Pick, new: Pick) -> Self {
        match (old.is_some(), new.is_some()) {
            (false, _) => Self::Insert,
            (true, true) => Self::Update,
            (true, false) => Self::Delete,
        }
    }
}

/// Whether updated rows also carry their old values, in columns named `before_` and the column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Before {
    /// They do not.
    #[default]
    Omit,
    /// They do.
    Include,
}

/// One changed row. Values are in the order of the table's columns.
#[derive(Clone, Debug, PartialEq)]
pub struct RowChange {
    /// What happened to it.
    pub operation: Operation,
    /// Its key.
    pub key: Vec<Value>,
    /// Its old values, unless it was inserted.
    pub old: Option<Vec<Value>>,
    /// Its new values, unless it was deleted.
    pub new: Option<Vec<Value>>,
    /// For an update, the indices of the columns that differ.
    pub changed: Vec<usize>,
}

impl Pair<'_> {
    /// The changed rows as values.
    pub(crate) fn row_changes(self, changed: &Changed) -> Result<Vec<RowChange>> {
        let table = &self.new.table;
        let (old, new) = (self.old.reader(&changed.old)?, self.new.reader(&changed.new)?);
        let mut differs = Vec::new();
        for (index, column) in
            table.columns.iter().enumerate().filter(|(_, c)| !table.key.contains(&c.id))
        {
            differs.push((index, self.cells_differ(column, &old, &new)?));
        }
        let position = |now| self.then(now).map(|then| self.old.table.index_of(then.id));
        let positions: Vec<Option<usize>> = table.columns.iter().map(position).collect();
        let align = |row: Vec<Value>| {
            positions.iter().map(|at| at.map_or(Value::Null, |at| row[at].clone())).collect()
        };
        let rows = self
            .old
            .values(&changed.old_rows())?
            .into_iter()
            .zip(self.new.values(&changed.new_rows())?);
        let changes = changed.keys.values(table)?.into_iter().zip(rows).enumerate().map(
            |(row, (key, (old, new)))| {
                let operation = Operation::of(changed.old[row], changed.new[row]);
                let columns = differs
                    .iter()
                    .filter(|(_, differs)| operation == Operation::Update && differs.value(row));
                RowChange {
                    operation,
                    key,
                    old: old.map(align),
                    new,
                    changed: columns.map(|(index, _)| *index).collect(),
                }
            },
        );
        Ok(changes.collect())
    }
}

impl TableDiff {
    /// The first `limit` changed rows, in key order.
    pub fn row_changes(&self, limit: usize) -> Result<Vec<RowChange>> {
        self.row_changes_from(0, limit)
    }

    /// Up to `limit` changed rows, in key order, after the first `skip`.
    pub fn row_changes_from(&self, mut skip: usize, limit: usize) -> Result<Vec<RowChange>> {
        let mut rows = Vec::new();
        for changed in self.changed()? {
            let wanted: Vec<usize> = (skip..changed.len()).take(limit - rows.len()).collect();
            skip = skip.saturating_sub(changed.len());
            if !wanted.is_empty() {
                rows.extend(self.pair().row_changes(&changed.take(&wanted))?);
            }
        }
        Ok(rows)
    }

    /// Like [`row_changes_from`](Self::row_changes_from), among the rows of one operation.
    pub fn row_changes_of(
        &self,
        operation: Operation,
        mut skip: usize,
        limit: usize,
    ) -> Result<Vec<RowChange>> {
        let mut rows = Vec::new();
        for changed in self.changed()? {
            if rows.len() == limit {
                break;
            }
            let happened =
                |&at: &usize| Operation::of(changed.old[at], changed.new[at]) == operation;
            let all: Vec<usize> = (0..changed.len()).filter(happened).collect();
            let wanted = &all[skip.min(all.len())..];
            let wanted = &wanted[..wanted.len().min(limit - rows.len())];
            skip = skip.saturating_sub(all.len());
            if !wanted.is_empty() {
                rows.extend(self.pair().row_changes(&changed.take(wanted))?);
            }
        }
        Ok(rows)
    }

    /// The change to the row with this key, if it differs.
    pub fn row_change(&self, key: &[Value]) -> Result<Option<RowChange>> {
        let changed = self.pair().changed(Keys::of_values(self.table(), key)?)?;
        Ok(self.pair().row_changes(&changed)?.pop())
    }

    /// The rows that one operation happened to, before and after it.
    pub fn of_operation(&self, operation: Operation) -> Result<Affected> {
        let mut keys = KeySet::default();
        for changed in self.changed()? {
            let happened = |at: usize| Operation::of(changed.old[at], changed.new[at]) == operation;
            keys.add_keys(changed.filter(happened).keys, self.pair().larger().row_bytes());
        }
        Ok(Affected { old: self.old.clone(), new: self.new.clone(), keys: Arc::new(keys) })
    }

    /// The changed rows, each marked in [`OPERATION_COLUMN`]. Deleted rows have their last values.
    pub fn rows(&self, before: Before) -> Result<DiffRows<'_>> {
        let table = self.table();
        // Going back to a narrower type, the old values still have to fit.
        let widest = |now: &Column| {
            let ty = self
                .pair()
                .then(now)
                .map_or(now.ty, |then| then.ty.common(now.ty).unwrap_or(Type::Text));
            if ty == now.ty { now.field.clone() } else { Field::new(&now.name, ty) }
        };
        let mut fields: Vec<Field> = table.columns.iter().map(widest).collect();
        let mut extra = vec![Field::new(OPERATION_COLUMN, Type::Text)];
        if before == Before::Include {
            let old = |now| Field { name: format!("before_{}", widest(now).name), ..widest(now) };
            extra.extend(table.value_columns().map(old));
        }
        if let Some(taken) = extra.iter().find(|field| table.column(&field.name).is_ok()) {
            let error = Error::refused("the differences need this name for a column of their own");
            return Err(error
                .in_table(&table.name)
                .in_column(&taken.name)
                .with_hint("rename the table's column"));
        }
        fields.extend(extra);
        Ok(DiffRows { pair: self.pair(), changed: self.changed()?, fields, before })
    }
}

/// The rows of a difference that one operation happened to.
#[derive(Clone)]
pub struct Affected {
    old: TableView,
    new: TableView,
    keys: Arc<KeySet>,
}

impl Affected {
    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The whole table, before and after.
    pub fn views(&self) -> (&TableView, &TableView) {
        (&self.old, &self.new)
    }

    /// Those that pass `filter`, as they were.
    pub fn before(&self, filter: &Filter) -> Result<Scan> {
        self.old.scan_among(Some(self.keys.clone()), filter)
    }

    /// Those that pass `filter`, as they are.
    pub fn after(&self, filter: &Filter) -> Result<Scan> {
        self.new.scan_among(Some(self.keys.clone()), filter)
    }
}

/// A table's changed rows in key order.
pub struct DiffRows<'a> {
    pair: Pair<'a>,
    changed: &'a [Changed],
    fields: Vec<Field>,
    before: Before,
}

impl DiffRows<'_> {
    fn arrays(&self, changed: &Changed) -> Result<Vec<ArrayRef>> {
        let (Pair { old, new }, table) = (self.pair, &self.pair.new.table);
        let operations: Vec<Operation> =
            (0..changed.len()).map(|i| Operation::of(changed.old[i], changed.new[i])).collect();
        let old_rows = |wanted| {
            let pick = |(&pick, &operation)| if operation == wanted { pick } else { Pick::NONE };
            old.reader(&changed.old.iter().zip(&operations).map(pick).collect::<Vec<_>>())
        };
        let old_cells =
            |reader: &crate::view::Reader<'_>, now: &Column, ty: Type| match self.pair.then(now) {
                Some(then) => reader.cells(then, ty),
                None => Ok(new_null_array(&ty.arrow(), changed.len())),
            };
        let (deleted, current) = (old_rows(Operation::Delete)?, new.reader(&changed.new)?);
        let is_deleted: BooleanArray =
            operations.iter().map(|&operation| operation == Operation::Delete).collect();
        let (mut arrays, mut befores) = (Vec::new(), Vec::new());
        let updated =
            (self.before == Before::Include).then(|| old_rows(Operation::Update)).transpose()?;
        for (column, field) in table.columns.iter().zip(&self.fields) {
            let mut array =
                convert_or_null(&current.column(column, &changed.keys)?, column.ty, field.ty);
            if !table.key.contains(&column.id) {
                if is_deleted.true_count() > 0 {
                    array = zip(&is_deleted, &old_cells(&deleted, column, field.ty)?, &array)?;
                }
                befores.extend(
                    updated
                        .as_ref()
                        .map(|updated| old_cells(updated, column, field.ty))
                        .transpose()?,
                );
            }
            arrays.push(array);
        }
        arrays.push(Arc::new(StringArray::from_iter_values(
            operations.iter().map(|operation| operation.name()),
        )));
        arrays.extend(befores);
        Ok(arrays)
    }
}

impl Rows for DiffRows<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.changed.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let changed = &self.changed[part];
        Ok(Box::new(self.pair.larger().batches(changed.len()).map(|rows| {
            let batch = changed.take(&rows.collect::<Vec<_>>());
            Field::batch(&self.fields, self.arrays(&batch)?, batch.len())
        })))
    }

    fn estimated_rows(&self) -> u64 {
        self.changed.iter().map(|changed| changed.len() as u64).sum()
    }
}
