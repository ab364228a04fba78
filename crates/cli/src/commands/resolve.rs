//! `strata resolve`

use geostrata_access::Session;
use geostrata_core::{ConflictFilter, Side, parse_key};
use geostrata_model::Result;

use crate::args::{self, ByArg};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::conflicts::resolve_hint;
use crate::text::count;

/// Decide conflicts; cells that merged cleanly stay merged
#[derive(clap::Args, Debug)]
#[command(
    after_help = "A decision takes effect at the next reconcile or post, and lapses if either row changes first."
)]
pub struct Args {
    /// The version that has the conflicts
    version: String,
    /// The side to keep: the version's (edit), its parent's (target), or what both started from
    #[arg(long, value_name = "SIDE")]
    keep: Keep,
    /// Only the conflicts of this table
    #[arg(long, value_name = "T")]
    table: Option<String>,
    /// Only those of this row
    #[arg(long, value_name = "K", requires = "table", allow_hyphen_values = true, value_parser = args::key)]
    key: Option<String>,
    /// Only those of this column
    #[arg(long, value_name = "C", requires = "table")]
    column: Option<String>,
    /// Only the definition of the column, or else of the table, and no row
    #[arg(long, requires = "table", conflicts_with = "key")]
    schema: bool,
    /// What conflicts [default: as in the last reconcile that stopped]
    #[arg(long)]
    by: Option<ByArg>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Keep {
    Edit,
    Target,
    Ancestor,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let _progress = Meter::new("Resolving");
    let (db, version) = (context.open()?, &args.version);
    let key = match (&args.table, &args.key) {
        (Some(table), Some(key)) => {
            Some(parse_key(&*Session::local(&db).table_of_either_side(version, table)?, key)?)
        }
        _ => None,
    };
    let side = match args.keep {
        Keep::Edit => Side::Edit,
        Keep::Target => Side::Target,
        Keep::Ancestor => Side::Ancestor,
    };
    let filter =
        ConflictFilter { table: args.table, key, column: args.column, schema: args.schema };
    let done = db.resolve(version, &filter, side, args.by.map(Into::into))?;
    let open = done.open.len();
    Ok(Report::new(geostrata_load::json::resolved(&done, usize::MAX))
        .line(format!("Kept the {side} in {}; {open} still open", count(done.resolved, "conflict")))
        .hint(resolve_hint(context, version, done.open.first(), None)))
}
