//! Checking all of a segment.

use std::cmp::Reverse;

use geostrata_model::Result;

use super::zones::Zone;
use super::{Pick, Plan, Segment};

impl Segment {
    /// Checks every page.
    pub fn check_pages(&self) -> Result<()> {
        self.pages.check_all()
    }

    /// Checks every page, decodes every cell, and holds the zones' bounds and the indexes to them.
    pub fn verify(&self) -> Result<()> {
        self.check_pages()?;
        self.check_rows()?;
        let mut zone = Zone::default();
        while zone.first_row + zone.rows < self.rows() {
            zone = self.zone_of(zone.first_row + zone.rows, zone)?;
            let rows = zone.first_row..zone.first_row + zone.rows;
            let plan = Plan::new(|_| self, &Vec::from_iter(rows.map(|row| Pick::new(0, row))))?;
            for (column, &stored) in self.layout().iter().enumerate() {
                self.check_zone(zone, column, &plan.gather_stored(stored)?)?;
            }
        }
        self.check_indexes()
    }

    /// Checks that the rows are in order and belong to the states that the catalog lists.
    fn check_rows(&self) -> Result<()> {
        let mut previous = None;
        for row in 0..self.rows() {
            let state = self.state(row)?;
            let place = Some((self.key(row)?, Reverse(state)));
            if place <= previous || state < self.span.first || state > self.span.last {
                return Err(self.pages.damaged(&format!("row {row} is out of order")));
            }
            previous = place;
        }
        Ok(())
    }
}
