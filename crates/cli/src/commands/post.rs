//! `strata post`

use geostrata_model::Result;
use geostrata_ops::merging::Post;

use crate::args::Selection;
use crate::context::Context;
use crate::report::Report;
use crate::show::conflicts::inspect_hint;
use crate::show::outcome::merge_report;

/// Reconcile a version, then write its changes to its parent as one state
#[derive(clap::Args, Debug)]
#[command(after_help = "While a conflict is open, nothing changes and the exit status is 3.")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    request: Post,
}

pub fn run(context: &Context, Args { selection, request }: Args) -> Result<Report> {
    let next = inspect_hint(context, &request.version);
    let done = context.run("Posting", Post { selection: selection.selected()?, ..request })?;
    Ok(merge_report(&done, &done, &next))
}
