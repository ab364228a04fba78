//! `strata export`

use geostrata_model::Result;
use geostrata_ops::export::{ExportAll, ExportTable, FileWritten};

use crate::context::Context;
use crate::report::Report;
use crate::text::count;

/// Write a table, a saved view or all tables to a file, as they are or as they were
#[derive(Debug, clap::Args)]
#[command(
    override_usage = "strata export [OPTIONS] <TABLE> <OUT>\n       strata export [OPTIONS] --all <OUT>",
    mut_arg("out", |it| it.required(false).required_unless_present("all").default_value_if("all", "true", "-"))
)]
pub struct ExportArgs {
    #[command(flatten)]
    one: ExportTable,
    /// Write every table, with the model, to one .gpkg or .gdb
    #[arg(long, conflicts_with_all = ["out", "bbox", "condition", "columns", "crs", "with_batch", "xy"])]
    all: bool,
}

pub fn run(context: &Context, ExportArgs { one: request, all }: ExportArgs) -> Result<Report> {
    if all {
        // The only operand is the file.
        let ExportTable { table, at, writing, .. } = request;
        let done = context.run(
            "Exporting",
            ExportAll { out: std::path::PathBuf::from(&table).into(), at, writing },
        )?;
        let (tables, rows) =
            (count(done.tables.len() as u64, "table"), count(done.written.rows, "row"));
        return Ok(Report::of(&done)
            .line(format!("Wrote {tables} with {rows} at state {} to {table}", done.at)));
    }
    let done = context.run("Exporting", request)?;
    let FileWritten { file, rows } = &done.written;
    Ok(Report::of(&done).line(format!(
        "Wrote {} at state {} to {file}",
        count(*rows, "row"),
        done.at
    )))
}
