//! `strata table from-openapi`

use std::path::PathBuf;

use geostrata_core::Database;
use geostrata_edfi::import_openapi;
use geostrata_model::Result;

use crate::args::Destination;
use crate::report::Report;
use crate::show::outcome::commit;

/// Create the tables that an Ed-Fi OpenAPI document describes, as one state
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The document, in JSON or YAML
    file: PathBuf,
    /// Only these resources; may be repeated [default: all]
    #[arg(long, value_name = "T", num_args = 1..)]
    table: Vec<String>,
    #[command(flatten)]
    to: Destination,
}

pub fn run(db: &Database, args: Args) -> Result<Report> {
    let mut draft = db.edit(&args.to.version)?;
    let notices = import_openapi(&mut draft, &args.file, &args.table)?;
    let name = args.file.file_name().unwrap_or_default().to_string_lossy();
    Ok(commit(draft, &args.to.message.or(format!("Create tables from {name}")))?.notices(notices))
}
