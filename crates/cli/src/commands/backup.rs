//! `strata backup`

use geostrata_model::Result;
use geostrata_ops::upkeep::{BackedUp, Backup};

use crate::context::Context;
use crate::report::Report;
use crate::text::{count, size};

pub fn run(context: &Context, request: Backup) -> Result<Report> {
    let done = context.run("Copying", request)?;
    let BackedUp { backup, newest_state, segments, bytes } = &done;
    let amount = format!("{}, {}", count(*segments, "segment"), size(*bytes));
    Ok(Report::of(&done)
        .line(format!("Copied everything up to state {newest_state} to {backup} ({amount})")))
}
