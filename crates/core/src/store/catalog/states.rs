//! The states: one row for each commit.

use geostrata_model::{Error, ErrorKind, Result, StateId, TableId, Token, hint};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::documents::NO_TABLES;
use super::{Row, Tx, Version, VersionId, json, moment, to_json};
use crate::Counts;
use crate::key::gallop;
use crate::store::segment::Interval;

/// What made a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StateKind {
    /// Rows or tables were changed in the version itself.
    Edit,
    /// The parent's changes were brought in.
    Reconcile,
    /// A child's changes were posted to this version.
    Post,
    /// This version's changes were posted to its parent.
    Posted,
}

/// What a state did to one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableCounts {
    /// The table's id.
    pub id: TableId,
    /// Its name at the time.
    pub table: String,
    /// Its rows that changed; all zero when only the definition did.
    #[serde(flatten)]
    pub counts: Counts,
}

/// One atomic commit.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// Its number, which is also the change version.
    pub id: StateId,
    /// The version that it was made in.
    pub version: VersionId,
    /// What the version showed just before.
    pub previous: StateId,
    /// The state of the parent that the version's own changes lie over.
    pub base: StateId,
    /// For a post, the child's state that records it.
    pub source: Option<StateId>,
    /// Tells it from a state with the same id in a diverged copy of the database.
    pub token: Token,
    /// When it was made.
    pub moment: Timestamp,
    /// What made it.
    pub kind: StateKind,
    /// Who made it.
    pub author: String,
    /// Why.
    pub message: String,
    /// What it changed.
    pub changes: Vec<TableCounts>,
    /// Whether its rows have been forgotten.
    pub pruned: bool,
    /// The version's own rows up to this state have been posted, and no longer count.
    pub(crate) floor: StateId,
    pub(crate) schema: i64,
}

impl State {
    fn empty() -> Self {
        Self {
            id: StateId::EMPTY,
            version: VersionId::DEFAULT,
            previous: StateId::EMPTY,
            base: StateId::EMPTY,
            source: None,
            token: Token::default(),
            moment: Timestamp::MIN,
            kind: StateKind::Edit,
            author: String::new(),
            message: String::new(),
            changes: Vec::new(),
            pruned: false,
            floor: StateId::EMPTY,
            schema: NO_TABLES,
        }
    }

    /// The rows that it changed, over all tables.
    pub fn counts(&self) -> Counts {
        self.changes.iter().map(|change| change.counts).sum()
    }

    /// The state before it. That is always older, so even a damaged catalog cannot make a loop.
    pub(crate) fn before(&self) -> StateId {
        self.previous.min(StateId(self.id.0.saturating_sub(1)))
    }

    /// The states whose rows make up the version's own changes.
    pub(crate) fn own(&self) -> Interval {
        Interval { after: self.floor, upto: self.id }
    }
}

impl Version {
    /// The states whose rows are its own changes, given the state that it shows.
    pub(crate) fn own(&self, head: &State) -> Interval {
        if head.version == self.id {
            head.own()
        } else {
            Interval { after: StateId::EMPTY, upto: StateId::EMPTY }
        }
    }
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, version, previous, base, floor, source, schema, token, moment, kind, author, message, \
             changes, pruned FROM states ",
            $rest
        )
    };
}

fn read(row: &Row<'_>) -> rusqlite::Result<State> {
    Ok(State {
        id: StateId(row.get(0)?),
        version: VersionId(row.get(1)?),
        previous: StateId(row.get(2)?),
        base: StateId(row.get(3)?),
        floor: StateId(row.get(4)?),
        source: row.get::<Option<u64>>(5)?.map(StateId),
        schema: row.get(6)?,
        token: Token(row.get::<i64>(7)? as u64),
        moment: moment(row, 8)?,
        kind: json(row, 9)?,
        author: row.get(10)?,
        message: row.get(11)?,
        changes: json(row, 12)?,
        pruned: row.get(13)?,
    })
}

