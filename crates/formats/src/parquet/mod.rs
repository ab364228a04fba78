//! Parquet, with or without geometry. It reads GeoParquet 0.1 to 2.0 and writes 1.1.

mod read;
mod write;

pub(crate) use read::open;
pub(crate) use write::write;

/// The footer's key for GeoParquet's metadata.
const GEO_KEY: &str = "geo";

/// The footer's key for the [`Record`](crate::Record).
const RECORD_KEY: &str = "geostrata";

/// The members of a covering column, in order.
const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];
