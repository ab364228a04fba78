//! What a load found and did, in the form that its batch keeps.

use std::fmt;

use geostrata_core::{Batch, BatchId, BatchStatus, Counts, Outcome};
use geostrata_model::{Constraint, Error, Hint, Position, Result, Wording};
use serde::{Deserialize, Serialize};

use super::CommitType;

/// How many check errors, and how many rejected rows, a batch's record lists.
pub const RECORDED_FAULTS: usize = 100;
/// How many rejected rows the report of a load lists.
pub(super) const REPORTED_ROWS: usize = 10_000;

/// The first release stored its notice of an earlier load, which starts so. The batch that it names
/// may be hidden from a reader, so it is dropped and derived anew.
const FORMAT_1_REPEAT: &str = "this package was loaded before, as batch ";

/// The check that a row or cell failed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// A file, header or row does not have the shape of its section.
    Layout,
    /// A value is missing.
    Required,
    /// A text is too long.
    Length,
    /// A value is not of its column's type.
    Type,
    /// A date or time cannot be read.
    Date,
    /// A value is in neither its list nor its reference table.
    ValidValue,
    /// Two rows have one key, or one value that must be unique.
    Duplicate,
    /// A value is too small or too large.
    Range,
    /// A row's parent is in neither the package nor the database.
    Orphan,
    /// A geometry is of another type than its column's, or is not valid.
    Shape,
    /// A row fails a check of its table.
    Condition,
    /// A computed column cannot be worked out for a row.
    Computed,
    /// The package would add a violation of a rule.
    Rule,
    /// Under Insert Only, the row's key exists. This rejects the row alone.
    Exists,
    /// An edit in an export clashes with work done since.
    Conflict,
}

impl Check {
    /// The check that stands for a constraint of a table.
    pub(super) fn of(rule: &Constraint) -> Self {
        match rule {
            Constraint::NotNull { .. } => Self::Required,
            Constraint::Range { .. } => Self::Range,
            Constraint::Unique { .. } => Self::Duplicate,
            Constraint::References { .. } => Self::Orphan,
            Constraint::Length { .. } => Self::Length,
            Constraint::Shape { .. } | Constraint::ValidShape { .. } => Self::Shape,
            Constraint::Check { .. } => Self::Condition,
            Constraint::Filled { .. } => Self::Computed,
            Constraint::ValidValues { .. }
            | Constraint::Domain { .. }
            | Constraint::Depends { .. }
            | Constraint::Indexed { .. }
            | Constraint::Subtype { .. } => Self::ValidValue,
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Layout => "layout",
            Self::Required => "required",
            Self::Length => "length",
            Self::Type => "type",
            Self::Date => "date",
            Self::ValidValue => "valid-value",
            Self::Duplicate => "duplicate",
            Self::Range => "range",
            Self::Orphan => "orphan",
            Self::Shape => "shape",
            Self::Condition => "condition",
            Self::Computed => "computed",
            Self::Rule => "rule",
            Self::Exists => "exists",
            Self::Conflict => "conflict",
        })
    }
}

/// A check error or a rejected row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Fault {
    /// The section, or the table of a plain file.
    pub section: String,
    /// The file or sheet.
    pub file: String,
    /// The line of a text file, or the row of any other, from 1; none for the file as a whole.
    pub line: Option<u64>,
    /// The column, or several with commas between them.
    pub column: String,
    /// What the file has there, cut short if it is very long.
    pub value: String,
    /// The check that failed.
    pub check: Check,
    /// What is wrong, in words.
    pub message: String,
}

impl Fault {
    /// An error from outside the checks, as one of theirs.
    pub(super) fn of(error: &Error, check: Check, package: &str) -> Self {
        let place = error.place();
        let file = place.file.as_ref().and_then(|file| file.file_name());
        Self {
            section: place.table.clone().unwrap_or_default(),
            file: file.map_or(package.into(), |name| name.to_string_lossy()).into_owned(),
            line: place.position.map(Position::number),
            column: place.column.clone().unwrap_or_default(),
            value: String::new(),
            check,
            message: error.message().to_owned(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        if !self.column.is_empty() {
            write!(f, ", column {}", self.column)?;
        }
        write!(f, ": {}", self.message)
    }
}

/// What a load did to one table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct TableLoad {
    /// The table.
    pub table: String,
    /// The type that its rows were committed under.
    pub commit_type: CommitType,
    /// How many rows were inserted or met a stored row, whether or not that changed it.
    pub rows: u64,
    /// The rows whose values changed.
    #[serde(flatten)]
    pub counts: Counts,
    /// How many met a stored row, and left its values as they were.
    pub unchanged: u64,
    /// How many had a new key, under a type that inserts none.
    pub skipped: u64,
    /// How many had a key that exists, under Insert Only.
    pub rejected: u64,
}

/// Rows of an earlier batch that a later one has given other values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Overwritten {
    /// The earlier batch.
    pub batch: BatchId,
    /// How many of its rows.
    pub rows: u64,
}

