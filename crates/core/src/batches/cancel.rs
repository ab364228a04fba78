//! Asking a running batch to stop, from any process.

use geostrata_model::Result;
use serde::{Deserialize, Serialize};

use crate::{BatchId, CatalogEntry, Database};

/// The entry is named by the batch's number.
#[derive(Serialize, Deserialize)]
struct Cancellation {}

impl CatalogEntry for Cancellation {
    const KIND: &str = "cancellation";
}

impl Database {
    /// Asks a running batch to stop, or withdraws that once it has ended.
    pub fn set_cancelled(&self, batch: BatchId, is_cancelled: bool) -> Result<()> {
        let entries = self.entries_of::<Cancellation>();
        let name = batch.to_string();
        if is_cancelled { entries.set(&name, &Cancellation {}) } else { entries.remove(&name) }
    }

    /// Whether a batch has been asked to stop.
    pub fn is_cancelled(&self, batch: BatchId) -> Result<bool> {
        Ok(self.entries_of::<Cancellation>().get(&batch.to_string())?.is_some())
    }
}
