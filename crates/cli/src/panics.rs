//! The panic hook of the front ends. No library installs one.

use std::panic;
use std::sync::Once;

/// Keeps the panics of file decoders, which the library turns into errors, from being printed.
///
/// Every other panic reaches the hook that was there before. Only the first call has an effect.
pub fn hide_caught_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !geostrata_formats::is_panic_caught() {
                previous(info);
            }
        }));
    });
}
