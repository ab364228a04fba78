//! What Shapefile and FlatGeobuf share: records that are found by offset in a mapped file.

mod read;
mod write;

use std::fs::File;
use std::path::Path;

use geostrata_model::{Error, Result};
use memmap2::Mmap;

pub(crate) use read::{Records, Table, batches};
pub(crate) use write::{encode_rows, lose};

pub(crate) fn map(path: &Path) -> Result<Mmap> {
    let failed = |cause| Error::io("read", path, cause);
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(Error::invalid("it is not a regular file")
            .in_file(path)
            .with_hint("name a file; a folder or a pipe cannot be read"));
    }
    let file = File::open(path).map_err(failed)?;
    #[expect(unsafe_code, reason = "sound while nobody rewrites the file that is being read")]
    unsafe { Mmap::map(&file) }.map_err(failed)
}

#[cold]
pub(crate) fn damaged(what: &str) -> Error {
    Error::invalid(format!("it is damaged or cut short: {what}")).with_hint("copy or save it again")
}

/// The `N` bytes at an offset.
#[inline]
pub(crate) fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Appends a count as WKB has it.
#[inline]
pub(crate) fn put_count(count: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(count as u32).to_le_bytes());
}
