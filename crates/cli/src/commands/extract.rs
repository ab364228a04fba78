//! `strata extract`

use geostrata_model::Result;
use geostrata_ops::publications::{Extract, Moments};
use geostrata_publish::EditMoment;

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
    #[command(flatten)]
    request: Extract,
    /// List the edit moments instead
    #[arg(long, conflicts_with_all = ["columns", "crs"])]
    moments: bool,
}

pub fn run(_context: &Context, Args { request, moments }: Args) -> Result<Report> {
    if moments {
        return Ok(moments_report(&request.moments()?));
    }
    let done = request.write(&Meter::new("Extracting"))?;
    let rows = count(done.rows, "row");
    let read = format!("reading {} of {}", size(done.bytes_read), size(done.bytes_published));
    let line = Line::from(format!("Wrote {rows} of {} to {}, {read}", done.table, done.file));
    Ok(Report::of(&done).line(match done.counts {
        Some(counts) => line.then(": ").then(counts_line(counts, "no differences")),
        None => line,
    }))
}

fn moments_report(done: &Moments) -> Report {
    let report = Report::of(done);
    let row = |edit: &EditMoment| vec![moment(edit.moment).into(), counts_cell(edit.counts)];
    match &done.file {
        Some(file) => {
            report.line(format!("Wrote {} to {file}", count(done.moments.len(), "edit moment")))
        }
        None => report.lines(columns(&["MOMENT", "ROWS"], done.moments.iter().map(row))),
    }
}
