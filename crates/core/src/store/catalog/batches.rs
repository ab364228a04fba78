//! Batches, and the named entries that features keep beside the data.

use std::fmt;

use geostrata_model::{Result, StateId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Row, Tx, VersionId, json, to_json};

/// A batch's number, which the rows that it wrote carry.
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
pub struct BatchId(pub u64);

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How an attempt to load a package ended.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum BatchOutcome {
    /// It is under way.
    #[default]
    Running,
    /// Its rows were committed, though some may have been skipped or rejected.
    Committed,
    /// The package has faults, and nothing was written.
    Rejected,
    /// Something other than the package's check failed, and nothing was written.
    Failed,
    /// It was stopped, or its process died, and nothing was written.
    Cancelled,
}

impl fmt::Display for BatchOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["running", "committed", "rejected", "failed", "cancelled"][*self as usize])
    }
}

/// One file of a package.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BatchFile {
    /// Its name.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its SHA-256, in hexadecimal.
    pub sha256: String,
}

/// The record of one attempt to load a package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    /// Its number.
    pub id: BatchId,
    /// When it began.
    pub started: Timestamp,
    /// Who delivered the package.
    pub submitter: String,
    /// The version that it was loaded into, by its name at the time.
    pub version: String,
    /// That version's id, if there was one of that name. Older records lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version_id: Option<VersionId>,
    /// The commit type.
    pub commit_type: String,
    /// The package's format, if it had one.
    pub format: Option<String>,
    /// The facility that it was loaded for.
    pub facility: Option<String>,
    /// The package's files.
    pub files: Vec<BatchFile>,
    /// What equal packages share, and others do not.
    pub fingerprint: String,
    /// Which arrival in an inbox it came from.
    pub arrival: Option<String>,
    /// How it ended.
    pub outcome: BatchOutcome,
    /// How many of the package's rows were committed.
    pub rows: u64,
    /// The state that it made.
    pub state: Option<StateId>,
    /// The states that took its changes back out.
    pub reverted_by: Vec<StateId>,
    /// Whether it was reverted when later batches had delivered all its rows, which made no state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_superseded: bool,
    /// What has become of its changes, if it made any. That is worked out, and not stored.
    #[serde(skip)]
    pub status: Option<crate::BatchStatus>,
    /// What the loader reported.
    pub report: serde_json::Value,
}

fn read(row: &Row<'_>) -> rusqlite::Result<Batch> {
    json(row, 0)
}

impl Tx<'_> {
    pub fn next_batch_id(&self) -> Result<BatchId> {
        self.value("SELECT coalesce(max(id), 0) + 1 FROM batches", ()).map(BatchId)
    }

    pub fn put_batch(&self, batch: &Batch) -> Result<()> {
        let values = (batch.id.0, &batch.fingerprint, &batch.arrival, to_json(batch)?);
        let sql = "INSERT INTO batches VALUES (?1, ?2, ?3, ?4) \
             ON CONFLICT (id) DO UPDATE SET fingerprint = ?2, arrival = ?3, json = ?4";
        self.run(sql, values).map(drop)
    }

    pub fn batch(&self, id: BatchId) -> Result<Option<Batch>> {
        self.one("SELECT json FROM batches WHERE id = ?", [id.0], read)
    }

    pub fn newest_batches(&self, limit: usize) -> Result<Vec<Batch>> {
        self.all("SELECT json FROM batches ORDER BY id DESC LIMIT ?", [limit], read)
    }

    pub fn batches_with_fingerprint(&self, fingerprint: &str) -> Result<Vec<Batch>> {
        self.all("SELECT json FROM batches WHERE fingerprint = ? ORDER BY id", [fingerprint], read)
    }

    pub fn batches_of_arrival(&self, arrival: &str) -> Result<Vec<Batch>> {
        self.all("SELECT json FROM batches WHERE arrival = ? ORDER BY id", [arrival], read)
    }

    pub fn entry(&self, kind: &str, name: &str) -> Result<Option<String>> {
        self.one("SELECT value FROM entries WHERE kind = ? AND name = ?", (kind, name), |row| {
            row.get(0)
        })
    }

    pub fn entries(&self, kind: &str) -> Result<Vec<(String, String)>> {
        self.all("SELECT name, value FROM entries WHERE kind = ? ORDER BY name", [kind], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })
    }

    pub fn set_entry(&self, kind: &str, name: &str, value: Option<&str>) -> Result<()> {
        match value {
            Some(value) => {
                let sql = "INSERT INTO entries VALUES (?1, ?2, ?3) \
             ON CONFLICT (kind, name) DO UPDATE SET value = ?3";
                self.run(sql, (kind, name, value))
            }
            None => self.run("DELETE FROM entries WHERE kind = ? AND name = ?", (kind, name)),
        }
        .map(drop)
    }
}
