//! `strata demo`

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geostrata_core::System;
use geostrata_model::quoting::shell_word;
use geostrata_model::{Error, Result};
use geostrata_remote::Place;
use serde_json::json;

use self::Step::{Refused, Run, Say, Stopped};
use super::Cli;
use crate::context::{Context, FOLDER};
use crate::report::{Form, Report, Status};
use crate::secrets::concealed;
use crate::text::{CYAN, Line, STRONG};

/// Build a small utility network and walk through the whole workflow
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A new or empty folder [default: strata-demo, or the first free name after it]
    dir: Option<PathBuf>,
    /// With a postgresql:// URL in --db, builds it there, with its segments in this bucket or folder
    #[arg(long, value_name = "URL")]
    segments: Option<String>,
}

const FILES: [(&str, &str); 7] = [
    ("poles.csv", include_str!("poles.csv")),
    ("transformers.csv", include_str!("transformers.csv")),
    ("lines.csv", include_str!("lines.csv")),
    ("parcels.csv", include_str!("parcels.csv")),
    ("plan-poles.csv", include_str!("plan-poles.csv")),
    ("plan-lines.csv", include_str!("plan-lines.csv")),
    ("plan-parcels.csv", include_str!("plan-parcels.csv")),
];

const AUTHOR: &str = "gis-office";

