//! `strata conflicts`

use std::path::PathBuf;

use geostrata_core::Conflict;
use geostrata_load::json::{self, Spelling};
use geostrata_load::write_conflicts;
use geostrata_model::Result;
use serde_json::{Value as Json, json};

use crate::args::{ByArg, Writing};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::{Form, Report};
use crate::show::conflicts::{full_lines, resolve_hint};
use crate::text::{Line, count};

/// How many conflicts are shown unless the user says otherwise.
const SHOWN: usize = 50;

/// Show where a version and its parent clash: ancestor, edit and target
#[derive(clap::Args, Debug)]
#[command(
    after_help = "The edit is the version's side, the target its parent's, and the ancestor what both started from."
)]
pub struct Args {
    /// The version
    version: String,
    /// What conflicts [default: as in the last reconcile that stopped]
    #[arg(long)]
    by: Option<ByArg>,
    /// How many to show, open ones first [default: 50, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Write the rows of each side to a file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    writing: Writing,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let _progress = Meter::new("Finding conflicts");
    let db = context.open()?;
    let version = db.version(&args.version)?.name;
    let mut conflicts = db.conflicts(&version, args.by.map(Into::into))?;
    conflicts.sort_by_key(|conflict| !conflict.is_open());
    let open = conflicts.partition_point(Conflict::is_open);
    let resolved = conflicts.len() - open;
    let mut report =
        Report::new(json!({ "version": version, "conflicts": open, "resolved": resolved }));
    if context.form == Form::Json {
        let listed = conflicts.iter().take(args.limit.unwrap_or(usize::MAX));
        report = report.with(json!({ "conflict_details": Json::from_iter(listed.map(|it| json::conflict(it, Spelling::Plain))) }));
    }
    let limit = args.limit.unwrap_or(if args.out.is_some() { 0 } else { SHOWN });
    for conflict in conflicts.iter().take(limit) {
        report = report.lines(full_lines(conflict)).line(Line::default());
    }
    if (1..conflicts.len()).contains(&limit) {
        report = report
            .line(format!("{} not shown; raise --limit, or use --out", conflicts.len() - limit));
    }
    report = report.line(match (open, resolved) {
        (0, 0) => format!("No conflicts in {version}"),
        (_, 0) => format!("{} in {version}", count(open, "open conflict")),
        _ => format!("{} in {version}, and {resolved} resolved", count(open, "open conflict")),
    });
    if let Some(out) = args.out {
        let to = args.writing.to(out);
        let (rows, file) = (write_conflicts(&db, &conflicts, &to)?, to.path.to_string_lossy());
        report = report
            .with(json!({ "file": file }))
            .line(format!("Wrote {} to {file}", count(rows, "row")));
    }
    if conflicts.is_empty() {
        return Ok(report);
    }
    Ok(report.hint(resolve_hint(context, &version, conflicts[..open].first(), args.by)))
}
