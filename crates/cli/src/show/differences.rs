//! The differences in a table.

use geostrata_ops::differences::TableDifference;

use super::outcome::counts_line;
use super::rows::change_lines;
use crate::text::{CYAN, Line, STRONG, count};

/// Its counts, the changes to its definition, and the rows that came with it.
pub fn difference_lines(table: &TableDifference) -> Vec<Line> {
    let mut body =
        Vec::from_iter(table.schema_changes.iter().map(|change| Line::styled(CYAN, &change.text)));
    if let Some(rows) = &table.rows {
        body.extend(rows.iter().flat_map(change_lines));
        let hidden = table.counts.total().saturating_sub(rows.len() as u64);
        body.extend((hidden > 0).then(|| {
            format!("and {}; raise --limit, or use --out", count(hidden, "more row")).into()
        }));
    }
    let head = Line::styled(STRONG, &table.table)
        .then(": ")
        .then(counts_line(table.counts, "no row differs"));
    [head].into_iter().chain(body.into_iter().map(|line| line.indented(2))).collect()
}
