//! `strata table`

mod define;
mod openapi;

use geostrata_access::Session;
use geostrata_core::Snapshot;
use geostrata_load::json;
use geostrata_model::{KeyKind, Result, Table};
use geostrata_sql::{Sql, ViewReader};
use serde_json::json;

use crate::args::{At, Destination};
use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::commit;
use crate::text::{Line, STRONG, columns, count, number};

/// List, show and define tables
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// List the tables and saved views
    List(At),
    /// Show a table's columns, key, CRS, constraints and number of rows
    Show {
        /// The table
        table: String,
        #[command(flatten)]
        at: At,
    },
    Create(Box<define::Create>),
    Alter(Box<define::Alter>),
    FromOpenapi(openapi::Args),
    /// Drop a table; earlier states keep it
    Drop {
        /// The table
        table: String,
        #[command(flatten)]
        to: Destination,
    },
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    match args {
        Args::List(at) => list(&db.snapshot(at.reference())?),
        Args::Show { table, at } => {
            let snapshot = db.snapshot(at.reference())?;
            match Sql::new(Session::local(&db)).view(&snapshot, &table)? {
                Some(view) => show_view(&view),
                None => show(&snapshot, &table),
            }
        }
        Args::Create(args) => define::create(&db, *args),
        Args::Alter(args) => define::alter(&db, *args),
        Args::FromOpenapi(args) => openapi::run(&db, args),
        Args::Drop { table, to } => {
            let mut draft = db.edit(&to.version)?;
            draft.drop_table(&table)?;
            commit(draft, &to.message.or(format!("Drop table {table}")))
        }
    }
}

fn crs(table: &Table) -> Option<String> {
    table.geometry()?.crs().map(ToString::to_string)
}

fn list(snapshot: &Snapshot) -> Result<Report> {
    let (mut lines, mut objects) = (Vec::new(), Vec::new());
    for table in &snapshot.schema().tables {
        let rows = snapshot.table(&table.name)?.count()?;
        objects.push(json::table_summary(table, rows));
        let crs = crs(table).or(table.geometry().map(|_| "unknown".to_owned())).unwrap_or_default();
        let cells = [
            table.name.clone(),
            number(rows),
            table.columns.len().to_string(),
            table.key_names().join(","),
            crs,
        ];
        lines.push(cells.map(Into::into).to_vec());
    }
    let headings = ["TABLE", "ROWS", "COLUMNS", "KEY", "CRS"];
    let report = Report::new(json!({ "tables": objects })).lines(columns(&headings, lines));
    let views = &snapshot.schema().views;
    if views.is_empty() {
        return Ok(report);
    }
    let names = Vec::from_iter(views.iter().map(|view| view.name.as_str()));
    Ok(report.with(json!({ "views": views })).line(format!("Views: {}", names.join(", "))))
}

fn show_view(view: &ViewReader) -> Result<Report> {
    let (definition, rows) = (view.definition(), view.count()?);
    let lines = view.fields().iter().map(|field| {
        let crs = field.crs().map(ToString::to_string).unwrap_or_default();
        vec![format!("  {}", field.name).into(), field.ty.to_string().into(), crs.into()]
    });
    Ok(Report::new(json::saved_view(definition, view.fields(), rows))
        .line(
            Line::styled(STRONG, &definition.name)
                .then(format!(": view of {}", count(rows, "row"))),
        )
        .lines(columns(&[], lines))
        .lines(definition.query.lines().map(Line::from)))
}

fn show(snapshot: &Snapshot, name: &str) -> Result<Report> {
    let view = snapshot.table(name)?;
    let (table, rows) = (view.table(), view.count()?);
    let constraints: Vec<_> =
        table.constraints.iter().map(|rule| snapshot.schema().describe(table, rule)).collect();
    let mut lines = Vec::new();
    for column in &table.columns {
        let crs = column.crs().map(ToString::to_string);
        let note = match crs {
            Some(crs) => crs,
            None if column.geometry.is_some() => "unknown CRS".to_owned(),
            None if column.provisional => "inferred".to_owned(),
            None => String::new(),
        };
        lines.push(vec![
            format!("  {}", column.name).into(),
            column.ty.to_string().into(),
            note.into(),
        ]);
    }
    let kind = if table.key_kind == KeyKind::Surrogate { " (surrogate)" } else { "" };
    Ok(Report::new(json::table(snapshot.schema(), table, rows))
        .line(Line::styled(STRONG, &table.name).then(format!(": {}", count(rows, "row"))))
        .lines(columns(&[], lines))
        .line(format!("Key: {}{kind}", table.key_names().join(", ")))
        .lines(constraints.iter().map(|constraint| format!("Constraint: {constraint}").into()))
        .lines(
            (!table.ignored.is_empty())
                .then(|| format!("Imports ignore: {}", table.ignored.join(", ")).into()),
        ))
}
