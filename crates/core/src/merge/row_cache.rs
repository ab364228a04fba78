//! Rows by key, read and written many at a time, for work that goes through them one by one.

use std::collections::HashMap;

use geostrata_model::{Result, Value};

use super::Side;
use crate::Snapshot;
use crate::cascade::by_table;
use crate::constraints::RowRef;
use crate::key::Key;

/// A value for each column of the merged table; none where there is no row.
pub(super) type Row = Option<Vec<Value>>;

/// Some rows as one state has them.
pub(super) struct RowCache(HashMap<RowRef, Row>);

impl RowCache {
    pub fn read<'a>(state: &Snapshot, rows: impl IntoIterator<Item = &'a RowRef>) -> Result<Self> {
        let mut found = HashMap::new();
        for (table, keys) in by_table(rows) {
            let view = state.counterpart(&table)?;
            for batch in view.batches(keys.len()) {
                let selection = view.lookup(keys.slice(batch))?;
                let rows = selection.keys.iter().map(|key| RowRef::new(&table, key));
                found.extend(rows.zip(view.values_as(&table, &selection)?));
            }
        }
        Ok(Self(found))
    }

    /// One of the rows that it was asked to read.
    pub fn get(&self, row: &RowRef) -> &Row {
        &self.0[row]
    }
}

/// Rows that are still to be staged, each with the side whose batch number it takes.
///
/// Staging them one by one would take quadratic time, since staged runs are folded again and again.
#[derive(Default)]
pub(super) struct PendingRows(HashMap<RowRef, (Row, Side)>);

impl PendingRows {
    pub fn get(&self, row: &RowRef) -> Option<&Row> {
        self.0.get(row).map(|(row, _)| row)
    }

    pub fn put(&mut self, row: &RowRef, values: Row, side: Side) {
        self.0.insert(row.clone(), (values, side));
    }

    pub fn stage(self, work: &mut Snapshot, sides: &[Snapshot; 3]) -> Result<()> {
        type Entry = (RowRef, (Row, Side));
        let group = |(row, (_, side)): &Entry| (row.table.id, *side as usize);
        let mut all = Vec::from_iter(self.0);
        all.sort_unstable_by(|a, b| (group(a), &a.0.key).cmp(&(group(b), &b.0.key)));
        for entries in all.chunk_by(|a, b| group(a) == group(b)) {
            let (RowRef { table, .. }, (_, side)) = &entries[0];
            let rows = entries.iter().map(|(row, (values, _))| (Key(&row.key), values.as_deref()));
            let origin = sides[*side as usize].counterpart(table)?;
            work.put_rows(table, &Vec::from_iter(rows), &origin)?;
        }
        Ok(())
    }
}
