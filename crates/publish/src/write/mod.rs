//! Bringing a publication up to date.
//!
//! A reader of the glob sees a file as soon as it has its name, before any manifest lists it. So a
//! publisher first claims, in the manifest, the state that it is going to reach. Whoever finds a
//! claim does exactly that job before any other. Every file that is ever visible therefore holds
//! the right rows under the right column names, and at worst repeats another.

mod advance;
mod dropped;
mod file;
mod follow;
mod pins;
mod readme;
mod source;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use geostrata_core::{Counts, Database, Snapshot, Version};
use geostrata_formats::Loss;
use geostrata_load::{Progress, Silent};
use geostrata_model::{Error, ErrorKind, Result, StateId, Table};
use jiff::Timestamp;
use serde::Serialize;

pub use self::follow::{Event, follow};
use self::pins::Pins;
use crate::columns::Columns;
use crate::location::{Access, Location, require_size};
use crate::manifest::{self, Current, FORMAT, Manifest, Position, Source};

/// How often a publisher starts again because another has got ahead of it.
const ATTEMPTS: usize = 20;

/// What to publish. The location remembers `columns`, `with_dropped`, `since` and `loss`.
#[derive(Clone, Debug)]
pub struct PublishOptions {
    /// The version, if not `default`.
    pub version: Option<String>,
    /// The only columns to publish, beside the key. They may include dropped ones.
    pub columns: Option<Vec<String>>,
    /// Without `columns`, also release the earlier values of columns that have been dropped.
    pub with_dropped: bool,
    /// Leave out earlier history: the rows of that time all start at this moment.
    pub since: Option<Timestamp>,
    /// Whether curves may be straightened and M values dropped.
    pub loss: Loss,
    /// Merge the small files now, however few they are.
    pub roll_up: bool,
    /// How long a file that has been replaced stays, for readers that are still at it.
    pub grace: Duration,
    /// Write nothing, and only say what would be published.
    pub dry_run: bool,
}

impl Default for PublishOptions {
    fn default() -> Self {
        Self {
            version: None,
            columns: None,
            with_dropped: false,
            since: None,
            loss: Loss::Refuse,
            roll_up: false,
            grace: Duration::from_secs(3600),
            dry_run: false,
        }
    }
}

/// What one run did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Published {
    /// The location, in full.
    pub location: String,
    /// The table's name.
    pub table: String,
    /// The version's name.
    pub version: String,
    /// The state that the publication is complete up to.
    pub to: StateId,
    /// Whether this run began the publication.
    pub first: bool,
    /// The table's present columns that are published.
    pub columns: Vec<String>,
    /// The table's present columns that are not.
    pub withheld: Vec<String>,
    /// The columns that this run released for the first time, dropped ones included.
    pub released: Vec<String>,
    /// The row states that were written.
    #[serde(flatten)]
    pub counts: Counts,
    /// How many edit moments they have.
    pub moments: u64,
    /// The oldest of those.
    #[schemars(with = "Option<geostrata_model::Moment>")]
    pub oldest: Option<Timestamp>,
    /// The newest of those.
    #[schemars(with = "Option<geostrata_model::Moment>")]
    pub newest: Option<Timestamp>,
    /// The data files that were written, roll-ups included.
    pub files: Vec<String>,
    /// Their size.
    pub bytes: u64,
    /// How many files were replaced by roll-ups.
    pub rolled_up: usize,
    /// How many replaced files were deleted, their grace period being over.
    pub removed: usize,
    /// What the owner should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// Publishes the row states of a table that `url` lacks. `url` is a folder or `s3://BUCKET/PATH`.
///
/// It blocks, so an asynchronous caller needs a thread that may.
pub fn publish(
    db: &Database,
    table: &str,
    url: &str,
    options: &PublishOptions,
) -> Result<Published> {
    publish_with_progress(db, table, url, options, &Silent)
}

/// Like [`publish`], and reports the rows as they are written.
pub fn publish_with_progress(
    db: &Database,
    table: &str,
    url: &str,
    options: &PublishOptions,
    progress: &dyn Progress,
) -> Result<Published> {
    publish_to(db, table, &Location::open(url, Access::Signed)?, options, progress)
}

