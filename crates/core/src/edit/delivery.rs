//! Meeting the stored rows with a delivery's, under a commit type.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, is_null};
use arrow::datatypes::Int64Type;
use geostrata_model::{Column, Result, Rows, Value};

use super::Workspace;
use super::bulk::Incoming;
use crate::key::Keys;
use crate::stage::write_keys;
use crate::store::held;
use crate::store::segment::{Block, Fate, Pick, Writer};
use crate::view::{BATCH_ID, Changed, Pair};
use crate::{BatchId, TableView};

/// What a delivery does to a row whose key exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnExisting {
    /// Leaves it untouched, and reports it.
    Reject,
    /// Fills its nulls. It keeps its batch number.
    Merge,
    /// Overwrites it with every value that is not null.
    Update,
    /// Overwrites it with nulls too.
    Replace,
}

/// What a delivery does with a row whose key is new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnNew {
    /// Inserts it.
    Insert,
    /// Counts it, and leaves it out.
    Skip,
}

/// What became of a delivery's rows for one table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delivered {
    /// How many were inserted or met a stored row, whether or not that changed it.
    pub taken: u64,
    /// How many had a new key, and were skipped.
    pub skipped: u64,
    /// The keys of those that were rejected because they exist, in key order.
    pub rejected: Vec<Vec<Value>>,
    /// For each earlier batch, how many of its rows now belong to this one.
    pub overwritten: BTreeMap<BatchId, u64>,
}

/// One table's part of a delivery.
struct Meeting<'a> {
    /// The stored rows, with their batch numbers.
    stored: &'a TableView,
    given: &'a TableView,
    on_existing: OnExisting,
    on_new: OnNew,
    batch: BatchId,
    report: Mutex<(Delivered, Vec<Keys>)>,
}

impl Workspace {
    /// Writes a delivery's rows, which may come in any order. Columns that they lack are left alone.
    pub fn deliver(
        &mut self,
        table: &str,
        rows: &dyn Rows,
        (on_existing, on_new): (OnExisting, OnNew),
        batch: BatchId,
    ) -> Result<Delivered> {
        let view = self.work.table(table)?;
        let stored = view.with_batch();
        // With nothing to meet, the rows go to their final segments at once.
        let direct = stored.sources.is_empty() && on_new == OnNew::Insert;
        let sort = |incoming: Incoming<'_>| match direct {
            true => self.sorted(&view, incoming.stamped(batch), None, Fate::Current),
            false => self.sorted(&view, incoming, None, Fate::Scratch),
        };
        let given = Incoming::new(&view.table, rows)
            .and_then(sort)
            .map_err(|error| error.in_table(&view.table.name))?;
        if direct {
            self.work.stage(&view.table, given.segments())?;
            return Ok(Delivered { taken: given.all_keys().rows() as u64, ..Delivered::default() });
        }
        let meeting = Meeting {
            stored: &stored,
            given: &given,
            on_existing,
            on_new,
            batch,
            report: Mutex::default(),
        };
        let run =
            write_keys(&self.work.store, &stored.table, &given.all_keys(), |keys, writer| {
                meeting.range(keys, writer)
            })?;
        self.work.stage(&view.table, run)?;
        let (mut delivered, rejected) = std::mem::take(&mut *held(&meeting.report));
        delivered.rejected =
            Keys::sorted(rejected.iter().flat_map(Keys::iter)).values(&view.table)?;
        Ok(delivered)
    }
}

