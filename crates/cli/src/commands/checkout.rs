//! `strata checkout`

use std::path::PathBuf;
use std::time::Duration;

use geostrata_access::Session;
use geostrata_inbox::parse_duration;
use geostrata_model::Result;
use geostrata_ops::options::AcceptLoss;
use geostrata_working_copy::{Area, CheckedOut, CheckoutOptions, checkout};
use serde_json::json;

use crate::args::{Bbox, Where};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::text::{Line, columns, count};

/// Write a GeoPackage of a version to edit in QGIS or ArcGIS Pro
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A new .gpkg file
    file: PathBuf,
    /// The version to edit
    #[arg(long, value_name = "V", default_value = "default")]
    version: String,
    /// Only these tables [default: all]
    #[arg(long, value_name = "T", num_args = 1..)]
    table: Vec<String>,
    #[command(flatten)]
    extent: Bbox,
    /// Only rows that touch this polygon, or the polygons in this file
    #[arg(long, value_name = "WKT|FILE")]
    within: Option<String>,
    #[command(flatten)]
    condition: Where,
    /// Stop keeping its state from pruning this long after the last checkin, such as 30d
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    expires: Option<Duration>,
    #[command(flatten)]
    loss: AcceptLoss,
    /// Replace the file if it exists, and lose the edits that are not checked in
    #[arg(long)]
    overwrite: bool,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let options = CheckoutOptions {
        version: Some(args.version),
        tables: args.table,
        extent: args.extent.bbox,
        within: args.within.as_deref().map(Area::from_wkt_or_file).transpose()?,
        condition: args.condition.condition,
        expires: args.expires,
        loss: args.loss.loss(),
        overwrite: args.overwrite,
    };
    let CheckedOut { version, at, tables, pin, notices } = checkout(
        &Session::local(&context.open()?),
        &args.file,
        &options,
        &Meter::new("Checking out"),
    )?;
    let file = args.file.to_string_lossy();
    let rows: u64 = tables.iter().map(|table| table.counts.inserted).sum();
    let listed = tables.iter().map(|it| json!({ "table": it.table, "rows": it.counts.inserted }));
    let lines = tables.iter().map(|it| {
        vec![Line::from(it.table.as_str()).indented(2), count(it.counts.inserted, "row").into()]
    });
    let object = json!({
        "file": file, "version": version, "at": at, "rows": rows, "tables": Vec::from_iter(listed), "pin": pin,
    });
    Ok(Report::new(object)
        .line(format!("Checked out {version} at state {at} to {file}"))
        .notices(notices)
        .lines(columns(&[], lines))
        .hint(format!("edit it, and then run {}", context.suggest("checkin").operand(&file))))
}
