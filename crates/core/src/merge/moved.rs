//! Merging where a key has passed from one row to another, as when two rows swap their keys.
//!
//! Rows are compared by key, so an edit would land on the row that has taken the key. Therefore the
//! rows that are involved first get the same keys on all three sides, and their references follow.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{Error, Result, Table, TableId};

use super::{Side, agreed};
use crate::Snapshot;
use crate::global_ids::KeyChanges;
use crate::identity::Whereabouts;
use crate::key::{self, Key, Keys};

/// What a side has done to a row of the ancestor, where the keys alone do not tell.
pub(super) enum Fate {
    /// The row lives on under this key.
    Moved(Vec<u8>),
    /// The row has been deleted, and the one with its key may be another.
    Replaced,
}

/// The fates of rows, by table and key, for the edit and for the target.
#[derive(Default)]
pub(super) struct Fates([HashMap<TableId, HashMap<Vec<u8>, Fate>>; 2]);

impl Fates {
    /// `side` is not the ancestor.
    pub fn of(&self, side: Side, table: &Table, key: Key<'_>) -> Option<&Fate> {
        let tables = &self.0[usize::from(side == Side::Target)];
        table.ids().find_map(|id| tables.get(&id)?.get(key.0))
    }

    pub fn has_any(&self, side: Side, table: &Table) -> bool {
        let tables = &self.0[usize::from(side == Side::Target)];
        table.ids().any(|id| tables.get(&id).is_some_and(|fates| !fates.is_empty()))
    }
}

/// Notes in `work` the edit's changes of keys that the merge took for a delete and an insert.
pub(super) fn note_edited_keys(
    target: &Snapshot,
    work: &mut Snapshot,
    fates: &Fates,
) -> Result<()> {
    for table in &work.schema.clone().tables {
        let own = table.ids().filter_map(|id| fates.0[0].get(&id)).flatten();
        let mut moves = Vec::from_iter(own.filter_map(|(old, fate)| match fate {
            Fate::Moved(new) => Some((Key(old), Key(new))),
            Fate::Replaced => None,
        }));
        if moves.is_empty() {
            continue;
        }
        moves.sort_unstable_by_key(|(old, _)| old.0);
        let keys = Keys::sorted(moves.iter().flat_map(|&(old, new)| [old, new]));
        let before = target.counterpart(table)?.lookup(keys.clone())?.present().keys;
        let after = work.view(table)?.lookup(keys)?.present().keys;
        let has_left = |key| before.contains(key) && !after.contains(key);
        let has_come = |key| after.contains(key) && !before.contains(key);
        moves.retain(|&(old, new)| has_left(old) && has_come(new));
        work.note_moves(table, moves.into_iter())?;
    }
    Ok(())
}

/// Gives each row whose key a side has passed on, or that has taken such a key, one key on all sides.
pub(super) fn align(sides: &mut [Snapshot; 3]) -> Result<Fates> {
    let schema = sides[0].schema.clone();
    let touched = [sides[0].tables_touched(&sides[1])?, sides[0].tables_touched(&sides[2])?];
    let is_touched = |table: &&Arc<Table>| {
        table.ids().any(|id| touched.iter().any(|touched| touched.contains(&id)))
    };
    let mut tables = Vec::from_iter(schema.tables.iter().filter(is_touched));
    // A child's key can hold its parent's, and then moves with it.
    tables.sort_by_cached_key(|table| schema.depth(table));
    let mut fates = Fates::default();
    for table in tables {
        let [ancestor, edit, target] = &*sides;
        let found = [ancestor.whereabouts(table, edit)?, ancestor.whereabouts(table, target)?];
        let keys = common_keys(table, &found)?;
        for (fates, found) in fates.0.iter_mut().zip(&found) {
            let fates = fates.entry(table.id).or_default();
            for (old, row) in found.iter().filter(|(_, row)| row.is_held) {
                match (keys.get(&old[..]), row.is_same) {
                    (Some(new), false) => fates.insert(new.to_vec(), Fate::Replaced),
                    (None, true) => fates.insert(old.clone(), Fate::Moved(row.key.clone())),
                    _ => None,
                };
            }
        }
        for (side, found) in sides.iter_mut().zip([None, Some(&found[0]), Some(&found[1])]) {
            let moves = keys.iter().map(|(&old, &new)| {
                (found.and_then(|found| found.get(old)).map_or(old, |row| &row.key[..]), new)
            });
            side.take_keys(table, moves.filter(|(own, new)| own != new).collect())?;
        }
    }
    Ok(fates)
}

