//! `strata backup`

use std::path::PathBuf;

use geostrata_model::Result;
use geostrata_remote::Place;
use serde_json::json;

use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::text::{count, size};

/// Copy the database with all its history, while others carry on
#[derive(clap::Args, Debug)]
#[command(after_help = "The copy is itself a database: open it with --db.")]
pub struct Args {
    /// A new or empty folder, or a postgresql:// URL
    dest: PathBuf,
    /// With a URL, where the copy's segments go: s3://BUCKET/PATH, or a shared folder
    #[arg(long, value_name = "URL")]
    segments: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let _progress = Meter::new("Copying");
    let place = Place::parse(&args.dest)?;
    let backup = place.receive(&context.open()?, args.segments.as_deref())?;
    let (address, newest) = (place.name(), backup.newest);
    let (segments, bytes) = (backup.segments, backup.bytes);
    let report = Report::new(
        json!({ "backup": address, "newest_state": newest, "segments": segments, "bytes": bytes }),
    );
    Ok(report.line(format!(
        "Copied everything up to state {newest} to {address} ({}, {})",
        count(segments, "segment"),
        size(bytes)
    )))
}
