//! `strata check`

use geostrata_model::{Error, ErrorKind, Result};
use serde_json::json;

use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::text::{GREEN, Line, RED, count, size};

/// Verify every checksum, invariant and constraint
#[derive(clap::Args, Debug)]
#[command(after_help = "The exit status is 1 if anything is damaged.")]
pub struct Args {}

pub fn run(context: &Context, Args {}: Args) -> Result<Report> {
    let _progress = Meter::new("Checking");
    let checked = context.open()?.check()?;
    let report = Report::new(json!({ "ok": checked.problems.is_empty() }))
        .with(json!(checked))
        .line(format!(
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