/// What a load found and did. A batch keeps it as its `report`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct LoadReport {
    /// The names of the paths that were given.
    pub package: String,
    /// The rows whose values changed, over all tables.
    #[serde(flatten)]
    pub counts: Counts,
    /// How many rows were skipped, over all tables.
    pub skipped: u64,
    /// How many rows were rejected, over all tables.
    pub rejected: u64,
    /// Each table's share, parents first.
    pub tables: Vec<TableLoad>,
    /// Exactly how many check errors there are.
    pub error_count: u64,
    /// The first of them, in file order. A batch's record has at most [`RECORDED_FAULTS`].
    pub errors: Vec<Fault>,
    /// The first 10,000 of the rejected rows. A batch's record has at most [`RECORDED_FAULTS`].
    pub rejected_rows: Vec<Fault>,
    /// The earlier batches whose rows it overwrote.
    pub overwritten: Vec<Overwritten>,
    /// The earlier batches that committed the same package. See [`Self::with_earlier_loads`].
    pub loaded_before: Vec<BatchId>,
    /// What the user should know about how it was taken.
    pub notices: Vec<String>,
    /// Why nothing was committed.
    pub failure: Option<String>,
    /// What to do about that, in the words of the command line unless [`Self::worded`] chose others.
    pub hint: Option<String>,
    /// The same as data. Reports of the first release have only the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub advice: Option<Hint>,
}

impl LoadReport {
    /// The report that a batch keeps.  It has only the package's name if the load's process died.
    pub fn of(batch: &Batch) -> Self {
        let mut report = Self::deserialize(&batch.report).unwrap_or_default();
        report.notices.retain(|notice| !notice.starts_with(FORMAT_1_REPEAT));
        report.count_unchanged();
        report
    }

    fn count_unchanged(&mut self) {
        for load in &mut self.tables {
            load.unchanged = load.rows.saturating_sub(load.counts.total());
        }
    }

    /// The same for one reader: `loaded_before` keeps the batches that `find` gives that reader,
    /// and the first notice names the last of them.
    pub fn with_earlier_loads(
        mut self,
        find: impl Fn(BatchId) -> Result<Option<Batch>>,
    ) -> Result<Self> {
        let found = self.loaded_before.iter().filter_map(|&id| find(id).transpose());
        let earlier: Vec<Batch> = found.collect::<Result<_>>()?;
        self.loaded_before = earlier.iter().map(|batch| batch.id).collect();
        if let Some(Batch { id, version, status, .. }) = earlier.last() {
            let reverted =
                if *status == Some(BatchStatus::Reverted) { ", since reverted" } else { "" };
            let notice = format!("this package was loaded before, as batch {id} in {version}");
            self.notices.insert(0, notice + reverted);
        }
        Ok(self)
    }

    /// The same with its hint in the words of a front end.
    pub fn worded(self, wording: Wording) -> Self {
        let hint = self.advice.as_ref().map(|advice| advice.worded(wording)).or(self.hint);
        Self { hint, ..self }
    }

    /// The same without its lists of check errors and rejected rows.
    pub fn without_faults(self) -> Self {
        Self { errors: Vec::new(), rejected_rows: Vec::new(), ..self }
    }

    /// As much of it as a batch keeps.
    pub(super) fn recorded(&self) -> serde_json::Value {
        let first = |faults: &[Fault]| faults[..faults.len().min(RECORDED_FAULTS)].to_vec();
        let (errors, rejected_rows) = (first(&self.errors), first(&self.rejected_rows));
        serde_json::json!(Self { errors, rejected_rows, ..self.clone() })
    }

    /// Adds what one file's rows did to one table.
    pub(super) fn add(&mut self, load: &TableLoad) {
        self.skipped += load.skipped;
        self.rejected += load.rejected;
        match self.tables.iter_mut().find(|other| other.table == load.table) {
            Some(other) => {
                other.rows += load.rows;
                other.skipped += load.skipped;
                other.rejected += load.rejected;
            }
            None => self.tables.push(load.clone()),
        }
    }

    /// Adds what the commit comes to.
    pub(super) fn conclude(&mut self, outcome: &Outcome) {
        self.counts = outcome.counts();
        for load in &mut self.tables {
            let change = outcome.changes.iter().find(|change| change.table == load.table);
            load.counts = change.map(|change| change.counts).unwrap_or_default();
        }
        self.count_unchanged();
        let overwritten =
            outcome.overwritten.iter().map(|(&batch, &rows)| Overwritten { batch, rows });
        self.overwritten = overwritten.collect();
    }
}
