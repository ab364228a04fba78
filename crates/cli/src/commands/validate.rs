//! `strata validate`

use geostrata_model::Result;
use geostrata_ops::rules::{RuleCounts, Validate};

use crate::context::Context;
use crate::report::{Report, Status};
use crate::show::violations::{SHOWN, violation_lines};
use crate::text::{GREEN, Line, RED, columns, count, number};

pub fn run(context: &Context, mut request: Validate) -> Result<Report> {
    let listed = *request.paging.limit.get_or_insert(SHOWN);
    let has_exceptions = request.with_exceptions;
    let done = context.run("Validating", request)?;
    let headline = match (done.violations, done.rules.len()) {
        (_, 0) => Line::from(format!("There are no rules at state {}", done.at)),
        (0, _) => Line::styled(GREEN, format!("No violations at state {}", done.at)),
        (found, _) => {
            Line::styled(RED, format!("{} at state {}", count(found, "violation"), done.at))
        }
    };
    let row = |it: &RuleCounts| {
        [it.rule.clone(), number(it.violations as u64), number(it.exceptions as u64)]
            .map(Line::from)
            .to_vec()
    };
    let counts = columns(&["RULE", "VIOLATIONS", "EXCEPTIONS"], done.rules.iter().map(row));
    let total = done.violations + if has_exceptions { done.exceptions } else { 0 };
    Ok(Report::of(&done)
        .line(headline)
        .lines(counts.into_iter().filter(|_| !done.rules.is_empty()))
        .lines(violation_lines(&done.violation_details, total, listed))
        .lines(
            done.file.iter().map(|file| format!("Wrote {} to {file}", count(total, "row")).into()),
        )
        .status(if done.violations > 0 { Status::Failed } else { Status::Done }))
}
