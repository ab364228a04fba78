//! Between WKB and `geo`'s flat, straight-edged shapes.

use geo::{Coord, Geometry, LineString, MultiLineString, MultiPoint, MultiPolygon, Polygon};
use geostrata_model::geometry::{self, Body, Kind, Points, Shape, ShapeType};
use geostrata_model::{Error, Extent, Result};

pub(crate) fn from_text(wkt: &str) -> Result<Vec<u8>> {
    let mut wkb = Vec::new();
    geometry::parse_wkt(wkt, &mut wkb).map(|()| wkb)
}

/// All of an extent: a polygon, or a line or point if it has no area.
pub(crate) fn rectangle(Extent { x0, y0, x1, y1 }: Extent) -> Vec<u8> {
    let ring = vec![(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)];
    write(&match (x0 == x1, y0 == y1) {
        (true, true) => Geometry::Point((x0, y0).into()),
        (false, false) => Polygon::new(ring.into(), Vec::new()).into(),
        _ => Geometry::LineString(vec![(x0, y0), (x1, y1)].into()),
    })
}

/// Whether a shape is all of its extent.
pub(super) fn is_rectangle(shape: &Shape<'_>, extent: &Extent) -> bool {
    let Body::Rings(mut rings) = shape.body() else { return shape.ty().kind == Kind::Point };
    let ring = rings.next().filter(|ring| ring.len() == 5 && rings.len() == 0);
    ring.is_some_and(|ring| {
        let mut corners = [[0.0; 2]; 5];
        corners.iter_mut().zip(ring.xy()).for_each(|(corner, xy)| *corner = xy);
        let Extent { x0, y0, x1, y1 } = *extent;
        corners.windows(2).all(|edge| edge[0][0] == edge[1][0] || edge[0][1] == edge[1][1])
            && [[x0, y0], [x1, y0], [x1, y1], [x0, y1]].iter().all(|xy| corners.contains(xy))
    })
}

/// Fails unless a shape has only straight edges and the seven simple kinds.
pub(super) fn straight(shape: &Shape<'_>) -> Result<()> {
    shape.is_simple().then_some(()).ok_or_else(|| {
        Error::refused(format!("it cannot work exactly on a {}", shape.ty().kind))
            .with_hint("ST_CurveToLine(geometry) gives the nearest shape with straight edges")
    })
}

/// Fails if a result in the plane would lose a shape's heights or measures.
pub(super) fn flat(shape: &Shape<'_>) -> Result<()> {
    (shape.ty().dimensions() == 2).then_some(()).ok_or_else(|| {
        Error::refused(format!("it would lose the Z or M of a {}", shape.ty()))
            .with_hint("ST_Force2D(geometry) leaves them out")
    })
}

/// Fails unless the algorithms can work on a shape.
pub(super) fn workable(shape: &Shape<'_>) -> Result<()> {
    straight(shape)?;
    let mut finite = true;
    shape.for_each_run(&mut |_, run| finite &= run.xy().flatten().all(f64::is_finite));
    finite.then_some(()).ok_or_else(|| Error::invalid("a coordinate is not finite"))
}

pub(super) fn read(shape: &Shape<'_>) -> Result<Geometry> {
    workable(shape).map(|()| convert(shape))
}

fn convert(shape: &Shape<'_>) -> Geometry {
    let line = |points: Points<'_>| LineString::from_iter(points.xy());
    match (shape.ty().kind, shape.body()) {
        (Kind::Point, Body::Points(points)) => match points.xy().next() {
            Some(xy) => Geometry::Point(xy.into()),
            None => MultiPoint(Vec::new()).into(),
        },
        (_, Body::Points(points)) => line(points).into(),
        (_, Body::Rings(rings)) => {
            let mut rings = rings.map(line);
            Polygon::new(rings.next().unwrap_or(LineString(Vec::new())), rings.collect()).into()
        }
        (kind, Body::Members(members)) => {
            let all = members.filter(|member| !member.is_empty()).map(|member| convert(&member));
            match kind {
                Kind::MultiPoint => MultiPoint(all.flat_map(TryInto::try_into).collect()).into(),
                Kind::MultiLineString => {
                    MultiLineString(all.flat_map(TryInto::try_into).collect()).into()
                }
                Kind::MultiPolygon => {
                    MultiPolygon(all.flat_map(TryInto::try_into).collect()).into()
                }
                _ => Geometry::GeometryCollection(all.collect()),
            }
        }
    }
}

pub(super) fn write(geometry: &Geometry) -> Vec<u8> {
    let mut wkb = Vec::new();
    put(geometry, &mut wkb);
    wkb
}

