//! The violations of rules.

use geostrata_ops::reports::ViolationInfo;

use crate::text::{Line, columns, number};

/// How many are listed unless the user asks for more.
pub const SHOWN: usize = 20;

/// A line for each of the first `most`, and one for the rest of `total`.
pub fn violation_lines(violations: &[ViolationInfo], total: usize, most: usize) -> Vec<Line> {
    let row = |it: &ViolationInfo| {
        let accepted = it.exception.iter().map(|reason| format!(" (accepted: {reason})"));
        vec![
            Line::from(it.rule.clone().unwrap_or_default()).indented(2),
            it.id.clone().unwrap_or_default().into(),
            (it.text.clone() + &String::from_iter(accepted)).into(),
        ]
    };
    let mut lines = columns(&[], violations.iter().take(most).map(row));
    let rest = total.saturating_sub(lines.len());
    lines.extend(
        (rest > 0 && most > 0).then(|| format!("  and {} more", number(rest as u64)).into()),
    );
    lines
}
