//! `strata reconcile`

use geostrata_model::{Error, Result};
use geostrata_ops::merging::{Reconcile, ReconcileAll, VersionResult};
use geostrata_ops::reports::Written;

use crate::context::Context;
use crate::report::{Report, Status};
use crate::show::conflicts::inspect_hint;
use crate::show::outcome::{counts_line, expect_hint, favored_line, merge_report};
use crate::text::{Line, RED, columns, count};

/// Bring the parent's changes into a version
#[derive(clap::Args, Debug)]
#[command(after_help = "While a conflict is open, nothing changes and the exit status is 3.")]
pub struct Args {
    /// The version to bring up to date
    #[arg(required_unless_present = "all")]
    version: Option<String>,
    /// Every version, parents first, carrying on past those with conflicts
    #[arg(long, conflicts_with = "version")]
    all: bool,
    #[command(flatten)]
    request: ReconcileAll,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let Some(version) = args.version else { return all(context, args.request) };
    let ReconcileAll { merging, preview } = args.request;
    let done = context.run("Reconciling", Reconcile { version, merging, preview })?;
    Ok(merge_report(&done, &done, &inspect_hint(context, &done.version)))
}

fn result_line(done: &Written) -> Line {
    let rows = counts_line(done.counts, "no row changed");
    match (done.state, done.conflicts) {
        (Some(state), _) => Line::from(format!("state {state}: ")).then(rows),
        (None, 0) if done.dry_run => rows,
        (None, 0) => "up to date".into(),
        (None, open) => Line::styled(RED, count(open, "conflict")),
    }
}

fn all(context: &Context, request: ReconcileAll) -> Result<Report> {
    let done = context.run("Reconciling", request)?;
    let mut report = Report::of(&done);
    let mut rows = Vec::new();
    let mut failures = Vec::new();
    let mut reconciled = 0;
    for result in &done.versions {
        rows.push(match result {
            VersionResult::Done(written) => {
                reconciled += usize::from(written.state.is_some());
                report = report.notices(&written.notices);
                vec![
                    written.version.as_str().into(),
                    result_line(written),
                    favored_line(written).unwrap_or_default(),
                ]
            }
            VersionResult::Failed { version, error } => {
                failures.push(error.kind);
                vec![
                    version.as_str().into(),
                    Line::styled(RED, format!("failed: {}", Error::from(error.clone()))),
                ]
            }
        });
    }
    let mut summary = match done.dry_run {
        true => "Dry run; nothing was written".to_owned(),
        false => format!("Reconciled {reconciled} of {}", count(rows.len(), "version")),
    };
    if !done.conflicted.is_empty() {
        summary += &format!("; {} stopped by conflicts", done.conflicted.len());
    }
    report = report.lines(columns(&[], rows)).line(summary);
    report = done.seen.as_deref().map(expect_hint).into_iter().fold(report, Report::hint);
    if let Some(&kind) = failures.first() {
        let message = format!("{} could not be reconciled", count(failures.len(), "version"));
        report = report
            .failed(&Error::new(kind, message).with_hint("reconcile one by name for the details"));
    }
    Ok(match done.conflicted.first() {
        Some(first) => report.hint(inspect_hint(context, first)).status(Status::Conflicts),
        None => report,
    })
}
