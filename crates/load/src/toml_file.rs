//! Settings in TOML.

use std::path::Path;

use geostrata_model::{Error, Position, Result};
use serde::de::DeserializeOwned;

/// Reads a TOML file. An error names the line, and does not quote it.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
    let text = String::from_utf8(bytes).map_err(|cause| {
        Error::invalid("a TOML file has to be UTF-8 text").because(cause).in_file(path)
    })?;
    parse_toml(&text).map_err(|error| error.in_file(path))
}

/// A value as the text of a TOML file.
pub fn toml_text(value: &impl serde::Serialize) -> Result<String> {
    toml::to_string(value)
        .map_err(|cause| Error::invalid("it cannot be written as TOML").because(cause))
}

pub(crate) fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|cause| {
        // The parser's full message quotes the line, which may hold a secret.
        let error = Error::invalid(cause.message().trim());
        match cause.span().and_then(|span| text.get(..span.start)) {
            Some(before) => error.at(Position::Line(before.split('\n').count() as u64)),
            None => error,
        }
    })
}
