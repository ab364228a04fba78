//! Calling the library without the GIL, so that Ctrl-C stops it, and raising its errors.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use geostrata::files::Progress;
use geostrata::{Database, Error, ErrorKind, Result, Wording};
use pyo3::prelude::*;
use serde_json::Value as Json;

/// How often Python is asked whether a signal has come.
pub(crate) const GLANCE: Duration = Duration::from_millis(50);
/// Planning a query recurses. Only the pages that are used cost anything.
const STACK_BYTES: usize = 16 << 20;

/// Set once the caller has been interrupted.
#[derive(Clone, Default)]
pub(crate) struct Stop(pub Arc<AtomicBool>);

impl Progress for Stop {
    fn start(&self, _table: &str, _rows: u64) {}

    fn advance(&self, _rows: u64) {}

    fn proceed(&self) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(Error::new(ErrorKind::Busy, "it was interrupted")),
            false => Ok(()),
        }
    }
}

/// Runs `work` on a thread of its own, while this one runs Python's signal handlers.
///
/// If a handler raises, the work is told to stop and is waited for, so nothing goes on behind the
/// caller's back. A write has then been committed whole or not at all.
pub(crate) fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Stop) -> Result<T> + Send,
) -> PyResult<T> {
    require_same_process().map_err(raised)?;
    let stop = &Stop::default();
    py.detach(|| {
        std::thread::scope(|scope| {
            let (working, ended) = channel::<()>();
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            let worker = builder.spawn_scoped(scope, move || {
                let _working = working;
                Database::interruptible(stop.0.clone(), || work(stop))
            })?;
            let mut signal = Ok(());
            while signal.is_ok() && ended.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
                signal = Python::attach(|py| py.check_signals());
            }
            stop.0.store(signal.is_err(), Ordering::Relaxed);
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            signal.and_then(|()| result.map_err(raised))
        })
    })
}

/// Like [`call`], for work that gives a report.
pub(crate) fn report(
    py: Python<'_>,
    work: impl FnOnce(&Stop) -> Result<Json> + Send,
) -> PyResult<String> {
    call(py, |stop| Ok(work(stop)?.to_string()))
}

/// A forked child has none of the library's threads, and would wait for them for ever.
pub(crate) fn require_same_process() -> Result<()> {
    static FIRST: AtomicU32 = AtomicU32::new(0);
    let this = std::process::id();
    match FIRST.compare_exchange(0, this, Ordering::Relaxed, Ordering::Relaxed) {
        Err(first) if first != this => {
            Err(Error::refused("this process was forked from one that had used Geostrata")
                .with_hint("start processes with multiprocessing's \"spawn\" method"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn error_json(error: &Error) -> Json {
    geostrata_load::json::error(error, &error.in_full(), Wording::Python)
}

/// The exception of the error's kind.
pub(crate) fn raised(error: Error) -> PyErr {
    Python::attach(|py| {
        let details = (error_json(&error).to_string(),);
        let made = py.import("geostrata._errors").and_then(|it| it.call_method1("parse", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}