fn put(geometry: &Geometry, out: &mut Vec<u8>) {
    let start = |kind, out: &mut Vec<u8>| ShapeType { kind, z: false, m: false }.write_header(out);
    let count = |count: usize, out: &mut Vec<u8>| out.extend((count as u32).to_le_bytes());
    let xy =
        |xy: &Coord, out: &mut Vec<u8>| out.extend([xy.x, xy.y].map(f64::to_le_bytes).concat());
    let run = |line: &LineString, out: &mut Vec<u8>| {
        count(line.0.len(), out);
        line.coords().for_each(|point| xy(point, out));
    };
    let (kind, members): (_, Vec<Geometry>) = match geometry {
        Geometry::Point(point) => {
            start(Kind::Point, out);
            return xy(&point.0, out);
        }
        Geometry::LineString(line) => {
            start(Kind::LineString, out);
            return run(line, out);
        }
        Geometry::Polygon(polygon) => {
            let rings = std::iter::once(polygon.exterior()).chain(polygon.interiors());
            let rings: Vec<_> = rings.filter(|ring| !ring.0.is_empty()).collect();
            start(Kind::Polygon, out);
            count(rings.len(), out);
            return rings.into_iter().for_each(|ring| run(ring, out));
        }
        Geometry::Line(line) => return put(&LineString::from(*line).into(), out),
        Geometry::Rect(rect) => return put(&rect.to_polygon().into(), out),
        Geometry::Triangle(triangle) => return put(&triangle.to_polygon().into(), out),
        Geometry::MultiPoint(all) => (Kind::MultiPoint, all.iter().map(|&p| p.into()).collect()),
        Geometry::MultiLineString(all) => {
            (Kind::MultiLineString, all.iter().cloned().map(Into::into).collect())
        }
        Geometry::MultiPolygon(all) => {
            (Kind::MultiPolygon, all.iter().cloned().map(Into::into).collect())
        }
        Geometry::GeometryCollection(all) => (Kind::GeometryCollection, all.0.clone()),
    };
    start(kind, out);
    count(members.len(), out);
    members.iter().for_each(|member| put(member, out));
}

/// Appends a shape as it is, or without its Z and M.
pub(super) fn copy(shape: &Shape<'_>, ty: ShapeType, out: &mut Vec<u8>) {
    let count = |count: usize, out: &mut Vec<u8>| out.extend((count as u32).to_le_bytes());
    let numbers = |points: Points<'_>, out: &mut Vec<u8>| {
        let numbers = points.flat_map(|point| point.numbers().take(ty.dimensions()));
        out.extend(numbers.flat_map(f64::to_le_bytes));
    };
    let run = |points: Points<'_>, out: &mut Vec<u8>| {
        count(points.len(), out);
        numbers(points, out);
    };
    ShapeType { kind: shape.ty().kind, ..ty }.write_header(out);
    match shape.body() {
        Body::Points(points) if shape.ty().kind != Kind::Point => run(points, out),
        Body::Points(points) if points.len() == 1 => numbers(points, out),
        Body::Points(_) => out.extend(f64::NAN.to_le_bytes().repeat(ty.dimensions())),
        Body::Rings(rings) => {
            count(rings.len(), out);
            rings.for_each(|ring| run(ring, out));
        }
        Body::Members(members) => {
            count(members.len(), out);
            members.for_each(|member| copy(&member, ty, out));
        }
    }
}

/// Shapes as the members of one, of the narrowest kind that holds them.
pub(crate) fn collect(members: &[&[u8]]) -> Result<Vec<u8>> {
    let types = members.iter().map(|wkb| Ok(Shape::parse(wkb)?.ty()));
    let types = types.collect::<Result<Vec<_>>>()?;
    let Some(&first) = types.first() else { return from_text("GEOMETRYCOLLECTION EMPTY") };
    let kind = match first.kind {
        _ if types.iter().any(|ty| ty.kind != first.kind) => Kind::GeometryCollection,
        Kind::Point => Kind::MultiPoint,
        Kind::LineString => Kind::MultiLineString,
        Kind::Polygon => Kind::MultiPolygon,
        _ => Kind::GeometryCollection,
    };
    let mut wkb = Vec::new();
    ShapeType { kind, ..first }.write_header(&mut wkb);
    wkb.extend((members.len() as u32).to_le_bytes());
    members.iter().for_each(|member| wkb.extend_from_slice(member));
    Shape::parse(&wkb)?;
    Ok(wkb)
}
