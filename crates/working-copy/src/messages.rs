//! What the file side asks of the database side, and what it is told.
//!
//! | Command | Sends |
//! |---|---|
//! | Checkout | [`Checkout`], then [`Hold`] |
//! | Checkin | [`Describe`], a [`Compare`] for each layer that has lost its triggers, [`Checkin`], then [`Hold`] |
//!
//! Each can be repeated, and the database side remembers nothing between them but receipts and
//! pins. Rows travel beside a message, as [`RowSets`].

use std::time::Duration;

use geostrata_access::{Grant, Session};
use geostrata_core::{Counts, MergeOptions, Outcome, Preview};
use geostrata_formats::Record;
use geostrata_load::returning::{Lacking, Place};
use geostrata_load::{Guard, WhichCopy};
use geostrata_model::{Extent, Field, Hint, Result, Table, TableId, Token};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::position::{Location, Position};
use crate::{Area, RowSets};

/// A request to the database side.
pub trait Message: Serialize + DeserializeOwned + Into<Any> + Send {
    /// What it is answered with.
    type Reply: Serialize + DeserializeOwned + Send;

    /// Carries it out as the session's account.
    fn answer(self, session: &Session, rows: RowSets) -> Result<(Self::Reply, RowSets)>;
}

/// The database side, as the file side reaches it.
pub trait Peer {
    /// Has a message [answered](Message::answer).
    fn send<M: Message>(&self, message: M, rows: RowSets) -> Result<(M::Reply, RowSets)>;

    /// Whether it is a server, whose clients on different computers may use the same path.
    fn is_remote(&self) -> bool;

    /// The time to stamp on the file.
    fn now(&self) -> Timestamp;
}

impl Peer for Session {
    fn send<M: Message>(&self, message: M, rows: RowSets) -> Result<(M::Reply, RowSets)> {
        message.answer(self, rows)
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn now(&self) -> Timestamp {
        Self::now(self)
    }
}

macro_rules! any_of {
    ($($name:ident),*) => {
        /// Any one message, as it travels to a server.
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[expect(missing_docs, reason = "each is named after what it holds")]
        pub enum Any {
            $($name(Box<$name>)),*
        }

        $(impl From<$name> for Any {
            fn from(message: $name) -> Self {
                Self::$name(Box::new(message))
            }
        })*

        impl Any {
            /// [Answers](Message::answer) it, with the reply as JSON.
            pub fn answer(self, session: &Session, rows: RowSets) -> Result<(serde_json::Value, RowSets)> {
                match self {
                    $(Self::$name(message) => {
                        let (reply, rows) = message.answer(session, rows)?;
                        Ok((serde_json::json!(reply), rows))
                    })*
                }
            }
        }
    };
}

any_of!(Checkout, Describe, Compare, Checkin, Hold, Release);

/// Asks for the content of a new file. The reply has the rows of its [`Refresh`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkout {
    pub(crate) version: String,
    pub(crate) tables: Vec<String>,
    pub(crate) extent: Option<Extent>,
    pub(crate) within: Option<Area>,
    pub(crate) condition: Option<String>,
    pub(crate) expires: Option<Duration>,
    pub(crate) location: Location,
}

/// Asks for the definitions of a file's tables, which its cells are read by.
#[derive(Debug, Serialize, Deserialize)]
pub struct Describe {
    pub(crate) position: Position,
    /// The version that the edits go to, if not the file's.
    pub(crate) version: Option<String>,
    /// A reference to take as the base, and whether the file is [stale](Position::is_stale) then.
    pub(crate) base: Option<(String, bool)>,
    pub(crate) guard: Guard,
}

/// The reply to [`Describe`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Described {
    /// The file's, moved to the base that was named.
    pub(crate) position: Position,
    /// For each layer, its table in the base and what becomes of a column that the layer lacks;
    /// none if the account does not see the table.
    pub(crate) tables: Vec<Option<(Table, Lacking)>>,
}

