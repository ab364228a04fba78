//! Meeting the stored rows with a delivery's, under a commit type.

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, UInt32Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, is_null, not, or, take};
use arrow::datatypes::Int64Type;
use geostrata_model::{Column, Result, Rows, Table, Value};

use super::Workspace;
use super::bulk::Incoming;
use crate::fill::give_defaults;
use crate::key::Keys;
use crate::mutex::held;
use crate::sort::Sorting;
use crate::store::Store;
use crate::store::segment::{Block, Fate, Pick, Writer};
use crate::view::{BATCH_ID, Reader};
use crate::{BatchId, Coverage, TableView};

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
    /// What to [note](crate::Draft::note_coverage) with the batch.
    pub coverage: Coverage,
}

/// One table's part of a delivery.
struct Meeting<'a> {
    store: &'a Store,
    /// The stored rows, with their batch numbers.
    stored: &'a TableView,
    /// The table, with only the columns that the delivery gives.
    given: &'a Table,
    /// The sets of given columns that are written together or not at all.
    compounds: &'a [Vec<String>],
    on_existing: OnExisting,
    on_new: OnNew,
    batch: BatchId,
    report: Mutex<Report>,
}

/// What the parts of a delivery have come to so far.
#[derive(Default)]
struct Report {
    delivered: Delivered,
    rejected: Vec<Keys>,
    /// The rows that were merged into, and keep the number of an earlier batch.
    merged: Vec<Keys>,
}

impl Workspace {
    /// Writes a delivery's rows, which may come in any order. Columns that they lack are left alone.
    ///
    /// Each of the `compounds` names columns that hold one value between them, as a result, its
    /// flag and its limit do. That value is null only if all of them are.
    pub fn deliver(
        &mut self,
        table: &str,
        (rows, compounds): (&dyn Rows, &[Vec<String>]),
        (on_existing, on_new): (OnExisting, OnNew),
        batch: BatchId,
    ) -> Result<Delivered> {
        let view = self.work.table(table)?;
        let stored = view.with_batch();
        let deliver = |incoming: Incoming<'_>| {
            self.numbered(&view, &incoming, None, |numbering| {
                let (stored, given, report) = (&stored, &*incoming.table, Mutex::default());
                let store = &*self.work.store;
                let meeting =
                    Meeting { store, stored, given, compounds, on_existing, on_new, batch, report };
                // Rows meet the stored ones as they leave the sort, and so are written once.
                let emit = |block: Block, writer: &mut Writer<'_>| meeting.write(&block, writer);
                let sorting = Sorting::new(&self.work.store, &stored.table, Fate::Kept, &emit);
                let run = incoming.sort(numbering, &sorting)?;
                let mut report = std::mem::take(&mut *held(&meeting.report));
                let merged = Keys::sorted(report.merged.iter().flat_map(Keys::iter));
                report.delivered.coverage = Coverage::new(given, on_existing, &merged);
                Ok(run.map(|run| (run, report)))
            })
        };
        let (run, Report { mut delivered, rejected, .. }) = Incoming::new(&view.table, rows)
            .and_then(deliver)
            .map_err(|error| error.in_table(&view.table.name))?;
        self.work.stage(&view.table, run)?;
        delivered.rejected =
            Keys::sorted(rejected.iter().flat_map(Keys::iter)).values(&view.table)?;
        Ok(delivered)
    }
}

