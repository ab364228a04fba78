//! A packed Hilbert R-tree that is searched in place, touching and checking only the pages it needs.

use geostrata_model::Result;
use geostrata_model::geometry::hilbert_order;

use super::pages::Pages;

const FANOUT: usize = 16;

/// West, south, east and north.
pub(crate) type Rect = [f32; 4];

pub(super) fn union(a: Rect, b: Rect) -> Rect {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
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

/// The rows, in order, whose rectangles meet `window`, in a tree of `leaves` at offset `at`.
pub(super) fn search(pages: &Pages, at: usize, leaves: usize, window: Rect) -> Result<Vec<u32>> {
    let mut levels = vec![(at + leaves * 4, leaves)];
    while let Some(&(start, count)) = levels.last().filter(|(_, count)| *count > FANOUT) {
        levels.push((start + count * 16, count.div_ceil(FANOUT)));
    }
    let mut hits = vec![0];
    for &(start, count) in levels.iter().rev() {
        for parent in std::mem::take(&mut hits) {
            let children = parent * FANOUT..count.min((parent + 1) * FANOUT);
            let rects = pages.get(start + children.start * 16..start + children.end * 16)?;
            for (child, rect) in children.zip(rects.as_chunks::<4>().0.as_chunks::<4>().0) {
                let [x0, y0, x1, y1] = rect.map(f32::from_le_bytes);
                if x0 <= window[2] && x1 >= window[0] && y0 <= window[3] && y1 >= window[1] {
                    hits.push(child);
                }
            }
        }
    }
    let rows = hits.iter().map(|leaf| Ok(pages.u32(at + leaf * 4)? as u32));
    let mut rows = rows.collect::<Result<Vec<_>>>()?;
    rows.sort_unstable();
    Ok(rows)
}

/// The centre of the rectangle of each of `rows` rows; NaN for one that is not in the tree.
pub(super) fn centres(
    pages: &Pages,
    at: usize,
    leaves: usize,
    rows: usize,
) -> Result<Vec<[f32; 2]>> {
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
