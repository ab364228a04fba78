//! Cells, rows and changes to them.

use geostrata_core::{Operation, RowChange, key_text};
use geostrata_load::json::{Spelling, as_typed};
use geostrata_model::geometry::{describe, describe_change};
use geostrata_model::{Column, Table, Value};
use serde_json::{Value as Json, json};

use crate::text::{FAINT, GREEN, Line, PLAIN, RED, YELLOW, columns, count};

/// How many characters of a value are shown among others.
const LONGEST: usize = 60;

/// The whole of a value. Text is quoted only where it could be misread.
pub fn whole(column: &Column, value: &Value) -> Line {
    match value {
        Value::Null => Line::styled(FAINT, "null"),
        Value::Text(text) if text.is_empty() || text == "null" || text.trim() != text => {
            format!("\"{text}\"").into()
        }
        other => Line::styled(PLAIN, as_typed(column, other)),
    }
}

/// A value in a few words.
pub fn brief(column: &Column, value: &Value) -> Line {
    brief_from(column, value, 0)
}

fn brief_from(column: &Column, value: &Value, start: usize) -> Line {
    match value {
        Value::Geometry(wkb) => describe(wkb).into(),
        Value::Binary(bytes) if bytes.len() * 2 > LONGEST => count(bytes.len(), "byte").into(),
        Value::Text(text) if start > 0 || text.chars().nth(LONGEST).is_some() => {
            let cut = |is_cut| if is_cut { "…" } else { "" };
            let part: String = text.chars().skip(start).take(LONGEST).collect();
            let more = text.chars().nth(start + LONGEST).is_some();
            format!("{}{part}{}", cut(start > 0), cut(more)).into()
        }
        other => whole(column, other),
    }
}

/// Where to start showing a value beside its rivals: for long texts, shortly before they part.
fn parting<'a>(value: &Value, rivals: impl IntoIterator<Item = &'a Value>) -> usize {
    let shared = rivals.into_iter().filter_map(|rival| match (value, rival) {
        (Value::Text(ours), Value::Text(theirs)) if ours != theirs => {
            Some(ours.chars().zip(theirs.chars()).take_while(|(a, b)| a == b).count())
        }
        _ => None,
    });
    shared.max().filter(|&shared| shared >= LONGEST).map_or(0, |shared| shared - LONGEST / 4)
}

/// One side of a clash in a few words. `sides` are the ancestor, the edit and the target.
pub fn brief_among(column: &Column, value: &Value, sides: [Option<&Value>; 3]) -> Line {
    let line = brief_from(column, value, parting(value, sides.into_iter().flatten()));
    match (sides[0], value) {
        (Some(Value::Geometry(old)), Value::Geometry(new)) if old != new => {
            line.then(format!(": {}", describe_change(old, new)))
        }
        _ => line,
    }
}

fn cell_change(column: &Column, old: &Value, new: &Value) -> Line {
    if let (Value::Geometry(old), Value::Geometry(new)) = (old, new) {
        return describe_change(old, new).into();
    }
    let start = parting(old, [new]);
    brief_from(column, old, start).add(FAINT, " → ").then(brief_from(column, new, start))
}

/// A line for the row, then one for each cell: those that changed, or those that hold a value.
pub fn change_lines(table: &Table, change: &RowChange) -> Vec<Line> {
    let (style, sign) = match change.operation {
        Operation::Insert => (GREEN, '+'),
        Operation::Update => (YELLOW, '~'),
        Operation::Delete => (RED, '-'),
    };
    let cells = table.columns.iter().enumerate().filter_map(|(index, column)| {
        let shown = match (&change.old, &change.new) {
            (Some(old), Some(new)) => change
                .changed
                .contains(&index)
                .then(|| cell_change(column, &old[index], &new[index])),
            (Some(row), None) | (None, Some(row)) => (row[index] != Value::Null
                && !table.key.contains(&column.id))
            .then(|| brief(column, &row[index])),
            (None, None) => None,
        };
        Some(vec![column.name.as_str().into(), shown?])
    });
    let head = Line::styled(style, format!("{sign} {}", key_text(&change.key)));
    std::iter::once(head)
        .chain(columns(&[], cells).into_iter().map(|line| line.indented(4)))
        .collect()
}

/// An object with a member for each column; null for no row.
pub fn row_json(table: &Table, row: Option<&Vec<Value>>) -> Json {
    json!(Spelling::Plain.row(table, row.map(Vec::as_slice)))
}

pub fn change_json(table: &Table, change: &RowChange) -> Json {
    json!(Spelling::Plain.change(table, change))
}
