//! The rows that a checkout has asked for, beyond its extent.

use std::sync::Arc;

use geostrata_core::{Sight, Snapshot};
use geostrata_model::{Result, Table};
use geostrata_sql::Expression;

use crate::position::Position;

/// A file's area and condition.
pub(super) struct Selection {
    within: Option<String>,
    condition: Option<Arc<dyn Sight>>,
}

impl Selection {
    pub fn of(position: &Position) -> Result<Self> {
        let condition = position.condition.as_ref().map(|condition| {
            geostrata_sql::sight(&condition.text, &Vec::from_iter(&condition.tables))
        });
        Ok(Self { within: position.within.clone(), condition: condition.transpose()? })
    }

    /// Whether it leaves out no row of a table, apart from those outside the extent.
    pub fn has_every_row(&self, table: &Table) -> Result<bool> {
        self.condition.as_ref().map_or(Ok(true), |sight| Ok(sight.of(table)?.is_everything()))
    }

    /// What it leaves of one table, at any state.
    pub fn sights(&self, table: &Table) -> Result<Vec<Arc<dyn Sight>>> {
        let mut sights = Vec::new();
        if let Some((wkt, column)) = self.within.as_ref().zip(table.geometry()) {
            sights.push(Expression::intersecting(&column.name, wkt)?.sight(&[table])?);
        }
        sights.extend(self.condition.clone());
        Ok(sights)
    }
}

/// A state with only what all the sights see.
pub(super) fn through(at: &Snapshot, sights: &[Arc<dyn Sight>]) -> Result<Snapshot> {
    sights.iter().try_fold(at.clone(), |at, sight| at.through(sight.clone()))
}
