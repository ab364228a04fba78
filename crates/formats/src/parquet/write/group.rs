//! Gathering batches into encoded row groups.

use arrow::array::{Array, ArrayRef};
use geostrata_model::Result;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::file::writer::SerializedFileWriter;

use super::plan::{Plan, failed};

/// Fewer rows and bytes than these wait for company.
pub(super) const MIN_ROWS: usize = 16 << 10;
const MIN_BYTES: usize = 4 << 20;

/// A row group ends once it has this many rows or bytes.
const MAX_ROWS: usize = 128 << 10;
const MAX_BYTES: usize = 64 << 20;

/// The compressed columns of one row group.
pub(super) type Encoded = Vec<ArrowColumnChunk>;

/// A batch with the file's columns.
pub(super) struct Prepared {
    arrays: Vec<ArrayRef>,
    rows: usize,
    bytes: usize,
}

impl Prepared {
    pub fn new(arrays: Vec<ArrayRef>) -> Self {
        let bytes =
            arrays.iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum();
        Self { rows: arrays.first().map_or(0, Array::len), bytes, arrays }
    }
}

/// Consecutive row groups in the making.
pub(super) struct Groups<'a> {
    plan: &'a Plan<'a>,
    full: Vec<Encoded>,
    /// The last group is either being encoded or, while it is too small, kept as batches.
    writers: Vec<ArrowColumnWriter>,
    waiting: Vec<Prepared>,
    rows: usize,
    bytes: usize,
}

impl<'a> Groups<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        Self { plan, full: Vec::new(), writers: Vec::new(), waiting: Vec::new(), rows: 0, bytes: 0 }
    }

    pub fn push(&mut self, batch: Prepared) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        (self.rows, self.bytes) = (self.rows + batch.rows, self.bytes + batch.bytes);
        self.waiting.push(batch);
        if self.rows >= MAX_ROWS || self.bytes >= MAX_BYTES {
            self.end_group().map_err(failed)?;
        } else if self.rows >= MIN_ROWS || self.bytes >= MIN_BYTES {
            self.encode_waiting().map_err(failed)?;
        }
        Ok(())
    }

    /// Hands over the groups that have ended.
    pub fn take_full(&mut self) -> Vec<Encoded> {
        std::mem::take(&mut self.full)
    }

    /// Hands over the last batches, if they are too small for a group.
    pub fn take_waiting(&mut self) -> Vec<Prepared> {
        std::mem::take(&mut self.waiting)
    }

    /// Ends the last group, however small, and hands over all of them.
    pub fn close(&mut self) -> Result<Vec<Encoded>> {
        self.end_group().map_err(failed)?;
        Ok(self.take_full())
    }

    fn end_group(&mut self) -> parquet::errors::Result<()> {
        self.encode_waiting()?;
        if !self.writers.is_empty() {
            self.full.push(
                self.writers.drain(..).map(ArrowColumnWriter::close).collect::<Result<_, _>>()?,
            );
        }
        (self.rows, self.bytes) = (0, 0);
        Ok(())
    }

    fn encode_waiting(&mut self) -> parquet::errors::Result<()> {
        let Plan { arrow, stored, .. } = self.plan;
        if self.writers.is_empty()
            && let Some(sample) = self.waiting.iter().max_by_key(|batch| batch.rows)
        {
            // Column writers take their settings from a file writer, so each group has a blank one.
            let blank = SerializedFileWriter::new(
                std::io::sink(),
                stored.clone(),
                self.plan.properties(&sample.arrays),
            )?;
            self.writers =
                ArrowRowGroupWriterFactory::new(&blank, arrow.clone()).create_column_writers(0)?;
        }
        for batch in self.waiting.drain(..) {
            let mut writers = self.writers.iter_mut();
            for (field, array) in arrow.fields().iter().zip(&batch.arrays) {
                for (leaf, writer) in compute_leaves(field, array)?.iter().zip(&mut writers) {
                    writer.write(leaf)?;
                }
            }
        }
        Ok(())
    }
}
