//! What the commands that run for long share: stopping at Ctrl-C, and a log.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use geostrata_core::Database;
use geostrata_model::{Error, ErrorKind, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::text::{FAINT, Line, YELLOW};

/// Set by Ctrl-C, in the commands that handle it themselves.
pub static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// A flag that the first Ctrl-C sets. The second ends the process, which is just as safe.
pub fn cancel_on_interrupt() -> Result<Arc<AtomicBool>> {
    let cancel = INTERRUPTED.clone();
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, cancel.clone())
            .and_then(|_| flag::register(signal, cancel.clone()))
            .map_err(|cause| Error::new(ErrorKind::Io, "cannot watch for Ctrl-C").because(cause))?;
    }
    Ok(cancel)
}

/// Writes a line of the log to standard error, after the time.
pub fn say(db: &Database, line: Line) {
    let line = Line::styled(FAINT, format!("{:.0} ", db.now())).then(line);
    // The work goes on when nobody reads the log.
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// The line for a failure that will be tried again.
pub fn retrying(error: &Error, wait: Duration) -> Line {
    Line::styled(YELLOW, format!("{}; trying again in {} s", error.in_full(), wait.as_secs()))
}
