//! The waiting of a follower: for something new, and after a failure.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use geostrata_core::Database;
use geostrata_model::{Error, ErrorKind, Result, StateId};

const POLL: Duration = Duration::from_millis(100);
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Waits that end early once `stop` is set.
pub struct Pace<'a> {
    stop: &'a AtomicBool,
}

impl<'a> Pace<'a> {
    /// Watches `stop`.
    pub fn new(stop: &'a AtomicBool) -> Self {
        Self { stop }
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn polls(&self, most: Duration) -> impl Iterator<Item = ()> {
        let polls = (0..most.as_millis() / POLL.as_millis()).take_while(|_| !self.is_stopped());
        polls.map(|_| std::thread::sleep(POLL))
    }

    /// Lets some time pass.
    pub fn pause(&self, time: Duration) {
        self.polls(time).for_each(drop);
    }

    /// After a run that reached `state`, waits at most so long for the version to move on. If the
    /// database cannot say, the wait ends, and the next run reports why.
    pub fn await_change(&self, db: &Database, version: &str, state: StateId, most: Duration) {
        let is_same = |(): &()| db.snapshot(version).is_ok_and(|now| now.id() == state);
        self.polls(most.max(FIRST_WAIT)).take_while(is_same).for_each(drop);
    }

    /// Runs `work` until it succeeds, with a longer pause after each failure that may pass, of which
    /// it tells `retrying`. Gives nothing once it has been told to stop.
    pub fn persist<T>(
        &self,
        mut work: impl FnMut() -> Result<T>,
        mut retrying: impl FnMut(&Error, Duration),
    ) -> Result<Option<T>> {
        use ErrorKind::{Busy, Io, Unavailable};
        let mut wait = FIRST_WAIT;
        while !self.is_stopped() {
            match work() {
                Err(error) if matches!(error.kind(), Io | Busy | Unavailable) => {
                    retrying(&error, wait)
                }
                ended => return ended.map(Some),
            }
            self.pause(wait);
            wait = LONGEST_WAIT.min(wait * 2);
        }
        Ok(None)
    }
}
