//! `strata sql`

mod prompt;

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use geostrata_access::Session;
use geostrata_core::{Counts, Outcome, TableCounts};
use geostrata_load::Destination;
use geostrata_model::{Error, Result, Value};
use geostrata_sql::{Reply, Script, Sheet, Sql};
use serde_json::json;

use crate::args::{At, Message, Writing};
use crate::context::Context;
use crate::report::{Form, Report};
use crate::show::answer::{answer_json, answer_lines};
use crate::show::outcome::{ALTERED, counts_line, write_report};
use crate::text::{Line, count};

/// How many rows of a query are shown unless the user says otherwise.
const SHOWN: usize = 100;
/// A state's message, unless the user gives one. The statements would show rows to all who read it.
const MESSAGE: &str = "Edit with SQL";

/// Query any state with SQL, or change a version
#[derive(clap::Args, Debug)]
#[command(after_help = "With no QUERY or --file, it reads standard input, or opens a prompt.\n\
                  A table at another reference is \"TABLE@REF\". All changes make one state.")]
pub struct Args {
    /// One or more statements, separated by semicolons
    query: Option<String>,
    /// Read the statements from a file
    #[arg(short, long, value_name = "FILE", conflicts_with = "query")]
    file: Option<PathBuf>,
    #[command(flatten)]
    at: At,
    /// The text that stands for $1; repeat it for $2 and so on
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    param: Vec<String>,
    /// How many rows to show [default: 100, or all with --json]
    #[arg(short = 'n', long, value_name = "N", conflicts_with = "out")]
    limit: Option<usize>,
    /// Write the rows to a file, of any format that export writes; each query makes a sheet or layer
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    message: Message,
    /// Check the changes and report them, but commit nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let (db, version) = (context.open()?, args.at.reference());
    let parameters = args.param.into_iter().map(Value::Text).collect();
    let sql = Sql::new(Session::local(&db)).at(version).parameters(parameters);
    let limit = args.limit.unwrap_or(if context.form == Form::Json { usize::MAX } else { SHOWN });
    let message = args.message.or(MESSAGE.to_owned());
    let text = match (args.query, &args.file) {
        (Some(text), _) => text,
        (None, Some(path)) => {
            std::fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?
        }
        _ if !std::io::stdin().is_terminal() => standard_input()?,
        _ if args.out.is_some() || args.dry_run || context.form == Form::Json => {
            return Err(Error::invalid("--out, --dry-run and --json need a QUERY or --file"));
        }
        _ => return prompt::run(sql, version, &message, limit),
    };
    if let Some(path) = args.out {
        return write(&sql, &text, &args.writing.to(path), db.now());
    }
    let mut script = Script::new(sql, &message);
    if args.dry_run {
        script = script.dry_run();
    }
    let (mut report, mut totals, mut committed) = (Report::default(), Counts::default(), false);
    let result = script.run_whole(&text, &mut |reply| {
        let Report { lines, json, .. } = match reply {
            Reply::Rows(answer) if context.form == Form::Json => {
                Report::new(answer_json(answer, limit)?)
            }
            Reply::Rows(answer) => Report::default().lines(answer_lines(answer, limit)?),
            Reply::Committed(outcome) => {
                totals = totals + outcome.changes.iter().map(|table| table.counts).sum();
                committed |= outcome.state.is_some();
                changed(version, &outcome, args.dry_run).with(json!(totals))
            }
            Reply::RolledBack => Report::new(json!(totals)).line("Rolled back"),
            Reply::Changed(_) | Reply::Nothing => return Ok(()),
        };
        report = std::mem::take(&mut report).lines(lines).with(json.into());
        Ok(())
    });
    match result {
        Err(error) if committed => Ok(report.failed(&error)),
        result => result.map(|()| report),
    }
}

fn standard_input() -> Result<String> {
    let mut text = String::new();
    let read = std::io::stdin().read_to_string(&mut text);
    read.map(|_| text).map_err(|cause| Error::io("read", Path::new("standard input"), cause))
}

fn changed(version: &str, outcome: &Outcome, is_dry_run: bool) -> Report {
    let report = write_report(version, outcome);
    if !is_dry_run {
        return report;
    }
    let line = |table: &TableCounts| {
        let counts = counts_line(table.counts, ALTERED);
        Line::from(format!("{}: ", table.table)).then(counts)
    };
    Report { lines: outcome.changes.iter().map(line).collect(), ..report }
        .with(json!({ "dry_run": true }))
        .line("Dry run: nothing was committed")
}

/// Each query makes a sheet or a layer. One that has no name takes the file's.
fn write(sql: &Sql, text: &str, out: &Destination, now: jiff::Timestamp) -> Result<Report> {
    let stem = out.path.file_stem().unwrap_or_default().to_string_lossy();
    let mut spooled = Vec::new();
    for Sheet { name, answer } in sql.sheets(text)? {
        let name = name.unwrap_or_else(|| stem.to_string());
        spooled.push((name, answer.spool(&out.path.with_file_name("."))?));
    }
    let sheets = Vec::from_iter(spooled.iter().map(|(name, rows)| (name.as_str(), rows as _)));
    let (rows, file) = (out.write_sheets(&sheets, now)?, out.path.to_string_lossy());
    Ok(Report::new(json!({ "file": file, "rows": rows }))
        .line(format!("Wrote {} to {file}", count(rows, "row"))))
}
