//! `strata sync`

use std::ffi::OsString;

use geostrata_core::{Counts, Database};
use geostrata_load::Silent;
use geostrata_model::{Error, Result};
use geostrata_ops::options::AcceptLoss;
use geostrata_ops::values::pair;
use geostrata_sync::{
    Choices, Drift, Dropping, Event, Foreign, Method, SyncOptions, Synced, TableSynced, Target,
    Verified, follow, open_target, sync, verify,
};
use serde_json::json;

use crate::args::{Bbox, Where, list};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::running::{cancel_on_interrupt, retrying, say};
use crate::show::outcome::counts_line;
use crate::text::{GREEN, Line, RED, STRONG, count, number};

/// Bring a replica in PostGIS, a GeoPackage or SQLite up to date
#[derive(clap::Args, Debug)]
#[command(
    after_help = "The replica remembers --table, --columns, --bbox, --where and --qualifier.\n\
                  PostgreSQL takes the usual PG* variables and ~/.pgpass."
)]
pub struct Args {
    /// A postgresql:// URL, or a .gpkg or .sqlite file
    target: Location,
    /// The version or other reference to follow [default: default; with --repair, as before]
    #[arg(long, value_name = "REF")]
    version: Option<String>,
    /// Only these tables
    #[arg(long, value_name = "T", num_args = 1..)]
    table: Option<Vec<String>>,
    /// Only these columns, and each table's key
    #[arg(long, value_name = "COLS")]
    columns: Option<String>,
    #[command(flatten)]
    within: Bbox,
    #[command(flatten)]
    only: Where,
    /// Put the tables named FROM.* in the schema TO; with nothing after =, strip the qualifier
    #[arg(long, value_name = "FROM=TO", value_parser = pair::<'='>)]
    qualifier: Option<Vec<(String, String)>>,
    /// Forget the tables, columns, extent, condition and qualifiers that were chosen before
    #[arg(long)]
    reset: bool,
    /// The PostgreSQL schema of the replica [default: the first on the search path]
    #[arg(long, value_name = "S")]
    schema: Option<String>,
    /// Replace tables in the target that no sync of this database created
    #[arg(long)]
    overwrite: bool,
    /// Drop the replica's tables that are no longer chosen
    #[arg(long)]
    force: bool,
    /// Write nothing, and compare every row with the state that the replica is at
    #[arg(long, conflicts_with_all = ["follow", "child_version"])]
    verify: bool,
    /// Compare every row, and send whatever makes the replica equal
    #[arg(long)]
    repair: bool,
    /// Keep running, and sync each new state
    #[arg(long)]
    follow: bool,
    /// Once the replica is up to date, create this version at exactly its state
    #[arg(long, value_name = "NAME", conflicts_with = "follow")]
    child_version: Option<String>,
    #[command(flatten)]
    loss: AcceptLoss,
}

/// A file, or a URL, which may hold a password.
#[derive(Clone)]
pub struct Location(OsString);

impl From<OsString> for Location {
    fn from(text: OsString) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Location(..)")
    }
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let target = &mut *open_target(&db, &args.target.0, args.schema.clone(), args.loss.loss())?;
    if args.verify && !args.repair {
        let verified = verify(&db, target, Some(geostrata_sql::sight), &Meter::new("Verifying"))?;
        let asked = args.version.map(|version| db.snapshot(&version)).transpose()?;
        if let Some(asked) = asked.filter(|asked| asked.id() != verified.state) {
            let message = format!("the replica is at state {}, not {}", verified.state, asked.id());
            return Err(Error::refused(message).with_hint("sync it first, without --verify"));
        }
        return Ok(verified_report(verified));
    }
    let qualifier = |(from, to): (String, String)| {
        let [from, to] = [from, to].map(|name| name.trim_end_matches('.').to_owned());
        (from, Some(to).filter(|to| !to.is_empty()))
    };
    let options = SyncOptions {
        choices: Choices {
            reset: args.reset,
            version: args.version,
            tables: args.table,
            columns: args.columns.as_deref().map(list),
            extent: args.within.bbox,
            condition: args.only.condition,
            qualifiers: args.qualifier.map(|all| all.into_iter().map(qualifier).collect()),
        },
        foreign: if args.overwrite { Foreign::Overwrite } else { Foreign::Refuse },
        dropping: if args.force { Dropping::Confirmed } else { Dropping::Refuse },
        method: if args.repair { Method::Compare } else { Method::Differences },
        child_version: args.child_version,
        expressions: Some(geostrata_sql::sight),
    };
    if args.follow {
        return keep_following(&db, target, &options);
    }
    let synced = sync(&db, target, &options, &Meter::new("Syncing"))?;
    let child = synced.child.as_ref().map(|child| &child.name);
    Ok(Report::new(json!(total(&synced)))
        .with(json!({ "target": target.name(), "version": synced.version, "from": synced.from }))
        .with(json!({ "to": synced.to, "tables": synced.tables }))
        .with(child.map_or(json!({}), |name| json!({ "child_version": name })))
        .lines(synced.tables.iter().map(table_line))
        .line(summary(&synced))
        .lines(child.map(|name| format!("Created version {name} at state {}", synced.to).into())))
}

