//! `strata schema`

use geostrata_model::Result;
use geostrata_ops::schema::{ApplySchema, GetSchema};

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::merge_report;
use crate::text::Line;

/// Keep the whole model in one file
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    Show(GetSchema),
    Apply(ApplySchema),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    Ok(match args {
        Args::Show(request) => {
            let done = context.ask(request)?;
            Report::of(&done).lines(done.toml.lines().map(Line::of_file))
        }
        Args::Apply(request) => {
            let done = context.ask(request)?;
            merge_report(&done, &done.written, "")
                .lines(done.changes.iter().map(|it| format!("  {it}").into()))
        }
    })
}
