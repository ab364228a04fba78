//! The versions. A deleted one keeps its row, since states refer to it, but frees its name.

use geostrata_model::{Error, Result, StateId, hint};
use jiff::Timestamp;

use super::{Row, Tx, json, moment, to_json};
use crate::By;

/// A version's identity, which survives renaming and is never used again.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct VersionId(pub u64);

impl VersionId {
    /// The root version, `default`.
    pub const DEFAULT: Self = Self(1);
}

/// What a server lets others than a version's owner and the admins do with it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Visibility {
    /// Read it and write to it.
    #[default]
    Public,
    /// Read it.
    Protected,
    /// Nothing: they do not see that it exists.
    Private,
}

/// A named, isolated line of states.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// Its identity.
    pub id: VersionId,
    /// Its name, as it was typed.
    pub name: String,
    /// The version that it reconciles with and posts to; none for `default`.
    pub parent: Option<VersionId>,
    /// The state that it was created from.
    pub origin: StateId,
    /// The state that it shows: its newest, or its origin while it has none.
    pub head: StateId,
    /// The parent's state that it was created from or last reconciled with.
    pub base: StateId,
    /// When it was created.
    pub created: Timestamp,
    /// Who created it.
    pub owner: String,
    /// What others may do with it.
    pub visibility: Visibility,
    /// What it is for.
    pub description: String,
    /// How the reconcile that found its open conflicts compared rows.
    pub by: By,
    /// Whether it has been deleted.
    pub deleted: bool,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT v.id, name, parent, origin, coalesce(s.id, origin), coalesce(s.base, origin), created, owner, \
             description, by_object, folded IS NULL, visibility FROM versions v \
             LEFT JOIN states s ON s.id = (SELECT max(id) FROM states WHERE version = v.id) ",
            $rest
        )
    };
}

fn read(row: &Row<'_>) -> rusqlite::Result<Version> {
    Ok(Version {
        id: VersionId(row.get(0)?),
        name: row.get(1)?,
        parent: row.get::<Option<u64>>(2)?.map(VersionId),
        origin: StateId(row.get(3)?),
        head: StateId(row.get(4)?),
        base: StateId(row.get(5)?),
        created: moment(row, 6)?,
        owner: row.get(7)?,
        description: row.get(8)?,
        by: if row.get(9)? { By::Object } else { By::Attribute },
        deleted: row.get(10)?,
        visibility: json(row, 11)?,
    })
}

/// The error for a name that no version has.
pub fn no_version(name: &str) -> Error {
    Error::not_found(format!("there is no version {name:?}"))
        .with_hint(hint!({strata version list} " shows them"))
}

/// The spelling that names are compared in.
fn fold(name: &str) -> String {
    let folded = name.to_lowercase();
    if matches!(folded.as_str(), "sde.default" | "dbo.default") {
        "default".to_owned()
    } else {
        folded
    }
}

impl Tx<'_> {
    pub fn find_version(&self, name: &str) -> Result<Option<Version>> {
        self.one(select!("WHERE folded = ?"), [fold(name)], read)
    }

    pub fn version_named(&self, name: &str) -> Result<Version> {
        self.find_version(name)?.ok_or_else(|| no_version(name))
    }

    /// A version, deleted or not.
    pub fn version(&self, id: VersionId) -> Result<Version> {
        self.one(select!("WHERE v.id = ?"), [id.0], read)?
            .ok_or_else(|| self.damaged("a version is missing"))
    }

    /// Every version, deleted ones too, oldest first.
    pub fn all_versions(&self) -> Result<Vec<Version>> {
        self.all(select!("ORDER BY v.id"), (), read)
    }

    pub fn insert_version(
        &self,
        name: &str,
        parent: VersionId,
        origin: StateId,
        (owner, visibility): (&str, Visibility),
        description: &str,
    ) -> Result<Version> {
        let (created, visibility) =
            (self.catalog.environment.now().as_microsecond(), to_json(&visibility)?);
        let values =
            (name, fold(name), parent.0, origin.0, created, owner, description, visibility);
        let sql = "INSERT INTO versions \
             VALUES ((SELECT max(id) + 1 FROM versions), ?, ?, ?, ?, ?, ?, ?, 0, ?)";
        self.run(sql, values)?;
        self.version_named(name)
    }

    /// Stores the parts of a version that can change.
    pub fn update_version(&self, version: &Version) -> Result<()> {
        let values = (
            &version.name,
            (!version.deleted).then(|| fold(&version.name)),
            version.parent.map(|parent| parent.0),
            &version.owner,
            &version.description,
            version.by == By::Object,
            to_json(&version.visibility)?,
            version.id.0,
        );
        let sql = "UPDATE versions SET name = ?, folded = ?, parent = ?, owner = ?, description = ?, by_object = ?, \
                   visibility = ? WHERE id = ?";
        self.run(sql, values).map(drop)
    }
}
