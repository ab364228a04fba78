//! Readers and writers of files, as Arrow batches. Nothing here knows of versions.

#[cfg(feature = "csv")]
mod csv;
mod format;
#[cfg(feature = "geojson")]
mod geojson;
#[cfg(feature = "gpkg")]
mod gpkg;
mod layer;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(any(feature = "csv", feature = "geojson"))]
mod text;

pub use format::{Format, Output, open, write};
pub use layer::{ForeignKey, Layer, LayerInfo, Loss, ReadOptions, Record, WriteOptions};
