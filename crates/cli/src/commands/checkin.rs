//! `strata checkin`

use std::path::PathBuf;

use geostrata_access::Session;
use geostrata_load::Guard;
use geostrata_model::Result;
use geostrata_ops::options::{AcceptLoss, Merging, Message, Previewing, Returning};
use geostrata_ops::reports::Written;
use geostrata_working_copy::{CheckedIn, CheckinOptions, Definition, Search, checkin};
use serde_json::json;

use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::outcome::{counts_line, merge_report};
use crate::text::{Line, columns};

/// Commit the edits made in a working copy, and refresh it
#[derive(clap::Args, Debug)]
#[command(after_help = "With no edits it only refreshes. If it is interrupted, run it again.")]
pub struct Args {
    /// A file that `strata checkout` wrote
    file: PathBuf,
    #[command(flatten)]
    message: Message,
    #[command(flatten)]
    merging: Merging,
    /// Take the edits to this version, which the file then follows [default: its own]
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// The state that the edits were made over, if the database lacks the file's own
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// With --base, take only the rows that the file has recorded as edited
    #[arg(long, requires = "base", conflicts_with = "compare_all")]
    edited_only: bool,
    /// Compare every row, instead of trusting the file's record of its edits
    #[arg(long)]
    compare_all: bool,
    /// Go ahead even if the file has lost a layer, a column or most of a layer's rows
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    loss: AcceptLoss,
    #[command(flatten)]
    returning: Returning,
    #[command(flatten)]
    preview: Previewing,
}

const SETTLE: &str = "add --favor edit to keep the file's side, or --favor target to keep the \
    database's; or make those rows agree in the file";

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let options = CheckinOptions {
        version: args.version,
        base: args.base,
        merge: args.merging.options(),
        message: args.message.message,
        guard: if args.force { Guard::Confirmed } else { Guard::Stop },
        search: match (args.compare_all, args.edited_only) {
            (true, _) => Search::Everything,
            (_, true) => Search::EditedOnly,
            _ => Search::Recorded,
        },
        loss: args.loss.loss(),
        copy: args.returning.copy,
        preview: geostrata_load::Preview {
            dry_run: args.preview.dry_run,
            expect: args.preview.expect,
        },
    };
    let CheckedIn { version, outcome, from, to, refreshed, notices, seen } = checkin(
        &Session::local(&context.open()?),
        &args.file,
        &options,
        &Meter::new("Checking in"),
    )?;
    let file = args.file.to_string_lossy();
    let outcome = geostrata_core::Outcome { seen: seen.clone(), ..outcome };
    let written = Written::whole(&version, &outcome);
    let report = merge_report(&written, &written, SETTLE)
        .with(json!({ "file": file, "from": from, "at": to, "refreshed": refreshed }))
        .notices(notices);
    if !outcome.conflicts.is_empty() || seen.is_some() {
        return Ok(report);
    }
    let tables = refreshed.iter().map(|it| {
        let definition = it.definition.map(Definition::name);
        let changes = match definition.filter(|_| it.counts.total() > 0) {
            Some(definition) => {
                Line::from(format!("{definition}, ")).then(counts_line(it.counts, ""))
            }
            None => counts_line(it.counts, definition.unwrap_or_default()),
        };
        vec![Line::from(it.table.as_str()).indented(2), changes]
    });
    Ok(match from == to {
        true => report.line(format!("{file} is at state {to}")),
        false => report
            .line(format!("Refreshed {file} from state {from} to {to}"))
            .lines(columns(&[], tables)),
    })
}
