//! A database as one account finds it: reading, and editing rows.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use geostrata_core::{
    Actor, Applied, Database, Edited, Preview, Reference, RowEdit, RowEvent, RowHistory, Seen,
    Sight, Snapshot, State, VersionId,
};
use geostrata_model::{Error, ErrorKind, Result, StateId, Table, Value};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};

use crate::grant::Granted;
use crate::memory::Memory;
use crate::{Grant, Role};

/// A database as one account finds it. What the account may not see is reported as missing.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    db: Database,
    name: String,
    role: Role,
    sight: Option<Arc<Granted>>,
    memory: Arc<Memory>,
    owner: u64,
}

pub(crate) fn forbidden(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Forbidden, message)
}

impl Session {
    pub(crate) fn new(
        db: &Database,
        name: &str,
        role: Role,
        grants: Option<Vec<Grant>>,
        memory: Arc<Memory>,
    ) -> Self {
        let granted = |writing| grants.clone().map(|grants| Arc::new(Granted { grants, writing }));
        let limit = granted(true).map(|limit| limit as Arc<dyn Sight>);
        let db =
            db.acting_as(Actor { name: name.to_owned(), limit, is_admin: role == Role::Admin });
        let (name, sight, owner) = (name.to_owned(), granted(false), memory.new_owner());
        Self(Arc::new(Inner { db, name, role, sight, memory, owner }))
    }

    /// The session of someone who has the database's files anyway, such as a command's user.
    pub fn local(db: &Database) -> Self {
        Self::new(db, &db.author(), Role::Admin, None, Arc::default())
    }

    /// The same account, whose decisions are dry runs or are bound to one.
    pub fn previewing(&self, preview: Preview) -> Self {
        Self(Arc::new(Inner { db: self.0.db.previewing(preview), ..Inner::clone(&self.0) }))
    }

    /// The account's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The account's role.
    pub fn role(&self) -> Role {
        self.0.role
    }

    /// The account's grants, unless it has every table.
    pub fn grants(&self) -> Option<&[Grant]> {
        self.0.sight.as_ref().map(|sight| &sight.grants[..])
    }

    /// Stands for the rows that the account sees, and is zero for all. A follower's position holds
    /// it, since no change tells of the rows that other grants reveal or hide.
    pub fn sight_mark(&self) -> u64 {
        let Some(grants) = self.grants() else { return 0 };
        let of_grant = |grant: &Grant| {
            let limits = grant.rows.iter().map(|limit| (&limit.column, &limit.values));
            serde_json::json!([grant.table, Vec::from_iter(limits)]).to_string()
        };
        let text = String::from_iter(BTreeSet::from_iter(grants.iter().map(of_grant)));
        let hash = digest(&SHA256, text.as_bytes());
        hash.as_ref()[..8].iter().fold(0, |mark, &byte| (mark << 8) | u64::from(byte))
    }

    pub(crate) fn db(&self) -> &Database {
        &self.0.db
    }

    /// Fails unless the account has at least this role.
    pub fn require(&self, role: Role) -> Result<()> {
        let who = if role == Role::Admin { "an admin" } else { "an editor" };
        (self.role() >= role).then_some(()).ok_or_else(|| forbidden(format!("this needs {who}")))
    }

    /// The whole database, for an admin.
    pub fn admin(&self) -> Result<&Database> {
        self.require(Role::Admin).map(|()| self.db())
    }

    /// The database, for work on one version that reads beyond what it writes, such as a load or
    /// a revert. That needs every table. Keep to that version: others may be private.
    pub fn unlimited_editor(&self, version: &str) -> Result<&Database> {
        self.writable(version)?;
        let limited = || forbidden("this needs an editor who has every table");
        self.grants().map_or(Ok(self.db()), |_| Err(limited()))
    }

    /// The database, for work on one version by code that keeps to what the account may see and
    /// change. Each commit is checked against the grants all the same.
    pub fn editor(&self, version: &str) -> Result<&Database> {
        self.writable(version).map(|_| self.db())
    }

    /// How much the account sees of a table at a state.
    pub fn sees(&self, at: &Snapshot, table: &Table) -> Result<Seen> {
        self.0
            .sight
            .as_ref()
            .map_or(Ok(Seen::Rows(Vec::new())), |sight| at.seen_by(&**sight, table))
    }

    /// Whether the account has every table, or a grant that names this one.
    pub(crate) fn is_granted(&self, table: &Table) -> bool {
        self.0.sight.as_ref().is_none_or(|sight| sight.grant_of(table).is_some())
    }

    /// Whether the account may change rows of a table in a version.
    pub fn may_edit(&self, version: &str, table: &Table) -> bool {
        let Ok(version) = self.writable(version) else { return false };
        let changeable = || self.db().changeable(&self.db().snapshot_of(version.head)?, table);
        self.grants().is_none() || matches!(changeable(), Ok(Seen::Rows(_)))
    }

