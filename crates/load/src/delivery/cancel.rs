//! Stopping a load when asked to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use geostrata_core::{BatchId, Database};
use geostrata_model::{Error, Result, Rows};

use crate::{Metered, Progress};

/// How often the catalog is asked whether someone has cancelled the batch.
const GLANCE: Duration = Duration::from_millis(100);

/// The flags that ask a load to stop: its caller's, and the one that [`watching`] sets.
#[derive(Clone, Copy)]
pub(super) struct Cancel<'a>(pub [&'a AtomicBool; 2]);

/// Runs `work`, and meanwhile sets `flag` if the batch is cancelled in the catalog.
pub(super) fn watching<T>(
    db: &Database,
    batch: Option<BatchId>,
    flag: &Arc<AtomicBool>,
    work: impl FnOnce() -> T,
) -> T {
    let Some(batch) = batch else { return work() };
    std::thread::scope(|scope| {
        let (_working, ended) = channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
                // If the catalog cannot be read, the load itself finds that out.
                flag.fetch_or(db.is_cancelled(batch).unwrap_or(false), Ordering::Relaxed);
            }
        });
        work()
    })
}

impl Cancel<'_> {
    pub fn poll(self) -> Result<()> {
        match self.0.iter().any(|flag| flag.load(Ordering::Relaxed)) {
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
