//! `strata restore`

use geostrata_model::Result;
use geostrata_ops::undoing::Restore;

use crate::args::Selection;
use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::write_report;

/// Make a version, or some tables or rows, as they were at a reference, as a new state
#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    request: Restore,
}

pub fn run(context: &Context, Args { selection, request }: Args) -> Result<Report> {
    Ok(write_report(
        &context.run("Restoring", Restore { selection: selection.selected()?, ..request })?,
    ))
}
