//! `strata init`

use geostrata_model::Result;
use serde_json::json;

use crate::context::Context;
use crate::report::Report;

/// Create a database: where --db says, or in ./.strata
#[derive(clap::Args, Debug)]
pub struct Args {
    /// With a PostgreSQL catalog: s3://BUCKET/PATH, or a folder that every machine shares
    #[arg(long, value_name = "URL")]
    segments: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let address = context.create(args.segments.as_deref())?.address();
    Ok(Report::new(json!({ "database": address })).line(format!("Created a database in {address}")))
}
