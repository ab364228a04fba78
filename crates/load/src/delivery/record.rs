//! Beginning a load's batch, and ending it with a commit or without one.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use geostrata_core::{
    Batch, BatchFile, BatchOutcome, BatchStatus, Database, Draft, OpenBatch, Outcome,
};
use geostrata_formats::package::{Package, PackageFile, is_passed_over};
use geostrata_model::{Error, ErrorKind, Result};

use super::cancel::Cancel;
use super::faults::{Faults, write_faults, write_rejected};
use super::{Check, Fault, Job, LoadOptions, LoadReport, Loaded};
use crate::Progress;
use crate::returning::Returned;

fn batch_file(PackageFile { name, size, sha256 }: PackageFile) -> BatchFile {
    BatchFile { name, size, sha256 }
}

/// Submitters read reports, and where a package or the database lies is not their business.
pub(super) fn without_folders(db: &Database, paths: &[PathBuf], text: &str) -> String {
    let folders = paths.iter().filter_map(|path| path.parent()).chain([db.path()]);
    let folders = folders.filter(|folder| folder.is_absolute() && folder.parent().is_some());
    folders
        .fold(text.to_owned(), |text, folder| text.replace(&*folder.join("").to_string_lossy(), ""))
}

impl<'a> Job<'a> {
    /// Records that the load has begun, unless it is a dry run.
    pub(super) fn begin(
        db: &'a Database,
        paths: &'a [PathBuf],
        options: &'a LoadOptions,
        progress: &'a dyn Progress,
        cancelled: &'a Arc<AtomicBool>,
    ) -> Result<(Self, Option<OpenBatch>)> {
        let names =
            paths.iter().map(|path| path.file_name().unwrap_or(path.as_os_str()).to_string_lossy());
        let report =
            LoadReport { package: Vec::from_iter(names).join(", "), ..LoadReport::default() };
        let record = Batch {
            submitter: options.submitter.clone().unwrap_or_default(),
            version: options.version.clone().unwrap_or_else(|| "default".into()),
            commit_type: options.commit_type.map(String::from).unwrap_or_default(),
            format: options.format.clone(),
            arrival: options.arrival.clone(),
            report: report.recorded(),
            ..Batch::default()
        };
        let (batch, open) = match options.dry_run {
            true => (Batch { id: db.next_batch_id()?, started: db.now(), ..record }, None),
            false => db.begin_batch(record).map(|open| (open.clone(), Some(open)))?,
        };
        let job = Self {
            db,
            paths,
            options,
            progress,
            cancel: Cancel([&options.cancel, cancelled]),
            cancelled,
            batch,
            report,
            blame: BatchOutcome::Failed,
            faults: Faults::default(),
            rejected: Faults::default(),
            rejected_parts: Vec::new(),
            alterations: Vec::new(),
            seen: None,
            has_exact_keys: false,
            enforces_rules: false,
            coverage: Vec::new(),
            numbered: Vec::new(),
        };
        Ok((job, open))
    }

    /// Notes the package's files, and the batches that committed the same ones.
    pub(super) fn identify(&mut self, package: &Package) -> Result<()> {
        if !self.batch.fingerprint.is_empty() {
            return Ok(());
        }
        self.batch.files = package.files()?.iter().cloned().map(batch_file).collect();
        self.batch.fingerprint = package.fingerprint()?;
        let mut earlier = self.db.batches_with_fingerprint(&self.batch.fingerprint)?;
        earlier.retain(|batch| batch.outcome == BatchOutcome::Committed);
        self.report.loaded_before = earlier.iter().map(|batch| batch.id).collect();
        Ok(())
    }

    /// Notes what can be known of a package that could not be opened.
    pub(super) fn identify_unopened(&mut self, error: &Error) {
        let files = self.paths.iter().filter(|path| path.is_file() && !is_passed_over(path));
        self.batch.files = files.flat_map(|path| PackageFile::of(path)).map(batch_file).collect();
        if error.kind() != ErrorKind::NotFound {
            self.blame = BatchOutcome::Rejected;
        }
    }