/// A layer as the file has it now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LayerForm {
    /// Its index among the position's layers.
    pub number: usize,
    pub rowid: String,
    pub fields: Vec<Field>,
}

/// Asks which rows of a layer differ from the base. It comes with all of them, each followed by
/// its rowid.
#[derive(Debug, Serialize, Deserialize)]
pub struct Compare {
    pub(crate) position: Position,
    pub(crate) layer: LayerForm,
    pub(crate) guard: Guard,
}

/// The reply to [`Compare`]. It comes with the rowids of the rows that differ, and the keys of
/// those that the layer lacks.
#[derive(Debug, Serialize, Deserialize)]
pub struct Compared {
    /// How many rows the layer should have.
    pub(crate) expected: usize,
}

/// Asks to commit a file's edits.
///
/// It comes with the marks of the journal's events, and then three sets of rows for each layer:
/// the rows that the journal names, the lineage of each, and every key that has been written.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkin {
    pub(crate) position: Position,
    pub(crate) layers: Vec<(LayerForm, Vec<Misfit>)>,
    /// The names of the file's other tables, which a new layer cannot have.
    pub(crate) other_tables: Vec<String>,
    /// The file's name as the user gave it.
    pub(crate) file: String,
    pub(crate) location: Location,
    pub(crate) place: Place,
    pub(crate) version: Option<String>,
    pub(crate) message: String,
    pub(crate) merge: MergeOptions,
    pub(crate) guard: Guard,
    pub(crate) copy: Option<WhichCopy>,
    pub(crate) repeats_edits: bool,
    pub(crate) preview: Preview,
}

/// A cell that does not fit its column, and is sent as null.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Misfit {
    pub row: Option<u64>,
    pub column: Option<String>,
    pub message: String,
    pub hint: Option<Hint>,
}

/// The reply to [`Checkin`]. It comes with the rows of its [`Refresh`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Taken {
    pub(crate) version: String,
    pub(crate) outcome: Outcome,
    pub(crate) notices: Vec<String>,
    pub(crate) seen: Option<String>,
    /// None if the file stays as it is.
    pub(crate) refresh: Option<Refresh>,
}

/// What makes a file show a state.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refresh {
    pub(crate) version: String,
    /// The file's position afterwards, still without its layers.
    pub(crate) position: Position,
    pub(crate) steps: Vec<Step>,
    pub(crate) notices: Vec<String>,
}

/// What a refresh does to one layer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Step {
    /// Drops it. If its table is still there, a later step loads that.
    Drop { layer: String, is_reloaded: bool },
    /// Writes it from one set of rows.
    Load { table: Shown, definition: Definition },
    /// Changes it in place, from three sets: the keys to delete, the rows that the file has edited
    /// and that are the same in both states, and the rows that differ between them.
    Update {
        table: Shown,
        number: usize,
        /// The file's column for each of the table's.
        sources: Vec<Option<String>>,
        counts: Counts,
    },
}

/// A table as the file is to have it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Shown {
    pub id: TableId,
    pub record: Record,
    pub grants: Vec<Grant>,
    /// Its highest surrogate key, in the file or not.
    pub highest_key: Option<i64>,
}

/// What became of a layer, if more than its rows changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Definition {
    /// It is new.
    Created,
    /// Its columns have changed.
    Altered,
    /// It has been written again.
    Reloaded,
    /// It is gone.
    Dropped,
}

impl Definition {
    /// The word for it.
    pub fn name(self) -> &'static str {
        ["created", "altered", "reloaded", "dropped"][self as usize]
    }
}

/// Says that the file shows a position, so that its pin moves there and its spent receipts go. The
/// reply is the pin's name, if the account gets one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hold {
    pub(crate) position: Position,
}

/// Says that a file is gone from a location, so that the account's pin for it goes, if it has one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Release {
    pub(crate) location: Location,
    pub(crate) export: Option<Token>,
}
