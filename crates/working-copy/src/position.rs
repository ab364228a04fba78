//! What a working copy stores about itself.

use std::time::Duration;

use geostrata_access::Grant;
use geostrata_core::VersionId;
use geostrata_model::{Extent, StateId, Table, TableId, Token};
use serde::{Deserialize, Serialize};

/// The newest format. A release that knows only format 1 would take the rows that a polygon, a
/// condition or a grant has left out for deleted ones.
pub(crate) const FORMAT: u32 = 2;

/// The state that a file shows, and which of its rows. The file can be changed by its user, so the
/// database side believes none of this beyond what the account may see and do anyway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub format: u32,
    pub database: Token,
    pub version: VersionId,
    pub state: StateId,
    pub token: Token,
    pub extent: Option<Extent>,
    /// The polygons that rows must touch, as WKT.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<Condition>,
    /// Whether it has only the attachments of the rows that it has. The oldest have them all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub limits_attachments: bool,
    /// What the records of its layers call the file, as they would an export. The oldest have none.
    #[serde(default)]
    pub export: Option<Token>,
    /// Whether tables that the version gains are added.
    pub all_tables: bool,
    /// Where the file was when it was last written.
    #[serde(flatten)]
    pub location: Location,
    /// How long its pin lasts after each checkin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Duration>,
    /// Whether the state only stands in for one that is gone. Rows that the journal does not name
    /// may then differ from it, and the next refresh writes every layer again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stale: bool,
    /// The journal knows each by its index here.
    pub layers: Vec<Tracked>,
    /// The kind and name of receipts that the file has no more need of.
    pub spent: Vec<(String, String)>,
}

/// A condition that rows must meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Condition {
    pub text: String,
    /// The tables as they were when it was written, so that it follows what is renamed later.
    pub tables: Vec<Table>,
}

/// Where a file lies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Location {
    pub path: String,
    /// Stands for the computer, if that reaches the database through a server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<Token>,
}

/// A table of the file whose edits are recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tracked {
    pub name: String,
    pub table: TableId,
    /// Its `CREATE TABLE`, when its triggers were made. A change to that fires none of them.
    pub definition: String,
    /// What the model added to that, when the table was written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declarations: Vec<String>,
    /// The grants that limited its rows when they were written; none if it got every row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
}

impl Position {
    /// The oldest format that can hold it.
    pub fn oldest_format(&self) -> u32 {
        let is_plain = self.within.is_none()
            && self.condition.is_none()
            && !self.is_stale
            && self.layers.iter().all(|layer| layer.grants.is_empty());
        if is_plain { 1 } else { FORMAT }
    }

    /// The part of the extent that applies to a table.
    pub fn window(&self, table: &Table) -> Option<Extent> {
        self.extent.filter(|_| table.geometry().is_some())
    }
}
