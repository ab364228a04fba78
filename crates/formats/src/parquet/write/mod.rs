//! Writing rows as GeoParquet 1.1, or as plain Parquet when they have no geometry.

mod geo;
mod group;
mod plan;

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom};
use std::path::Path;

use geostrata_model::convert::Misfit;
use geostrata_model::disk::start_writeback;
use geostrata_model::rows::in_order;
use geostrata_model::{Position, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;

use super::{CHECKSUMS_KEY, GEO_KEY, NOTE_KEY, RECORD_KEY, Seal};
use crate::{Fate, Loss, Output, WriteOptions};
use geo::Summary;
use group::{Encoded, Groups, MIN_ROWS, Prepared};
use plan::{Plan, failed};

/// How many small parts one core may join. It bounds memory when the estimate of rows is too low.
const MAX_PARTS_JOINED: u64 = 16;

pub(crate) fn write(path: &Path, output: &Output<'_>, options: &WriteOptions) -> Result<u64> {
    let file = File::options().write(true).open(path).map_err(|cause| failed(cause.into()))?;
    let (writer, rows) = write_rows(&file, output, (options.loss, options.fate), Grouping::BySize)?;
    writer.close().map_err(failed)?;
    Ok(rows)
}

/// Writes a file for reading by ranges into `file`, which is empty and open for reading too.
///
/// Each part of the rows, which must be one batch, becomes one row group. `note` is called once
/// they have all been read.
pub fn write_sealed(
    file: &File,
    output: &Output<'_>,
    loss: Loss,
    note: impl FnOnce() -> String,
) -> Result<Seal> {
    let (mut writer, _) = write_rows(file, output, (loss, Fate::Kept), Grouping::ByPart)?;
    let io = |cause: std::io::Error| failed(cause.into());
    writer.flush().map_err(io)?;
    let (body, mut bytes) = (writer.bytes_written() as u64, Vec::new());
    let mut checksum = |(start, length): (u64, u64)| {
        let mut file = file;
        bytes.resize(length as usize, 0);
        let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes));
        read.map(|()| crc32fast::hash(&bytes)).map_err(io)
    };
    let chunks = writer.flushed_row_groups().iter().flat_map(|group| group.columns());
    let checksums = chunks.map(|chunk| Ok(format!("{:08x}", checksum(chunk.byte_range())?)));
    let checksums = checksums.collect::<Result<String>>()?;
    writer.append_key_value_metadata(KeyValue::new(CHECKSUMS_KEY.to_owned(), checksums));
    writer.append_key_value_metadata(KeyValue::new(NOTE_KEY.to_owned(), note()));
    let mut end = file;
    end.seek(SeekFrom::End(0)).map_err(io)?;
    writer.close().map_err(failed)?;
    let bytes = end.stream_position().map_err(io)?;
    Ok(Seal { bytes, footer: bytes - body, checksum: checksum((body, bytes - body))? })
}

/// Where row groups end.
#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    BySize,
    ByPart,
}

/// Writes all but the footer, and counts the rows.
fn write_rows<'a>(
    file: &'a File,
    output: &Output<'_>,
    (loss, fate): (Loss, Fate),
    grouping: Grouping,
) -> Result<(SerializedFileWriter<BufWriter<&'a File>>, u64)> {
    let plan = Plan::new(output.rows.fields(), loss)?;
    let buffered = BufWriter::with_capacity(256 << 10, file);
    let mut writer = SerializedFileWriter::new(buffered, plan.stored.clone(), plan.properties(&[]))
        .map_err(failed)?;

    let parts = output.rows.parts();
    let joined = (MIN_ROWS as u64 * parts as u64).div_ceil(output.rows.estimated_rows().max(1));
    let most = if grouping == Grouping::ByPart { 1 } else { MAX_PARTS_JOINED };
    let joined = joined.clamp(1, most) as usize;
    let produce = |task: usize| {
        encode(&plan, output, grouping, task * joined..parts.min((task + 1) * joined))
    };
    let (mut rows, mut summaries, mut leftovers) = (0, plan.summaries(), Groups::new(&plan));
    in_order(parts.div_ceil(joined), produce, |piece| {
        let piece = piece.map_err(|Misfit { index, error }| match error.place().key {
            Some(_) => error,
            None => error.at(Position::Row(rows + index as u64 + 1)),
        })?;
        rows += piece.rows as u64;
        summaries.iter_mut().zip(&piece.summaries).for_each(|(all, some)| all.merge(some));
        if !piece.groups.is_empty() {
            append(&mut writer, leftovers.close()?)?;
            append(&mut writer, piece.groups)?;
            if fate == Fate::Kept {
                start_writeback(file);
            }
        }
        piece.rest.into_iter().try_for_each(|batch| leftovers.push(batch))?;
        append(&mut writer, leftovers.take_full())
    })?;
    append(&mut writer, leftovers.close()?)?;

    if let Some(metadata) = geo::metadata(&plan, &summaries) {
        writer.append_key_value_metadata(KeyValue::new(GEO_KEY.to_owned(), metadata.to_string()));
    }
    let record = output.full_record();
    let record = serde_json::to_string(&record).expect("a record has only text for keys");
    writer.append_key_value_metadata(KeyValue::new(RECORD_KEY.to_owned(), record));
    Ok((writer, rows))
}

/// What one core made of some consecutive parts.
struct Piece {
    rows: usize,
    /// One for each geometry column.
    summaries: Vec<Summary>,
    groups: Vec<Encoded>,
    /// The rows after those, which were too few for a row group of their own.
    rest: Vec<Prepared>,
}

/// A misfit's index counts from the first row of `parts`.
fn encode(
    plan: &Plan<'_>,
    output: &Output<'_>,
    grouping: Grouping,
    parts: std::ops::Range<usize>,
) -> Result<Result<Piece, Misfit>> {
    let (mut rows, mut summaries, mut groups) = (0, plan.summaries(), Groups::new(plan));
    for part in parts {
        for batch in output.rows.read(part)? {
            let batch = batch?;
            match plan.prepare(&batch, &mut summaries) {
                Ok(arrays) => groups.push(Prepared::new(arrays))?,
                Err(Misfit { index, error }) => {
                    return Ok(Err(Misfit {
                        index: rows + index,
                        error: output.name_row(error, &batch, index),
                    }));
                }
            }
            rows += batch.num_rows();
        }
    }
    let rest = if grouping == Grouping::BySize { groups.take_waiting() } else { Vec::new() };
    Ok(Ok(Piece { rows, summaries, groups: groups.close()?, rest }))
}

fn append(writer: &mut SerializedFileWriter<BufWriter<&File>>, groups: Vec<Encoded>) -> Result<()> {
    for chunks in groups {
        let mut group = writer.next_row_group().map_err(failed)?;
        chunks
            .into_iter()
            .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
            .map_err(failed)?;
        group.close().map_err(failed)?;
    }
    Ok(())
}
