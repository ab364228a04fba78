//! What a load is asked to do, and what it gives back.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use geostrata_core::{Batch, Side};
use geostrata_formats::{DateOrder, Framing, Loss};
use geostrata_model::{Crs, Error};

use super::{CommitType, LoadReport};
use crate::{Constraints, Destination, WhichCopy};

/// How to load a package.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The commit type, if not the format's default or else the database's.
    pub commit_type: Option<CommitType>,
    /// The table that plain files load into, if not the one of their name.
    pub table: Option<String>,
    /// The package's format, if it is not to be recognized.
    pub format: Option<String>,
    /// The facility, if not the one in the package's name or else the format's default.
    pub facility: Option<String>,
    /// The version to write to, if not `default`.
    pub version: Option<String>,
    /// Whether to stop short of the commit, and leave no batch.
    pub dry_run: bool,
    /// Who delivered the package, if not the author of the database's states.
    pub submitter: Option<String>,
    /// Which arrival in an inbox it is.
    pub arrival: Option<String>,
    /// Once this is set, the load stops soon with nothing written, unless it has committed.
    pub cancel: Arc<AtomicBool>,
    /// The key of a table that a plain file creates.
    pub key: Option<Vec<String>>,
    /// Whether such a table gets the constraints that the file declares.
    pub constraints: Constraints,
    /// What a plain file's coordinates are in, where it does not say.
    pub crs: Option<Crs>,
    /// The two columns of a plain text file that make a point.
    pub xy: Option<(String, String)>,
    /// How dates like `03/04/2020` are meant, in columns that have no pattern.
    pub date_order: Option<DateOrder>,
    /// The encoding, and where the table stands in a text file or sheet.
    pub framing: Framing,
    /// Whether values that Geostrata cannot hold may be changed to fit.
    pub loss: Loss,
    /// The side to keep where the edits in an export conflict with later work.
    pub favor: Option<Side>,
    /// Which copy of an export the file is, where that is not clear.
    pub copy: Option<WhichCopy>,
    /// Whether a key that differs from a stored one only in its spelling is another row's.
    pub exact_keys: bool,
    /// The state's message, if not the package's name.
    pub message: Option<String>,
    /// Where to write the check errors, if there are any.
    pub errors_to: Option<Destination>,
    /// Where to write the rejected rows, if there are any.
    pub rejected_to: Option<Destination>,
}

/// How an attempt to load a package ended.
#[derive(Debug)]
pub struct Loaded {
    /// Its record. After a dry run it is what the record would be, and is not stored.
    pub batch: Batch,
    /// What it found and did, with more check errors than the record has room for.
    pub report: LoadReport,
    /// Why nothing was committed. There is one unless the batch's outcome is `Committed`.
    pub failure: Option<Error>,
    /// After a dry run on a [previewing](geostrata_core::Database::previewing) database, its token.
    pub seen: Option<String>,
}