impl Tx<'_> {
    /// A state, pruned or not.
    pub fn state(&self, id: StateId) -> Result<State> {
        if id == StateId::EMPTY {
            return Ok(State::empty());
        }
        match self.one(select!("WHERE id = ?"), [id.0], read)? {
            Some(state) => Ok(state),
            None => {
                let newest = self.newest_id()?;
                Err(Error::not_found(format!("there is no state {id}"))
                    .with_hint(hint!("the newest is {newest}; " {strata log} " lists them")))
            }
        }
    }

    /// Fails if the state's rows have been forgotten.
    pub fn require_kept(&self, id: StateId) -> Result<()> {
        if id == StateId::EMPTY
            || !self.value::<bool>("SELECT pruned FROM states WHERE id = ?", [id.0])?
        {
            return Ok(());
        }
        let horizon = self.state(self.horizon()?)?;
        Err(Error::new(ErrorKind::Pruned, format!("state {id} has been pruned")).with_hint(
            format!("history is complete from state {} ({})", horizon.id, horizon.moment),
        ))
    }

    pub fn moment_of(&self, id: StateId) -> Result<Timestamp> {
        let found =
            self.one("SELECT moment FROM states WHERE id = ?", [id.0], |row| moment(row, 0))?;
        found.ok_or_else(|| Error::not_found(format!("there is no state {id}")))
    }

    pub fn newest_id(&self) -> Result<StateId> {
        self.value("SELECT coalesce(max(id), 0) FROM states", ()).map(StateId)
    }

    /// The newest state, of any version, at or before `moment`.
    pub fn id_at(&self, moment: Timestamp) -> Result<StateId> {
        // Ids have no gaps and moments rise with them, so no index is needed.
        let not_after = |id: usize| {
            let micros = self.value("SELECT moment FROM states WHERE id = ?", [id]);
            micros.map(|micros| {
                Timestamp::from_microsecond(micros).is_ok_and(|stored| stored <= moment)
            })
        };
        Ok(StateId(gallop(1..self.newest_id()?.0 as usize + 1, not_after)? as u64 - 1))
    }

    /// A version's newest own state up to `upto`.
    pub fn own_state_upto(&self, version: VersionId, upto: StateId) -> Result<Option<StateId>> {
        let sql = "SELECT max(id) FROM states WHERE version = ? AND id <= ?";
        Ok(self.value::<Option<u64>>(sql, (version.0, upto.0))?.map(StateId))
    }

    /// A version's own states in an interval, newest first.
    pub fn own_states(
        &self,
        version: VersionId,
        interval: Interval,
        limit: usize,
    ) -> Result<Vec<State>> {
        let sql = select!("WHERE version = ? AND id > ? AND id <= ? ORDER BY id DESC LIMIT ?");
        self.all(sql, (version.0, interval.after.0, interval.upto.0, limit), read)
    }

    /// A state and all that led to it, newest first. They are read as they are asked for.
    pub fn line(&self, from: StateId) -> impl Iterator<Item = Result<State>> {
        let (mut page, mut next) = (Vec::new().into_iter(), from);
        std::iter::from_fn(move || {
            if page.len() == 0 && next != StateId::EMPTY {
                let interval = Interval { after: StateId::EMPTY, upto: next };
                next = StateId::EMPTY;
                let newest = self.state(interval.upto);
                match newest.and_then(|newest| self.own_states(newest.version, interval, 256)) {
                    Ok(states) => page = states.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
                next = page.as_slice().last().map_or(StateId::EMPTY, State::before);
            }
            page.next().map(Ok)
        })
    }

    /// The ids of a version's own states up to `upto` that are not pruned, newest first.
    pub fn kept_state_ids(&self, version: VersionId, upto: StateId) -> Result<Vec<StateId>> {
        // From the horizon on, the index alone answers.
        let sql = "SELECT id FROM states WHERE version = ? AND id <= ? AND (id >= ? OR pruned = 0) \
                   ORDER BY id DESC";
        self.all(sql, (version.0, upto.0, self.horizon()?.0), |row| row.get(0).map(StateId))
    }

    /// The ids of a version's first `limit` own states in an interval.
    pub fn own_state_ids(
        &self,
        version: VersionId,
        interval: Interval,
        limit: usize,
    ) -> Result<Vec<StateId>> {
        let sql =
            "SELECT id FROM states WHERE version = ? AND id > ? AND id <= ? ORDER BY id LIMIT ?";
        let values = (version.0, interval.after.0, interval.upto.0, limit);
        self.all(sql, values, |row| row.get(0).map(StateId))
    }

    /// The schemas of the states after `after` and up to `upto`, in the order of their first use.
    pub fn schemas_between(&self, after: StateId, upto: StateId) -> Result<Vec<i64>> {
        let sql =
            "SELECT schema FROM states WHERE id > ? AND id <= ? GROUP BY schema ORDER BY min(id)";
        self.all(sql, (after.0, upto.0), |row| row.get(0))
    }

    /// Every state, oldest first.
    pub fn all_states(&self) -> Result<Vec<State>> {
        self.all(select!("ORDER BY id"), (), read)
    }

    /// For each state id, the totals of that state and all those before it in its line.
    pub fn running_totals(&self) -> Result<Vec<Counts>> {
        let mut totals = vec![Counts::default()];
        self.all("SELECT previous, changes FROM states ORDER BY id", (), |row| {
            let own = json::<Vec<Counts>>(row, 1)?.into_iter().sum();
            totals.push(totals.get(row.get::<usize>(0)?).copied().unwrap_or_default() + own);
            Ok(())
        })?;
        Ok(totals)
    }

    pub fn insert_state(&self, state: &State) -> Result<()> {
        let values = (
            state.id.0,
            state.version.0,
            state.previous.0,
            state.base.0,
            state.floor.0,
            state.source.map(|source| source.0),
            state.schema,
            state.token.0 as i64,
            state.moment.as_microsecond(),
            to_json(&state.kind)?,
            &state.author,
            &state.message,
            to_json(&state.changes)?,
        );
        self.run("INSERT INTO states VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)", values)
            .map(drop)
    }

    pub fn mark_pruned(&self, id: StateId) -> Result<()> {
        self.run("DELETE FROM entries WHERE kind = ?", [crate::receipts::kind(id).as_str()])?;
        self.run("UPDATE states SET pruned = 1 WHERE id = ?", [id.0]).map(drop)
    }
}