enum Step {
    Say(&'static str),
    Run(&'static str),
    /// A command that conflicts are meant to stop.
    Stopped(&'static str),
    /// A command that the model is meant to refuse.
    Refused(&'static str),
}

const SCRIPT: &[Step] = &[
    Say(
        "A small power network: poles, the transformers on them, lines, and the parcels that they serve.",
    ),
    Run("import poles.csv --key tag --xy x,y --crs EPSG:28992"),
    Run("import transformers.csv --key tag"),
    Run("import lines.csv --key tag --crs EPSG:28992"),
    Run("import parcels.csv --key lot --crs EPSG:28992"),
    Run("table alter transformers --references pole:poles"),
    Say(
        "The parcels get a model: a list of land uses, a computed area, and a rule against overlaps.",
    ),
    Run(
        "domain create uses --code house=Dwelling shop=Retail garden=Allotment field=Farmland park=Park",
    ),
    Run(
        "table alter parcels --domain use:uses --alias 'use:Land use' --add-column area:number --computed 'area:round(ST_Area(geometry))'",
    ),
    Run("rule add parcels_apart --no-overlap parcels"),
    Say("It holds for every write, and for every post. Neither of these gets in."),
    Refused("row set parcels 101 use=casino"),
    Refused(
        "row set parcels 101 'geometry=POLYGON ((155112 463018, 155061 463014, 155061 463060, 155112 463060, 155112 463018))'",
    ),
    Say("That is the survey, which gets a name."),
    Run("marker create survey"),
    Run("table list"),
    Say("Planning lays out a new street in a version, and then forgets about it."),
    Run("version create study --author planning"),
    Run("apply plan-poles.csv --table poles --version study --author planning"),
    Run("apply plan-lines.csv --table lines --version study --author planning"),
    Run("apply plan-parcels.csv --table parcels --version study --author planning"),
    Say("Two crews edit at once, each in a version of its own. Both touch pole P03."),
    Run("version create north --author north-crew"),
    Run("row set poles P03 material=steel height=12 --version north --author north-crew"),
    Run("row insert transformers tag=T3 pole=P08 kva=50 --version north --author north-crew"),
    Run("version create south --author south-crew"),
    Run("row set poles P03 height=10 condition=good --version south --author south-crew"),
    Run("row set poles P05 'geometry=POINT (155123 463053)' --version south --author south-crew"),
    Run("diff default south"),
    Say("North posts first. South's post then meets a conflict, and changes nothing."),
    Run("post north --author north-crew"),
    Stopped("post south --author south-crew"),
    Run("conflicts south"),
    Say("Only the height clashes. South keeps the target's height, and its other edits merge."),
    Run("resolve south --table poles --key P03 --keep target"),
    Run("post south --author south-crew"),
    Say("Another system needs everything that has changed since the survey, as a file."),
    Run("diff default@survey default --out changes.gpkg"),
    Say("The past stays readable, by marker, state or moment, and so does who changed what."),
    Run("row get poles P03 --at default@survey"),
    Run("log --table poles --key P03"),
    Say("The study is now stale and in conflict: it moved pole P05, and so did the south crew."),
    Stopped("reconcile --all"),
    Run("version list"),
    Say("That does not block compress, and no answer changes."),
    Run("compress"),
    Run("validate"),
    Run("check"),
];

const NEXT: [&str; 4] = [
    "conflicts study",
    "resolve study --keep target",
    "export poles poles.gpkg --at default@survey",
    "--help",
];

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let folder = prepare(args.dir)?;
    let url = context.named_url();
    let (db, shown) =
        (url.unwrap_or(Path::new(FOLDER)), url.map(|url| concealed(&url.to_string_lossy())));
    let place = Place::parse(url.map_or_else(|| folder.join(FOLDER), Path::to_owned))?;
    place.create(args.segments.as_deref(), Arc::new(System { author: Some(AUTHOR.into()) }))?;
    std::env::set_current_dir(&folder).map_err(|cause| Error::io("enter", &folder, cause))?;
    let (mut lines, mut steps) = (Vec::new(), Vec::new());
    for step in SCRIPT {
        let (command, expected) = match step {
            Say(words) => {
                lines.extend((!lines.is_empty()).then(Line::default));
                lines.push(Line::styled(STRONG, format!("# {words}")));
                continue;
            }
            Run(command) => (command, Status::Done),
            Stopped(command) => (command, Status::Conflicts),
            Refused(command) => (command, Status::Failed),
        };
        let report = execute(db, command).unwrap_or_else(|error| Report::default().failed(&error));
        lines.push(Line::styled(CYAN, format!("$ strata {command}")));
        lines.extend(report.lines.into_iter().chain(report.asides));
        steps.push(json!({ "command": format!("strata {command}"), "status": report.status as u8, "result": report.json }));
        if report.status != expected {
            let error =
                Error::invalid(format!("`strata {command}` did not end as the demo expects"));
            return Ok(Report::default().lines(lines).failed(&error));
        }
    }
    // The variable would win over the demo's own database.
    let unset = std::env::var_os("STRATA_DB").map(|_| "  unset STRATA_DB".into());
    let unset = shown
        .as_ref()
        .map(|url| format!("  export STRATA_DB={}", shell_word(url)).into())
        .or(unset);
    let (database, folder) = (shown.unwrap_or_else(|| place.name()), folder.to_string_lossy());
    let serve = format!("strata serve --db {}", shell_word(&database));
    let report = Report::new(json!({ "folder": folder, "database": database, "steps": steps }))
        .lines(lines)
        .line("")
        .line(Line::styled(
            STRONG,
            "# One conflict is left. To resolve it on a map, in your browser:",
        ))
        .line(format!("  {serve}"))
        .line("")
        .line(Line::styled(STRONG, "# The database is yours. Try next:"))
        .lines(unset)
        .line(format!("  cd {}", shell_word(&folder)))
        .lines(NEXT.map(|command| format!("  strata {command}").into()));
    if context.form == Form::Json || !is_watched() {
        return Ok(report);
    }
    report.print(context.form);
    // Any free port will do, and the usual one may be taken.
    if agrees("Serve it now?") {
        execute(db, "serve --listen 127.0.0.1:0")
    } else {
        Ok(Report::default())
    }
}

/// Whether there is someone to see a question and answer it.
fn is_watched() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Asks a question that Enter answers with yes, and the end of input with no.
fn agrees(question: &str) -> bool {
    let (mut out, mut answer) = (std::io::stdout(), String::new());
    let asked = write!(out, "\n{question} [Y/n] ").and_then(|()| out.flush());
    asked.and_then(|()| std::io::stdin().read_line(&mut answer)).is_ok_and(|length| length > 0)
        && matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes")
}

/// Runs one command of the script on the demo's database, whatever the environment names.
fn execute(db: &Path, command: &str) -> Result<Report> {
    let words = ["strata".to_owned()].into_iter().chain(shlex::Shlex::new(command));
    let words: Vec<OsString> = words.map(Into::into).collect();
    let cli = Cli::read(&words).expect("the script's commands are well formed");
    cli.command.run(&Context::with_defaults(cli.global, Some(db.into()), Some(AUTHOR.into())))
}

/// Makes the folder and puts the input files in it.
fn prepare(named: Option<PathBuf>) -> Result<PathBuf> {
    let folder = named.unwrap_or_else(free_name);
    let failed = |cause| Error::io("create", &folder, cause);
    std::fs::create_dir_all(&folder).map_err(failed)?;
    if folder.read_dir().map_err(failed)?.next().is_some() {
        let error = Error::refused("the folder is not empty").in_file(&folder);
        return Err(error.with_hint("name a new folder, or none to have one chosen"));
    }
    for (name, contents) in FILES {
        std::fs::write(folder.join(name), contents).map_err(failed)?;
    }
    Ok(folder)
}

fn free_name() -> PathBuf {
    let mut names =
        ["strata-demo".to_owned()].into_iter().chain((2..).map(|n| format!("strata-demo-{n}")));
    names.find(|name| Path::new(name).symlink_metadata().is_err()).unwrap_or_default().into()
}
