//! FlatGeobuf. `docs/formats/flatgeobuf.md` says what is read and written.

mod read;
mod shape;
mod write;

pub(crate) use read::open;
pub(crate) use write::write;

const MAGIC: &[u8; 8] = b"fgb\x03fgb\x00";

/// The member of the header's metadata that holds a [`Record`](crate::Record).
const RECORD_KEY: &str = "geostrata";
