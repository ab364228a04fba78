//! The totals of differences, for when the rows themselves are not wanted.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use geostrata_model::{Result, StateId};

use super::{Counts, Diff};
use crate::mutex::held;
use crate::view::{Grain, KeySet, Pair};
use crate::{Snapshot, TableCounts, parallel};

/// With more rows of its own than this, a version's totals are as quickly counted afresh.
const FEW_ROWS: usize = 20_000;

/// Totals between committed states, which never change. Many versions share one base and parent.
#[derive(Default)]
pub(crate) struct KnownTotals(Mutex<HashMap<[StateId; 2], Arc<[TableCounts]>>>);

impl Diff {
    pub(crate) fn totals(&self) -> Vec<TableCounts> {
        let totals = self.tables_and_views().map(|diff| TableCounts {
            id: diff.table().id,
            table: diff.table().name.clone(),
            counts: diff.counts(),
        });
        totals.collect()
    }
}

impl Pair<'_> {
    fn counts_among(self, keys: &KeySet) -> Result<Counts> {
        let count = |range: &_| Ok(self.changed(keys.keys(range)?)?.counts());
        Ok(parallel::map(&keys.ranges(Grain::Probe)?, count)?.into_iter().sum())
    }
}

/// The totals from `edit` to `merged`, which is what became of it when its base moved from
/// `ancestor` to `target`.
///
/// Outside the version's own rows those are the parent's totals, so reconciling a thousand
/// versions compares the parent's changes once.
pub(crate) fn incoming(
    [ancestor, edit, target]: [&Snapshot; 3],
    merged: &Snapshot,
) -> Result<Vec<TableCounts>> {
    if [edit, target, merged].iter().any(|other| other.schema != ancestor.schema) {
        return edit.totals(merged, &edit.diff(merged)?);
    }
    let mut touched = ancestor.tables_touched(edit)?;
    touched.extend(target.tables_touched(merged)?);
    let mut own = Vec::new();
    for table in
        merged.schema.tables.iter().filter(|table| table.ids().any(|id| touched.contains(&id)))
    {
        let views =
            [ancestor.view(table)?, edit.view(table)?, target.view(table)?, merged.view(table)?];
        let mut keys = Pair { old: &views[0], new: &views[1] }.candidates()?;
        keys.extend(Pair { old: &views[2], new: &views[3] }.candidates()?);
        own.push((table.id, views, keys));
    }
    if own.iter().map(|(.., keys)| keys.rows()).sum::<usize>() > FEW_ROWS {
        return Ok(edit.diff(merged)?.totals());
    }
    let (parents, mut totals) = (known(ancestor, target)?, Vec::new());
    for table in &merged.schema.tables {
        let mut counts = parents
            .iter()
            .find(|total| total.id == table.id)
            .map_or_else(Counts::default, |total| total.counts);
        if let Some((_, [ancestor, edit, target, merged], keys)) =
            own.iter().find(|(id, ..)| *id == table.id)
        {
            counts = counts - Pair { old: ancestor, new: target }.counts_among(keys)?
                + Pair { old: edit, new: merged }.counts_among(keys)?;
        }
        totals.extend((counts.total() > 0).then(|| TableCounts {
            id: table.id,
            table: table.name.clone(),
            counts,
        }));
    }
    Ok(totals)
}

fn known(from: &Snapshot, to: &Snapshot) -> Result<Arc<[TableCounts]>> {
    let (KnownTotals(known), pair) = (&from.store.totals, [from.id(), to.id()]);
    if let Some(totals) = held(known).get(&pair) {
        return Ok(totals.clone());
    }
    let (totals, mut known) = (from.diff(to)?.totals().into(), held(known));
    if known.len() >= 1024 {
        known.clear();
    }
    Ok(known.entry(pair).or_insert(totals).clone())
}
