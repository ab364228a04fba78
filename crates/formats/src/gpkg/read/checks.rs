//! Finding the `CHECK` constraints in a `CREATE TABLE`, for which SQLite has no pragma.

use std::ops::Range;

use geostrata_model::definition::CheckDefinition;

/// The bytes of each word, quoted text and sign. Comments and spaces are left out.
fn tokens(sql: &str) -> Vec<Range<usize>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let through = |skipped: usize, end: &str| {
            rest[skipped..].find(end).map_or(rest.len(), |at| skipped + at + end.len())
        };
        let (length, is_token) = match first {
            _ if rest.starts_with("--") => (through(2, "\n"), false),
            _ if rest.starts_with("/*") => (through(2, "*/"), false),
            '\'' | '"' | '`' => (through(1, &rest[..1]), true),
            '[' => (through(1, "]"), true),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        tokens.extend(is_token.then_some(start..start + length));
        start += length;
    }
    tokens
}

/// Each check, under its own name or else as `check_1`, `check_2` and so on.
pub(super) fn checks_in(sql: &str) -> Vec<CheckDefinition> {
    let tokens = tokens(sql);
    let text = |place: usize| tokens.get(place).map_or("", |bytes| &sql[bytes.clone()]);
    let mut checks = Vec::new();
    for place in (0..tokens.len())
        .filter(|&it| text(it).eq_ignore_ascii_case("check") && text(it + 1) == "(")
    {
        let mut depth = 0;
        let end = (place + 1..tokens.len()).find(|&it| {
            depth += i32::from(text(it) == "(") - i32::from(text(it) == ")");
            depth == 0
        });
        let Some(end) = end.filter(|&end| end > place + 2) else { continue };
        let name =
            match place.checked_sub(2).filter(|&it| text(it).eq_ignore_ascii_case("constraint")) {
                Some(_) => text(place - 1).trim_matches(['"', '\'', '`', '[', ']']).to_owned(),
                None => format!("check_{}", checks.len() + 1),
            };
        let condition = sql[tokens[place + 2].start..tokens[end - 1].end].to_owned();
        checks.push(CheckDefinition { name, condition });
    }
    checks
}
