//! An error as data, for reports and for the way back from a server.

use std::path::Path;

use geostrata_model::{Error, ErrorKind, Hint, Position, Wording};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An error, with as much of its place as is known.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// What can be done about it.
    pub kind: ErrorKind,
    /// What failed, and why.
    pub message: String,
    /// The next step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The file being read or written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The table or layer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The row or feature of the file, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    /// The line of a text file, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The row's key, as one CSV record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// Further errors in the same input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Failure>,
}

/// An option that a hint names.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    /// Its name.
    pub name: String,
    /// The value that is suggested, if one is.
    pub value: Option<String>,
}

impl Offer {
    /// Those of a hint, over HTTP, where a page can make controls of them.
    pub fn all(hint: Option<&Hint>, wording: Wording) -> Vec<Self> {
        let options = hint.filter(|_| wording == Wording::Http).map(Hint::options);
        options.into_iter().flatten().map(|(name, value)| Self { name, value }).collect()
    }
}

impl Failure {
    /// An error, with its hint in the words of a front end.
    pub fn of(error: &Error, wording: Wording) -> Self {
        let place = error.place();
        let (row, line) = match place.position {
            Some(Position::Row(row) | Position::Feature(row)) => (Some(row), None),
            Some(Position::Line(line)) => (None, Some(line)),
            None => (None, None),
        };
        let with_cause = |text, cause| format!("{text}: {cause}");
        Self {
            kind: error.kind(),
            message: error.causes().fold(error.message().to_owned(), with_cause),
            hint: error.advice().map(|hint| hint.worded(wording)),
            file: place.file.as_ref().map(|file| file.to_string_lossy().into_owned()),
            table: place.table.clone(),
            row,
            line,
            key: place.key.clone(),
            column: place.column.clone(),
            others: error.others().iter().map(|other| Self::of(other, wording)).collect(),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let position = failure.row.map(Position::Row).or(failure.line.map(Position::Line));
        let mut error = Self::new(failure.kind, failure.message);
        error = failure.hint.into_iter().fold(error, Self::with_hint);
        error = failure.file.iter().map(Path::new).fold(error, Self::in_file);
        error = failure.table.as_deref().into_iter().fold(error, Self::in_table);
        error = position.into_iter().fold(error, Self::at);
        error = failure.key.into_iter().fold(error, Self::at_key);
        error = failure.column.as_deref().into_iter().fold(error, Self::in_column);
        let all = [error].into_iter().chain(failure.others.into_iter().map(Self::from));
        Self::if_any(all).expect_err("there is at least one error")
    }
}
