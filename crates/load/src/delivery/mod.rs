//! Loading a package under a commit type: check, create, commit.

mod commit_type;
mod options;
mod report;

use std::path::PathBuf;

use geostrata_core::Database;
use geostrata_model::Result;

pub use self::commit_type::CommitType;
pub use self::options::{LoadOptions, Loaded};
pub use self::report::{Check, Fault, LoadReport, Overwritten, RECORDED_FAULTS, TableLoad};
use crate::Progress;

/// Checks a package, and commits its rows to their tables as one state.
///
/// Every attempt but a dry run leaves a batch, and is `Ok` however it ended: see
/// [`Loaded::failure`]. An error means that not even the batch could be recorded.
pub fn load(
    _db: &Database,
    _paths: &[PathBuf],
    _options: &LoadOptions,
    _progress: &dyn Progress,
) -> Result<Loaded> {
    todo!()
}
