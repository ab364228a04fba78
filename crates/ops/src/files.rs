//! The files that requests name.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// A file or folder on the user's machine. An operation finds it through its
/// [`Caller`](crate::Caller), so that a request cannot name one of a server's.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, description = "")]
pub struct FileName(
    #[serde(deserialize_with = "text_or_bytes")]
    #[schemars(with = "PathBuf")]
    PathBuf,
);

/// A name that is not UTF-8 comes as serde writes an `OsString`.
fn text_or_bytes<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a file's name")]
    enum Name {
        Text(PathBuf),
        Bytes(OsString),
    }
    Ok(match Name::deserialize(from)? {
        Name::Text(path) => path,
        Name::Bytes(bytes) => bytes.into(),
    })
}

/// Some requests take a URL in place of a file, and that may hold a password.
impl fmt::Debug for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.to_string().contains("://") { f.write_str("URL") } else { self.0.fmt(f) }
    }
}

impl FileName {
    pub(crate) fn on_this_machine(&self) -> &Path {
        &self.0
    }
}

impl From<OsString> for FileName {
    fn from(path: OsString) -> Self {
        Self(path.into())
    }
}

impl From<PathBuf> for FileName {
    fn from(path: PathBuf) -> Self {
        Self(path)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

/// The files of one request.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// Those that it reads.
    pub inputs: Vec<FileName>,
    /// Those that it may write.
    pub outputs: Vec<FileName>,
    /// Whether outputs that exist are replaced.
    pub overwrite: bool,
}

impl Files {
    /// Only inputs.
    pub fn reading<'a>(inputs: impl IntoIterator<Item = &'a FileName>) -> Self {
        Self { inputs: inputs.into_iter().cloned().collect(), ..Self::default() }
    }

    /// Only outputs.
    pub fn writing<'a>(outputs: impl IntoIterator<Item = &'a FileName>, overwrite: bool) -> Self {
        Self { outputs: outputs.into_iter().cloned().collect(), overwrite, ..Self::default() }
    }
}
