//! The log: one line an event, on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result};
use serde::Deserialize;
use tracing::Level;
use tracing::subscriber::set_global_default;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

/// How many lines wait for a slow reader of the log before further ones are dropped.
const BACKLOG: usize = 20_000;
/// How long lines are gathered, so that a busy server does not wake a thread for each.
const GATHER: Duration = Duration::from_millis(20);

pub(super) static DROPPED: AtomicU64 = AtomicU64::new(0);

/// What is logged, and how.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// The form of a line. Without one, that is text on a terminal and JSON elsewhere.
    pub format: Option<LogFormat>,
    /// The least that is logged.
    pub level: LogLevel,
}

/// The form of a line in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    /// A JSON object.
    Json,
    /// Names and values, for people.
    Text,
}

/// How much is logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogLevel {
    /// Failures.
    Error,
    /// Also what needs a look, such as conflicts that stop a reconcile.
    Warn,
    /// Also each request, and each run of a job that did something.
    #[default]
    Info,
    /// Also health checks, scrapes and idle runs.
    Debug,
}

/// The process's log. Dropping it waits a moment for the last lines to be written.
pub struct Logging(Queue);

enum Entry {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

/// Keeps requests from ever waiting for whoever reads the log.
#[derive(Clone)]
struct Queue(SyncSender<Entry>);

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.0.try_send(Entry::Line(line.to_vec())).is_err() {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    /// Sends the events of this process's servers to standard error. A process can do that once.
    pub fn start(self) -> Result<Logging> {
        let failed = || Error::new(ErrorKind::Io, "cannot start the log");
        let (sender, entries) = mpsc::sync_channel(BACKLOG);
        let writer = move || {
            let mut out = io::BufWriter::new(io::stderr());
            while let Ok(first) = entries.recv() {
                for entry in std::iter::once(first).chain(entries.try_iter()) {
                    match entry {
                        Entry::Line(line) => drop(out.write_all(&line)),
                        Entry::Flush(done) => drop((out.flush(), done.send(()))),
                    }
                }
                drop(out.flush());
                std::thread::sleep(GATHER);
            }
        };
        let thread = std::thread::Builder::new().name("log".to_owned());
        thread.spawn(writer).map_err(|cause| failed().because(cause))?;

        let level = match self.level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
        };
        // Libraries log addresses and statements, which may hold secrets.
        let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let (queue, logging) = (Queue(sender.clone()), Logging(Queue(sender)));
        let lines = tracing_subscriber::fmt().with_max_level(level).with_target(false);
        let lines = lines.with_writer(move || queue.clone());
        let usual = if io::stderr().is_terminal() { LogFormat::Text } else { LogFormat::Json };
        let set = match self.format.unwrap_or(usual) {
            LogFormat::Text => set_global_default(lines.finish().with(only_ours)),
            LogFormat::Json => {
                set_global_default(lines.json().flatten_event(true).finish().with(only_ours))
            }
        };
        set.map(|()| logging).map_err(|cause| failed().because(cause))
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        let (done, flushed) = mpsc::sync_channel(1);
        if self.0.0.try_send(Entry::Flush(done)).is_ok() {
            _ = flushed.recv_timeout(Duration::from_secs(1));
        }
    }
}
