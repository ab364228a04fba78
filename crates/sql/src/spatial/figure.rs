//! A geometry with what has been worked out about it, for comparing it with many others.

use std::sync::OnceLock;

use geo::coordinate_position::CoordPos;
use geo::{Coord, Geometry};
use geostrata_model::geometry::{self, Body, Kind, Shape};
use geostrata_model::{Extent, Result};

use super::edges::{self, Edges};
use super::planar;

/// WKB up to this size has so few edges that they are read where they lie.
const SMALL_BYTES: usize = edges::FEW * 16;

/// What is known of a geometry. Threads can share it.
pub(crate) struct Facts {
    /// None when it is empty.
    pub extent: Option<Extent>,
    kind: Kind,
    is_straight: bool,
    edges: OnceLock<Box<Edges>>,
}

impl Facts {
    #[inline]
    pub fn of(wkb: &[u8]) -> Result<Self> {
        let shape = Shape::parse(wkb)?;
        let (kind, is_straight) = (shape.ty().kind, shape.is_simple());
        Ok(Self { extent: shape.extent(), kind, is_straight, edges: OnceLock::new() })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Figure<'a> {
    pub wkb: &'a [u8],
    pub facts: &'a Facts,
}

impl<'a> Figure<'a> {
    pub(super) fn edges(self) -> Result<&'a Edges> {
        if let Some(edges) = self.facts.edges.get() {
            return Ok(edges);
        }
        let edges = Box::new(Edges::new(&Shape::parse(self.wkb)?)?);
        Ok(self.facts.edges.get_or_init(|| edges))
    }

    pub(super) fn planar(self) -> Result<Geometry> {
        planar::read(&Shape::parse(self.wkb)?)
    }

    pub(super) fn is_small(self) -> bool {
        self.wkb.len() <= SMALL_BYTES
    }

    pub(super) fn is_polygonal(self) -> bool {
        matches!(self.facts.kind, Kind::Polygon | Kind::MultiPolygon)
    }

    #[inline]
    pub(super) fn point(self) -> Option<Coord> {
        let extent = self.facts.extent.filter(|_| self.facts.kind == Kind::Point)?;
        (extent.x0 + extent.y0).is_finite().then_some(Coord { x: extent.x0, y: extent.y0 })
    }

    /// Where a point lies with respect to a polygon or multipolygon.
    pub(super) fn locate(self, point: Coord) -> Result<CoordPos> {
        fn directly(shape: Shape<'_>, point: Coord) -> CoordPos {
            match shape.body() {
                Body::Rings(rings) => {
                    edges::locate_in_rings(point, rings.map(|ring| ring.xy().map(Coord::from)))
                }
                Body::Members(members) => {
                    let mut places = members.map(|member| directly(member, point));
                    places.find(|place| *place != CoordPos::Outside).unwrap_or(CoordPos::Outside)
                }
                Body::Points(_) => CoordPos::Outside,
            }
        }
        Ok(match self.is_small() {
            true => directly(Shape::parse(self.wkb)?, point),
            false => self.edges()?.locate(point),
        })
    }

    /// Whether they have a point in common, given their extents, which do.
    pub(super) fn intersects(self, other: Self, extents: [Extent; 2]) -> Result<bool> {
        for (one, window, other, extent) in
            [(self, extents[0], other, extents[1]), (other, extents[1], self, extents[0])]
        {
            let is_settled = window.contains(&extent) || !other.facts.is_straight;
            if is_settled && planar::is_rectangle(&Shape::parse(one.wkb)?, &window) {
                // This is exact for arcs, too.
                return geometry::intersects(other.wkb, &window);
            }
        }
        Ok(self.edges()?.intersect(other.edges()?))
    }

    /// None if either is empty.
    #[inline]
    pub fn distance(self, other: Self) -> Result<Option<f64>> {
        if let (Some(a), Some(b)) = (self.point(), other.point()) {
            return Ok(Some(edges::length(a - b)));
        }
        if self.facts.extent.is_none() || other.facts.extent.is_none() {
            return Ok(None);
        }
        Ok(Some(self.edges()?.distance(other.edges()?)))
    }
}
