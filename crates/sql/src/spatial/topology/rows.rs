//! The rules that judge one shape by all its neighbours together.

use geo::coordinate_position::CoordPos;
use geo::{Coord, Line, OpType};
use geostrata_model::{Result, RuleKind};

use super::feature::{Dimension, Feature};
use super::lines::{clear_of, middle};
use super::outline::{is_negligible, wide_parts};
use super::{Fault, lines_place, points_place};
use crate::spatial::edges::{distance_to, length};

/// The ways in which a shape breaks a rule. `neighbours` has at least the shapes of the other table,
/// or the other shapes of its own, that come within the tolerance.
pub(crate) fn of_row(
    kind: RuleKind,
    shape: &Feature<'_>,
    mut neighbours: Vec<&Feature<'_>>,
    tolerance: f64,
) -> Result<Vec<Fault>> {
    if !shape.is_finite {
        return Ok(vec![Fault::not_finite()]);
    }
    // The answer must not depend on where rows happen to be stored, even in its rounding.
    let window = shape.stored_extent.widened(tolerance);
    neighbours.retain(|it| it.is_finite && it.stored_extent.intersects(&window));
    neighbours.sort_by(|a, b| a.wkb.cmp(&b.wkb));
    let near = Neighbours { all: neighbours, reach: shape.reach(tolerance) };
    let wrong_kind = |problem| Ok(vec![Fault::new(problem, Some(shape.wkb.to_vec()))]);
    let (problem, place) = match (kind, shape.dimension) {
        (RuleKind::NoDangles | RuleKind::EndsAtPoints, Dimension::Line) => {
            return loose_ends(kind, shape, &near);
        }
        (RuleKind::NoDangles | RuleKind::EndsAtPoints, _) => return wrong_kind("it is not a line"),
        (RuleKind::PointOnLine, Dimension::Point) => {
            let is_on_line = |point| {
                near.any(|it| Ok(it.dimension > Dimension::Point && it.passes(point, near.reach)?))
            };
            ("it lies on no line", failing_points(shape, is_on_line)?)
        }
        (RuleKind::PointAtEnd, Dimension::Point) => {
            let is_at_end = |point: Coord| {
                near.any(|it| {
                    Ok(it.ends()?.into_iter().any(|end| length(end - point) <= near.reach))
                })
            };
            ("it lies at the end of no line", failing_points(shape, is_at_end)?)
        }
        (RuleKind::PointOnLine | RuleKind::PointAtEnd, _) => {
            return wrong_kind("it is not a point");
        }
        _ => ("it is not covered", uncovered(shape, &near, tolerance)?),
    };
    place.into_iter().map(|place| Fault::measured(problem, place, near.reach)).collect()
}

struct Neighbours<'a> {
    all: Vec<&'a Feature<'a>>,
    reach: f64,
}

impl Neighbours<'_> {
    fn any(&self, test: impl Fn(&Feature<'_>) -> Result<bool>) -> Result<bool> {
        self.all.iter().try_fold(false, |found, it| Ok(found || test(it)?))
    }

    fn enclose(&self, point: Coord) -> Result<bool> {
        self.any(|it| Ok(it.edges()?.locate(point) != CoordPos::Outside))
    }
}

fn failing_points(
    shape: &Feature<'_>,
    passes: impl Fn(Coord) -> Result<bool>,
) -> Result<Option<Vec<u8>>> {
    let mut failing = Vec::new();
    for &point in &shape.edges()?.starts {
        failing.extend((!passes(point)?).then_some(point));
    }
    Ok(points_place(failing))
}

fn uncovered(
    shape: &Feature<'_>,
    near: &Neighbours<'_>,
    tolerance: f64,
) -> Result<Option<Vec<u8>>> {
    match shape.dimension {
        Dimension::Point => failing_points(shape, |point| {
            Ok(near.enclose(point)? || near.any(|it| it.passes(point, near.reach))?)
        }),
        Dimension::Line => {
            let others = near.all.iter().map(|it| it.edges()).collect::<Result<Vec<_>>>()?;
            let mut outside = Vec::new();
            for stretch in clear_of(&shape.edges()?.lines, &others, near.reach) {
                outside.extend((!near.enclose(middle(&stretch))?).then_some(stretch));
            }
            Ok(lines_place(&outside))
        }
        Dimension::Area => {
            let own = shape.outline()?;
            let covers_alone = |other: &Feature<'_>| {
                let other = other.outline()?;
                let common = own.common_area(other, &shape.stored_extent);
                let error = common.error + own.area.abs() * 8.0 * f64::EPSILON;
                let is_plain = !own.is_twisted && !other.is_twisted;
                Ok(is_plain && is_negligible(own.area - common.area, error, tolerance))
            };
            if near.any(covers_alone)? {
                return Ok(None);
            }
            let areas = near.all.iter().filter(|it| it.dimension == Dimension::Area);
            let cover = areas.map(|it| it.parts()).collect::<Result<Vec<_>>>()?.concat();
            wide_parts([shape.parts()?, cover], OpType::Difference, tolerance)
        }
    }
}

/// Whether a line comes back to within `reach` of its first vertex, once it has left it.
fn comes_back(run: &[Coord], reach: f64) -> bool {
    let left = run.iter().position(|&vertex| length(vertex - run[0]) > reach).unwrap_or(run.len());
    run[left..].windows(2).any(|it| distance_to(run[0], Line::new(it[0], it[1])) <= reach)
}

fn loose_ends(kind: RuleKind, shape: &Feature<'_>, near: &Neighbours<'_>) -> Result<Vec<Fault>> {
    let reach = near.reach;
    let runs = shape.runs()?;
    let mut faults = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let backwards = Vec::from_iter(run.iter().rev().copied());
        for (name, run) in [("start", run), ("end", &backwards)] {
            let end = run[0];
            let meets =
                |dimension| near.any(|it| Ok(it.dimension == dimension && it.passes(end, reach)?));
            let meets_own_part = || {
                let others = runs[..index].iter().chain(&runs[index + 1..]);
                let mut edges = others.flat_map(|other| other.windows(2));
                edges.any(|it| distance_to(end, Line::new(it[0], it[1])) <= reach)
            };
            let (is_fine, problem) = match kind {
                RuleKind::NoDangles => (
                    meets(Dimension::Line)? || comes_back(run, reach) || meets_own_part(),
                    "an end meets no line",
                ),
                _ => (meets(Dimension::Point)?, "an end has no point"),
            };
            if !is_fine {
                let at = if index == 0 {
                    name.to_owned()
                } else {
                    format!("{name} of part {}", index + 1)
                };
                faults.push(Fault { at, ..Fault::new(problem, points_place(vec![end])) });
            }
        }
    }
    Ok(faults)
}
