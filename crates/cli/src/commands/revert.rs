//! `strata revert`

use geostrata_core::Outcome;
use geostrata_model::{Result, StateId};

use crate::args::{Merging, Message, edit_named_or};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::outcome::{commit, merge_report};

/// Undo one state's changes, as a new state, keeping what was done since
#[derive(clap::Args, Debug)]
#[command(
    after_help = "Where later work conflicts, the undoing is the edit and the later work is the target."
)]
pub struct Args {
    /// The state's id, or a reference to it
    state: String,
    /// The version to change [default: the one that made the state]
    #[arg(long, value_name = "V")]
    version: Option<String>,
    #[command(flatten)]
    merging: Merging,
    #[command(flatten)]
    message: Message,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let _progress = Meter::new("Reverting");
    let db = context.open()?;
    let (state, owner) = match args.state.parse() {
        Ok(id) => (StateId(id), db.version_by_id(db.state(StateId(id))?.version)?),
        Err(_) => db.reference(&args.state).map(|found| (found.snapshot.id(), found.version))?,
    };
    let mut draft = edit_named_or(&db, args.version.as_deref(), &owner)?;
    let conflicts = draft.revert(state, args.merging.options())?;
    if conflicts.is_empty() {
        return commit(draft, &args.message.or(format!("Revert state {state}")));
    }
    let next = "add --favor edit to undo these too, or --favor target to keep the later work";
    Ok(merge_report(&draft.version().name, &Outcome { conflicts, ..Outcome::default() }, next))
}
