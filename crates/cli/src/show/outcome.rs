//! What a write did.

use geostrata_core::Counts;
use geostrata_ops::reports::{TableChange, Written};
use serde::Serialize;

use super::conflicts;
use super::violations::{SHOWN, violation_lines};
use crate::report::{Report, Status};
use crate::text::{GREEN, Line, RED, YELLOW, columns, count, number};

const ALTERED: &str = "definition changed";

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

pub fn table_lines(tables: &[TableChange]) -> Vec<Line> {
    let line = |change: &TableChange| {
        let rowless = change.definition.as_deref().unwrap_or(ALTERED);
        vec![Line::from(change.table.as_str()).indented(2), counts_line(change.counts, rowless)]
    };
    columns(&[], tables.iter().map(line))
}

/// The hint that follows a dry run.
pub fn expect_hint(seen: &str) -> String {
    format!("to do exactly this or nothing, put --expect {seen} in place of --dry-run")
}

/// Reports a write that no conflict can stop.
pub fn write_report(written: &Written) -> Report {
    merge_report(written, written, "")
}

/// Reports a write, which is a part of the operation's report `done`. If conflicts stopped it,
/// `next` says how to go on.
pub fn merge_report(done: &impl Serialize, written: &Written, next: &str) -> Report {
    let report = Report::of(done);
    let version = &written.version;
    if written.conflicts > 0 {
        let headline =
            format!("Stopped by {}; nothing changed", count(written.conflicts, "conflict"));
        let report = report.line(Line::styled(RED, headline));
        return report
            .lines(conflicts::summary_lines(&written.conflict_details))
            .hint(next)
            .status(Status::Conflicts);
    }
    let headline = match (written.dry_run, written.state) {
        (true, _) if written.tables.is_empty() => {
            format!("Dry run: nothing would change in {version}")
        }
        (true, _) => format!("Dry run in {version}; nothing was written"),
        (false, Some(state)) => format!("Made state {state} in {version}"),
        (false, None) => format!("Nothing changed in {version}"),
    };
    let report =
        report.line(headline).lines(table_lines(&written.tables)).lines(favored_line(written));
    if let Some(found) = written.violations {
        let headline = format!("It would be refused, as it adds {}", count(found, "violation"));
        return report
            .line(Line::styled(RED, headline))
            .lines(violation_lines(&written.violation_details, found, SHOWN))
            .hint("correct the rows, or accept a violation with `strata rule accept`")
            .status(Status::Failed);
    }
    written.seen.as_deref().map(expect_hint).into_iter().fold(report, Report::hint)
}

/// A dry run says what favoring a side would cost.
pub fn favored_line(written: &Written) -> Option<Line> {
    let favored = written.favored.filter(|_| written.dry_run)?;
    Some(Line::styled(
        YELLOW,
        format!("In {}, the other side's edit would be lost", count(favored, "conflict")),
    ))
}
