//! `strata format`

use std::path::PathBuf;

use geostrata_load::{CommitType, PackageFormat};
use geostrata_model::Result;
use geostrata_ops::formats::{AddFormat, DefaultCommitType, GetFormat, ListFormats};
use serde_json::json;

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::merge_report;
use crate::text::{Line, STRONG, columns};

/// Declare the kinds of package that `load` takes
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// Keep a format in the database, and create or extend its tables
    Add {
        /// A TOML file, or a built-in format: nysdec-v3, wells or wqp
        #[arg(value_name = "FILE|NAME")]
        format: PathBuf,
        /// Take the built-in format NAME, in place of the copy that the database has
        #[arg(long)]
        built_in: bool,
        /// The version that gets the tables [default: default]
        #[arg(long, value_name = "V")]
        version: Option<String>,
    },
    List(ListFormats),
    /// Show a format's sections, tables and commit types
    Show {
        /// The format's name
        name: String,
        /// Print its declaration instead
        #[arg(long)]
        toml: bool,
    },
    Default(DefaultCommitType),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    Ok(match args {
        Args::Add { format, built_in, version } => {
            let done = context.ask(AddFormat::of(format, built_in, version))?;
            let mut report = merge_report(&done, &done.written, "");
            report.lines.insert(0, format!("Added format {}", done.format).into());
            report
        }
        Args::List(request) => {
            let done = context.ask(request)?;
            let rows = done.formats.iter().map(|format| {
                let status = if format.added { "added" } else { "built in" };
                [&format.name, status, &format.description].map(Line::from).to_vec()
            });
            Report::of(&done).lines(columns(&["FORMAT", "STATUS", "DESCRIPTION"], rows))
        }
        Args::Show { name, toml } => {
            let done = context.ask(GetFormat { name })?;
            let mut format = PackageFormat::parse(&done.toml)?;
            format.commit.default = done.commit_type;
            Report::of(&format).with(json!({ "toml": done.toml })).lines(match toml {
                true => done.toml.lines().map(Line::of_file).collect(),
                false => describe(&format),
            })
        }
        Args::Default(request) => {
            let done = context.ask(request)?;
            Report::of(&done).line(format!("The default commit type is {}", done.commit_type))
        }
    })
}

fn describe(format: &PackageFormat) -> Vec<Line> {
    let mut lines = vec![
        Line::styled(STRONG, &format.name).then(format!("  {}", format.description).trim_end()),
    ];
    lines.extend(format.facility.iter().map(|facility| {
        let default = facility.default.as_ref().map(|code| format!(", by default {code:?}"));
        format!("Facility: {}{}", facility.column, default.unwrap_or_default()).into()
    }));
    let tables = format.tables().map(|(section, target)| {
        let parents: Vec<&str> =
            target.parents.iter().map(|parent| parent.table.as_str()).collect();
        let ty = target.commit_type.map_or("", CommitType::name);
        [&section.name, &target.name, ty, &parents.join(","), &target.key.join(",")]
            .map(Line::from)
            .to_vec()
    });
    lines.extend(columns(&["SECTION", "TABLE", "FORMAT-SPECIFIC", "PARENTS", "KEY"], tables));
    let mut formulas = Vec::new();
    for (section, target) in format.tables() {
        let taken = section.columns.iter().filter(|it| target.takes(it));
        let computed = taken.filter_map(|it| Some((it.stored_name(), it.computed.as_deref()?)));
        let computed = computed.map(|(name, sql)| ["computed", &target.name, name, sql]);
        let checks =
            target.checks.iter().map(|it| ["check", &target.name, &it.name, &it.condition]);
        formulas.extend(computed.chain(checks).map(|cells| cells.map(Line::from).to_vec()));
    }
    let rules = format.rules.iter().map(|rule| {
        let query = Vec::from_iter(rule.query.split_whitespace()).join(" ");
        ["rule", "", &rule.name, &query].map(Line::from).to_vec()
    });
    formulas.extend(rules);
    if !formulas.is_empty() {
        lines.extend(columns(&["KIND", "TABLE", "NAME", "SQL"], formulas));
    }
    let types = CommitType::ALL.into_iter().filter(|&ty| format.allows(ty)).map(|ty| {
        let name = format.commit.names.get(&ty).map_or("", String::as_str);
        let default = if format.commit.default == Some(ty) { "default" } else { "" };
        vec![Line::from(ty.name()).indented(2), name.into(), default.into()]
    });
    lines.push("Commit types:".into());
    lines.extend(columns(&[], types));
    lines
}
