//! Writing rows as text.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use geostrata_model::{Error, Result};

use super::Fault;
use crate::Output;
use crate::binary::encode_rows;

/// Writes `head`, each batch as `encode` appends it, and `tail`; returns the number of rows.
/// `amend_first` may change the text that starts with the first row.
pub(crate) fn write_rows(
    path: &Path,
    output: &Output<'_>,
    [head, tail]: [&str; 2],
    amend_first: impl Fn(&mut String),
    encode: impl Fn(&RecordBatch, &mut String) -> Result<(), Fault> + Sync,
) -> Result<u64> {
    let failed = |cause| Error::io("write", path, cause);
    let mut file = File::options().write(true).open(path).map_err(failed)?;
    file.write_all(head.as_bytes()).map_err(failed)?;
    // A batch's text is about as long as that of the one before.
    let length = AtomicUsize::new(0);
    let text_of = |batch: &RecordBatch| {
        let mut text = String::with_capacity(length.load(Ordering::Relaxed) / 8 * 9);
        encode(batch, &mut text)?;
        length.store(text.len(), Ordering::Relaxed);
        Ok(text)
    };
    let mut is_first = true;
    let total = encode_rows(output, text_of, |mut text| {
        if !text.is_empty() && std::mem::take(&mut is_first) {
            amend_first(&mut text);
        }
        file.write_all(text.as_bytes()).map_err(failed)
    })?;
    file.write_all(tail.as_bytes()).map_err(failed)?;
    Ok(total)
}
