//! Readers and writers of files, as Arrow batches. Nothing here knows of versions.

mod archive;
mod binary;
mod copied;
mod csv;
mod dispatch;
mod doubt;
mod encoding;
mod flatgeobuf;
mod format;
mod framing;
mod geojson;
mod gpkg;
mod guard;
mod layer;
mod markup;
mod model;
mod ogr;
mod output;
pub mod package;
mod parquet;
mod qgis;
pub mod reproject;
mod shapefile;
pub mod sidecar;
pub mod spelling;
mod staging;
mod text;
mod travel;
mod unchanged;
mod xlsx;
mod zipped;

pub use csv::Formulas;
pub use dispatch::{open, write};
pub use doubt::Doubt;
pub use encoding::{Encoding, encoding_named};
pub use format::Format;
pub use framing::{CellRange, Framing};
pub use geojson::json;
pub use gpkg::{Editor, Trigger};
pub use guard::is_panic_caught;
pub use layer::{
    Fate, Layer, LayerInfo, Loss, ReadOptions, Record, Redefinition, WriteOptions, Writing,
    names_row_number,
};
pub use model::TableModel;
pub use output::Output;
pub use parquet::{
    ArrowLayer, RangedParquet, Ranges, Seal, arrow_array, arrow_field, write_sealed,
};
pub use qgis::QgisStyle;
pub use spelling::DateOrder;
pub use staging::{already_exists, write_bytes};
pub use text::UsualRows;
pub use travel::{Download, companions, require_no_parts};
pub use unchanged::Stamp;
