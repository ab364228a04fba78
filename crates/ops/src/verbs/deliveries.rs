//! Loading packages, and trying them out.

use std::path::PathBuf;

use geostrata_access::{Role, Session};
use geostrata_core::{Database, Preview};
use geostrata_formats::require_no_parts;
use geostrata_load::{
    CommitType, Constraints, LoadOptions, Loaded, Progress, RECORDED_FAULTS, load, preview,
};
use geostrata_model::{Error, ErrorKind, Result, hint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batches::BatchInfo;
use crate::options::{Change, Favor, FormulaChoice, Previewing, Reading, Returning, Writing};
use crate::values::{Names, parsed, word};
use crate::{Caller, Connection, FileName, Files, Operation};

/// How many check errors a server's answer lists.
const LISTED: usize = 10_000;

/// A package, and how it is read.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Package {
    /// A zip, a folder, a workbook, or loose files
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<FileName>,
    /// The table for plain files [default: the one of each file's name]
    #[arg(long, value_name = "T")]
    pub table: Option<String>,
    /// The package's format [default: the one that its name or its files match]
    #[arg(long, value_name = "F")]
    pub format: Option<String>,
    /// The facility [default: the one in the package's name, else the format's]
    #[arg(long, value_name = "CODE")]
    pub facility: Option<String>,
    /// The key of the table to create, when a plain file has none to go to
    #[arg(long, value_name = "COLS", allow_negative_numbers = true, conflicts_with = "format")]
    pub key: Option<Names>,
    /// Leave out the constraints that the file declares for such a table
    #[arg(long, conflicts_with = "format")]
    #[serde(default)]
    pub no_constraints: bool,
    /// How its files are read.
    #[command(flatten)]
    #[serde(flatten)]
    pub reading: Reading,
    /// Where it goes, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// The side to keep where the edits in an export conflict with later work
    #[arg(long, value_name = "SIDE", value_parser = word::<Favor>())]
    pub favor: Option<Favor>,
    /// Which copy of an export it is.
    #[command(flatten)]
    #[serde(flatten)]
    pub returning: Returning,
    /// Take keys that differ from stored ones only in spelling for other rows
    #[arg(long)]
    #[serde(default)]
    pub exact_keys: bool,
}

impl Package {
    fn prepare<'a>(
        &self,
        session: &'a Session,
        caller: &Caller<'_>,
    ) -> Result<(&'a Database, Vec<PathBuf>, LoadOptions)> {
        // A failed batch would keep the URL in its record, password and all.
        if self.files.iter().any(|file| file.to_string().contains("://")) {
            return Err(Error::invalid("load takes files, not URLs")
                .with_hint(hint!({strata import} " reads a postgresql:// URL")));
        }
        let version = caller.or_usual(self.to.version.as_deref());
        let db = session.unlimited_editor(version)?;
        if caller.transfer.is_some() {
            // While it waits it has no batch, which would hold a lock and end as failed.
            db.wait_until_writable(version)?;
        }
        let options = LoadOptions {
            table: self.table.clone(),
            format: self.format.clone(),
            facility: self.facility.clone(),
            version: Some(version.to_owned()),
            cancel: caller.cancel.clone(),
            key: self.key.clone().map(Into::into),
            constraints: if self.no_constraints { Constraints::Leave } else { Constraints::Take },
            crs: self.reading.crs()?,
            date_order: self.reading.date_order,
            framing: self.reading.framing()?,
            xy: self.reading.xy()?,
            loss: self.reading.loss.loss(),
            favor: self.favor.map(Into::into),
            exact_keys: self.exact_keys,
            copy: self.returning.copy,
            message: self.to.message.message.clone(),
            ..LoadOptions::default()
        };
        Ok((db, self.files.iter().map(|name| caller.input(name)).collect::<Result<_>>()?, options))
    }
}

/// How a load ended. What is wrong with a server or with `expect`, not with the package, is an error.
fn ended(loaded: Loaded, is_dry_run: bool, caller: &Caller<'_>) -> Result<BatchInfo> {
    let Loaded { batch, mut report, mut failure, seen } = loaded;
    let is_served = caller.transfer.is_some();
    let is_not_the_package = |error: &mut Error| match error.kind() {
        ErrorKind::Io | ErrorKind::Damaged | ErrorKind::Unavailable => is_served,
        kind => kind == ErrorKind::Stale,
    };
    if let Some(error) = failure.take_if(is_not_the_package) {
        return Err(error);
    }
    if is_served && failure.is_some() && caller.cancel.load(std::sync::atomic::Ordering::Relaxed) {
        // This is no answer to keep for a client that comes back and repeats its request.
        return Err(Error::new(
            ErrorKind::Busy,
            "the load was stopped, since its client went away",
        ));
    }
    if is_served {
        report.errors.truncate(LISTED);
    }
    Ok(BatchInfo {
        batch: (!is_dry_run).then_some(batch.id),
        dry_run: Some(is_dry_run),
        seen,
        error: failure.map(|error| caller.failure(&error)),
        ..BatchInfo::of(batch, report, caller)?
    })
}

