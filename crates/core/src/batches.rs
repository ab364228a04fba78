//! The life of a batch: begun, then committed with its state or ended without one.

use std::ops::{Deref, DerefMut};

use geostrata_model::{Error, Result, StateId};

use crate::store::files::Lock;
use crate::store::segment::Interval;
use crate::{
    Batch, BatchId, BatchOutcome, Database, Draft, MergeOptions, Outcome, State, StateKind,
    VersionId,
};

/// A batch that is under way. If it is dropped, or its process dies, it counts as cancelled.
pub struct OpenBatch {
    db: Database,
    record: Batch,
    _alive: Lock,
}

impl Deref for OpenBatch {
    type Target = Batch;

    fn deref(&self) -> &Batch {
        &self.record
    }
}

impl DerefMut for OpenBatch {
    fn deref_mut(&mut self) -> &mut Batch {
        &mut self.record
    }
}

fn lock_name(id: BatchId) -> String {
    format!("batch-{id}")
}

impl OpenBatch {
    /// Records that it ended with nothing written, and returns the record.
    ///
    /// If a commit that reported an error went through after all, that record stands.
    pub fn end(self, outcome: BatchOutcome) -> Result<Batch> {
        self.db.store.catalog.write(|tx| {
            if let Some(committed) =
                tx.batch(self.id)?.filter(|batch| batch.outcome == BatchOutcome::Committed)
            {
                return Ok(committed);
            }
            let record = Batch { outcome, rows: 0, state: None, ..self.record.clone() };
            tx.put_batch(&record).map(|()| record)
        })
    }
}

impl Drop for OpenBatch {
    fn drop(&mut self) {
        self.db.store.files.forget_lock(&lock_name(self.id));
    }
}

impl Database {
    /// Numbers a batch and records that it has begun. Without a submitter, it is the author's.
    pub fn begin_batch(&self, mut record: Batch) -> Result<OpenBatch> {
        (record.started, record.outcome) = (self.now(), BatchOutcome::Running);
        if record.submitter.is_empty() {
            record.submitter = self.author();
        }
        let _alive = self.store.catalog.write_lazily(|tx| {
            record.id = tx.next_batch_id()?;
            record.version_id = tx.find_version(&record.version)?.map(|version| version.id);
            let alive = self.store.lock(&lock_name(record.id))?;
            tx.put_batch(&record).map(|()| alive)
        })?;
        Ok(OpenBatch { db: self.clone(), record, _alive })
    }

    /// The number that the next batch will probably get, for a dry run to use.
    pub fn next_batch_id(&self) -> Result<BatchId> {
        self.store.catalog.read(|tx| tx.next_batch_id())
    }

    /// One batch.
    pub fn batch(&self, id: BatchId) -> Result<Batch> {
        let missing = || {
            Error::not_found(format!("there is no batch {id}"))
                .with_hint("`strata batch list` shows them")
        };
        self.settled(self.store.catalog.read(|tx| tx.batch(id))?.ok_or_else(missing)?)
    }

    /// Up to `limit` batches, newest first.
    pub fn batches(&self, limit: usize) -> Result<Vec<Batch>> {
        self.all_settled(self.store.catalog.read(|tx| tx.newest_batches(limit))?)
    }

    /// The batches of packages with this fingerprint, oldest first.
    pub fn batches_with_fingerprint(&self, fingerprint: &str) -> Result<Vec<Batch>> {
        self.all_settled(self.store.catalog.read(|tx| tx.batches_with_fingerprint(fingerprint))?)
    }

    /// The batches of one arrival in an inbox, oldest first.
    pub fn batches_of_arrival(&self, arrival: &str) -> Result<Vec<Batch>> {
        self.all_settled(self.store.catalog.read(|tx| tx.batches_of_arrival(arrival))?)
    }

    fn all_settled(&self, batches: Vec<Batch>) -> Result<Vec<Batch>> {
        batches.into_iter().map(|batch| self.settled(batch)).collect()
    }

    /// A batch that is listed as running, and whose process has gone, was cancelled.
    fn settled(&self, batch: Batch) -> Result<Batch> {
        if batch.outcome != BatchOutcome::Running || self.store.is_locked(&lock_name(batch.id))? {
            return Ok(batch);
        }
        // It may have ended between the reading and the look at the lock.
        let batch = self.store.catalog.read(|tx| tx.batch(batch.id))?.unwrap_or(batch);
        Ok(if batch.outcome == BatchOutcome::Running {
            Batch { outcome: BatchOutcome::Cancelled, rows: 0, ..batch }
        } else {
            batch
        })
    }

