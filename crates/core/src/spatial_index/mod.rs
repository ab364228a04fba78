//! Searching R-trees for many shapes at once, as spatial joins and nearest neighbours need.
//!
//! A search gives [`Slot`]s by their bounds alone. In a table those include rows that are old,
//! deleted or out of sight, which [`SlotReader`] leaves out.

mod packed;
mod reader;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use geostrata_model::{Extent, Result};

pub use self::packed::RTree;
use self::packed::{Children, EVERYWHERE, Node};
pub use self::reader::SlotReader;
use crate::store::segment::{FANOUT, Rect, Tree};

/// A row, by the tree that has it and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    /// The place of its tree in the index.
    pub tree: u32,
    /// Its number among that tree's rows.
    pub row: u32,
}

/// A share of an index that one thread can search.
#[derive(Clone, Copy)]
pub struct Subtree {
    tree: usize,
    level: usize,
    index: usize,
}

enum AnyTree<'a> {
    Stored(Tree<'a>),
    Built(&'a RTree),
}

impl AnyTree<'_> {
    fn height(&self) -> usize {
        match self {
            Self::Stored(tree) => tree.height(),
            Self::Built(tree) => tree.levels.len(),
        }
    }

    fn leaves(&self) -> usize {
        match self {
            Self::Stored(tree) => tree.leaves(),
            Self::Built(tree) => tree.items.len(),
        }
    }

    #[inline]
    fn node(&self, level: usize, index: usize) -> Result<Node> {
        Ok(match self {
            Self::Stored(tree) => tree.children(level, index)?.map(|(_, rect)| rect).collect(),
            Self::Built(tree) => tree.levels[level][index],
        })
    }

    #[inline]
    fn row(&self, leaf: usize) -> Result<u32> {
        match self {
            Self::Stored(tree) => tree.row(leaf),
            Self::Built(tree) => Ok(tree.items[leaf]),
        }
    }
}

/// The R-trees of a table's segments, or some that were built in memory.
pub struct SpatialIndex<'a> {
    trees: Vec<AnyTree<'a>>,
}

impl<'a> SpatialIndex<'a> {
    /// An index of these trees, in this order.
    pub fn of(trees: impl IntoIterator<Item = &'a RTree>) -> Self {
        Self { trees: trees.into_iter().map(AnyTree::Built).collect() }
    }

    /// Cuts it into at least `wanted` shares, unless it is too small for that.
    pub fn subtrees(&self, wanted: usize) -> Vec<Subtree> {
        let leaves: usize = self.trees.iter().map(AnyTree::leaves).sum();
        let level = (leaves / wanted.max(1)).max(FANOUT).ilog(FANOUT) as usize - 1;
        let shares = self.trees.iter().enumerate().flat_map(|(tree, nodes)| {
            let level = level.min(nodes.height() - 1);
            let count = nodes.leaves().div_ceil(FANOUT.pow(level as u32 + 1));
            (0..count).map(move |index| Subtree { tree, level, index })
        });
        shares.collect()
    }

    /// Visits each row of a share together with each of the `windows` that its bounds meet.
    ///
    /// The two trees are descended in step, so windows that lie together share the work.
    pub fn join(
        &self,
        share: Subtree,
        windows: &RTree,
        visit: impl FnMut(Slot, u32) -> Result<()>,
    ) -> Result<()> {
        let (Subtree { tree, level, index }, top) = (share, windows.levels.len() - 1);
        let node = self.trees[tree].node(level, index)?;
        let bounds = node.children().map(|it| node.rect(it)).reduce(crate::store::segment::union);
        let rows = Cursor { level, index, node: &node, bounds: bounds.unwrap_or(EVERYWHERE) };
        let root =
            Cursor { level: top, index: 0, node: &windows.levels[top][0], bounds: EVERYWHERE };
        Join { tree: tree as u32, rows: &self.trees[tree], windows, visit }.descend(rows, root)
    }

    /// Visits the `count` rows whose bounds are nearest to an extent, nearest first and always in
    /// the same order. Returns a distance that no other row is nearer than, if there are others.
    pub fn nearest(
        &self,
        from: &Extent,
        mut count: usize,
        mut visit: impl FnMut(Slot),
    ) -> Result<Option<f64>> {
        // The bits of a float that is not negative sort as it does. Height 0 is a leaf.
        let roots = self.trees.iter().enumerate().map(|(tree, it)| (0, it.height(), tree, 0));
        let mut waiting = BinaryHeap::from_iter(roots.map(Reverse));
        while let Some(Reverse((distance, height, tree, index))) = waiting.pop() {
            if let Some(level) = height.checked_sub(1) {
                let node = self.trees[tree].node(level, index)?;
                waiting.extend(node.children().map(|child| {
                    let distance = node.distance(child, from).to_bits();
                    Reverse((distance, level, tree, index * FANOUT + child))
                }));
            } else if count == 0 {
                return Ok(Some(f64::from_bits(distance)));
            } else {
                count -= 1;
                visit(Slot { tree: tree as u32, row: self.trees[tree].row(index)? });
            }
        }
        Ok(None)
    }
}

/// A node on the way down a tree.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    level: usize,
    index: usize,
    node: &'a Node,
    bounds: Rect,
}

impl Cursor<'_> {
    fn size(&self) -> f32 {
        (self.bounds[2] - self.bounds[0]) + (self.bounds[3] - self.bounds[1])
    }

    fn below<'n>(&self, child: usize, node: &'n Node) -> Cursor<'n> {
        let index = self.index * FANOUT + child;
        Cursor { level: self.level - 1, index, node, bounds: self.node.rect(child) }
    }
}

struct Join<'a, V> {
    tree: u32,
    rows: &'a AnyTree<'a>,
    windows: &'a RTree,
    visit: V,
}

impl<V: FnMut(Slot, u32) -> Result<()>> Join<'_, V> {
    fn descend(&mut self, rows: Cursor<'_>, windows: Cursor<'_>) -> Result<()> {
        let mut near = windows.node.meeting(rows.bounds);
        if windows.level > 0 && (rows.level == 0 || windows.size() >= rows.size()) {
            let nodes = &self.windows.levels[windows.level - 1][windows.index * FANOUT..];
            return near
                .try_for_each(|child| self.descend(rows, windows.below(child, &nodes[child])));
        }
        let meeting = |window| rows.node.meeting(windows.node.rect(window));
        if rows.level > 0 {
            for child in Children(near.fold(0, |bits, window| bits | meeting(window).0)) {
                let node = self.rows.node(rows.level - 1, rows.index * FANOUT + child)?;
                self.descend(rows.below(child, &node), windows)?;
            }
            return Ok(());
        }
        for window in near {
            for leaf in meeting(window) {
                let slot =
                    Slot { tree: self.tree, row: self.rows.row(rows.index * FANOUT + leaf)? };
                (self.visit)(slot, self.windows.items[windows.index * FANOUT + window])?;
            }
        }
        Ok(())
    }
}
