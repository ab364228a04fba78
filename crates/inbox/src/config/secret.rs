//! Text that is never shown.

use std::path::Path;
use std::{env, fmt, fs};

use geostrata_model::{Error, Result};
use serde::Deserialize;

/// A password, a signing key, or a URL that may hold either.
#[derive(Clone, Deserialize)]
pub(crate) struct Secret(String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

impl Secret {
    /// Reads the secret that the settings `{setting}_env` and `{setting}_file` point to.
    pub fn fetch(
        setting: &str,
        variable: Option<&str>,
        file: Option<&Path>,
        base: &Path,
    ) -> Result<Option<Self>> {
        let text = match (variable, file.map(|file| base.join(file))) {
            (None, None) => return Ok(None),
            // The name is not repeated, in case the secret itself was written there.
            (Some(variable), None) => env::var(variable).map_err(|_| {
                Error::not_found(format!("the variable that {setting}_env names is not set"))
            })?,
            (None, Some(file)) => fs::read_to_string(&file)
                .map_err(|cause| Error::io("read", &file, cause))?
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
            (Some(_), Some(_)) => {
                return Err(Error::invalid(format!(
                    "give {setting}_env or {setting}_file, not both"
                )));
            }
        };
        if text.is_empty() {
            return Err(Error::invalid(format!("the {setting} is empty")));
        }
        Ok(Some(Self(text)))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}
