//! Of the servers of a shared database that have the same job, one does each run.

use std::time::Duration;

use geostrata_core::{CatalogEntry, Database};
use geostrata_model::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// When a job's last run began. The entry is named by the job.
#[derive(Serialize, Deserialize)]
struct LastRun(Timestamp);

impl CatalogEntry for LastRun {
    const KIND: &str = "job";
    const IS_TEXT: bool = true;
}

/// Claims a run, for as long as the result is kept. None if another server is at it, or began one
/// less than `gap` ago.
pub(super) fn claim(
    db: &Database,
    job: &str,
    gap: Duration,
) -> Result<Option<Box<dyn Send + Sync>>> {
    if !db.is_shared() {
        return Ok(Some(Box::new(())));
    }
    let Some(turn) = db.try_turn(&format!("job {job}"))? else { return Ok(None) };
    let now = db.now();
    let is_due = db.entries_of::<LastRun>().update(job, |last| {
        // A time far ahead is that of a wrong clock, and must not stop the job.
        let is_due =
            last.as_ref().is_none_or(|last| now.duration_since(last.0).unsigned_abs() >= gap);
        if is_due {
            *last = Some(LastRun(now));
        }
        Ok(is_due)
    })?;
    Ok(is_due.then_some(turn))
}
