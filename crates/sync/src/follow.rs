//! Syncing again whenever there is something new.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use geostrata_core::Database;
use geostrata_load::Progress;
use geostrata_model::{Error, ErrorKind, Result};

use crate::{SyncOptions, Synced, Target, sync};

const POLL: Duration = Duration::from_millis(100);
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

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
    let stopped = || stop.load(Ordering::Relaxed);
    let (mut options, mut wait) = (options.clone(), FIRST_WAIT);
    while !stopped() {
        match sync(db, target, &options, progress) {
            Ok(synced) => {
                tell(Event::Synced(&synced));
                // The replica remembers the choices, and the rest was meant for one run.
                let SyncOptions { expressions, .. } = options;
                options = SyncOptions { expressions, ..SyncOptions::default() };
                wait = FIRST_WAIT;
                while !stopped() && db.snapshot(&synced.version)?.id() == synced.to {
                    std::thread::sleep(POLL);
                }
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Io | ErrorKind::Busy | ErrorKind::Unavailable
                ) =>
            {
                tell(Event::Retrying(&error, wait));
                let polls = 0..wait.as_millis() / POLL.as_millis();
                polls.take_while(|_| !stopped()).for_each(|_| std::thread::sleep(POLL));
                wait = LONGEST_WAIT.min(wait * 2);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
