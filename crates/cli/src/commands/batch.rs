//! `strata batch`

use geostrata_core::{Batch, BatchId, Database};
use geostrata_load::LoadReport;
use geostrata_model::Result;
use serde_json::json;

use crate::args::Merging;
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::load::{batch_id, load_json, load_lines};
use crate::show::outcome::merge_report;
use crate::text::{Line, STRONG, columns, count, moment, number, size};

/// See the attempts to load packages, and take one back out
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// List the batches, newest first
    List {
        /// Only this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a batch's files, counts and errors
    Show {
        /// The batch's number
        #[arg(value_parser = batch_id)]
        batch: BatchId,
    },
    /// Undo a batch's changes, as a new state
    #[command(
        mut_arg("by", |by| by.default_value("object")),
        after_help = "Where its rows were edited since, the undoing is the edit and the later work is the target."
    )]
    Revert {
        /// The batch's number
        #[arg(value_parser = batch_id)]
        batch: BatchId,
        /// The version to change [default: the highest that the batch has been posted to]
        #[arg(long, value_name = "V")]
        version: Option<String>,
        #[command(flatten)]
        merging: Merging,
    },
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    match args {
        Args::List { limit } => list(&db, &db.batches(limit.unwrap_or(usize::MAX))?),
        Args::Show { batch } => {
            let batch = db.batch(batch)?;
            Ok(show(&batch, report_of(&db, &batch)?))
        }
        Args::Revert { batch, version, merging } => {
            let _progress = Meter::new("Reverting");
            let (version, outcome) =
                db.revert_batch(batch, version.as_deref(), merging.options())?;
            let next = "add --favor edit to undo these too, --favor target to keep the later work, \
                        or --by attribute to undo the cells that nobody has edited";
            let left = (outcome.left > 0).then(|| {
                format!("Left {} that a later batch has delivered", count(outcome.left, "row"))
                    .into()
            });
            let report = merge_report(&version.name, &outcome, next).lines(left);
            Ok(report.with(json!({ "batch": batch, "left": outcome.left })))
        }
    }
}

fn outcome(batch: &Batch) -> String {
    match batch.status {
        Some(status) => format!("{}, {status}", batch.outcome),
        None => batch.outcome.to_string(),
    }
}

fn report_of(db: &Database, batch: &Batch) -> Result<LoadReport> {
    LoadReport::of(batch).with_earlier_loads(|id| db.batch(id).map(Some))
}

fn list(db: &Database, batches: &[Batch]) -> Result<Report> {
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
    let (mut objects, mut rows) = (Vec::new(), Vec::new());
    for batch in batches {
        let report = report_of(db, batch)?.without_faults();
        objects.push(load_json(batch, &report));
        let cells = [
            batch.id.to_string(),
            moment(batch.started),
            batch.submitter.clone(),
            batch.version.clone(),
            batch.commit_type.clone(),
            outcome(batch),
            number(batch.rows),
            report.package,
            batch.arrival.clone().unwrap_or_default(),
        ];
        rows.push(cells.map(Line::from)[..headings.len()].to_vec());
    }
    Ok(Report::new(json!({ "batches": objects })).lines(columns(&headings, rows)))
}

fn show(batch: &Batch, report: LoadReport) -> Report {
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
    Report::new(load_json(batch, &report))
        .line(Line::styled(STRONG, format!("Batch {}: {}", batch.id, outcome(batch))))
        .lines(columns(&[], facts))
        .lines(columns(&["FILE", "SIZE", "SHA-256"], files))
        .lines(load_lines(&report))
        .lines(report.notices.iter().map(|notice| format!("Note: {notice}").into()))
}
