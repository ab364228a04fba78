//! A geometry as a list of straight edges, with an R-tree of them if they are many.
//!
//! This is what other libraries call a prepared geometry. Which side of an edge a point lies on is
//! decided exactly.

use geo::coordinate_position::CoordPos;
use geo::kernels::RobustKernel;
use geo::{Coord, Intersects, Kernel, Line, Orientation};
use geostrata_core::RTree;
use geostrata_model::geometry::{Body, Kind, Shape};
use geostrata_model::{Extent, Result};

use super::planar;

/// Up to this many edges are quicker to go through than to index.
pub(super) const FEW: usize = 48;

/// A point is an edge of no length.
pub(super) struct Edges {
    pub lines: Vec<Line>,
    /// For each edge, the number of the polygon that it bounds.
    polygons: Vec<Option<u32>>,
    /// The first vertex of each point, line and ring.
    pub starts: Vec<Coord>,
    has_area: bool,
    tree: Option<RTree>,
}

impl Edges {
    pub fn new(shape: &Shape<'_>) -> Result<Self> {
        planar::workable(shape)?;
        let count = shape.vertices();
        let (lines, polygons) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut edges = Self { lines, polygons, starts: Vec::new(), has_area: false, tree: None };
        edges.add(shape);
        if edges.lines.len() > FEW {
            edges.tree = Some(RTree::new(edges.lines.iter().map(|line| Some(bounds(line)))));
        }
        Ok(edges)
    }

    fn add(&mut self, shape: &Shape<'_>) {
        if let Body::Members(members) = shape.body() {
            return members.for_each(|member| self.add(&member));
        }
        let polygon = (shape.ty().kind == Kind::Polygon).then_some(self.starts.len() as u32);
        self.has_area |= polygon.is_some();
        shape.for_each_run(&mut |_, run| {
            let mut points = run.xy().map(Coord::from);
            let Some(first) = points.next() else { return };
            let last = points.fold(first, |from, to| {
                self.lines.push(Line::new(from, to));
                to
            });
            if run.len() == 1 || (polygon.is_some() && last != first) {
                self.lines.push(Line::new(last, first));
            }
            self.starts.push(first);
        });
        self.polygons.resize(self.lines.len(), polygon);
    }

    /// Whether `test` holds for one of the edges whose bounds meet a window.
    pub fn any(&self, window: &Extent, mut test: impl FnMut(usize) -> bool) -> bool {
        match &self.tree {
            Some(tree) => tree.any(window, test),
            None => (0..self.lines.len())
                .any(|edge| bounds(&self.lines[edge]).intersects(window) && test(edge)),
        }
    }

    /// Where a point lies with respect to the polygons.
    pub fn locate(&self, point: Coord) -> CoordPos {
        let eastwards = Extent { x0: point.x, y0: point.y, x1: f64::INFINITY, y1: point.y };
        // The polygons whose edges the ray has crossed an odd number of times.
        let mut around: Vec<u32> = Vec::new();
        let is_on_edge = self.has_area
            && self.any(&eastwards, |edge| {
                let Some(polygon) = self.polygons[edge] else { return false };
                let Some(crosses) = ray_crosses(point, self.lines[edge]) else { return true };
                match around.iter().position(|&other| other == polygon) {
                    Some(place) if crosses => drop(around.swap_remove(place)),
                    None if crosses => around.push(polygon),
                    _ => {}
                }
                false
            });
        match (is_on_edge, around.is_empty()) {
            (true, _) => CoordPos::OnBoundary,
            (false, true) => CoordPos::Outside,
            (false, false) => CoordPos::Inside,
        }
    }

    pub fn covers(&self, point: Coord) -> bool {
        let is_on = |edge: usize| self.lines[edge].intersects(&point);
        self.locate(point) != CoordPos::Outside
            || self.any(&bounds(&Line::new(point, point)), is_on)
    }

    /// A first vertex of `other` that lies in one of these polygons.
    pub fn start_inside(&self, other: &Self) -> Option<Coord> {
        let starts = if self.has_area { &other.starts[..] } else { &[] };
        starts.iter().copied().find(|&start| self.locate(start) != CoordPos::Outside)
    }

