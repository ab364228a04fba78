//! `strata backup`

use std::path::PathBuf;

use geostrata_model::Result;
use serde_json::json;

use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::text::{count, size};

/// Copy the database with all its history, while others carry on
#[derive(clap::Args, Debug)]
#[command(after_help = "The copy is itself a database: open it with --db.")]
pub struct Args {
    /// A new or empty folder
    dest: PathBuf,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let _progress = Meter::new("Copying");
    let backup = context.open()?.backup(&args.dest)?;
    let (folder, newest) = (args.dest.to_string_lossy(), backup.newest);
    let (segments, bytes) = (backup.segments, backup.bytes);
    let report = Report::new(
        json!({ "backup": folder, "newest_state": newest, "segments": segments, "bytes": bytes }),
    );
    Ok(report.line(format!(
        "Copied everything up to state {newest} to {folder} ({}, {})",
        count(segments, "segment"),
        size(bytes)
    )))
}
