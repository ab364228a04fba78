//! `strata conflicts`

use geostrata_model::Result;
use geostrata_ops::conflicts::{Conflicts, ListConflicts};

use crate::context::Context;
use crate::report::{Form, Report};
use crate::show::conflicts::{full_lines, resolve_hint};
use crate::text::{Line, count};

pub const AFTER_HELP: &str = "The edit is the version's side, the target its parent's, and the ancestor what both started \
    from. It lists 50 unless told otherwise, open ones first, or with --json all.";

/// How many conflicts are shown unless the user says otherwise.
const SHOWN: usize = 50;

pub fn run(context: &Context, mut request: ListConflicts) -> Result<Report> {
    let by = request.by;
    let shown = request.paging.limit.unwrap_or(if request.out.is_some() { 0 } else { SHOWN });
    if context.form == Form::Text {
        // The hint names the first, even if none is shown.
        request.paging.limit = Some(shown.max(1));
    }
    let mut done =
        context.run("Finding conflicts", ListConflicts { style: context.style(), ..request })?;
    let is_long = context.form == Form::Json && done.conflict_details.len() > SHOWN;
    let later = if is_long { done.conflict_details.split_off(SHOWN) } else { Vec::new() };
    let Conflicts { version, conflicts: open, resolved, total, conflict_details, .. } = &done;
    let mut report = Report::of(&done).listing("conflict_details", later);
    for conflict in conflict_details.iter().take(shown) {
        report = report.lines(full_lines(conflict)).line(Line::default());
    }
    if (1..*total).contains(&shown) {
        report = report.line(format!("{} not shown; raise --limit, or use --out", total - shown));
    }
    report = report.line(match (*open, resolved) {
        (0, 0) => format!("No conflicts in {version}"),
        (_, 0) => format!("{} in {version}", count(*open, "open conflict")),
        _ => format!("{} in {version}, and {resolved} resolved", count(*open, "open conflict")),
    });
    report = report.lines(
        done.written
            .iter()
            .map(|it| format!("Wrote {} to {}", count(it.rows, "row"), it.file).into()),
    );
    let Some(first) = conflict_details.first() else { return Ok(report) };
    let open = first.open.then_some((&first.summary, &first.decisions[..]));
    Ok(report.hint(resolve_hint(context, version, open, by)))
}
