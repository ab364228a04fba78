//! `strata log`

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use geostrata_core::{Database, RowEvent, State, VersionId, parse_key};
use geostrata_load::json;
use geostrata_model::Result;
use serde_json::{Value as Json, json};

use crate::args;
use crate::context::Context;
use crate::report::{Report, merged};
use crate::show::outcome::counts_cell;
use crate::show::rows::{change_json, change_lines};
use crate::text::{CYAN, Line, PLAIN, STRONG, columns, moment};

/// List the states that led to a reference, or one row's history
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Where to look back from
    #[arg(value_name = "REF", default_value = "default")]
    reference: String,
    /// Only the states that changed this table
    #[arg(long, value_name = "T")]
    table: Option<String>,
    /// Show the changes to the row with this key
    #[arg(long, value_name = "K", requires = "table", allow_hyphen_values = true, value_parser = args::key)]
    key: Option<String>,
    /// Only the newest N
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let (snapshot, limit) = (db.snapshot(&args.reference)?, args.limit.unwrap_or(usize::MAX));
    let (Some(table), Some(key)) = (&args.table, &args.key) else {
        return states(&db, &snapshot.log(args.table.as_deref(), limit)?);
    };
    let mut events =
        snapshot.row_history(table, &parse_key(snapshot.schema().table(table)?, key)?)?;
    let unknown = events
        .is_empty()
        .then(|| format!("no state that is kept wrote a row of {table} with key {key}"));
    events.truncate(limit);
    Ok(row_history(&db, &events)?.notices(unknown))
}

fn states(db: &Database, states: &[State]) -> Result<Report> {
    let versions = version_names(db, states)?;
    let mut markers: HashMap<_, Vec<_>> = HashMap::new();
    for marker in db.markers()? {
        markers.entry(marker.state).or_default().push(marker.name);
    }
    let markers_of = |state: &State| markers.get(&state.id).map_or(&[][..], Vec::as_slice);
    let rows = states.iter().map(|state| {
        let message = Line::from(state.message.as_str());
        vec![
            state.id.to_string().into(),
            moment(state.moment).into(),
            versions[&state.version].as_str().into(),
            state.author.as_str().into(),
            counts_cell(state.counts()),
            markers_of(state)
                .iter()
                .fold(message, |line, name| line.add(CYAN, format!(" @{name}"))),
        ]
    });
    let objects = states.iter().map(|state| {
        merged(
            json::state(state, &versions[&state.version]),
            json!({ "markers": markers_of(state) }),
        )
    });
    let headings = ["STATE", "MOMENT", "VERSION", "AUTHOR", "ROWS", "MESSAGE"];
    Ok(Report::new(json!({ "states": Json::from_iter(objects) })).lines(columns(&headings, rows)))
}

fn row_history(db: &Database, events: &[RowEvent]) -> Result<Report> {
    let versions = version_names(db, events.iter().map(|event| &event.state))?;
    let objects = events.iter().map(|RowEvent { state, table, change }| {
        merged(json::state(state, &versions[&state.version]), change_json(table, change))
    });
    let lines = events.iter().flat_map(|RowEvent { state, table, change }| {
        let (version, when) = (&versions[&state.version], moment(state.moment));
        let head = Line::styled(STRONG, format!("State {}", state.id))
            .add(PLAIN, format!(" in {version}, by {} at {when}: {}", state.author, state.message));
        [head]
            .into_iter()
            .chain(change_lines(table, change).into_iter().map(|line| line.indented(2)))
    });
    Ok(Report::new(json!({ "states": Json::from_iter(objects) })).lines(lines))
}

fn version_names<'a>(
    db: &Database,
    states: impl IntoIterator<Item = &'a State>,
) -> Result<HashMap<VersionId, String>> {
    let mut names = HashMap::new();
    for state in states {
        if let Entry::Vacant(slot) = names.entry(state.version) {
            slot.insert(db.version_by_id(state.version)?.name);
        }
    }
    Ok(names)
}
