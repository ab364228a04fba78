//! The life of a batch: begun, then committed with its state or ended without one.

mod cancel;
mod coverage;
mod rekeyed;
mod revert;
mod status;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use geostrata_model::{Error, Result, StateId, hint};

pub use self::coverage::Coverage;
use self::coverage::Merges;
pub(crate) use self::coverage::Overwrites;
pub use self::status::BatchStatus;
use crate::store::files::Lock;
use crate::{Batch, BatchId, BatchOutcome, Database, Diff, Draft, Outcome, VersionId};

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
                .with_hint(hint!({strata batch list} " shows them"))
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

    /// A batch with its status. One that is listed as running, and whose process has gone, was
    /// cancelled.
    fn settled(&self, batch: Batch) -> Result<Batch> {
        if batch.outcome == BatchOutcome::Committed {
            return Ok(Batch { status: self.status_of(&batch)?, ..batch });
        }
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
                batch.is_superseded |= state.is_none();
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
        let is_in_default = self.version().id == VersionId::DEFAULT;
        let prepared = self.prepare(message)?;
        finish(&mut batch.record, prepared.outcome())?;
        let note = Note::Commits(batch.record.clone());
        let outcome = prepared.commit(Some(note.clone()))?;
        let status = if is_in_default { BatchStatus::Posted } else { BatchStatus::Waiting };
        batch.record =
            Batch { status: outcome.state.map(|_| status), ..note.record(outcome.state) };
        Ok(outcome)
    }
}

impl Diff {
    /// For each batch, how many of its rows have other values now and belong to another.
    pub(crate) fn overwritten(&self) -> Result<BTreeMap<BatchId, u64>> {
        let mut counts = BTreeMap::new();
        for diff in
            self.tables.iter().filter(|diff| diff.counts().updated > 0 && diff.old.has_batches())
        {
            for changed in diff.changed()? {
                let numbers = diff
                    .old
                    .batch_numbers(&changed.old)?
                    .into_iter()
                    .zip(diff.new.batch_numbers(&changed.new)?);
                for (old, _) in numbers.filter(|(old, new)| new.is_some() && old != new) {
                    old.into_iter().for_each(|old| *counts.entry(old).or_default() += 1);
                }
            }
        }
        Ok(counts)
    }
}
