//! Giving the rows that are restored the keys that they had, so that their references follow.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{Result, Table, TableId};

use super::Scope;
use crate::Snapshot;
use crate::constraints::RowRef;
use crate::global_ids::KeyChanges;
use crate::identity::Move;
use crate::key::{Key, Keys};

/// The keys that rows have moved back to, by the keys that they had.
pub(super) type MovedBack = HashMap<RowRef, Vec<u8>>;

impl Snapshot {
    /// Gives the rows in `scope` the keys that they have in `source`. It comes before any rows are
    /// copied from there, since references that have been restored must not follow a second time.
    pub(super) fn move_back(&mut self, source: &Self, scope: &Scope) -> Result<MovedBack> {
        let mut whole = HashSet::new();
        let mut named = HashMap::<TableId, HashSet<Vec<u8>>>::new();
        for part in scope.parts() {
            match part {
                Scope::All => return self.take_ids(source).map(|()| MovedBack::new()),
                Scope::Tables(names) => {
                    let tables = names.iter().map(|name| self.table_to_restore(source, name));
                    whole.extend(tables.flatten().map(|table| table.id));
                }
                Scope::Rows(name, keys) => {
                    let table = self.table_to_restore(source, name)?;
                    for key in keys {
                        let key = Keys::of_values(table, key)?.get(0).0.to_vec();
                        named.entry(table.id).or_default().insert(key);
                    }
                }
                Scope::Several(_) => {}
            }
        }
        let mut tables = self.schema.tables.to_vec();
        tables.retain(|table| whole.contains(&table.id) || named.contains_key(&table.id));
        // A child's key can hold its parent's, and then moves with it.
        tables.sort_by_cached_key(|table| self.schema.depth(table));
        let mut moved = MovedBack::new();
        for table in &tables {
            let is_named = |key: &[u8]| {
                whole.contains(&table.id) || named.get(&table.id).is_some_and(|it| it.contains(key))
            };
            let KeyChanges { old, new } = self.move_rows_back(source, table, is_named)?;
            let pairs = old.iter().zip(new.iter());
            moved.extend(pairs.map(|(old, new)| (RowRef::new(table, old), new.0.to_vec())));
        }
        Ok(moved)
    }

    /// A row counts as named by either of its keys. One that the source lacks, and that has the key
    /// of another row there, is deleted first, or its children would pass to that row.
    fn move_rows_back(
        &mut self,
        source: &Self,
        table: &Arc<Table>,
        is_named: impl Fn(&[u8]) -> bool,
    ) -> Result<KeyChanges> {
        let mut changes = KeyChanges::default();
        let mut displaced = Keys::default();
        for (key, row) in &self.whereabouts(table, source)? {
            if row.is_same && (is_named(key) || is_named(&row.key)) {
                changes.old.push(Key(key));
                changes.new.push(Key(&row.key));
            } else if row.has_successor && is_named(key) {
                displaced.push(Key(key));
            }
        }
        self.delete_at_once(table, displaced)?;
        // The delete may have cascaded to rows of the same table.
        let found = self.view(table)?.find(&changes.old)?;
        let left = Vec::from_iter((0..found.len()).filter(|&row| found[row].is_some()));
        let changes = KeyChanges { old: changes.old.take(&left), new: changes.new.take(&left) };
        if !changes.old.is_empty() {
            self.move_rows(table, &changes.old, &changes.new)?;
        }
        Ok(changes)
    }

    /// Gives every key that has a row in `source` the id that it has there.
    fn take_ids(&mut self, source: &Self) -> Result<()> {
        let touched = self.tables_touched(source)?;
        for table in
            source.schema.tables.iter().filter(|it| it.ids().any(|id| touched.contains(&id)))
        {
            let theirs = source.row_ids(table)?;
            let keys = self.row_ids(table)?.differences(&theirs);
            for key in source.view(table)?.lookup(keys)?.present().keys.iter() {
                let origin = theirs.origin(key).0.to_vec();
                self.moves.push(Move { table: table.id, key: key.0.to_vec(), origin });
            }
        }
        Ok(())
    }
}
