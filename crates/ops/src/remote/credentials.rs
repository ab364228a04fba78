//! The account with which a server is used, and where logins are kept.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use geostrata_model::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::operation::json_text;

/// An account's key and secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    /// The public half.
    pub key: String,
    /// The half that is never shown.
    pub secret: String,
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Credentials {
    /// Those in `STRATA_KEY` and `STRATA_SECRET`, if they are set.
    pub fn from_environment() -> Result<Option<Self>> {
        match (variable("STRATA_KEY"), variable("STRATA_SECRET")) {
            (Some(key), Some(secret)) => Ok(Some(Self { key, secret })),
            (None, None) => Ok(None),
            _ => Err(Error::invalid("only one of STRATA_KEY and STRATA_SECRET is set")
                .with_hint("set both, or neither to use a stored login")),
        }
    }
}

/// The user's stored credentials by server, in a file that only they can read.
pub struct Logins {
    path: PathBuf,
    by_address: BTreeMap<String, Credentials>,
}

impl Logins {
    /// Reads `geostrata/logins.json` in `XDG_CONFIG_HOME`, or else in `~/.config`.
    pub fn load() -> Result<Self> {
        let usual = || Some(std::env::home_dir()?.join(".config"));
        let folder = variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(usual);
        let none =
            || Error::invalid("there is no folder for logins").with_hint("set XDG_CONFIG_HOME");
        let path = folder.ok_or_else(none)?.join("geostrata").join("logins.json");
        let by_address = match std::fs::read(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => BTreeMap::new(),
            Err(cause) => return Err(Error::io("read", &path, cause)),
            // The parser's own words could quote a secret.
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| {
                Error::invalid("it is damaged")
                    .in_file(&path)
                    .with_hint("delete it, and log in again")
            })?,
        };
        Ok(Self { path, by_address })
    }

    pub(super) fn of(&self, address: &str) -> Option<Credentials> {
        self.by_address.get(address).cloned()
    }

    /// Stores or forgets the credentials for a server, and says whether there were some before.
    pub fn set(mut self, address: &str, credentials: Option<Credentials>) -> Result<bool> {
        let before = match credentials {
            Some(credentials) => self.by_address.insert(address.to_owned(), credentials),
            None => self.by_address.remove(address),
        };
        let json = json_text(&self.by_address)?;
        let folder = self.path.with_file_name("");
        let write = || {
            std::fs::create_dir_all(&folder)?;
            // A temporary file is readable by its owner alone from the start.
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(json.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&self.path).map_err(|refusal| refusal.error)
        };
        write().map_err(|cause| Error::io("write", &self.path, cause))?;
        Ok(before.is_some())
    }
}
