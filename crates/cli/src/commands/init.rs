//! `strata init`

use geostrata_model::Result;
use serde_json::json;

use crate::context::Context;
use crate::report::Report;

/// Create a database: the folder that --db names, or ./.strata
#[derive(clap::Args, Debug)]
pub struct Args {}

pub fn run(context: &Context, Args {}: Args) -> Result<Report> {
    let db = context.create()?;
    let folder = db.path().to_string_lossy();
    Ok(Report::new(json!({ "database": folder })).line(format!("Created a database in {folder}")))
}
