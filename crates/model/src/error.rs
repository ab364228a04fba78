//! The one error type: what failed, where, and what to do next.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::hint::{Hint, Wording};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller can do about an error. It decides exit codes and HTTP statuses.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The input is wrong; correct it.
    Invalid,
    /// A named thing does not exist.
    NotFound,
    /// Two rows have one key.
    DuplicateKey,
    /// The write would break a constraint.
    Constraint,
    /// The request is understood but would lose something; confirm it or do otherwise.
    Refused,
    /// The caller may not do this.
    Forbidden,
    /// The row has changed since the caller read it; read it again.
    Stale,
    /// Another writer got in between; try again.
    Busy,
    /// The history that was asked for has been pruned.
    Pruned,
    /// Stored data is damaged; restore a backup.
    Damaged,
    /// A service that holds the database cannot be reached; try again later.
    Unavailable,
    /// The operating system refused.
    Io,
}

/// Where a row stands in a file, counted from 1 in the way its users count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// A row of a table.
    Row(u64),
    /// A line of a text file.
    Line(u64),
    /// A feature of a collection.
    Feature(u64),
}

impl Position {
    /// The number of the row, line or feature.
    pub fn number(self) -> u64 {
        let (Self::Row(number) | Self::Line(number) | Self::Feature(number)) = self;
        number
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Row(n) => write!(f, "row {n}"),
            Self::Line(n) => write!(f, "line {n}"),
            Self::Feature(n) => write!(f, "feature {n}"),
        }
    }
}

/// What is known of where an error lies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The file being read or written.
    pub file: Option<PathBuf>,
    /// The table or layer.
    pub table: Option<String>,
    /// The row in the file.
    pub position: Option<Position>,
    /// The row's key, as one CSV record.
    pub key: Option<String>,
    /// The column.
    pub column: Option<String>,
    /// The constraint that is broken.
    pub rule: Option<crate::Constraint>,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failure, with its kind, its place and a next step.
///
/// Each layer adds what it knows of the place, and never replaces what a lower one said.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The next step, and its text for the command line.
    hint: Option<(Hint, String)>,
    place: Place,
    cause: Option<Cause>,
    others: Vec<Error>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (message, place) = (message.into(), Place::default());
        Self(Box::new(Details {
            kind,
            message,
            hint: None,
            place,
            cause: None,
            others: Vec::new(),
        }))
    }

    /// An error of kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error of kind [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An error of kind [`ErrorKind::Refused`].
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    /// Says that the system refused to `action` (a verb) the file at `path`.
    pub fn io(action: &str, path: &Path, cause: std::io::Error) -> Self {
        let missing = cause.kind() == std::io::ErrorKind::NotFound;
        let kind = if missing { ErrorKind::NotFound } else { ErrorKind::Io };
        Self::new(kind, format!("cannot {action} it")).in_file(path).because(cause)
    }

    /// Fails with the first of some errors, which carries the [others](Self::others).
    pub fn if_any(errors: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut errors = errors.into_iter();
        let Some(mut first) = errors.next() else { return Ok(()) };
        first.0.others.extend(errors);
        Err(first)
    }

    /// Further errors in the same input, so that all of them can be corrected at once.
    pub fn others(&self) -> &[Self] {
        &self.0.others
    }

    /// Sets the next step.
    pub fn with_hint(mut self, hint: impl Into<Hint>) -> Self {
        let hint = hint.into();
        let text = hint.worded(Wording::CommandLine);
        self.0.hint = Some((hint, text));
        self
    }

    /// Adds a later step to the hint.
    pub fn and_hint(self, later: impl Into<Hint>) -> Self {
        let first = self.advice().map(|hint| hint.clone().then("; ")).unwrap_or_default();
        self.with_hint(first.then(later))
    }

    /// The same failure, as one within `subject`, such as `in rule apart`. Its place and its causes
    /// become part of the message, so that they are not taken for the caller's. The hint stays.
    pub fn within(self, subject: impl fmt::Display) -> Self {
        let mut whole = Self::new(self.kind(), format!("{subject}: {}", self.in_full()));
        whole.0.hint = self.0.hint;
        whole
    }

    /// The same error, as another kind.
    pub fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Keeps the underlying error as the source.
    pub fn because(mut self, cause: impl Into<Cause>) -> Self {
        self.0.cause = Some(cause.into());
        self
    }

    /// Names the file.
    pub fn in_file(mut self, path: &Path) -> Self {
        self.0.place.file.get_or_insert_with(|| path.to_owned());
        self
    }

    /// Names the file in place of any named before, which was only a working copy of it.
    pub fn in_original(mut self, path: &Path) -> Self {
        self.0.place.file = Some(path.to_owned());
        self
    }

    /// Names the table.
    pub fn in_table(mut self, name: &str) -> Self {
        self.0.place.table.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Names the column.
    pub fn in_column(mut self, name: &str) -> Self {
        self.0.place.column.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Names the row by its place in the file.
    pub fn at(mut self, position: Position) -> Self {
        self.0.place.position.get_or_insert(position);
        self
    }

    /// Names the row by its key.
    pub fn at_key(mut self, key: impl Into<String>) -> Self {
        self.0.place.key.get_or_insert_with(|| key.into());
        self
    }

    /// Names the row by this key, in place of any named before.
    pub fn at_original_key(mut self, key: impl Into<String>) -> Self {
        self.0.place.key = Some(key.into());
        self
    }

    /// Names the constraint that is broken.
    pub fn breaking(mut self, rule: &crate::Constraint) -> Self {
        self.0.place.rule = Some(rule.clone());
        self
    }

    /// The same failure for another caller. Of its cause, only the text is kept.
    pub fn copy(&self) -> Self {
        let Details { kind, message, hint, place, cause, others } = &*self.0;
        let (message, hint, place) = (message.clone(), hint.clone(), place.clone());
        let cause = cause.as_ref().map(|cause| cause.to_string().into());
        let others = others.iter().map(Self::copy).collect();
        Self(Box::new(Details { kind: *kind, message, hint, place, cause, others }))
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What failed, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The text of each underlying error, from the nearest to the deepest.
    pub fn causes(&self) -> impl Iterator<Item = String> {
        let nearest = std::error::Error::source(self);
        std::iter::successors(nearest, |&cause| cause.source()).map(ToString::to_string)
    }

    /// The place, the message and the causes, as one text.
    pub fn in_full(&self) -> String {
        self.causes().fold(self.to_string(), |text, cause| format!("{text}: {cause}"))
    }

    /// The next step, if there is one, for a front end to [word](Hint::worded).
    pub fn advice(&self) -> Option<&Hint> {
        self.0.hint.as_ref().map(|(hint, _)| hint)
    }

    /// The next step, if there is one, in the words of the command line.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_ref().map(|(_, text)| text.as_str())
    }

    /// Where it failed.
    pub fn place(&self) -> &Place {
        &self.0.place
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.place();
        let parts = [
            place.file.as_ref().map(|file| file.display().to_string()),
            place.table.as_ref().map(|table| format!("table {table}")),
            place.position.map(|position| position.to_string()),
            place.key.as_ref().map(|key| format!("key {key}")),
            place.column.as_ref().map(|column| format!("column {column}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if !parts.is_empty() {
            write!(f, "{}: ", parts.join(", "))?;
        }
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Self {
        Self::invalid("cannot arrange the rows in memory").because(cause)
    }
}