/// Check a package or plain files, and commit their rows as one batch
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct LoadPackage {
    /// How rows meet those that exist [default: the format's, else the database's]
    #[arg(long, value_name = "TYPE", value_parser = parsed::<CommitType>)]
    pub commit_type: Option<CommitType>,
    /// The package.
    #[command(flatten)]
    #[serde(flatten)]
    pub package: Package,
    /// Who delivered the package; through a server, only an admin names another [default: the author]
    #[arg(long, value_name = "NAME")]
    pub submitter: Option<String>,
    /// A dry run, which leaves no batch, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
    /// Write the check errors to a .csv or .xlsx file
    #[arg(long, value_name = "FILE")]
    pub errors: Option<FileName>,
    /// Write the rejected rows to a file, for repair
    #[arg(long, value_name = "FILE")]
    pub rejected: Option<FileName>,
    /// Replace those files if they exist
    #[arg(long)]
    #[serde(default)]
    pub overwrite: bool,
    /// Formulas in those files.
    #[command(flatten)]
    #[serde(flatten)]
    pub formulas: FormulaChoice,
}

impl Operation for LoadPackage {
    type Report = BatchInfo;
    const NAME: &str = "loadPackage";

    fn files(&self) -> Files {
        let outputs = Files::writing(self.errors.iter().chain(&self.rejected), self.overwrite);
        Files { inputs: self.package.files.clone(), ..outputs }
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let session = self.preview.session(caller);
        if self.submitter.as_ref().is_some_and(|name| name != session.name()) {
            session.require(Role::Admin)?;
        }
        let (db, paths, options) = self.package.prepare(&session, caller)?;
        let loss = self.package.reading.loss;
        let writing =
            Writing { overwrite: self.overwrite, xy: None, loss, formulas: self.formulas };
        let options = LoadOptions {
            commit_type: self.commit_type,
            dry_run: self.preview.dry_run,
            submitter: self.submitter.or_else(|| Some(session.name().to_owned())),
            errors_to: self.errors.map(|name| writing.to(&name, caller)).transpose()?,
            rejected_to: self.rejected.map(|name| writing.to(&name, caller)).transpose()?,
            ..options
        };
        ended(load(db, &paths, &options, caller.progress)?, options.dry_run, caller)
    }

    fn perform(self, connection: &Connection, progress: &dyn Progress) -> Result<Self::Report> {
        // A server cannot see these files, and would have committed before they were in the way.
        let is_remote = connection.database().is_err();
        if let Some(rejected) = self.rejected.as_ref().filter(|_| is_remote && !self.overwrite) {
            require_no_parts(rejected.on_this_machine())?;
        }
        connection.send(self, progress)
    }
}

/// Try a package under each commit type that it may have
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PreviewPackage {
    /// The package.
    #[serde(flatten)]
    pub package: Package,
}

/// What loading a package would do.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Previews {
    /// The commit type of a load that names none.
    pub default: CommitType,
    /// A dry run for each commit type.
    pub previews: Vec<PackagePreview>,
}

/// A dry run under one commit type.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PackagePreview {
    /// What it would do.
    #[serde(flatten)]
    pub batch: BatchInfo,
    /// What the package's format calls the type.
    pub label: String,
}

impl Operation for PreviewPackage {
    type Report = Previews;
    const NAME: &str = "previewPackage";

    fn files(&self) -> Files {
        Files::reading(&self.package.files)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let session = caller.session.previewing(Preview { dry_run: true, expect: None });
        let (db, paths, options) = self.package.prepare(&session, caller)?;
        let options = LoadOptions { submitter: Some(session.name().to_owned()), ..options };
        let all = preview(db, &paths, &options, caller.progress)?;
        let mut previews: Vec<PackagePreview> = Vec::new();
        for (label, loaded) in all.runs {
            let mut batch = ended(loaded, true, caller)?;
            if previews.iter().any(|earlier| earlier.batch.report.errors == batch.report.errors) {
                batch.report.errors.truncate(RECORDED_FAULTS);
            }
            previews.push(PackagePreview { batch, label });
        }
        Ok(Previews { default: all.default, previews })
    }
}
