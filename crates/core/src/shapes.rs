//! Keeping out geometry that is not well-formed. [`Snapshot::stage`] holds every write to it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use geostrata_model::geometry::require_well_formed;
use geostrata_model::{Column, Error, Result, Table, Type};

use crate::store::segment::Segment;
use crate::view::TableView;
use crate::{Snapshot, key};

impl Snapshot {
    /// Fails if rows that are about to be staged bring in a malformed geometry, such as a polygon
    /// with an open ring.
    ///
    /// Release 0.1 stored such geometry. One that the column has already is let through, so that
    /// the other cells and the key of its row can still be edited.
    pub(crate) fn check_shapes(&self, table: &Arc<Table>, run: &[Arc<Segment>]) -> Result<()> {
        if run.iter().all(|segment| segment.is_known_well_formed) {
            return Ok(());
        }
        for column in table.columns.iter().filter(|column| column.ty == Type::Geometry) {
            let given = malformed(&TableView::of_segments(table, run), column)?;
            if given.is_empty() {
                continue;
            }
            let stored: HashMap<_, _> =
                malformed(&self.committed().view(table)?, column)?.into_iter().collect();
            if let Some((_, error)) = given.into_iter().find(|(wkb, _)| !stored.contains_key(wkb)) {
                return Err(error.in_table(&table.name).in_column(&column.name));
            }
        }
        Ok(())
    }
}

/// Each malformed geometry of a column in key order, with what is wrong with it.
fn malformed(view: &TableView, column: &Column) -> Result<Vec<(Vec<u8>, Error)>> {
    let parts = view.map_all(|rows| {
        let arrays = view.arrays(&rows, &[column])?;
        let shapes = rows.keys.iter().zip(arrays[0].as_binary::<i32>());
        let found = shapes.filter_map(|(key, wkb)| {
            let error = require_well_formed(wkb?).err()?;
            Some((wkb?.to_vec(), error.at_key(key::show(view.table(), key))))
        });
        Ok(Vec::from_iter(found))
    })?;
    Ok(parts.into_iter().flatten().collect())
}
