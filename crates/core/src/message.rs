//! Keeps the values of hidden rows out of the messages that a limited reader is shown.
//!
//! Format 1 databases hold default messages that quote rows: the text of SQL statements, cut off
//! after 200 characters, and `Update TABLE KEY`. Nothing tells them from a message that somebody
//! wrote, so every message that could be one is withheld.

use crate::State;

/// The length at which the text of statements was cut off, perhaps before the first that writes.
const QUOTED_CHARACTERS: usize = 200;

/// Each statement that writes, with the words of which it has one if it holds any value.
const STATEMENTS: [(&str, &[&str]); 4] = [
    ("insert", &["into", "values", "select"]),
    ("replace", &["into", "values", "select"]),
    ("update", &["set"]),
    ("delete", &["from", "using", "where"]),
];

impl State {
    /// Empties the message if it may quote a row.
    pub(crate) fn withhold_quoted_rows(&mut self) {
        if self.may_quote_sql() || self.may_quote_key() {
            self.message.clear();
        }
    }

    fn may_quote_sql(&self) -> bool {
        let words = || self.message.split(|letter: char| !letter.is_alphabetic());
        let has = |wanted: &&str| words().any(|word| word.eq_ignore_ascii_case(wanted));
        let length = self.message.trim_end_matches('…').chars().count();
        length == QUOTED_CHARACTERS
            || self.message.ends_with('…')
            || STATEMENTS.iter().any(|(verb, clauses)| has(verb) && clauses.iter().any(has))
    }

    fn may_quote_key(&self) -> bool {
        let Some(("Insert" | "Update" | "Delete", rest)) = self.message.split_once(' ') else {
            return false;
        };
        let rest = rest.to_lowercase();
        self.changes.iter().any(|it| rest.starts_with(&format!("{} ", it.table.to_lowercase())))
    }
}
