//! The rows that a checkout has asked for, beyond its extent.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use geostrata_core::{Condition, Schema, Seen, Sight, Snapshot};
use geostrata_model::{Extent, Result, Table, geometry};
use geostrata_sql::Expression;

use crate::position::Position;

/// A file's area and condition.
#[derive(Clone)]
pub(super) struct Selection {
    extent: Option<Extent>,
    limits_attachments: bool,
    within: Option<String>,
    condition: Option<Arc<dyn Sight>>,
}

impl Selection {
    pub fn of(position: &Position) -> Result<Self> {
        let condition = position.condition.as_ref().map(|condition| {
            geostrata_sql::sight(&condition.text, &Vec::from_iter(&condition.tables))
        });
        Ok(Self {
            extent: position.extent,
            limits_attachments: position.limits_attachments,
            within: position.within.clone(),
            condition: condition.transpose()?,
        })
    }

    /// Whether it leaves out no row of a table, apart from those outside the extent.
    pub fn has_every_row(&self, table: &Table) -> Result<bool> {
        self.condition.as_ref().map_or(Ok(true), |sight| Ok(sight.of(table)?.is_everything()))
    }

    /// Whether a table has attachments, of which the file has only those of its own rows.
    pub fn follows_owners(&self, schema: &Schema, table: &Table) -> bool {
        self.limits_attachments && table.geometry().is_none() && schema.holds_attachments(table)
    }

    /// What it leaves of one table, at any state.
    pub fn sights(&self, table: &Table) -> Result<Vec<Arc<dyn Sight>>> {
        match self.limits_attachments && table.geometry().is_none() {
            true => Ok(vec![Arc::new(WithOwners(self.clone()))]),
            false => self.own_sights(table),
        }
    }

    /// What it leaves of a table by that table's own cells.
    pub fn own_sights(&self, table: &Table) -> Result<Vec<Arc<dyn Sight>>> {
        let mut sights = Vec::new();
        if let Some((wkt, column)) = self.within.as_ref().zip(table.geometry()) {
            sights.push(Expression::intersecting(&column.name, wkt)?.sight(&[table])?);
        }
        sights.extend(self.condition.clone());
        Ok(sights)
    }
}

/// A selection together with its extent, under which an attachment goes where its row goes.
struct WithOwners(Selection);

impl Sight for WithOwners {
    fn of(&self, table: &Table) -> Result<Seen> {
        let mut all: Vec<Arc<dyn Condition>> = Vec::new();
        if let Some((extent, column)) = self.0.extent.zip(table.geometry()) {
            all.push(Arc::new(Touches { column: [column.name.clone()], extent }));
        }
        for sight in self.0.own_sights(table)? {
            let Seen::Rows(conditions) = sight.of(table)? else { return Ok(Seen::Nothing) };
            all.extend(conditions);
        }
        Ok(Seen::Rows(all))
    }

    fn of_attachments(&self, table: &Table) -> Result<Option<Seen>> {
        table.geometry().is_none().then(|| self.of(table)).transpose()
    }
}

/// The condition that a shape touches an extent.
struct Touches {
    column: [String; 1],
    extent: Extent,
}

impl Condition for Touches {
    fn columns(&self) -> &[String] {
        &self.column
    }

    fn test(&self, cells: &[ArrayRef], _rows: usize) -> Result<BooleanBuffer> {
        let touches = |wkb| geometry::intersects(wkb, &self.extent);
        cells[0].as_binary::<i32>().iter().map(|wkb| wkb.map_or(Ok(false), touches)).collect()
    }
}

/// A state with only what all the sights see.
pub(super) fn through(at: &Snapshot, sights: &[Arc<dyn Sight>]) -> Result<Snapshot> {
    sights.iter().try_fold(at.clone(), |at, sight| at.through(sight.clone()))
}
