//! Conflicts, in brief and in full.

use geostrata_core::By;
use geostrata_model::Value;
use geostrata_ops::conflicts::{ConflictInfo, Decision};
use geostrata_ops::reports::ConflictSummary;

use super::rows::brief_among;
use crate::context::Context;
use crate::text::{FAINT, GREEN, Line, RED, STRONG, columns, number};

/// How many conflicts a summary names.
const NAMED: usize = 10;

fn subject(conflict: &ConflictSummary) -> String {
    match &conflict.key {
        Some(key) => format!("{} {key}", conflict.table),
        None => conflict.table.clone(),
    }
}

/// A line for each of the first few.
pub fn summary_lines(conflicts: &[ConflictSummary]) -> Vec<Line> {
    let named = conflicts.iter().take(NAMED).map(|conflict| {
        let subject = Line::from(subject(conflict)).indented(2);
        vec![subject, conflict.kind.to_string().into(), conflict.detail.as_str().into()]
    });
    let mut lines = columns(&[], named);
    if conflicts.len() > NAMED {
        lines.push(format!("  and {} more", number((conflicts.len() - NAMED) as u64)).into());
    }
    lines
}

/// A heading, then the three sides of each cell that clashes.
pub fn full_lines(info: &ConflictInfo) -> Vec<Line> {
    let conflict = &info.summary;
    let style = if info.open { RED } else { FAINT };
    let mut head = Line::styled(STRONG, subject(conflict)).then("  ").add(style, conflict.kind);
    head = head.then(format!(": {}", conflict.detail));
    let kept = |column: Option<&str>| {
        let decision =
            info.decisions.iter().find(|decision| decision.column.as_deref() == column)?;
        Some(Line::styled(GREEN, format!("resolved: keep {}", decision.kept?)))
    };
    if let Some(kept) = kept(None) {
        head = head.then("  ").then(kept);
    }
    let cells = info.layout.iter().flat_map(|layout| &layout.columns).filter_map(|column| {
        let values = [&info.ancestor, &info.edit, &info.target]
            .map(|row| row.as_ref().map(|row| row.value(column)));
        let values = values.each_ref().map(Option::as_ref);
        let mut present = values.into_iter().flatten();
        let clashes = match &conflict.columns[..] {
            [] => present.next().is_some_and(|first| present.any(|other| other != first)),
            names => conflict.key.is_some() && names.contains(&column.name),
        };
        let side = |value: Option<&Value>| match value {
            Some(value) => brief_among(column, value, values),
            None => Line::styled(FAINT, "(no row)"),
        };
        let name = Line::from(column.name.as_str());
        clashes.then(|| {
            [name].into_iter().chain(values.map(side)).chain(kept(Some(&column.name))).collect()
        })
    });
    let cells: Vec<Vec<Line>> = cells.collect();
    let headings: &[&str] =
        if cells.is_empty() { &[] } else { &["COLUMN", "ANCESTOR", "EDIT", "TARGET"] };
    [head]
        .into_iter()
        .chain(columns(headings, cells).into_iter().map(|line| line.indented(2)))
        .collect()
}

/// The next step for a version that conflicts have stopped.
pub fn inspect_hint(context: &Context, version: &str) -> String {
    format!("{} shows both sides", context.suggest("conflicts").operand(version))
}

/// The next step for a version, given the first of its conflicts that is open.
pub fn resolve_hint(
    context: &Context,
    version: &str,
    open: Option<(&ConflictSummary, &[Decision])>,
    by: Option<By>,
) -> String {
    let Some((conflict, decisions)) = open else {
        let [reconcile, post] =
            ["reconcile", "post"].map(|verb| context.suggest(verb).operand(version));
        return format!("the decisions take effect with {reconcile} or {post}");
    };
    let key = conflict.key.as_deref();
    let mut command = (context.suggest("resolve").operand(version))
        .option("--table", conflict.table.as_str())
        .option("--key", key);
    // Naming only the row would also overrule what has been decided about its other cells.
    if key.is_none() || decisions.iter().any(|decision| decision.kept.is_some()) {
        let undecided = decisions.iter().find(|decision| decision.kept.is_none());
        let column =
            undecided.and_then(|decision| decision.column.as_ref()).or(conflict.columns.first());
        command = command.option("--column", column.map(String::as_str));
    }
    if key.is_none() {
        command = command.words("--schema");
    }
    let command = command
        .option("--by", by.map(|by| if by == By::Object { "object" } else { "attribute" }))
        .words("--keep edit");
    format!("{command} keeps this version's side; target keeps the parent's, ancestor neither")
}
