//! Syncing again whenever there is something new.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use geostrata_core::Database;
use geostrata_load::{Pace, Progress};
use geostrata_model::{Error, Result};

use crate::{SyncOptions, Synced, Target, sync};

/// Something that happened while following.
#[derive(Debug)]
pub enum Event<'a> {
    /// The replica is up to date.
    Synced(&'a Synced),
    /// A sync failed, and will be tried again after this long.
    Retrying(&'a Error, Duration),
}

/// Syncs, and again whenever the version moves, until `stop` is set. It outlasts a target that is
/// down or busy, and ends with any error that waiting cannot cure.
pub fn follow(
    db: &Database,
    target: &mut dyn Target,
    options: &SyncOptions,
    stop: &AtomicBool,
    progress: &dyn Progress,
    mut tell: impl FnMut(Event<'_>),
) -> Result<()> {
    let (mut options, pace) = (options.clone(), Pace::new(stop));
    while let Some(synced) = pace.persist(
        || sync(db, target, &options, progress),
        |error, wait| tell(Event::Retrying(error, wait)),
    )? {
        tell(Event::Synced(&synced));
        // The replica remembers the choices, and the rest was meant for one run.
        options = SyncOptions { expressions: options.expressions, ..SyncOptions::default() };
        pace.await_change(db, &synced.version, synced.to, Duration::MAX);
    }
    Ok(())
}
