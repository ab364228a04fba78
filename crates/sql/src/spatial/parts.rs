//! A geometry as its points, lines and polygons, whose vertices keep their Z and M.

use geo::{Coord, Line};
use geostrata_model::Result;
use geostrata_model::geometry::{Body, Kind, Point, Shape, ShapeType};

use super::planar;

#[derive(Clone)]
pub(super) struct Part {
    /// Point, LineString or Polygon.
    pub kind: Kind,
    /// The point, the line, or the rings.
    pub runs: Vec<Vec<Point>>,
}

impl Part {
    pub fn point(point: Point) -> Self {
        Self { kind: Kind::Point, runs: vec![vec![point]] }
    }

    pub fn line(points: Vec<Point>) -> Self {
        Self { kind: Kind::LineString, runs: vec![points] }
    }

    /// As WKB with the dimensions of `ty`.
    pub fn write(&self, ty: ShapeType) -> Vec<u8> {
        let mut wkb = Vec::new();
        let ty = ShapeType { kind: self.kind, ..ty };
        ty.write_header(&mut wkb);
        if self.kind == Kind::Polygon {
            wkb.extend((self.runs.len() as u32).to_le_bytes());
        }
        self.runs.iter().for_each(|run| write_run(run, ty, &mut wkb));
        wkb
    }
}

fn write_run(run: &[Point], ty: ShapeType, out: &mut Vec<u8>) {
    if ty.kind != Kind::Point {
        out.extend((run.len() as u32).to_le_bytes());
    } else if run.is_empty() {
        out.extend(f64::NAN.to_le_bytes().repeat(ty.dimensions()));
    }
    for point in run {
        let z = ty.z.then(|| point.z.unwrap_or(0.0));
        let m = ty.m.then(|| point.m.unwrap_or(0.0));
        out.extend(Point { z, m, ..*point }.numbers().flat_map(f64::to_le_bytes));
    }
}

/// The parts that are not empty, at any depth.
pub(super) fn of(shape: &Shape<'_>) -> Result<Vec<Part>> {
    fn add(shape: &Shape<'_>, parts: &mut Vec<Part>) {
        if let Body::Members(members) = shape.body() {
            return members.for_each(|member| add(&member, parts));
        }
        let mut runs: Vec<Vec<Point>> = Vec::new();
        shape.for_each_run(&mut |_, run| runs.extend((run.len() > 0).then(|| run.collect())));
        parts.extend((!runs.is_empty()).then(|| Part { kind: shape.ty().kind, runs }));
    }
    planar::workable(shape)?;
    let mut parts = Vec::new();
    add(shape, &mut parts);
    Ok(parts)
}

/// A geometry of the kind of `ty` that has these members.
pub(super) fn collection(members: &[Vec<u8>], ty: ShapeType) -> Vec<u8> {
    let mut wkb = Vec::new();
    ty.write_header(&mut wkb);
    wkb.extend((members.len() as u32).to_le_bytes());
    wkb.extend(members.iter().flatten());
    wkb
}

pub(super) fn empty(ty: ShapeType) -> Vec<u8> {
    let mut wkb = Vec::new();
    ty.write_header(&mut wkb);
    write_run(&[], ty, &mut wkb);
    wkb
}

/// One part alone, several in the narrowest collection that holds them, and none as an empty `ty`.
pub(super) fn simplest(parts: &[Part], ty: ShapeType) -> Result<Vec<u8>> {
    match parts {
        [] => Ok(empty(ty)),
        [one] => Ok(one.write(ty)),
        _ => {
            let members = Vec::from_iter(parts.iter().map(|part| part.write(ty)));
            planar::collect(&Vec::from_iter(members.iter().map(Vec::as_slice)))
        }
    }
}

/// A shape with the dimensions of `ty`, and each point, line and ring as `change` leaves it.
///
/// A run that `change` empties is left out, and with an outer ring its polygon. None if that
/// leaves nothing of a shape that had something.
pub(super) fn changed(
    shape: &Shape<'_>,
    ty: ShapeType,
    change: &mut impl FnMut(Kind, &mut Vec<Point>),
) -> Option<Vec<u8>> {
    let ty = ShapeType { kind: shape.ty().kind, ..ty };
    let mut written = |run: &mut Vec<Point>| {
        if !run.is_empty() {
            change(ty.kind, run);
        }
        let mut bytes = Vec::new();
        write_run(run, ty, &mut bytes);
        (!run.is_empty()).then_some(bytes)
    };
    match shape.body() {
        _ if shape.is_empty() => Some(empty(ty)),
        Body::Points(points) => {
            let mut wkb = Vec::new();
            ty.write_header(&mut wkb);
            Some([wkb, written(&mut points.collect())?].concat())
        }
        Body::Rings(rings) => {
            let rings = Vec::from_iter(rings.map(|ring| written(&mut ring.collect())));
            rings[0].as_ref()?;
            Some(collection(&Vec::from_iter(rings.into_iter().flatten()), ty))
        }
        Body::Members(members) => {
            let members = Vec::from_iter(members.filter_map(|member| changed(&member, ty, change)));
            (!members.is_empty()).then(|| collection(&members, ty))
        }
    }
}

#[inline]
pub(super) fn xy(point: Point) -> Coord {
    Coord { x: point.x, y: point.y }
}

/// The edge between the first two of some points.
#[inline]
pub(super) fn edge(ends: &[Point]) -> Line {
    Line::new(xy(ends[0]), xy(ends[1]))
}

/// The point at a share of the way from one to another.
pub(super) fn between(from: Point, to: Point, share: f64) -> Point {
    let mix = |(a, b): (f64, f64)| if share >= 1.0 { b } else { a + (b - a) * share.max(0.0) };
    let (z, m) = (from.z.zip(to.z).map(mix), from.m.zip(to.m).map(mix));
    Point { x: mix((from.x, to.x)), y: mix((from.y, to.y)), z, m }
}

/// The point at a place on an edge, with the Z and M that the edge has there.
pub(super) fn on_edge(ends: &[Point], place: Coord) -> Point {
    let share = super::edges::projection(place, edge(ends));
    Point { x: place.x, y: place.y, ..between(ends[0], ends[1], share) }
}