    /// Whether an edge of one has a point in common with an edge of the other.
    pub fn meet(&self, other: &Self) -> bool {
        let (few, many) = self.by_size(other);
        let meets =
            |line: &Line| many.any(&bounds(line), |edge| line.intersects(&many.lines[edge]));
        few.lines.iter().any(meets)
    }

    pub fn intersect(&self, other: &Self) -> bool {
        self.start_inside(other).is_some() || other.start_inside(self).is_some() || self.meet(other)
    }

    pub fn distance(&self, other: &Self) -> f64 {
        if self.intersect(other) {
            return 0.0;
        }
        let (few, many) = self.by_size(other);
        few.lines.iter().fold(f64::INFINITY, |least, line| {
            let measure = |edge: usize| gap(*line, many.lines[edge]);
            match &many.tree {
                Some(tree) => tree.least(&bounds(line), least, measure),
                None => (0..many.lines.len()).map(measure).fold(least, f64::min),
            }
        })
    }

    fn by_size<'a>(&'a self, other: &'a Self) -> (&'a Self, &'a Self) {
        if self.lines.len() <= other.lines.len() { (self, other) } else { (other, self) }
    }
}

pub(super) fn bounds(Line { start, end }: &Line) -> Extent {
    let (x0, x1) = if start.x < end.x { (start.x, end.x) } else { (end.x, start.x) };
    let (y0, y1) = if start.y < end.y { (start.y, end.y) } else { (end.y, start.y) };
    Extent { x0, y0, x1, y1 }
}

/// Whether a ray eastwards from a point crosses an edge; `None` if the point is on the edge.
#[inline]
fn ray_crosses(point: Coord, Line { start, end }: Line) -> Option<bool> {
    let (low, high) = if start.y <= end.y { (start, end) } else { (end, start) };
    if !(low.y <= point.y && point.y <= high.y) || (low.x < point.x && high.x < point.x) {
        return Some(false);
    }
    match RobustKernel::orient2d(low, high, point) {
        Orientation::Collinear => (point.x < low.x && point.x < high.x).then_some(false),
        side => Some(side == Orientation::CounterClockwise && point.y < high.y),
    }
}

/// Where a point lies with respect to some rings, by the even-odd rule.
#[inline]
pub(super) fn locate_in_rings(
    point: Coord,
    rings: impl Iterator<Item = impl Iterator<Item = Coord>>,
) -> CoordPos {
    let mut inside = false;
    for mut ring in rings {
        let Some(first) = ring.next() else { continue };
        let mut from = first;
        for to in ring.chain([first]) {
            let Some(crosses) = ray_crosses(point, Line::new(from, to)) else {
                return CoordPos::OnBoundary;
            };
            inside ^= crosses;
            from = to;
        }
    }
    if inside { CoordPos::Inside } else { CoordPos::Outside }
}

#[inline]
pub(super) fn length(step: Coord) -> f64 {
    (step.x * step.x + step.y * step.y).sqrt()
}

/// How far along an edge its line passes nearest to a point: 0 at its start and 1 at its end.
pub(super) fn projection(point: Coord, line: Line) -> f64 {
    let (along, to) = (line.delta(), point - line.start);
    let square = along.x * along.x + along.y * along.y;
    if square == 0.0 { 0.0 } else { (to.x * along.x + to.y * along.y) / square }
}

/// The point of an edge that is nearest to a point.
pub(super) fn closest(point: Coord, line: Line) -> Coord {
    match projection(point, line) {
        ..=0.0 => line.start,
        1.0.. => line.end,
        share => line.start + line.delta() * share,
    }
}

/// The distance from a point to an edge.
pub(super) fn distance_to(point: Coord, line: Line) -> f64 {
    let (along, to) = (line.delta(), point - line.start);
    match projection(point, line) {
        ..=0.0 => length(to),
        1.0.. => length(point - line.end),
        _ => (to.x * along.y - to.y * along.x).abs() / length(along),
    }
}

/// The distance between two edges that do not cross.
fn gap(a: Line, b: Line) -> f64 {
    if a.start == a.end {
        return distance_to(a.start, b);
    }
    let ends = [(a.start, b), (a.end, b), (b.start, a), (b.end, a)];
    ends.into_iter().map(|(point, line)| distance_to(point, line)).fold(f64::INFINITY, f64::min)
}
