//! What a replica stores about itself.

use geostrata_core::{Database, Snapshot};
use geostrata_model::{Error, ErrorKind, Result, StateId, Token, hint};
use serde::{Deserialize, Serialize};

use crate::Layout;
use crate::settings::Settings;

/// Format 2 adds a condition, which a reader of format 1 would pass over.
const FORMAT: u32 = 2;

/// A replica's position, its settings, and the tables that syncs have created in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u32,
    pub database: Token,
    pub state: StateId,
    pub token: Token,
    pub settings: Settings,
    pub tables: Vec<Layout>,
}

impl Record {
    pub fn new(database: Token, at: &Snapshot, settings: Settings, tables: Vec<Layout>) -> Self {
        let format = if settings.has_condition() { FORMAT } else { 1 };
        Self { format, database, state: at.id(), token: at.token(), settings, tables }
    }

    pub fn parse(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let unreadable = |cause| {
            Error::new(ErrorKind::Damaged, "the replica's record of its position cannot be read")
                .because(cause)
                .with_hint(hint!("add " {overwrite = true} " to copy everything again"))
        };
        if serde_json::from_str::<Head>(json).map_err(unreadable)?.format > FORMAT {
            return Err(Error::refused("the replica was written by a newer release of Geostrata")
                .with_hint(hint!(
                    "upgrade, or add " {overwrite = true} " to copy everything again"
                )));
        }
        serde_json::from_str(json).map_err(unreadable)
    }

    /// Like [`parse`](Self::parse), but the replica must be one of `db`.
    pub fn of(db: &Database, json: &str) -> Result<Self> {
        let record = Self::parse(json)?;
        if record.database != db.token()? {
            return Err(Error::refused("the target is a replica of another database").with_hint(
                hint!(
                    "choose another target, or add " {overwrite = true} " to take this one over"
                ),
            ));
        }
        Ok(record)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record has only string keys")
    }

    /// The state that the replica shows.
    pub fn position(&self, db: &Database) -> Result<Snapshot> {
        let state = self.state;
        db.follower_position(state, self.token).map_err(|error| match error.kind() {
            ErrorKind::Refused => Error::refused(format!(
                "the replica is at a state {state} that this database does not have, \
                 as when an older backup has been restored"
            ))
            .with_hint(hint!(
                "save any newer rows from the replica; " {repair = true}
                " then makes it equal again"
            )),
            ErrorKind::Pruned => Error::new(
                ErrorKind::Pruned,
                format!("the replica is at state {state}, which has been pruned"),
            )
            .with_hint(hint!(
                "add " {repair = true} ", which compares the rows and needs no history"
            )),
            _ => error,
        })
    }
}
