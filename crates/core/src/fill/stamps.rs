//! Editor tracking: who added and who last changed each row, and when.

use std::sync::Arc;

use arrow::array::{ArrayRef, TimestampMicrosecondArray};
use arrow::buffer::BooleanBuffer;
use geostrata_model::{Fill, Result, Tracking, Value};
use jiff::Timestamp;

use super::Filling;
use super::batch::{Batch, repeated};
use crate::key::Key;
use crate::view::{Changed, Reader};

impl Filling<'_> {
    /// Records who wrote the rows, and when. What they held in those columns counts for nothing.
    pub(super) fn stamp(
        &self,
        batch: &mut Batch<'_>,
        (rows, existed): (&Changed, &BooleanBuffer),
        (old, new): (&Reader<'_>, &Reader<'_>),
        (author, moment): (&str, Timestamp),
    ) -> Result<()> {
        let table = &*self.pair.new.table;
        // Where tracking begins, the values that come with it are the history so far.
        let tracked = table.fills().filter(|(column, ..)| !self.fresh.contains(column));
        let tracked = Vec::from_iter(tracked.filter_map(|(column, fill, _)| match fill {
            Fill::Tracks(what) => Some((column, *what)),
            _ => None,
        }));
        if tracked.is_empty() {
            return Ok(());
        }
        let added = !existed;
        let moved: BooleanBuffer =
            rows.keys.iter().map(|Key(key)| self.moved.contains_key(key)).collect();
        let mut edited = &added | &moved;
        for column in table.value_columns().filter(|it| !table.maintains(it)) {
            if self.pair.then(column).is_some() && table.fill_of(column) != Some(&Fill::GlobalId) {
                edited = &edited | &self.pair.cells_differ(column, old, new)?;
            }
        }
        for (column, what) in tracked {
            batch.set(column, existed, |_| old.cells(column, column.ty))?;
            let rows = if matches!(what, Tracking::Creator | Tracking::Created) {
                &added
            } else {
                &edited
            };
            batch.set(column, rows, |it| match what {
                Tracking::Creator | Tracking::Editor => {
                    repeated(&Value::from(author), column.ty, it.len())
                }
                Tracking::Created | Tracking::Edited => {
                    let moments =
                        TimestampMicrosecondArray::from_value(moment.as_microsecond(), it.len());
                    Ok(Arc::new(moments.with_data_type(column.ty.arrow())) as ArrayRef)
                }
            })?;
        }
        Ok(())
    }
}
