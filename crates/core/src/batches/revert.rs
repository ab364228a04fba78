//! Taking a batch's changes back out, and leaving what later batches have delivered.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use geostrata_model::{Error, ErrorKind, Result, Table, hint};

use super::rekeyed::Rekeyed;
use super::{Merges, Note};
use crate::key::Keys;
use crate::receipts::Undoing;
use crate::store::segment::Interval;
use crate::view::{KeySet, Pair, TableView};
use crate::{
    Batch, BatchId, By, Database, MergeOptions, Outcome, Side, Snapshot, StateKind, Version,
    VersionId, wider_key,
};

fn nothing_to_revert(batch: &Batch) -> Error {
    Error::refused(format!("batch {} changed nothing, so there is nothing to revert", batch.id))
}

/// The states just before and just after a batch. The tables that it created are in both, since
/// later deliveries go to them too.
fn around(db: &Database, batch: &Batch) -> Result<(Snapshot, Snapshot)> {
    let Some(state) = batch.state else {
        let merges = db.merges_of(batch)?.ok_or_else(|| nothing_to_revert(batch))?;
        let base = db.snapshot_of(merges.base)?;
        return Ok((base.clone(), base));
    };
    let after = db.snapshot_of(state)?;
    let mut before = db.snapshot_of(after.state.previous)?;
    for table in &after.schema.tables {
        if before.schema.across_widening(table).is_none() {
            before.schema_mut().put(table.clone());
        }
    }
    Ok((before, after))
}

/// Each table as it was before a batch, with the sorted keys that the batch wrote to it or that
/// its `merges` list.
fn written(
    before: &Snapshot,
    after: &Snapshot,
    merges: Option<&Merges>,
) -> Result<Vec<(Arc<Table>, Keys)>> {
    let touched = before.tables_touched(after)?;
    let mut written = Vec::new();
    for table in before.schema.tables.iter().filter(|it| after.schema.counterpart(it).is_some()) {
        let mut parts = Vec::from_iter(merges.map(|merges| merges.keys(table)).transpose()?);
        if table.ids().any(|id| touched.contains(&id)) {
            let old = before.view(table)?.with_batch();
            let new = after.counterpart(table)?.with_batch();
            parts.extend(Pair { old: &old, new: &new }.map(|changed| Ok(changed.keys))?);
        }
        let keys = Keys::sorted(parts.iter().flat_map(Keys::iter));
        if !keys.is_empty() {
            written.push((table.clone(), keys));
        }
    }
    Ok(written)
}

/// Those of some sorted keys whose rows one of the `merges` has delivered again, after batch `id`.
fn merged_after(id: BatchId, merges: &[Merges], table: &Table, keys: &Keys) -> Result<Keys> {
    let later = merges.iter().filter(|merges| merges.batch > id).map(|merges| merges.keys(table));
    let later = later.collect::<Result<Vec<_>>>()?;
    Ok(keys.iter().filter(|&key| later.iter().any(|merged| merged.contains(key))).collect())
}

