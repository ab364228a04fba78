//! `strata compress`

use geostrata_core::{Held, Holder};
use geostrata_model::Result;
use geostrata_ops::upkeep::Compress;

use crate::context::Context;
use crate::report::Report;
use crate::text::{Line, columns, count, moment, size};

/// How many holders of old states are listed.
const LISTED: usize = 20;

pub fn run(context: &Context, request: Compress) -> Result<Report> {
    let done = context.run("Compressing", request)?;
    let mut report = Report::of(&done);
    if let Some(pruned) = &done.pruned {
        let forgotten =
            format!("{} and {}", count(pruned.states, "state"), count(pruned.rows, "old row"));
        report = report
            .line(format!("Pruned history before {}: forgot {forgotten}", moment(pruned.before)))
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
