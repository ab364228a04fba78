//! Lengths, areas and distances on the WGS 84 ellipsoid, in metres, for geometry in any system.

use geo::{Coord, Distance, Geodesic, GeodesicArea, LineString, Polygon};
use geostrata_formats::reproject::Tolerance;
use geostrata_model::geometry::{self, Kind, Point, Shape};
use geostrata_model::{Crs, Error, Result, Type, Value};

use super::call::{Body, Call, Function, crs_of};
use super::edges::Edges;
use super::parts::{self, Part, xy};
use super::{planar, transform};

pub(super) fn functions() -> Vec<Function> {
    let measure = |name, takes, of: fn(&[Vec<Part>]) -> Result<Option<f64>>| {
        Function::new(name, takes, Type::Float64, Body::Batch(Box::new(move |call| run(call, of))))
    };
    vec![
        measure("st_geodesiclength", "g", |shapes| Ok(Some(length(&shapes[0], Kind::LineString)))),
        measure("st_geodesicperimeter", "g", |shapes| Ok(Some(length(&shapes[0], Kind::Polygon)))),
        measure("st_geodesicarea", "g", |shapes| Ok(Some(area(&shapes[0])))),
        measure("st_geodesicdistance", "gg", |shapes| distance(&shapes[0], &shapes[1])),
    ]
}

/// Measures the arguments of each row, in longitude and latitude.
fn run(
    call: &Call<'_>,
    of: fn(&[Vec<Part>]) -> Result<Option<f64>>,
) -> Result<arrow::array::ArrayRef> {
    let crs = call.given.arg_fields.iter().find_map(crs_of);
    let projection = crs.clone().filter(|crs| !crs.is_equivalent(&Crs::crs84()));
    // A datum's shift is nearly the same for all of a shape, so a rough one hardly changes a measure.
    let to_degrees = |crs| transform::projection(crs, Crs::crs84(), Tolerance::Any);
    let projection = projection.map(to_degrees).transpose()?;
    call.each(Type::Float64, &|row| {
        crs.as_ref().ok_or_else(|| {
            Error::invalid("the geometry's coordinate system is not known")
                .with_hint("name it, as in ST_SetSRID(geometry, 4326)")
        })?;
        let in_degrees = |index| {
            planar::workable(&row.shape(index)?)?;
            let mut moved = Vec::new();
            let shape = match &projection {
                Some(projection) => projection
                    .apply(row.wkb(index), &mut moved)
                    .and_then(|_| Shape::parse(&moved))?,
                None => row.shape(index)?,
            };
            if shape.extent().is_some_and(|extent| extent.y0 < -90.0 || extent.y1 > 90.0) {
                return Err(Error::invalid("a latitude lies beyond a pole")
                    .with_hint("longitude comes first"));
            }
            parts::of(&shape)
        };
        let shapes = (0..row.count()).map(in_degrees).collect::<Result<Vec<_>>>()?;
        Ok(of(&shapes)?.map_or(Value::Null, Value::Float))
    })
}

fn apart(a: Coord, b: Coord) -> f64 {
    Geodesic.distance(a.into(), b.into())
}

fn length(parts: &[Part], of: Kind) -> f64 {
    let runs = parts.iter().filter(|part| part.kind == of).flat_map(|part| &part.runs);
    runs.flat_map(|run| run.windows(2)).fold(0.0, |sum, ends| sum + apart(xy(ends[0]), xy(ends[1])))
}

/// A ring encloses the smaller of the two parts of the earth that it bounds.
fn area(parts: &[Part]) -> f64 {
    let polygons = parts.iter().filter(|part| part.kind == Kind::Polygon);
    polygons.flat_map(|part| part.runs.iter().enumerate()).fold(0.0, |sum, (index, ring)| {
        let ring = Polygon::new(LineString::from_iter(ring.iter().copied().map(xy)), Vec::new());
        sum + ring.geodesic_area_signed().abs() * if index == 0 { 1.0 } else { -1.0 }
    })
}

/// A direction from the centre of the earth, taken as a sphere.
type Vector = [f64; 3];

fn direction(point: Point) -> Vector {
    let (longitude, latitude) = (point.x.to_radians(), point.y.to_radians());
    [latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()]
}

