//! `strata apply`

use std::path::PathBuf;

use geostrata_load::{ApplyOptions, apply};
use geostrata_model::Result;

use crate::args::{Destination, Reading};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::outcome::write_report;

/// Apply rows marked INSERT, UPDATE or DELETE in the column fme_db_operation
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A file of differences, such as `strata diff --out` writes
    file: PathBuf,
    /// The table to change [default: each layer's name]
    #[arg(long, value_name = "T")]
    table: Option<String>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    to: Destination,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let version = db.version(&args.to.version)?.name;
    let options = ApplyOptions {
        version: Some(version.clone()),
        table: args.table,
        crs: args.reading.crs()?,
        loss: args.reading.loss.loss(),
        date_order: args.reading.date_order(),
        framing: args.reading.framing()?,
        xy: args.reading.xy,
        message: args.to.message.message,
    };
    let applied = apply(&db, &args.file, &options, &Meter::new("Applying"))?;
    Ok(write_report(&version, &applied.outcome).notices(applied.notices))
}
