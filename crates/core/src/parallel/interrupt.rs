//! Stopping a read whose answer nobody waits for any more.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use geostrata_model::{Error, ErrorKind, Result};

thread_local! {
    static CURRENT: RefCell<Interrupt> = RefCell::default();
}

impl crate::Database {
    /// Runs a read that fails with [`ErrorKind::Busy`] soon after `stop` is set. So does a write
    /// that has not reached its commit, or a wait for another writer.
    ///
    /// It holds for this thread and what that hands out to other cores. Do not call it on one of
    /// rayon's threads, which run other callers' work in between.
    pub fn interruptible<T>(stop: Arc<AtomicBool>, read: impl FnOnce() -> T) -> T {
        Interrupt(Some(Arc::new((stop, Interrupt::of_this_thread())))).apply(read)
    }
}

/// A flag, and the interrupt that was in force before it, which still counts.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(Option<Arc<(Arc<AtomicBool>, Interrupt)>>);

impl Interrupt {
    pub fn of_this_thread() -> Self {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Runs `work` with this as the thread's interrupt.
    pub fn apply<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Interrupt);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.clone());
            }
        }
        let _outer = Restore(CURRENT.replace(self));
        work()
    }

    /// The innermost flag, for work on threads that know nothing of interrupts.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.as_deref().map(|(stop, _)| stop.clone()).unwrap_or_default()
    }

    pub fn is_set(&self) -> bool {
        self.0
            .as_deref()
            .is_some_and(|(stop, outer)| stop.load(Ordering::Relaxed) || outer.is_set())
    }

    pub fn check(&self) -> Result<()> {
        if self.is_set() {
            return Err(Error::new(ErrorKind::Busy, "the read was interrupted"));
        }
        Ok(())
    }
}
