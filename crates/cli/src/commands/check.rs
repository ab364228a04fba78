//! `strata check`

use geostrata_model::{Error, ErrorKind, Result};
use geostrata_ops::upkeep::Check;

use crate::context::Context;
use crate::report::Report;
use crate::text::{GREEN, Line, RED, count, size};

pub fn run(context: &Context, request: Check) -> Result<Report> {
    let done = context.run("Checking", request)?;
    let checked = &done.checked;
    let report = Report::of(&done).line(format!(
        "Checked {}, {} and {} ({}, {})",
        count(checked.versions, "version"),
        count(checked.states, "state"),
        count(checked.segments, "segment"),
        count(checked.rows, "stored row"),
        size(checked.bytes)
    ));
    if checked.problems.is_empty() {
        return Ok(report.line(Line::styled(GREEN, "No damage found")));
    }
    let message = format!("the database is damaged: {}", count(checked.problems.len(), "problem"));
    let damage = Error::new(ErrorKind::Damaged, message)
        .with_hint("keep this folder as it is, and restore a backup");
    Ok(report
        .lines(checked.problems.iter().map(|problem| Line::styled(RED, problem).indented(2)))
        .failed(&damage))
}
