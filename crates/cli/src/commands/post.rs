//! `strata post`

use geostrata_core::Posting;
use geostrata_model::Result;

use crate::args::{Merging, Message, Selection};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::conflicts::inspect_hint;
use crate::show::outcome::merge_report;

/// Reconcile a version, then write its changes to its parent as one state
#[derive(clap::Args, Debug)]
#[command(after_help = "While a conflict is open, nothing changes and the exit status is 3.")]
pub struct Args {
    /// The version whose changes to post
    version: String,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    merging: Merging,
    #[command(flatten)]
    message: Message,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let _progress = Meter::new("Posting");
    let db = context.open()?;
    let version = db.version(&args.version)?;
    let parent = db.version_by_id(version.parent.unwrap_or(version.id))?;
    let scope = args.selection.scope(&db, &version.name)?;
    let posting = Posting { message: args.message.message.as_deref(), expect: None };
    let outcome = db.post_with(&version.name, &scope, args.merging.options(), posting)?;
    Ok(merge_report(&parent.name, &outcome, &inspect_hint(context, &version.name)))
}
