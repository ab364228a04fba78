//! Finding and reading the shapes of one table.

use arrow::array::{AsArray, BinaryArray};
use geostrata_core::{RTree, Slot, SlotReader, Snapshot};
use geostrata_model::{Error, Extent, Result, RowKey};

use crate::spatial::topology::Feature;

pub(super) struct Layer {
    name: String,
    reader: SlotReader,
    /// An extent that has all its shapes inside.
    pub reach: Option<Extent>,
}

/// Some shapes of a layer, in the order of their slots.
#[derive(Default)]
pub(super) struct Shapes {
    pub slots: Vec<Slot>,
    batches: Vec<BinaryArray>,
}

impl Shapes {
    /// One for each slot; none where the row has no shape, or an empty one.
    pub fn features(&self) -> Result<Vec<Option<Feature<'_>>>> {
        let mut features = Vec::with_capacity(self.slots.len());
        for wkb in self.batches.iter().flatten() {
            features.push(wkb.map_or(Ok(None), Feature::new)?);
        }
        Ok(features)
    }
}

impl Layer {
    pub fn new(at: &Snapshot, name: &str) -> Result<Self> {
        let view = at.table(name)?;
        let column = view.table().geometry().cloned();
        let column = column.ok_or_else(|| Error::invalid("it has no geometry").in_table(name))?;
        Ok(Self {
            name: view.table().name.clone(),
            reach: view.reach()?,
            reader: SlotReader::new(view, vec![column]),
        })
    }

    pub fn row(&self, slot: Slot) -> Result<RowKey> {
        Ok(RowKey { table: self.name.clone(), key: self.reader.key_text(slot)? })
    }

    /// Every row that has a shape, and an R-tree of their bounds, each widened by `margin`.
    pub fn all(&self, margin: f64) -> Result<(Vec<Slot>, RTree)> {
        let bounds = self.reader.bounds()?;
        let extents = bounds.iter().map(|(_, rect)| {
            let [x0, y0, x1, y1] = rect.map(f64::from);
            Some(Extent { x0, y0, x1, y1 }.widened(margin))
        });
        let tree = RTree::new(extents);
        Ok((bounds.into_iter().map(|(slot, _)| slot).collect(), tree))
    }

    /// The slots of all rows that have a shape.
    pub fn slots(&self) -> Result<Vec<Slot>> {
        Ok(self.reader.bounds()?.into_iter().map(|(slot, _)| slot).collect())
    }

    /// Each stored row whose bounds meet a window, with that window's number. Some of the rows may
    /// have been replaced or deleted.
    pub fn near(&self, windows: &RTree) -> Result<Vec<(u32, Slot)>> {
        let index = self.reader.index();
        let mut found = Vec::new();
        for share in index.subtrees(1) {
            index.join(share, windows, |slot, window| {
                found.push((window, slot));
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// The shapes of those slots that are rows of the table now.
    pub fn read(&self, mut slots: Vec<Slot>) -> Result<Shapes> {
        slots.sort_unstable();
        slots.dedup();
        let mut shapes = Shapes::default();
        for tree in slots.chunk_by(|a, b| a.tree == b.tree) {
            self.reader.read(tree, |slots, arrays| {
                shapes.slots.extend_from_slice(slots);
                shapes.batches.push(arrays[0].as_binary().clone());
                Ok(())
            })?;
        }
        Ok(shapes)
    }

    /// The shapes of the rows whose bounds meet one of some extents, and perhaps a few more.
    pub fn read_near(&self, windows: &RTree) -> Result<Shapes> {
        self.read(self.near(windows)?.into_iter().map(|(_, slot)| slot).collect())
    }
}
