//! `strata reconcile`

use geostrata_core::{Counts, Database, MergeOptions};
use geostrata_model::{Error, Result};
use serde_json::json;

use crate::args::Merging;
use crate::context::Context;
use crate::progress::Meter;
use crate::report::{Report, Status, error_json};
use crate::show::conflicts::inspect_hint;
use crate::show::outcome::{counts_line, merge_report, outcome_json};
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
    merging: Merging,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let _progress = Meter::new("Reconciling");
    let (db, options) = (context.open()?, args.merging.options());
    let Some(version) = args.version else { return all(context, &db, options) };
    let version = db.version(&version)?.name;
    Ok(merge_report(&version, &db.reconcile(&version, options)?, &inspect_hint(context, &version)))
}

fn all(context: &Context, db: &Database, options: MergeOptions) -> Result<Report> {
    let (mut rows, mut objects, mut notices) = (Vec::new(), Vec::new(), Vec::new());
    let (mut conflicted, mut failures) = (Vec::new(), Vec::new());
    let (mut totals, mut conflicts, mut reconciled) = (Counts::default(), 0, 0);
    for (version, result) in db.reconcile_all(options)? {
        let name = version.name;
        let said = match result {
            Ok(outcome) => {
                objects.push(outcome_json(&name, &outcome));
                notices.extend(outcome.renumbering_notice(&name));
                totals = totals + outcome.counts();
                conflicts += outcome.conflicts.len();
                match (outcome.state, outcome.conflicts.len()) {
                    (Some(state), _) => {
                        reconciled += 1;
                        Line::from(format!("state {state}: "))
                            .then(counts_line(outcome.counts(), "no row changed"))
                    }
                    (None, 0) => "up to date".into(),
                    (None, open) => {
                        conflicted.push(name.clone());
                        Line::styled(RED, count(open, "conflict"))
                    }
                }
            }
            Err(error) => {
                objects.push(json!({ "version": name, "error": error_json(&error) }));
                failures.push(error.kind());
                Line::styled(RED, format!("failed: {error}"))
            }
        };
        rows.push(vec![name.into(), said]);
    }
    let mut summary = format!("Reconciled {reconciled} of {}", count(rows.len(), "version"));
    if !conflicted.is_empty() {
        summary += &format!("; {} stopped by conflicts", conflicted.len());
    }
    let mut report = Report::new(json!(totals))
        .with(json!({ "conflicts": conflicts, "conflicted": conflicted, "versions": objects }))
        .lines(columns(&[], rows))
        .line(summary)
        .notices(notices);
    if let Some(&kind) = failures.first() {
        let message = format!("{} could not be reconciled", count(failures.len(), "version"));
        report = report
            .failed(&Error::new(kind, message).with_hint("reconcile one by name for the details"));
    }
    Ok(match conflicted.first() {
        Some(first) => report.hint(inspect_hint(context, first)).status(Status::Conflicts),
        None => report,
    })
}
