//! Conflicts with a cascading delete: keeping the row undoes the whole delete.

use std::collections::{BTreeMap, HashMap, HashSet};

use geostrata_model::Result;

use super::{Conflict, Side};
use crate::cascade::{Cascade, Deletion, by_table};
use crate::constraints::RowRef;
use crate::view::Pair;
use crate::{Schema, Snapshot};

/// The deletes that conflicts are about.
pub(super) struct Deletes<'a> {
    sides: &'a [Snapshot; 3],
    /// Each with the number of its rows in each table.
    cascades: Vec<(Cascade, BTreeMap<String, usize>)>,
    /// For each row that has been looked up, the cascade that took it.
    of_row: HashMap<RowRef, Option<usize>>,
    /// The rows that a decided conflict may have brought back.
    decided: HashSet<RowRef>,
    /// The rows that a resolution has had its say about.
    pub settled: HashSet<RowRef>,
}

impl<'a> Deletes<'a> {
    pub fn new(sides: &'a [Snapshot; 3]) -> Self {
        let (cascades, of_row, decided, settled) = Default::default();
        Self { sides, cascades, of_row, decided, settled }
    }

    /// Finds the deletes that took some rows of the ancestor from one side.
    pub fn look_up<'r>(
        &mut self,
        schema: &Schema,
        rows: impl IntoIterator<Item = &'r RowRef>,
    ) -> Result<()> {
        let [ancestor, edit, target] = self.sides;
        let mut rows = Vec::from_iter(rows.into_iter().cloned());
        rows.retain(|row| schema.has_cascades(&row.table) && !self.of_row.contains_key(row));
        self.of_row.extend(rows.iter().map(|row| (row.clone(), None)));
        for (deleter, other) in [(edit, target), (target, edit)] {
            let mut gone = Vec::new();
            for row in &rows {
                if ancestor.has_row(row)? && !deleter.has_row(row)? {
                    gone.push(row.clone());
                }
            }
            // History does not tell of changes that are only staged, such as a file's.
            let deletions = if deleter.staged.is_empty() && deleter.id() > ancestor.id() {
                deleter.deletions(ancestor, schema, &gone)?
            } else {
                vec![(
                    Deletion {
                        schema,
                        before: ancestor.clone(),
                        after: deleter.clone(),
                        only: None,
                    },
                    gone,
                )]
            };
            for (deletion, rows) in deletions {
                self.add(&deletion, rows, other)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, deletion: &Deletion<'_>, rows: Vec<RowRef>, other: &Snapshot) -> Result<()> {
        let mut causes = Vec::new();
        let mut places = HashMap::new();
        for row in rows {
            let place = *places.entry(deletion.cause(&row)?).or_insert_with_key(|cause| {
                causes.push(cause.clone());
                self.cascades.len() + causes.len() - 1
            });
            self.of_row.insert(row, Some(place));
        }
        for mut cascade in deletion.cascades(&causes)? {
            // What the other side has changed is a conflict of its own, or deleted there too.
            for (table, keys) in by_table(&cascade.rows) {
                let old = self.sides[Side::Ancestor as usize].counterpart(&table)?;
                let new = other.counterpart(&table)?;
                for key in (Pair { old: &old, new: &new }).changed(keys)?.keys.iter() {
                    cascade.rows.remove(&RowRef::new(&table, key));
                }
            }
            let mut counts = BTreeMap::new();
            for row in &cascade.rows {
                *counts.entry(row.table.name.clone()).or_default() += 1;
            }
            self.cascades.push((cascade, counts));
        }
        Ok(())
    }

    /// Has a conflict say what else comes back with a row that has been looked up.
    pub fn explain(&mut self, row: &RowRef, conflict: &mut Conflict) {
        let Some(&Some(index)) = self.of_row.get(row) else { return };
        if !conflict.is_open() {
            self.decided.insert(row.clone());
        }
        let (cascade, counts) = &self.cascades[index];
        let others = counts.iter().map(|(table, &count)| {
            let is_itself = *table == row.table.name && cascade.rows.contains(row);
            (table.clone(), count - usize::from(is_itself))
        });
        conflict.cascaded = others.filter(|(_, count)| *count > 0).collect();
        let rows = conflict.cascaded.iter().map(|(table, count)| {
            format!("{count} {} of {table}", if *count == 1 { "row" } else { "rows" })
        });
        let rows = Vec::from_iter(rows).join(", ");
        if !rows.is_empty() {
            conflict.detail += &format!(
                "; keeping {} {} brings back the rest of that cascading delete: {rows}",
                row.table.name,
                row.show()
            );
        }
    }

    /// Brings back the rest of each delete of which a decision has kept a row.
    pub fn undo(&self, work: &mut Snapshot) -> Result<()> {
        let mut undone = std::collections::BTreeSet::new();
        for row in &self.decided {
            if work.has_row(row)? {
                undone.extend(self.of_row[row]);
            }
        }
        let cascades = undone.into_iter().map(|index| &self.cascades[index].0);
        work.undo_cascades(cascades, |row| !self.settled.contains(row))
    }
}
