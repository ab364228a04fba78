//! Compress, check, backup, and the report on health.

use geostrata_core::{Checked, Compressed, Health, parse_moment};
use geostrata_model::{Result, StateId};
use geostrata_remote::Place;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Caller, FileName, Operation};

/// Fold changes into base storage; no version can block it
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Compress {
    /// Also forget, for good, the history before this moment that no version, marker or pin
    /// needs. A date means the end of that day in UTC
    #[arg(long, value_name = "MOMENT")]
    pub prune_before: Option<String>,
}

impl Operation for Compress {
    type Report = Compressed;
    const NAME: &str = "compress";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let db = caller.session.admin()?;
        db.compress(self.prune_before.as_deref().map(parse_moment).transpose()?)
    }
}

/// Verify every checksum, invariant and constraint
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Check {}

/// What a check found.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// Whether nothing is damaged.
    pub ok: bool,
    /// What was checked, and the problems.
    #[serde(flatten)]
    pub checked: Checked,
}

// It does not count as a read, since it may take longer than a server allows those.
impl Operation for Check {
    type Report = Verdict;
    const NAME: &str = "check";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let checked = caller.session.admin()?.check()?;
        Ok(Verdict { ok: checked.problems.is_empty(), checked })
    }
}

/// Report on storage and followers
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetHealth {}

impl Operation for GetHealth {
    type Report = Health;
    const NAME: &str = "getHealth";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        caller.session.admin()?.health()
    }
}

/// Copy the database with all its history, while others carry on
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    /// A new or empty folder, or a postgresql:// URL
    #[arg(value_name = "DEST")]
    pub to: FileName,
    /// With a URL, where the copy's segments go: s3://BUCKET/PATH, or a shared folder
    #[arg(long, value_name = "URL")]
    pub segments: Option<String>,
}

/// A copy of the database.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BackedUp {
    /// Its address.
    pub backup: String,
    /// The newest state that it has.
    pub newest_state: StateId,
    /// How many segments it has.
    pub segments: usize,
    /// Their size.
    pub bytes: u64,
}

impl Operation for Backup {
    type Report = BackedUp;
    const NAME: &str = "backup";
    const LOCAL_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let db = caller.own_database()?;
        let place = Place::parse(self.to.on_this_machine())?;
        let copy = place.receive(db, self.segments.as_deref())?;
        Ok(BackedUp {
            backup: place.name(),
            newest_state: copy.newest,
            segments: copy.segments,
            bytes: copy.bytes,
        })
    }
}
