//! `strata restore`

use geostrata_model::Result;

use crate::args::{Message, Selection, edit_named_or};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::outcome::commit;

/// Make a version, or some tables or rows, as they were at a reference, as a new state
#[derive(clap::Args, Debug)]
pub struct Args {
    /// What to go back to, such as default@2024-05-31
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    selection: Selection,
    /// The version to change [default: that of REF]
    #[arg(long, value_name = "V")]
    version: Option<String>,
    #[command(flatten)]
    message: Message,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let _progress = Meter::new("Restoring");
    let db = context.open()?;
    let source = db.reference(&args.reference)?;
    let mut draft = edit_named_or(&db, args.version.as_deref(), &source.version)?;
    let scope = args.selection.scope(&db, &draft.version().name)?;
    draft.restore(&source.snapshot, &scope)?;
    commit(draft, &args.message.or(format!("Restore {}", args.reference)))
}
