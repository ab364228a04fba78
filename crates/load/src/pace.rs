//! The waiting of a follower: for something new, and after a failure.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use geostrata_core::Database;
use geostrata_model::{Error, ErrorKind, StateId};

const POLL: Duration = Duration::from_millis(100);
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Waits that end early once `stop` is set.
pub struct Pace<'a> {
    stop: &'a AtomicBool,
    next_wait: Duration,
}

impl<'a> Pace<'a> {
    /// Starts with no failure behind it.
    pub fn new(stop: &'a AtomicBool) -> Self {
        Self { stop, next_wait: FIRST_WAIT }
    }

    /// Whether it has been told to stop.
    pub fn is_stopped(&self) -> bool {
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
    pub fn await_change(&mut self, db: &Database, version: &str, state: StateId, most: Duration) {
        self.next_wait = FIRST_WAIT;
        let is_same = |(): &()| db.snapshot(version).is_ok_and(|now| now.id() == state);
        self.polls(most.max(FIRST_WAIT)).take_while(is_same).for_each(drop);
    }

    /// How long to pause after a failure, longer each time; none if waiting cannot cure it.
    pub fn retry_after(&mut self, error: &Error) -> Option<Duration> {
        let passes =
            matches!(error.kind(), ErrorKind::Io | ErrorKind::Busy | ErrorKind::Unavailable);
        let longer = LONGEST_WAIT.min(self.next_wait * 2);
        passes.then(|| std::mem::replace(&mut self.next_wait, longer))
    }
}
