//! Columns that were dropped before any run released them. Whoever drops a column may have done
//! so in order to publish, so its earlier values stay out unless they are asked for.

use std::sync::Arc;

use geostrata_core::{RowStateFilter, RowStates, Snapshot};
use geostrata_model::{Column, ColumnId, Result, Table};

use crate::manifest::Manifest;

/// The columns of some history that have none of these ids, each as it last was.
fn others(states: &RowStates, ids: &[ColumnId]) -> Vec<Column> {
    let mut found: Vec<Column> = Vec::new();
    for column in states.periods.iter().rev().flat_map(|period| &period.table.columns) {
        if !ids.iter().any(|&id| column.answers_to(id)) && !found.iter().any(|it| it.is(column)) {
            found.push(column.clone());
        }
    }
    found
}

fn present_ids(table: &Table) -> impl Iterator<Item = ColumnId> {
    table.columns.iter().flat_map(Column::ids)
}

/// The columns that the table has had, and no longer has.
pub(super) fn dropped_columns(head: &Snapshot, table: &Arc<Table>) -> Result<Vec<Column>> {
    let states = head.row_states(table, &RowStateFilter::default())?;
    Ok(others(&states, &Vec::from_iter(present_ids(table))))
}

impl Manifest {
    /// The row states to publish, and the dropped columns that are left out of them unasked.
    pub(super) fn row_states(
        &self,
        upto: &Snapshot,
        table: &Arc<Table>,
        filter: RowStateFilter,
    ) -> Result<(RowStates, Vec<Column>)> {
        let states = upto.row_states(table, &filter)?;
        if filter.columns.is_some() || self.source.with_dropped {
            return Ok((states, Vec::new()));
        }
        let released = self.columns.stored.iter().flat_map(|column| &column.ids).copied();
        let ids = Vec::from_iter(present_ids(table).chain(released));
        let left_out = others(&states, &ids);
        if left_out.is_empty() {
            return Ok((states, left_out));
        }
        drop(states);
        Ok((upto.row_states(table, &RowStateFilter { columns: Some(ids), ..filter })?, left_out))
    }
}
