//! The rows of a query.

use geostrata_load::json::{self, Spelling};
use geostrata_model::{Result, Value};
use geostrata_sql::Answer;
use serde_json::{Value as Json, json};

use super::rows::{brief, whole};
use crate::text::{FAINT, Line, columns, count};

/// A geometry of more bytes than this is described, not written out.
const SHORT_SHAPE: usize = 100;

/// A table of the first `limit` rows.
pub fn answer_lines(answer: Answer, limit: usize) -> Result<Vec<Line>> {
    let head = json::loose_columns(answer.fields());
    let (rows, is_cut) = answer.first(limit)?;
    let cell = |(column, value): (_, &Value)| match value {
        Value::Geometry(bytes) | Value::Binary(bytes) if bytes.len() > SHORT_SHAPE => {
            brief(column, value)
        }
        _ => whole(column, value),
    };
    let names = Vec::from_iter(head.iter().map(|column| column.name.as_str()));
    let mut lines = match &names[..] {
        // A plan is many lines of text.
        ["plan_type", "plan"] => {
            let text = rows.iter().map(|row| format!("{}:\n{}", row[0], row[1]));
            return Ok(text
                .flat_map(|text| Vec::from_iter(text.lines().map(Line::from)))
                .collect());
        }
        _ => columns(&names, rows.iter().map(|row| head.iter().zip(row).map(cell).collect())),
    };
    let more = if is_cut { " shown, of more; raise --limit, or use --out" } else { "" };
    lines.push(Line::styled(FAINT, format!("{}{more}", count(rows.len(), "row"))));
    Ok(lines)
}

/// The columns, and the first `limit` rows.
pub fn answer_json(answer: Answer, limit: usize) -> Result<Json> {
    let head = json::loose_columns(answer.fields());
    let (rows, is_cut) = answer.first(limit)?;
    let rows = Vec::from_iter(rows.iter().map(|row| Spelling::Plain.values(&head, row)));
    Ok(json!({ "columns": json::described(&head), "rows": rows, "truncated": is_cut }))
}
