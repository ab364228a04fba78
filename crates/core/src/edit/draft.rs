//! A version's next state, while it is being put together.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use geostrata_model::{Error, Result, StateId};
use jiff::Timestamp;

use super::Workspace;
use crate::batches::Note;
use crate::commit::{Entry, Pending, commit, net_runs, next_moment};
use crate::fill::Occasion;
use crate::lock::Lease;
use crate::merge::{Merge, Purpose};
use crate::store::files::Lock;
use crate::{
    BatchId, Conflict, Database, Digest, MergeOptions, Outcome, Renumbering, Snapshot, StateKind,
    Version,
};

/// Changes to one version that become one state, or nothing if the draft is dropped.
///
/// Until then other writers of that version wait, so what the draft has read stays true. Readers,
/// and writers of other versions, carry on.
pub struct Draft {
    workspace: Workspace,
    pub(crate) db: Database,
    version: Version,
    moment: Option<Timestamp>,
    author: Option<String>,
    /// Other states that the changes were worked out from.
    pub(super) read: Vec<StateId>,
    renumbered: Vec<Renumbering>,
    entries: Vec<Entry>,
    /// For a load, the rows of earlier batches that its changes overwrite.
    overwritten: Option<BTreeMap<BatchId, u64>>,
    favored: usize,
    /// Whether it puts rows back as they were, so that they are not stamped as edited.
    pub(crate) is_undoing: bool,
    /// In a dry run, the token of the changes, once they have been checked.
    seen: Option<String>,
    inspection: Option<Inspection>,
    pub(crate) lease: Lease,
}

/// A further check of a draft's changes.
type Inspection = Box<dyn Fn(&crate::Diff) -> Result<()> + Send + Sync>;

impl Database {
    /// Starts changing a version, once no other draft of it is open in any thread or process.
    /// It fails as `Busy` if that takes longer than the [lock timeout](crate::Timeouts).
    pub fn edit(&self, version: &str) -> Result<Draft> {
        let (version, lock) = self.lock_version(self.version(version)?.id)?;
        self.edit_locked(version, lock)
    }

    pub(super) fn edit_locked(&self, version: Version, lock: Lock) -> Result<Draft> {
        let workspace = Workspace::new(self.snapshot_of(version.head)?);
        Ok(Draft {
            workspace,
            db: self.clone(),
            version,
            moment: None,
            author: None,
            read: Vec::new(),
            renumbered: Vec::new(),
            entries: Vec::new(),
            overwritten: None,
            favored: 0,
            is_undoing: false,
            seen: None,
            inspection: None,
            lease: Lease::new(lock),
        })
    }
}

impl Database {
    /// An error for each way, up to about `limit`, in which some changes break a constraint on their
    /// own. None names a row that is beyond the actor's limit.
    pub fn violations(&self, changes: Workspace, limit: usize) -> Result<Vec<Error>> {
        self.findings(changes, limit)?.iter().map(|finding| finding.error()).collect()
    }
}

impl Deref for Draft {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl DerefMut for Draft {
    fn deref_mut(&mut self) -> &mut Workspace {
        &mut self.workspace
    }
}

impl Draft {
    /// The version being changed.
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// Dates the state in the past. The moment must lie between the newest state and now.
    pub fn set_moment(&mut self, moment: Timestamp) -> Result<()> {
        let store = &self.work.store;
        let newest = store.catalog.read(|tx| tx.state(tx.newest_id()?))?;
        self.moment = Some(next_moment(&newest, store.environment.now(), Some(moment))?);
        Ok(())
    }

    /// Names who made the changes, for history that was kept elsewhere.
    pub fn set_author(&mut self, author: String) {
        self.author = Some(author);
    }

    /// Has the outcome say how many rows of earlier batches are [overwritten](Outcome::overwritten).
    pub fn count_overwritten(&mut self) {
        self.overwritten = Some(BTreeMap::new());
    }

    /// Has the commit fail if `check` fails on its differences, which are so worked out only once.
    pub fn inspect(&mut self, check: impl Fn(&crate::Diff) -> Result<()> + Send + Sync + 'static) {
        self.inspection = Some(Box::new(check));
    }

    /// Merges in, three-way, changes that were made over another state. Returns the open
    /// conflicts; if there are any, the draft is unchanged.
    pub fn merge(
        &mut self,
        mut changes: Workspace,
        options: MergeOptions,
    ) -> Result<Vec<Conflict>> {
        changes.work.cascade(&changes.base)?;
        self.merge_states(changes.base, changes.work, options)
    }

    /// Like [`merge`](Self::merge), when the changes in `taken`, over the same state, have been
    /// merged in before. Only what differs from those counts as an edit.
    pub fn merge_since(
        &mut self,
        mut taken: Workspace,
        mut changes: Workspace,
        options: MergeOptions,
    ) -> Result<Vec<Conflict>> {
        taken.work.cascade(&taken.base)?;
        changes.work.cascade(&changes.base)?;
        self.merge_states(taken.work, changes.work, options)
    }

