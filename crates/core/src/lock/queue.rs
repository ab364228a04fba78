//! The threads of one process that want a lock, first come first served.
//!
//! Only the first in line asks the system or PostgreSQL for the lock. So however many wait, they
//! use one file or one connection between them.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use geostrata_model::Result;

use crate::mutex::held;
use crate::store::files::Lock;

/// How often a waiting thread checks whether to go on. It gets a lock that comes free at once.
pub(super) const POLL: Duration = Duration::from_millis(50);
/// A lock that is waited for this long without changing hands is *stalled*.
pub(super) const STALL: Duration = Duration::from_millis(500);

/// A queue for each lock that is held or waited for, by the lock's name.
#[derive(Clone, Default)]
pub(crate) struct LockQueues(Arc<Mutex<HashMap<String, Queue>>>);

#[derive(Default)]
struct Queue {
    /// Each with its ticket's number. The first holds the lock, or is asking for it.
    threads: VecDeque<(u64, Thread)>,
    tickets_issued: u64,
    /// Since when threads have waited in vain. It outlives those that give up, so that the next
    /// one knows at once that the lock is stalled.
    blocked_since: Option<Instant>,
}

/// A place in a queue. Dropping it lets the next thread move up.
struct Ticket {
    queues: LockQueues,
    name: String,
    number: u64,
}

impl LockQueues {
    /// Waits in line, and then for `take` to get the lock within the time that it is given.
    ///
    /// While the lock is not free, `goes_on` is called every [`POLL`] with whether it is stalled.
    /// If that returns false, the wait ends without the lock.
    pub fn acquire(
        &self,
        name: &str,
        mut take: impl FnMut(Duration) -> Result<Option<Lock>>,
        mut goes_on: impl FnMut(bool) -> bool,
    ) -> Result<Option<Lock>> {
        let ticket = self.join(name);
        let mut time = Duration::ZERO;
        loop {
            if !ticket.is_first() {
                thread::park_timeout(time);
            }
            if ticket.is_first()
                && let Some(lock) = take(time)?
            {
                ticket.with_queue(|queue| queue.blocked_since = None);
                // They are dropped in this order, so the next in line finds the lock free.
                return Ok(Some(Box::new((lock, ticket))));
            }
            let since = ticket.with_queue(|it| *it.blocked_since.get_or_insert_with(Instant::now));
            if !goes_on(since.elapsed() >= STALL) {
                return Ok(None);
            }
            time = POLL;
        }
    }

    fn join(&self, name: &str) -> Ticket {
        let mut queues = held(&self.0);
        let queue = queues.entry(name.to_owned()).or_default();
        queue.tickets_issued += 1;
        queue.threads.push_back((queue.tickets_issued, thread::current()));
        Ticket { queues: self.clone(), name: name.to_owned(), number: queue.tickets_issued }
    }
}

impl Ticket {
    fn with_queue<T>(&self, work: impl FnOnce(&mut Queue) -> T) -> T {
        work(held(&self.queues.0).get_mut(&self.name).expect("a queue outlives its tickets"))
    }

    fn is_first(&self) -> bool {
        self.with_queue(|queue| queue.threads[0].0 == self.number)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut queues = held(&self.queues.0);
        let Some(queue) = queues.get_mut(&self.name) else { return };
        queue.threads.retain(|(number, _)| *number != self.number);
        match queue.threads.front() {
            Some((_, next)) => next.unpark(),
            None if queue.blocked_since.is_none() => drop(queues.remove(&self.name)),
            None => {}
        }
    }
}
