//! A packed Hilbert R-tree that is searched in place, touching and checking only the pages it needs.

use std::ops::Range;

use geostrata_model::Result;
use geostrata_model::geometry::hilbert_order;

use super::pages::Pages;

pub(crate) const FANOUT: usize = 16;

/// West, south, east and north.
pub(crate) type Rect = [f32; 4];

pub(crate) fn union(a: Rect, b: Rect) -> Rect {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

fn meets([x0, y0, x1, y1]: Rect, window: Rect) -> bool {
    x0 <= window[2] && x1 >= window[0] && y0 <= window[3] && y1 >= window[1]
}

/// Appends the leaves' rows, then each level's rectangles from the leaves up.
pub(super) fn write(rects: &[Rect], rows: &[u32], out: &mut Vec<u8>) {
    let order = hilbert_order(rects);
    out.extend(order.iter().flat_map(|&index| rows[index as usize].to_le_bytes()));
    let mut level: Vec<Rect> = order.iter().map(|&index| rects[index as usize]).collect();
    loop {
        out.extend(level.as_flattened().iter().flat_map(|edge| edge.to_le_bytes()));
        if level.len() <= FANOUT {
            return;
        }
        level = level
            .chunks(FANOUT)
            .filter_map(|children| children.iter().copied().reduce(union))
            .collect();
    }
}

/// A tree of `leaves` at offset `at`.
pub(crate) struct Tree<'a> {
    pages: &'a Pages,
    at: usize,
    /// The offset and size of each level, from the leaves up.
    levels: Vec<(usize, usize)>,
}

impl<'a> Tree<'a> {
    pub(super) fn new(pages: &'a Pages, at: usize, leaves: usize) -> Self {
        let mut levels = vec![(at + leaves * 4, leaves)];
        while let Some(&(start, count)) = levels.last().filter(|(_, count)| *count > FANOUT) {
            levels.push((start + count * 16, count.div_ceil(FANOUT)));
        }
        Self { pages, at, levels }
    }

    /// The nodes of a level that lie below node `parent` of the next, and their bytes.
    #[inline]
    fn below(&self, level: usize, parent: usize) -> (Range<usize>, Range<usize>) {
        let (start, count) = self.levels[level];
        let nodes = parent * FANOUT..count.min((parent + 1) * FANOUT);
        (nodes.clone(), start + nodes.start * 16..start + nodes.end * 16)
    }

    /// Those nodes, with their rectangles.
    #[inline]
    pub fn children(
        &self,
        level: usize,
        parent: usize,
    ) -> Result<impl Iterator<Item = (usize, Rect)>> {
        let (children, bytes) = self.below(level, parent);
        let rects = self.pages.get(bytes)?.as_chunks::<4>().0.as_chunks::<4>().0.iter();
        Ok(children.zip(rects.map(|rect| rect.map(f32::from_le_bytes))))
    }

    pub fn height(&self) -> usize {
        self.levels.len()
    }

    pub fn leaves(&self) -> usize {
        self.levels[0].1
    }

    /// The row that a leaf stands for.
    #[inline]
    pub fn row(&self, leaf: usize) -> Result<u32> {
        Ok(self.pages.u32(self.at + leaf * 4)? as u32)
    }

    pub fn bounds(&self) -> Result<Option<Rect>> {
        Ok(self.children(self.levels.len() - 1, 0)?.map(|(_, rect)| rect).reduce(union))
    }

    /// Visits the rows whose rectangles meet `window`, for as long as `visit` returns true.
    pub fn search(&self, window: Rect, mut visit: impl FnMut(u32, Rect) -> bool) -> Result<()> {
        let mut waiting = vec![(self.levels.len() - 1, 0)];
        let mut partial = self.pages.partial();
        while let Some((level, parent)) = waiting.pop() {
            if let Some(copy) = partial.take_if(|_| self.pages.lacks(self.below(level, parent).1)) {
                copy.fetch_near(window)?;
            }
            for (child, rect) in self.children(level, parent)? {
                if !meets(rect, window) {
                    continue;
                }
                if level > 0 {
                    waiting.push((level - 1, child));
                } else if !visit(self.row(child)?, rect) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The rows that [`search`](Self::search) visits, fetching each level's pages at once.
    pub fn search_by_level(&self, window: Rect) -> Result<Vec<usize>> {
        let mut nodes = vec![0];
        for level in (0..self.levels.len()).rev() {
            let parents = std::mem::take(&mut nodes);
            let below = parents.iter().map(|&parent| self.below(level, parent));
            let rows = below.clone().filter(|_| level == 0);
            let rows = rows.map(|(leaves, _)| self.at + leaves.start * 4..self.at + leaves.end * 4);
            self.pages.fetch_bytes(rows.chain(below.map(|(_, bytes)| bytes)))?;
            for parent in parents {
                let near = self.children(level, parent)?.filter(|&(_, rect)| meets(rect, window));
                nodes.extend(near.map(|(node, _)| node));
            }
        }
        nodes.into_iter().map(|leaf| self.pages.u32(self.at + leaf * 4)).collect()
    }
}

/// The centre of the rectangle of each of `rows` rows; NaN for one that is not in the tree.
pub(super) fn centres(
    pages: &Pages,
    at: usize,
    leaves: usize,
    rows: usize,
) -> Result<Vec<[f32; 2]>> {
    pages.fetch_bytes(std::iter::once(at..at + leaves * 20))?;
    let (owners, rects) = pages.get(at..at + leaves * 20)?.split_at(leaves * 4);
    let mut centres = vec![[f32::NAN; 2]; rows];
    for (owner, rect) in
        owners.as_chunks::<4>().0.iter().zip(rects.as_chunks::<4>().0.as_chunks::<4>().0)
    {
        let [x0, y0, x1, y1] = rect.map(f32::from_le_bytes);
        let centre = centres.get_mut(u32::from_le_bytes(*owner) as usize);
        *centre.ok_or_else(|| pages.damaged("its index names a row that it lacks"))? =
            [x0.midpoint(x1), y0.midpoint(y1)];
    }
    Ok(centres)
}
