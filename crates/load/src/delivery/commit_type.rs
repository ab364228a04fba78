//! How a delivery's rows meet those that are there.

use std::fmt;
use std::str::FromStr;

use geostrata_core::{CatalogEntry, Database, OnExisting, OnNew};
use geostrata_model::{Error, Result};
use serde::{Deserialize, Serialize};

/// The name of the entry that holds the database's default.
const SETTING: &str = "commit-type";

/// What a load does with keys that exist, and with keys that do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum CommitType {
    /// Inserts new keys, and rejects each row whose key exists.
    InsertOnly,
    /// Fills the nulls of rows that exist, and skips new keys.
    MergeOnly,
    /// Overwrites rows that exist with every value that is not null, and skips new keys.
    UpdateOnly,
    /// Overwrites rows that exist, with nulls too, and skips new keys.
    ReplaceOnly,
    /// Merges, and inserts new keys.
    InsertAndMerge,
    /// Updates, and inserts new keys.
    #[default]
    InsertAndUpdate,
    /// Replaces, and inserts new keys.
    InsertAndReplace,
    /// Takes each table's type from the format.
    FormatSpecific,
}

impl CommitType {
    /// Every type.
    pub const ALL: [Self; 8] = [
        Self::InsertOnly,
        Self::MergeOnly,
        Self::UpdateOnly,
        Self::ReplaceOnly,
        Self::InsertAndMerge,
        Self::InsertAndUpdate,
        Self::InsertAndReplace,
        Self::FormatSpecific,
    ];

    /// What options, formats and batches call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::InsertOnly => "insert-only",
            Self::MergeOnly => "merge-only",
            Self::UpdateOnly => "update-only",
            Self::ReplaceOnly => "replace-only",
            Self::InsertAndMerge => "insert-and-merge",
            Self::InsertAndUpdate => "insert-and-update",
            Self::InsertAndReplace => "insert-and-replace",
            Self::FormatSpecific => "format-specific",
        }
    }

    /// What it does with each kind of key; none if that depends on the table.
    pub(crate) fn actions(self) -> Option<(OnExisting, OnNew)> {
        Some(match self {
            Self::InsertOnly => (OnExisting::Reject, OnNew::Insert),
            Self::MergeOnly => (OnExisting::Merge, OnNew::Skip),
            Self::UpdateOnly => (OnExisting::Update, OnNew::Skip),
            Self::ReplaceOnly => (OnExisting::Replace, OnNew::Skip),
            Self::InsertAndMerge => (OnExisting::Merge, OnNew::Insert),
            Self::InsertAndUpdate => (OnExisting::Update, OnNew::Insert),
            Self::InsertAndReplace => (OnExisting::Replace, OnNew::Insert),
            Self::FormatSpecific => return None,
        })
    }

    /// The type of a load that names none, when its format does not either.
    pub fn database_default(db: &Database) -> Result<Self> {
        Ok(db.entries_of().get(SETTING)?.unwrap_or_default())
    }

    /// Makes this the [database's default](Self::database_default).
    pub fn make_database_default(self, db: &Database) -> Result<()> {
        if self == Self::FormatSpecific {
            return Err(Error::invalid("format-specific cannot be the database's default")
                .with_hint(
                    "it means nothing for a plain file; make it a format's default instead",
                ));
        }
        db.entries_of().set(SETTING, &self)
    }
}

impl CatalogEntry for CommitType {
    const KIND: &str = "setting";
    const IS_TEXT: bool = true;
}

impl fmt::Display for CommitType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Case does not matter, and spaces or underscores may stand for the hyphens.
impl FromStr for CommitType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_lowercase().replace([' ', '_'], "-");
        Self::ALL.into_iter().find(|ty| ty.name() == name).ok_or_else(|| {
            Error::invalid(format!("{text:?} is not a commit type"))
                .with_hint(format!("use one of {}", Self::ALL.map(Self::name).join(", ")))
        })
    }
}

impl schemars::JsonSchema for CommitType {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "CommitType".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "enum": Self::ALL.map(Self::name) })
    }
}

impl From<CommitType> for String {
    fn from(ty: CommitType) -> Self {
        ty.name().to_owned()
    }
}

impl TryFrom<String> for CommitType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
