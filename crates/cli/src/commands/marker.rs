//! `strata marker`

use geostrata_model::Result;
use serde_json::json;

use crate::args::At;
use crate::context::Context;
use crate::report::Report;
use crate::text::{columns, moment};

/// Name states, which also keeps them from being pruned
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// Name a state, to be used as VERSION@NAME
    Create {
        /// The marker's name
        name: String,
        #[command(flatten)]
        at: At,
    },
    /// List the markers
    List,
    /// Delete a marker; its state stays until it is pruned
    Delete {
        /// The marker's name
        name: String,
    },
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    match args {
        Args::Create { name, at } => {
            let marker = db.create_marker(&name, at.reference())?;
            Ok(Report::new(json!({ "marker": marker }))
                .line(format!("Marked state {} as {name}", marker.state)))
        }
        Args::List => {
            let (markers, mut rows) = (db.markers()?, Vec::new());
            for marker in &markers {
                let state = db.state(marker.state)?;
                let version = db.version_by_id(state.version)?.name;
                let cells = [
                    marker.name.clone(),
                    state.id.to_string(),
                    version,
                    moment(state.moment),
                    marker.author.clone(),
                ];
                rows.push(cells.map(Into::into).to_vec());
            }
            let headings = ["MARKER", "STATE", "VERSION", "MOMENT", "AUTHOR"];
            Ok(Report::new(json!({ "markers": markers })).lines(columns(&headings, rows)))
        }
        Args::Delete { name } => {
            let marker = db.delete_marker(&name)?;
            let line =
                format!("Deleted marker {}, which named state {}", marker.name, marker.state);
            Ok(Report::new(json!({ "marker": marker })).line(line))
        }
    }
}
