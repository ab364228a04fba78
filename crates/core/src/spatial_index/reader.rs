//! Reading the rows that a search of a table's R-trees has found.

use arrow::array::ArrayRef;
use geostrata_model::{Column, Result};

use super::packed::EVERYWHERE;
use super::{AnyTree, Slot, SpatialIndex};
use crate::key::Keys;
use crate::store::segment::Pick;
use crate::view::Grain;
use crate::{TableView, parallel};

/// Some columns of a table, to be read by [`Slot`].
pub struct SlotReader {
    view: TableView,
    columns: Vec<Column>,
    /// Whether no stored row is hidden by another.
    is_plain: bool,
}

impl SlotReader {
    /// Reads these columns of the rows that the view has.
    pub fn new(view: TableView, columns: Vec<Column>) -> Self {
        let unlimited = TableView { conditions: Vec::new(), ..view.clone() };
        Self { view, columns, is_plain: unlimited.plain_count().is_some() }
    }

    /// The stored R-trees. A row's bounds there cover all its geometry columns.
    pub fn index(&self) -> SpatialIndex<'_> {
        let trees = self.view.sources.iter().map(|it| AnyTree::Stored(it.segment.tree()));
        SpatialIndex { trees: trees.collect() }
    }

    /// How many slots belong to each tree, with those that have no shape and so are not in it.
    pub fn slots(&self) -> Vec<usize> {
        self.view.sources.iter().map(|source| source.segment.rows()).collect()
    }

    /// Every row of the view that has a shape, with its bounds in the R-trees: west, south, east
    /// and north, rounded outward. No shape is read for this.
    pub fn bounds(&self) -> Result<Vec<(Slot, [f32; 4])>> {
        let mut is_current = Vec::from_iter(self.slots().into_iter().map(|rows| vec![false; rows]));
        for ranges in self.view.all_keys().ranges(Grain::Scan)?.chunks(64) {
            for pick in parallel::map(ranges, |range| self.view.picks(range))?.iter().flatten() {
                is_current[pick.source as usize][pick.row as usize] = true;
            }
        }
        let trees = Vec::from_iter(self.view.sources.iter().zip(&is_current).zip(0..));
        let parts = parallel::map(&trees, |&((source, is_current), tree)| {
            let mut found = Vec::with_capacity(is_current.len());
            source.segment.each_near(EVERYWHERE, |row, rect| {
                if is_current.get(row as usize) == Some(&true) {
                    found.push((Slot { tree, row }, rect));
                }
                true
            })?;
            Ok(found)
        })?;
        Ok(parts.concat())
    }

    /// The key of the row in a slot, as people type it.
    pub fn key_text(&self, slot: Slot) -> Result<String> {
        let segment = &self.view.sources[slot.tree as usize].segment;
        Ok(crate::key::show(&self.view.table, segment.key(slot.row as usize)?))
    }

    /// Of some sorted, distinct slots of one tree, visits those that are rows of the view, a batch
    /// at a time and with an array for each column.
    pub fn read(
        &self,
        slots: &[Slot],
        mut visit: impl FnMut(&[Slot], Vec<ArrayRef>) -> Result<()>,
    ) -> Result<()> {
        let picks = slots.iter().map(|slot| Pick { source: slot.tree, row: slot.row }).collect();
        let picks = if self.is_plain { self.view.passing(picks)? } else { self.current(picks)? };
        let columns = Vec::from_iter(&self.columns);
        for batch in self.view.batches(picks.len()) {
            let picks = &picks[batch];
            let slots =
                Vec::from_iter(picks.iter().map(|it| Slot { tree: it.source, row: it.row }));
            visit(&slots, self.view.arrays(&self.view.for_columns(picks, &columns)?, &columns)?)?;
        }
        Ok(())
    }

    /// Those of some picks, in key order, that stand for their keys in the view.
    fn current(&self, picks: Vec<Pick>) -> Result<Vec<Pick>> {
        let keys = self.view.keyed(picks.clone())?.keys;
        let mut found = self.view.find(&Keys::sorted(keys.iter()))?;
        let place = |pick: &Pick| (pick.source, pick.row);
        found.retain(|pick| picks.binary_search_by_key(&place(pick), place).is_ok());
        Ok(found)
    }
}
