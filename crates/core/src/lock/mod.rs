//! Waiting for locks: in order of arrival, up to a deadline, and only while the caller still cares.
//!
//! A lock itself is a file lock or a PostgreSQL advisory lock. The threads of one process line up
//! for it in a [`LockQueues`], and each asks its [`Wait`] whether to go on.

mod lease;
mod queue;
mod versions;
mod wait;

use std::time::Duration;

pub(crate) use self::lease::Lease;
pub(crate) use self::queue::LockQueues;
pub use self::wait::Waiter;
pub(crate) use self::wait::{Refusal, Wait, uninterrupted};
use crate::Database;
use crate::mutex::held;

/// How long writers may hold each other up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// How long a write waits for a lock before it fails as `Busy`. The default of ten minutes
    /// outlasts a large import, and an idle transaction.
    pub lock: Duration,
    /// How long a [paused](crate::Draft::pause) draft keeps its version locked. The default is a
    /// minute.
    pub idle: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { lock: Duration::from_secs(600), idle: Duration::from_secs(60) }
    }
}

impl Database {
    /// The timeouts of this handle.
    pub fn timeouts(&self) -> Timeouts {
        *held(&self.store.timeouts)
    }

    /// Sets the timeouts of this handle and all its clones. They are not stored in the database.
    pub fn set_timeouts(&self, timeouts: Timeouts) {
        *held(&self.store.timeouts) = timeouts;
    }
}
