//! Calling decoders of other libraries, which panic on some kinds of damage.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });

/// Whether a panic of this thread would now be caught, and reported as a damaged file.
///
/// A program's panic hook can ask this, and then print nothing.
pub fn is_panic_caught() -> bool {
    GUARDED.get()
}

/// Runs a step of a decoder. Its panic becomes an error.
pub(crate) fn guard<T, E: Into<Cause>>(step: impl FnOnce() -> Result<T, E>) -> Result<T, Cause> {
    let outer = GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(step));
    GUARDED.set(outer);
    outcome.map_err(|_| "its encoded values are inconsistent")?.map_err(Into::into)
}
