//! Of the servers of a shared database that have the same job, one does each run.

use std::time::Duration;

use geostrata_core::Database;
use geostrata_model::Result;
use jiff::Timestamp;

const KIND: &str = "job";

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
    let (now, mut is_due) = (db.now(), false);
    db.update_entry(KIND, job, |last| {
        let began = last.as_ref().and_then(|last| last.parse::<Timestamp>().ok());
        // A time far ahead is that of a wrong clock, and must not stop the job.
        is_due = began.is_none_or(|began| now.duration_since(began).unsigned_abs() >= gap);
        Ok(if is_due { Some(now.to_string()) } else { last })
    })?;
    Ok(is_due.then_some(turn))
}
