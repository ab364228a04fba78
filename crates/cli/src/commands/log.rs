//! `strata log`

use geostrata_model::Result;
use geostrata_ops::history::{
    ListRowChanges, ListStates, Log, LoggedState, RowEventInfo, StateInfo,
};
use serde_json::json;

use crate::context::Context;
use crate::report::{Form, Page, Report};
use crate::show::outcome::counts_cell;
use crate::show::rows::change_lines;
use crate::text::{CYAN, Line, PLAIN, STRONG, columns_at_least};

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
        return states(context, request);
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

fn states(context: &Context, request: ListStates) -> Result<Report> {
    let (first, pages) = request.in_pages(&context.connect()?)?;
    let headings = ["STATE", "MOMENT", "VERSION", "AUTHOR", "ROWS", "MESSAGE"];
    let mut widths = Vec::new();
    let lines = columns_at_least(&mut widths, &headings, first.states.iter().map(state_cells));
    let form = context.form;
    let mut show = move |Log { states, .. }| match form {
        Form::Text => {
            Page::Lines(columns_at_least(&mut widths, &[], states.iter().map(state_cells)))
        }
        Form::Json => Page::Items(states.iter().map(|state| json!(state)).collect()),
    };
    let rest = Box::new(pages.map(move |page| page.map(&mut show)));
    Ok(Report { rest: Some(("states", rest)), ..Report::of(&first).lines(lines) })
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
