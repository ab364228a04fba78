//! How a copy of the data says where it came from.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Extent, TableId};

/// The number of a state, which is also its change version. Ids rise with time.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
pub struct StateId(pub u64);

impl StateId {
    /// The empty database, before its first state.
    pub const EMPTY: Self = Self(0);
}

impl fmt::Display for StateId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A random value that tells apart two databases, or two states with one id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Token(pub u64);

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<Token> for String {
    fn from(token: Token) -> Self {
        token.to_string()
    }
}

impl TryFrom<String> for Token {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

/// What an export records, so that importing it later does not undo newer work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The database that was read.
    pub database: Token,
    /// The state that was read.
    pub state: StateId,
    /// That state's token.
    pub token: Token,
    /// The table that was read.
    pub table: TableId,
    /// The extent that the rows were limited to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extent: Option<Extent>,
    /// The columns that the export was limited to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<String>>,
    /// Whether a condition left rows out, so that a row which the export lacks may still exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// That condition, as it was typed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// The keys of the rows that a partial export has, packed as text. Its condition could not
    /// tell them again, since it may read the clock, and a grant may have hidden other rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<String>,
    /// Whether the coordinates are in another system than the table's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reprojected: bool,
    /// Tells this export from others of the same state. Copies of a file share it, and exports of
    /// format 1 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub export: Option<Token>,
}

impl Origin {
    /// Whether the export has every row and column of its table.
    pub fn is_whole(&self) -> bool {
        self.extent.is_none() && self.columns.is_none() && !self.partial
    }
}

/// Stands for a [`jiff::Timestamp`] in JSON Schemas.
#[derive(schemars::JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
pub struct Moment(pub String);
