//! The rules about pairs of shapes: no overlaps and no crossings.

use geo::coordinate_position::CoordPos;
use geo::{Coord, Line, OpType};
use geostrata_model::{Extent, Result, RuleKind};

use super::feature::{Dimension, Feature};
use super::lines::{clear_of, middle, shared};
use super::outline::{is_negligible, wide_parts};
use super::{Fault, lines_place, points_place};
use crate::spatial::arrangement::common_points;
use crate::spatial::edges::{bounds, length};

/// How two shapes break a rule, if they do. Their order makes no difference.
pub(crate) fn of_pair(
    kind: RuleKind,
    a: &Feature<'_>,
    b: &Feature<'_>,
    tolerance: f64,
) -> Result<Option<Fault>> {
    if !a.stored_extent.widened(tolerance).intersects(&b.stored_extent) {
        return Ok(None);
    }
    if !(a.is_finite && b.is_finite) {
        return Ok(Some(Fault::not_finite()));
    }
    let (a, b) = if (a.dimension, &a.wkb) <= (b.dimension, &b.wkb) { (a, b) } else { (b, a) };
    let (problem, place) = match kind {
        RuleKind::NoCrossings => ("they cross", crossings(a, b, a.reach(tolerance))?),
        _ => ("they overlap", overlap(a, b, tolerance)?),
    };
    place.map(|place| Fault::measured(problem, place, a.reach(tolerance))).transpose()
}

/// Where two shapes overlap. The first has no more dimensions than the second.
fn overlap(a: &Feature<'_>, b: &Feature<'_>, tolerance: f64) -> Result<Option<Vec<u8>>> {
    if a.dimension == Dimension::Area {
        return common_area(a, b, tolerance);
    }
    let reach = a.reach(tolerance);
    let other = b.edges()?;
    let is_inside = |point: Coord| other.locate(point) == CoordPos::Inside;
    Ok(match (a.dimension, b.dimension) {
        (Dimension::Point, _) => {
            let mut points = Vec::new();
            for &point in &a.edges()?.starts {
                let overlaps = match b.dimension {
                    Dimension::Area => is_inside(point) && !b.passes(point, reach)?,
                    _ => b.passes(point, reach)?,
                };
                points.extend(overlaps.then_some(point));
            }
            points_place(points)
        }
        (_, Dimension::Area) => {
            let mut inside = clear_of(&a.edges()?.lines, &[other], reach);
            inside.retain(|stretch| is_inside(middle(stretch)));
            lines_place(&inside)
        }
        _ => lines_place(&shared_stretches(a, b, reach)?),
    })
}

fn common_area(a: &Feature<'_>, b: &Feature<'_>, tolerance: f64) -> Result<Option<Vec<u8>>> {
    let (first, second) = (a.stored_extent, b.stored_extent);
    let common = Extent {
        x0: first.x0.max(second.x0),
        y0: first.y0.max(second.y0),
        x1: first.x1.min(second.x1),
        y1: first.y1.min(second.y1),
    };
    if common.x1 - common.x0 <= tolerance || common.y1 - common.y0 <= tolerance {
        return Ok(None);
    }
    let (first, second) = (a.outline()?, b.outline()?);
    let sum = first.common_area(second, &common);
    if is_negligible(sum.area, sum.error, tolerance) && !first.is_twisted && !second.is_twisted {
        return Ok(None);
    }
    wide_parts([a.parts()?, b.parts()?], OpType::Intersection, tolerance)
}

/// Where two lines run together. Ends that overshoot each other by the tolerance do not count.
fn shared_stretches(a: &Feature<'_>, b: &Feature<'_>, reach: f64) -> Result<Vec<Line>> {
    let other = b.edges()?;
    let mut stretches = Vec::new();
    for &edge in &a.edges()?.lines {
        other.any(&bounds(&edge).widened(reach), |index| {
            stretches.extend(shared(edge, other.lines[index], reach));
            false
        });
    }
    if stretches.iter().map(|it| length(it.delta())).sum::<f64>() <= 2.0 * reach {
        stretches.clear();
    }
    Ok(stretches)
}

/// Where two lines meet, other than at an end of either.
fn crossings(a: &Feature<'_>, b: &Feature<'_>, reach: f64) -> Result<Option<Vec<u8>>> {
    let other = b.edges()?;
    let mut points = Vec::new();
    for &edge in &a.edges()?.lines {
        other.any(&bounds(&edge), |index| {
            match common_points(edge, other.lines[index]) {
                [Some(start), Some(end)] => points.push(middle(&Line::new(start, end))),
                [point, _] => points.extend(point),
            }
            false
        });
    }
    if points.is_empty() {
        return Ok(None);
    }
    let ends = [a.ends()?, b.ends()?].concat();
    points.retain(|&point| ends.iter().all(|&end| length(point - end) > reach));
    Ok(points_place(points))
}
