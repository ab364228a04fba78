//! Trying a package under every commit type that it may have.

use std::path::PathBuf;

use geostrata_core::Database;
use geostrata_model::Result;

use super::{CommitType, LoadOptions, Loaded, load};
use crate::{PackageFormat, Progress};

/// What loading a package would do.
#[derive(Debug)]
pub struct Previews {
    /// The commit type of a load that names none.
    pub default: CommitType,
    /// A dry run for each allowed commit type, with what the package's format calls the type.
    pub runs: Vec<(String, Loaded)>,
}

/// Makes a dry run of a load for each commit type that the package's format allows.
pub fn preview(
    db: &Database,
    paths: &[PathBuf],
    options: &LoadOptions,
    progress: &dyn Progress,
) -> Result<Previews> {
    let run = |commit_type| {
        load(db, paths, &LoadOptions { commit_type, dry_run: true, ..options.clone() }, progress)
    };
    let first = run(None)?;
    let format = first.batch.format.as_ref().map(|name| PackageFormat::find(db, name));
    let format = format.transpose()?;
    let default = format.as_ref().and_then(|format| format.commit.default);
    let default = default.map_or_else(|| CommitType::database_default(db), Ok)?;
    let allowed = |ty: &CommitType| {
        format.as_ref().map_or(*ty != CommitType::FormatSpecific, |format| format.allows(*ty))
    };
    let (mut first, mut runs) = (Some(first), Vec::new());
    for ty in CommitType::ALL.into_iter().filter(allowed) {
        let mut loaded = first.take_if(|_| ty == default).map_or_else(|| run(Some(ty)), Ok)?;
        // A package that cannot be opened never gets as far as having a type.
        loaded.batch.commit_type = ty.name().to_owned();
        let label = format.as_ref().map_or(ty.name(), |format| format.display_name(ty));
        runs.push((label.to_owned(), loaded));
    }
    Ok(Previews { default, runs })
}
