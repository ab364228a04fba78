//! Every change of a version, state by state, as one account sees it.

mod position;

use std::collections::VecDeque;
use std::sync::Arc;

use geostrata_core::{Reference, RowChange, Snapshot, State, TableDiff};
use geostrata_model::{Error, ErrorKind, Result, StateId, Table};

pub use self::position::Position;
use self::position::{Rank, Within};
use crate::Session;

/// How many states are looked up at a time.
const STATES: usize = 1024;
/// A state with more changed rows is likely to be read in several requests.
const WORTH_REMEMBERING: u64 = 10_000;
const START_AGAIN: &str = "drop your copy, and start again from a snapshot";

/// Where a feed starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeedStart {
    /// After all states up to this change version. Zero is the whole history.
    ChangeVersion(StateId),
    /// After an event of an earlier feed.
    After(Position),
    /// With the present rows as inserts. It needs no history.
    Snapshot,
    /// After the present state.
    Now,
}

/// What a feed tells next.
pub enum Step<'a> {
    /// A table was created, dropped or altered. The rows that this changed follow.
    Definition(&'a TableDiff),
    /// Some consecutive changes to a table, each with the position after it.
    Rows(&'a TableDiff, Vec<(Position, RowChange)>),
    /// The state is complete. These are the tables that were told of.
    Commit(&'a [TableDiff]),
    /// The state changed nothing that this feed covers.
    Nothing,
}

/// The changes of a version, from a position up to the state that it had when this was opened or
/// last [refreshed](Self::refresh).
pub struct Feed {
    session: Session,
    reference: String,
    end: Reference,
    /// The only tables to tell of, unless there are none.
    tables: Vec<Arc<Table>>,
    position: Position,
    coming: VecDeque<StateId>,
    open: Option<Open>,
}

/// The state that is being read.
struct Open {
    at: Snapshot,
    /// As much of its state as the account is told.
    state: State,
    is_snapshot: bool,
    diffs: Arc<Vec<TableDiff>>,
}

impl Session {
    /// Opens the feed of a version, for some tables or, if none are named, for all.
    pub fn feed(&self, reference: &str, start: FeedStart, tables: &[&str]) -> Result<Feed> {
        let end = self.reference(reference)?;
        let at = match start {
            FeedStart::Snapshot | FeedStart::Now => end.snapshot.clone(),
            FeedStart::ChangeVersion(id) => {
                self.snapshot(&format!("{}@{id}", end.version.name)).map_err(start_again)?
            }
            FeedStart::After(position) => {
                self.db().follower_position(position.state, position.token).map_err(start_again)?;
                self.on_line(&end, position.state)?
            }
        };
        if at.id() > end.snapshot.id() {
            return Err(Error::invalid("the feed would start after its end"));
        }
        let sight = self.sight_mark();
        let position = match start {
            FeedStart::After(position) if position.sight != sight => {
                let error = Error::refused("the position was reached with other grants");
                return Err(error.with_hint(START_AGAIN));
            }
            FeedStart::After(position) => position,
            FeedStart::Snapshot if at.id() != StateId::EMPTY => {
                let within = Some(Within { snapshot: true, table: Rank::FIRST, rows: 0 });
                Position { within, ..Position::after(&at, sight) }
            }
            _ => Position::after(&at, sight),
        };
        let table = |name: &&str| {
            let now = end.snapshot.schema().table(name);
            now.or_else(|missing| at.schema().find(name).ok_or(missing)).cloned()
        };
        Ok(Feed {
            tables: tables.iter().map(table).collect::<Result<_>>()?,
            session: self.clone(),
            reference: reference.to_owned(),
            end,
            position,
            coming: VecDeque::new(),
            open: None,
        })
    }

    /// A state, if it is one that a version has shown and that the account sees.
    fn on_line(&self, end: &Reference, id: StateId) -> Result<Snapshot> {
        let name = &end.version.name;
        match self.snapshot(&format!("{name}@{id}")) {
            Ok(snapshot) if snapshot.id() == id => Ok(snapshot),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(start_again(error)),
            _ => {
                let error = Error::refused(format!("state {id} is not in the history of {name}"));
                Err(error.with_hint(START_AGAIN))
            }
        }
    }
}

fn start_again(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Pruned => error.with_hint(START_AGAIN),
        _ => error,
    }
}

impl Feed {
    /// The position after all that has been told.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The state that the feed ends with.
    pub fn end(&self) -> &Snapshot {
        &self.end.snapshot
    }

    /// The tables that were asked for.
    pub fn tables(&self) -> &[Arc<Table>] {
        &self.tables
    }

    /// Whether all up to the end has been told.
    pub fn is_done(&self) -> bool {
        self.position.within.is_none() && self.position.state >= self.end().id()
    }

    /// Fails unless `session`, which is the account's as it is now, may still read all of it.
    pub fn require_still(&self, session: &Session) -> Result<()> {
        if session.grants() != self.session.grants() {
            let error = Error::new(ErrorKind::Forbidden, "the account's grants have changed");
            return Err(error.with_hint(START_AGAIN));
        }
        let sees = session.version_by_id(self.end.version.id)?.is_some();
        sees.then_some(()).ok_or_else(|| geostrata_core::no_version(&self.end.version.name))
    }

    /// Moves the end to what the version shows now.
    pub fn refresh(&mut self) -> Result<()> {
        let end = self.session.reference(&self.reference)?;
        if end.version.id != self.end.version.id {
            let error = Error::refused("another version has taken the name");
            return Err(error.with_hint(START_AGAIN));
        }
        self.end = end;
        Ok(())
    }

    /// Moves on by a definition, a commit or up to `rows` rows, and says in which state and to
    /// which position. None when [done](Self::is_done).
    pub fn step(&mut self, rows: usize) -> Result<Option<(&State, Position, Step<'_>)>> {
        if self.is_done() {
            return Ok(None);
        }
        let open = match self.open.take().filter(|_| self.position.within.is_some()) {
            Some(open) => open,
            None => self.open_next().map_err(start_again)?,
        };
        let Open { at, state, is_snapshot, diffs } = &*self.open.insert(open);
        let (whole, within) = (Position::after(at, self.position.sight), self.position.within);
        let inside = |table, rows| Position {
            within: Some(Within { snapshot: *is_snapshot, table, rows }),
            ..whole
        };
        for diff in diffs.iter() {
            let rank = Rank::of(diff);
            let done = match within {
                Some(within) if within.table > rank => continue,
                Some(within) if within.table == rank => within.rows,
                _ if diff.schema_changes().is_empty() => 0,
                _ => {
                    self.position = inside(rank, 0);
                    return Ok(Some((state, self.position, Step::Definition(diff))));
                }
            };
            if (done as u64) < diff.counts().total() {
                let changes = diff.row_changes_from(done, rows.max(1))?;
                self.position = inside(rank, done + changes.len());
                let placed = (done + 1..).map(|done| inside(rank, done)).zip(changes).collect();
                return Ok(Some((state, self.position, Step::Rows(diff, placed))));
            }
        }
        self.position = whole;
        let step = if diffs.is_empty() { Step::Nothing } else { Step::Commit(diffs) };
        Ok(Some((state, whole, step)))
    }

    fn open_next(&mut self) -> Result<Open> {
        let Position { state, within, .. } = self.position;
        if within.is_none() && self.coming.is_empty() {
            self.coming = self.end().states_after(state, STATES)?.into();
        }
        let id = within.map(|_| state).or_else(|| self.coming.pop_front());
        let at = self.session.on_line(&self.end, id.unwrap_or(self.end().id()))?;
        let is_snapshot = within.is_some_and(|within| within.snapshot);
        let from = match is_snapshot {
            true => at.sibling(StateId::EMPTY)?,
            false => self.session.on_line(&self.end, at.state().previous)?,
        };
        let diffs = if is_snapshot || at.state().counts().total() > WORTH_REMEMBERING {
            let tables: Vec<_> = self.tables.iter().map(|table| (table.id, &table.name)).collect();
            self.session.remember(format!("feed {} {} {tables:?}", from.id(), at.id()), || {
                let diffs = self.compare(&from, &at)?;
                let weight = diffs.iter().map(TableDiff::weight).sum();
                Ok((diffs, weight))
            })?
        } else {
            Arc::new(self.compare(&from, &at)?)
        };
        let mut state = at.state().clone();
        // A snapshot has rows even if its own state changed none that the account sees.
        let is_unseen = is_snapshot && at.seen_of(state.clone())?.is_none();
        // A version that has no state yet shows one of its parent, which may have been private.
        let is_inherited = state.version != self.end.version.id;
        if is_unseen || is_inherited && !self.session.sees_version(state.version)? {
            state.author.clear();
            state.message.clear();
        }
        Ok(Open { at, state, is_snapshot, diffs })
    }

    /// A table that was asked for is followed through renames, and so is any other of its name.
    fn compare(&self, from: &Snapshot, to: &Snapshot) -> Result<Vec<TableDiff>> {
        let mut diffs =
            if self.tables.is_empty() { from.compare(to, None)?.tables } else { Vec::new() };
        let wanted = |table: &&Arc<Table>| {
            self.tables.iter().any(|asked| asked.is(table) || asked.is_named(&table.name))
        };
        let mut names: Vec<&str> = Vec::new();
        for table in to.schema().tables.iter().chain(&from.schema().tables).filter(wanted) {
            if !names.contains(&table.name.as_str()) {
                names.push(&table.name);
                diffs.extend(from.compare(to, Some(&table.name))?.tables);
            }
        }
        diffs.retain(|diff| !diff.is_empty());
        diffs.sort_by_key(Rank::of);
        diffs.dedup_by_key(|diff| Rank::of(diff));
        Ok(diffs)
    }
}
