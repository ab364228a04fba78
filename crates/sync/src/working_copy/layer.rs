//! A table of the file, matched to its table in the base.

use std::sync::Arc;

use arrow::array::Array;
use geostrata_core::{Likeness, Snapshot};
use geostrata_formats::{Editor, Record, Writing};
use geostrata_load::returning::{Columns, Lacking, confirm_deletes};
use geostrata_load::{Guard, Progress};
use geostrata_model::{Column, Error, Extent, Field, Origin, Result, Table, Token, Type, Value};

use super::journal;

pub(super) struct Layer {
    /// What the journal knows it by.
    pub number: usize,
    pub name: String,
    pub table: Arc<Table>,
    /// The extent that its rows were chosen by.
    pub extent: Option<Extent>,
    /// What the file has of each of the table's columns, under the file's name for it, and what it has besides.
    pub columns: Columns,
    /// The file's names for the rowid, and for the key's columns.
    pub rowid: String,
    pub key: Vec<String>,
}

/// What a GeoPackage notes of a table, so that it can be imported too.
pub(super) fn record(
    at: &Snapshot,
    table: &Table,
    (extent, export): (Option<Extent>, Option<Token>),
) -> Result<Record> {
    Ok(Record {
        origin: Some(Origin { extent, export, ..at.origin(table)? }),
        writing: Some(Writing { extension: "gpkg".to_owned(), ..Writing::default() }),
        ..Record::new(&table.name, table.fields(), table.key_names(), table.key_kind)
    })
}

/// The part of an extent that applies to a table.
pub(super) fn window(table: &Table, extent: Option<Extent>) -> Option<Extent> {
    extent.filter(|_| table.geometry().is_some())
}

impl Layer {
    pub fn new(
        editor: &Editor,
        (number, name): (usize, &str),
        table: &Arc<Table>,
        extent: Option<Extent>,
        guard: Guard,
    ) -> Result<Self> {
        let extent = window(table, extent);
        let rowid = editor.rowid_name(name)?;
        let mut fields = editor.fields(name)?;
        fields.retain(|field| field.name != rowid || table.column(&rowid).is_ok());
        let mut columns =
            Columns::of(table, fields, |_| true, Lacking::under(guard, extent.is_none()))?;
        for (column, field) in table.columns.iter().zip(&mut columns.in_file) {
            let Some(field) = field else { continue };
            require_same_crs(column, field)?;
            // A column that has had no value is text in the file.
            let ty = if column.ty == Type::Empty { Type::Text } else { column.ty };
            *field = Field { name: field.name.clone(), ty, ..column.field.clone() };
        }
        let key = table.key.iter().flat_map(|&id| &columns.in_file[table.index_of(id)]);
        let key = key.map(|field| field.name.clone()).collect();
        Ok(Self {
            number,
            name: name.to_owned(),
            table: table.clone(),
            extent,
            columns,
            rowid,
            key,
        })
    }

    /// The columns to read: those of the table that the file has, and then the added ones.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.in_file.iter().flatten().chain(&self.columns.added).cloned().collect()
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

    /// Compares every row with the base, and enters those that differ in the journal.
    pub fn compare_all(
        &self,
        editor: &Editor,
        base: &Snapshot,
        guard: Guard,
        progress: &dyn Progress,
    ) -> Result<()> {
        let view = base.table(&self.table.name)?;
        let pairs = self.table.columns.iter().zip(&self.columns.in_file);
        let as_read = |(column, field): (&Column, &Option<Field>)| {
            Some(Column { field: field.clone()?, ..column.clone() })
        };
        let compared = Vec::from_iter(pairs.filter_map(as_read));
        let comparison = view.comparison(&compared, self.extent);
        let mut differing = Vec::new();
        progress.start(&self.name, super::refresh::estimated_rows(&view, self.extent)?);
        let misfits = editor.read(&self.name, &self.fields(), "1", |rowids, batch| {
            let (likeness, _) = comparison.compare(&batch)?;
            let added = &batch.columns()[compared.len()..];
            for (row, &rowid) in rowids.iter().enumerate() {
                let has_more = added.iter().any(|array| array.is_valid(row));
                differing.extend((has_more || likeness[row] != Likeness::Same).then_some(rowid));
            }
            progress.advance(rowids.len() as u64);
            Ok(())
        })?;
        // They are reported when their rows are read as edits.
        differing.extend(
            misfits.iter().filter_map(|error| Some(error.place().position?.number() as i64)),
        );
        differing.into_iter().try_for_each(|rowid| journal::note_row(editor, self, rowid))?;
        let (expected, missing) = comparison.missing()?;
        missing.iter().try_for_each(|key| journal::note_absence(editor, self, key))?;
        confirm_deletes(missing.len(), expected, guard)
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
