//! What a working copy stores about itself, and the pin that keeps its base.

use std::path::Path;

use geostrata_core::{Database, Keeps, Snapshot, Version, VersionId};
use geostrata_formats::Editor;
use geostrata_model::{Error, ErrorKind, Extent, Result, StateId, TableId, Token};
use serde::{Deserialize, Serialize};

use super::CheckoutOptions;
use crate::file::{load_note, real_path, store_note};

const TABLE: &str = "gpkgext_geostrata_checkout";
const FORMAT: u32 = 1;

const NAME_A_BASE: &str = "name the state that the file's edits were made over with --base, \
    such as --base default; all that differs from it then counts as an edit";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    format: u32,
    database: Token,
    version: u64,
    pub state: StateId,
    token: Token,
    pub extent: Option<Extent>,
    /// What the records of its layers call the file, as they would an export. Format 1 has none.
    #[serde(default)]
    pub export: Option<Token>,
    /// Whether tables that the version gains are added.
    pub all_tables: bool,
    /// Where the file was when it was last written.
    pub path: String,
    /// The journal knows each by its index here.
    pub layers: Vec<Tracked>,
    /// The kind and name of receipts that the file has no more need of.
    pub spent: Vec<(String, String)>,
}

/// A table of the file whose edits are recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub name: String,
    pub table: TableId,
    /// Its `CREATE TABLE`, when its triggers were made. A change to that fires none of them.
    pub definition: String,
}

impl Position {
    pub fn new(
        db: &Database,
        version: &Version,
        at: &Snapshot,
        options: &CheckoutOptions,
        path: &Path,
    ) -> Result<Self> {
        Ok(Self {
            format: FORMAT,
            database: db.token()?,
            version: version.id.0,
            state: at.id(),
            token: at.token(),
            extent: options.extent,
            export: Some(at.export_token()),
            all_tables: options.tables.is_empty(),
            path: real_path(path).display().to_string(),
            layers: Vec::new(),
            spent: Vec::new(),
        })
    }

    pub fn load(editor: &Editor) -> Result<Self> {
        let json = load_note(editor, TABLE)?.ok_or_else(|| {
            Error::invalid("the file is not a working copy")
                .with_hint("`strata checkout` makes one; `strata import` takes in any other file")
        })?;
        let position: Self = serde_json::from_str(&json).map_err(|cause| {
            Error::invalid("the working copy's record of its state cannot be read")
                .because(cause)
                .with_hint("take its edits in with `strata import`, and check out again")
        })?;
        if position.format > FORMAT {
            return Err(Error::refused("the file was written by a newer release of Geostrata")
                .with_hint("upgrade to check it in"));
        }
        Ok(position)
    }

    pub fn store(&self, editor: &Editor) -> Result<()> {
        let json = serde_json::to_string(self).expect("a position has only string keys");
        store_note(editor, TABLE, &json)
    }

    /// The state that the file shows where it has not been edited.
    pub fn base(&self, db: &Database) -> Result<Snapshot> {
        if self.database != db.token()? {
            return Err(Error::refused("the file was checked out of another database")
                .with_hint(format!("name that one with --db; or {NAME_A_BASE}")));
        }
        db.follower_position(self.state, self.token).map_err(|error| {
            let message = match error.kind() {
                ErrorKind::Refused => {
                    "which this database does not have, as when a backup is restored"
                }
                ErrorKind::Pruned => "which has been pruned",
                _ => return error,
            };
            Error::new(error.kind(), format!("the file is at state {}, {message}", self.state))
                .with_hint(NAME_A_BASE)
        })
    }

    /// The version that the file's edits go to.
    pub fn version(&self, db: &Database) -> Result<Version> {
        let version = db.version_by_id(VersionId(self.version))?;
        if version.deleted {
            let message = format!("the file's version, {}, has been deleted", version.name);
            return Err(Error::not_found(message)
                .with_hint("name another version for its edits with --version"));
        }
        Ok(version)
    }

    /// Records that the file follows `version`, and shows `at`.
    pub fn move_to(&mut self, db: &Database, version: &Version, at: &Snapshot) -> Result<()> {
        (self.database, self.version) = (db.token()?, version.id.0);
        (self.state, self.token) = (at.id(), at.token());
        Ok(())
    }
}

/// By path, so that each copy of a file has its own.
pub(super) fn pin_name(path: &str) -> String {
    format!("checkout:{path}")
}

/// Puts a pin on a state, unless it is there.
pub(super) fn hold(db: &Database, name: &str, state: StateId, keeps: Keeps) -> Result<()> {
    if db
        .pins()?
        .iter()
        .any(|pin| (pin.name.as_str(), pin.state, pin.keeps) == (name, state, keeps))
    {
        return Ok(());
    }
    db.pin(name, "working copy", state, keeps).map(drop)
}
