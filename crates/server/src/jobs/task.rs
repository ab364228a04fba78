//! What a job can do.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use geostrata_core::{By, Counts, Database, MergeOptions, Side};
use geostrata_inbox::{Event, Inbox};
use geostrata_load::{Loss, Silent};
use geostrata_model::{Error, Result};
use geostrata_sync::{Choices, SyncOptions, is_server, open_target};
use jiff::Span;
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::App;

/// What a job does. Each is the command of that name.
#[derive(Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Task {
    /// Brings each parent's changes into its versions.
    Reconcile {
        /// Only these versions, in this order.
        versions: Option<Vec<String>>,
        /// What counts as a conflict.
        #[serde(default)]
        by: By,
        /// The side to keep in conflicts. Without one, a version that has any stays as it is.
        favor: Option<Side>,
    },
    /// Folds changes into base storage.
    Compress {
        /// Forget, for good, the history that is older than this.
        prune_after: Option<Span>,
    },
    /// Writes a table's new row states as GeoParquet.
    Publish {
        /// The table.
        table: String,
        /// A folder, or `s3://BUCKET/PATH`.
        url: String,
        /// The version, if not `default`.
        version: Option<String>,
        /// The only columns to publish, beside the key.
        columns: Option<Vec<String>>,
        /// Whether values may be changed to fit.
        #[serde(default)]
        accept_loss: bool,
    },
    /// Brings a replica up to date.
    Sync {
        /// A `postgresql://` URL, or a file.
        target: PathBuf,
        /// The version, if not `default`.
        version: Option<String>,
        /// The only tables.
        tables: Option<Vec<String>>,
        /// The only columns, beside the keys.
        columns: Option<Vec<String>>,
        /// The PostgreSQL schema.
        schema: Option<String>,
        /// Whether values may be changed to fit.
        #[serde(default)]
        accept_loss: bool,
    },
    /// Loads the packages that have arrived in a folder, and sends the notices that are due.
    Inbox {
        /// The inbox's configuration file, or just its folder.
        path: PathBuf,
    },
}

/// A target may hold a password.
impl std::fmt::Debug for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Task({})", self.kind())
    }
}

impl Task {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Reconcile { .. } => "reconcile",
            Self::Compress { .. } => "compress",
            Self::Publish { .. } => "publish",
            Self::Sync { .. } => "sync",
            Self::Inbox { .. } => "inbox",
        }
    }

    /// Makes its relative paths start from `folder`.
    pub(crate) fn anchor(&mut self, folder: &Path) {
        match self {
            Self::Publish { url, .. } if !url.contains("://") => {
                *url = folder.join(&*url).to_string_lossy().into_owned();
            }
            Self::Sync { target, .. } if !is_server(target.as_os_str()) => {
                *target = folder.join(&*target);
            }
            Self::Inbox { path } => *path = folder.join(&*path),
            _ => {}
        }
    }
}

/// What a run that did not fail came to, in words.
#[derive(PartialEq)]
pub(super) enum Done {
    /// There was nothing to do.
    Idle(String),
    Worked(String),
    /// Someone has to look at it.
    Held(String),
}

/// A task with what it keeps from one run to the next.
pub(super) struct Worker {
    pub name: String,
    pub db: Database,
    pub stop: Arc<AtomicBool>,
    task: Task,
    inbox: Option<Inbox>,
}

fn changed(counts: Counts) -> Done {
    let Counts { inserted, updated, deleted } = counts;
    match counts.total() {
        0 => Done::Idle("no row changed".to_owned()),
        _ => Done::Worked(format!("{inserted} inserted, {updated} updated, {deleted} deleted")),
    }
}

impl Worker {
    /// Fails on what is wrong with the settings themselves. What may mend, such as a replica that
    /// is down, is left for the runs to report.
    pub fn new(name: &str, db: Database, task: &Task, stop: Arc<AtomicBool>) -> Result<Self> {
        let wrong = |what| Err(Error::invalid(format!("job {name}: {what}")));
        match task {
            Task::Reconcile { favor: Some(Side::Ancestor), .. } => {
                return wrong("favor can be edit or target");
            }
            Task::Compress { prune_after: Some(age) } if !age.is_positive() => {
                return wrong("prune_after has to be above 0");
            }
            Task::Inbox { path } => drop(geostrata_inbox::Config::of(path)?),
            _ => {}
        }
        Ok(Self { name: name.to_owned(), db, stop, task: task.clone(), inbox: None })
    }

