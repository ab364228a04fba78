//! One version as an Ed-Fi API, and which state a request reads.

use std::sync::Arc;

use geostrata_access::{SNAPSHOT_MARKER, Session};
use geostrata_core::{Reference, Snapshot};
use geostrata_model::{Error, ErrorKind, Result, StateId, Table};

use crate::Address;
use crate::query::Query;
use crate::resource::find_table;
use crate::token::foreign_token;

/// The header in which `availableChangeVersions` names the newest state, and in which a follower
/// can send that back to learn whether the database still has it.
pub const POSITION_HEADER: &str = "strata-position";

/// What a server offers.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The most documents in a page.
    pub page: usize,
    /// Whether there are change windows.
    pub change_queries: bool,
}

/// The Ed-Fi API of a version, as one account finds it.
pub struct Api<'a> {
    pub(crate) session: &'a Session,
    pub(crate) settings: Settings,
    pub(crate) reference: String,
    /// What the reference names. No request reads a later state.
    pub(crate) newest: Reference,
}

/// A page of documents, deletes or key changes.
#[derive(Clone, Debug)]
pub struct Listing {
    /// A JSON array.
    pub json: String,
    /// How many there are in all pages, if that was asked.
    pub total: Option<u64>,
    /// The token of the next page.
    pub next: Option<String>,
}

/// The change versions that windows can cover.
#[derive(Clone, Debug)]
pub struct Available {
    /// The least minimum that works, besides zero.
    pub oldest: u64,
    /// The greatest maximum that tells something new.
    pub newest: u64,
    /// The value of [`POSITION_HEADER`].
    pub position: String,
}

/// The table that a read is about, at the end of its window.
pub(crate) struct Target {
    pub end: Snapshot,
    pub table: Arc<Table>,
    /// The change version before the window.
    pub after: StateId,
}

impl Listing {
    pub(crate) fn empty(query: &Query<'_>) -> Self {
        Self { json: "[]".to_owned(), total: query.count.then_some(0), next: None }
    }
}

impl Target {
    /// A name under which to remember what follows from it.
    pub fn name(&self) -> String {
        format!("{} {} {}", self.end.id(), self.table.id.0, self.after)
    }
}

fn pruned(horizon: StateId) -> Error {
    Error::new(
        ErrorKind::Pruned,
        format!("changes up to change version {horizon} have been pruned"),
    )
}

pub(crate) fn start_again(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Pruned => error.with_hint(
            "start again: read everything up to newestChangeVersion, without minChangeVersion",
        ),
        _ => error,
    }
}

impl<'a> Api<'a> {
    /// The API of a version, or of a reference to its past.
    pub fn new(session: &'a Session, reference: &str, settings: Settings) -> Result<Self> {
        let newest = session.reference(reference)?;
        Ok(Self { session, settings, reference: reference.to_owned(), newest })
    }

    /// What `Use-Snapshot` asks for: the marker `edfi-snapshot`, if this version has it.
    /// Otherwise nothing changes, since windows and page tokens each read one state anyway.
    pub fn use_snapshot(self) -> Result<Self> {
        if self.is_past() {
            return Ok(self);
        }
        let marked = format!("{}@{SNAPSHOT_MARKER}", self.reference);
        match Self::new(self.session, &marked, self.settings) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => {
                Ok(self)
            }
            Ok(marked) if marked.newest.version.id != self.newest.version.id => Ok(self),
            marked => marked,
        }
    }

    fn is_past(&self) -> bool {
        self.reference.contains('@') || self.session.version(&self.reference).is_err()
    }

    /// The range of change versions. Fails if the `position` of a follower is not one that this
    /// version has passed through.
    pub fn available(&self, position: Option<&str>) -> Result<Available> {
        let (horizon, newest) = self.session.change_versions()?;
        // The version may have moved on since it was looked up.
        let (newest, shown) = match self.is_past() {
            true => (self.newest.snapshot.id(), self.newest.snapshot.clone()),
            false => (newest, self.lookup(newest)?),
        };
        let sight = self.session.sight_mark();
        let place = |version: StateId, shown: &Snapshot| match sight {
            0 => format!("{version}-{}", shown.token()),
            _ => format!("{version}-{}.{sight:x}", shown.token()),
        };
        if let Some(position) = position {
            let version = position.split_once('-').and_then(|(version, _)| version.parse().ok());
            let version = version.map(StateId).filter(|&version| version <= newest);
            let then = version.map(|version| self.lookup(version).map(|at| place(version, &at)));
            if then.transpose().map_err(start_again)?.as_deref() != Some(position) {
                let message = "this version, as the account sees it, never was at that position";
                return Err(Error::new(ErrorKind::Stale, message).with_hint(
                    "the database was restored, the version made anew or the grants changed; start again",
                ));
            }
        }
        let oldest = if horizon == StateId::EMPTY { 0 } else { horizon.0 + 1 };
        Ok(Available { oldest, newest: newest.0, position: place(newest, &shown) })
    }

    fn lookup(&self, version: StateId) -> Result<Snapshot> {
        let own = &self.newest.version;
        let found = self.session.reference(&format!("{}@{version}", own.name))?;
        let same = found.version.id == own.id;
        same.then_some(found.snapshot).ok_or_else(|| geostrata_core::no_version(&own.name))
    }

    /// What the version showed at a change version.
    fn as_of(&self, version: StateId) -> Result<Snapshot> {
        let newest = &self.newest.snapshot;
        if version >= newest.id() { Ok(newest.clone()) } else { self.lookup(version) }
    }

    pub(crate) fn table(&self, address: &Address) -> Result<&Arc<Table>> {
        find_table(self.newest.snapshot.schema(), address)
    }

    /// None for an empty window: one that ends before it starts, or before the table does.
    pub(crate) fn target(&self, address: &Address, query: &Query<'_>) -> Result<Option<Target>> {
        let table = self.table(address)?;
        let end = match &query.token {
            None => self.as_of(StateId(query.max.unwrap_or(u64::MAX)))?,
            Some(token) => match self.as_of(token.state) {
                Ok(end) if (end.id(), end.token()) == (token.state, token.token) => end,
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => return Err(foreign_token()),
            },
        };
        let table = end.schema().across_widening(table).cloned();
        if query
            .token
            .as_ref()
            .is_some_and(|token| table.as_ref().map(|t| t.id) != Some(token.table))
        {
            return Err(foreign_token());
        }
        // A window from the first change version is one of everything, as a first read asks for.
        if query.min > 1 {
            let (horizon, _) = self.session.change_versions()?;
            if query.min <= horizon.0 {
                return Err(pruned(horizon));
            }
        }
        let after = StateId(query.min.saturating_sub(1));
        Ok(table.filter(|_| after < end.id()).map(|table| Target { end, table, after }))
    }
}
