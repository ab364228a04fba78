//! Calling the library without the GIL, so that Ctrl-C stops it, and raising its errors.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use geostrata::files::Progress;
use geostrata::{Database, Error, ErrorKind, Result, Wording};
use geostrata_ops::{Connection, Failure};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// How often Python is asked whether a signal has come.
pub(crate) const GLANCE: Duration = Duration::from_millis(50);
/// How long an interrupted call to a server has to close its connection.
const GRACE: Duration = Duration::from_secs(1);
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

/// Like [`call`], for work on a connection. A server that has stopped listening, or cannot be
/// reached, is not waited for after Ctrl-C.
pub(crate) fn call_on<T: Send + 'static>(
    py: Python<'_>,
    connection: &Connection,
    work: impl FnOnce(&Connection, &Stop) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    call(py, |stop| {
        let connection = connection.cancelled_by(stop.0.clone());
        if connection.database().is_ok() {
            return work(&connection, stop);
        }
        let (sender, receiver) = channel();
        let flag = stop.clone();
        let worker = std::thread::spawn(move || _ = sender.send(work(&connection, &flag)));
        loop {
            let going_on = stop.proceed();
            match receiver.recv_timeout(if going_on.is_ok() { GLANCE } else { GRACE }) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => going_on?,
                Err(RecvTimeoutError::Disconnected) => {
                    std::panic::resume_unwind(worker.join().expect_err("it sends unless it panics"))
                }
            }
        }
    })
}

/// Reads a request, or a part of one, that the Python half has written.
pub(crate) fn request<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(|cause| raised(geostrata_ops::wrong_request(&cause)))
}

/// A report as JSON.
pub(crate) fn report(done: impl Serialize) -> String {
    json!(done).to_string()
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

/// Raises the error that a report holds.
#[pyfunction]
pub(crate) fn raise_failure(failure: &str) -> PyResult<()> {
    Err(raised(request::<Failure>(failure)?.into()))
}

/// The exception of the error's kind.
pub(crate) fn raised(error: Error) -> PyErr {
    Python::attach(|py| {
        let failure = Failure { message: error.in_full(), ..Failure::of(&error, Wording::Python) };
        let details = (report(failure),);
        let made = py.import("geostrata._errors").and_then(|it| it.call_method1("parse", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}
