//! `strata table`

use geostrata_model::{About, KeyKind, Result, Type};
use geostrata_ops::definitions::{AlterTable, CreateFromOpenapi, CreateTable, DropTable};
use geostrata_ops::tables::{GetTable, ListTables, TableInfo, Tables};

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::write_report;
use crate::text::{Line, STRONG, columns, count, number};

const TYPES: &str = "\
Types: boolean, int16, int32, integer, float32, number, decimal(P,S), text, binary, date, time,
timestamp, instant, json, uuid, geometry.";

/// List, show and define tables
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    List(ListTables),
    Show(GetTable),
    #[command(after_help = TYPES)]
    Create(Box<CreateTable>),
    #[command(after_help = format!("Options may be repeated. Drops come first, then renames, then the rest.\n{TYPES}"))]
    Alter(Box<AlterTable>),
    FromOpenapi(CreateFromOpenapi),
    Drop(DropTable),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    Ok(match args {
        Args::List(request) => list(&context.ask(request)?),
        Args::Show(request) => show(&context.ask(request)?),
        Args::Create(request) => write_report(&context.ask(*request)?),
        Args::Alter(request) => write_report(&context.ask(*request)?),
        Args::FromOpenapi(request) => write_report(&context.ask(request)?),
        Args::Drop(request) => write_report(&context.ask(request)?),
    })
}

fn list(done: &Tables) -> Report {
    let row = |table: &TableInfo| {
        let crs = table.geometry.as_ref().map(|_| table.crs.as_deref().unwrap_or("unknown"));
        let key = table.key.join(",");
        [
            &table.name,
            &number(table.rows),
            &table.columns.len().to_string(),
            &key,
            crs.unwrap_or_default(),
        ]
        .map(Line::from)
        .to_vec()
    };
    let views = Vec::from_iter(done.views.iter().map(|view| view.name.as_str()));
    Report::of(done)
        .lines(columns(&["TABLE", "ROWS", "COLUMNS", "KEY", "CRS"], done.tables.iter().map(row)))
        .lines((!views.is_empty()).then(|| format!("Views: {}", views.join(", ")).into()))
}

fn said(about: &About) -> impl Iterator<Item = &str> {
    about.alias.iter().chain(&about.description).map(String::as_str)
}

fn show(table: &TableInfo) -> Report {
    let lines = table.columns.iter().map(|column| {
        let note = match &column.crs {
            Some(crs) => crs,
            None if table.query.is_some() => "",
            None if column.ty == Type::Geometry => "unknown CRS",
            None if column.provisional => "inferred",
            None => "",
        };
        let note = Vec::from_iter(
            [note].into_iter().chain(said(&column.about)).filter(|it| !it.is_empty()),
        );
        vec![
            format!("  {}", column.name).into(),
            column.ty.to_string().into(),
            note.join("; ").into(),
        ]
    });
    let of = if table.query.is_some() { "view of " } else { "" };
    let report = Report::of(table)
        .line(Line::styled(STRONG, &table.name).then(format!(": {of}{}", count(table.rows, "row"))))
        .lines(said(&table.about).map(Line::from))
        .lines(columns(&[], lines));
    if let Some(query) = &table.query {
        return report.lines(query.lines().map(Line::from));
    }
    let kind = if table.key_kind == KeyKind::Surrogate { " (surrogate)" } else { "" };
    report
        .line(format!("Key: {}{kind}", table.key.join(", ")))
        .lines(
            table.constraints.iter().map(|constraint| format!("Constraint: {constraint}").into()),
        )
        .lines(
            (!table.ignored.is_empty())
                .then(|| format!("Imports ignore: {}", table.ignored.join(", ")).into()),
        )
}