    pub fn run(&mut self, app: &App) -> Result<Done> {
        let db = &self.db;
        match self.task.clone() {
            Task::Reconcile { versions, by, favor } => {
                self.reconcile(versions, MergeOptions { by, favor })
            }
            Task::Compress { prune_after } => {
                let before = prune_after
                    .map(|age| db.now().to_zoned_datetime(TimeZone::UTC).checked_sub(age));
                let before = before.transpose();
                let before =
                    before.map_err(|e| Error::invalid("prune_after is too long").because(e))?;
                let done = db.compress(before.map(|before| before.timestamp()))?;
                let (folded, pruned) =
                    (done.segments_folded, done.pruned.map_or(0, |it| it.states));
                if folded == 0 && pruned == 0 {
                    return Ok(Done::Idle("nothing to fold".to_owned()));
                }
                app.gate.forget();
                Ok(Done::Worked(format!("{folded} segments folded, {pruned} states pruned")))
            }
            Task::Publish { table, url, version, columns, accept_loss } => {
                let loss = Loss::accepted_if(accept_loss);
                let options = geostrata_publish::PublishOptions {
                    version,
                    columns,
                    loss,
                    ..Default::default()
                };
                let published = geostrata_publish::publish(db, &table, &url, &options)?;
                Ok(match changed(published.counts) {
                    done if published.notices.is_empty() => done,
                    Done::Idle(done) | Done::Worked(done) | Done::Held(done) => {
                        Done::Held(format!("{done}; {}", published.notices.join("; ")))
                    }
                })
            }
            Task::Sync { target, version, tables, columns, schema, accept_loss } => {
                let mut target =
                    open_target(db, target.as_os_str(), schema, Loss::accepted_if(accept_loss))?;
                let choices = Choices { version, tables, columns, ..Choices::default() };
                let options = SyncOptions {
                    choices,
                    expressions: Some(geostrata_sql::sight),
                    ..SyncOptions::default()
                };
                let synced = geostrata_sync::sync(db, &mut *target, &options, &Silent)?;
                Ok(changed(synced.tables.iter().map(|table| table.counts).sum()))
            }
            Task::Inbox { path } => self.inbox(&path),
        }
    }

    fn reconcile(&self, versions: Option<Vec<String>>, options: MergeOptions) -> Result<Done> {
        let results: Vec<_> = match versions {
            Some(names) => {
                names.into_iter().map(|name| (self.db.reconcile(&name, options), name)).collect()
            }
            None => {
                let all = self.db.reconcile_all(options)?.into_iter();
                all.map(|(version, result)| (result, version.name)).collect()
            }
        };
        let (mut moved, mut conflicted, mut failed, mut first) = (0, Vec::new(), Vec::new(), None);
        for (result, name) in results {
            match result {
                Ok(outcome) if outcome.state.is_some() => moved += 1,
                Ok(outcome) if outcome.conflicts.is_empty() => {}
                Ok(_) => conflicted.push(name),
                Err(error) => {
                    failed.push(name);
                    first.get_or_insert(error);
                }
            }
        }
        if let Some(error) = first {
            let message = format!("{} could not be reconciled", failed.join(", "));
            return Err(Error::new(error.kind(), message).because(error));
        }
        let done = format!("{moved} reconciled");
        Ok(match (moved, &conflicted[..]) {
            (0, []) => Done::Idle(done),
            (_, []) => Done::Worked(done),
            (_, names) => Done::Held(format!("{done}; conflicts stop {}", names.join(", "))),
        })
    }

    fn inbox(&mut self, path: &Path) -> Result<Done> {
        let inbox = match &mut self.inbox {
            Some(inbox) => inbox,
            none => none.insert(Inbox::open(
                &self.db,
                geostrata_inbox::Config::of(path)?,
                self.stop.clone(),
            )?),
        };
        let (job, mut filed, mut trouble) = (self.name.as_str(), 0, None);
        let waiting = inbox.once(&mut |event| match event {
            Event::Trouble(error) => trouble = Some(error),
            Event::Incomplete(_) => {}
            event => {
                filed += usize::from(matches!(event, Event::Filed { .. }));
                tracing::info!(job, event = event.to_string(), "inbox");
            }
        })?;
        let done = format!("{filed} filed, {waiting} waiting");
        trouble.map_or(Ok(if filed == 0 { Done::Idle(done) } else { Done::Worked(done) }), Err)
    }
}
