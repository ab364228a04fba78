//! `strata log`

use geostrata_model::Result;
use geostrata_ops::history::{ListRowChanges, ListStates, LoggedState, RowEventInfo, StateInfo};

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::counts_cell;
use crate::show::rows::change_lines;
use crate::text::{CYAN, Line, PLAIN, STRONG, columns};

/// List the states that led to a reference, or one row's history
#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    request: ListStates,
    /// Show the changes to the row with this key
    #[arg(long, value_name = "K", requires = "table", allow_hyphen_values = true)]
    key: Option<String>,
}

pub fn run(context: &Context, Args { request, key }: Args) -> Result<Report> {
    let Some((table, key)) = request.table.clone().zip(key) else {
        let done = context.ask(request)?;
        let headings = ["STATE", "MOMENT", "VERSION", "AUTHOR", "ROWS", "MESSAGE"];
        return Ok(Report::of(&done).lines(columns(&headings, done.states.iter().map(state_cells))));
    };
    let unknown = format!("no state that is kept wrote a row of {table} with key {key}");
    let ListStates { at, paging, .. } = request;
    let style = context.style();
    let done = context.ask(ListRowChanges { table, key, at, named_at: None, paging, style })?;
    let report = Report::of(&done).lines(done.states.iter().flat_map(event_lines));
    if done.pruned {
        return Ok(report.line("Earlier history was pruned"));
    }
    Ok(report.notices((done.total == 0).then_some(unknown)))
}

fn state_cells(LoggedState { state, markers }: &LoggedState) -> Vec<Line> {
    let message = Line::from(state.message.as_str());
    vec![
        state.id.to_string().into(),
        state.moment.as_str().into(),
        state.version.as_str().into(),
        state.author.as_str().into(),
        counts_cell(state.counts),
        markers.iter().fold(message, |line, name| line.add(CYAN, format!(" @{name}"))),
    ]
}

fn event_lines(event: &RowEventInfo) -> impl Iterator<Item = Line> {
    let StateInfo { id, version, author, moment, message, .. } = &event.state;
    let head = Line::styled(STRONG, format!("State {id}"))
        .add(PLAIN, format!(" in {version}, by {author} at {moment}: {message}"));
    [head].into_iter().chain(change_lines(&event.change).into_iter().map(|line| line.indented(2)))
}
