//! What a laboratory sends, as named parts: any mix of zips, folders, workbooks and loose files.
//!
//! ```
//! use geostrata_formats::package::{Limits, Package};
//!
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("Sample.txt"), "\"MW-01\",\"0.010\"\n\n\"MW-02\"\n")?;
//! let package = Package::open(&[folder.path()], Limits::default())?;
//! let part = &package.parts()[0];
//! assert_eq!(part.name(), "Sample");
//!
//! let rows = part.raw(2, &Default::default())?;
//! let batch = rows.read(0).next().expect("a batch")?;
//! assert_eq!(batch.row(0), ["MW-01", "0.010"]);
//! assert_eq!((batch.numbers[1], batch.widths[1]), (3, 1));
//! assert_eq!(package.files()?[0].name, "Sample.txt");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod gather;
mod hash;
mod part;
mod raw;
mod renamed;

use std::path::{Path, PathBuf};

use geostrata_model::{Error, Result};
use tempfile::TempDir;

pub use crate::archive::Limits;
pub use crate::text::names_totals;
use crate::{ReadOptions, Stamp};
pub use gather::is_passed_over;
use hash::Hashes;
pub use part::Part;
pub use raw::{RawBatch, RawBatches, RawRows};
pub(crate) use renamed::Renamed;

/// A file of a package that holds tables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackageFile {
    /// Its path inside the zip or folder, with `/` between folders; or a loose file's name.
    pub name: String,
    /// Its size in bytes, unpacked from any zip.
    pub size: u64,
    /// The SHA-256 of those bytes, in lower-case hexadecimal.
    pub sha256: String,
}

impl PackageFile {
    /// Measures and hashes one file as it is, such as a zip that cannot be opened.
    pub fn of(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let found = gather::Found { path: path.to_owned(), shown: path.to_owned(), name };
        hash::hash(&found, &false.into()).map_err(|cause| Error::io("read", path, cause))
    }
}

/// An open package. What was unpacked is removed when it is dropped.
pub struct Package {
    // Those that hold files open come first, so that they are dropped before the folder.
    hashes: Hashes,
    parts: Vec<Part>,
    hidden: Vec<Part>,
    unread: Vec<PathBuf>,
    stamps: Vec<Stamp>,
    _unpacked: Option<TempDir>,
}

impl Package {
    /// Unpacks the zips among `paths`, finds the parts and starts to hash the files.
    ///
    /// It is an error if there is no part, or if two have one name, whatever the case.
    pub fn open(paths: &[impl AsRef<Path>], limits: Limits) -> Result<Self> {
        Self::open_with(paths, limits, &ReadOptions::default())
    }

    /// Like [`open`](Self::open), with the options that its parts will be read with. GDAL needs
    /// them already to list a file's layers.
    pub fn open_with(
        paths: &[impl AsRef<Path>],
        limits: Limits,
        options: &ReadOptions,
    ) -> Result<Self> {
        let found = gather::gather(paths.iter().map(AsRef::as_ref), limits, options)?;
        let stamps = found.files.iter().map(|file| Stamp::of(&file.path)).collect();
        let hashes = Hashes::start(found.files);
        Ok(Self {
            hashes,
            parts: found.parts,
            hidden: found.hidden,
            unread: found.unread,
            stamps,
            _unpacked: found.unpacked,
        })
    }

    /// Fails if one of its files has been written to since it was opened.
    pub fn require_unchanged(&self) -> Result<()> {
        self.stamps.iter().try_for_each(Stamp::require_unchanged)
    }

    /// Its tables: a text file, a worksheet or a layer each.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The hidden sheets of its workbooks, which are no parts.
    pub fn hidden(&self) -> &[Part] {
        &self.hidden
    }

    /// The files that the parts come from. This waits for the hashes, so ask after reading.
    pub fn files(&self) -> Result<&[PackageFile]> {
        self.hashes.wait()
    }

    /// A SHA-256, in hexadecimal, that packages share when their files have the same contents,
    /// however those are named, ordered or zipped. Like [`files`](Self::files), it waits.
    pub fn fingerprint(&self) -> Result<String> {
        self.files().map(hash::fingerprint)
    }

    /// What may hold data but is no part: files of other formats, and hidden sheets as
    /// `book.xlsx/Sheet`. The user should be told of them.
    pub fn unread(&self) -> &[PathBuf] {
        &self.unread
    }
}
