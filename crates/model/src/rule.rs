//! Rules: conditions over many rows or tables, such as topology.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A rule, which names its tables. It is known by its name alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleDefinition {
    /// The name. It differs by more than case from that of every other rule.
    pub name: String,
    /// What it asks for.
    pub kind: RuleKind,
    /// For topology, the table that is checked, and then any that it is checked against.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
    /// For topology, the distance within which two places are one, in the units of the coordinates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
    /// For the kind `query`, the SQL. Each row that it returns is a violation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The violations that have been accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<Exception>,
}

/// What a rule asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RuleKind {
    /// A query returns nothing.
    Query,
    /// No two shapes overlap, within a table or between two.
    NoOverlap,
    /// The polygons of a table enclose no area that they do not cover.
    NoGaps,
    /// The shapes of a second table cover each shape of the first.
    CoveredBy,
    /// Each point lies on a line of a second table.
    PointOnLine,
    /// Each point lies at an end of a line of a second table.
    PointAtEnd,
    /// Each end of a line lies at a point of a second table.
    EndsAtPoints,
    /// Each end of a line meets a line of the same table.
    NoDangles,
    /// Lines meet only where one of them ends, within a table or between two.
    NoCrossings,
}

/// A violation that has been accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// The rows that break the rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<RowKey>,
    /// What else tells it from other violations, such as which end of a line it is at.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub at: String,
    /// The largest area, length or number of points that is accepted. With none, any is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<f64>,
    /// Why it is acceptable.
    pub reason: String,
}

/// A row, by its table and its key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowKey {
    /// The table's name.
    pub table: String,
    /// The key, as one CSV record.
    #[serde(deserialize_with = "crate::typed::text")]
    pub key: String,
}

impl RuleKind {
    /// How many tables a rule of this kind names.
    pub fn tables(self) -> std::ops::RangeInclusive<usize> {
        match self {
            Self::Query => 0..=0,
            Self::NoGaps | Self::NoDangles => 1..=1,
            Self::NoOverlap | Self::NoCrossings => 1..=2,
            Self::CoveredBy | Self::PointOnLine | Self::PointAtEnd | Self::EndsAtPoints => 2..=2,
        }
    }

    /// Whether each violation is a pair of rows, whatever other rows there are.
    pub fn is_about_pairs(self) -> bool {
        matches!(self, Self::NoOverlap | Self::NoCrossings)
    }
}

impl RuleDefinition {
    /// A topology rule with the usual tolerance.
    pub fn topology(name: impl Into<String>, kind: RuleKind, tables: &[impl AsRef<str>]) -> Self {
        Self {
            name: name.into(),
            kind,
            tables: tables.iter().map(|table| table.as_ref().to_owned()).collect(),
            tolerance: None,
            query: None,
            description: None,
            exceptions: Vec::new(),
        }
    }

    /// The rule that a query returns nothing.
    pub fn query(name: impl Into<String>, sql: impl Into<String>) -> Self {
        Self { query: Some(sql.into()), ..Self::topology(name, RuleKind::Query, &[""; 0]) }
    }
}

/// What it asks for in words, such as `no overlaps in parcels`.
impl fmt::Display for RuleDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = self.tables.first().map_or("", String::as_str);
        let other = self.tables.last().map_or("", String::as_str);
        let among = match self.tables.len() {
            1 => format!("in {table}"),
            _ => format!("between {table} and {other}"),
        };
        match self.kind {
            RuleKind::Query => {
                let lines = self.query.iter().flat_map(|query| query.lines()).map(str::trim);
                write!(f, "no rows from {}", Vec::from_iter(lines).join(" "))
            }
            RuleKind::NoOverlap => write!(f, "no overlaps {among}"),
            RuleKind::NoGaps => write!(f, "no gaps {among}"),
            RuleKind::NoDangles => write!(f, "no dangles {among}"),
            RuleKind::NoCrossings => write!(f, "no crossings {among}"),
            RuleKind::CoveredBy => write!(f, "{table} covered by {other}"),
            RuleKind::PointOnLine => write!(f, "{table} on the lines of {other}"),
            RuleKind::PointAtEnd => write!(f, "{table} at the ends of {other}"),
            RuleKind::EndsAtPoints => write!(f, "the ends of {table} at {other}"),
        }?;
        self.tolerance.map_or(Ok(()), |tolerance| write!(f, ", with tolerance {tolerance}"))
    }
}

impl fmt::Display for RowKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.table, self.key)
    }
}
