//! The batch number that a row carries beside its columns.
//!
//! It is stored like a column that no table lists. So it is never a difference or a conflict, and
//! code that has to keep it works on a view that lists it.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use geostrata_model::{Column, ColumnId, Field, Result, Table, Type};

use super::TableView;
use crate::BatchId;
use crate::store::segment::Pick;

/// What files call the batch number.
pub const BATCH_COLUMN: &str = "ebatch";
/// No real column has this id.
pub(crate) const BATCH_ID: ColumnId = ColumnId(0);

/// The table with the batch number as its last column, under a name that is free.
pub(crate) fn with_batch(table: &Arc<Table>) -> Arc<Table> {
    if table.column_by_id(BATCH_ID).is_some() {
        return table.clone();
    }
    let field = Field::new(
        Field::free_name(BATCH_COLUMN, table.columns.iter().map(|column| &column.field)),
        Type::Int64,
    );
    let mut table = (**table).clone();
    table.columns.push(Column::new(BATCH_ID, field));
    Arc::new(table)
}

impl TableView {
    /// The same rows with one more column, `ebatch`: the batch that each came from, if any.
    pub fn with_batch(&self) -> Self {
        Self { table: with_batch(&self.table), ..self.clone() }
    }

    /// The batch that each of some rows belongs to, if any.
    pub(crate) fn batch_numbers(&self, picks: &[Pick]) -> Result<Vec<Option<BatchId>>> {
        let cells = self.with_batch().reader(picks)?.plan().gather((BATCH_ID, Type::Int64))?;
        Ok(cells
            .as_primitive::<Int64Type>()
            .iter()
            .map(|number| Some(BatchId(number? as u64)))
            .collect())
    }

    /// Whether any row might have a batch number.
    pub(crate) fn has_batches(&self) -> bool {
        self.sources
            .iter()
            .any(|source| source.segment.layout().iter().any(|(id, _)| *id == BATCH_ID))
    }

    /// The view that copying rows has to read, so that they keep their batch numbers.
    pub(crate) fn whole(&self) -> Self {
        if self.has_batches() { self.with_batch() } else { self.clone() }
    }
}