fn total(synced: &Synced) -> Counts {
    synced.tables.iter().map(|table| table.counts).sum()
}

fn table_line(table: &TableSynced) -> Line {
    let head = Line::styled(STRONG, &table.table).then(": ");
    match table.definition {
        Some(definition) if table.counts.total() == 0 => head.then(definition),
        Some(definition) => {
            head.then(format!("{definition}, ")).then(counts_line(table.counts, ""))
        }
        None => head.then(counts_line(table.counts, "")),
    }
}

fn summary(synced: &Synced) -> Line {
    Line::from(format!("Replica of {} is at state {}: ", synced.version, synced.to))
        .then(counts_line(total(synced), "no rows to send"))
}

fn keep_following(db: &Database, target: &mut dyn Target, options: &SyncOptions) -> Result<Report> {
    let (mut counts, mut syncs, mut state) = (Counts::default(), 0u64, None);
    follow(db, target, options, &*cancel_on_interrupt()?, &Silent, |event| {
        let line = match event {
            Event::Synced(synced) => {
                (counts, syncs, state) = (counts + total(synced), syncs + 1, Some(synced.to));
                summary(synced)
            }
            Event::Retrying(error, wait) => retrying(error, wait),
        };
        say(db, line);
    })?;
    Ok(Report::new(json!(counts))
        .with(json!({ "target": target.name(), "syncs": syncs, "to": state }))
        .line(format!("Stopped after {}", count(syncs, "sync"))))
}

fn drift_line(drift: &Drift) -> Line {
    let head = Line::styled(STRONG, &drift.table).then(": ");
    if drift.is_none() {
        return head.then(format!("{}, equal", count(drift.rows, "row")));
    }
    if drift.redefined {
        return head.add(RED, "it is gone, or its columns or key have been changed");
    }
    let kinds =
        [(drift.missing, "missing"), (drift.different, "different"), (drift.extra, "extra")];
    let kinds = kinds.iter().filter(|(rows, _)| *rows > 0);
    let kinds: Vec<_> = kinds.map(|(rows, kind)| format!("{} {kind}", number(*rows))).collect();
    head.add(RED, kinds.join(", ")).then(format!(" (such as key {})", drift.keys.join("; ")))
}

fn verified_report(Verified { state, version, head, tables }: Verified) -> Report {
    let ok = tables.iter().all(Drift::is_none);
    let behind = head.filter(|&head| head != state);
    let report = Report::new(json!({ "ok": ok, "version": version, "at": state, "head": head }))
        .with(json!(tables.iter().map(Drift::repair).sum::<Counts>()))
        .with(json!({ "tables": tables }))
        .lines(tables.iter().map(drift_line))
        .notices(behind.map(|head| format!("{version} has moved on to state {head}")));
    if ok {
        return report.line(Line::styled(GREEN, format!("The replica equals state {state}")));
    }
    let drifted = Error::refused(format!("the replica differs from state {state}"));
    report.failed(&drifted.with_hint("--repair makes it equal again"))
}
