//! Whether the points of a geometry make the lines and rings that its type promises.

use super::{Body, Kind, Points, Shape};
use crate::{Error, Result};

type Xy = [f64; 2];

/// Fails for a geometry that is not well-formed: one with an open ring, a line or ring with too
/// few points, or a compound curve with a gap. GEOS and PostGIS cannot build such a geometry.
///
/// This is less than validity. A ring that crosses itself is well-formed, and so is an empty part.
///
/// ```
/// use geostrata_model::geometry::{parse_wkt, require_well_formed};
///
/// let mut wkb = Vec::new();
/// parse_wkt("POLYGON ((0 0, 9 0, 9 9, 0 9))", &mut wkb)?;
/// assert!(require_well_formed(&wkb).is_err());
/// # Ok::<(), geostrata_model::Error>(())
/// ```
pub fn require_well_formed(wkb: &[u8]) -> Result<()> {
    check(&Shape::parse(wkb)?).map_err(|problem| {
        Error::invalid(problem).with_hint("repair or remove this geometry in the source")
    })
}

impl Shape<'_> {
    /// Whether it passes [`require_well_formed`].
    #[inline]
    pub fn is_well_formed(&self) -> bool {
        check(self).is_ok()
    }
}

fn check(shape: &Shape<'_>) -> Result<(), String> {
    let kind = shape.ty().kind;
    match shape.body() {
        Body::Points(points) => match (kind, points.len()) {
            (Kind::LineString, 1) => Err("a line has only one point".into()),
            (Kind::CircularString, count) if count == 1 || (count > 0 && count % 2 == 0) => {
                Err(format!("a CircularString needs 3, 5, 7 or more points, not {count}"))
            }
            _ => Ok(()),
        },
        Body::Rings(mut rings) => rings.try_for_each(|ring| check_ring(kind, &ring)),
        Body::Members(members) => {
            members.clone().try_for_each(|member| check(&member))?;
            match kind {
                Kind::CompoundCurve => check_joints(members.filter_map(|member| ends(&member))),
                Kind::CurvePolygon => members.into_iter().try_for_each(|ring| match ring.body() {
                    Body::Points(points) if ring.ty().kind == Kind::LineString => {
                        check_ring(kind, &points)
                    }
                    _ => check_closed(ends(&ring)),
                }),
                _ => Ok(()),
            }
        }
    }
}

fn check_ring(owner: Kind, ring: &Points<'_>) -> Result<(), String> {
    check_closed(ring.ends())?;
    match ring.len() {
        count @ 1..=3 => Err(format!("a ring needs at least 4 points, not {count}")),
        count @ 5.. if owner == Kind::Triangle => {
            Err(format!("a Triangle needs 4 points, not {count}"))
        }
        _ => Ok(()),
    }
}

fn check_closed(ends: Option<(Xy, Xy)>) -> Result<(), String> {
    match ends {
        Some(([x0, y0], [x1, y1])) if [x0, y0] != [x1, y1] => {
            Err(format!("a ring is not closed: it starts at {x0} {y0} and ends at {x1} {y1}"))
        }
        _ => Ok(()),
    }
}

fn check_joints(sections: impl Iterator<Item = (Xy, Xy)>) -> Result<(), String> {
    let mut previous_end: Option<Xy> = None;
    for ([x1, y1], end) in sections {
        if let Some([x0, y0]) = previous_end.filter(|&point| point != [x1, y1]) {
            return Err(format!("a CompoundCurve has a gap from {x0} {y0} to {x1} {y1}"));
        }
        previous_end = Some(end);
    }
    Ok(())
}

/// The first and last point of a curve; none if it is empty.
fn ends(curve: &Shape<'_>) -> Option<(Xy, Xy)> {
    let mut found: Option<(Xy, Xy)> = None;
    curve.for_each_run(&mut |_, points| {
        if let Some((start, end)) = points.ends() {
            found = Some((found.map_or(start, |(first, _)| first), end));
        }
    });
    found
}
