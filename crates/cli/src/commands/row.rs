//! `strata row`

use geostrata_model::{Error, Result, Wording};
use geostrata_ops::Failure;
use geostrata_ops::edits::{Edit, EditKind, EditRows, Edited};
use geostrata_ops::options::{Change, Style};
use geostrata_ops::reports::Cells;
use geostrata_ops::rows::{GetRow, ListRows};
use geostrata_ops::values::pair;
use serde_json::json;
use serde_json::value::to_raw_value;

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::write_report;
use crate::show::rows::{brief, whole};
use crate::text::columns;

const VALUES: &str = "Values are written as in CSV output: geometry is WKT in the table's CRS.";

/// Read and edit single rows
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    #[command(mut_arg("limit", |limit| limit.default_value("20")))]
    List(ListRows),
    Get(GetRow),
    /// Change cells of a row; references follow a changed key
    #[command(after_help = VALUES)]
    Set {
        #[command(flatten)]
        row: Row,
        /// The new values
        #[arg(value_name = "COL=VALUE", value_parser = pair::<'='>, required_unless_present = "null")]
        cells: Vec<(String, String)>,
        /// Make these columns null
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        null: Vec<String>,
        #[command(flatten)]
        to: Change,
    },
    /// Add a row; columns left out are null, and a surrogate key is drawn
    #[command(after_help = VALUES)]
    Insert {
        /// The table
        table: String,
        /// The values
        #[arg(value_name = "COL=VALUE", value_parser = pair::<'='>, required = true)]
        cells: Vec<(String, String)>,
        #[command(flatten)]
        to: Change,
    },
    /// Delete a row
    Delete {
        #[command(flatten)]
        row: Row,
        #[command(flatten)]
        to: Change,
    },
}

#[derive(clap::Args, Debug)]
pub struct Row {
    /// The table
    table: String,
    /// The row's key; for several columns, one CSV record
    #[arg(allow_hyphen_values = true)]
    key: String,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let texts =
        |cells: Vec<(String, String)>| cells.into_iter().map(|(name, text)| (name, Some(text)));
    let done = match args {
        Args::List(request) => return list(context, request),
        Args::Get(request) => return get(context, request),
        Args::Set { row, cells, null, to } => {
            let cells = texts(cells).chain(null.into_iter().map(|name| (name, None))).collect();
            edit(context, EditKind::Update, (row.table, Some(row.key)), Some(cells), to)?
        }
        Args::Delete { row, to } => {
            edit(context, EditKind::Delete, (row.table, Some(row.key)), None, to)?
        }
        Args::Insert { table, cells, to } => {
            let done =
                edit(context, EditKind::Insert, (table, None), Some(texts(cells).collect()), to)?;
            let key = done.keys.concat();
            return Ok(write_report(&done.written)
                .with(json!({ "key": key }))
                .line(format!("The new row's key is {key}")));
        }
    };
    Ok(write_report(&done.written))
}

fn edit(
    context: &Context,
    operation: EditKind,
    (table, key): (String, Option<String>),
    cells: Option<Vec<(String, Option<String>)>>,
    to: Change,
) -> Result<Edited> {
    let mut values = cells.as_ref().map(|_| geostrata_ops::Members::new());
    for (name, text) in cells.into_iter().flatten() {
        let cell = to_raw_value(&text).expect("a text is JSON");
        if values.get_or_insert_default().insert(name.clone(), cell).is_some() {
            return Err(Error::invalid("it is given twice").in_table(&table).in_column(&name));
        }
    }
    let message = to.message.message.unwrap_or_else(|| match operation {
        EditKind::Insert => format!("Add a row to {table}"),
        EditKind::Delete => format!("Remove a row of {table}"),
        _ => format!("Change a row of {table}"),
    });
    let edits = vec![Edit { operation, table, key, values, stamp: None }];
    let done = context.ask(EditRows { version: to.version, message: Some(message), edits });
    // There is only one edit, so its number says nothing.
    done.map_err(|error| match error.place().position {
        Some(_) => Failure { row: None, ..Failure::of(&error, Wording::CommandLine) }.into(),
        None => error,
    })
}

fn get(context: &Context, request: GetRow) -> Result<Report> {
    let row =
        context.ask(GetRow { style: Style { layout: true, ..Style::default() }, ..request })?;
    let all = row.layout.iter().flat_map(|layout| &layout.columns);
    let cells =
        all.map(|column| vec![column.name.as_str().into(), whole(&row.values.value(column))]);
    Ok(Report::new(json!({ "row": row.values })).lines(columns(&[], cells)))
}

fn list(context: &Context, request: ListRows) -> Result<Report> {
    let page = context.ask(ListRows { style: context.style(), ..request })?;
    let all = page.layout.map(|layout| layout.columns).unwrap_or_default();
    let rows = Vec::from_iter(page.rows.into_iter().map(|row| row.values));
    let headings = Vec::from_iter(all.iter().map(|column| column.name.as_str()));
    let cells = |row: &Cells| all.iter().map(|column| brief(&row.value(column))).collect();
    let report = Report::new(json!({ "rows": rows, "more": page.next.is_some() }));
    let report = report.lines(columns(&headings, rows.iter().map(cells)));
    Ok(match page.next {
        Some(_) => report.hint("there are more rows; raise --limit, or use `strata export`"),
        None => report,
    })
}
