//! `strata sync`

use geostrata_core::{Counts, Database};
use geostrata_load::Silent;
use geostrata_model::{Result, StateId};
use geostrata_ops::replicas::{ReplicaTable, ReplicaVerified, SyncReplica, VerifyReplica};
use geostrata_sync::{Drift, Event, follow};
use serde_json::json;

use crate::context::Context;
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
    #[command(flatten)]
    request: SyncReplica,
    /// Write nothing, and compare every row with the state that the replica is at
    #[arg(long, conflicts_with_all = ["follow", "child_version"])]
    verify: bool,
    /// Keep running, and sync each new state
    #[arg(long, conflicts_with = "child_version")]
    follow: bool,
}

pub fn run(context: &Context, Args { request, verify, follow }: Args) -> Result<Report> {
    if verify && !request.repair {
        let SyncReplica { target, version, schema, loss, .. } = request;
        let request = VerifyReplica { target, version, schema, loss };
        return Ok(verified_report(context.run("Verifying", request)?));
    }
    if follow {
        return keep_following(&context.open()?, request);
    }
    let done = context.run("Syncing", request)?;
    let created = |name| format!("Created version {name} at state {}", done.to).into();
    Ok(Report::of(&done)
        .lines(done.tables.iter().map(table_line))
        .line(summary(&done.version, done.to, done.counts))
        .lines(done.child_version.as_ref().map(created)))
}

fn table_line(table: &ReplicaTable) -> Line {
    let head = Line::styled(STRONG, &table.table).then(": ");
    match table.definition.as_deref() {
        Some(definition) if table.counts.total() == 0 => head.then(definition),
        Some(definition) => {
            head.then(format!("{definition}, ")).then(counts_line(table.counts, ""))
        }
        None => head.then(counts_line(table.counts, "")),
    }
}

fn summary(version: &str, state: StateId, sent: Counts) -> Line {
    Line::from(format!("Replica of {version} is at state {state}: "))
        .then(counts_line(sent, "no rows to send"))
}

fn keep_following(db: &Database, request: SyncReplica) -> Result<Report> {
    let (mut target, options) = request.prepare(db)?;
    let (mut counts, mut syncs, mut state) = (Counts::default(), 0u64, None);
    follow(db, &mut *target, &options, &*cancel_on_interrupt()?, &Silent, |event| {
        let line = match event {
            Event::Synced(synced) => {
                let sent = synced.tables.iter().map(|table| table.counts).sum();
                (counts, syncs, state) = (counts + sent, syncs + 1, Some(synced.to));
                summary(&synced.version, synced.to, sent)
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

fn verified_report(done: ReplicaVerified) -> Report {
    let report = Report::of(&done).lines(done.tables.iter().map(drift_line));
    match done.error {
        Some(failure) => report.failed(&failure.into()),
        None => report.line(Line::styled(GREEN, format!("The replica equals state {}", done.at))),
    }
}
