//! Putting users' text into SQL, shell commands and lines of output, so that it stays text.

use std::fmt::{self, Display};

/// A name as an identifier of PostgreSQL, SQLite, DuckDB or our own SQL.
pub fn sql_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A text as a literal of those dialects, for the places that take no parameter.
pub fn sql_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A word as a POSIX shell needs it, quoted only if it has to be.
pub fn shell_word(word: &str) -> String {
    // No argument can hold a NUL.
    shlex::try_quote(&word.replace('\0', "")).map(Into::into).unwrap_or_default()
}

/// Whether a character could break or reorder its line, or drive a terminal.
pub fn is_disruptive(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text with its [disruptive](is_disruptive) characters written as escapes.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_disruptive(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// A `strata` command for a hint. It is shown in backticks, ready to be pasted into a shell.
///
/// ```
/// # use geostrata_model::quoting::Suggestion;
/// let command = Suggestion::of("resolve").operand("-a b").option("--key", "-1");
/// assert_eq!(command.to_string(), "`strata resolve '--key=-1' -- '-a b'`");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Suggestion {
    words: Vec<String>,
    /// Operands that would pass for options, and so come last, after `--`.
    last: Vec<String>,
}

impl Suggestion {
    /// A command with no arguments yet.
    pub fn of(verb: &str) -> Self {
        Self::default().words(verb)
    }

    /// Adds words of ours, which need no quoting.
    pub fn words(mut self, words: &str) -> Self {
        self.words.push(words.to_owned());
        self
    }

    /// Adds a positional argument.
    pub fn operand(mut self, text: &str) -> Self {
        let is_last = text.starts_with('-') || !self.last.is_empty();
        if is_last { &mut self.last } else { &mut self.words }.push(shell_word(text));
        self
    }

    /// Adds an option, unless its value is `None`.
    pub fn option<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.words.extend(value.into().map(|value| match value.starts_with('-') {
            true => shell_word(&format!("{name}={value}")),
            false => format!("{name} {}", shell_word(value)),
        }));
        self
    }
}

impl Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end_of_options = if self.last.is_empty() { "" } else { " -- " };
        write!(f, "`strata {}{end_of_options}{}`", self.words.join(" "), self.last.join(" "))
    }
}
