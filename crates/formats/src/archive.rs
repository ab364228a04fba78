//! Reading zip files within limits.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use geostrata_model::convert::quote;
use geostrata_model::{Error, Result};
use zip::ZipArchive;
use zip::result::ZipError;

/// How much a package or a workbook may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The bytes in all of its zips and workbooks together, once unpacked.
    pub unpacked_bytes: u64,
    /// The entries in all of its zips, workbooks and folders together.
    pub entries: usize,
}

/// 4 GiB and 10,000 entries.
impl Default for Limits {
    fn default() -> Self {
        Self { unpacked_bytes: 4 << 30, entries: 10_000 }
    }
}

/// What has been used of the limits.
pub(crate) struct Budget {
    limits: Limits,
    bytes: u64,
    entries: usize,
}

impl Budget {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, bytes: 0, entries: 0 }
    }

    pub(crate) fn spend(&mut self, entries: usize, bytes: u64) -> Result<()> {
        self.entries = self.entries.saturating_add(entries);
        self.bytes = self.bytes.saturating_add(bytes);
        let excess = match self.limits {
            Limits { entries, .. } if self.entries > entries => {
                format!("holds more than {entries} entries")
            }
            Limits { unpacked_bytes, .. } if self.bytes > unpacked_bytes => {
                match unpacked_bytes % (1 << 30) {
                    0 => format!("unpacks to more than {} GiB", unpacked_bytes >> 30),
                    _ => format!("unpacks to more than {unpacked_bytes} bytes"),
                }
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("it {excess}, which is the limit"))
            .with_hint("split it into smaller ones"))
    }
}

/// A file in an archive.
pub(crate) struct Entry {
    index: usize,
    /// A relative path that stays inside the archive's folder.
    pub(crate) path: PathBuf,
    pub(crate) size: u64,
    /// Its size in the archive.
    pub(crate) packed: u64,
}

pub(crate) struct Archive(ZipArchive<BufReader<File>>);

impl Archive {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
        ZipArchive::new(BufReader::with_capacity(1 << 16, file)).map(Self).map_err(damaged)
    }

    /// The files that are wanted. Their sizes are paid for here, before any is unpacked.
    pub(crate) fn entries(
        &mut self,
        budget: &mut Budget,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<Vec<Entry>> {
        budget.spend(self.0.len(), 0)?;
        if self.0.has_duplicate_names() {
            return Err(Error::invalid("two of its entries have the same name")
                .with_hint("make the zip anew, with one copy of each file"));
        }
        let mut entries = Vec::new();
        for index in 0..self.0.len() {
            let entry = self.0.by_index_raw(index).map_err(damaged)?;
            let refuse = |fault: &str, hint: &str| {
                let name = quote(&String::from_utf8_lossy(entry.name_raw()));
                Error::invalid(format!("the entry {name} {fault}")).with_hint(hint)
            };
            let Some(path) = entry.enclosed_name() else {
                return Err(refuse(
                    "points outside the zip",
                    "zip the files again from their own folder",
                ));
            };
            if entry.is_dir() || !is_wanted(&path) {
                continue;
            }
            if entry.is_symlink() {
                return Err(refuse("is a symbolic link", "zip the file itself"));
            }
            if entry.encrypted() {
                return Err(refuse("is encrypted", "zip the files again without a password"));
            }
            budget.spend(0, entry.size())?;
            entries.push(Entry {
                index,
                path,
                size: entry.size(),
                packed: entry.compressed_size(),
            });
        }
        Ok(entries)
    }

    /// Unpacks entries into a folder, each under its own path. Errors call the zip `shown`.
    pub(crate) fn unpack_all(
        &mut self,
        entries: &[Entry],
        folder: &Path,
        shown: &Path,
    ) -> Result<()> {
        for entry in entries {
            let failed = |cause| Error::io("unpack", &shown.join(&entry.path), cause);
            let copy = folder.join(&entry.path);
            std::fs::create_dir_all(copy.parent().unwrap_or(folder)).map_err(failed)?;
            self.unpack(entry, &mut File::create_new(&copy).map_err(failed)?, failed)?;
        }
        Ok(())
    }

    /// Unpacks an entry, and never more of it than was paid for.
    pub(crate) fn unpack(
        &mut self,
        entry: &Entry,
        out: &mut impl Write,
        unwritable: impl Fn(io::Error) -> Error,
    ) -> Result<()> {
        let mut contents = self.0.by_index(entry.index).map_err(damaged)?;
        let (mut buffer, mut left) = (vec![0; entry.size.clamp(1, 1 << 18) as usize], entry.size);
        loop {
            let count = contents.read(&mut buffer).map_err(|cause| damaged(cause.into()))?;
            if count == 0 {
                return Ok(());
            }
            left = left.checked_sub(count as u64).ok_or_else(|| {
                damaged(ZipError::InvalidArchive("an entry is larger than it says".into()))
            })?;
            out.write_all(&buffer[..count]).map_err(&unwritable)?;
        }
    }
}

fn damaged(cause: ZipError) -> Error {
    let error = match cause {
        ZipError::CompressionMethodNotSupported(_) | ZipError::UnsupportedArchive(_) => {
            Error::invalid("it is zipped in a way that Geostrata does not read")
                .with_hint("zip the files again with the usual method, Deflate")
        }
        _ => Error::invalid("it is damaged or cut short, or is not what its extension says")
            .with_hint("copy or save it again"),
    };
    error.because(cause)
}
