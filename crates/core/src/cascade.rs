//! Finding the rows that a cascading delete took, and bringing them back.
//!
//! A cascade is not stored as such. It is worked out from the state that deleted the row and the
//! state just before, so it has the rows as they were then, and none that were deleted on their own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{Constraint, OnDelete, Result, StateId, Table};

use crate::constraints::{RowRef, violations};
use crate::key::{Key, Keys};
use crate::view::KeySet;
use crate::{Schema, Snapshot, TableView};

/// The rows that one delete took.
pub(crate) struct Cascade {
    /// The state that has them.
    before: Snapshot,
    /// The row that was deleted, and all that its delete cascaded to.
    pub rows: HashSet<RowRef>,
}

/// A step from one state to another that deleted rows.
pub(crate) struct Deletion<'a> {
    /// The tables, whose references are followed.
    pub schema: &'a Schema,
    pub before: Snapshot,
    pub after: Snapshot,
    /// The one state between the two whose deletes count, if there are others.
    pub only: Option<StateId>,
}

impl Schema {
    fn cascades_from<'a>(&'a self, parent: &'a Table) -> bool {
        self.links_to(parent).any(|(_, link)| link.on_delete == OnDelete::Cascade)
    }

    /// Whether deleting a row of the table can take others, or deleting another can take it.
    pub(crate) fn has_cascades(&self, table: &Table) -> bool {
        let cascades = |rule: &Constraint| {
            matches!(rule, Constraint::References { on_delete: OnDelete::Cascade, .. })
        };
        self.cascades_from(table) || table.constraints.iter().any(cascades)
    }
}

/// Some rows by their table, with their keys in order.
pub(crate) fn by_table<'a>(rows: impl IntoIterator<Item = &'a RowRef>) -> Vec<(Arc<Table>, Keys)> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| row.table.id);
    let keys = |rows: &[&RowRef]| Keys::sorted(rows.iter().map(|row| Key(&row.key)));
    let tables = rows.chunk_by(|a, b| a.table.id == b.table.id);
    tables.map(|rows| (rows[0].table.clone(), keys(rows))).collect()
}

impl Snapshot {
    /// This state's rows of a table, read in that table's columns.
    fn view_as(&self, table: &Arc<Table>) -> Result<TableView> {
        match self.schema.counterpart(table) {
            Some(_) => self.view(table),
            None => Ok(TableView::of_segments(table, &[])),
        }
    }

    pub(crate) fn has_row(&self, row: &RowRef) -> Result<bool> {
        Ok(self.counterpart(&row.table)?.find(&row.keys())?[0].is_some())
    }

    /// Groups rows that this state lacks by the step that last deleted them since `earlier`. Where
    /// that step has been pruned, the rows are taken from `earlier`. Rows that no committed state
    /// deleted are left out.
    pub(crate) fn deletions<'a>(
        &self,
        earlier: &Self,
        schema: &'a Schema,
        rows: &[RowRef],
    ) -> Result<Vec<(Deletion<'a>, Vec<RowRef>)>> {
        let mut by_state: BTreeMap<StateId, Vec<RowRef>> = BTreeMap::new();
        for (table, keys) in by_table(rows) {
            let writes = self.writes_since(earlier, &table)?;
            for key in keys.iter() {
                if let Some(delete) = writes.of(key)?.iter().rfind(|write| write.is_delete) {
                    by_state.entry(delete.state).or_default().push(RowRef::new(&table, key));
                }
            }
        }
        let mut deletions = Vec::new();
        for (state, rows) in by_state {
            let previous = self.store.catalog.read(|tx| tx.state(state))?.previous;
            let step = self.at_if_kept(previous)?.zip(self.at_if_kept(state)?);
            let only = step.is_none().then_some(state);
            let (before, after) = step.unwrap_or_else(|| (earlier.clone(), self.clone()));
            deletions.push((Deletion { schema, before, after, only }, rows));
        }
        Ok(deletions)
    }

    /// Brings back those rows of some cascades that it lacks and that are `wanted`. A row that also
    /// needs a row which is still gone stays deleted.
    pub(crate) fn undo_cascades<'a>(
        &mut self,
        cascades: impl IntoIterator<Item = &'a Cascade>,
        wanted: impl Fn(&RowRef) -> bool,
    ) -> Result<()> {
        let mut by_state: BTreeMap<StateId, (&Snapshot, Vec<&RowRef>)> = BTreeMap::new();
        for Cascade { before, rows } in cascades {
            let (_, all) = by_state.entry(before.id()).or_insert((before, Vec::new()));
            all.extend(rows.iter().filter(|row| wanted(row)));
        }
        let start = self.clone();
        let mut returned = HashSet::new();
        // A row that has been deleted twice comes back as it was last.
        for (before, rows) in by_state.into_values().rev() {
            for (table, keys) in by_table(rows) {
                let found = keys.iter().zip(self.view(&table)?.find(&keys)?);
                let keys: Keys = found.filter(|(_, pick)| !pick.is_some()).map(|it| it.0).collect();
                returned.extend(keys.iter().map(|key| RowRef::new(&table, key)));
                let view = before.view(&table)?;
                let mut set = KeySet::default();
                set.add_keys(keys.clone(), view.row_bytes());
                self.stage_copies(&table, view.copy_keys(&self.store, &set)?)?;
                self.note_revived(&table, &keys, before)?;
            }
        }
        while !returned.is_empty() {
            let mut orphans = violations(&start, self, &start.diff(self)?, usize::MAX)?;
            orphans.retain(|violation| violation.is_orphan() && returned.remove(&violation.row));
            if orphans.is_empty() {
                break;
            }
            for (table, keys) in by_table(orphans.iter().map(|orphan| &orphan.row)) {
                self.stage_tombstones(&table, &[keys])?;
            }
        }
        Ok(())
    }
}