/// The key after the merge, by the ancestor's key, of each row that is involved in a key's passing.
/// A row that has been deleted to make way gets a key that is free on that side.
fn common_keys<'a>(
    table: &Table,
    found: &'a [Whereabouts; 2],
) -> Result<HashMap<&'a [u8], &'a [u8]>> {
    let rows = || found.iter().flatten();
    let mut neighbours = HashMap::<&[u8], Vec<&[u8]>>::new();
    for (old, row) in rows() {
        neighbours.entry(old).or_default().push(&row.key);
        neighbours.entry(&row.key).or_default().push(old);
    }
    let passed = rows().filter(|(_, row)| row.has_successor);
    let mut pending = Vec::from_iter(passed.map(|(old, _)| &old[..]));
    let mut involved = BTreeSet::new();
    while let Some(key) = pending.pop() {
        if involved.insert(key) {
            pending.extend(&neighbours[key]);
        }
    }
    let mut keys = HashMap::new();
    let mut taken = HashSet::new();
    for old in involved {
        let new = match found.each_ref().map(|found| found.get(old)) {
            [None, None] => continue,
            [Some(row), None] | [None, Some(row)] => Some(&row.key[..]),
            [Some(ours), Some(theirs)] if !ours.is_held => Some(&theirs.key[..]),
            [Some(ours), Some(theirs)] if !theirs.is_held => Some(&ours.key[..]),
            [Some(ours), Some(theirs)] => agreed(old, &ours.key[..], &theirs.key[..]),
        };
        let new = new.filter(|&new| taken.insert(new)).ok_or_else(|| tangled(table, Key(old)))?;
        keys.insert(old, new);
    }
    Ok(keys)
}

fn tangled(table: &Table, key: Key<'_>) -> Error {
    Error::refused("a key has passed to another row, and the two sides disagree on who has which")
        .in_table(&table.name)
        .at_key(key::show(table, key))
        .with_hint("give the rows the same keys on both sides, or take one side's new keys back")
}

impl Snapshot {
    /// Moves those rows that it has, each given by its key here and its new one.
    fn take_keys(&mut self, table: &Arc<Table>, mut moves: Vec<(&[u8], &[u8])>) -> Result<()> {
        let own = self.schema.counterpart(table).filter(|_| !moves.is_empty()).cloned();
        let Some(table) = own else { return Ok(()) };
        moves.sort_unstable();
        let keys = Keys::sorted(moves.iter().flat_map(|&(old, new)| [Key(old), Key(new)]));
        let present = self.view(&table)?.lookup(keys)?.present().keys;
        let leaving = HashSet::<&[u8]>::from_iter(moves.iter().map(|&(old, _)| old));
        let mut changes = KeyChanges::default();
        for (old, new) in moves {
            if present.contains(Key(new)) && !leaving.contains(new) {
                return Err(tangled(&table, Key(new)));
            }
            if present.contains(Key(old)) {
                changes.old.push(Key(old));
                changes.new.push(Key(new));
            }
        }
        if changes.old.is_empty() {
            return Ok(());
        }
        let before = self.clone();
        self.move_copies(&table, &changes.old, &changes.new)?;
        self.drop_exceptions_of_moved(&before)
    }
}
