//! Encoding rows on every core, and writing them in order.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use arrow::array::RecordBatch;
use geostrata_model::rows::in_order;
use geostrata_model::{Error, Position, Result};

use crate::Output;

/// An error, with the index of the row or byte at fault among those being looked at.
pub(crate) type Fault = (usize, Error);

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
    let encode_part = |part| {
        let (mut texts, mut rows) = (Vec::<String>::new(), 0);
        for batch in output.rows.read(part)? {
            let batch = batch?;
            let mut text = String::with_capacity(texts.last().map_or(0, |last| last.len() / 8 * 9));
            if let Err((row, error)) = encode(&batch, &mut text) {
                return Ok(Err((rows + row, output.name_row(error, &batch, row))));
            }
            rows += batch.num_rows();
            texts.extend((!text.is_empty()).then_some(text));
        }
        Ok(Ok((texts, rows)))
    };
    let mut total = 0;
    in_order(output.rows.parts(), encode_part, |encoded| {
        let (mut texts, rows) = encoded.map_err(|(row, error): Fault| match error.place().key {
            Some(_) => error,
            None => error.at(Position::Row(total + row as u64 + 1)),
        })?;
        if let (0, Some(first)) = (total, texts.first_mut()) {
            amend_first(first);
        }
        total += rows as u64;
        texts.iter().try_for_each(|text| file.write_all(text.as_bytes())).map_err(failed)
    })?;
    file.write_all(tail.as_bytes()).map_err(failed)?;
    Ok(total)
}
