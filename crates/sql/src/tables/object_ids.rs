//! `object_ids(TABLE)`: each row's key, with the small integer that Esri's clients know it by.

use std::sync::Arc;

use arrow::array::RecordBatch;
use geostrata_core::{Filter, Snapshot};
use geostrata_model::{Field, Result, Rows, Type};

use super::source::{Parts, read};

pub(super) fn object_ids(at: &Snapshot, table: &str) -> Result<Parts> {
    let view = at.table(table)?;
    let ids = at.object_ids(view.table())?;
    let keys =
        view.scan(&Filter { columns: Some(view.table().key_names()), ..Filter::default() })?;
    let mut fields = keys.fields().to_vec();
    fields.push(Field::new(Field::free_name("objectid", keys.fields().iter()), Type::Int32));
    let (parts, rows, all) = (keys.parts(), keys.estimated_rows(), fields.clone());
    let with_ids = move |batch: &RecordBatch| {
        let mut columns = batch.columns().to_vec();
        columns.push(Arc::new(ids.of(batch.columns())?));
        Field::batch(&all, columns, batch.num_rows())
    };
    let read = move |part, enough| read(&keys, part, enough)?.iter().map(&with_ids).collect();
    Ok(Parts::new(fields, parts, rows, Arc::new(read)))
}