    pub(super) fn commit(
        &mut self,
        package: &Package,
        (mut draft, returned): (Draft, &Returned<'_>),
        open: Option<&mut OpenBatch>,
    ) -> Result<()> {
        self.cancel.poll()?;
        draft.note_coverage(self.batch.id, std::mem::take(&mut self.coverage));
        let committed = match open {
            None => draft.dry_run().and_then(|outcome| {
                self.finish(package, &returned.with_renumbered(outcome))?;
                self.batch.outcome = BatchOutcome::Committed;
                Ok(())
            }),
            Some(open) => {
                let default = || format!("Load {} as batch {}", self.report.package, open.id);
                let message = self.options.message.clone().unwrap_or_else(default);
                let committed = draft.commit_batch(&message, open, |record, outcome| {
                    let outcome = returned.with_renumbered(outcome.clone());
                    self.finish(package, &outcome).map(|()| *record = self.batch.clone())
                });
                committed.map(|_| self.batch = Batch::clone(open))
            }
        };
        committed.map_err(|error| self.listed(returned.explain(self.db, error)))
    }

    /// Completes the record of a load that has passed every check. It is the last chance to stop.
    fn finish(&mut self, package: &Package, outcome: &Outcome) -> Result<()> {
        self.blame = BatchOutcome::Failed;
        self.identify(package)?;
        package.require_unchanged()?;
        self.require_no_doubles()?;
        self.report.conclude(outcome);
        self.seen.clone_from(&outcome.seen);
        self.alterations.extend(outcome.renumbering_notice(&self.batch.version));
        self.report.rejected_rows = std::mem::take(&mut self.rejected).into_list();
        if let Some(to) = &self.options.errors_to {
            write_faults(self.db, &self.report.rejected_rows, to)?;
        }
        if let Some(to) = &self.options.rejected_to {
            write_rejected(self.db, &self.rejected_parts, to)?;
        }
        self.report.rejected_rows.truncate(super::report::REPORTED_ROWS);
        self.cancel.poll()?;
        self.report.notices.append(&mut self.alterations);
        self.batch.report = self.report.recorded();
        Ok(())
    }

    /// Fails if rows without a key have been loaded before, since nothing would match them to those.
    fn require_no_doubles(&mut self) -> Result<()> {
        for &id in self.report.loaded_before.iter().filter(|_| !self.numbered.is_empty()) {
            let earlier = self.db.batch(id)?;
            let is_here = earlier.status == Some(BatchStatus::Posted)
                || earlier.status == Some(BatchStatus::Waiting)
                    && earlier.version == self.batch.version;
            let mut tables = LoadReport::of(&earlier).tables.into_iter().map(|load| load.table);
            if let Some(table) = tables.find(|table| is_here && self.numbered.contains(table)) {
                self.blame = BatchOutcome::Rejected;
                // The batch is not named, since the submitter may not be allowed to see it.
                let problem = "these rows have been loaded before, and without a key each would be added again";
                return Err(Error::refused(problem)
                    .in_table(&table)
                    .with_hint("to load them afresh, revert the earlier batch first"));
            }
        }
        Ok(())
    }

    /// What the batch ends as, if this error stops it now.
    pub(super) fn outcome_of(&self, error: &Error) -> BatchOutcome {
        match error.kind() {
            _ if self.cancel.poll().is_err() => BatchOutcome::Cancelled,
            ErrorKind::Io
            | ErrorKind::Damaged
            | ErrorKind::Busy
            | ErrorKind::Stale
            | ErrorKind::Unavailable
            | ErrorKind::Pruned => BatchOutcome::Failed,
            _ => self.blame,
        }
    }

    pub(super) fn end(mut self, open: Option<OpenBatch>, failure: Option<Error>) -> Result<Loaded> {
        let Some(error) = failure else {
            return Ok(Loaded {
                batch: self.batch,
                report: self.report,
                failure: None,
                seen: self.seen,
            });
        };
        let outcome = self.outcome_of(&error);
        let error = self.cancel.poll().err().unwrap_or(error);
        let LoadReport { package, loaded_before, notices, .. } = self.report;
        let failure = without_folders(self.db, self.paths, &error.in_full());
        let mut report = LoadReport {
            package,
            loaded_before,
            notices,
            failure: Some(failure),
            hint: error.hint().map(str::to_owned),
            advice: error.advice().cloned(),
            ..LoadReport::default()
        };
        if outcome == BatchOutcome::Rejected {
            if self.faults.count() == 0 || error.place().file.is_some() {
                self.faults.add((0, 0, 0), || Fault::of(&error, Check::Layout, &report.package));
            }
            (report.error_count, report.errors) = (self.faults.count(), self.faults.into_list());
            let unwritten = self
                .options
                .errors_to
                .iter()
                .filter_map(|to| write_faults(self.db, &report.errors, to).err());
            report
                .notices
                .extend(unwritten.map(|error| format!("the errors were not written: {error}")));
        }
        let mut batch = Batch { outcome, rows: 0, report: report.recorded(), ..self.batch };
        if let Some(mut open) = open {
            *open = batch;
            batch = open.end(outcome)?;
        }
        Ok(match batch.outcome {
            BatchOutcome::Committed => {
                Loaded { report: LoadReport::of(&batch), batch, failure: None, seen: None }
            }
            _ => Loaded { batch, report, failure: Some(error), seen: None },
        })
    }
}
