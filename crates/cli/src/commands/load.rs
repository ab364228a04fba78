//! `strata load`

use geostrata_load::RECORDED_FAULTS;
use geostrata_model::Result;
use geostrata_ops::batches::BatchInfo;
use geostrata_ops::deliveries::LoadPackage;

use crate::context::Context;
use crate::progress::Meter;
use crate::report::{Report, Status};
use crate::running::cancel_on_interrupt;
use crate::show::load::load_lines;
use crate::show::outcome::expect_hint;

pub const AFTER_HELP: &str = "\
Commit types:
  insert-only         Insert new keys; reject each row whose key exists (exit status 4)
  merge-only          Fill the nulls of rows that exist; skip new keys
  update-only         Overwrite rows that exist with every value that is not null; skip new keys
  replace-only        Overwrite rows that exist, with nulls too; skip new keys
  insert-and-merge    Merge, and insert new keys
  insert-and-update   Update, and insert new keys
  insert-and-replace  Replace, and insert new keys
  format-specific     Take each table's type from the format";

fn headline(done: &BatchInfo) -> String {
    let BatchInfo { version, commit_type: ty, outcome, .. } = done;
    match (done.batch, &done.error, done.state) {
        (None, None, _) => format!("Dry run of {ty} in {version}; nothing was written"),
        (None, Some(_), _) => format!("Dry run: the batch would end as {outcome}"),
        (Some(id), None, Some(state)) => {
            format!("Batch {id} made state {state} in {version}, with {ty}")
        }
        (Some(id), None, None) => format!("Batch {id} changed nothing in {version}, with {ty}"),
        (Some(id), Some(_), _) => format!("Batch {id} {outcome}; nothing changed"),
    }
}

pub fn run(context: &Context, request: LoadPackage) -> Result<Report> {
    let connection = context.connect()?;
    // A server cancels the load when this process ends, so there Ctrl-C just ends it.
    if connection.database().is_ok() {
        cancel_on_interrupt()?;
    }
    let done = connection.run(request.clone(), &Meter::new("Loading"))?;
    let found = &done.report;
    let mut report = Report::of(&done).line(headline(&done)).lines(load_lines(found));
    if found.error_count > RECORDED_FAULTS as u64 && request.errors.is_none() {
        report = report.hint("add --errors FILE to get the whole list as .csv or .xlsx");
    }
    if found.rejected > 0 && request.rejected.is_none() {
        report = report.hint("--rejected FILE writes the rejected rows out for repair");
    }
    report = done.seen.as_deref().map(expect_hint).into_iter().fold(report, Report::hint);
    Ok(match done.error {
        Some(failure) => report.failed(&failure.into()),
        None if found.rejected > 0 => report.status(Status::RowsRejected),
        None => report,
    })
}
