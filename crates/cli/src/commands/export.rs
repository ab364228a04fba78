//! `strata export`

use std::path::PathBuf;

use geostrata_core::Filter;
use geostrata_load::{ExportOptions, Exported, Selection, export_view};
use geostrata_model::{Crs, Result};
use geostrata_sql::Expression;
use serde_json::json;

use crate::args::{At, Bbox, Where, Writing, list};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::text::count;

/// Write a table to a file, as it is or as it was
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The table
    table: String,
    /// A .gpkg, .parquet, .geojson, .geojsonl, .csv, .tsv, .xlsx, .sqlite, .fgb, .shp or .zip file; with GDAL, also .gml, .gdb and others
    out: PathBuf,
    #[command(flatten)]
    at: At,
    #[command(flatten)]
    within: Bbox,
    #[command(flatten)]
    only: Where,
    /// Only these columns, in this order; the key is always written
    #[arg(long, value_name = "COLS")]
    columns: Option<String>,
    /// Reproject into this coordinate system, such as EPSG:4326
    #[arg(long, value_name = "C")]
    crs: Option<String>,
    /// Add the column ebatch: the batch that each row came from
    #[arg(long)]
    with_batch: bool,
    #[command(flatten)]
    writing: Writing,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let (db, to) = (context.open()?, args.writing.to(args.out));
    let options = ExportOptions {
        at: None,
        columns: args.columns.as_deref().map(list),
        extent: args.within.bbox,
        with_batch: args.with_batch,
        crs: args.crs.as_deref().map(Crs::parse).transpose()?,
    };
    let snapshot = db.snapshot(args.at.reference())?;
    let (mut view, mut filter) = (snapshot.table(&args.table)?, Filter::default());
    if let Some(condition) = &args.only.condition {
        view = Expression::parse(condition)?.apply(view, &mut filter)?;
    }
    let progress = Meter::new("Exporting");
    let selection = Selection { view, filter, condition: args.only.condition };
    let Exported { rows, at } =
        export_view(&snapshot, selection, &to, &options, db.now(), &progress)?;
    let file = to.path.to_string_lossy();
    Ok(Report::new(json!({ "table": args.table, "file": file, "rows": rows, "at": at }))
        .line(format!("Wrote {} at state {at} to {file}", count(rows, "row"))))
}
