//! Page tokens. One grants nothing: its state is looked up like any reference of the caller's.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use geostrata_core::Start;
use geostrata_model::{Error, Result, StateId, TableId, Token};

const AFTER: u8 = 1;
const OFFSET: u8 = 2;

/// Where a read goes on. It is written as a byte for the kind of start, four big-endian numbers
/// and the start.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PageToken {
    pub state: StateId,
    pub token: Token,
    pub table: TableId,
    /// The most rows that are still to come, which ends a partition.
    pub left: u64,
    pub start: Start,
}

pub(crate) fn foreign_token() -> Error {
    Error::invalid("the page token was not given for this resource of this version")
        .with_hint("start again without it")
}

impl PageToken {
    pub fn parse(text: &str) -> Result<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok();
        bytes.and_then(|bytes| Self::decode(&bytes)).ok_or_else(foreign_token)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (kind, mut rest) = bytes.split_first()?;
        let mut number = || {
            let (head, tail) = rest.split_first_chunk()?;
            rest = tail;
            Some(u64::from_be_bytes(*head))
        };
        let (state, token) = (StateId(number()?), Token(number()?));
        let (table, left) = (TableId(number()?), number()?);
        let start = match *kind {
            OFFSET => Start::Offset(number()?),
            AFTER => Start::After(rest.to_vec()),
            _ => return None,
        };
        Some(Self { state, token, table, left, start })
    }

    pub fn text(&self) -> String {
        let (kind, start) = match &self.start {
            Start::Offset(offset) => (OFFSET, &offset.to_be_bytes()[..]),
            Start::After(key) => (AFTER, &key[..]),
        };
        let numbers = [self.state.0, self.token.0, self.table.0, self.left].map(u64::to_be_bytes);
        URL_SAFE_NO_PAD.encode([&[kind], numbers.as_flattened(), start].concat())
    }
}
