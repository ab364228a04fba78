//! `strata format`

use std::path::Path;

use geostrata_load::{CommitType, PackageFormat};
use geostrata_model::Result;
use serde_json::{Value as Json, json};

use crate::args::parsed;
use crate::context::Context;
use crate::report::{Report, merged};
use crate::show::outcome::write_report;
use crate::text::{Line, STRONG, columns};

/// Declare the kinds of package that `load` takes
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// Keep a format in the database, and create or extend its tables
    Add {
        /// A TOML file, or a built-in format: nysdec-v3 or wells
        #[arg(value_name = "FILE|NAME")]
        format: String,
        /// The version that gets the tables
        #[arg(long, value_name = "V", default_value = "default")]
        version: String,
    },
    /// List the added and the built-in formats
    List,
    /// Show a format's sections, tables and commit types
    Show {
        /// The format's name
        name: String,
        /// Print its declaration instead
        #[arg(long)]
        toml: bool,
    },
    /// Show or set the commit type of loads that get none from an option or a format
    Default {
        /// The new default
        #[arg(value_name = "TYPE", value_parser = parsed::<CommitType>)]
        commit_type: Option<CommitType>,
    },
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    match args {
        Args::Add { format, version } => {
            let format = PackageFormat::read_or_find(&db, Path::new(&format))?;
            let version = db.version(&version)?.name;
            let mut report = write_report(&version, &format.add(&db, &version)?);
            report.lines.insert(0, format!("Added format {}", format.name).into());
            Ok(report.with(json!({ "format": format.name })))
        }
        Args::List => {
            let (mut objects, mut rows) = (Vec::<Json>::new(), Vec::new());
            for (PackageFormat { name, description, .. }, added) in &PackageFormat::all(&db)? {
                objects.push(json!({ "name": name, "description": description, "added": added }));
                let status = if *added { "added" } else { "built in" };
                rows.push([name, status, description].map(Line::from).to_vec());
            }
            Ok(Report::new(json!({ "formats": objects }))
                .lines(columns(&["FORMAT", "STATUS", "DESCRIPTION"], rows)))
        }
        Args::Show { name, toml } => {
            let format = PackageFormat::find(&db, &name)?;
            let report = Report::new(merged(json!(format), json!({ "toml": format.source })));
            Ok(match toml {
                true => {
                    report.lines(format.source.lines().map(|line| line.replace('\t', " ").into()))
                }
                false => report.lines(describe(&format)),
            })
        }
        Args::Default { commit_type } => {
            commit_type.map(|ty| ty.make_database_default(&db)).transpose()?;
            let ty = CommitType::database_default(&db)?;
            Ok(Report::new(json!({ "commit_type": ty }))
                .line(format!("The default commit type is {ty}")))
        }
    }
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
    let types = CommitType::ALL.into_iter().filter(|&ty| format.allows(ty)).map(|ty| {
        let name = format.commit.names.get(&ty).map_or("", String::as_str);
        let default = if format.commit.default == Some(ty) { "default" } else { "" };
        vec![Line::from(ty.name()).indented(2), name.into(), default.into()]
    });
    lines.push("Commit types:".into());
    lines.extend(columns(&[], types));
    lines
}
