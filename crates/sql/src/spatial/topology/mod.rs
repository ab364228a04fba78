//! The geometry of the topology rules. Everything is in the plane, and within a tolerance.

mod feature;
mod gaps;
mod lines;
mod outline;
mod pairs;
mod rows;
mod width;

use geo::{Area, Coord, Geometry, Line, MultiLineString, MultiPoint};
use geostrata_core::Size;
use geostrata_model::geometry::{Kind, Shape};
use geostrata_model::{Extent, Result};

use self::feature::FLAT;
pub(crate) use self::feature::Feature;
pub(crate) use self::gaps::{Boundary, Verdict, gaps};
pub(crate) use self::pairs::of_pair;
pub(crate) use self::rows::of_row;
use super::edges::length;
use super::parts::{self, xy};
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
    /// How large the place is, if a larger one is worse.
    pub size: Option<Size>,
    /// Whether it is a gap that was there before, and has grown.
    pub has_grown: bool,
}

impl Fault {
    fn new(problem: &'static str, place: Option<Vec<u8>>) -> Self {
        Self { problem, at: String::new(), place, size: None, has_grown: false }
    }

    /// One that is the worse the larger its place is. Places within `reach` of each other are one.
    fn measured(problem: &'static str, place: Vec<u8>, reach: f64) -> Result<Self> {
        let mut amount = 0.0;
        let mut margin = 0.0;
        for part in parts::of(&Shape::parse(&place)?)? {
            let edges = part.runs.iter().flat_map(|run| run.windows(2));
            let around: f64 = edges.map(|it| length(xy(it[1]) - xy(it[0]))).sum();
            let (more, doubt) = match part.kind {
                Kind::Point => (1.0, 0.0),
                Kind::LineString => (around, 2.0 * reach),
                _ => {
                    let polygon = planar::read(&Shape::parse(&part.write(FLAT))?)?;
                    (polygon.unsigned_area(), around * reach / 2.0)
                }
            };
            amount += more;
            margin += doubt;
        }
        // An exception keeps the amount in the schema file, where nine digits are enough.
        let amount = format!("{amount:.8e}").parse().unwrap_or(amount);
        let size = Size { amount, margin: margin + amount * 1e-8 };
        Ok(Self { size: Some(size), ..Self::new(problem, Some(place)) })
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
