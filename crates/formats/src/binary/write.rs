//! Encoding rows on every core.

use arrow::array::RecordBatch;
use geostrata_model::rows::in_order;
use geostrata_model::{Error, Position, Result, hint};

use crate::text::Fault;
use crate::{Loss, Output};

/// Refuses what a format cannot hold, unless the user accepts the `remedy`.
pub(crate) fn lose(loss: Loss, problem: impl std::fmt::Display, remedy: &str) -> Result<()> {
    match loss {
        Loss::Accept => Ok(()),
        Loss::Refuse => Err(Error::refused(problem.to_string())
            .with_hint(hint!("add " {accept_loss = true} " to {remedy}, or write a .gpkg"))),
    }
}

/// Hands what `encode` makes of each batch to `consume`, in order. Returns the number of rows.
pub(crate) fn encode_rows<T: Send>(
    output: &Output<'_>,
    encode: impl Fn(&RecordBatch) -> Result<T, Fault> + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<u64> {
    let encode_part = |part| {
        let (mut encoded, mut rows) = (Vec::new(), 0);
        for batch in output.rows.read(part)? {
            let batch = batch?;
            match encode(&batch) {
                Ok(done) => encoded.push(done),
                Err((row, error)) => {
                    return Ok(Err((rows + row, output.name_row(error, &batch, row))));
                }
            }
            rows += batch.num_rows();
        }
        Ok(Ok((encoded, rows)))
    };
    let mut total = 0;
    in_order(output.rows.parts(), encode_part, |part| {
        let (encoded, rows) = part.map_err(|(row, error): Fault| match error.place().key {
            Some(_) => error,
            None => error.at(Position::Row(total + row as u64 + 1)),
        })?;
        total += rows as u64;
        encoded.into_iter().try_for_each(&mut consume)
    })?;
    Ok(total)
}
