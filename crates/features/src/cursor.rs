//! Where a next page goes on.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use geostrata_model::StateId;

/// The place after the last row that was served, in a form that fits in a URL.
pub struct Cursor {
    /// The state that every page reads.
    pub state: StateId,
    /// The last row's stored key.
    pub after: Vec<u8>,
}

impl Cursor {
    /// Reads what a cursor displays as.
    pub fn parse(text: &str) -> Option<Self> {
        let (state, after) = text.split_once('.')?;
        let state = StateId(state.parse::<u64>().ok().filter(|&id| id <= i64::MAX as u64)?);
        Some(Self { state, after: URL_SAFE_NO_PAD.decode(after).ok()? })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.state, URL_SAFE_NO_PAD.encode(&self.after))
    }
}
