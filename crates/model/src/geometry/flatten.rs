//! The lossy step down to what simpler formats hold.

use super::arc::straighten;
use super::normalize::{put_count, put_number, put_point};
use super::{Body, Kind, Point, Shape, ShapeType};
use crate::Result;

/// What [`flatten`] does with M.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measures {
    /// M stays.
    Keep,
    /// M is left out.
    Drop,
}

/// Appends the nearest shape that has only the seven simple kinds, as normalized WKB. Z is kept.
///
/// Arcs become segments of at most 4 degrees, a Triangle becomes a Polygon, and a TIN or
/// PolyhedralSurface becomes a MultiPolygon.
pub fn flatten(wkb: &[u8], measures: Measures, out: &mut Vec<u8>) -> Result<()> {
    let shape = Shape::parse(wkb)?;
    write(&shape, ShapeType { m: shape.ty().m && measures == Measures::Keep, ..shape.ty() }, out);
    Ok(())
}

/// A simple shape without its heights, if it has them and they are all zero.
pub fn without_zero_heights(wkb: &[u8]) -> Option<Vec<u8>> {
    let shape = Shape::parse(wkb)
        .ok()
        .filter(|shape| shape.ty().z && !shape.ty().m && shape.is_simple())?;
    let mut is_flat = true;
    shape.for_each_run(&mut |_, mut points| is_flat &= points.all(|point| point.z == Some(0.0)));
    let mut flat = Vec::new();
    write(&shape, ShapeType { z: false, ..shape.ty() }, &mut flat);
    is_flat.then_some(flat)
}

impl Kind {
    /// The simple kind that [`flatten`] turns it into.
    pub fn flattened(self) -> Self {
        match self {
            Self::CircularString | Self::CompoundCurve => Self::LineString,
            Self::CurvePolygon | Self::Triangle => Self::Polygon,
            Self::MultiCurve => Self::MultiLineString,
            Self::MultiSurface | Self::PolyhedralSurface | Self::Tin => Self::MultiPolygon,
            simple => simple,
        }
    }
}

fn write(shape: &Shape<'_>, outer: ShapeType, out: &mut Vec<u8>) {
    let ty = ShapeType { kind: shape.ty().kind.flattened(), ..outer };
    ty.write_header(out);
    match shape.body() {
        _ if ty.kind == Kind::LineString => put_run(straighten(shape).into_iter(), ty, out),
        Body::Points(point) => put_point(point.numbers(), ty, out),
        Body::Rings(rings) => {
            put_count(rings.len(), out);
            rings.for_each(|ring| put_run(ring, ty, out));
        }
        Body::Members(rings) if ty.kind == Kind::Polygon => {
            put_count(rings.len(), out);
            rings.for_each(|ring| put_run(straighten(&ring).into_iter(), ty, out));
        }
        Body::Members(members) => {
            put_count(members.len(), out);
            members.for_each(|member| write(&member, ty, out));
        }
    }
}

fn put_run(points: impl ExactSizeIterator<Item = Point>, ty: ShapeType, out: &mut Vec<u8>) {
    put_count(points.len(), out);
    // M comes last, so taking fewer numbers drops it.
    points
        .flat_map(|point| point.numbers().take(ty.dimensions()))
        .for_each(|number| put_number(number, out));
}
