//! Taking a batch's changes back out, and leaving what later batches have delivered.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use geostrata_model::{Error, ErrorKind, Result, StateId, Table, hint};

use super::Note;
use crate::key::Keys;
use crate::receipts::Undoing;
use crate::view::{Grain, KeySet, Pair, TableView};
use crate::{Batch, BatchId, Database, MergeOptions, Outcome, Side, Snapshot, Version};

fn state_to_revert(batch: &Batch) -> Result<StateId> {
    let message = || format!("batch {} changed nothing, so there is nothing to revert", batch.id);
    batch.state.ok_or_else(|| Error::refused(message()))
}

/// The states just before and just after a batch. The tables that it created are in both, since
/// later deliveries go to them too.
fn around(db: &Database, batch: &Batch) -> Result<(Snapshot, Snapshot)> {
    let after = db.snapshot_of(state_to_revert(batch)?)?;
    let mut before = db.snapshot_of(after.state.previous)?;
    for table in &after.schema.tables {
        if before.schema.across_widening(table).is_none() {
            before.schema_mut().put(table.clone());
        }
    }
    Ok((before, after))
}

/// Each table as it was before a batch, with the keys that the batch wrote to it, in order.
fn written(before: &Snapshot, after: &Snapshot) -> Result<Vec<(Arc<Table>, Vec<Keys>)>> {
    let touched = before.tables_touched(after)?;
    let mut written = Vec::new();
    for table in before.schema.tables.iter().filter(|it| it.ids().any(|id| touched.contains(&id))) {
        let keys =
            Pair { old: &before.view(table)?, new: &after.counterpart(table)? }.candidates()?;
        let parts = keys
            .ranges(Grain::Probe)?
            .iter()
            .map(|range| keys.keys(range))
            .collect::<Result<_>>()?;
        written.push((table.clone(), parts));
    }
    Ok(written)
}

impl TableView {
    /// Some keys, by the batch that their rows belong to. Those that belong to none are left out.
    fn by_batch(&self, parts: &[Keys]) -> Result<BTreeMap<BatchId, Keys>> {
        let mut groups = BTreeMap::<BatchId, Keys>::new();
        for keys in parts {
            for (key, number) in keys.iter().zip(self.batch_numbers(&self.find(keys)?)?) {
                number.into_iter().for_each(|number| groups.entry(number).or_default().push(key));
            }
        }
        Ok(groups)
    }
}

impl Snapshot {
    /// Makes the rows with some keys, or their absence, what they are in `source`.
    fn take_rows(&mut self, source: &TableView, keys: Keys) -> Result<()> {
        let Some(table) = self.schema.counterpart(&source.table).cloned() else { return Ok(()) };
        let mut set = KeySet::default();
        set.add_keys(keys, source.row_bytes());
        self.stage_copies(&table, source.copy_keys(&self.store, &set)?)
    }
}

impl Database {
    /// The version to revert a batch in: the highest that its changes have been posted to.
    pub fn reached_by(&self, batch: &Batch) -> Result<Version> {
        let state = state_to_revert(batch)?;
        let version = self.store.catalog.read(|tx| tx.highest_reached(state))?;
        let name = &version.name;
        if version.deleted {
            return Err(Error::not_found(format!(
                "version {name} has been deleted without posting them all"
            ))
            .with_hint(hint!("name the version to revert in with " {version})));
        }
        let Some(parent) = version.parent else { return Ok(version) };
        let parent = self.snapshot_of(self.version_by_id(parent)?.head)?;
        let (before, after) = around(self, batch)?;
        for (table, keys) in written(&before, &after)? {
            if parent.counterpart(&table)?.by_batch(&keys)?.contains_key(&batch.id) {
                return Err(Error::refused(format!(
                    "some rows of batch {} have been posted from {name}, and others have not",
                    batch.id
                ))
                .with_hint(hint!(
                    "revert it with " {version = name.to_string()}
                    ", and then post that version's changes to those rows"
                )));
            }
        }
        Ok(version)
    }

    /// Takes a batch's changes back out of a version, as a new state. Without a version, that is
    /// the one that it has [reached](Self::reached_by). Rows that a later batch has delivered stay,
    /// unless the edit is favored.
    pub fn revert_batch(
        &self,
        id: BatchId,
        version: Option<&str>,
        options: MergeOptions,
    ) -> Result<(Version, Outcome)> {
        let name = match version {
            Some(name) => name.to_owned(),
            None => self.reached_by(&self.batch(id)?)?.name,
        };
        let mut draft = self.edit(&name)?;
        let version = draft.version().clone();
        let head = draft.base().clone();
        let batch = self.batch(id)?;
        if head.has_reverted(&batch)? {
            return Err(Error::refused(format!("batch {id} has been reverted in {name} already"))
                .with_hint("to have its rows again, load the package again"));
        }
        let (mut before, mut after) = around(self, &batch)?;
        let mut left = 0;
        let mut has_any = false;
        for (table, keys) in written(&before, &after)? {
            self.pass_over_reverted(&head, &mut before, (&table, &keys))?;
            let mut now = head.counterpart(&table)?.by_batch(&keys)?;
            let later = now.split_off(&BatchId(id.0 + 1));
            has_any |= now.contains_key(&id);
            // With the same row on both sides of the batch, the merge finds nothing to undo in it.
            for keys in later.into_values().filter(|_| options.favor != Some(Side::Edit)) {
                left += keys.len() as u64;
                after.take_rows(&before.view(&table)?, keys)?;
            }
        }
        draft.note_undoing(&Undoing { first: after.id(), last: after.id(), table: None });
        let conflicts = draft.merge_states(after, before, options)?;
        if !conflicts.is_empty() {
            return Ok((version, self.preview.stopped_by(conflicts)?));
        }
        // A version that never had the batch says nothing about it.
        let had_it = has_any || left > 0 || !draft.base().diff(draft.snapshot())?.is_empty();
        let outcome = draft
            .commit_with(&format!("Revert batch {id}"), had_it.then_some(Note::Reverts(batch)))?;
        Ok((version, Outcome { left, ..outcome }))
    }

    /// An earlier batch may have been reverted while this one held its rows. Those rows must not
    /// come back, so `before` gets them as they were before that batch.
    fn pass_over_reverted(
        &self,
        head: &Snapshot,
        before: &mut Snapshot,
        (table, keys): (&Arc<Table>, &[Keys]),
    ) -> Result<()> {
        let mut seen = HashSet::new();
        loop {
            let view = before.view(table)?;
            let newest = view.by_batch(keys)?.into_iter().rev().find(|(id, _)| seen.insert(*id));
            let Some((id, keys)) = newest else { return Ok(()) };
            let earlier = self.batch(id)?;
            if earlier.state.is_none() || !head.has_reverted(&earlier)? {
                continue;
            }
            let (its_before, its_after) = match around(self, &earlier) {
                Err(error) if error.kind() == ErrorKind::Pruned => continue,
                states => states?,
            };
            // A row that has been edited since that batch is no longer only its work.
            let delivered = its_after.view(table)?;
            let rows = |view: &TableView| view.values(&view.lookup(keys.clone())?);
            let unedited =
                rows(&view)?.into_iter().zip(rows(&delivered)?).map(|(now, then)| now == then);
            let unedited = keys.iter().zip(unedited).filter(|(_, is_unedited)| *is_unedited);
            before.take_rows(&its_before.view(table)?, unedited.map(|(key, _)| key).collect())?;
        }
    }
}
