//! Whether the edit and the target mean the same row by a surrogate key.

use std::collections::BTreeMap;
use std::sync::Arc;

use geostrata_model::{KeyKind, Result, StateId, Table};

use super::Side;
use crate::key::{Key, Keys};
use crate::revival::{Revival, VersionState};
use crate::view::{KeySet, Pair};
use crate::{Snapshot, StateKind, TableView};

/// Where the edit's rows come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    /// The edit follows the ancestor, so the rows that it adds may be new.
    Forward,
    /// The edit is the state before the ancestor, so the rows that it adds are old ones.
    Backward,
}

fn encode(keys: &[i64]) -> Keys {
    let mut encoded = Keys::default();
    keys.iter().for_each(|&key| encoded.push(Key(&Key::of_integer(key))));
    encoded
}

/// Of some sorted keys that the ancestor lacks and both sides have, returns those of rows that both
/// have brought back. If they brought back equal values, the ancestor is given the row, so that the
/// edits since then merge as usual.
pub(super) fn reunite(
    [ancestor, edit, target]: &mut [Snapshot; 3],
    direction: Direction,
    table: &Arc<Table>,
    keys: &[i64],
) -> Result<Vec<i64>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let ours = match direction {
        Direction::Forward => edit.revivals_since(ancestor, table)?,
        Direction::Backward => edit.as_revivals(table, &encode(keys))?,
    };
    let theirs = target.revivals_since(ancestor, table)?;
    // A delete can be reverted in a version that it never reached, and that has the row still.
    let reached =
        target.visible(ancestor.state.version).is_some_and(|own| own.upto >= ancestor.id());
    let never_deleted =
        (direction == Direction::Backward && !reached).then_some(VersionState::UNKNOWN);
    let source = |revivals: &[Revival], key| {
        revivals.iter().rfind(|revival| revival.contains(key)).map(|revival| revival.source)
    };
    let mut by_sources: BTreeMap<_, Vec<i64>> = BTreeMap::new();
    for &key in keys {
        if let Some(sources) = source(&ours, key).zip(source(&theirs, key).or(never_deleted)) {
            by_sources.entry(sources).or_default().push(key);
        }
    }
    for ((ours, theirs), keys) in &by_sources {
        give_rows(ancestor, table, [ours.state, theirs.state], encode(keys))?;
    }
    Ok(by_sources.into_values().flatten().collect())
}

/// Gives the ancestor the rows with these keys that are equal in both sources.
fn give_rows(
    ancestor: &mut Snapshot,
    table: &Table,
    sources: [StateId; 2],
    keys: Keys,
) -> Result<()> {
    let Some(table) = ancestor.schema.counterpart(table).cloned() else { return Ok(()) };
    let [ours, theirs] = sources.map(|source| readable_as(ancestor, source, &table));
    let (Some(old), Some(new)) = (ours?, theirs?) else { return Ok(()) };
    let pair = Pair { old: &old, new: &new };
    let differing = pair.changed(keys.clone())?.keys;
    let differing: std::collections::HashSet<Key<'_>> = differing.iter().collect();
    let mut equal = KeySet::default();
    equal.add_keys(keys.iter().filter(|key| !differing.contains(key)).collect(), new.row_bytes());
    ancestor.stage_copies(&table, new.copy_keys(&ancestor.store, &equal)?)
}

/// A state's rows in the columns of `table`; none if it is pruned, or they may not fit those.
fn readable_as(any: &Snapshot, state: StateId, table: &Arc<Table>) -> Result<Option<TableView>> {
    let Some(state) = any.at_if_kept(state)? else { return Ok(None) };
    let fits = state.schema.counterpart(table).is_some_and(|then| {
        let mut columns = table.columns.iter();
        columns.all(|now| then.counterpart(now).is_none_or(|then| then.ty.widens_to(now.ty)))
    });
    fits.then(|| state.view(table)).transpose()
}

/// Of some keys whose rows both sides have changed, those that a side has deleted and then written
/// again with other values, not by undoing the delete. Each may stand for two different rows.
pub(super) fn reused(
    sides: &[Snapshot; 3],
    table: &Arc<Table>,
    keys: &[i64],
) -> Result<Vec<(i64, Side)>> {
    let mut found = Vec::new();
    let ancestor = &sides[Side::Ancestor as usize];
    for side in [Side::Edit, Side::Target].into_iter().filter(|_| !keys.is_empty()) {
        let snapshot = &sides[side as usize];
        let writes = snapshot.writes_since(ancestor, table)?;
        if !writes.has_deletes() {
            continue;
        }
        let revivals = snapshot.revivals_since(ancestor, table)?;
        let old = ancestor.counterpart(table)?;
        for key in encode(keys).iter() {
            let writes = writes.of(key)?;
            let Some(last) = writes.iter().rposition(|write| write.is_delete) else { continue };
            let Some(again) = writes[last + 1..].iter().find(|it| it.lies_over(&writes[last]))
            else {
                continue;
            };
            let kind = snapshot.store.catalog.read(|tx| tx.state(again.state))?.kind;
            let pair = Pair { old: &old, new: &again.view(table) };
            if matches!(kind, StateKind::Edit | StateKind::Post)
                && !revivals.iter().any(|revival| revival.contains(key.integer()))
                && pair.changed(Keys::from_iter([key]))?.len() > 0
            {
                found.push((key.integer(), side));
            }
        }
    }
    Ok(found)
}

/// Notes the rows of the ancestor that one side deleted, and that a decision has kept in `work`.
pub(super) fn note_kept(
    [ancestor, edit, target]: &[Snapshot; 3],
    work: &mut Snapshot,
) -> Result<()> {
    for side in [edit, target] {
        let diff = ancestor.diff_where(side, |table| table.key_kind == KeyKind::Surrogate)?;
        for diff in diff.tables.iter().filter(|diff| diff.counts().deleted > 0) {
            let view = work.counterpart(diff.table())?;
            let rows = diff.changed()?.iter().flat_map(|it| it.keys.iter().zip(&it.new));
            let deleted = rows.filter(|(_, new)| !new.is_some()).map(|(key, _)| key);
            let kept = view.lookup(Keys::sorted(deleted))?.present().keys;
            work.revivals.extend(ancestor.as_revivals(view.table(), &kept)?);
        }
    }
    Ok(())
}
