//! `strata marker`

use geostrata_model::Result;
use geostrata_ops::markers::{CreateMarker, DeleteMarker, ListMarkers, ListedMarker};

use crate::context::Context;
use crate::report::Report;
use crate::text::{Line, columns, moment};

/// Name states, which also keeps them from being pruned
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    Create(CreateMarker),
    List(ListMarkers),
    Delete(DeleteMarker),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    Ok(match args {
        Args::Create(request) => {
            let done = context.ask(request)?;
            Report::of(&done)
                .line(format!("Marked state {} as {}", done.marker.state, done.marker.name))
        }
        Args::List(request) => {
            let done = context.ask(request)?;
            let row = |ListedMarker { marker, version, moment: then }: &ListedMarker| {
                [&marker.name, &marker.state.to_string(), version, &moment(*then), &marker.author]
                    .map(|cell| Line::from(cell.as_str()))
                    .to_vec()
            };
            Report::of(&done).lines(columns(
                &["MARKER", "STATE", "VERSION", "MOMENT", "AUTHOR"],
                done.markers.iter().map(row),
            ))
        }
        Args::Delete(request) => {
            let done = context.ask(request)?;
            Report::of(&done).line(format!(
                "Deleted marker {}, which named state {}",
                done.marker.name, done.marker.state
            ))
        }
    })
}
