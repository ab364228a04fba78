//! New shapes from the parts that two have, or do not have, in common.

use geo::orient::Direction;
use geo::{
    BooleanOps, Buffer, Geometry, Intersects, LineString, MultiLineString, MultiPoint,
    MultiPolygon, OpType, Orient, Polygon,
};
use geostrata_model::geometry::Shape;
use geostrata_model::{Error, Result, Value};

use super::call::Row;
use super::planar;
use super::relate::guarded;

enum Parts {
    Points(MultiPoint),
    Lines(MultiLineString),
    Areas(MultiPolygon),
}

fn parts(shape: &Shape<'_>) -> Result<Parts> {
    planar::flat(shape)?;
    Ok(match planar::read(shape)? {
        _ if shape.is_empty() => Parts::Areas(MultiPolygon(Vec::new())),
        Geometry::Point(one) => Parts::Points(one.into()),
        Geometry::MultiPoint(all) => Parts::Points(all),
        Geometry::LineString(one) => Parts::Lines(MultiLineString(vec![one])),
        Geometry::MultiLineString(all) => Parts::Lines(all),
        Geometry::Polygon(one) => Parts::Areas(one.into()),
        Geometry::MultiPolygon(all) => Parts::Areas(all),
        _ => return Err(Error::invalid("it does not work on a GeometryCollection")),
    })
}

/// A single shape if there is one or none, and else a multi-shape.
fn simplest(parts: Parts) -> Result<Vec<u8>> {
    let no_line = || LineString(Vec::new());
    Ok(planar::write(&match parts {
        Parts::Points(all) if all.0.is_empty() => return planar::from_text("POINT EMPTY"),
        Parts::Points(all) if all.0.len() == 1 => all.0[0].into(),
        Parts::Points(all) => all.into(),
        Parts::Lines(mut all) if all.0.len() < 2 => all.0.pop().unwrap_or_else(no_line).into(),
        Parts::Lines(all) => all.into(),
        Parts::Areas(mut all) if all.0.len() < 2 => {
            all.0.pop().unwrap_or_else(|| Polygon::new(no_line(), Vec::new())).into()
        }
        Parts::Areas(all) => all.into(),
    }))
}

pub(super) fn overlay(row: &Row<'_>, op: OpType) -> Result<Value> {
    use OpType::{Difference, Intersection};
    let (a, b) = (row.shape(0)?, row.shape(1)?);
    let sift = |mut points: MultiPoint, other: Geometry| {
        points.0.retain(|point| other.intersects(point) == (op == Intersection));
        Parts::Points(points)
    };
    let result = guarded(|| match (parts(&a)?, parts(&b)?, op) {
        (Parts::Areas(a), Parts::Areas(b), _) => Ok(Parts::Areas(a.boolean_op(&b, op))),
        (Parts::Lines(lines), Parts::Areas(areas), Intersection | Difference)
        | (Parts::Areas(areas), Parts::Lines(lines), Intersection) => {
            Ok(Parts::Lines(areas.clip(&lines, op == Difference)))
        }
        (Parts::Points(points), _, Intersection | Difference) => Ok(sift(points, row.planar(1)?)),
        (_, Parts::Points(points), Intersection) => Ok(sift(points, row.planar(0)?)),
        (whole @ Parts::Areas(_), _, Difference) | (whole, Parts::Points(_), Difference) => {
            Ok(whole)
        }
        _ => Err(Error::invalid(format!("it does not work on a {} and a {}", a.ty(), b.ty()))
            .with_hint("ST_Collect gathers any geometries, and ST_Buffer makes polygons of them")),
    })?;
    simplest(result).map(Value::Geometry)
}

pub(super) fn buffer(row: &Row<'_>) -> Result<Value> {
    let (geometry, distance) = (row.planar(0)?, row.number(1)?);
    if row.shape(0)?.is_empty() {
        return planar::from_text("POLYGON EMPTY").map(Value::Geometry);
    }
    simplest(Parts::Areas(guarded(|| Ok(geometry.buffer(distance)))?)).map(Value::Geometry)
}

/// The union of polygons.
pub(super) fn union(all: &[&[u8]]) -> Result<Vec<u8>> {
    let areas = all.iter().map(|wkb| match parts(&Shape::parse(wkb)?)? {
        // The union takes the way a ring turns to say which side is inside.
        Parts::Areas(areas) => Ok(areas.orient(Direction::Default)),
        _ => Err(Error::invalid("st_union: it works on polygons only")
            .with_hint("ST_Collect gathers any geometries")),
    });
    let areas = areas.collect::<Result<Vec<_>>>()?;
    simplest(Parts::Areas(guarded(|| Ok(geo::unary_union(&areas)))?))
}