impl Deletion<'_> {
    /// Those of some sorted keys whose rows it deleted. A row that only changed its key is not one.
    fn deleted(&self, table: &Arc<Table>, keys: Keys) -> Result<Keys> {
        let keys = self.before.counterpart(table)?.lookup(keys)?.present().keys;
        let (then, now) = (self.before.row_ids(table)?, self.after.row_ids(table)?);
        let found = keys.iter().zip(self.after.counterpart(table)?.find(&keys)?);
        let gone = found.filter(|(_, pick)| !pick.is_some()).map(|(key, _)| key);
        let gone = gone.filter(|&key| now.holder(then.origin(key)) == key);
        let Some(state) = self.only else { return Ok(gone.collect()) };
        let writes = self.after.writes_since(&self.before, table)?;
        let mut deleted = Keys::default();
        for key in gone {
            if writes.of(key)?.iter().any(|write| write.is_delete && write.state == state) {
                deleted.push(key);
            }
        }
        Ok(deleted)
    }

    /// The row whose delete cascaded to this one, over any number of references; or else itself.
    pub fn cause(&self, row: &RowRef) -> Result<RowRef> {
        let mut row = row.clone();
        // References can form a loop.
        let mut seen = HashSet::new();
        while seen.insert(row.clone())
            && let Some(parent) = self.deleted_parent(&row)?
        {
            row = parent;
        }
        Ok(row)
    }

    fn deleted_parent(&self, row: &RowRef) -> Result<Option<RowRef>> {
        let view = self.before.view_as(&row.table)?;
        let found = view.lookup(row.keys())?;
        let links = self.schema.links_from(&row.table).filter(|_| found.picks[0].is_some());
        for link in links.filter(|link| link.on_delete == OnDelete::Cascade) {
            let target = link.targets(&view, &found)?.iter().collect();
            for (keys, _) in link.holders(&self.before.view_as(link.parent)?, target)? {
                if let Some(key) = self.deleted(link.parent, keys)?.iter().next() {
                    return Ok(Some(RowRef::new(link.parent, key)));
                }
            }
        }
        Ok(None)
    }

    /// The cascade from each of some rows.
    pub fn cascades(&self, causes: &[RowRef]) -> Result<Vec<Cascade>> {
        // All are followed together, since each search for referring rows may scan a table.
        let mut children: HashMap<RowRef, Vec<RowRef>> = HashMap::new();
        let mut next = causes.to_vec();
        while !next.is_empty() {
            children.extend(next.iter().map(|row| (row.clone(), Vec::new())));
            let links = self.links_to(&next)?;
            next.clear();
            for (child, parent) in links {
                next.extend((!children.contains_key(&child)).then(|| child.clone()));
                children.entry(parent).or_default().push(child);
            }
        }
        let cascade = |cause: &RowRef| {
            let mut rows = HashSet::new();
            let mut pending = vec![cause];
            while let Some(row) = pending.pop() {
                if rows.insert(row.clone()) {
                    pending.extend(&children[row]);
                }
            }
            Cascade { before: self.before.clone(), rows }
        };
        Ok(causes.iter().map(cascade).collect())
    }

    /// Each deleted row that has a cascading reference to one of `parents`, with that parent.
    fn links_to(&self, parents: &[RowRef]) -> Result<Vec<(RowRef, RowRef)>> {
        let mut links = Vec::new();
        for (parent, keys) in by_table(parents) {
            let parents = self.before.view_as(&parent)?;
            let rows = parents.lookup(keys)?;
            for (child, link) in self.schema.links_to(&parent) {
                if link.on_delete != OnDelete::Cascade {
                    continue;
                }
                let own = link.own_targets(&parents, &rows)?;
                let holders = rows.keys.iter().enumerate();
                let holders: HashMap<Key<'_>, Key<'_>> =
                    holders.filter_map(|(row, key)| Some((own.key(row)?, key))).collect();
                let wanted = holders.keys().copied().collect();
                for (rows, targets) in link.referrers(&self.before.view_as(child)?, &wanted)? {
                    for key in self.deleted(child, rows.clone())?.iter() {
                        let holder = holders[&targets.get(rows.seek(0, key))];
                        links.push((RowRef::new(child, key), RowRef::new(&parent, holder)));
                    }
                }
            }
        }
        Ok(links)
    }
}
