//! The geometry of the topology rules. Everything is in the plane, and within a tolerance.

mod feature;
mod gaps;
mod lines;
mod outline;
mod pairs;
mod rows;

use geo::{Coord, Geometry, Line, MultiLineString, MultiPoint};
use geostrata_model::Extent;

pub(crate) use self::feature::Feature;
pub(crate) use self::gaps::{Boundary, Verdict, gaps};
pub(crate) use self::pairs::of_pair;
pub(crate) use self::rows::of_row;
use super::planar;

pub(crate) const EVERYWHERE: Extent =
    Extent { x0: f64::NEG_INFINITY, y0: f64::NEG_INFINITY, x1: f64::INFINITY, y1: f64::INFINITY };

/// What is wrong with a shape or a pair of them.
pub(crate) struct Fault {
    pub problem: &'static str,
    /// Which part of the shape, if it can have several faults.
    pub at: String,
    /// As WKB.
    pub place: Option<Vec<u8>>,
}

impl Fault {
    fn new(problem: &'static str, place: Option<Vec<u8>>) -> Self {
        Self { problem, at: String::new(), place }
    }

    fn not_finite() -> Self {
        Self::new("a coordinate is not finite, so the rule cannot be checked", None)
    }
}

/// Some points as WKB; none if there are none.
fn points_place(mut points: Vec<Coord>) -> Option<Vec<u8>> {
    points.sort_by(|a, b| a.x.total_cmp(&b.x).then(a.y.total_cmp(&b.y)));
    points.dedup();
    Some(planar::write(&match points[..] {
        [] => return None,
        [only] => Geometry::Point(only.into()),
        _ => MultiPoint::from_iter(points).into(),
    }))
}

/// Some stretches as WKB, joined where one starts at the end of the last; none if there are none.
fn lines_place(stretches: &[Line]) -> Option<Vec<u8>> {
    let runs = stretches.chunk_by(|a, b| a.end == b.start);
    let line =
        |run: &[Line]| [run[0].start].into_iter().chain(run.iter().map(|it| it.end)).collect();
    let mut lines: Vec<geo::LineString> = runs.map(line).collect();
    Some(planar::write(&match lines.len() {
        0 | 1 => lines.pop()?.into(),
        _ => MultiLineString(lines).into(),
    }))
}
