//! `strata diff`

use geostrata_model::Result;
use geostrata_ops::differences::GetDifferences;

use crate::context::Context;
use crate::report::{Form, Report};
use crate::show::differences::difference_lines;
use crate::show::outcome::counts_line;
use crate::text::{Line, count};

/// How many rows of each table are shown unless the user says otherwise.
const SHOWN: usize = 20;

/// Show or write the exact differences between two references
#[derive(clap::Args, Debug)]
#[command(
    after_help = "It shows 20 rows of each table unless told otherwise, or with --json or --out none."
)]
pub struct Args {
    #[command(flatten)]
    request: GetDifferences,
    /// Show only the counts
    #[arg(long, conflicts_with = "limit")]
    stat: bool,
}

pub fn run(context: &Context, Args { request, stat }: Args) -> Result<Report> {
    let counts_only = stat || request.out.is_some() || context.form == Form::Json;
    let limit = request.limit.or((!counts_only).then_some(SHOWN));
    let done =
        context.run("Comparing", GetDifferences { limit, style: context.style(), ..request })?;
    let totals = Line::from(format!("From state {} to {}: ", done.from, done.to));
    let file = done
        .file
        .iter()
        .map(|file| format!("Wrote {} to {file}", count(done.counts.total(), "row")));
    let child = done
        .child_version
        .iter()
        .map(|name| format!("Created version {name} at state {}", done.to));
    Ok(Report::of(&done)
        .lines(done.tables.iter().flat_map(difference_lines))
        .line(totals.then(counts_line(done.counts, "no row differs")))
        .lines(file.chain(child).map(Line::from)))
}
