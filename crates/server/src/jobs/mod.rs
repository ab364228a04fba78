//! Work on a schedule. Each job has a thread of its own, so none holds up another.

mod claim;
mod task;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use geostrata_core::{Actor, Database};
use geostrata_model::{Error, ErrorKind, Result, Wording};
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer};

pub use self::task::Task;
use self::task::{Done, Worker};
use crate::App;
use crate::problem::panic_text;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A task, and when it is done.
#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    /// What it is called in logs and metrics, if not by its kind.
    pub name: Option<String>,
    /// The pause between one run and the next. The first is when the server starts.
    #[serde(default, deserialize_with = "some_duration")]
    pub every: Option<Duration>,
    /// The time of day, in UTC, at which it runs instead.
    pub at: Option<Time>,
    /// What it does.
    #[serde(flatten)]
    pub task: Task,
}

fn some_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    crate::config::duration(from).map(Some)
}

#[derive(Clone, Copy)]
enum Schedule {
    Every(Duration),
    Daily(Time),
}

impl Schedule {
    fn of(job: &Job, name: &str) -> Result<Self> {
        match (job.every, job.at) {
            (Some(pause), None) if !pause.is_zero() => Ok(Self::Every(pause)),
            (None, Some(time)) => Ok(Self::Daily(time)),
            _ => Err(Error::invalid(format!("job {name} needs either `every` or `at`"))
                .with_hint("write every = \"10m\", or at = \"02:30\" for once a day, in UTC")),
        }
    }

    /// The least time from the start of one run to the start of the next.
    fn gap(self) -> Duration {
        match self {
            Self::Every(pause) => pause,
            Self::Daily(_) => DAY / 2,
        }
    }

    /// The wait for the next run.
    fn wait(self, now: Timestamp, has_run: bool) -> Duration {
        match self {
            Self::Every(pause) => {
                if has_run {
                    pause
                } else {
                    Duration::ZERO
                }
            }
            Self::Daily(time) => {
                let ahead = Offset::UTC.to_datetime(now).time().duration_until(time);
                // A run that woke a moment early is not due again today.
                let least = if has_run { Duration::from_secs(60) } else { Duration::ZERO };
                match Duration::try_from(ahead) {
                    Ok(ahead) if ahead >= least => ahead,
                    Ok(ahead) => DAY + ahead,
                    Err(_) => DAY - ahead.unsigned_abs(),
                }
            }
        }
    }
}

/// The threads of a server's jobs.
pub(crate) struct Scheduler {
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Scheduler {
    /// Starts the jobs, unless one of them is set up wrongly.
    pub fn start(db: &Database, app: &App) -> Result<Self> {
        let mut scheduler = Self { stop: Arc::default(), threads: Vec::new() };
        let (mut names, mut ready) = (HashSet::new(), Vec::new());
        for job in &app.config.jobs {
            let name = job.name.as_deref().unwrap_or(job.task.kind()).to_owned();
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
                let message = format!("the name of job {name:?} is not letters, digits and -_.");
                return Err(Error::invalid(message));
            }
            if !names.insert(name.clone()) {
                return Err(Error::invalid(format!("two jobs are called {name}"))
                    .with_hint("give each a name of its own"));
            }
            let db = db.acting_as(Actor::named(format!("job:{name}")));
            let worker = Worker::new(&name, db, &job.task, scheduler.stop.clone())?;
            ready.push((Schedule::of(job, &name)?, worker));
        }
        for (schedule, worker) in ready {
            let (app, thread) = (app.clone(), thread::Builder::new().name(worker.name.clone()));
            let failed = |cause| Error::new(ErrorKind::Io, "cannot start a job").because(cause);
            scheduler
                .threads
                .push(thread.spawn(move || keep(&app, schedule, worker)).map_err(failed)?);
        }
        Ok(scheduler)
    }

    /// Lets no further run begin.
    pub fn halt(&self) {
        self.stop.store(true, Ordering::Relaxed);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
    }

    /// Whether the runs under way end by the deadline.
    pub fn wait(&self, deadline: Instant) -> bool {
        let ended = || self.threads.iter().all(JoinHandle::is_finished);
        while !ended() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        ended()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.halt();
    }
}

fn keep(app: &App, schedule: Schedule, mut worker: Worker) {
    let (name, stop) = (worker.name.clone(), worker.stop.clone());
    let (job, mut last, mut was_due) = (name.as_str(), None, false);
    loop {
        let due = Instant::now() + schedule.wait(worker.db.now(), was_due);
        while !stop.load(Ordering::Relaxed) && Instant::now() < due {
            thread::park_timeout(due.saturating_duration_since(Instant::now()));
        }
        if stop.load(Ordering::Relaxed) {
            return;
        }
        was_due = true;
        let Some(claim) = claim::claim(&worker.db, job, schedule.gap()).transpose() else {
            tracing::debug!(job, "job is another server's this time");
            continue;
        };
        let began = Instant::now();
        app.monitor.job_began(job);
        let result =
            match catch_unwind(AssertUnwindSafe(|| claim.and_then(|_claim| worker.run(app)))) {
                Ok(result) => result.map_err(|error| match error.advice() {
                    Some(hint) => format!("{}; {}", error.in_full(), hint.worded(Wording::Http)),
                    None => error.in_full(),
                }),
                Err(panic) => Err(panic_text(&*panic)),
            };
        let took = began.elapsed();
        app.monitor.job_ended(job, result.is_ok(), took);
        // What stays as it was is told once, so that a frequent job does not flood the log.
        let (ms, same) = (took.as_millis() as u64, last.as_ref() == Some(&result));
        match &result {
            Err(cause) if same => tracing::debug!(job, ms, cause, "job failed"),
            Err(cause) => tracing::error!(job, ms, cause, "job failed"),
            Ok(Done::Idle(result) | Done::Held(result)) if same => {
                tracing::debug!(job, ms, result, "job ran");
            }
            Ok(Done::Held(result)) => tracing::warn!(job, ms, result, "job ran"),
            Ok(Done::Idle(result) | Done::Worked(result)) => {
                tracing::info!(job, ms, result, "job ran");
            }
        }
        last = Some(result);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daily_job_waits_for_its_time_of_day() {
        let daily = Schedule::Daily(Time::constant(2, 30, 0, 0));
        let wait = |now: &str, has_run| daily.wait(now.parse().unwrap(), has_run).as_secs();
        assert_eq!(wait("2024-03-01T01:30:00Z", false), 3600);
        assert_eq!(wait("2024-03-01T03:30:00Z", false), 23 * 3600);
        assert_eq!(wait("2024-03-01T02:29:59Z", false), 1);
        assert_eq!(wait("2024-03-01T02:29:59Z", true), 24 * 3600 + 1);
    }
}
