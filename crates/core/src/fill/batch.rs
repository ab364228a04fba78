//! Some rows whose cells are being filled.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, StringArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter, is_null, take};
use geostrata_model::{Column, ColumnId, Error, Result, Table, Type, Value, folded};
use twox_hash::XxHash3_128;

use crate::engine::Compiled;
use crate::key::{self, Keys};
use crate::store::Store;
use crate::store::segment::Block;
use crate::view::cells;

/// How many of the rows that some SQL fails on are named.
const LISTED_FAILURES: usize = 100;

/// Reads one column of the rows as they came.
pub(super) type Read<'a> = &'a dyn Fn(&Column) -> Result<ArrayRef>;

pub(super) struct Batch<'a> {
    pub store: &'a Store,
    pub table: &'a Table,
    keys: &'a Keys,
    read: Read<'a>,
    filled: Vec<(ColumnId, ArrayRef)>,
}

/// One value, `rows` times.
pub(super) fn repeated(value: &Value, ty: Type, rows: usize) -> Result<ArrayRef> {
    let one = Value::array(std::slice::from_ref(value), ty)?;
    Ok(take(&one, &UInt32Array::from_value(0, rows), None)?)
}

fn uuids(bits: impl Iterator<Item = u128>) -> ArrayRef {
    let text =
        |bits: u128| uuid::Builder::from_random_bytes(bits.to_le_bytes()).into_uuid().to_string();
    Arc::new(StringArray::from_iter_values(bits.map(text)))
}

/// New GlobalIDs.
pub(crate) fn global_ids(store: &Store, rows: usize) -> ArrayRef {
    let half = || u128::from(store.environment.random());
    uuids((0..rows).map(|_| half() << 64 | half()))
}

/// Evaluates SQL for the rows with some keys. An error names the first row that causes it, and
/// has some further ones as its others.
pub(crate) fn evaluate(
    compiled: &dyn Compiled,
    cells: &[ArrayRef],
    table: &Table,
    keys: &Keys,
) -> Result<ArrayRef> {
    compiled.evaluate(cells, keys.len()).map_err(|error| {
        let alone = |(row, key)| {
            let cells = Vec::from_iter(cells.iter().map(|array| array.slice(row, 1)));
            let error = compiled.evaluate(&cells, 1).err()?;
            Some(error.in_table(&table.name).at_key(key::show(table, key)))
        };
        let failures = keys.iter().enumerate().filter_map(alone).take(LISTED_FAILURES);
        Error::if_any(failures).err().unwrap_or(error).in_table(&table.name)
    })
}

impl<'a> Batch<'a> {
    pub fn new(store: &'a Store, table: &'a Table, keys: &'a Keys, read: Read<'a>) -> Self {
        Self { store, table, keys, read, filled: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn get(&self, column: &Column) -> Result<ArrayRef> {
        let filled = self.filled.iter().find(|(id, _)| *id == column.id);
        filled.map_or_else(|| (self.read)(column), |(_, cells)| Ok(cells.clone()))
    }

    pub fn nulls(&self, column: &Column) -> Result<BooleanBuffer> {
        Ok(is_null(&self.get(column)?)?.into_parts().0)
    }

    /// Replaces a column's cells in the `chosen` rows. `cells` gives one for every row, and is not
    /// called if none is chosen.
    pub fn set(
        &mut self,
        column: &Column,
        chosen: &BooleanBuffer,
        cells: impl FnOnce(&Self) -> Result<ArrayRef>,
    ) -> Result<()> {
        let cells = match chosen.count_set_bits() {
            0 => return Ok(()),
            all if all == self.len() => cells(self)?,
            _ => zip(&BooleanArray::new(chosen.clone(), None), &cells(self)?, &self.get(column)?)?,
        };
        self.filled.retain(|(id, _)| *id != column.id);
        self.filled.push((column.id, cells));
        Ok(())
    }

    pub fn evaluate(&self, compiled: &dyn Compiled) -> Result<ArrayRef> {
        let cells = compiled.columns().iter().map(|name| self.get(self.table.column(name)?));
        evaluate(compiled, &cells.collect::<Result<Vec<_>>>()?, self.table, self.keys)
    }

    /// GlobalIDs for rows that are older than their column. They follow from the rows' keys, so two
    /// versions that each add the column agree on them.
    pub fn derived_ids(&self, column: &Column) -> ArrayRef {
        let name = folded(&column.name);
        let hash = |key: key::Key<'_>| {
            XxHash3_128::oneshot_with_seed(
                self.table.id.0,
                &[name.as_bytes(), &[0], key.0].concat(),
            )
        };
        uuids(self.keys.iter().map(hash))
    }

    /// The rows in which filling has changed a cell, in the columns of `stored`.
    pub fn into_changed(self, stored: &Table) -> Result<Option<Block>> {
        let mut differs = BooleanBuffer::new_unset(self.len());
        for (id, cells) in &self.filled {
            let Some(column) = self.table.column_by_id(*id) else { continue };
            differs = &differs | &cells::distinct(&(self.read)(column)?, cells, column.ty)?;
        }
        if differs.count_set_bits() == 0 {
            return Ok(None);
        }
        let keys = self.keys.take(&Vec::from_iter(differs.set_indices()));
        let differs = BooleanArray::new(differs, None);
        let columns =
            stored.value_columns().map(|column| Ok(filter(&self.get(column)?, &differs)?));
        Ok(Some(Block { keys, columns: columns.collect::<Result<_>>()?, ..Block::default() }))
    }
}
