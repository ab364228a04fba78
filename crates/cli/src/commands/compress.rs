//! `strata compress`

use geostrata_core::{Held, Holder, parse_moment};
use geostrata_model::Result;
use serde_json::json;

use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::text::{Line, columns, count, moment, size};

/// How many holders of old states are listed.
const LISTED: usize = 20;

/// Fold changes into base storage; no version can block it
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Also forget, for good, the history before this moment that no version, marker or pin
    /// needs. A date means the end of that day in UTC
    #[arg(long, value_name = "MOMENT")]
    prune_before: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let before = args.prune_before.as_deref().map(parse_moment).transpose()?;
    let _progress = Meter::new("Compressing");
    let done = context.open()?.compress(before)?;
    let mut report = Report::new(json!({
        "segments_folded": done.segments_folded,
        "segments_written": done.segments_written,
        "rows_folded": done.rows_folded,
        "rows_to_history": done.rows_to_history,
        "history_rows": done.history_rows,
        "bytes_before": done.bytes_before,
        "bytes_after": done.bytes_after,
        "held": done.held,
    }));
    if let (Some(before), Some(pruned)) = (before, &done.pruned) {
        let (states, rows) = (count(pruned.states, "state"), count(pruned.rows, "old row"));
        report = report
            .with(json!({ "pruned": {
                "before": before,
                "horizon": pruned.horizon,
                "states": pruned.states,
                "rows": pruned.rows,
                "kept": pruned.kept,
            } }))
            .line(format!("Pruned history before {}: forgot {states} and {rows}", moment(before)))
            .lines(holders("Kept from before then, for:", &pruned.kept));
    }
    report = report.line(match done.segments_folded {
        0 => "Nothing to fold".to_owned(),
        folded => format!(
            "Folded {} ({}) into {}; {} moved to history",
            count(folded, "segment"),
            count(done.rows_folded, "row"),
            done.segments_written,
            count(done.rows_to_history, "superseded row")
        ),
    });
    let (from, to) = (size(done.bytes_before), size(done.bytes_after));
    let mut held = done.held;
    held.retain(|held| done.pruned.as_ref().is_none_or(|pruned| !pruned.kept.contains(held)));
    Ok(report
        .line(format!("Size: {from} → {to}, with {} in history", count(done.history_rows, "row")))
        .lines(holders("Old rows are still held, without slowing anyone, by:", &held)))
}

fn holders(heading: &str, held: &[Held]) -> Vec<Line> {
    let rows = held.iter().take(LISTED).map(|held| {
        let holder = match &held.holder {
            Holder::Version(name) => format!("  version {name}"),
            Holder::Marker(name) => format!("  marker {name}"),
            Holder::Pin(name) => format!("  pin {name}"),
        };
        vec![holder.into(), format!("state {}", held.state).into(), moment(held.moment).into()]
    });
    let rest = (held.len() > LISTED)
        .then(|| format!("  and {} more; --json lists all", held.len() - LISTED).into());
    (!held.is_empty())
        .then(|| heading.into())
        .into_iter()
        .chain(columns(&[], rows))
        .chain(rest)
        .collect()
}