    /// As much of a snapshot as the account sees.
    pub fn in_sight(&self, snapshot: Snapshot) -> Result<Snapshot> {
        match &self.0.sight {
            Some(sight) => snapshot.through(sight.clone()),
            None => Ok(snapshot),
        }
    }

    /// Finds what a reference names.
    pub fn reference(&self, text: &str) -> Result<Reference> {
        let visible = |id| self.sees_version(id);
        let Reference { version, snapshot } = self.db().reference_among(text, &visible)?;
        Ok(Reference { version, snapshot: self.in_sight(snapshot)? })
    }

    /// The database at a reference.
    pub fn snapshot(&self, reference: &str) -> Result<Snapshot> {
        Ok(self.reference(reference)?.snapshot)
    }

    /// Up to `limit` of the states that led to a snapshot, newest first.
    pub fn log(&self, at: &Snapshot, table: Option<&str>, limit: usize) -> Result<Vec<State>> {
        self.among_seen(at.log(table, limit)?, |state| state.version)
    }

    /// The changes to one row that led to a snapshot, newest first.
    pub fn row_history(&self, at: &Snapshot, table: &str, key: &[Value]) -> Result<Vec<RowEvent>> {
        Ok(self.history_of(at, at.schema().table(table)?, key)?.events)
    }

    /// The same with what else is known of it, for a table of this or an earlier snapshot.
    pub fn history_of(
        &self,
        at: &Snapshot,
        table: &Arc<Table>,
        key: &[Value],
    ) -> Result<RowHistory> {
        let mut history = at.history_of(table, key)?;
        history.events = self.among_seen(history.events, |event| event.state.version)?;
        if self.grants().is_some() {
            history.events.iter_mut().for_each(|event| event.state.changes.clear());
        }
        Ok(history)
    }

    /// Those of some things whose version the account sees.
    pub fn among_seen<T>(&self, all: Vec<T>, version: impl Fn(&T) -> VersionId) -> Result<Vec<T>> {
        let (mut known, mut seen) = (std::collections::HashMap::new(), Vec::new());
        for item in all {
            let id = version(&item);
            let sees = known.get(&id).copied().map_or_else(|| self.sees_version(id), Ok)?;
            known.insert(id, sees);
            seen.extend(sees.then_some(item));
        }
        Ok(seen)
    }

    /// The oldest change version that can be read, and the newest that there is.
    pub fn change_versions(&self) -> Result<(StateId, StateId)> {
        Ok((self.db().horizon()?, self.db().newest_state()?))
    }

    /// The moments of the states that wrote some rows.
    pub fn moments(&self, stamps: &[StateId]) -> Result<Vec<Timestamp>> {
        self.db().moments(stamps)
    }

    /// The time by the database's clock.
    pub fn now(&self) -> Timestamp {
        self.db().now()
    }

    /// Edits rows of a version as one state, or not at all.
    pub fn edit_rows(&self, version: &str, edits: Vec<RowEdit>, message: &str) -> Result<Applied> {
        let version = self.editable(version, &edits)?;
        self.db().edit_rows(version, edits, message)
    }

    /// Edits one row. It may share a state with other edits that the account makes at the same time.
    pub fn edit_row(&self, version: &str, edit: RowEdit, message: &str) -> Result<Edited> {
        let version = self.editable(version, std::slice::from_ref(&edit))?;
        self.db().edit_row(version, edit, message)
    }

    /// Like [`edit_row`](Self::edit_row), without holding a thread until the edit is durable.
    pub fn queue_row(
        &self,
        version: &str,
        edit: RowEdit,
        message: &str,
    ) -> Result<impl Future<Output = Result<Edited>> + Send + use<>> {
        let version = self.editable(version, std::slice::from_ref(&edit))?;
        Ok(self.db().queue_row(version, edit, message))
    }

    fn editable(&self, version: &str, edits: &[RowEdit]) -> Result<VersionId> {
        let version = self.writable(version)?;
        if self.grants().is_some() {
            let seen = self.in_sight(self.db().snapshot_of(version.head)?)?;
            edits.iter().try_for_each(|edit| seen.schema().table(&edit.table).map(drop))?;
        }
        Ok(version.id)
    }

    /// Works something out once, and keeps it for this account's later requests while there is
    /// room. `make` also says about how many bytes it holds. `name` has to hold all that it depends
    /// on, with states by their ids, and whoever asks has to have found those states through
    /// [`reference`](Self::reference).
    pub fn remember<T: Any + Send + Sync>(
        &self,
        name: String,
        make: impl FnOnce() -> Result<(T, u64)>,
    ) -> Result<Arc<T>> {
        self.0.memory.get(self.0.owner, name, make)
    }
}
