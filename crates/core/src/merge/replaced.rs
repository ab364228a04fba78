//! New references to a key under which the other side has put another row.
//!
//! No constraint is broken then, and yet the reference was meant for a row that is gone.

use geostrata_model::Result;

use super::conflict::Judge;
use super::moved::Fate;
use super::{Conflict, ConflictKind, Side};
use crate::Snapshot;
use crate::key::{self, Key, Keys};
use crate::link::Link;
use crate::schema::column_names;

/// Returns a conflict for each such reference. Keeping the side that made it keeps the reference,
/// now to the other row. Keeping another side makes the referring row as that side has it.
pub(super) fn settle_references(
    sides: &[Snapshot; 3],
    work: &mut Snapshot,
    judge: &Judge,
) -> Result<Vec<Conflict>> {
    let mut conflicts = Vec::new();
    for (referrer, replacer) in [(Side::Edit, Side::Target), (Side::Target, Side::Edit)] {
        let schema = &sides[referrer as usize].schema;
        let links = schema.tables.iter().flat_map(|table| schema.links_from(table));
        for link in links.filter(|link| link.is_to_key()) {
            let Some(table) = work.schema.counterpart(link.child).cloned() else { continue };
            for (child, parent) in misled(sides, (referrer, replacer), link, judge)? {
                let keys = Keys::from_iter([Key(&child)]);
                let [ancestor, edit, target] = sides.each_ref().map(|side| {
                    let view = side.counterpart(&table)?;
                    view.values_as(&table, &view.lookup(keys.clone())?).map(|mut it| it.remove(0))
                });
                let rows = [ancestor?, edit?, target?];
                let (mut conflict, about) =
                    judge.row_conflict(ConflictKind::Constraint, &table, rows.clone());
                let decision = judge.decide(about.with(&parent).choice(), None);
                if let Some(kept) = decision.kept.filter(|&kept| kept != referrer) {
                    let origin = sides[kept as usize].counterpart(&table)?;
                    work.put_row(&table, keys, rows[kept as usize].as_deref(), &origin)?;
                }
                conflict.columns = column_names(link.child, link.columns);
                conflict.detail = format!(
                    "the {referrer} refers to {} {}, and the {replacer} has put another row under \
                     that key",
                    link.parent.name,
                    key::show(link.parent, Key(&parent))
                );
                conflict.decisions.push(decision);
                conflicts.push(conflict);
            }
        }
    }
    Ok(conflicts)
}

/// The keys of the rows that `referrer` has made refer to a replaced row, each with that row's key.
fn misled(
    sides: &[Snapshot; 3],
    (referrer, replacer): (Side, Side),
    link: Link<'_>,
    judge: &Judge,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let [ancestor, ours, theirs] =
        [Side::Ancestor, referrer, replacer].map(|it| &sides[it as usize]);
    let parent = link.parent;
    let may_be_replaced = parent.global_id().is_some() || judge.fates.has_any(replacer, parent);
    if !may_be_replaced || ancestor.diff_where(theirs, |table| table.is(parent))?.is_empty() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for diff in &ancestor.diff_where(ours, |table| table.is(link.child))?.tables {
        for changed in diff.changed()? {
            let changed = changed.filter(|row| changed.new[row].is_some());
            let then = link.targets(&diff.old, &changed.old_rows())?;
            let now = link.targets(&diff.new, &changed.new_rows())?;
            let keys = Keys::sorted(now.iter());
            let [old_ids, our_ids, their_ids] =
                [ancestor, ours, theirs].map(|side| side.counterpart(parent)?.global_ids(&keys));
            let (old_ids, our_ids, their_ids) = (old_ids?, our_ids?, their_ids?);
            let is_replaced =
                |key: &Key<'_>| match [&old_ids, &our_ids, &their_ids].map(|ids| ids.get(key.0)) {
                    [Some(old), Some(ours), Some(theirs)] => old == ours && old != theirs,
                    _ => matches!(judge.fates.of(replacer, parent, *key), Some(Fate::Replaced)),
                };
            for (row, child) in changed.keys.iter().enumerate() {
                let is_new = !changed.old[row].is_some() || then.key(row) != now.key(row);
                let target = now.key(row).filter(|_| is_new).filter(is_replaced);
                found.extend(target.map(|target| (child.0.to_vec(), target.0.to_vec())));
            }
        }
    }
    Ok(found)
}
