//! Bringing an arrival to its verdict, with at most one load that ends.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use geostrata_core::{Batch, BatchOutcome, Database};
use geostrata_load::{LoadOptions, Silent, load};
use geostrata_model::{Error, ErrorKind, Result};

use crate::Config;
use crate::arrival::{Arrival, Verdict};
use crate::scan::{Survey, private_copy};
use crate::text::{count, explain};

/// The submitter of a package that is in no submitter's folder.
const NOBODY: &str = "inbox";

/// How an arrival ended.
pub enum Decision {
    /// A load ended, and this is its record.
    Loaded(Verdict, Box<Batch>),
    /// The inbox would not load it, or not again, for this reason.
    Refused(String),
}

impl Decision {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Loaded(verdict, _) => *verdict,
            Self::Refused(_) => Verdict::Failed,
        }
    }
}

/// Loads an arrival unless its batches show that a load has ended. There is no decision yet if
/// the inbox is stopping, or another process is at work on it.
///
/// The batch is marked as committed in the transaction that commits its rows, so it is the only
/// thing that is believed, even straight after a load.
pub fn decide(
    db: &Database,
    config: &Config,
    arrival: &mut Arrival,
    stop: &Arc<AtomicBool>,
) -> Result<Option<Decision>> {
    let stopping = || stop.load(Ordering::Relaxed);
    loop {
        let batches = db.batches_of_arrival(&arrival.name)?;
        for batch in &batches {
            let verdict = match batch.outcome {
                BatchOutcome::Committed => Verdict::Accepted,
                BatchOutcome::Rejected => Verdict::Rejected,
                BatchOutcome::Failed => Verdict::Failed,
                BatchOutcome::Running => return Ok(None),
                BatchOutcome::Cancelled => continue,
            };
            return Ok(Some(Decision::Loaded(verdict, Box::new(batch.clone()))));
        }
        if stopping() {
            return Ok(None);
        }
        if let Some(reason) = objection(config, arrival) {
            return Ok(Some(Decision::Refused(reason)));
        }
        // A version that stays locked is not the package's fault, so the next round tries again.
        match db.wait_until_writable(config.version.as_deref().unwrap_or("default")) {
            _ if stopping() => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Busy => return Err(error),
            _ => {}
        }
        let copy = tempfile::tempdir()
            .map_err(|cause| Error::io("create", Path::new("a temporary folder"), cause))?;
        let Some(package) = private_copy(&arrival.package(), copy.path())? else {
            return Ok(Some(Decision::Refused("it changed while it was being read".to_owned())));
        };
        let attempts = arrival.attempts();
        arrival.discard_report()?;
        arrival.set_attempts(attempts + 1)?;
        let loaded = load(db, &[package], &options(config, arrival, stop), &Silent);
        // Neither an orderly stop nor a database that takes no batch is the package's fault.
        let unrecorded =
            || db.batches_of_arrival(&arrival.name).map_or(true, |all| all.len() == batches.len());
        if stopping() || loaded.is_err() && unrecorded() {
            arrival.set_attempts(attempts)?;
        }
        loaded?;
    }
}

fn objection(config: &Config, arrival: &Arrival) -> Option<String> {
    if arrival.attempts() >= config.attempts {
        let attempts = count(arrival.attempts().into(), "attempt");
        return Some(format!("it was given up after {attempts} to load it were cut short"));
    }
    Survey::of(&arrival.package()).map_or_else(|error| Some(explain(&error)), |s| s.objection)
}

fn options(config: &Config, arrival: &Arrival, stop: &Arc<AtomicBool>) -> LoadOptions {
    let own = arrival.submitter().and_then(|name| config.submitters.get(name));
    let own = own.cloned().unwrap_or_default();
    LoadOptions {
        version: config.version.clone(),
        table: config.table.clone(),
        format: own.format.or_else(|| config.format.clone()),
        commit_type: own.commit_type.or(config.commit_type),
        facility: own.facility.or_else(|| config.facility.clone()),
        submitter: Some(arrival.submitter().unwrap_or(NOBODY).to_owned()),
        arrival: Some(arrival.name.clone()),
        cancel: stop.clone(),
        errors_to: Some(arrival.error_report()),
        ..LoadOptions::default()
    }
}
