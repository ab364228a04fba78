//! One data file, whose columns are asked for by name.

use std::path::PathBuf;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use geostrata_formats::{Loss, RangedParquet, Seal};
use geostrata_model::{Field, Result};

use crate::location::Location;
use crate::manifest::DataFile;

pub(crate) struct File {
    pub path: PathBuf,
    pub parquet: RangedParquet,
    drifts: Vec<f64>,
}

impl File {
    /// Opens a file of a manifest. Whatever is read from it is checked.
    pub fn listed(location: &Location, file: &DataFile) -> Result<Self> {
        Self::open(location, &file.name, file.seal.bytes, Some(file.seal), Loss::Refuse)
    }

    pub fn open(
        location: &Location,
        name: &str,
        size: u64,
        seal: Option<Seal>,
        loss: Loss,
    ) -> Result<Self> {
        let path = location.path(name);
        let parquet = RangedParquet::open(&path, location.ranges(name, size), seal, loss)?;
        // Another program may have kept the note while it regrouped the rows.
        let note = parquet.note().filter(|_| seal.is_some()).unwrap_or_default();
        let drifts = note.split(' ').map(|drift| drift.parse().unwrap_or(f64::INFINITY)).collect();
        Ok(Self { path, parquet, drifts })
    }

    pub fn groups(&self) -> usize {
        self.parquet.groups()
    }

    /// At most how far beyond a row of this group the row's previous state reached.
    pub fn drift(&self, group: usize) -> f64 {
        self.drifts.get(group).copied().unwrap_or(f64::INFINITY)
    }

    pub fn column(&self, name: &str) -> Option<(usize, &Field)> {
        self.parquet.info().fields.iter().enumerate().find(|(_, field)| field.is_named(name))
    }

    /// A row group in these names and types. A column that the file lacks is null.
    pub fn read(&self, group: usize, fields: &[Field]) -> Result<RecordBatch> {
        let found: Vec<_> =
            fields.iter().map(|field| Some((self.column(&field.name)?.0, field.ty))).collect();
        let batch =
            self.parquet.read(group, &found.iter().flatten().copied().collect::<Vec<_>>())?;
        let (rows, mut read) = (batch.num_rows(), batch.columns().iter().cloned());
        let array = |(found, field): (&Option<_>, &Field)| {
            found
                .and_then(|_| read.next())
                .unwrap_or_else(|| new_null_array(&field.ty.arrow(), rows))
        };
        let arrays: Vec<ArrayRef> = found.iter().zip(fields).map(array).collect();
        Field::batch(fields, arrays, rows)
    }
}