impl TableView {
    /// Some keys, by the batch that their rows belong to. Those that belong to none are left out.
    fn by_batch(&self, keys: &Keys) -> Result<BTreeMap<BatchId, Keys>> {
        let mut groups = BTreeMap::<BatchId, Keys>::new();
        for (key, number) in keys.iter().zip(self.batch_numbers(&self.find(keys)?)?) {
            number.into_iter().for_each(|number| groups.entry(number).or_default().push(key));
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
    fn merges_of(&self, batch: &Batch) -> Result<Option<Merges>> {
        self.entries_of().get(&batch.id.to_string())
    }

    /// The version to revert a batch in: the highest that its changes have been posted to.
    pub fn reached_by(&self, batch: &Batch) -> Result<Version> {
        let Some(state) = batch.state else {
            self.merges_of(batch)?.ok_or_else(|| nothing_to_revert(batch))?;
            let own = self.version_by_id(batch.version_id.unwrap_or(VersionId::DEFAULT))?;
            return if own.deleted { self.version_by_id(VersionId::DEFAULT) } else { Ok(own) };
        };
        let version = self.store.catalog.read(|tx| tx.highest_reached(state))?;
        let name = &version.name;
        match self.partly_posted_to(batch, &version)? {
            Some(ancestor)
                if version.deleted || self.snapshot_of(version.head)?.has_reverted(batch)? =>
            {
                Ok(ancestor)
            }
            Some(_) => Err(Error::refused(format!(
                "some rows of batch {} have been posted from {name}, and others have not",
                batch.id
            ))
            .with_hint(hint!(
                "revert it with " {version = name.to_string()}
                ", and then once more without that, for the rows that have been posted"
            ))),
            None if version.deleted => Err(Error::not_found(format!(
                "version {name} has been deleted without posting batch {}",
                batch.id
            ))
            .with_hint(hint!("if another version has its rows, name that with " {version}))),
            None => Ok(version),
        }
    }

    /// The highest ancestor of a batch's `version` that has rows of it, from posts of a selection.
    pub(super) fn partly_posted_to(
        &self,
        batch: &Batch,
        version: &Version,
    ) -> Result<Option<Version>> {
        let Some(state) = batch.state.filter(|_| version.parent.is_some()) else { return Ok(None) };
        let since = Interval { after: state, ..Interval::ALL };
        let later = self.store.catalog.read(|tx| tx.own_states(version.id, since, usize::MAX))?;
        if !later.iter().any(|state| state.kind == StateKind::Posted) {
            return Ok(None);
        }
        let (before, after) = match around(self, batch) {
            Err(error) if error.kind() == ErrorKind::Pruned => return Ok(None),
            states => states?,
        };
        let written = written(&before, &after, None)?;
        let mut highest = None;
        let mut next = version.parent;
        while let Some(id) = next {
            let ancestor = self.version_by_id(id)?;
            next = ancestor.parent;
            for (table, keys) in written.iter().filter(|_| !ancestor.deleted) {
                let view = self.snapshot_of(ancestor.head)?.counterpart(table)?;
                if view.by_batch(keys)?.contains_key(&batch.id) {
                    highest = Some(ancestor.clone());
                }
            }
        }
        Ok(highest)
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
        let batch = self.batch(id)?;
        if draft.base().has_reverted(&batch)? {
            return Err(Error::refused(format!("batch {id} has been reverted in {name} already"))
                .with_hint("to have its rows again, load the package again"));
        }
        let (before, after) = around(self, &batch)?;
        let mut sides = [after, before, draft.base().clone()];
        wider_key::align(&mut sides)?;
        let [mut after, mut before, head] = sides;
        let mut merges = self.standing_merges()?;
        merges.retain(|merges| merges.batch != id);
        let spares_later_rows = options.favor != Some(Side::Edit);
        let mut left = 0;
        let mut has_any = batch.state.is_none();
        let mut rekeyed = Vec::new();
        let mut conflicts = Vec::new();
        for (table, keys) in written(&before, &after, self.merges_of(&batch)?.as_ref())? {
            self.pass_over_reverted(&head, &mut before, (&table, &keys), &merges)?;
            let now = head.counterpart(&table)?;
            let mut owners = now.by_batch(&keys)?;
            has_any |= owners.contains_key(&id);
            let mut later = Vec::from_iter(owners.split_off(&BatchId(id.0 + 1)).into_values());
            later.push(now.lookup(merged_after(id, &merges, &table, &keys)?)?.present().keys);
            let mut kept = Vec::new();
            let undone = before.view(&table)?;
            let delivered = after.counterpart(&table)?;
            for row in Rekeyed::find(&table, &keys, [&after, &head])? {
                let undoing = Pair { old: &delivered, new: &undone }.changed(row.old.clone())?;
                let is_deleted = undoing.new.iter().any(|pick| !pick.is_some());
                let clashes = is_deleted || undoing.len() > 0 && options.by == By::Object;
                if spares_later_rows && now.batch_numbers(&now.find(&row.new)?)?[0] > Some(id) {
                    later.push(row.old);
                } else if clashes && options.favor.is_none() {
                    conflicts.push(row.conflict([&after, &before, &head])?);
                } else if clashes && spares_later_rows {
                    kept.push(row.old);
                } else {
                    rekeyed.push(row);
                }
            }
            if spares_later_rows {
                let later = Keys::sorted(later.iter().flat_map(Keys::iter));
                left += later.len() as u64;
                kept.push(later);
            }
            // With the same row on both sides of the batch, the merge finds nothing to undo in it.
            after.take_rows(&undone, Keys::sorted(kept.iter().flat_map(Keys::iter)))?;
        }
        rekeyed.sort_by_cached_key(|row| before.schema.depth(&row.table));
        for row in &rekeyed {
            row.follow(&mut before)?;
            row.follow(&mut after)?;
        }
        if let Some(state) = batch.state {
            draft.note_undoing(&Undoing { first: state, last: state, table: None });
        }
        // The merge takes a row with a new key for a deleted one, and may report it too.
        let row_of = |conflict: &crate::Conflict| {
            (conflict.table.id, conflict.key.as_deref().map(crate::key_text))
        };
        let reported = HashSet::<_>::from_iter(conflicts.iter().map(row_of));
        let merged = draft.merge_states(after, before, options)?;
        conflicts.extend(merged.into_iter().filter(|it| !reported.contains(&row_of(it))));
        if !conflicts.is_empty() {
            return Ok((version, self.preview.stopped_by(conflicts)?));
        }
        // A version that never had the batch says nothing about it.
        let had_it = has_any
            || left > 0 && head.has_had(&batch)?
            || !draft.base().diff(draft.snapshot())?.is_empty();
        let outcome = draft
            .commit_with(&format!("Revert batch {id}"), had_it.then_some(Note::Reverts(batch)))?;
        Ok((version, Outcome { left, ..outcome }))
    }

    /// Keeps the revert of a state from taking out a batch's rows that a later batch has merged
    /// into. The merge cannot see those, since they have not changed at all.
    pub(crate) fn spare_merged_rows(
        &self,
        after: &mut Snapshot,
        before: &Snapshot,
        favor: Option<Side>,
    ) -> Result<()> {
        let merges = self.standing_merges()?;
        if merges.is_empty() || favor == Some(Side::Edit) {
            return Ok(());
        }
        for (table, keys) in written(before, after, None)? {
            let undone = before.view(&table)?;
            for (id, keys) in after.counterpart(&table)?.by_batch(&keys)? {
                let numbers = undone.batch_numbers(&undone.find(&keys)?)?;
                let delivered = keys.iter().zip(numbers).filter(|(_, old)| *old < Some(id));
                let delivered = delivered.map(|(key, _)| key).collect();
                let merged = merged_after(id, &merges, &table, &delivered)?;
                if let Some(key) = merged.iter().next().filter(|_| favor.is_none()) {
                    let problem =
                        format!("a later batch has delivered this row of batch {id} again");
                    let error = Error::refused(problem).in_table(&table.name);
                    return Err(error.at_key(crate::key::show(&table, key)).with_hint(hint!(
                        "add " {favor = "target"} " to leave such rows, or " {favor = "edit"}
                        " to undo them too"
                    )));
                }
                after.take_rows(&undone, merged)?;
            }
        }
        Ok(())
    }

    /// An earlier batch may have been reverted while this one held its rows. Those rows must not
    /// come back, so `before` gets them as they were before that batch, unless one of the `merges`
    /// holds them too.
    fn pass_over_reverted(
        &self,
        head: &Snapshot,
        before: &mut Snapshot,
        (table, keys): (&Arc<Table>, &Keys),
        merges: &[Merges],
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
            let (mut its_before, mut its_after) = match around(self, &earlier) {
                Err(error) if error.kind() == ErrorKind::Pruned => continue,
                states => states?,
            };
            its_before.widen_key_like(table)?;
            its_after.widen_key_like(table)?;
            let held = merged_after(id, merges, table, &keys)?;
            // A row that has been edited since that batch is no longer only its work.
            let delivered = its_after.view(table)?;
            let rows = |view: &TableView| view.values(&view.lookup(keys.clone())?);
            let unedited =
                rows(&view)?.into_iter().zip(rows(&delivered)?).map(|(now, then)| now == then);
            let free = keys.iter().zip(unedited);
            let free = free.filter(|&(key, is_unedited)| is_unedited && !held.contains(key));
            before.take_rows(&its_before.view(table)?, free.map(|(key, _)| key).collect())?;
        }
    }
}
