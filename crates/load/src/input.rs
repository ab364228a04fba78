//! A file's rows under a table's names and types, and the way back from a key to a row of the file.

use std::ops::ControlFlow;
use std::path::Path;

use arrow::array::{Array, RecordBatch};
use geostrata_core::key_text;
use geostrata_formats::Layer;
use geostrata_model::rows::Batches;
use geostrata_model::{Error, ErrorKind, Field, Position, Result, Rows, Table, Value, hint};

/// The columns taken from a layer: each one's index there, and what the table calls it.
#[derive(Clone)]
pub(crate) struct Input<'a> {
    pub layer: &'a dyn Layer,
    pub columns: Vec<(usize, Field)>,
}

/// The rows of an [`Input`].
pub(crate) struct InputRows<'a> {
    layer: &'a dyn Layer,
    rows: Box<dyn Rows + 'a>,
    fields: Vec<Field>,
}

impl<'a> Input<'a> {
    /// One of a layer's fields, as the layer has it.
    pub fn of_field(layer: &'a dyn Layer, index: usize) -> Self {
        Self { layer, columns: vec![(index, layer.info().fields[index].clone())] }
    }

    pub fn rows(&self) -> Result<InputRows<'a>> {
        let wanted: Vec<_> = self.columns.iter().map(|(index, field)| (*index, field.ty)).collect();
        let fields = self.columns.iter().map(|(_, field)| field.clone()).collect();
        Ok(InputRows { layer: self.layer, rows: self.layer.rows(&wanted)?, fields })
    }

    /// Only the table's key; none if the file lacks part of it.
    pub fn key(&self, table: &Table) -> Option<Self> {
        let taken =
            |name: &str| self.columns.iter().find(|(_, field)| field.is_named(name)).cloned();
        let columns =
            table.key_columns().iter().map(|column| taken(&column.name)).collect::<Option<_>>()?;
        Some(Self { layer: self.layer, columns })
    }

    /// Visits the batches in file order, each with the index of its first row, until told to stop.
    pub fn visit(
        &self,
        mut visit: impl FnMut(u64, &RecordBatch) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (rows, mut first) = (self.rows()?, 0);
        for part in 0..rows.parts() {
            for batch in rows.read(part)? {
                let batch = batch?;
                if visit(first, &batch)?.is_break() {
                    return Ok(());
                }
                first += batch.num_rows() as u64;
            }
        }
        Ok(())
    }

    /// Whether every value can be read as its column's type. An ambiguous one is an error.
    pub fn fits(&self) -> Result<bool> {
        match self.visit(|_, _| Ok(ControlFlow::Continue(()))) {
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// Whether any cell is not null.
    pub fn has_values(&self) -> Result<bool> {
        let mut found = false;
        self.visit(|_, batch| {
            found = batch.columns().iter().any(|array| array.null_count() < array.len());
            Ok(if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(found)
    }

    /// One row of a batch as values.
    pub fn values(&self, batch: &RecordBatch, row: usize) -> Vec<Value> {
        batch
            .columns()
            .iter()
            .zip(&self.columns)
            .map(|(array, (_, field))| Value::at(array, field.ty, row))
            .collect()
    }

    /// Where the first `most` rows that match stand in the file.
    fn find(&self, most: usize, matches: impl Fn(&RecordBatch, usize) -> bool) -> Vec<Position> {
        let mut found = Vec::new();
        // This only adds detail to an error, so a second failure is not worth reporting.
        let _ = self.visit(|first, batch| {
            found.extend(
                (0..batch.num_rows())
                    .filter(|&row| matches(batch, row))
                    .take(most)
                    .map(|row| first + row as u64),
            );
            Ok(if found.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        });
        found.into_iter().take(most).map(|row| self.layer.position(row)).collect()
    }

    /// Adds the file and its row to an error that the store could only give a key for.
    pub fn locate(&self, error: Error, table: &Table, path: &Path) -> Error {
        let place = error.place().clone();
        let ours = place.position.is_none()
            && place.table.as_ref().is_some_and(|name| table.is_named(name));
        let Some(keys) = self.key(table).filter(|_| ours) else { return error };
        let found = match &place.key {
            Some(key) => keys.find(2, |batch, row| key_text(&keys.values(batch, row)) == *key),
            None if error.kind() == ErrorKind::Constraint => {
                keys.find(1, |batch, row| batch.columns().iter().any(|array| array.is_null(row)))
            }
            None => Vec::new(),
        };
        match (&found[..], error.kind()) {
            (&[first, second], ErrorKind::DuplicateKey) => {
                let names: Vec<&str> =
                    keys.columns.iter().map(|(_, field)| field.name.as_str()).collect();
                let message = format!("the key is repeated, first seen in {first}");
                let error = Error::new(ErrorKind::DuplicateKey, message)
                    .in_file(path)
                    .in_table(&table.name)
                    .at(second)
                    .at_key(place.key.unwrap_or_default());
                error
                    .in_column(&names.join(","))
                    .with_hint(hint!("remove one of the rows, or name another key with " {key}))
            }
            (&[first, ..], _) => error.in_file(path).at(first),
            _ => error,
        }
    }
}

impl Rows for InputRows<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.rows.parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        self.rows.read(part)
    }

    fn estimated_rows(&self) -> u64 {
        self.rows.estimated_rows()
    }

    fn count(&self, part: usize) -> Result<usize> {
        // The cheapest column tells as well as all of them.
        let cost = |(_, field): &(usize, &Field)| {
            (field.ty.arrow().primitive_width().is_none(), field.geometry.is_some())
        };
        let cheapest = self.layer.info().fields.iter().enumerate().min_by_key(cost);
        let narrow =
            self.layer.rows(&Vec::from_iter(cheapest.map(|(index, field)| (index, field.ty))))?;
        if narrow.parts() == self.parts() { narrow.count(part) } else { self.rows.count(part) }
    }
}
