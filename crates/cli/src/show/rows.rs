//! Cells, rows and changes to them.

use geostrata_core::Operation;
use geostrata_model::geometry::{describe, describe_change};
use geostrata_model::{Crs, Value};
use geostrata_ops::reports::{ColumnInfo, RowChange};

use crate::text::{FAINT, GREEN, Line, PLAIN, RED, YELLOW, columns, count};

/// How many characters of a value are shown among others.
const LONGEST: usize = 60;

/// The whole of a value. Text is quoted only where it could be misread.
pub fn whole(value: &Value) -> Line {
    match value {
        Value::Null => Line::styled(FAINT, "null"),
        Value::Text(text) if text.is_empty() || text == "null" || text.trim() != text => {
            format!("\"{text}\"").into()
        }
        other => Line::styled(PLAIN, other),
    }
}

/// A value in a few words.
pub fn brief(value: &Value) -> Line {
    brief_from(value, 0)
}

fn brief_from(value: &Value, start: usize) -> Line {
    match value {
        Value::Geometry(wkb) => describe(wkb).into(),
        Value::Binary(bytes) if bytes.len() * 2 > LONGEST => count(bytes.len(), "byte").into(),
        Value::Text(text) if start > 0 || text.chars().nth(LONGEST).is_some() => {
            let cut = |is_cut| if is_cut { "…" } else { "" };
            let part: String = text.chars().skip(start).take(LONGEST).collect();
            let more = text.chars().nth(start + LONGEST).is_some();
            format!("{}{part}{}", cut(start > 0), cut(more)).into()
        }
        other => whole(other),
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

fn shape_change(column: &ColumnInfo, old: &[u8], new: &[u8]) -> String {
    let crs = column.crs.as_deref().and_then(|code| Crs::parse(code).ok());
    describe_change(old, new, crs.as_ref())
}

/// One side of a clash in a few words. `sides` are the ancestor, the edit and the target.
pub fn brief_among(column: &ColumnInfo, value: &Value, sides: [Option<&Value>; 3]) -> Line {
    let line = brief_from(value, parting(value, sides.into_iter().flatten()));
    match (sides[0], value) {
        (Some(Value::Geometry(old)), Value::Geometry(new)) if old != new => {
            line.then(format!(": {}", shape_change(column, old, new)))
        }
        _ => line,
    }
}

fn cell_change(column: &ColumnInfo, old: &Value, new: &Value) -> Line {
    if let (Value::Geometry(old), Value::Geometry(new)) = (old, new) {
        return shape_change(column, old, new).into();
    }
    let start = parting(old, [new]);
    brief_from(old, start).add(FAINT, " → ").then(brief_from(new, start))
}

/// A line for the row, then one for each cell: those that changed, or those that hold a value.
pub fn change_lines(change: &RowChange) -> Vec<Line> {
    let (style, sign) = match change.operation {
        Operation::Insert => (GREEN, '+'),
        Operation::Update => (YELLOW, '~'),
        Operation::Delete => (RED, '-'),
    };
    let shown = |column: &ColumnInfo, is_key: bool| match [&change.old, &change.new]
        .map(|row| row.as_ref().map(|row| row.value(column)))
    {
        [Some(old), Some(new)] => {
            change.columns.contains(&column.name).then(|| cell_change(column, &old, &new))
        }
        [Some(value), None] | [None, Some(value)] => {
            (value != Value::Null && !is_key).then(|| brief(&value))
        }
        [None, None] => None,
    };
    let cells = change.layout.iter().flat_map(|layout| {
        layout.columns.iter().filter_map(|column| {
            Some(vec![
                column.name.as_str().into(),
                shown(column, layout.key.contains(&column.name))?,
            ])
        })
    });
    let head = Line::styled(style, format!("{sign} {}", change.key));
    std::iter::once(head)
        .chain(columns(&[], cells).into_iter().map(|line| line.indented(4)))
        .collect()
}
