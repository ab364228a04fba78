//! `strata diff`

use std::path::PathBuf;

use geostrata_core::{Before, TableDiff};
use geostrata_load::{DiffOptions, Differences, Since, differences};
use geostrata_model::Result;
use serde_json::{Value as Json, json};

use crate::args::{Where, Writing};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::{Form, Report, merged};
use crate::show::outcome::counts_line;
use crate::show::rows::{change_json, change_lines};
use crate::text::{CYAN, Line, STRONG, count};

/// How many rows of each table are shown unless the user says otherwise.
const SHOWN: usize = 20;

/// Show or write the exact differences between two references
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The older side: NAME, or NAME@X for a state id, marker or moment
    from: String,
    /// The newer side
    to: String,
    /// Only this table
    #[arg(long, value_name = "T")]
    table: Option<String>,
    #[command(flatten)]
    only: Where,
    /// Only TO's own changes since the common ancestor
    #[arg(long)]
    common_ancestor: bool,
    /// How many rows of each table to show [default: 20, or none with --json or --out]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Show only the counts
    #[arg(long, conflicts_with = "limit")]
    stat: bool,
    /// Write the changed rows to a file, marked in the column fme_db_operation
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Add the old values of updated rows to the file
    #[arg(long)]
    before: bool,
    /// Once the file is complete, create this version at exactly the state of TO
    #[arg(long, value_name = "NAME")]
    child_version: Option<String>,
    #[command(flatten)]
    writing: Writing,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let (db, progress) = (context.open()?, Meter::new("Comparing"));
    let counts_only = args.stat || args.out.is_some() || context.form == Form::Json;
    let limit = args.limit.unwrap_or(if counts_only { 0 } else { SHOWN });
    let options = DiffOptions {
        since: if args.common_ancestor { Since::CommonAncestor } else { Since::From },
        table: args.table,
        condition: args.only.condition.map(|text| (text, geostrata_sql::sight as _)),
        out: args.out.map(|out| args.writing.to(out)),
        before: if args.before { Before::Include } else { Before::Omit },
        child_version: args.child_version,
    };
    let Differences { diff, from, to, child, notices } =
        differences(&db, &args.from, &args.to, &options, &progress)?;
    let tables =
        diff.tables_and_views().map(|table| describe(table, limit)).collect::<Result<Vec<_>>>()?;
    let (lines, objects): (Vec<_>, Vec<_>) = tables.into_iter().unzip();
    let totals = Line::from(format!("From state {from} to {to}: "))
        .then(counts_line(diff.counts(), "no row differs"));
    let mut report = Report::new(json!(diff.counts()))
        .with(json!({ "from": from, "to": to, "tables": objects }))
        .lines(lines.into_iter().flatten())
        .line(totals)
        .notices(notices);
    if let Some(out) = &options.out {
        let (rows, file) = (count(diff.counts().total(), "row"), out.path.to_string_lossy());
        report = report.with(json!({ "file": file })).line(format!("Wrote {rows} to {file}"));
    }
    if let Some(child) = child {
        let line = format!("Created version {} at state {to}", child.name);
        report = report.with(json!({ "child_version": child.name })).line(line);
    }
    Ok(report)
}

fn describe(diff: &TableDiff, limit: usize) -> Result<(Vec<Line>, Json)> {
    let (table, counts) = (diff.table(), diff.counts());
    let changes = if limit == 0 { Vec::new() } else { diff.row_changes(limit)? };
    let mut body: Vec<Line> =
        diff.schema_changes().iter().map(|change| Line::styled(CYAN, change)).collect();
    body.extend(changes.iter().flat_map(|change| change_lines(table, change)));
    let mut object = merged(json!({ "table": table.name }), json!(counts));
    object["schema_changes"] = json!(diff.schema_changes());
    if limit > 0 {
        object["rows"] = changes.iter().map(|change| change_json(table, change)).collect();
        let hidden = counts.total().saturating_sub(changes.len() as u64);
        body.extend((hidden > 0).then(|| {
            format!("and {}; raise --limit, or use --out", count(hidden, "more row")).into()
        }));
    }
    let head =
        Line::styled(STRONG, &table.name).then(": ").then(counts_line(counts, "no row differs"));
    Ok(([head].into_iter().chain(body.into_iter().map(|line| line.indented(2))).collect(), object))
}
