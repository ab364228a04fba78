//! Stopping a load when asked to.

use std::sync::atomic::{AtomicBool, Ordering};

use geostrata_model::{Error, Result, Rows};

use crate::{Metered, Progress};

/// The flag that asks a load to stop.
#[derive(Clone, Copy)]
pub(super) struct Cancel<'a>(pub &'a AtomicBool);

impl Cancel<'_> {
    pub fn poll(self) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(Error::refused("the load was cancelled")),
            false => Ok(()),
        }
    }

    /// The same rows, which fail once the load is cancelled.
    pub fn watch<'r>(&'r self, rows: &'r dyn Rows) -> Metered<'r> {
        Metered::start("", rows, self)
    }
}

impl Progress for Cancel<'_> {
    fn start(&self, _table: &str, _rows: u64) {}

    fn advance(&self, _rows: u64) {}

    fn proceed(&self) -> Result<()> {
        self.poll()
    }
}
