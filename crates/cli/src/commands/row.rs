//! `strata row`

use geostrata_core::{Database, Filter, key_text, parse_key};
use geostrata_model::{Error, Extent, Result, Value};
use geostrata_sql::Expression;
use serde_json::{Value as Json, json};

use crate::args::{At, Bbox, Destination, Where, pair};
use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::commit;
use crate::show::rows::{brief, row_json, whole};
use crate::text::columns;

const VALUES: &str = "Values are written as in CSV output: geometry is WKT in the table's CRS.";

/// Read and edit single rows
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// Show the first rows of a table, in key order
    List {
        /// The table
        table: String,
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        within: Bbox,
        #[command(flatten)]
        only: Where,
        /// How many rows to show
        #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Show one row in full
    Get {
        #[command(flatten)]
        row: Row,
        #[command(flatten)]
        at: At,
    },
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
        to: Destination,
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
        to: Destination,
    },
    /// Delete a row
    Delete {
        #[command(flatten)]
        row: Row,
        #[command(flatten)]
        to: Destination,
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
    let db = context.open()?;
    match args {
        Args::List { table, at, within, only, limit } => {
            list(&db, &table, &at, within.bbox, &only, limit)
        }
        Args::Get { row, at } => get(&db, &row, &at),
        Args::Set { row: Row { table, key }, cells, null, to } => {
            let mut draft = db.edit(&to.version)?;
            let values = parse_key(draft.schema().table(&table)?, &key)?;
            let nulls = null.iter().map(|name| (name.as_str(), Value::Null));
            draft.update(&table, &values, &as_values(&cells).chain(nulls).collect::<Vec<_>>())?;
            commit(draft, &to.message.or(format!("Change a row of {table}")))
        }
        Args::Insert { table, cells, to } => {
            let mut draft = db.edit(&to.version)?;
            let key = key_text(&draft.insert(&table, &as_values(&cells).collect::<Vec<_>>())?);
            let report = commit(draft, &to.message.or(format!("Add a row to {table}")))?;
            Ok(report.with(json!({ "key": key })).line(format!("The new row's key is {key}")))
        }
        Args::Delete { row: Row { table, key }, to } => {
            let mut draft = db.edit(&to.version)?;
            let values = parse_key(draft.schema().table(&table)?, &key)?;
            draft.delete(&table, &values)?;
            commit(draft, &to.message.or(format!("Remove a row of {table}")))
        }
    }
}

fn as_values(cells: &[(String, String)]) -> impl Iterator<Item = (&str, Value)> {
    cells.iter().map(|(name, text)| (name.as_str(), text.as_str().into()))
}

fn get(db: &Database, Row { table, key }: &Row, at: &At) -> Result<Report> {
    let view = db.snapshot(at.reference())?.table(table)?;
    let table = view.table();
    let missing = || Error::not_found("there is no such row").in_table(&table.name).at_key(key);
    let row = view.get(&parse_key(table, key)?)?.ok_or_else(missing)?;
    let cells = table
        .columns
        .iter()
        .zip(&row)
        .map(|(column, value)| vec![column.name.as_str().into(), whole(column, value)]);
    Ok(Report::new(json!({ "row": row_json(table, Some(&row)) })).lines(columns(&[], cells)))
}

fn list(
    db: &Database,
    table: &str,
    at: &At,
    extent: Option<Extent>,
    only: &Where,
    limit: usize,
) -> Result<Report> {
    let (mut view, mut filter) = (db.snapshot(at.reference())?.table(table)?, Filter::default());
    if let Some(condition) = &only.condition {
        view = Expression::parse(condition)?.apply(view, &mut filter)?;
    }
    let table = view.table();
    // One more than is shown tells whether there are more.
    let mut rows = view
        .scan(&Filter { extent: extent.or(filter.extent), ..filter })?
        .first(limit.saturating_add(1))?;
    let more = rows.len() > limit;
    rows.truncate(limit);
    let headings: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
    let cells = rows.iter().map(|row| {
        table.columns.iter().zip(row).map(|(column, value)| brief(column, value)).collect()
    });
    let objects = Json::from_iter(rows.iter().map(|row| row_json(table, Some(row))));
    let report =
        Report::new(json!({ "rows": objects, "more": more })).lines(columns(&headings, cells));
    Ok(if more {
        report.hint("there are more rows; raise --limit, or use `strata export`")
    } else {
        report
    })
}
