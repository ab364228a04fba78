//! Files that travel between machines: which belong together, and how they are put in place.

use std::path::{Path, PathBuf};

use geostrata_model::disk::beside;
use geostrata_model::{Error, Result};

use crate::format::has_extension;
use crate::staging::{Staging, is_a_folder, names_in, require_no_log};
use crate::{Format, already_exists, sidecar};

/// The extensions of the files that describe another of the same name, or hold a part of it.
const PARTS: &[&str] = &[
    "shx", "dbf", "prj", "qpj", "cpg", "xsd", "gfs", "csvt", "dat", "map", "id", "ind", "mid",
    "rsc",
];

/// The other files that are read along with the one at `path`.
pub fn companions(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_file() {
        return Ok(Vec::new());
    }
    let mut all = vec![sidecar::path_of(path), beside(path, "-wal"), beside(path, "-journal")];
    if matches!(Format::of(path), Ok(Format::Shapefile | Format::Gdal)) {
        let folder = path.with_file_name(".");
        let names = names_in(&folder).map_err(|cause| Error::io("read", &folder, cause))?;
        let stem = path.file_stem().unwrap_or_default();
        let is_part = |other: &PathBuf| {
            let is_named_alike = other.file_stem().is_some_and(|it| it.eq_ignore_ascii_case(stem));
            is_named_alike && other != path && has_extension(other, PARTS)
        };
        all.extend(names.into_iter().map(|name| path.with_file_name(name)).filter(is_part));
    }
    all.retain(|other| other.is_file());
    Ok(all)
}

/// Fails if there is a file that could hold one table of those meant for `path`, as
/// `rejected.Sample.csv` does for `rejected.csv`.
pub fn require_no_parts(path: &Path) -> Result<()> {
    let is_part = |other: &PathBuf| {
        let stem = Path::new(other.file_stem().unwrap_or_default());
        other.extension() == path.extension() && stem.file_stem() == path.file_stem()
    };
    let names = names_in(&path.with_file_name(".")).unwrap_or_default();
    let part = names.into_iter().map(|name| path.with_file_name(name)).find(is_part);
    part.map_or(Ok(()), |part| Err(already_exists(&part)))
}

/// A file that another machine writes. It appears, with its companions, once all have arrived.
pub struct Download {
    staging: Staging,
    path: PathBuf,
    overwrite: bool,
}

impl Download {
    /// Fails at once if the file could not be put at `path`.
    pub fn to(path: &Path, overwrite: bool) -> Result<Self> {
        if !overwrite && path.exists() {
            return Err(already_exists(path));
        }
        if path.is_dir() && !path.join("gdb").is_file() {
            return Err(is_a_folder(path));
        }
        require_no_log(path)?;
        let staging = Staging::beside(path).map_err(|cause| Error::io("write", path, cause))?;
        Ok(Self { staging, path: path.to_owned(), overwrite })
    }

    /// Where the files go as they arrive.
    pub fn folder(&self) -> PathBuf {
        self.staging.path().with_file_name("")
    }

    /// Puts them in place, if any came.
    pub fn place(self) -> Result<()> {
        let failed = |cause| Error::io("write", &self.path, cause);
        if names_in(&self.folder()).map_err(failed)?.is_empty() {
            return Ok(());
        }
        require_no_log(&self.path)?;
        let stale = match Format::of(&self.path) {
            Ok(Format::Shapefile) => crate::shapefile::COMPANIONS,
            _ if has_extension(&self.path, &["gml"]) => &["gfs"],
            _ => &[],
        };
        self.staging.place(stale, self.overwrite)
    }
}
