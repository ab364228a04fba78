//! A spelling in which geometries can be compared across formats that respell them.

use super::normalize::{put_count, put_number, put_point};
use super::{Body, Kind, Point, Shape};
use crate::Result;

/// Twice the area inside a ring; negative when it runs clockwise.
pub fn signed_area(mut points: impl Iterator<Item = [f64; 2]>) -> f64 {
    let Some([x0, y0]) = points.next() else { return 0.0 };
    let step = |(sum, [px, py]): (f64, [f64; 2]), [x, y]: [f64; 2]| {
        let (x, y) = (x - x0, y - y0);
        (sum + (px * y - x * py), [x, y])
    };
    points.fold((0.0, [0.0; 2]), step).0
}

/// The WKB of a geometry with every ring anticlockwise, and with a multi geometry of one member
/// replaced by that member. Each point is first passed through `snap`.
///
/// Esri's formats keep neither the direction of rings nor the difference between a polygon and a
/// multipolygon of one part. Two geometries that differ only in those have one canonical form.
pub fn canonical(wkb: &[u8], snap: &impl Fn(Point) -> Point) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(wkb.len());
    write(&Shape::parse(wkb)?, snap, &mut out);
    Ok(out)
}

fn write(shape: &Shape<'_>, snap: &impl Fn(Point) -> Point, out: &mut Vec<u8>) {
    let ty = shape.ty();
    let put_run = |points: Vec<Point>, out: &mut Vec<u8>| {
        put_count(points.len(), out);
        points.into_iter().flat_map(Point::numbers).for_each(|number| put_number(number, out));
    };
    if let Body::Members(mut members) = shape.body()
        && let (Some(only), None) = (members.next(), members.next())
        && only.ty().kind.multi() == Some(ty.kind)
    {
        return write(&only, snap, out);
    }
    ty.write_header(out);
    match shape.body() {
        Body::Points(points) if ty.kind == Kind::Point => {
            put_point(points.map(snap).flat_map(Point::numbers), ty, out);
        }
        Body::Points(points) => put_run(points.map(snap).collect(), out),
        Body::Rings(rings) => {
            put_count(rings.len(), out);
            for ring in rings {
                let mut points: Vec<Point> = ring.map(snap).collect();
                if signed_area(points.iter().map(|point| [point.x, point.y])) < 0.0 {
                    points.reverse();
                }
                put_run(points, out);
            }
        }
        Body::Members(members) => {
            put_count(members.len(), out);
            members.for_each(|member| write(&member, snap, out));
        }
    }
}
