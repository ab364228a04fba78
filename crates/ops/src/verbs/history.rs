//! The log of states, and the history of a row.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use geostrata_access::Session;
use geostrata_core::{Counts, RowEvent, Snapshot, State, StateKind, VersionId, parse_key};
use geostrata_load::Silent;
use geostrata_model::{Moment, Result, StateId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{Paging, Style};
use crate::reports::{RowChange, RowWriter, TableChange};
use crate::{Caller, Connection, Operation};

const STATES_A_PAGE: usize = 1000;

/// One commit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "State")]
pub struct StateInfo {
    /// Its id, which is also the change version.
    pub id: StateId,
    /// When it was made, to the microsecond.
    #[schemars(with = "Moment")]
    pub moment: String,
    /// Who made it.
    pub author: String,
    /// Why.
    pub message: String,
    /// The version that it was made in.
    pub version: String,
    /// What made it.
    pub kind: StateKind,
    /// The tables that it changed.
    pub tables: Vec<TableChange>,
    /// The rows that it changed.
    #[serde(flatten)]
    pub counts: Counts,
}

/// Describes states, and looks the name of each version up once.
struct States<'a>(&'a Session, HashMap<VersionId, String>);

impl States<'_> {
    fn info(&mut self, state: &State) -> Result<StateInfo> {
        let version = match self.1.entry(state.version) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot
                .insert(self.0.version_by_id(state.version)?.map(|it| it.name).unwrap_or_default()),
        };
        Ok(StateInfo {
            id: state.id,
            moment: format!("{:.6}", state.moment),
            author: state.author.clone(),
            message: state.message.clone(),
            version: version.clone(),
            kind: state.kind,
            tables: state.changes.iter().map(TableChange::from).collect(),
            counts: state.counts(),
        })
    }
}

/// List the states that led to a reference, newest first
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListStates {
    /// Where to look back from [default: default]
    #[arg(value_name = "REF")]
    pub at: Option<String>,
    /// Only the states that changed this table
    #[arg(long, value_name = "T")]
    pub table: Option<String>,
    /// Which of them.
    #[command(flatten)]
    #[serde(flatten)]
    pub paging: Paging,
}

/// A page of the log.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Log {
    /// How many states there are.
    pub total: usize,
    /// The page, newest first.
    pub states: Vec<LoggedState>,
}

/// A state, and its markers.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoggedState {
    /// The state.
    #[serde(flatten)]
    pub state: StateInfo,
    /// The names of its markers.
    pub markers: Vec<String>,
}

impl Operation for ListStates {
    type Report = Log;
    const NAME: &str = "listStates";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        self.find(caller)?.read(usize::MAX)
    }
}

impl ListStates {
    fn find(&self, caller: &Caller<'_>) -> Result<FoundStates> {
        let session = &caller.session;
        let at = caller.find(self.at.as_deref())?.snapshot;
        let (offset, limit) = caller.page(self.paging)?;
        let (horizon, _) = session.change_versions()?;
        let all =
            session.remember(format!("log {} {horizon} {:?}", at.id(), self.table), || {
                let all = at.log_ids(self.table.as_deref())?;
                let weight = size_of_val(&all[..]) as u64;
                Ok((all, weight))
            })?;
        // Who sees a version can change while the states stay the same.
        let seen = session.among_seen(all.to_vec(), |&(_, version)| version)?;
        let mut markers: HashMap<_, Vec<String>> = HashMap::new();
        for marker in session.markers()? {
            markers.entry(marker.state).or_default().push(marker.name);
        }
        let ids = Vec::from_iter(seen.iter().skip(offset).take(limit).map(|&(id, _)| id));
        let session = session.clone();
        Ok(FoundStates { session, at, total: seen.len(), unread: ids.into_iter(), markers })
    }
}

/// The states that a request has chosen, as yet only by their ids.
struct FoundStates {
    session: Session,
    at: Snapshot,
    total: usize,
    unread: std::vec::IntoIter<StateId>,
    markers: HashMap<StateId, Vec<String>>,
}

