//! The segment files of a shared database, in a bucket or a shared folder.

use std::ops::Range;
use std::sync::Arc;

use geostrata_core::backend::Bucket;
use geostrata_model::{Error, ErrorKind, Result, hint};

use crate::location::{self, Access, Files};

/// The file that a database's folder is begun with.
const MARK: &str = "README.txt";

struct Segments(Arc<dyn Files>);

pub(crate) fn open(address: &str) -> Result<Arc<dyn Bucket>> {
    Ok(Arc::new(Segments(location::open(address, Access::Signed)?)))
}

impl Segments {
    /// Fails if the address leads this machine somewhere else than the others: to an empty mount
    /// point, or to another store. What it wrote there would be lost to them.
    fn require_mark(&self) -> Result<()> {
        if self.0.size(MARK).map_err(|error| self.failed(error))?.is_some() {
            return Ok(());
        }
        let hint = match self.0.is_remote() {
            true => "check AWS_ENDPOINT_URL, and that the bucket exists",
            false => "check that the folder is mounted on this machine",
        };
        let error = Error::not_found(format!("the database's {MARK} is not there"))
            .in_file(self.0.address().as_ref())
            .with_hint(format!("{hint}; if only that file was deleted, put an empty one back"));
        Err(self.failed(error))
    }

    /// A refusal too is nothing that the caller's request could mend.
    fn failed(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Damaged {
            return error;
        }
        let service = if self.0.is_remote() { "the S3 bucket" } else { "the shared folder" };
        let outer =
            Error::new(ErrorKind::Unavailable, format!("{service} of the segments cannot be used"));
        outer.with_hint(error.hint().unwrap_or("try again")).because(error)
    }
}

impl Bucket for Segments {
    fn address(&self) -> &str {
        self.0.address()
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        if name != MARK {
            self.require_mark()?;
        }
        self.0.put_from(name, &mut &*bytes, bytes.len() as u64).map_err(|error| self.failed(error))
    }

    fn get(&self, name: &str, size: u64, ranges: &[Range<u64>]) -> Result<Option<Vec<Vec<u8>>>> {
        match self.0.fetch(name, size, ranges) {
            Ok(parts) => Ok(Some(parts.into_iter().map(Into::into).collect())),
            Err(error) if error.kind() != ErrorKind::Damaged => Err(self.failed(error)),
            Err(error) => match self.0.size(name).map_err(|error| self.failed(error))? {
                Some(_) => {
                    Err(error.with_hint(hint!("run " {strata check} ", and restore from a backup")))
                }
                None => self.require_mark().map(|()| None),
            },
        }
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        self.require_mark()?;
        self.0.delete(names).map_err(|error| self.failed(error))
    }
}
