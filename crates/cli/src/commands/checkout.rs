//! `strata checkout`

use std::path::PathBuf;

use geostrata_model::Result;
use geostrata_sync::{CheckedOut, CheckoutOptions, checkout};
use serde_json::json;

use crate::args::{AcceptLoss, Bbox};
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
    within: Bbox,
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
        extent: args.within.bbox,
        loss: args.loss.loss(),
        overwrite: args.overwrite,
    };
    let CheckedOut { version, at, tables, pin } =
        checkout(&context.open()?, &args.file, &options, &Meter::new("Checking out"))?;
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
        .lines(columns(&[], lines))
        .hint(format!("edit it, and then run {}", context.suggest("checkin").operand(&file))))
}
