//! `strata resolve`

use geostrata_core::Side;
use geostrata_model::Result;
use geostrata_ops::conflicts::Resolve;

use crate::context::Context;
use crate::report::Report;
use crate::show::conflicts::resolve_hint;
use crate::show::differences::difference_lines;
use crate::show::outcome::expect_hint;
use crate::text::count;

pub const AFTER_HELP: &str = "A decision takes effect at the next reconcile or post, and lapses if either row changes first.";

pub fn run(context: &Context, request: Resolve) -> Result<Report> {
    let Resolve { version, keep, .. } = request.clone();
    let done = context.run("Resolving", request)?;
    let decided = format!(
        "the {keep} in {}; {} still open",
        count(done.resolved, "conflict"),
        done.conflicts
    );
    let report = Report::of(&done);
    let Some(seen) = &done.seen else {
        let open = done
            .conflict_details
            .first()
            .map(|conflict| (&conflict.summary, &conflict.decisions[..]));
        return Ok(report
            .line(format!("Kept {decided}"))
            .hint(resolve_hint(context, &version, open, None)));
    };
    let other = if keep == Side::Target { Side::Edit } else { Side::Target };
    Ok(report
        .line(format!("Dry run: it would keep {decided}"))
        .line(format!("Compared with keeping the {other}:"))
        .lines(done.effect.iter().flatten().flat_map(difference_lines))
        .hint(expect_hint(seen)))
}