    /// The highest version that a batch's changes have been posted to.
    pub fn reached_by(&self, batch: &Batch) -> Result<crate::Version> {
        self.store.catalog.read(|tx| tx.posted_to(state_to_revert(batch)?))
    }

    /// Takes a batch's changes back out of a version, as a new state. Without a version, that is
    /// the highest one that they have been posted to. Tables that the batch created stay, since
    /// later deliveries go to them too.
    pub fn revert_batch(
        &self,
        id: BatchId,
        version: Option<&str>,
        options: MergeOptions,
    ) -> Result<(crate::Version, Outcome)> {
        let mut batch = self.batch(id)?;
        let state = state_to_revert(&batch)?;
        let name = match version {
            Some(name) => name.to_owned(),
            None => self.reached_by(&batch)?.name,
        };
        let mut draft = self.edit(&name)?;
        let version = draft.version().clone();
        let conflicts = draft.revert_keeping_tables(state, options)?;
        if !conflicts.is_empty() {
            return Ok((version, Outcome { conflicts, ..Outcome::default() }));
        }
        batch.reverted_by = self.batch(id)?.reverted_by;
        Ok((version, draft.commit_with(&format!("Revert batch {id}"), Some(Note::Reverts(batch)))?))
    }
}

fn state_to_revert(batch: &Batch) -> Result<StateId> {
    let message = || format!("batch {} changed nothing, so there is nothing to revert", batch.id);
    batch.state.ok_or_else(|| Error::refused(message()))
}

/// What a state has to do with a batch, which is recorded in the same transaction.
#[derive(Clone)]
pub(crate) enum Note {
    Commits(Batch),
    Reverts(Batch),
}

impl Note {
    /// The batch's record, once `state` has been made.
    pub fn record(&self, state: Option<StateId>) -> Batch {
        match self.clone() {
            Self::Commits(batch) => Batch { outcome: BatchOutcome::Committed, state, ..batch },
            Self::Reverts(mut batch) => {
                batch.reverted_by.extend(state);
                batch
            }
        }
    }
}

impl Draft {
    /// Commits the draft and marks the batch as committed, in one transaction. `finish` is given
    /// what the state will change just before, to complete the record or to stop with an error.
    ///
    /// After an error the batch is still open, to be [ended](OpenBatch::end).
    pub fn commit_batch(
        self,
        message: &str,
        batch: &mut OpenBatch,
        finish: impl FnOnce(&mut Batch, &Outcome) -> Result<()>,
    ) -> Result<Outcome> {
        let prepared = self.prepare(message)?;
        finish(&mut batch.record, prepared.outcome())?;
        let note = Note::Commits(batch.record.clone());
        let outcome = prepared.commit(Some(note.clone()))?;
        batch.record = note.record(outcome.state);
        Ok(outcome)
    }
}

impl crate::store::catalog::Tx<'_> {
    /// A state, and then each state that a post has taken its changes up to.
    pub(crate) fn with_posts(&self, mut id: StateId) -> Result<Vec<StateId>> {
        let mut states = vec![id];
        loop {
            let version = self.state(id)?.version;
            if version == VersionId::DEFAULT {
                return Ok(states);
            }
            let later =
                self.own_states(version, Interval { after: id, ..Interval::ALL }, usize::MAX)?;
            // Only a full post raises the floor, and so is sure to have taken them all.
            let takes_it = |state: &&State| state.kind == StateKind::Posted && state.floor >= id;
            let Some(post) = later.iter().rev().find(takes_it) else { return Ok(states) };
            id = post.base;
            states.push(id);
        }
    }

    /// The version that a state's changes have reached, by being posted up.
    fn posted_to(&self, id: StateId) -> Result<crate::Version> {
        let last = self.with_posts(id)?.pop().unwrap_or(id);
        let version = self.version(self.state(last)?.version)?;
        if version.deleted {
            let name = &version.name;
            return Err(Error::not_found(format!(
                "version {name} has been deleted without posting them all"
            ))
            .with_hint("name the version to revert in with --version"));
        }
        Ok(version)
    }
}
