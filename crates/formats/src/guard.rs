//! Calling decoders of other libraries, which panic on some kinds of damage.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Runs a step of a decoder. Its panic becomes an error and is not printed; every other panic
/// reaches the hook that was there before.
pub(crate) fn guard<T, E: Into<Cause>>(step: impl FnOnce() -> Result<T, E>) -> Result<T, Cause> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                previous(info);
            }
        }));
    });
    let outer = GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(step));
    GUARDED.set(outer);
    outcome.map_err(|_| "its encoded values are inconsistent")?.map_err(Into::into)
}