pub(crate) fn publish_to(
    db: &Database,
    table: &str,
    location: &Location,
    options: &PublishOptions,
    progress: &dyn Progress,
) -> Result<Published> {
    let (mut done, mut attempts) = (Published::default(), 1..ATTEMPTS);
    loop {
        // The manifest is read first, so that it cannot be ahead of the head.
        let current = Manifest::read(location)?;
        let version = db.version(options.version.as_deref().unwrap_or("default"))?;
        let head = db.snapshot_of(version.head)?;
        let table = head.schema().table(table)?.clone();
        let (pins, done) = (Pins::of(db, location), &mut done);
        let mut run = Run { db, location, options, progress, version, head, table, pins, done };
        match run.attempt(current.as_ref()) {
            Ok(()) => return Ok(std::mem::take(run.done)),
            Err(error) => {
                // Whatever failed, it may have been for acting on a manifest that has gone.
                let bytes = |current: Option<Current>| current.map(|it| it.document.bytes);
                let is_stale = matches!(error.kind(), ErrorKind::Pruned | ErrorKind::Damaged)
                    && Manifest::read(location).is_ok_and(|now| bytes(now) != bytes(current));
                if !(is_stale || error.kind() == ErrorKind::Busy) || attempts.next().is_none() {
                    return Err(error);
                }
            }
        }
    }
}

struct Run<'a> {
    db: &'a Database,
    location: &'a Location,
    options: &'a PublishOptions,
    progress: &'a dyn Progress,
    version: Version,
    head: Snapshot,
    table: Arc<Table>,
    pins: Pins<'a>,
    done: &'a mut Published,
}

impl Run<'_> {
    fn attempt(&mut self, found: Option<&Current>) -> Result<()> {
        let listed = self.location.list()?.unwrap_or_default();
        let mut current = found.cloned();
        let mut manifest = match found {
            Some(found) => self.resume(&found.manifest, &listed)?,
            None => self.begin(&listed)?,
        };
        if let Some(pending) = manifest.pending.filter(|_| !self.options.dry_run) {
            manifest =
                self.advance(&mut current, manifest, &self.db.snapshot_of(pending.state)?)?;
        }
        let manifest = self.advance(&mut current, manifest, &self.head.clone())?;
        self.describe(&manifest);
        match current.filter(|_| !self.options.dry_run) {
            Some(current) => self.keep_up(current, &listed),
            None => Ok(()),
        }
    }

    fn begin(&self, listed: &[(String, u64)]) -> Result<Manifest> {
        let is_in_the_way = |name: &str| name.ends_with(".parquet") || name == readme::README;
        if let Some((name, _)) = listed.iter().find(|(name, _)| is_in_the_way(name)) {
            if Manifest::read(self.location)?.is_some() {
                return Err(manifest::overtaken(self.location));
            }
            return Err(Error::refused(format!("it holds {name}, and no {}", manifest::MANIFEST))
                .in_file(self.location.address().as_ref())
                .with_hint("publish to an empty location, or restore the manifest"));
        }
        Ok(Manifest {
            geostrata_publication: FORMAT,
            source: Source::new(self.db, &self.version, &self.head, &self.table, self.options)?,
            position: Position::default(),
            pending: None,
            gaps: Vec::new(),
            columns: Columns::default(),
            sequence: 0,
            files: Vec::new(),
            retired: Vec::new(),
        })
    }

    fn resume(&self, manifest: &Manifest, listed: &[(String, u64)]) -> Result<Manifest> {
        let same =
            manifest.require_same(self.db, &self.version, &self.head, &self.table, self.options);
        same.map_err(|error| error.in_file(self.location.address().as_ref()))?;
        for file in &manifest.files {
            let size = listed.iter().find(|(name, _)| *name == file.name).map(|(_, size)| *size);
            require_size(&self.location.path(&file.name), size, file.seal.bytes)?;
        }
        let mut manifest = manifest.clone();
        manifest.source.accept_loss |= self.options.loss == Loss::Accept;
        Ok(manifest)
    }

    fn describe(&mut self, manifest: &Manifest) {
        let shown = manifest.columns.at(Timestamp::MAX).columns.iter();
        let columns: Vec<String> = shown.map(|column| column.field.name.clone()).collect();
        let names = self.table.columns.iter().map(|column| column.name.clone());
        let done = &mut *self.done;
        done.withheld = names.filter(|name| !columns.contains(name)).collect();
        (done.location, done.columns) = (self.location.address().to_owned(), columns);
        (done.table, done.version) = (self.table.name.clone(), self.version.name.clone());
        done.to = self.head.id();
    }
}
