//! The area that two polygons have in common, without building its shape.
//!
//! A polygon is the signed sum of the trapezoids below its edges. So the common area of two is a
//! sum over pairs of edges, each term of which is continuous in the coordinates. Shared edges and
//! vertices need no special care, which makes this a cheap way to dismiss mere neighbours.

use geo::{Coord, Line, OpType};
use geostrata_core::RTree;
use geostrata_model::geometry::{Body, Shape};
use geostrata_model::{Extent, Result};

use super::feature::FLAT;
use super::width::is_wide;
use crate::spatial::edges::{FEW, bounds};
use crate::spatial::overlay;
use crate::spatial::parts::{self, Part};

/// The edges of some polygons, each with the inside on its left.
pub(super) struct Outline {
    pub edges: Vec<Line>,
    pub area: f64,
    /// Whether a ring has no net area, as a symmetric bow tie has none. Sums then say nothing.
    pub is_twisted: bool,
    tree: Option<Box<RTree>>,
}

/// An area, and how far rounding may have put it out.
#[derive(Default)]
pub(super) struct Estimate {
    pub area: f64,
    pub error: f64,
}

/// An edge that is not vertical, from west to east.
#[derive(Clone, Copy)]
struct Span {
    x0: f64,
    x1: f64,
    y0: f64,
    slope: f64,
    sign: f64,
}

impl Span {
    #[inline]
    fn of(line: &Line, origin: Coord) -> Self {
        let (start, end) = (line.start - origin, line.end - origin);
        let (west, east, sign) =
            if start.x < end.x { (start, end, 1.0) } else { (end, start, -1.0) };
        let slope = (east.y - west.y) / (east.x - west.x);
        Self { x0: west.x, x1: east.x, y0: west.y, slope, sign }
    }

    #[inline]
    fn y(&self, x: f64) -> f64 {
        self.y0 + (x - self.x0) * self.slope
    }
}

impl Estimate {
    /// Adds the term of two edges: minus half the area between them, where both span.
    #[inline]
    fn add(&mut self, a: &Span, b: &Span) {
        let west = if a.x0 > b.x0 { a.x0 } else { b.x0 };
        let east = if a.x1 < b.x1 { a.x1 } else { b.x1 };
        if west >= east {
            return;
        }
        let (first, last) = (a.y(west) - b.y(west), a.y(east) - b.y(east));
        let heights = first.abs() + last.abs();
        let mean =
            if first * last >= 0.0 { heights } else { (first * first + last * last) / heights };
        self.area -= a.sign * b.sign * mean * (east - west) * 0.25;
        self.error += (heights + a.y0.abs() + b.y0.abs()) * (east - west) * (4.0 * f64::EPSILON);
    }
}

/// Whether an area that is `area` within `error` is too small to be wider than the tolerance.
pub(super) fn is_negligible(area: f64, error: f64, tolerance: f64) -> bool {
    let disc = std::f64::consts::FRAC_PI_4 * tolerance * tolerance;
    if tolerance == 0.0 { area.abs() <= error } else { area.abs() + error < disc }
}

impl Outline {
    pub fn new(shape: &Shape<'_>) -> Self {
        let edges = Vec::with_capacity(shape.vertices());
        let mut outline = Self { edges, area: 0.0, is_twisted: false, tree: None };
        outline.add(shape);
        if outline.edges.len() > 4 * FEW {
            outline.tree = Some(RTree::new(outline.edges.iter().map(|it| Some(bounds(it)))).into());
        }
        outline
    }

    fn add(&mut self, shape: &Shape<'_>) {
        let rings = match shape.body() {
            Body::Members(members) => return members.for_each(|member| self.add(&member)),
            Body::Points(_) => return,
            Body::Rings(rings) => rings,
        };
        for (index, ring) in rings.enumerate() {
            let mut points = ring.xy().map(Coord::from);
            let Some(first) = points.next() else { continue };
            let start = self.edges.len();
            let mut from = first;
            let mut twice = 0.0;
            let mut unsigned = 0.0;
            for to in points.chain([first]) {
                if to != from {
                    let turn = Line::new(from - first, to - first).determinant();
                    twice += turn;
                    unsigned += turn.abs();
                    self.edges.push(Line::new(from, to));
                }
                from = to;
            }
            let is_hole = index > 0;
            if (twice < 0.0) != is_hole {
                self.edges[start..].iter_mut().for_each(|it| *it = Line::new(it.end, it.start));
            }
            self.area += twice.abs() * if is_hole { -0.5 } else { 0.5 };
            self.is_twisted |= twice.abs() < unsigned * 1e-9;
        }
    }

    /// Visits the edges that span some of the x from `west` to `east`. With `SWAP`, x and y have
    /// changed places, in those bounds and in the edges.
    #[inline]
    fn spanning<const SWAP: bool>(&self, west: f64, east: f64, mut visit: impl FnMut(&Line)) {
        let mut offer = |line: &Line| {
            let line = if SWAP { Line::new(swapped(line.start), swapped(line.end)) } else { *line };
            let Extent { x0, x1, .. } = bounds(&line);
            if x0 < east && x1 > west && x0 < x1 {
                visit(&line);
            }
        };
        let Some(tree) = &self.tree else { return self.edges.iter().for_each(offer) };
        let strip = match SWAP {
            false => Extent { x0: west, x1: east, ..super::EVERYWHERE },
            true => Extent { y0: west, y1: east, ..super::EVERYWHERE },
        };
        tree.any(&strip, |edge| {
            offer(&self.edges[edge]);
            false
        });
    }

    /// The area in common with another outline. `common` is where their extents meet.
    pub fn common_area(&self, other: &Self, common: &Extent) -> Estimate {
        let (few, many) =
            if self.edges.len() <= other.edges.len() { (self, other) } else { (other, self) };
        let origin = Coord { x: common.x0, y: common.y0 };
        // Neighbours' extents meet in a narrow strip, and few edges span its short side. Swapping x
        // and y turns both outlines round, which leaves the sum as it is.
        match common.x1 - common.x0 <= common.y1 - common.y0 {
            true => few.sum_with::<false>(many, origin, common.x1),
            false => few.sum_with::<true>(many, swapped(origin), common.y1),
        }
    }

    /// The sum over the pairs of edges that span some of the x from `origin` to `east`.
    fn sum_with<const SWAP: bool>(&self, other: &Self, origin: Coord, east: f64) -> Estimate {
        let mut sum = Estimate::default();
        self.spanning::<SWAP>(origin.x, east, |line| {
            let own = Span::of(line, origin);
            let Extent { x0, x1, .. } = bounds(line);
            other.spanning::<SWAP>(x0, x1, |line| sum.add(&own, &Span::of(line, origin)));
        });
        sum
    }
}

fn swapped(Coord { x, y }: Coord) -> Coord {
    Coord { x: y, y: x }
}

/// The polygons of an overlay that are wider than the tolerance, as WKB. None if there are none.
pub(super) fn wide_parts(
    sides: [Vec<Part>; 2],
    op: OpType,
    tolerance: f64,
) -> Result<Option<Vec<u8>>> {
    let mut wide = Vec::new();
    for part in overlay::polygons(sides, op)? {
        if is_wide(&part, tolerance)? {
            wide.push(part);
        }
    }
    (!wide.is_empty()).then(|| parts::simplest(&wide, FLAT)).transpose()
}
