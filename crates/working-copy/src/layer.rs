//! A table of the file, matched to its table in the base. Both sides work it out in the same way.

use std::sync::Arc;

use geostrata_load::returning::{Columns, Lacking};
use geostrata_model::{Column, Error, Field, Result, Table, Type, Value};

use crate::messages::LayerForm;

pub(crate) struct Layer {
    /// What the journal knows it by.
    pub number: usize,
    pub name: String,
    pub table: Arc<Table>,
    /// What the file has of each of the table's columns, under the file's name for it, and what it has besides.
    pub columns: Columns,
    /// The file's names for the rowid, and for the key's columns.
    pub rowid: String,
    pub key: Vec<String>,
}

/// Columns of 64-bit integers with these names.
pub(crate) fn integers(names: &[&str]) -> Vec<Field> {
    names.iter().map(|name| Field::new(*name, Type::Int64)).collect()
}

/// The columns of the marks of a journal's events.
pub(crate) fn mark_fields() -> Vec<Field> {
    integers(&["number", "token"])
}

impl Layer {
    pub fn new(form: &LayerForm, name: &str, table: Arc<Table>, lacking: Lacking) -> Result<Self> {
        let LayerForm { number, rowid, mut fields } = form.clone();
        fields.retain(|field| field.name != rowid || table.column(&rowid).is_ok());
        let mut columns = Columns::of(&table, fields, |_| true, lacking)?;
        for (column, field) in table.columns.iter().zip(&mut columns.in_file) {
            let Some(field) = field else { continue };
            require_same_crs(column, field)?;
            // A column that has had no value is text in the file.
            let ty = if column.ty == Type::Empty { Type::Text } else { column.ty };
            *field = Field { name: field.name.clone(), ty, ..column.field.clone() };
        }
        let key = table.key.iter().flat_map(|&id| &columns.in_file[table.index_of(id)]);
        let key = key.map(|field| field.name.clone()).collect();
        Ok(Self { number, name: name.to_owned(), table, columns, rowid, key })
    }

    /// The columns to read: those of the table that the file has, and then the added ones.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.in_file.iter().flatten().chain(&self.columns.added).cloned().collect()
    }

    /// The same, and then the rowid.
    pub fn fields_and_rowid(&self) -> Vec<Field> {
        [self.fields(), integers(&["rowid"])].concat()
    }

    /// The columns of the table's key.
    pub fn key_fields(&self) -> Vec<Field> {
        self.table.key_columns().iter().map(|column| column.field.clone()).collect()
    }

    /// The columns of a row's lineage: its rowid, the token of its first event, and the key that it
    /// had then, which is null if it was inserted.
    pub fn lineage_fields(&self) -> Vec<Field> {
        [integers(&["rowid", "token"]), self.key_fields()].concat()
    }

    /// Whether it has exactly the table's columns.
    pub fn has_same_columns(&self) -> bool {
        self.columns.added.is_empty() && !self.columns.in_file.contains(&None)
    }

    /// A row of the table, with null for each column that the file lacks.
    pub fn as_in_file(&self, mut row: Vec<Value>) -> Vec<Value> {
        let lacking =
            row.iter_mut().zip(&self.columns.in_file).filter(|(_, field)| field.is_none());
        lacking.for_each(|(cell, _)| *cell = Value::Null);
        row
    }
}

fn require_same_crs(column: &Column, field: &Field) -> Result<()> {
    match column.crs().zip(field.crs()) {
        Some((ours, theirs)) if !ours.is_equivalent(theirs) => {
            Err(Error::invalid(format!("the file is in {theirs}, and the table is in {ours}"))
                .in_column(&column.name)
                .with_hint(format!("reproject the layer to {ours}")))
        }
        _ => Ok(()),
    }
}
