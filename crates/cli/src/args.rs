//! The options that only the command line has, beside those of the operations.

use std::convert::Infallible;
use std::ffi::OsString;

use geostrata_model::{Error, Result};
use geostrata_ops::options::Selected;

/// No real argument can hold it.
const SHIELD: &str = "\0";

/// Marks values of a selection's `--key` such as `-1,2`, which the parser would take for options.
pub fn shield_negative_keys(words: &[OsString]) -> impl Iterator<Item = OsString> {
    words.iter().scan(false, |in_keys, word| {
        match word.to_str().and_then(|word| word.strip_prefix('-')) {
            Some(rest) if *in_keys && rest.starts_with(|c: char| c.is_ascii_digit()) => {
                return Some(format!("{SHIELD}-{rest}").into());
            }
            Some(rest) => *in_keys = rest == "-key",
            None => {}
        }
        Some(word.clone())
    })
}

fn unshielded(text: &str) -> Result<String, Infallible> {
    Ok(text.trim_start_matches(SHIELD).to_owned())
}

/// A part of a version.
#[derive(clap::Args, Debug)]
pub struct Selection {
    /// Only this table; may be repeated
    #[arg(long, value_name = "T")]
    table: Vec<String>,
    /// Only the rows with these keys
    #[arg(long, value_name = "K", num_args = 1.., requires = "table", value_parser = unshielded)]
    key: Vec<String>,
}

impl Selection {
    pub fn selected(self) -> Result<Option<Vec<Selected>>> {
        if self.table.len() > 1 && !self.key.is_empty() {
            return Err(
                Error::invalid("--key goes with one --table").with_hint("take one table at a time")
            );
        }
        let keys = Some(self.key).filter(|keys| !keys.is_empty());
        let tables = self.table.into_iter().map(|table| Selected { table, keys: keys.clone() });
        Ok(Some(Vec::from_iter(tables)).filter(|all| !all.is_empty()))
    }
}