impl FoundStates {
    fn read(&mut self, limit: usize) -> Result<Log> {
        let page = self.at.logged(self.unread.by_ref().take(limit))?;
        let mut states = States(&self.session, HashMap::new());
        let entry = |state: State| {
            let markers = self.markers.remove(&state.id).unwrap_or_default();
            Ok(LoggedState { state: states.info(&state)?, markers })
        };
        Ok(Log { total: self.total, states: page.into_iter().map(entry).collect::<Result<_>>()? })
    }
}

/// The pages of a log that follow the first. Each is read when it is asked for.
pub struct LaterPages(Option<FoundStates>);

impl ListStates {
    /// Runs it in pages, so that a long log is never held whole. A server's answer is one page.
    pub fn in_pages(self, connection: &Connection) -> Result<(Log, LaterPages)> {
        let Some(caller) = connection.local_caller(&Silent) else {
            return Ok((connection.run(self, &Silent)?, LaterPages(None)));
        };
        let mut found = self.find(&caller)?;
        Ok((found.read(STATES_A_PAGE)?, LaterPages(Some(found))))
    }
}

impl Iterator for LaterPages {
    type Item = Result<Log>;

    fn next(&mut self) -> Option<Result<Log>> {
        let found = self.0.as_mut().filter(|found| found.unread.len() > 0)?;
        Some(found.read(STATES_A_PAGE))
    }
}

/// List a row's changes, newest first
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListRowChanges {
    /// The table
    pub table: String,
    /// The row's key, as one CSV record
    pub key: String,
    /// Where to look back from
    pub at: Option<String>,
    /// The reference at which the table had this name, if it has been renamed or dropped since
    pub named_at: Option<String>,
    /// Which of them.
    #[serde(flatten)]
    pub paging: Paging,
    /// How the row is written.
    #[serde(flatten)]
    pub style: Style,
}

/// A page of a row's history.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RowHistory {
    /// How many changes there are.
    pub total: usize,
    /// The page, newest first.
    pub states: Vec<RowEventInfo>,
    /// Whether earlier history was pruned.
    pub pruned: bool,
}

/// A state, and what it did to one row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RowEvent")]
pub struct RowEventInfo {
    /// The state.
    #[serde(flatten)]
    pub state: StateInfo,
    /// The change.
    #[serde(flatten)]
    pub change: RowChange,
    /// The first state at which the version shows these values: this one, or the post or reconcile
    /// that brought it. Null if a later change came at the same time, or that state is pruned.
    pub shown_at: Option<StateId>,
    /// The table's name at `shown_at`, or else at this state.
    pub table: String,
}

impl Operation for ListRowChanges {
    type Report = RowHistory;
    const NAME: &str = "listRowChanges";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.find(self.at.as_deref())?.snapshot;
        let (offset, limit) = caller.page(self.paging)?;
        let named_at = self.named_at.map(|text| caller.session.snapshot(&text)).transpose()?;
        let named_at = named_at.as_ref().unwrap_or(&at);
        let table = named_at.schema().table(&self.table)?;
        let table = at.schema().counterpart(table).unwrap_or(table);
        let history = caller.session.history_of(&at, table, &parse_key(table, &self.key)?)?;
        let page = history.events.get(offset..).unwrap_or_default();
        let page = &page[..page.len().min(limit)];
        let writer = RowWriter::new(self.style, table, &[&at, named_at], caller)?;
        let mut states = States(&caller.session, HashMap::new());
        let entry = |(event, shown): (&RowEvent, Option<Snapshot>)| {
            let table = shown.as_ref().and_then(|shown| shown.schema().counterpart(&event.table));
            Ok(RowEventInfo {
                state: states.info(&event.state)?,
                change: writer.change(&event.table, &event.change),
                shown_at: shown.as_ref().map(Snapshot::id),
                table: table.unwrap_or(&event.table).name.clone(),
            })
        };
        let states =
            page.iter().zip(history.first_shown(page)?).map(entry).collect::<Result<_>>()?;
        Ok(RowHistory { total: history.events.len(), states, pruned: history.pruned })
    }
}
