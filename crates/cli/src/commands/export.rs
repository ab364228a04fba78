//! `strata export`

use geostrata_model::Result;
use geostrata_ops::export::{ExportTable, FileWritten};

use crate::context::Context;
use crate::report::Report;
use crate::text::count;

pub fn run(context: &Context, request: ExportTable) -> Result<Report> {
    let done = context.run("Exporting", request)?;
    let FileWritten { file, rows } = &done.written;
    Ok(Report::of(&done).line(format!(
        "Wrote {} at state {} to {file}",
        count(*rows, "row"),
        done.at
    )))
}
