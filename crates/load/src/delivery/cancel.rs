//! Stopping a load when asked to.

use std::sync::atomic::{AtomicBool, Ordering};

use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Result, Rows};

/// The flag that asks a load to stop.
#[derive(Clone, Copy)]
pub(super) struct Cancel<'a>(pub &'a AtomicBool);

/// Rows that end in an error once the flag is set.
pub(super) struct Watched<'a> {
    rows: &'a dyn Rows,
    cancel: Cancel<'a>,
}

impl<'a> Cancel<'a> {
    pub fn poll(self) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(Error::refused("the load was cancelled")),
            false => Ok(()),
        }
    }

    pub fn watch(self, rows: &'a dyn Rows) -> Watched<'a> {
        Watched { rows, cancel: self }
    }
}

impl Rows for Watched<'_> {
    fn fields(&self) -> &[Field] {
        self.rows.fields()
    }

    fn parts(&self) -> usize {
        self.rows.parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        Ok(Box::new(self.rows.read(part)?.map(|batch| self.cancel.poll().and(batch))))
    }

    fn estimated_rows(&self) -> u64 {
        self.rows.estimated_rows()
    }

    fn count(&self, part: usize) -> Result<usize> {
        self.cancel.poll().and_then(|()| self.rows.count(part))
    }
}
