//! What a command does while it waits for another writer.

use std::io::IsTerminal;
use std::sync::Once;
use std::sync::atomic::Ordering;
use std::time::Duration;

use geostrata_core::{Timeouts, Waiter};
use geostrata_inbox::parse_duration;
use geostrata_model::{Error, Result};

use crate::report::{Form, Report};
use crate::running::INTERRUPTED;

/// Whoever ran the command. They are told of a long wait, and can end it with Ctrl-C.
pub struct User {
    notice: Once,
}

impl User {
    pub fn new() -> Self {
        Self { notice: Once::new() }
    }
}

impl Waiter for User {
    fn has_given_up(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }

    fn accepts_delay(&self, subject: &str) -> bool {
        if std::io::stderr().is_terminal() {
            let notice = format!("waiting for {subject}, which another writer has locked");
            self.notice.call_once(|| _ = Report::default().notices([notice]).print(Form::Text));
        }
        true
    }
}

/// The timeouts that `STRATA_LOCK_TIMEOUT` and `STRATA_IDLE_TIMEOUT` set, or else the defaults.
pub fn timeouts() -> Result<Timeouts> {
    let usual = Timeouts::default();
    Ok(Timeouts {
        lock: duration_in("STRATA_LOCK_TIMEOUT")?.unwrap_or(usual.lock),
        idle: duration_in("STRATA_IDLE_TIMEOUT")?.unwrap_or(usual.idle),
    })
}

fn duration_in(variable: &str) -> Result<Option<Duration>> {
    let text = std::env::var_os(variable).filter(|text| !text.is_empty());
    let duration = text.map(|text| parse_duration(&text.to_string_lossy())).transpose();
    duration.map_err(|error| Error::invalid(format!("{variable}: {}", error.message())))
}
