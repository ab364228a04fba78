//! Parquet, with or without geometry. It reads GeoParquet 0.1 to 2.0 and writes 1.1.

mod read;
mod write;

pub(crate) use read::open;
pub use read::{ArrowLayer, RangedParquet, Ranges, arrow_array, arrow_field};
pub(crate) use write::write;
pub use write::write_sealed;

/// What it takes to prove that any part of a file is as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Seal {
    /// The size of the file.
    pub bytes: u64,
    /// The number of bytes from the start of the footer to the end of the file.
    pub footer: u64,
    /// Their CRC-32. The footer has that of each column chunk.
    pub checksum: u32,
}

/// The bytes after the footer: its length, and the magic number.
const TAIL: u64 = 8;

/// The footer's keys, in a sealed file, for the chunks' checksums and for the writer's note.
const CHECKSUMS_KEY: &str = "geostrata:checksums";
const NOTE_KEY: &str = "geostrata:note";

/// The footer's key for GeoParquet's metadata.
const GEO_KEY: &str = "geo";

/// The footer's key for the [`Record`](crate::Record).
const RECORD_KEY: &str = "geostrata";

/// The members of a covering column, in order.
const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];