impl Meeting<'_> {
    fn range(&self, keys: Keys, writer: &mut Writer<'_>) -> Result<()> {
        let all = Changed { old: self.stored.find(&keys)?, new: self.given.find(&keys)?, keys };
        let exists = |row: usize| all.old[row].is_some();
        let is_taken = |&row: &usize| {
            if exists(row) {
                self.on_existing != OnExisting::Reject
            } else {
                self.on_new == OnNew::Insert
            }
        };
        let (taken, left): (Vec<usize>, Vec<usize>) = (0..all.len()).partition(is_taken);
        let (rejected, skipped): (Vec<usize>, Vec<usize>) =
            left.into_iter().partition(|&row| exists(row));
        {
            let (report, rejected_keys) = &mut *held(&self.report);
            report.taken += taken.len() as u64;
            report.skipped += skipped.len() as u64;
            rejected_keys.push(all.keys.take(&rejected));
        }
        let taken =
            if self.on_existing == OnExisting::Merge { self.filling(&all, taken)? } else { taken };
        let mut batches = Pair { old: self.stored, new: self.given }.larger().batches(taken.len());
        batches.try_for_each(|rows| writer.push(&self.block(all.take(&taken[rows]))?))
    }

    /// Those of the `taken` rows that are new, or have a value where the stored row has none.
    fn filling(&self, all: &Changed, taken: Vec<usize>) -> Result<Vec<usize>> {
        let mut fills = Vec::new();
        for rows in self.stored.batches(taken.len()).map(|rows| &taken[rows]) {
            let picked = all.take(rows);
            let (old, new) = (self.stored.reader(&picked.old)?, self.given.reader(&picked.new)?);
            let mut filled: BooleanBuffer = picked.old.iter().map(|pick| !pick.is_some()).collect();
            for column in
                self.given.table.value_columns().filter(|column| !old.plan().is_filled(column))
            {
                let (empty, given) = (
                    is_null(&old.cells(column, column.ty)?)?,
                    is_not_null(&new.cells(column, column.ty)?)?,
                );
                filled = &filled | &(empty.values() & given.values());
            }
            fills.extend(filled.set_indices().map(|row| rows[row]));
        }
        Ok(fills)
    }

    fn block(&self, rows: Changed) -> Result<Block> {
        let (old, new) = (self.stored.reader(&rows.old)?, self.given.reader(&rows.new)?);
        let cells = |column: &Column| {
            if column.id == BATCH_ID {
                return Ok(self.batch_numbers(&rows, &old.cells(column, column.ty)?));
            }
            if self.given.table.column_by_id(column.id).is_none() {
                return old.cells(column, column.ty);
            }
            let given = new.cells(column, column.ty)?;
            match self.on_existing {
                OnExisting::Merge => first_not_null(old.cells(column, column.ty)?, || Ok(given)),
                // Only the stored cells that will show through are read.
                OnExisting::Update => first_not_null(given.clone(), || {
                    let wanted = |(row, &pick): (usize, &Pick)| {
                        if given.is_null(row) { pick } else { Pick::NONE }
                    };
                    self.stored
                        .reader(&rows.old.iter().enumerate().map(wanted).collect::<Vec<_>>())?
                        .cells(column, column.ty)
                }),
                OnExisting::Replace | OnExisting::Reject => Ok(given),
            }
        };
        let columns = self.stored.table.value_columns().map(cells).collect::<Result<_>>()?;
        Ok(Block { keys: rows.keys, columns, ..Block::default() })
    }

    fn batch_numbers(&self, rows: &Changed, old: &ArrayRef) -> ArrayRef {
        let (old, ours) = (old.as_primitive::<Int64Type>(), Some(self.batch.0 as i64));
        if self.on_existing == OnExisting::Merge {
            let numbers = old
                .iter()
                .zip(&rows.old)
                .map(|(old, pick)| if pick.is_some() { old } else { ours });
            return Arc::new(numbers.collect::<Int64Array>());
        }
        let overwritten = &mut held(&self.report).0.overwritten;
        for earlier in old
            .iter()
            .flatten()
            .map(|number| BatchId(number as u64))
            .filter(|&earlier| earlier != self.batch)
        {
            *overwritten.entry(earlier).or_default() += 1;
        }
        self.batch.cells(rows.len())
    }
}

impl BatchId {
    pub(super) fn cells(self, rows: usize) -> ArrayRef {
        Arc::new(Int64Array::from_value(self.0 as i64, rows))
    }
}

fn first_not_null(first: ArrayRef, second: impl FnOnce() -> Result<ArrayRef>) -> Result<ArrayRef> {
    if first.null_count() == 0 {
        Ok(first)
    } else {
        Ok(zip(&is_not_null(&first)?, &first, &second()?)?)
    }
}