impl Meeting<'_> {
    /// Writes what becomes of some rows in key order, and returns the keys of those left out.
    fn write(&self, given: &Block, writer: &mut Writer<'_>) -> Result<Keys> {
        let old = self.stored.find(&given.keys)?;
        let is_taken = |&row: &usize| match old[row].is_some() {
            true => self.on_existing != OnExisting::Reject,
            false => self.on_new == OnNew::Insert,
        };
        let (taken, mut left): (Vec<usize>, Vec<usize>) = (0..old.len()).partition(is_taken);
        let rejected = Vec::from_iter(left.iter().copied().filter(|&row| old[row].is_some()));
        let merged = self.merged_rows(&old)?;
        {
            let report = &mut *held(&self.report);
            report.delivered.taken += taken.len() as u64;
            report.delivered.skipped += (left.len() - rejected.len()) as u64;
            report.rejected.push(given.keys.take(&rejected));
            report.merged.push(given.keys.take(&merged));
        }
        let picks = |rows: &[usize]| Vec::from_iter(rows.iter().map(|&row| old[row]));
        for batch in self.stored.batches(taken.len()) {
            let mut rows = taken[batch].to_vec();
            if self.on_existing == OnExisting::Merge {
                let mut fills = self.fills(given, &rows, &picks(&rows))?.into_iter();
                left.extend(rows.extract_if(.., |_| fills.next() == Some(false)));
            }
            writer.push(&self.block(given, &rows, &picks(&rows))?)?;
        }
        left.sort_unstable();
        Ok(given.keys.take(&left))
    }

    /// The places of those stored rows that are merged into, and belong to an earlier batch.
    fn merged_rows(&self, old: &[Pick]) -> Result<Vec<usize>> {
        if self.on_existing != OnExisting::Merge || !self.stored.has_batches() {
            return Ok(Vec::new());
        }
        let numbers = self.stored.batch_numbers(old)?;
        Ok((0..old.len()).filter(|&row| numbers[row].is_some()).collect())
    }

    /// Whether each of some rows is new, or has a value where its stored row has none.
    fn fills(&self, given: &Block, rows: &[usize], old: &[Pick]) -> Result<Vec<bool>> {
        let mut fills = Vec::from_iter(old.iter().map(|pick| !pick.is_some()));
        let stored = self.stored.reader(old)?;
        for (column, cells) in self.given.value_columns().zip(&given.columns) {
            if !stored.plan().is_filled(column) {
                for empty in is_null(&stored.cells(column, column.ty)?)?.values().set_indices() {
                    fills[empty] |= cells.is_valid(rows[empty]);
                }
            }
        }
        Ok(fills)
    }

    /// What to store for some of the given rows, which meet the stored rows `old`.
    fn block(&self, given: &Block, rows: &[usize], old: &[Pick]) -> Result<Block> {
        let stored = self.stored.reader(old)?;
        let chosen = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32));
        let compounds = self.replaced_compounds((given, &chosen), &stored)?;
        let mut arrays = self.given.value_columns().zip(&given.columns).peekable();
        let cells = |column: &Column| {
            let stored = || stored.cells(column, column.ty);
            if column.id == BATCH_ID {
                return Ok(self.batch_numbers(old, &stored()?));
            }
            let Some((_, all)) = arrays.next_if(|(next, _)| next.id == column.id) else {
                return stored();
            };
            let given = match *rows {
                [first, .., last] if last - first + 1 == rows.len() => all.slice(first, rows.len()),
                _ => take(all, &chosen, None)?,
            };
            if let Some((_, replaced)) =
                compounds.iter().find(|(names, _)| names.iter().any(|name| column.is_named(name)))
            {
                return Ok(zip(replaced, &given, &stored()?)?);
            }
            match self.on_existing {
                OnExisting::Merge => first_not_null(stored()?, || Ok(given)),
                // Only the stored cells that will show through are read.
                OnExisting::Update => first_not_null(given.clone(), || {
                    let wanted = |(row, &pick): (usize, &Pick)| {
                        if given.is_null(row) { pick } else { Pick::NONE }
                    };
                    let picks = Vec::from_iter(old.iter().enumerate().map(wanted));
                    self.stored.reader(&picks)?.cells(column, column.ty)
                }),
                OnExisting::Replace | OnExisting::Reject => Ok(given),
            }
        };
        let columns = self.stored.table.value_columns().map(cells).collect::<Result<_>>()?;
        let mut block = Block { keys: given.keys.take(rows), columns, ..Block::default() };
        let is_given = |column: &Column| self.given.column_by_id(column.id).is_some();
        give_defaults(self.store, &self.stored.table, &mut block, old, is_given).map(|()| block)
    }

    /// Each compound, with whether each of the `chosen` rows replaces the stored one's value of it.
    fn replaced_compounds(
        &self,
        (given, chosen): (&Block, &UInt32Array),
        stored: &Reader<'_>,
    ) -> Result<Vec<(&[String], BooleanArray)>> {
        let merges = match self.on_existing {
            OnExisting::Merge => true,
            OnExisting::Update => false,
            OnExisting::Replace | OnExisting::Reject => return Ok(Vec::new()),
        };
        let mut replaced = Vec::new();
        for names in self.compounds {
            let mut has_value = BooleanArray::from(vec![false; chosen.len()]);
            for (column, all) in self.given.value_columns().zip(&given.columns) {
                if names.iter().any(|name| column.is_named(name)) {
                    let cells = match merges {
                        true => stored.cells(column, column.ty)?,
                        false => take(all, chosen, None)?,
                    };
                    has_value = or(&has_value, &is_not_null(&cells)?)?;
                }
            }
            replaced.push((&names[..], if merges { not(&has_value)? } else { has_value }));
        }
        Ok(replaced)
    }

    fn batch_numbers(&self, rows: &[Pick], old: &ArrayRef) -> ArrayRef {
        let (old, ours) = (old.as_primitive::<Int64Type>(), Some(self.batch.0 as i64));
        if self.on_existing == OnExisting::Merge {
            let numbers =
                old.iter().zip(rows).map(|(old, pick)| if pick.is_some() { old } else { ours });
            return Arc::new(numbers.collect::<Int64Array>());
        }
        self.batch.cells(rows.len())
    }
}

impl BatchId {
    pub(super) fn cells(self, rows: usize) -> ArrayRef {
        Arc::new(Int64Array::from_value(self.0 as i64, rows))
    }
}

pub(super) fn first_not_null(
    first: ArrayRef,
    second: impl FnOnce() -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    if first.null_count() == 0 {
        return Ok(first);
    }
    Ok(match second()? {
        second if second.null_count() == second.len() => first,
        second if first.null_count() == first.len() => second,
        second => zip(&is_not_null(&first)?, &first, &second)?,
    })
}
