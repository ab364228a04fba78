//! Text that a spreadsheet would run as a formula, on opening a CSV file.

use std::borrow::Cow;
use std::str::FromStr;

use geostrata_model::convert::quote;
use geostrata_model::{Error, Result, hint};
use serde::{Deserialize, Serialize};

/// What becomes of text that a spreadsheet would run as a formula, in a CSV or TSV file.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Formulas {
    /// The file is not written.
    #[default]
    Refuse,
    /// It is written as it is, for a program that runs nothing.
    Keep,
    /// It gets an apostrophe in front, which makes it text.
    Text,
}

impl FromStr for Formulas {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "keep" => Ok(Self::Keep),
            "text" => Ok(Self::Text),
            _ => Err(Error::invalid(format!("{text:?} is neither keep nor text"))),
        }
    }
}

/// Whether a spreadsheet would run a cell. A number with a sign is a number to it, and signs
/// alone are text.
fn is_formula(cell: &str) -> bool {
    match cell.as_bytes().first() {
        Some(b'=' | b'@') => cell.len() > 1,
        Some(b'+' | b'-') => {
            let is_number = cell.replace(',', ".").parse::<f64>().is_ok();
            !is_number && cell.contains(char::is_alphanumeric)
        }
        _ => false,
    }
}

impl Formulas {
    /// A text as it is to be written.
    ///
    /// Where the comma is the decimal mark, Excel splits a file at semicolons and line ends,
    /// whatever our quotes enclose. So what follows one of those can start a cell too.
    #[inline]
    pub(super) fn guard(self, text: &str) -> Result<Cow<'_, str>> {
        let has_sign = || text.bytes().any(|byte| matches!(byte, b'=' | b'+' | b'-' | b'@'));
        if self == Self::Keep || !has_sign() {
            return Ok(text.into());
        }
        let runs = |(index, piece): &(usize, &str)| {
            let cell =
                piece.trim_start_matches(|c: char| c.is_whitespace() || *index > 0 && c == '"');
            is_formula(cell.trim_end_matches([';', '\n']))
        };
        let pieces = || text.split_inclusive([';', '\n']).enumerate();
        if !pieces().any(|piece| runs(&piece)) {
            return Ok(text.into());
        }
        if self == Self::Refuse {
            return Err(Error::refused(format!(
                "a spreadsheet would run {} as a formula",
                quote(text)
            ))
            .with_hint(hint!(
                "add " {formulas = "text"} " to put an apostrophe before it, or "
                {formulas = "keep"} " if no spreadsheet will open the file; or write .xlsx"
            )));
        }
        Ok(pieces()
            .map(|piece| format!("{}{}", if runs(&piece) { "'" } else { "" }, piece.1))
            .collect())
    }
}
