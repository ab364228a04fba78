//! New shapes from the parts that two have, or do not have, in common.

use std::collections::HashSet;

use geo::orient::Direction;
use geo::{BooleanOps, Buffer, Geometry, MultiPolygon, OpType, Orient};
use geostrata_model::geometry::{Kind, Shape, ShapeType};
use geostrata_model::{Result, Value};

use super::arrangement::{Arrangement, place_key};
use super::call::Row;
use super::edges::Edges;
use super::parts::{self, Part, xy};
use super::planar;
use super::relate::guarded;

const FLAT: ShapeType = ShapeType { kind: Kind::Polygon, z: false, m: false };
const DIMENSIONS: [Kind; 3] = [Kind::Point, Kind::LineString, Kind::Polygon];

fn keeps(op: OpType, [a, b]: [bool; 2]) -> bool {
    match op {
        OpType::Intersection => a && b,
        OpType::Union => a || b,
        OpType::Difference => a && !b,
        OpType::Xor => a != b,
    }
}

pub(super) fn overlay(row: &Row<'_>, op: OpType) -> Result<Value> {
    let (a, b) = (row.shape(0)?, row.shape(1)?);
    planar::flat(&a).and(planar::flat(&b))?;
    let (first, second) = (parts::of(&a)?, parts::of(&b)?);
    if first.is_empty() || second.is_empty() {
        let is_second = match op {
            OpType::Intersection => second.is_empty(),
            OpType::Difference => false,
            OpType::Union | OpType::Xor => first.is_empty(),
        };
        return Ok(Value::Geometry(row.wkb(usize::from(is_second)).to_vec()));
    }
    let dimension = |parts: &[Part]| {
        DIMENSIONS.iter().rposition(|&kind| parts.iter().any(|it| it.kind == kind)).unwrap_or(0)
    };
    let kind = DIMENSIONS[match op {
        OpType::Intersection => dimension(&first).min(dimension(&second)),
        OpType::Difference => dimension(&first),
        OpType::Union | OpType::Xor => dimension(&first).max(dimension(&second)),
    }];
    let are_near = a.extent().zip(b.extent()).is_some_and(|(a, b)| a.intersects(&b));
    let result = match op {
        OpType::Intersection if !are_near => Ok(Vec::new()),
        _ => combine([first, second], op),
    };
    Ok(Value::Geometry(match (result, areas(&a)?.zip(areas(&b)?)) {
        // Rounding every vertex to a grid always succeeds.
        (Err(_), Some((a, b))) => simplest(guarded(|| Ok(a.boolean_op(&b, op)))?),
        (result, _) => parts::simplest(&result?, ShapeType { kind, ..FLAT })?,
    }))
}

/// The polygons that an operation on two sets of polygons keeps.
pub(super) fn polygons(sides: [Vec<Part>; 2], op: OpType) -> Result<Vec<Part>> {
    let on_grid = |_| {
        let [a, b] = sides.each_ref().map(|side| {
            let each = Vec::from_iter(side.iter().map(|part| part.write(FLAT)));
            areas(&Shape::parse(&union(&Vec::from_iter(each.iter().map(Vec::as_slice)))?)?)
        });
        let (a, b) =
            (a?.unwrap_or_else(MultiPolygon::empty), b?.unwrap_or_else(MultiPolygon::empty));
        parts::of(&Shape::parse(&simplest(guarded(|| Ok(a.boolean_op(&b, op)))?))?)
    };
    let mut kept = combine(sides.clone(), op).or_else(on_grid)?;
    kept.retain(|part| part.kind == Kind::Polygon);
    Ok(kept)
}

