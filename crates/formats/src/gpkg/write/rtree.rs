//! A packed R-tree, written straight into the three tables in which SQLite keeps one.

use std::io::Result;

use geostrata_model::geometry::hilbert_order;

use super::btree::{Pages, Tree};
use super::row::Row;

/// The cells in a node that SQLite makes for two dimensions, on pages of 2 KiB or more.
const FANOUT: usize = 51;
const NODE_BYTES: usize = 4 + FANOUT * 24;

/// The suffixes of the tables that [`Entries::write`] fills, in the order of its root pages.
pub(super) const TABLES: [&str; 3] = ["_node", "_parent", "_rowid"];

/// Ids in rising order, each with its `[x0, y0, x1, y1]`.
#[derive(Default)]
pub(super) struct Entries {
    pub(super) ids: Vec<i64>,
    pub(super) boxes: Vec<[f32; 4]>,
}

impl Entries {
    /// Nodes are numbered level by level from the root, which must be node 1.
    pub(super) fn write(
        &self,
        pages: &mut Pages,
        [node_root, parent_root, rowid_root]: [u32; 3],
    ) -> Result<()> {
        let order = hilbert_order(&self.boxes);
        let sorted: Vec<[f32; 4]> = order.iter().map(|&entry| self.boxes[entry as usize]).collect();
        // The bounds of the nodes of each level, from the leaves to the root.
        let mut levels = vec![enclose(&sorted)];
        while let Some(level) = levels.last().filter(|level| level.len() > 1) {
            levels.push(enclose(level));
        }
        let first_node =
            |level: usize| 1 + levels[level + 1..].iter().map(Vec::len).sum::<usize>() as i64;

        let (mut nodes, mut row, mut record) =
            (Tree::new(pages, node_root), Row::default(), Vec::new());
        for level in (0..levels.len()).rev() {
            let (cells, first_child) =
                if level == 0 { (&sorted, 0) } else { (&levels[level - 1], first_node(level - 1)) };
            let id = |cell: usize| {
                if level == 0 { self.ids[order[cell] as usize] } else { first_child + cell as i64 }
            };
            let depth = if level + 1 == levels.len() { level } else { 0 };
            for node in 0..levels[level].len() {
                let own = node * FANOUT..cells.len().min((node + 1) * FANOUT);
                row.null();
                row.blob(|out| put_node(depth, own.map(|cell| (id(cell), cells[cell])), out));
                record.clear();
                row.finish(&mut record);
                nodes.push(first_node(level) + node as i64, &record)?;
            }
        }
        nodes.finish()?;
        drop(sorted);

        let parents = (0..levels.len() - 1).rev().flat_map(|level| {
            let (first, first_parent) = (first_node(level), first_node(level + 1));
            (0..levels[level].len())
                .map(move |node| (first + node as i64, first_parent + (node / FANOUT) as i64))
        });
        write_pairs(Tree::new(pages, parent_root), parents)?;

        let (mut leaves, first_leaf) = (vec![0u32; order.len()], first_node(0));
        for (place, &entry) in order.iter().enumerate() {
            leaves[entry as usize] = (place / FANOUT) as u32;
        }
        let homes =
            self.ids.iter().zip(leaves).map(|(&id, leaf)| (id, first_leaf + i64::from(leaf)));
        write_pairs(Tree::new(pages, rowid_root), homes)
    }
}

/// The bounds of each node that these boxes fill.
fn enclose(boxes: &[[f32; 4]]) -> Vec<[f32; 4]> {
    let union = |a: [f32; 4], b: &[f32; 4]| {
        [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
    };
    boxes.chunks(FANOUT).map(|node| node.iter().fold(node[0], union)).collect()
}

/// The `[x0, y0, x1, y1]` around the cells of a stored node; none if it has none.
pub(crate) fn bounds(node: &[u8]) -> Option<[f32; 4]> {
    let (&[_, _, high, low], cells) = node.split_first_chunk()?;
    let cells = cells.as_chunks::<24>().0.iter().take(u16::from_be_bytes([high, low]).into());
    let mut boxes = Vec::from_iter(cells.map(|cell| {
        let (words, _) = cell.as_chunks::<4>();
        [2, 4, 3, 5].map(|word| f32::from_be_bytes(words[word]))
    }));
    while boxes.len() > 1 {
        boxes = enclose(&boxes);
    }
    boxes.pop()
}

fn put_node(
    depth: usize,
    cells: impl ExactSizeIterator<Item = (i64, [f32; 4])>,
    out: &mut Vec<u8>,
) {
    let end = out.len() + NODE_BYTES;
    out.extend_from_slice([depth as u16, cells.len() as u16].map(u16::to_be_bytes).as_flattened());
    for (id, [x0, y0, x1, y1]) in cells {
        out.extend_from_slice(&id.to_be_bytes());
        out.extend_from_slice([x0, x1, y0, y1].map(f32::to_be_bytes).as_flattened());
    }
    out.resize(end, 0);
}

/// Fills a table that maps its rowid to one integer.
fn write_pairs(mut tree: Tree<'_>, pairs: impl Iterator<Item = (i64, i64)>) -> Result<()> {
    let (mut row, mut record) = (Row::default(), Vec::new());
    for (rowid, value) in pairs {
        row.null();
        row.integer(value);
        record.clear();
        row.finish(&mut record);
        tree.push(rowid, &record)?;
    }
    tree.finish()
}
