//! Whether a polygon is wider than a tolerance, which is to say that a disc of that diameter fits
//! into it.
//!
//! If a disc fits anywhere, it can be pushed until it touches the boundary. So it is enough to roll
//! it along the inside of each ring, and to see whether it is ever clear of all edges. A negative
//! buffer would say the same, but `geo`'s leaves scraps of a sliver that has short edges.

use std::f64::consts::PI;

use geo::coordinate_position::CoordPos;
use geo::orient::Direction;
use geo::{Area, Coord, Geometry, Line, LineString, Orient};
use geostrata_model::Result;
use geostrata_model::geometry::Shape;

use super::feature::FLAT;
use super::lines::{clear_of, middle};
use super::outline::is_negligible;
use crate::spatial::edges::{Edges, length};
use crate::spatial::parts::Part;
use crate::spatial::planar;

/// How many radii the disc's centre keeps from the ring that it rolls along. It is enough over one
/// for a chord of [`ARC_STEP`] to stay clear of its corner.
const CLEARANCE: f64 = 1.002;
/// The most that the path turns at once around a corner, in radians.
const ARC_STEP: f64 = PI / 36.0;

pub(super) fn is_wide(part: &Part, tolerance: f64) -> Result<bool> {
    let wkb = part.write(FLAT);
    let shape = Shape::parse(&wkb)?;
    let Geometry::Polygon(polygon) = planar::read(&shape)? else { return Ok(false) };
    let polygon = polygon.orient(Direction::Default);
    let rings = || polygon.interiors().iter().chain([polygon.exterior()]);
    let perimeter: f64 = rings().flat_map(|ring| ring.lines()).map(|it| length(it.delta())).sum();
    let area = polygon.unsigned_area();
    let radius = tolerance / 2.0;
    // A polygon with no room for the disc lies wholly within its radius of the boundary.
    if area > radius * (perimeter + PI * radius * polygon.interiors().len() as f64) {
        return Ok(true);
    }
    if is_negligible(area, 0.0, tolerance) {
        return Ok(false);
    }
    let edges = Edges::new(&shape)?;
    let path = Vec::from_iter(rings().flat_map(|ring| path_along(ring, radius * CLEARANCE)));
    let clear = clear_of(&path, &[&edges], radius);
    Ok(clear.iter().any(|stretch| edges.locate(middle(stretch)) == CoordPos::Inside))
}

/// The stretches that lie at a distance to the left of a ring: beside each edge, and around each
/// corner at which it turns right.
fn path_along(ring: &LineString, distance: f64) -> Vec<Line> {
    let edges = Vec::from_iter(ring.lines().filter(|edge| edge.start != edge.end));
    let mut path = Vec::new();
    for (edge, next) in edges.iter().zip(edges.iter().cycle().skip(1)) {
        let along = edge.delta();
        let aside = Coord { x: -along.y, y: along.x } * (distance / length(along));
        path.push(Line::new(edge.start + aside, edge.end + aside));
        let ahead = next.delta();
        let left = along.x * ahead.y - along.y * ahead.x;
        if left < 0.0 {
            let turn = left.atan2(along.x * ahead.x + along.y * ahead.y);
            let steps = (-turn / ARC_STEP).ceil() as usize;
            let at = |step: usize| {
                let (sin, cos) = (turn * step as f64 / steps as f64).sin_cos();
                let turned =
                    Coord { x: aside.x * cos - aside.y * sin, y: aside.x * sin + aside.y * cos };
                edge.end + turned
            };
            path.extend((0..steps).map(|step| Line::new(at(step), at(step + 1))));
        }
    }
    path
}
