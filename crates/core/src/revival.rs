//! Remembering that a deleted row has been brought back, and so is no new row.
//!
//! A surrogate key alone cannot tell: a file with no record can give a new row any key. So a revert,
//! a restore or a merge that brings rows back stores a *revival* with its state, which lists their
//! keys and the state that they were taken from. Revivals are never pruned.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use geostrata_model::{KeyKind, Result, StateId, Table, TableId};

use crate::identity::Move;
use crate::key::{Key, Keys};
use crate::{Snapshot, TableDiff, VersionId};

/// A state, with the version that it was made in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionState {
    pub state: StateId,
    pub version: VersionId,
}

impl VersionState {
    /// Stands for a state that is not known. It has no rows, and no other state shows it.
    pub const UNKNOWN: Self = Self { state: StateId::EMPTY, version: VersionId::DEFAULT };
}

/// Rows of a table with a surrogate key that have been brought back.
#[derive(Clone, Debug)]
pub(crate) struct Revival {
    pub table: TableId,
    /// The state that they were taken from.
    pub source: VersionState,
    /// Their keys, in order.
    pub keys: Vec<RangeInclusive<i64>>,
}

impl Revival {
    /// Takes keys in rising order.
    fn new(table: &Table, source: VersionState, keys: impl IntoIterator<Item = i64>) -> Self {
        let mut ranges: Vec<RangeInclusive<i64>> = Vec::new();
        for key in keys {
            match ranges.last_mut() {
                Some(last) if last.end().checked_add(1) == Some(key) => *last = *last.start()..=key,
                _ => ranges.push(key..=key),
            }
        }
        Self { table: table.id, source, keys: ranges }
    }

    pub fn contains(&self, key: i64) -> bool {
        let index = self.keys.partition_point(|range| *range.end() < key);
        self.keys.get(index).is_some_and(|range| range.contains(&key))
    }
}

impl TableDiff {
    fn inserted_keys(&self) -> Result<Keys> {
        let rows = self.changed()?.iter().flat_map(|changed| changed.keys.iter().zip(&changed.old));
        Ok(rows.filter(|(_, old)| !old.is_some()).map(|(key, _)| key).collect())
    }
}

impl Snapshot {
    /// The revivals that taking the rows with some sorted keys from this state would be.
    pub(crate) fn as_revivals(&self, table: &Arc<Table>, keys: &Keys) -> Result<Vec<Revival>> {
        if table.key_kind != KeyKind::Surrogate {
            return Ok(Vec::new());
        }
        let view = self.counterpart(table)?;
        let mut by_source: BTreeMap<VersionState, Vec<i64>> = BTreeMap::new();
        for (key, pick) in keys.iter().zip(view.find(keys)?).filter(|(_, pick)| pick.is_some()) {
            // An inherited row is credited to the base, which more versions have in common. A
            // staged row has a negative rank, and no state.
            let rank = usize::try_from(view.sources[pick.source as usize].rank);
            let source = rank.map_or(VersionState::UNKNOWN, |rank| {
                let layer = self.layers[rank];
                VersionState { state: layer.visible.upto, version: layer.version }
            });
            by_source.entry(source).or_default().push(key.integer());
        }
        Ok(by_source.into_iter().map(|(source, keys)| Revival::new(table, source, keys)).collect())
    }

    /// Notes that the rows with some sorted keys are those of `source`, where it has them. They get
    /// back the [ids](crate::RowId) that they had there.
    pub(crate) fn note_revived(
        &mut self,
        table: &Arc<Table>,
        keys: &Keys,
        source: &Self,
    ) -> Result<()> {
        self.revivals.extend(source.as_revivals(table, keys)?);
        let (ours, theirs) = (self.row_ids(table)?, source.row_ids(table)?);
        let rekeyed = source.counterpart(table)?.lookup(ours.differences(&theirs))?.present().keys;
        let view = self.view(table)?;
        for key in rekeyed.iter().filter(|&key| keys.contains(key)) {
            let origin = theirs.origin(key);
            // If the row also lives on under another key, the id stays with that.
            if !view.find(&Keys::from_iter([ours.holder(origin)]))?[0].is_some() {
                let (key, origin) = (key.0.to_vec(), origin.0.to_vec());
                self.moves.push(Move { table: table.id, key, origin });
            }
        }
        Ok(())
    }

    /// Notes that the rows which have been added since `before` are those of `source`.
    pub(crate) fn note_revived_since(&mut self, before: &Self, source: &Self) -> Result<()> {
        for diff in before.diff(self)?.tables.iter().filter(|diff| diff.counts().inserted > 0) {
            self.note_revived(diff.table(), &diff.inserted_keys()?, source)?;
        }
        Ok(())
    }

    /// Whether a state has led to this one, and not to `ancestor`.
    fn gained(&self, VersionState { state, version }: VersionState, ancestor: &Self) -> bool {
        self.visible(version).is_some_and(|ours| match ancestor.visible(version) {
            Some(theirs) => theirs.upto < state && state <= ours.upto,
            // What has been posted from a version below the ancestor's counts in the parent.
            None => ours.contains(state),
        })
    }

    /// The revivals, oldest first, whose rows have reached this state since `ancestor`: those that it
    /// made or inherited, and those that were taken from it.
    pub(crate) fn revivals_since(&self, ancestor: &Self, table: &Table) -> Result<Vec<Revival>> {
        let is_new = |state| self.gained(state, ancestor);
        let mut revivals = self
            .store
            .catalog
            .read(|tx| tx.revivals(table, |made, source| is_new(made) || is_new(source)))?;
        revivals.extend(self.revivals.iter().filter(|it| table.answers_to(it.table)).cloned());
        Ok(revivals)
    }

    /// The revivals that a post takes to the parent, which it changes by `diff`. This is the result
    /// of merging `edit` against `ancestor`.
    pub(crate) fn posted_revivals(
        &self,
        ancestor: &Self,
        edit: &Self,
        diff: &crate::Diff,
    ) -> Result<Vec<Revival>> {
        let mut posted = Vec::new();
        for diff in diff.tables.iter().filter(|diff| diff.counts().inserted > 0) {
            let table = diff.table();
            if table.key_kind != KeyKind::Surrogate {
                continue;
            }
            let mut revivals = edit.revivals_since(ancestor, table)?;
            revivals.extend(self.revivals.iter().filter(|it| table.answers_to(it.table)).cloned());
            if revivals.is_empty() {
                continue;
            }
            let inserted = diff.inserted_keys()?;
            for revival in revivals {
                let keys = inserted.iter().map(Key::integer).filter(|&key| revival.contains(key));
                posted.push(Revival::new(table, revival.source, keys));
            }
        }
        posted.retain(|revival| !revival.keys.is_empty());
        Ok(posted)
    }
}
