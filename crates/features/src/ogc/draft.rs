//! Filters as GDAL writes them under `cql-text`, the name that the language had as a draft.
//!
//! Were that not offered, GDAL would send a comparison of any date column as `datetime`, and
//! trust the answer.

use geostrata_model::quoting::sql_name;
use geostrata_model::{Column, Table, Type};

const OPERATORS: [&str; 9] = ["=", "<>", "<=", ">=", "<", ">", "LIKE", "ILIKE", "IS"];

/// The same filter in CQL2. What is not a comparison in GDAL's manner is left as it is.
pub(super) fn respell(mut text: &str, table: &Table) -> String {
    let mut out = String::new();
    while let Some(first) = text.chars().next() {
        let may_start = first != '(' && (out.is_empty() || out.ends_with('('));
        if let Some((column, operator, rest)) = may_start.then(|| subject(text, table)).flatten() {
            let end = quoted(rest).or(rest.find([')', ' ']).filter(|_| operator != "IS"));
            let (literal, rest) = rest.split_at(end.or(rest.find(')')).unwrap_or(rest.len()));
            out += &comparison(column, operator, literal);
            text = rest;
        } else {
            let (same, rest) = text.split_at(quoted(text).unwrap_or(first.len_utf8()));
            out += same;
            text = rest;
        }
    }
    out
}

/// The column and operator that a text starts with, and the rest. GDAL quotes no name.
fn subject<'a, 't>(text: &'a str, table: &'t Table) -> Option<(&'t Column, &'static str, &'a str)> {
    let word = |text: &'a str, word: &str| text.strip_prefix(word)?.strip_prefix(' ');
    table.columns.iter().find_map(|column| {
        let rest = word(text, &column.name)?;
        OPERATORS.into_iter().find_map(|operator| Some((column, operator, word(rest, operator)?)))
    })
}

/// The length of the string that a text starts with, if it does.
fn quoted(text: &str) -> Option<usize> {
    let mut rest = text.strip_prefix('\'')?;
    loop {
        rest = rest.split_once('\'').map_or("", |(_, after)| after);
        match rest.strip_prefix('\'') {
            Some(after) => rest = after,
            None => return Some(text.len() - rest.len()),
        }
    }
}

fn comparison(column: &Column, operator: &str, literal: &str) -> String {
    let name = sql_name(&column.name);
    match (column.ty, operator, literal, literal.strip_suffix("T'")) {
        (_, "ILIKE", ..) => format!("CASEI({name}) LIKE CASEI({literal})"),
        (Type::Boolean, _, "0" | "1", _) => format!("{name} {operator} {}", literal == "1"),
        // For a timestamp, this may be all that GDAL has left of a time of day, so it stays an error.
        (Type::Date, .., Some(date)) => format!("{name} {operator} {date}'"),
        _ => format!("{name} {operator} {literal}"),
    }
}
