//! Readers and writers of files, as Arrow batches. Nothing here knows of versions.

mod csv;
mod format;
mod geojson;
mod gpkg;
mod layer;
mod parquet;
mod text;

pub use format::{Format, Output, open, write};
pub use layer::{ForeignKey, Layer, LayerInfo, Loss, ReadOptions, Record, WriteOptions};
