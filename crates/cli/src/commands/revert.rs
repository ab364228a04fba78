//! `strata revert`

use geostrata_model::Result;
use geostrata_ops::undoing::Revert;

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::merge_report;

pub const AFTER_HELP: &str =
    "Where later work conflicts, the undoing is the edit and the later work is the target.";

pub fn run(context: &Context, request: Revert) -> Result<Report> {
    let done = context.run("Reverting", request)?;
    let next = "add --favor edit to undo these too, or --favor target to keep the later work";
    Ok(merge_report(&done, &done, next))
}
