//! `strata export`

use std::path::PathBuf;

use geostrata_access::Session;
use geostrata_core::Filter;
use geostrata_load::{ExportOptions, Exported, Selection, export_saved_view, export_view};
use geostrata_model::{Crs, Result};
use geostrata_sql::{Expression, Sql};
use serde_json::json;

use crate::args::{At, Bbox, Where, Writing, list};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::text::count;

/// Write a table or a saved view to a file, as it is or as it was
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The table or view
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
    let (progress, condition) = (Meter::new("Exporting"), args.only.condition);
    let Exported { rows, at } = match Sql::new(Session::local(&db)).view(&snapshot, &args.table)? {
        Some(view) => {
            let ExportOptions { columns, extent, with_batch, crs, .. } = options;
            let filter = Filter { columns, extent, ..Filter::default() };
            let view = view.with_batch(with_batch)?.only(&filter, condition.as_deref())?;
            let rows = view.rows()?.spool(&to.path.with_file_name("."))?;
            let name = &view.definition().name;
            let rows = export_saved_view(name, rows, &to, crs.as_ref(), db.now(), &progress)?;
            Exported { rows, at: snapshot.id() }
        }
        None => {
            let (mut view, mut filter) = (snapshot.table(&args.table)?, Filter::default());
            if let Some(condition) = &condition {
                view = Expression::parse(condition)?.apply(view, &mut filter)?;
            }
            let selection = Selection { view, filter, condition };
            export_view(&snapshot, selection, &to, &options, db.now(), &progress)?
        }
    };
    let file = to.path.to_string_lossy();
    Ok(Report::new(json!({ "table": args.table, "file": file, "rows": rows, "at": at }))
        .line(format!("Wrote {} at state {at} to {file}", count(rows, "row"))))
}