fn degrees([x, y, z]: Vector) -> Coord {
    Coord { x: y.atan2(x).to_degrees(), y: z.atan2(x.hypot(y)).to_degrees() }
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub(super) fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

fn minus(a: Vector, b: Vector) -> Vector {
    [0, 1, 2].map(|axis| a[axis] - b[axis])
}

fn unit(vector: Vector) -> Vector {
    vector.map(|it| it / dot(vector, vector).sqrt())
}

/// The point of a great-circle arc that is nearest to a point.
fn foot(point: Vector, [from, to]: [Vector; 2]) -> Vector {
    // The difference keeps the digits that the product of two close directions would lose.
    let normal = unit(cross(from, minus(to, from)));
    let onto = unit(minus(point, normal.map(|it| it * dot(point, normal))));
    if dot(cross(from, onto), normal) > 0.0 && dot(cross(onto, to), normal) > 0.0 {
        return onto;
    }
    if dot(minus(from, to), point) >= 0.0 { from } else { to }
}

fn arcs(parts: &[Part]) -> Vec<[Vector; 2]> {
    let runs = parts.iter().flat_map(|part| &part.runs);
    let ends = runs.flat_map(|run| run.iter().zip(run.iter().skip(1).chain(run.last())));
    ends.map(|(from, to)| [direction(*from), direction(*to)]).collect()
}

/// Finds the nearest points on the sphere and measures between them on the ellipsoid, as PostGIS does.
fn distance(a: &[Part], b: &[Part]) -> Result<Option<f64>> {
    let (first, second) = (arcs(a), arcs(b));
    let mut nearest: Option<(f64, [Vector; 2])> = None;
    for (points, arcs) in [(&first, &second), (&second, &first)] {
        for (&[point, _], &arc) in
            points.iter().flat_map(|it| arcs.iter().map(move |arc| (it, arc)))
        {
            let foot = foot(point, arc);
            let chord = dot(minus(foot, point), minus(foot, point));
            if nearest.is_none_or(|(least, _)| chord < least) {
                nearest = Some((chord, [point, foot]));
            }
        }
    }
    let Some((_, [from, to])) = nearest else { return Ok(None) };
    Ok(Some(if intersect(a, b)? { 0.0 } else { apart(degrees(from), degrees(to)) }))
}

/// The middle of a part, and the angle from there to its furthest vertex.
fn cap<'a>(parts: impl Iterator<Item = &'a Part>) -> (Vector, f64) {
    let points =
        Vec::from_iter(parts.flat_map(|part| &part.runs).flatten().map(|&it| direction(it)));
    let middle = |axis: usize| {
        let values = points.iter().map(|point| point[axis]);
        values.clone().fold(1.0, f64::min).midpoint(values.fold(-1.0, f64::max))
    };
    let centre = unit([0, 1, 2].map(middle));
    (
        centre,
        points.iter().map(|&point| dot(point, centre)).fold(1.0, f64::min).clamp(-1.0, 1.0).acos(),
    )
}

/// Compares parts in the gnomonic projection, which shows a hemisphere with its great circles straight.
fn intersect(a: &[Part], b: &[Part]) -> Result<bool> {
    const HEMISPHERE: f64 = 1.57;
    let caps = |parts: &[Part]| Vec::from_iter(parts.iter().map(|part| cap([part].into_iter())));
    let others = caps(b);
    for (one, (centre, radius)) in a.iter().zip(caps(a)) {
        for (other, &(other_centre, other_radius)) in b.iter().zip(&others) {
            let gap = dot(centre, other_centre).clamp(-1.0, 1.0).acos() - radius - other_radius;
            if gap > 1e-6 && radius.max(other_radius) < HEMISPHERE {
                continue;
            }
            let (centre, radius) = cap([one, other].into_iter());
            if radius.is_nan() || radius >= HEMISPHERE {
                return Err(Error::invalid("two lines or polygons do not fit in one hemisphere"));
            }
            let east = unit(cross(
                if centre[2].abs() < 0.9 { [0.0, 0.0, 1.0] } else { [1.0, 0.0, 0.0] },
                centre,
            ));
            let north = cross(centre, east);
            let projected = |part: &Part| {
                let mut part = part.clone();
                for point in part.runs.iter_mut().flatten() {
                    let towards = direction(*point);
                    [point.x, point.y] =
                        [east, north].map(|it| dot(towards, it) / dot(towards, centre));
                }
                Edges::new(&Shape::parse(&part.write(geometry::ShapeType {
                    kind: part.kind,
                    z: false,
                    m: false,
                }))?)
            };
            if projected(one)?.intersect(&projected(other)?) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
