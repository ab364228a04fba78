//! Which stretches of a line keep away from other edges.

use geo::{Coord, Line};

use crate::spatial::edges::{Edges, bounds, distance_to, length};

/// A part of an edge, by the shares of the way at which it starts and ends.
type Interval = (f64, f64);

fn dot(a: Coord, b: Coord) -> f64 {
    a.x * b.x + a.y * b.y
}

fn cross(a: Coord, b: Coord) -> f64 {
    a.x * b.y - a.y * b.x
}

/// The shares at which `start + share * step` lies from `low` to `high`.
fn between(start: f64, step: f64, low: f64, high: f64) -> Option<Interval> {
    if step == 0.0 {
        return (low..=high).contains(&start).then_some((f64::NEG_INFINITY, f64::INFINITY));
    }
    let (a, b) = ((low - start) / step, (high - start) / step);
    Some((a.min(b), a.max(b)))
}

/// The part of an edge's line within `reach` of another edge. What lies that near is a rectangle
/// with a disc at each end, which is convex, so the part is in one piece.
fn near(edge: Line, other: Line, reach: f64) -> Option<Interval> {
    let along = edge.delta();
    let size = length(along);
    let disc = |centre: Coord| {
        let to = centre - edge.start;
        let aside = cross(along, to) / size;
        let half = (reach * reach - aside * aside).sqrt() / size;
        let middle = dot(along, to) / (size * size);
        (aside.abs() <= reach).then_some((middle - half, middle + half))
    };
    let rectangle = || {
        let extent = Some(length(other.delta())).filter(|it| *it > 0.0)?;
        let axis = other.delta() / extent;
        let from = edge.start - other.start;
        let lengthwise = between(dot(axis, from), dot(axis, along), 0.0, extent)?;
        let sideways = between(cross(axis, from), cross(axis, along), -reach, reach)?;
        Some((lengthwise.0.max(sideways.0), lengthwise.1.min(sideways.1))).filter(|it| it.0 <= it.1)
    };
    let pieces = [disc(other.start), disc(other.end), rectangle()].into_iter().flatten();
    pieces.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The stretches of some edges that are further than `reach` from all edges of `others`. No such
/// stretch crosses one of those, so its middle tells on which side all of it lies.
pub(super) fn clear_of(edges: &[Line], others: &[&Edges], reach: f64) -> Vec<Line> {
    let mut clear = Vec::new();
    for &edge in edges.iter().filter(|edge| edge.start != edge.end) {
        let mut taken = vec![(1.0, 1.0)];
        for other in others {
            other.any(&bounds(&edge).widened(reach), |index| {
                taken.extend(near(edge, other.lines[index], reach));
                false
            });
        }
        taken.sort_by(|a, b| a.0.total_cmp(&b.0));
        let at =
            |share: f64| if share >= 1.0 { edge.end } else { edge.start + edge.delta() * share };
        let mut done = 0.0;
        for (from, to) in taken {
            if from > done && done < 1.0 && at(done) != at(from) {
                clear.push(Line::new(at(done), at(from)));
            }
            done = f64::max(done, to);
        }
    }
    clear
}

pub(super) fn middle(line: &Line) -> Coord {
    line.start + line.delta() * 0.5
}

/// The stretch along which two edges run together, as it lies on the first. It reaches between
/// those of their four ends that lie within `reach` of the other edge.
pub(super) fn shared(a: Line, b: Line, reach: f64) -> Option<Line> {
    let ends = [(a.start, b), (a.end, b), (b.start, a), (b.end, a)].into_iter();
    let ends = ends.filter(|(end, other)| distance_to(*end, *other) <= reach);
    let ends = Vec::from_iter(ends.map(|(end, _)| crate::spatial::edges::closest(end, a)));
    let order = |p: &&Coord, q: &&Coord| length(**p - a.start).total_cmp(&length(**q - a.start));
    let stretch = Line::new(*ends.iter().min_by(order)?, *ends.iter().max_by(order)?);
    (stretch.start != stretch.end).then_some(stretch)
}
