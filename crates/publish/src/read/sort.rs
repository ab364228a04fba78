//! Putting rows in key order.

use std::path::Path;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::interleave;
use geostrata_core::{Database, Filter, NewTable, Scan};
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Result, Rows};
use rayon::prelude::*;
use tempfile::TempDir;

use super::states::{integers, sortable};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;
const PART_BATCHES: usize = 8;

/// A row of one of several batches.
pub(super) type Pick = (usize, usize);

/// The rows of some batches by the columns `key`. Rows with one key stay in order.
pub(super) fn order(batches: &[RecordBatch], key: &[usize]) -> Result<Vec<Pick>> {
    fn sorted<K: Ord + Send>(keys: impl Iterator<Item = impl Iterator<Item = K>>) -> Vec<Pick> {
        let placed = keys
            .zip(0..)
            .flat_map(|(keys, batch)| keys.zip(0..).map(move |(key, row)| (key, batch, row)));
        let mut placed: Vec<(K, u32, u32)> = placed.collect();
        placed.par_sort_unstable();
        placed.into_iter().map(|(_, batch, row)| (batch as usize, row as usize)).collect()
    }
    if let ([column], Some(first)) = (key, batches.first())
        && first.column(*column).data_type().is_integer()
    {
        let keys = batches
            .iter()
            .map(|batch| integers(batch.column(*column)))
            .collect::<Result<Vec<_>>>()?;
        return Ok(sorted(keys.iter().map(|keys| keys.values().iter().copied())));
    }
    let keys = batches.par_iter().map(|batch| sortable(batch.project(key)?.columns()));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    Ok(sorted(keys.iter().map(|keys| keys.iter().map(|key| key.data()))))
}

/// Chosen rows of batches in memory, in the first of their columns.
pub(super) struct Picked {
    fields: Vec<Field>,
    batches: Vec<RecordBatch>,
    picks: Vec<Pick>,
    /// How many rows make a batch.
    pub step: usize,
}

impl Picked {
    pub fn new(fields: Vec<Field>, batches: Vec<RecordBatch>, picks: Vec<Pick>) -> Self {
        let row_bytes =
            |batch: &RecordBatch| batch.get_array_memory_size() / batch.num_rows().max(1);
        let step = BATCH_BYTES / batches.iter().map(row_bytes).max().unwrap_or(0).max(1);
        Self { fields, batches, picks, step: step.clamp(1, BATCH_ROWS) }
    }

    pub fn cells(&self, column: usize, picks: &[Pick]) -> Result<ArrayRef> {
        let arrays: Vec<_> =
            self.batches.iter().map(|batch| batch.column(column).as_ref()).collect();
        Ok(interleave(&arrays, picks)?)
    }

    pub fn with_picks(self, picks: Vec<Pick>) -> Self {
        Self { picks, ..self }
    }
}

impl Rows for Picked {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.picks.len().div_ceil(self.step * PART_BATCHES)
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let batches = self.picks.chunks(self.step).skip(part * PART_BATCHES).take(PART_BATCHES);
        Ok(Box::new(batches.map(|picks| {
            let arrays = (0..self.fields.len()).map(|column| self.cells(column, picks));
            Ok(RecordBatch::try_new(
                Field::arrow_schema(&self.fields),
                arrays.collect::<Result<_>>()?,
            )?)
        })))
    }

    fn estimated_rows(&self) -> u64 {
        self.picks.len() as u64
    }
}

/// Sorts rows that do not fit in memory, by way of a database in a temporary folder beside `near`.
/// The scan has the first `columns` of their columns, and needs the folder for as long as it lives.
pub(super) fn on_disk(
    rows: &dyn Rows,
    key: &[usize],
    columns: usize,
    near: &Path,
) -> Result<(Scan, TempDir)> {
    const TABLE: &str = "extract";
    let folder = std::path::absolute(near)
        .and_then(|near| TempDir::with_prefix_in(".strata-", near.parent().unwrap_or(&near)))
        .map_err(|cause| Error::io("write", near, cause))?;
    let (db, fields) = (Database::create(folder.path())?, rows.fields());
    let key: Vec<&str> = key.iter().map(|&column| fields[column].name.as_str()).collect();
    let mut draft = db.edit("default")?;
    draft.create_table(NewTable::natural(TABLE, fields.to_vec(), &key))?;
    draft.replace(TABLE, rows, None)?;
    draft.commit("")?;
    let columns = Some(fields[..columns].iter().map(|field| field.name.clone()).collect());
    Ok((
        db.snapshot("default")?.table(TABLE)?.scan(&Filter { columns, ..Filter::default() })?,
        folder,
    ))
}
