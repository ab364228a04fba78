//! `strata extract`

use std::path::PathBuf;

use geostrata_core::parse_moment;
use geostrata_load::Destination;
use geostrata_model::{Crs, Result};
use geostrata_ops::options::Writing;
use geostrata_publish::{
    EditMoment, ExtractOptions, extract_with_progress, moments, write_moments,
};
use serde_json::json;

use crate::args::{Bbox, list};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::outcome::{counts_cell, counts_line};
use crate::text::{Line, columns, count, moment, size};

/// Write a published table to a file, as it is or as it was; needs no database
#[derive(clap::Args, Debug)]
#[command(after_help = "A bucket takes the usual AWS_* variables, such as AWS_REGION.\n\
                  Without credentials in them, it is read anonymously.")]
pub struct Args {
    /// A folder, s3://BUCKET/PATH or https://...; for Esri archive files, also with a name such as parcels_*.parquet
    url: String,
    /// A file of any format that `strata export` writes
    #[arg(required_unless_present = "moments")]
    out: Option<PathBuf>,
    /// The moment to read: RFC 3339, or a date for the end of that day in UTC [default: the newest]
    #[arg(long, value_name = "MOMENT")]
    at: Option<String>,
    /// Write only the differences since this moment, marked in fme_db_operation
    #[arg(long, value_name = "MOMENT")]
    from: Option<String>,
    /// List the edit moments instead
    #[arg(long, conflicts_with_all = ["columns", "crs"])]
    moments: bool,
    #[command(flatten)]
    within: Bbox,
    /// Only these columns, in this order
    #[arg(long, value_name = "COLS")]
    columns: Option<String>,
    /// Reproject into this coordinate system, such as EPSG:4326
    #[arg(long, value_name = "C")]
    crs: Option<String>,
    /// In Esri archive files, what identifies a feature [default: OBJECTID]
    #[arg(long, value_name = "COLS")]
    key: Option<String>,
    /// Send a bucket no credentials
    #[arg(long)]
    anonymous: bool,
    #[command(flatten)]
    writing: Writing,
}

pub fn run(_context: &Context, args: Args) -> Result<Report> {
    let has_out = args.out.is_some();
    let to = args.writing.to_path(args.out.unwrap_or_default())?;
    let options = ExtractOptions {
        at: args.at.as_deref().map(parse_moment).transpose()?,
        from: args.from.as_deref().map(parse_moment).transpose()?,
        extent: args.within.bbox,
        columns: args.columns.as_deref().map(list),
        crs: args.crs.as_deref().map(Crs::parse).transpose()?,
        key: args.key.as_deref().map(list),
        loss: to.loss,
        anonymous: args.anonymous,
        ..ExtractOptions::default()
    };
    if args.moments {
        return moments_report(&moments(&args.url, &options)?, has_out.then_some(&to));
    }
    let done = extract_with_progress(&args.url, &to, &options, &Meter::new("Extracting"))?;
    let (file, rows) = (to.path.to_string_lossy(), count(done.rows, "row"));
    let read = format!("reading {} of {}", size(done.bytes_read), size(done.bytes_published));
    let line = Line::from(format!("Wrote {rows} of {} to {file}, {read}", done.table));
    Ok(Report::new(json!({ "table": done.table, "file": file, "rows": done.rows }))
        .with(json!({ "bytes_read": done.bytes_read, "bytes_published": done.bytes_published }))
        .with(done.counts.map_or(json!({}), |counts| json!(counts)))
        .line(match done.counts {
            Some(counts) => line.then(": ").then(counts_line(counts, "no differences")),
            None => line,
        })
        .notices(&done.notices))
}

fn moments_report(moments: &[EditMoment], to: Option<&Destination>) -> Result<Report> {
    let report = Report::new(json!({ "moments": moments }));
    let Some(to) = to else {
        let row = |edit: &EditMoment| vec![moment(edit.moment).into(), counts_cell(edit.counts)];
        return Ok(report.lines(columns(&["MOMENT", "ROWS"], moments.iter().map(row))));
    };
    let (rows, file) = (write_moments(moments, to)?, to.path.to_string_lossy());
    Ok(report
        .with(json!({ "file": file }))
        .line(format!("Wrote {} to {file}", count(rows, "edit moment"))))
}
