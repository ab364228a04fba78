//! What a write did.

use geostrata_core::{Counts, Draft, Outcome, Schema};
use geostrata_load::json::{self, Spelling};
use geostrata_model::{Result, TableId};
use serde_json::{Value as Json, json};

use super::conflicts;
use crate::report::{Report, Status};
use crate::text::{GREEN, Line, RED, YELLOW, columns, count, number};

pub const ALTERED: &str = "definition changed";

/// `1 inserted, 2 deleted`, or `otherwise` when no row changed.
pub fn counts_line(counts: Counts, otherwise: &str) -> Line {
    let kinds = [
        (GREEN, counts.inserted, "inserted"),
        (YELLOW, counts.updated, "updated"),
        (RED, counts.deleted, "deleted"),
    ];
    let parts = kinds.into_iter().filter(|(_, rows, _)| *rows > 0);
    let parts =
        parts.map(|(style, rows, verb)| Line::styled(style, format!("{} {verb}", number(rows))));
    parts.reduce(|line, part| line.then(", ").then(part)).unwrap_or_else(|| otherwise.into())
}

/// `+1 ~2 -3`, without the kinds that have no row.
pub fn counts_cell(counts: Counts) -> Line {
    let kinds =
        [(GREEN, '+', counts.inserted), (YELLOW, '~', counts.updated), (RED, '-', counts.deleted)];
    let parts = kinds.into_iter().filter(|(.., rows)| *rows > 0);
    let parts =
        parts.map(|(style, sign, rows)| Line::styled(style, format!("{sign}{}", number(rows))));
    parts.reduce(|line, part| line.then(" ").then(part)).unwrap_or_else(|| "0".into())
}

/// The totals, `state` if one was made, and the open conflicts.
pub fn outcome_json(version: &str, outcome: &Outcome) -> Json {
    json::outcome(version, outcome, usize::MAX, Spelling::Plain)
}

/// Reports a write to `version`. If conflicts stopped it, `next` says how to go on.
pub fn merge_report(version: &str, outcome: &Outcome, next: &str) -> Report {
    if outcome.conflicts.is_empty() {
        return write_report(version, outcome);
    }
    Report::new(outcome_json(version, outcome))
        .line(Line::styled(
            RED,
            format!("Stopped by {}; nothing changed", count(outcome.conflicts.len(), "conflict")),
        ))
        .lines(conflicts::summary_lines(&outcome.conflicts))
        .hint(next)
        .status(Status::Conflicts)
}

/// Reports a write to `version` that no conflict stopped.
pub fn write_report(version: &str, outcome: &Outcome) -> Report {
    described(version, outcome, |_| ALTERED)
}

/// `rowless` says what happened to a table in which no row changed.
fn described(
    version: &str,
    outcome: &Outcome,
    rowless: impl Fn(TableId) -> &'static str,
) -> Report {
    let report =
        Report::new(outcome_json(version, outcome)).notices(outcome.renumbering_notice(version));
    let Some(state) = outcome.state else {
        return report.line(format!("Nothing changed in {version}"));
    };
    report.line(format!("Made state {state} in {version}")).lines(table_lines(outcome, rowless))
}

fn table_lines(outcome: &Outcome, rowless: impl Fn(TableId) -> &'static str) -> Vec<Line> {
    let tables = outcome.changes.iter().map(|change| {
        vec![
            Line::from(change.table.as_str()).indented(2),
            counts_line(change.counts, rowless(change.id)),
        ]
    });
    columns(&[], tables)
}

/// Reports a dry run of a write to `version`, with the token that `--expect` takes.
pub fn preview_report(version: &str, outcome: &Outcome, (seen, next): (&str, &str)) -> Report {
    let report = if outcome.conflicts.is_empty() {
        let headline = match outcome.changes.is_empty() {
            true => format!("Dry run: nothing would change in {version}"),
            false => format!("Dry run in {version}; nothing was written"),
        };
        Report::new(outcome_json(version, outcome))
            .notices(outcome.renumbering_notice(version))
            .line(headline)
            .lines(table_lines(outcome, |_| ALTERED))
            .hint(format!(
                "to do exactly this or nothing, put --expect {seen} in place of --dry-run"
            ))
    } else {
        merge_report(version, outcome, next)
    };
    report.with(json!({ "dry_run": true, "seen": seen }))
}

/// Commits a draft and reports it.
pub fn commit(draft: Draft, message: &str) -> Result<Report> {
    let version = draft.version().name.clone();
    let (before, after) = (draft.base().schema().clone(), draft.schema().clone());
    Ok(described(&version, &draft.commit(message)?, |table| {
        let has = |schema: &Schema| {
            schema.by_id(table).is_some() || schema.views.iter().any(|view| view.id() == table)
        };
        match (has(&before), has(&after)) {
            (false, _) => "created",
            (_, false) => "dropped",
            _ => ALTERED,
        }
    }))
}
