//! A packed Hilbert R-tree in memory, with the same shape as those in segments.

use geostrata_model::Extent;
use geostrata_model::geometry::hilbert_order;

use crate::store::segment::{FANOUT, Rect, union};

/// The rectangles of a node's children, edge by edge, so that all are compared at once.
/// Where there is no child they are NaN, which meets nothing.
#[derive(Clone, Copy)]
pub(super) struct Node([[f32; FANOUT]; 4]);

impl FromIterator<Rect> for Node {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Rect>>(rects: I) -> Self {
        let mut edges = [[f32::NAN; FANOUT]; 4];
        for (child, rect) in (0..FANOUT).zip(rects) {
            (0..4).for_each(|edge| edges[edge][child] = rect[edge]);
        }
        Self(edges)
    }
}

impl Node {
    #[inline]
    pub fn rect(&self, child: usize) -> Rect {
        [self.0[0][child], self.0[1][child], self.0[2][child], self.0[3][child]]
    }

    /// The children whose rectangles meet `window`.
    #[inline]
    pub fn meeting(&self, window: Rect) -> Children {
        let [x0, y0, x1, y1] = &self.0;
        let mut bits = 0;
        for child in 0..FANOUT {
            let across = (x0[child] <= window[2]) & (x1[child] >= window[0]);
            let along = (y0[child] <= window[3]) & (y1[child] >= window[1]);
            bits |= u32::from(across & along) << child;
        }
        Children(bits)
    }

    pub fn children(&self) -> Children {
        self.meeting(EVERYWHERE)
    }

    /// The least distance between a child's rectangle and an extent.
    #[inline]
    pub fn distance(&self, child: usize, from: &Extent) -> f64 {
        let [x0, y0, x1, y1] = self.rect(child).map(f64::from);
        let across = (x0 - from.x1).max(from.x0 - x1).max(0.0);
        let along = (y0 - from.y1).max(from.y0 - y1).max(0.0);
        (across * across + along * along).sqrt()
    }
}

pub(super) const EVERYWHERE: Rect =
    [f32::NEG_INFINITY, f32::NEG_INFINITY, f32::INFINITY, f32::INFINITY];

/// Some children of a node, as a bit for each.
#[derive(Clone, Copy)]
pub(super) struct Children(pub u32);

impl Iterator for Children {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let child = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(child)
    }
}

/// An R-tree of numbered extents. It rounds them outwards, so a search may find a few more.
pub struct RTree {
    /// The number of each leaf's extent.
    pub(super) items: Vec<u32>,
    /// From the nodes that hold the leaves up to the root.
    pub(super) levels: Vec<Vec<Node>>,
}

impl RTree {
    /// Numbers the extents from 0, and leaves out those that are missing.
    pub fn new(extents: impl Iterator<Item = Option<Extent>>) -> Self {
        let given = extents.zip(0..).filter_map(|(it, item)| Some((it?.outward_f32(), item)));
        let (rects, items): (Vec<Rect>, Vec<u32>) = given.unzip();
        let order = hilbert_order(&rects);
        let items = order.iter().map(|&index| items[index as usize]).collect();
        let mut rects = Vec::from_iter(order.iter().map(|&index| rects[index as usize]));
        let mut levels = Vec::new();
        while rects.len() > FANOUT {
            let groups = rects.chunks(FANOUT).map(|group| group.iter().copied());
            levels.push(groups.clone().map(Node::from_iter).collect());
            rects = groups.filter_map(|group| group.reduce(union)).collect();
        }
        levels.push(vec![Node::from_iter(rects)]);
        Self { items, levels }
    }

    /// Whether `test` holds for one of the extents that meet `window`.
    pub fn any(&self, window: &Extent, mut test: impl FnMut(usize) -> bool) -> bool {
        self.any_below(self.levels.len() - 1, 0, window.outward_f32(), &mut test)
    }

    fn any_below(
        &self,
        level: usize,
        index: usize,
        window: Rect,
        test: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        self.levels[level][index].meeting(window).any(|child| match level {
            0 => test(self.items[index * FANOUT + child] as usize),
            _ => self.any_below(level - 1, index * FANOUT + child, window, test),
        })
    }

    /// The least that `measure` gives for any item, or `bound` if that is less. An item's measure
    /// must be at least the distance of its extent from `from`.
    pub fn least(&self, from: &Extent, bound: f64, mut measure: impl FnMut(usize) -> f64) -> f64 {
        self.least_below(self.levels.len() - 1, 0, from, bound, &mut measure)
    }

    fn least_below(
        &self,
        level: usize,
        index: usize,
        from: &Extent,
        mut bound: f64,
        measure: &mut impl FnMut(usize) -> f64,
    ) -> f64 {
        let node = &self.levels[level][index];
        let mut order = [(f64::INFINITY, 0); FANOUT];
        for child in node.children() {
            order[child] = (node.distance(child, from), index * FANOUT + child);
        }
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (distance, child) in order {
            if distance >= bound {
                break;
            }
            bound = match level {
                0 => bound.min(measure(self.items[child] as usize)),
                _ => self.least_below(level - 1, child, from, bound, measure),
            };
        }
        bound
    }
}
