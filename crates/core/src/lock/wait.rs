//! One wait for a lock, and the reasons for which it ends without the lock.

use std::cell::{LazyCell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use geostrata_model::{Error, ErrorKind, Result};

use super::queue::{LockQueues, STALL};
use crate::Database;
use crate::parallel::Interrupt;
use crate::store::files::Lock;

/// Whoever a write is done for, such as the client of a server. It is asked only while the write
/// waits for a lock, so it cannot stop a write that is at work.
pub trait Waiter: Send + Sync {
    /// Whether the write is no longer wanted. It then fails instead of taking its turn.
    fn has_given_up(&self) -> bool;

    /// How long the write may wait, in place of the database's [lock timeout](crate::Timeouts).
    fn timeout(&self) -> Option<Duration> {
        None
    }

    /// Whether to go on waiting for a lock that has not changed hands for half a second.
    /// `subject` says what is locked, as in "version repairs". It is asked repeatedly.
    fn accepts_delay(&self, _subject: &str) -> bool {
        true
    }
}

thread_local! {
    static WAITER: RefCell<Option<Arc<dyn Waiter>>> = const { RefCell::new(None) };
}

fn with_waiter<T>(waiter: Option<Arc<dyn Waiter>>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Arc<dyn Waiter>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WAITER.set(self.0.take());
        }
    }
    let _outer = Restore(WAITER.replace(waiter));
    work()
}

/// Runs work that is done for others too, so that this thread's caller cannot stop it.
pub(crate) fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    with_waiter(None, || Interrupt::default().apply(work))
}

impl Database {
    /// Runs writes on this thread for `waiter`, which can end their waits for locks.
    pub fn waiting_for<T>(waiter: Arc<dyn Waiter>, work: impl FnOnce() -> T) -> T {
        with_waiter(Some(waiter), work)
    }
}

/// Why a write did not get its turn.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    GivenUp,
    TimedOut(Duration),
    DelayDeclined,
}

impl Refusal {
    /// `subject` says what is locked.
    pub fn error(self, subject: &str) -> Error {
        let (message, next_step) = match self {
            Self::GivenUp => (format!("the wait for {subject} was interrupted"), "try again"),
            Self::TimedOut(timeout) => (
                format!("{subject} is locked by another writer; gave up after {timeout:.0?}"),
                "try again once that writer has ended, or allow a longer lock timeout",
            ),
            Self::DelayDeclined => (
                format!("{subject} is locked by another writer, and too many writes wait for it"),
                "try again once that writer has ended",
            ),
        };
        Error::new(ErrorKind::Busy, message).with_hint(format!("nothing was written; {next_step}"))
    }
}

/// A wait that has begun. It remembers its thread's caller, so another thread can check it.
pub(crate) struct Wait {
    began: Instant,
    timeout: Duration,
    /// For this long, the wait goes on even if its caller has given up.
    grace: Duration,
    interrupt: Interrupt,
    waiter: Option<Arc<dyn Waiter>>,
}

impl Wait {
    /// A wait of exactly this length, whatever the thread's waiter would choose.
    pub fn fixed(timeout: Duration) -> Self {
        Self {
            began: Instant::now(),
            timeout,
            grace: Duration::ZERO,
            interrupt: Interrupt::of_this_thread(),
            waiter: WAITER.with_borrow(Clone::clone),
        }
    }

    /// A wait of the length that the thread's waiter chooses, or else of the usual one.
    pub fn new(usual: Duration) -> Self {
        let wait = Self::fixed(usual);
        let chosen = wait.waiter.as_ref().and_then(|waiter| waiter.timeout());
        Self { timeout: chosen.unwrap_or(usual), ..wait }
    }

    /// A wait for the catalog. It can be given up only once it has stalled, because an operation
    /// that was interrupted still has to record that, as a cancelled load does in its batch.
    pub fn for_catalog(timeout: Duration) -> Self {
        Self { grace: STALL, ..Self::fixed(timeout) }
    }

    pub fn is_given_up(&self) -> bool {
        let has_left = self.waiter.as_ref().is_some_and(|waiter| waiter.has_given_up());
        (has_left || self.interrupt.is_set()) && self.began.elapsed() >= self.grace
    }

    /// The reason to stop waiting, if there is one. `stalled_on` is the subject of a stalled lock.
    pub fn refusal(&self, stalled_on: Option<&str>) -> Option<Refusal> {
        if self.is_given_up() {
            return Some(Refusal::GivenUp);
        }
        if self.began.elapsed() >= self.timeout {
            return Some(Refusal::TimedOut(self.timeout));
        }
        let is_accepted = self.waiter.as_ref()?.accepts_delay(stalled_on?);
        (!is_accepted).then_some(Refusal::DelayDeclined)
    }

    /// Waits for a lock as [`LockQueues::acquire`] does. `subject` is called only if it is needed.
    pub fn acquire(
        &self,
        queues: &LockQueues,
        name: &str,
        subject: impl FnOnce() -> String,
        take: impl FnMut(Duration) -> Result<Option<Lock>>,
    ) -> Result<Lock> {
        let subject = LazyCell::new(subject);
        let mut refusal = None;
        let lock = queues.acquire(name, take, |is_stalled| {
            refusal = self.refusal(is_stalled.then(|| subject.as_str()));
            refusal.is_none()
        })?;
        lock.ok_or_else(|| refusal.expect("only a refusal ends the wait").error(&subject))
    }
}
