//! How far a reader of the feed has come.

use std::fmt;
use std::str::FromStr;

use geostrata_core::{Snapshot, TableDiff};
use geostrata_model::{Error, Result, StateId, TableId, Token};

/// A place in a version's feed. As text, it is safe in an address and in a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub(super) state: StateId,
    /// Tells the state from one with its id that was made after a backup was restored.
    pub(super) token: Token,
    /// The [`sight_mark`](crate::Session::sight_mark) of the account that has come this far.
    pub(super) sight: u64,
    /// None once all of the state has been read.
    pub(super) within: Option<Within>,
}

/// A place inside a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Within {
    /// Whether the state is being read whole, instead of as changes to the one before it.
    pub snapshot: bool,
    pub table: Rank,
    /// How many of the table's rows have been read. Changes to its definition come before them.
    pub rows: usize,
}

/// The order of a state's tables: dropped ones first, since a new one may take the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    stays: bool,
    id: TableId,
}

impl Rank {
    /// Before every table.
    pub const FIRST: Self = Self { stays: false, id: TableId(0) };

    pub fn of(diff: &TableDiff) -> Self {
        Self { stays: !diff.is_dropped(), id: diff.table().id }
    }
}

impl Position {
    pub(super) fn after(snapshot: &Snapshot, sight: u64) -> Self {
        Self { state: snapshot.id(), token: snapshot.token(), sight, within: None }
    }

    /// The state that it lies in, or at the end of.
    pub fn state(&self) -> StateId {
        self.state
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.state, self.token)?;
        if self.sight != 0 {
            write!(f, ".{:x}", self.sight)?;
        }
        let Some(Within { snapshot, table, rows }) = self.within else { return Ok(()) };
        let flags = u8::from(snapshot) * 2 + u8::from(table.stays);
        write!(f, "-{flags}-{:x}-{rows}", table.id.0)
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let read = || {
            let parts: Vec<&str> = text.split('-').collect();
            let ([state, token], rest) = parts.split_first_chunk()?;
            let within = match *rest {
                [] => None,
                [flags, id, rows] => {
                    let flags = flags.parse::<u8>().ok().filter(|&flags| flags < 4)?;
                    let table = Rank { stays: flags % 2 == 1, id: TableId(hex(id)?) };
                    Some(Within { snapshot: flags >= 2, table, rows: rows.parse().ok()? })
                }
                _ => return None,
            };
            let (token, sight) = token.split_once('.').unwrap_or((*token, "0"));
            let (token, sight) = (Token(hex(token)?), hex(sight)?);
            Some(Self { state: StateId(state.parse().ok()?), token, sight, within })
        };
        read().ok_or_else(|| {
            Error::invalid(format!("{text:?} is not a position in the feed"))
                .with_hint("give the position of the last event that you have handled")
        })
    }
}
