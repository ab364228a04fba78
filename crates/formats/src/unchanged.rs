//! Noticing that a file has been written to while it was being read.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use geostrata_model::{Error, Result};

/// The size of a file and the time of its last change, from before it was read.
pub struct Stamp {
    path: PathBuf,
    before: Option<(u64, SystemTime)>,
}

fn measure(path: &Path) -> Option<(u64, SystemTime)> {
    let about = path.metadata().ok().filter(|about| about.is_file())?;
    Some((about.len(), about.modified().ok()?))
}

impl Stamp {
    /// Measures a file. What is no regular file always counts as unchanged.
    pub fn of(path: &Path) -> Self {
        Self { path: path.to_owned(), before: measure(path) }
    }

    /// Fails if the file has changed since, as the rows may then be of two versions of it.
    pub fn require_unchanged(&self) -> Result<()> {
        match self.before.zip(measure(&self.path)) {
            Some((before, now)) if before != now => {
                Err(Error::refused("the file changed while it was being read")
                    .in_file(&self.path)
                    .with_hint("try again once it has been written completely"))
            }
            _ => Ok(()),
        }
    }
}
