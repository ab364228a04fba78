//! A table of the file, matched to its table in the base.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use geostrata_core::{Filter, Likeness, Snapshot, key_text};
use geostrata_formats::{Editor, Record};
use geostrata_load::{Guard, Progress};
use geostrata_model::{Column, Error, Extent, Field, Result, Rows, Table, Type, Value};
use twox_hash::XxHash3_128;

use super::journal;

pub(super) struct Layer {
    /// What the journal knows it by.
    pub number: usize,
    pub name: String,
    pub table: Arc<Table>,
    /// The extent that its rows were chosen by.
    pub extent: Option<Extent>,
    /// What the file has of each of the table's columns, under the file's name for it.
    pub columns: Vec<Option<Field>>,
    /// The columns that the table lacks.
    pub added: Vec<Field>,
    /// The file's names for the rowid, and for the key's columns.
    pub rowid: String,
    pub key: Vec<String>,
}

/// What a GeoPackage notes of a table, so that it can be imported too.
pub(super) fn record(at: &Snapshot, table: &Table, extent: Option<Extent>) -> Result<Record> {
    let origin = Some(geostrata_model::Origin { extent, ..at.origin(table)? });
    Ok(Record {
        origin,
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
        let (mut added, rowid) = (editor.fields(name)?, editor.rowid_name(name)?);
        let mut columns = Vec::new();
        for column in &table.columns {
            // Tools each have their own name for the geometry.
            let is_geometry =
                |field: &Field| field.ty == Type::Geometry && table.geometry() == Some(column);
            let named = added.iter().position(|field| field.is_named(&column.name));
            let found = named.or_else(|| added.iter().position(is_geometry));
            let found = found.map(|index| added.remove(index));
            require_match(table, column, found.as_ref(), guard)
                .map_err(|error| error.in_column(&column.name))?;
            // A column that has had no value is text in the file.
            let ty = if column.ty == Type::Empty { Type::Text } else { column.ty };
            columns.push(found.map(|field| Field { name: field.name, ty, ..column.field.clone() }));
        }
        added.retain(|field| field.name != rowid);
        let key = table.key.iter().flat_map(|&id| &columns[table.index_of(id)]);
        let key = key.map(|field| field.name.clone()).collect();
        let (name, extent) = (name.to_owned(), window(table, extent));
        Ok(Self { number, name, table: table.clone(), extent, columns, added, rowid, key })
    }

    /// The columns to read: those of the table that the file has, and then the added ones.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().flatten().chain(&self.added).cloned().collect()
    }

    /// Compares every row with the base, and enters those that differ in the journal.
    pub fn compare_all(
        &self,
        editor: &Editor,
        base: &Snapshot,
        guard: Guard,
        progress: &dyn Progress,
    ) -> Result<()> {
        let (view, fields) = (base.table(&self.table.name)?, self.fields());
        let kept = self.table.columns.iter().zip(&self.columns).filter(|(_, ours)| ours.is_some());
        let (indices, compared): (Vec<usize>, Vec<Column>) = kept
            .map(|(column, _)| column.clone())
            .enumerate()
            .filter(|(_, column)| column.ty != Type::Empty)
            .unzip();
        let index = |name: &String| fields.iter().position(|field| field.name == *name);
        let key = Vec::from_iter(self.key.iter().filter_map(index));
        let names = self.table.key_names();
        let expected =
            view.scan(&Filter { columns: Some(names), extent: self.extent, ..Filter::default() })?;
        let digest = |keys: &RecordBatch, row| {
            XxHash3_128::oneshot(key_text(&Value::row(keys, expected.fields(), row)).as_bytes())
        };
        let (mut present, mut differing) = (HashSet::new(), Vec::new());
        progress.start(&self.name, expected.estimated_rows());
        editor.read(&self.name, &fields, "1", |rowids, batch| {
            let likeness = view.compare(&compared, self.extent, &batch.project(&indices)?)?;
            let unknown =
                Vec::from_iter((0..fields.len()).filter(|index| !indices.contains(index)));
            let keys = batch.project(&key)?;
            for (row, &rowid) in rowids.iter().enumerate() {
                present.insert(digest(&keys, row));
                let has_more = unknown.iter().any(|&index| batch.column(index).is_valid(row));
                differing.extend((has_more || likeness[row] != Likeness::Same).then_some(rowid));
            }
            progress.advance(rowids.len() as u64);
            Ok(())
        })?;
        differing.into_iter().try_for_each(|rowid| journal::note_row(editor, self, rowid))?;
        let (mut existing, mut missing) = (0, 0);
        for part in 0..expected.parts() {
            for keys in expected.read(part)? {
                let keys = keys?;
                existing += keys.num_rows();
                for row in
                    (0..keys.num_rows()).filter(|&row| !present.contains(&digest(&keys, row)))
                {
                    missing += 1;
                    journal::note_absence(
                        editor,
                        self,
                        &Value::row(&keys, expected.fields(), row),
                    )?;
                }
            }
        }
        if missing > 1 && missing * 2 > existing && guard == Guard::Stop {
            return Err(Error::refused(format!(
                "the file would delete {missing} of {existing} rows"
            ))
            .with_hint("if that is meant, add --force"));
        }
        Ok(())
    }
}

fn require_match(
    table: &Table,
    column: &Column,
    found: Option<&Field>,
    guard: Guard,
) -> Result<()> {
    let Some(found) = found else {
        if table.key.contains(&column.id) {
            return Err(Error::invalid("it is part of the key, and the file has no such column")
                .with_hint("if it was renamed in the file, rename it back"));
        }
        return (guard == Guard::Confirmed).then_some(()).ok_or_else(|| {
            Error::refused("the file lacks the column, which would be dropped").with_hint(
                "if that is meant, add --force; if it was renamed, rename it back, check in, \
                and use `strata table alter --rename-column`",
            )
        });
    };
    match column.crs().zip(found.crs()) {
        Some((ours, theirs)) if !ours.is_equivalent(theirs) => {
            Err(Error::invalid(format!("the file is in {theirs}, and the table is in {ours}"))
                .with_hint(format!("reproject the layer to {ours}")))
        }
        _ => Ok(()),
    }
}
