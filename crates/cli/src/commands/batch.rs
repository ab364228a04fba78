//! `strata batch`

use geostrata_model::Result;
use geostrata_ops::batches::{BatchInfo, CancelBatch, GetBatch, ListBatches, RevertBatch};
use serde_json::json;

use crate::context::Context;
use crate::report::Report;
use crate::show::load::load_lines;
use crate::show::outcome::merge_report;
use crate::text::{Line, STRONG, columns, count, moment, number, size};

/// See the attempts to load packages, and take one back out
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    List(ListBatches),
    Show(GetBatch),
    Cancel(CancelBatch),
    #[command(
        mut_arg("by", |by| by.help("What conflicts: different edits of one cell, or of one row [default: object]")),
        after_help = "Where its rows were edited since, the undoing is the edit and the later work is the target."
    )]
    Revert(RevertBatch),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    match args {
        Args::List(request) => {
            context.ask(request).map(|done| Report::of(&done).lines(list(&done.batches)))
        }
        Args::Show(request) => Ok(show(&context.ask(request)?)),
        Args::Cancel(request) => Ok(show(&context.run("Cancelling", request)?)),
        Args::Revert(request) => {
            let done = context.run("Reverting", request)?;
            let next = "add --favor edit to undo these too, --favor target to keep the later work, \
                        or --by attribute to undo the cells that nobody has edited";
            let left = format!("Left {} that a later batch has delivered", count(done.left, "row"));
            Ok(merge_report(&done, &done.written, next).lines((done.left > 0).then(|| left.into())))
        }
    }
}

fn outcome(batch: &BatchInfo) -> String {
    match batch.status {
        Some(status) => format!("{}, {status}", batch.outcome),
        None => batch.outcome.to_string(),
    }
}

fn list(batches: &[BatchInfo]) -> Vec<Line> {
    let mut headings = vec![
        "BATCH",
        "STARTED",
        "SUBMITTER",
        "VERSION",
        "COMMIT TYPE",
        "OUTCOME",
        "ROWS",
        "PACKAGE",
    ];
    headings.extend(batches.iter().any(|batch| batch.arrival.is_some()).then_some("ARRIVAL"));
    let mut rows = Vec::new();
    for batch in batches {
        let cells = [
            batch.batch.unwrap_or_default().to_string(),
            moment(batch.started),
            batch.submitter.clone(),
            batch.version.clone(),
            batch.commit_type.clone(),
            outcome(batch),
            number(batch.rows),
            batch.report.package.clone(),
            batch.arrival.clone().unwrap_or_default(),
        ];
        rows.push(cells.map(Line::from)[..headings.len()].to_vec());
    }
    columns(&headings, rows)
}

fn show(batch: &BatchInfo) -> Report {
    let report = &batch.report;
    let reverts = batch.reverted_by.iter().map(|state| format!("state {state}"));
    let facts = [
        ("Package", Some(report.package.clone())),
        ("Started", Some(moment(batch.started))),
        ("Submitter", Some(batch.submitter.clone())),
        ("Arrival", batch.arrival.clone()),
        ("Version", Some(batch.version.clone())),
        ("Commit type", Some(batch.commit_type.clone())),
        ("Format", batch.format.clone()),
        ("Facility", batch.facility.clone()),
        ("Rows", Some(number(batch.rows))),
        ("State", batch.state.map(|state| state.to_string())),
        ("Reverted by", reverts.reduce(|all, state| format!("{all}, {state}"))),
        ("Reason", report.failure.clone()),
    ];
    let facts = facts.into_iter().filter_map(|(name, fact)| Some(vec![name.into(), fact?.into()]));
    let files = batch.files.iter().map(|file| {
        vec![file.name.as_str().into(), size(file.size).into(), file.sha256.as_str().into()]
    });
    Report::new(json!(batch))
        .line(Line::styled(
            STRONG,
            format!("Batch {}: {}", batch.batch.unwrap_or_default(), outcome(batch)),
        ))
        .lines(columns(&[], facts))
        .lines(columns(&["FILE", "SIZE", "SHA-256"], files))
        .lines(load_lines(report))
        .lines(report.notices.iter().map(|notice| format!("Note: {notice}").into()))
}
