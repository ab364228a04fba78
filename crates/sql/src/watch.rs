//! Stopping a statement that has been cancelled, or has run out of time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use geostrata_model::{Error, Result};

/// Stops statements from another thread. They fail as `Refused`, as do any that start later.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Stops them, within some milliseconds.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether they have been told to stop.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            Err(Error::refused("the statement was cancelled"))
        } else {
            Ok(())
        }
    }
}

/// Cancels for as long as the flag is set, as by a signal handler.
impl From<Arc<AtomicBool>> for Cancel {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}

/// What every part of a running statement looks at now and then.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    cancel: Cancel,
    /// Set once no one wants the rest of the answer.
    pub abandoned: Cancel,
    started: Instant,
    time: Option<Duration>,
}

impl Watch {
    pub fn start(cancel: &Cancel, time: Option<Duration>) -> Self {
        Self { cancel: cancel.clone(), abandoned: Cancel::default(), started: Instant::now(), time }
    }

    /// The same for one query of a statement, which can be abandoned on its own.
    pub fn fork(&self) -> Self {
        Self { abandoned: Cancel::default(), ..self.clone() }
    }

    pub fn check(&self) -> Result<()> {
        self.cancel.check().and(self.abandoned.check())?;
        self.time.filter(|time| self.started.elapsed() > *time).map_or(Ok(()), |time| {
            Err(Error::refused(format!("the query took longer than the limit of {time:?}"))
                .with_hint("narrow it by key or by extent"))
        })
    }
}