    /// Has the commit store an [entry](Database::entry) in the same transaction as the state, or
    /// alone if the changes come to nothing.
    pub fn set_entry(&mut self, kind: &str, name: &str, value: &str) {
        let [kind, name, value] = [kind, name, value].map(str::to_owned);
        self.entries.push(Entry { kind, name, value, names_state: false });
    }

    /// Like [`set_entry`](Self::set_entry), with a space and the state's id after the name. If the
    /// changes come to nothing, that is the version's newest state.
    pub(crate) fn set_entry_of_state(&mut self, kind: &str, name: &str, value: &str) {
        let [kind, name, value] = [kind, name, value].map(str::to_owned);
        self.entries.push(Entry { kind, name, value, names_state: true });
    }

    pub(crate) fn merge_states(
        &mut self,
        ancestor: Snapshot,
        edit: Snapshot,
        options: MergeOptions,
    ) -> Result<Vec<Conflict>> {
        self.read.extend([ancestor.id(), edit.id()]);
        let merged =
            Merge::new([ancestor, edit, self.work.clone()], options).run(Purpose::Commit)?;
        let open = merged.open_conflicts();
        if open.is_empty() {
            self.work = merged.work;
            self.renumbered.extend(merged.renumbered);
            self.favored += merged.favored;
        }
        Ok(open)
    }

    /// Checks the constraints and makes the changes one durable state, unless they come to nothing.
    pub fn commit(self, message: &str) -> Result<Outcome> {
        self.commit_with(message, None)
    }

    /// Does all that [`commit`](Self::commit) does but write, and says what it would change.
    pub fn dry_run(self) -> Result<Outcome> {
        Ok(self.prepare("")?.outcome)
    }

    pub(crate) fn commit_with(self, message: &str, note: Option<Note>) -> Result<Outcome> {
        self.prepare(message)?.commit(note)
    }

    /// Checks the changes and makes them a state that is ready to be committed. Further changes
    /// lie over it.
    pub(super) fn settle(&mut self, message: &str) -> Result<Pending> {
        let Workspace { base, work } = &mut self.workspace;
        work.cascade(base)?;
        let author = self.author.clone().unwrap_or_else(|| self.db.author());
        if work.schema.has_fills() {
            let edit = Occasion::Edit((&author, self.moment.unwrap_or_else(|| self.db.now())));
            work.fill(base, if self.is_undoing { Occasion::Copy } else { edit })?;
        }
        work.schema.require_distinct_names()?;
        if work.has_staged_deletes() {
            work.drop_lapsed_exceptions(&[base])?;
        }
        work.drop_exceptions_of_moved(base)?;
        let diff = base.diff(work)?;
        self.db.require_allowed(base, work, &diff)?;
        self.inspection.iter().try_for_each(|check| check(&diff))?;
        self.db.enforce(base, work, &diff)?;
        if !Arc::ptr_eq(&work.schema, &base.schema) {
            work.schema.require_defaults_fit(&base.schema)?;
        }
        if self.version.parent.is_none() {
            crate::Violation::refuse_any(&self.db.broken_rules(base, work, &diff)?)?;
        } else {
            work.require_rules_fit(base)?;
        }
        self.seen =
            self.db.preview.decide(|| Digest::of(self.version.id).with_diff(base, &diff))?;
        if let Some(overwritten) = &mut self.overwritten {
            *overwritten = diff.overwritten()?;
        }
        let totals = base.totals(work, &diff)?;
        let pending = Pending {
            message: message.to_owned(),
            renumbered: self.renumbered.clone(),
            moves: work.moves[base.moves.len()..].to_vec(),
            entries: std::mem::take(&mut self.entries),
            runs: net_runs(work, Some((base, &diff)))?,
            ..Pending::new((&self.version, &author), StateKind::Edit, work, totals)
        };
        work.settled = work.staged.len();
        *base = work.clone();
        Ok(pending)
    }

    pub(crate) fn prepare(mut self, message: &str) -> Result<Prepared> {
        let pending = self.settle(message)?;
        let outcome = Outcome {
            changes: pending.changes.clone(),
            renumbered: self.renumbered.clone(),
            overwritten: self.overwritten.take().unwrap_or_default(),
            favored: self.favored,
            seen: self.seen.take(),
            ..Outcome::default()
        };
        Ok(Prepared { draft: self, pending, outcome })
    }
}

/// A draft that has passed its checks.
pub(crate) struct Prepared {
    draft: Draft,
    pending: Pending,
    outcome: Outcome,
}

impl Prepared {
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    pub fn commit(self, batch: Option<Note>) -> Result<Outcome> {
        let Self { draft, pending, outcome } = self;
        if outcome.seen.is_some() {
            return Ok(outcome);
        }
        let store = &draft.base.store;
        let pending = Pending { batch, ..pending };
        if pending.is_empty() {
            if pending.batch.is_some() || !pending.entries.is_empty() {
                store.catalog.write(|tx| pending.put_notes(tx, None))?;
            }
            return Ok(Outcome { favored: outcome.favored, ..Outcome::default() });
        }
        let state = commit(store, vec![pending], draft.moment, &draft.read)?.pop();
        Ok(Outcome { state, ..outcome })
    }
}
