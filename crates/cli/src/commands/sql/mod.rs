//! `strata sql`

mod prompt;

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use geostrata_model::{Error, Result};
use geostrata_ops::FileName;
use geostrata_ops::options::{At, Message, Previewing, Writing};
use geostrata_ops::queries::{Execute, Executed, ExportQuery, Query, Reply};
use serde_json::json;

use crate::context::Context;
use crate::report::{Form, Report};
use crate::show::answer::answer_lines;
use crate::show::outcome::write_report;
use crate::text::count;

/// How many rows of a query are shown unless the user says otherwise.
const SHOWN: usize = 100;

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
    out: Option<FileName>,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    message: Message,
    #[command(flatten)]
    preview: Previewing,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let query = Query {
        parameters: args.param.into_iter().map(Into::into).collect(),
        at: args.at,
        limit: args.limit.or((context.form == Form::Text).then_some(SHOWN)),
        ..Query::default()
    };
    let mut request = Execute { query, message: args.message, preview: args.preview };
    request.query.query = match (args.query, &args.file) {
        (Some(text), _) => text,
        (None, Some(path)) => {
            std::fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?
        }
        _ if !std::io::stdin().is_terminal() => standard_input()?,
        _ if args.out.is_some() || request.preview.dry_run || context.form == Form::Json => {
            return Err(Error::invalid("--out, --dry-run and --json need a QUERY or --file"));
        }
        _ => return prompt::run(&context.connect()?, request),
    };
    let Some(out) = args.out else { return Ok(replies(context.ask(request)?, context.form)) };
    let done = context.ask(ExportQuery { query: request.query, out, writing: args.writing })?;
    Ok(Report::of(&done).line(format!("Wrote {} to {}", count(done.rows, "row"), done.file)))
}

/// The JSON has the members of the last reply of each kind, and the totals of all.
fn replies(done: Executed, form: Form) -> Report {
    let mut all = Report::default();
    for reply in done.replies {
        let Report { lines, json, asides, .. } = match reply {
            Reply::Rows(answer) if form == Form::Json => Report::of(&answer),
            Reply::Rows(answer) => Report::default().lines(answer_lines(&answer)),
            Reply::Committed(written) => write_report(&written).with(json!(done.counts)),
            Reply::RolledBack => Report::of(&done.counts).line("Rolled back"),
        };
        all.asides.extend(asides);
        all = all.lines(lines).with(json.into());
    }
    match done.error {
        Some(failure) => all.failed(&failure.into()),
        None => all,
    }
}

fn standard_input() -> Result<String> {
    let mut text = String::new();
    let read = std::io::stdin().read_to_string(&mut text);
    read.map(|_| text).map_err(|cause| Error::io("read", Path::new("standard input"), cause))
}
