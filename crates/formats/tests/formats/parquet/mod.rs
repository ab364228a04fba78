//! Parquet and GeoParquet, checked against files made and read with the Parquet crate alone.

mod read;
mod write;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use geostrata_formats::{LayerInfo, Loss, ReadOptions};
use geostrata_model::{Result, Type, Value};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use tempfile::TempDir;

use crate::support::parsed;

/// A file in a folder of its own.
struct Sample {
    path: PathBuf,
    _folder: TempDir,
}

impl Sample {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("sample.parquet"), _folder: folder }
    }

    /// A file from another writer, with this GeoParquet metadata unless it is null.
    fn foreign(columns: Vec<(&str, ArrayRef)>, geo: serde_json::Value) -> Self {
        let (sample, batch) = (Self::new(), RecordBatch::try_from_iter(columns).unwrap());
        let mut writer =
            ArrowWriter::try_new(File::create(&sample.path).unwrap(), batch.schema(), None)
                .unwrap();
        writer.write(&batch).unwrap();
        if !geo.is_null() {
            writer.append_key_value_metadata(KeyValue::new("geo".to_owned(), geo.to_string()));
        }
        writer.close().unwrap();
        sample
    }

    fn read(&self, loss: Loss) -> Result<(LayerInfo, RecordBatch)> {
        let layer =
            geostrata_formats::open(&self.path, &ReadOptions { loss, ..ReadOptions::default() })?
                .remove(0);
        let columns: Vec<_> =
            layer.info().fields.iter().map(|field| field.ty).enumerate().collect();
        Ok((layer.info().clone(), layer.rows(&columns)?.collect()?))
    }

    /// Each column as its name, its type and its values.
    fn show(&self, loss: Loss) -> Vec<String> {
        let (info, batch) = self.read(loss).unwrap();
        let columns = info.fields.iter().zip(batch.columns()).map(|(field, array)| {
            let cells = (0..array.len()).map(|row| Value::at(array, field.ty, row).to_string());
            format!("{} {}: {}", field.name, field.ty, cells.collect::<Vec<_>>().join("|"))
        });
        columns.collect()
    }
}

fn shared(array: impl arrow::array::Array + 'static) -> ArrayRef {
    Arc::new(array)
}