/// The polygons that an operation keeps, then the lines outside them, then the points outside both.
fn combine(sides: [Vec<Part>; 2], op: OpType) -> Result<Vec<Part>> {
    let all = sides.concat();
    let side_of = |part: usize| usize::from(part >= sides[0].len());
    let graph = Arrangement::new(&all)?;
    let faces = graph.faces(|_| true);
    let covered = graph.coverage(&faces, &all);
    let face_in =
        |face: usize| [0, 1].map(|side| covered[face].iter().any(|&it| side_of(it) == side));
    let edge_in = |edge: usize| {
        let around = face_in(faces.left_of[2 * edge]);
        let is_along = |side| graph.edges[edge].sources.iter().any(|it| side_of(it.part) == side);
        [0, 1].map(|side| around[side] || is_along(side))
    };
    let is_area = |face| keeps(op, face_in(face));
    let borders_area = |edge: usize| faces.left_of[2 * edge..][..2].iter().any(|&it| is_area(it));

    let mut result =
        Vec::from_iter(graph.dissolve(&faces, is_area).iter().map(|it| graph.polygon(it)));
    result.extend(graph.lines(|edge| keeps(op, edge_in(edge)) && !borders_area(edge)));

    let mut points = Vec::new();
    for star in graph.stars.iter().filter(|_| op == OpType::Intersection) {
        let mut around = star.iter().map(|half| edge_in(half / 2));
        if around.clone().all(|it| it != [true; 2])
            && around.clone().any(|it| it[0])
            && around.any(|it| it[1])
        {
            points.push(graph.start(star[0]));
        }
    }
    if all.iter().any(|part| part.kind == Kind::Point) {
        let edges = |parts: &[Part]| Edges::new(&Shape::parse(&parts::simplest(parts, FLAT)?)?);
        let (taken, sides) = (edges(&result)?, [edges(&sides[0])?, edges(&sides[1])?]);
        let given = all.iter().filter(|part| part.kind == Kind::Point).map(|it| it.runs[0][0]);
        points.extend(given.filter(|&point| {
            keeps(op, sides.each_ref().map(|it| it.covers(xy(point)))) && !taken.covers(xy(point))
        }));
    }
    let mut seen = HashSet::new();
    result.extend(points.into_iter().filter(|&it| seen.insert(place_key(it))).map(Part::point));
    Ok(result)
}

/// A shape as polygons, if it is nothing else.
fn areas(shape: &Shape<'_>) -> Result<Option<MultiPolygon>> {
    Ok(match planar::read(shape)? {
        _ if shape.is_empty() => Some(MultiPolygon(Vec::new())),
        Geometry::Polygon(one) => Some(one.into()),
        Geometry::MultiPolygon(all) => Some(all),
        _ => None,
    })
}

fn simplest(areas: MultiPolygon) -> Vec<u8> {
    match &areas.0[..] {
        [] => parts::empty(FLAT),
        [one] => planar::write(&one.clone().into()),
        _ => planar::write(&areas.into()),
    }
}

pub(super) fn buffer(row: &Row<'_>) -> Result<Value> {
    let (geometry, distance) = (row.planar(0)?, row.number(1)?);
    if row.shape(0)?.is_empty() {
        return Ok(Value::Geometry(parts::empty(FLAT)));
    }
    Ok(Value::Geometry(simplest(guarded(|| Ok(geometry.buffer(distance)))?)))
}

/// The union of any number of shapes.
pub(super) fn union(all: &[&[u8]]) -> Result<Vec<u8>> {
    let shapes =
        all.iter().map(|wkb| Shape::parse(wkb).and_then(|it| planar::flat(&it).map(|()| it)));
    let shapes = shapes.collect::<Result<Vec<_>>>()?;
    let Some(areas) = shapes.iter().map(areas).collect::<Result<Option<Vec<_>>>>()? else {
        let parts = shapes.iter().map(parts::of).collect::<Result<Vec<_>>>()?.concat();
        return parts::simplest(&combine([parts, Vec::new()], OpType::Union)?, FLAT);
    };
    // The union takes the way a ring turns to say which side is inside.
    let areas = Vec::from_iter(areas.iter().map(|it| it.orient(Direction::Default)));
    Ok(simplest(guarded(|| Ok(geo::unary_union(&areas)))?))
}
