//! Rows to and from Ed-Fi documents.

mod read;
mod write;

pub(crate) use read::Members;
pub(crate) use write::Writer;
