//! `strata pull`

use geostrata_model::Result;
use geostrata_ops::pull::Pull;

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::merge_report;

pub fn run(context: &Context, request: Pull) -> Result<Report> {
    let done = context.run("Pulling", request)?;
    Ok(merge_report(&done, &done.written, "")
        .line(format!("At the server's change version {}", done.change_version)))
}
