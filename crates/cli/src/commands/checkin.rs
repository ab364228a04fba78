//! `strata checkin`

use geostrata_model::Result;
use geostrata_ops::working_copies::{CheckedIn, Checkin};

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::{counts_line, merge_report};
use crate::text::{Line, columns};

pub const AFTER_HELP: &str = "With no edits it only refreshes. If it is interrupted, run it again.";

const SETTLE: &str = "add --favor edit to keep the file's side, or --favor target to keep the \
    database's; or make those rows agree in the file";

pub fn run(context: &Context, request: Checkin) -> Result<Report> {
    let done = context.run("Checking in", request)?;
    let CheckedIn { written, file, from, at, refreshed } = &done;
    let report = merge_report(&done, written, SETTLE);
    if written.conflicts > 0 || written.dry_run {
        return Ok(report);
    }
    let tables = refreshed.iter().map(|it| {
        let definition = it.definition.as_deref();
        let changes = match definition.filter(|_| it.counts.total() > 0) {
            Some(definition) => {
                Line::from(format!("{definition}, ")).then(counts_line(it.counts, ""))
            }
            None => counts_line(it.counts, definition.unwrap_or_default()),
        };
        vec![Line::from(it.table.as_str()).indented(2), changes]
    });
    let headline = match from == at {
        true => format!("{file} is at state {at}"),
        false => format!("Refreshed {file} from state {from} to {at}"),
    };
    Ok(report.line(headline).lines(columns(&[], tables)))
}
