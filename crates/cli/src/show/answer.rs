//! The rows of a query.

use geostrata_model::Value;
use geostrata_ops::queries::Answer;
use geostrata_ops::reports::Cells;

use super::rows::{brief, whole};
use crate::text::{FAINT, Line, columns, count};

/// A geometry of more bytes than this is described, not written out.
const SHORT_SHAPE: usize = 100;

/// A table of the rows.
pub fn answer_lines(answer: &Answer) -> Vec<Line> {
    let values =
        |row: &Cells| Vec::from_iter(answer.columns.iter().map(|column| row.value(column)));
    let rows = answer.rows.iter().map(values);
    let names = Vec::from_iter(answer.columns.iter().map(|column| column.name.as_str()));
    // A plan is many lines of text.
    if names == ["plan_type", "plan"] {
        let texts = rows.map(|row| format!("{}:\n{}", row[0], row[1]));
        return texts.flat_map(|text| Vec::from_iter(text.lines().map(Line::from))).collect();
    }
    let cell = |value: &Value| match value {
        Value::Geometry(bytes) | Value::Binary(bytes) if bytes.len() > SHORT_SHAPE => brief(value),
        _ => whole(value),
    };
    let mut lines = columns(&names, rows.map(|row| row.iter().map(cell).collect()));
    let more = if answer.truncated { " shown, of more; raise --limit, or use --out" } else { "" };
    lines.push(Line::styled(FAINT, format!("{}{more}", count(answer.rows.len(), "row"))));
    lines
}
