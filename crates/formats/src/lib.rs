//! Readers and writers of files, as Arrow batches. Nothing here knows of versions.

mod archive;
mod csv;
mod format;
mod geojson;
mod gpkg;
mod layer;
pub mod package;
mod parquet;
pub mod spelling;
mod text;
mod xlsx;

pub use format::{Format, Output, open, write};
pub use gpkg::Editor;
pub use layer::{
    ForeignKey, Layer, LayerInfo, Loss, ReadOptions, Record, Redefinition, WriteOptions,
};
pub use spelling::DateOrder;
