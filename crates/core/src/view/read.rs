//! Reading the cells of chosen rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32DictionaryArray};
use geostrata_model::{Column, Result, Type, Value};

use super::{Selection, TableView};
use crate::key::{Keys, key_types};
use crate::store::segment::{Block, Pick, Plan, as_one_column};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

/// Some rows of a view, ready to give any of their columns. Absent rows give nulls.
pub(crate) struct Reader<'a> {
    view: &'a TableView,
    plan: Plan<'a>,
}

impl TableView {
    pub(crate) fn reader(&self, picks: &[Pick]) -> Result<Reader<'_>> {
        Ok(Reader { view: self, plan: Plan::new(|source| &*self.sources[source].segment, picks)? })
    }

    /// Cuts `0..rows` into batches that stay in the processor's cache.
    pub(crate) fn batches(&self, rows: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let step = (BATCH_BYTES / self.row_bytes()).clamp(1, BATCH_ROWS);
        (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
    }

    /// Some columns of a selection, the key's too.
    pub(crate) fn arrays(
        &self,
        selection: &Selection,
        columns: &[&Column],
    ) -> Result<Vec<ArrayRef>> {
        let reader = self.reader(&selection.picks)?;
        columns.iter().map(|column| reader.column(column, &selection.keys)).collect()
    }

    /// Whole rows as values; none where a key has no row.
    pub(crate) fn values(&self, selection: &Selection) -> Result<Vec<Option<Vec<Value>>>> {
        let columns: Vec<&Column> = self.table.columns.iter().collect();
        let arrays = self.arrays(selection, &columns)?;
        let row = |row| {
            arrays
                .iter()
                .zip(&columns)
                .map(|(array, column)| Value::at(array, column.ty, row))
                .collect()
        };
        Ok(selection
            .picks
            .iter()
            .enumerate()
            .map(|(index, pick)| pick.is_some().then(|| row(index)))
            .collect())
    }

    /// Rows in the form they are stored in; a tombstone where a key has no row.
    pub(crate) fn block(&self, keys: Keys, picks: &[Pick]) -> Result<Block> {
        let reader = self.reader(picks)?;
        let columns = self.table.value_columns().map(|column| reader.cells(column, column.ty));
        let tombstones = picks.iter().map(|pick| !pick.is_some()).collect();
        Ok(Block { keys, columns: columns.collect::<Result<_>>()?, tombstones, states: Vec::new() })
    }

    /// Whether each of some keys has a row. There is an array for each of the key's columns, in
    /// its type. A key with a null has no row.
    pub fn has_keys(&self, columns: &[ArrayRef]) -> Result<Vec<bool>> {
        let keys = Keys::encode(columns)?;
        let sorted = Keys::sorted(keys.iter());
        let found = self.find(&sorted)?;
        let has = |(row, key)| {
            columns.iter().all(|array| array.is_valid(row)) && found[sorted.seek(0, key)].is_some()
        };
        Ok(keys.iter().enumerate().map(has).collect())
    }

    /// The row with this key, as a value for each column.
    pub fn get(&self, key: &[Value]) -> Result<Option<Vec<Value>>> {
        Ok(self.values(&self.lookup(Keys::of_values(&self.table, key)?)?)?.pop().flatten())
    }
}

impl Reader<'_> {
    /// A column, the key's too.
    pub fn column(&self, column: &Column, keys: &Keys) -> Result<ArrayRef> {
        match self.view.table.key.iter().position(|&id| id == column.id) {
            Some(index) => keys.decode(&key_types(&self.view.table), index),
            None => self.cells(column, column.ty),
        }
    }

    /// A column outside the key, as `ty`.
    ///
    /// A cell keeps the id and type that it was written with, so one column may have been stored
    /// in several ways. Each row has at most one of them.
    pub fn cells(&self, column: &Column, ty: Type) -> Result<ArrayRef> {
        let stored = self.plan.stored(|id| column.answers_to(id)).into_iter();
        as_one_column(stored.map(|it| Ok((self.plan.gather(it)?, it.1))), ty, self.plan.len())
    }

    /// A column outside the key, as a dictionary array. Its values may repeat, may be null, and need
    /// not all be used. Its keys are `u32`, and never null.
    pub fn dictionary(&self, column: &Column) -> Result<ArrayRef> {
        if let [stored] = self.plan.stored(|id| column.answers_to(id))[..]
            && stored.1 == column.ty
            && let Some(cells) = self.plan.gather_dictionary(stored)?
        {
            return Ok(cells);
        }
        let codes = (0..self.plan.len() as u32).collect();
        Ok(Arc::new(UInt32DictionaryArray::try_new(codes, self.cells(column, column.ty)?)?))
    }

    /// The types that the rows' cells of a column are stored with.
    pub fn stored_types(&self, column: &Column) -> impl Iterator<Item = Type> + use<> {
        self.plan.stored(|id| column.answers_to(id)).into_iter().map(|(_, ty)| ty)
    }

    pub fn plan(&self) -> &Plan<'_> {
        &self.plan
    }
}
