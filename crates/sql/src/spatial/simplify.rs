//! Leaving out vertices by the Douglas-Peucker and Visvalingam-Whyatt algorithms.

use std::collections::BTreeSet;

use geo::Line;
use geostrata_core::RTree;
use geostrata_model::geometry::{Kind, Point};
use geostrata_model::{Result, Value};

use super::arrangement::common_points;
use super::call::Row;
use super::edges::{bounds, distance_to};
use super::parts::{self, edge, xy};
use super::{planar, valid};

/// The vertices from one place of a run to another.
#[derive(Clone, Copy)]
struct Section {
    from: usize,
    to: usize,
    /// How many times the run was divided to get it.
    depth: usize,
}

/// Replaces each section that stays within `tolerance` of its chord by that chord, if `allows`
/// agrees. That is also told how many vertices have been kept so far.
fn thin(
    run: &[Point],
    tolerance: f64,
    mut allows: impl FnMut(Section, usize) -> bool,
) -> Vec<Point> {
    let mut kept = vec![run[0]];
    let mut waiting =
        Vec::from_iter((run.len() > 1).then(|| Section { from: 0, to: run.len() - 1, depth: 0 }));
    while let Some(section @ Section { from, to, depth }) = waiting.pop() {
        let chord = edge(&[run[from], run[to]]);
        let inner = (from + 1..to).rev().map(|at| (at, distance_to(xy(run[at]), chord)));
        match inner.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((at, distance)) if distance > tolerance || !allows(section, kept.len()) => {
                let depth = depth + 1;
                waiting.extend([Section { from: at, to, depth }, Section { from, to: at, depth }]);
            }
            _ => kept.push(run[to]),
        }
    }
    kept
}

/// Lines and rings that collapse are left out, and the result is null if all do.
pub(super) fn simplify(row: &Row<'_>) -> Result<Value> {
    let (shape, tolerance) = (row.shape(0)?, row.number(1)?.abs());
    planar::workable(&shape)?;
    let thinned = parts::changed(&shape, shape.ty(), &mut |kind, run| {
        *run = thin(run, tolerance, |_, _| true);
        let is_collapsed = match kind {
            Kind::Polygon => run.len() < 4,
            _ => run.len() == 2 && xy(run[0]) == xy(run[1]),
        };
        run.retain(|_| !is_collapsed);
    });
    Ok(thinned.map_or(Value::Null, Value::Geometry))
}

/// No ring collapses, no edge comes to cross another, and a valid shape stays valid.
pub(super) fn preserving_topology(row: &Row<'_>) -> Result<Value> {
    let (shape, tolerance) = (row.shape(0)?, super::relate::reach(row.number(1)?)?);
    let runs = parts::of(&shape)?.into_iter().flat_map(|part| part.runs);
    // What stands for each edge of the input: the edge itself, or the chord that has replaced it.
    let mut current: Vec<Line> = Vec::new();
    runs.for_each(|run| current.extend(run.windows(2).map(edge)));
    let tree = RTree::new(current.iter().map(|line| Some(bounds(line))));
    let mut first = 0;
    let thinned = parts::changed(&shape, shape.ty(), &mut |_, run| {
        let least = if xy(run[0]) == xy(run[run.len() - 1]) { 4 } else { 2 };
        let thinned = thin(run, tolerance, |Section { from, to, depth }, kept| {
            let (chord, own) = (edge(&[run[from], run[to]]), first + from..first + to);
            let crosses =
                |other: usize| !own.contains(&other) && meet_inside(chord, current[other]);
            // A chord is nowhere further than the tolerance from the edges that it replaces.
            let is_allowed = (kept >= least || depth + 2 >= least)
                && !tree.any(&bounds(&chord).widened(tolerance), crosses);
            if is_allowed {
                current[own].fill(chord);
            }
            is_allowed
        });
        first += run.len() - 1;
        *run = thinned;
    });
    // A chord may pass wholly over a hole or an island.
    let is_broken = |wkb: &[u8]| -> Result<bool> {
        Ok(!valid::is_valid(&geostrata_model::geometry::Shape::parse(wkb)?)?
            && valid::is_valid(&shape)?)
    };
    Ok(Value::Geometry(match thinned {
        Some(wkb) if !is_broken(&wkb)? => wkb,
        _ => row.wkb(0).to_vec(),
    }))
}

/// Whether two edges meet anywhere but at an end of both.
fn meet_inside(a: Line, b: Line) -> bool {
    let mut points = common_points(a, b).into_iter().flatten();
    points.any(|point| [a, b].iter().any(|line| point != line.start && point != line.end))
}

/// Leaves out vertices whose triangle with their neighbours has less than an area, the smallest
/// first. An outer ring stays at least a triangle, and a hole that does not is left out.
pub(super) fn by_area(row: &Row<'_>) -> Result<Value> {
    let (shape, least_area) = (row.shape(0)?, row.number(1)?);
    let parts = parts::of(&shape)?;
    let mut places = parts.iter().flat_map(|part| 0..part.runs.len());
    let thinned = parts::changed(&shape, shape.ty(), &mut |kind, run| {
        let is_outer = places.next() == Some(0) && kind == Kind::Polygon;
        *run = without_small_triangles(run, least_area, if is_outer { 4 } else { 2 });
        if kind == Kind::Polygon && run.len() < 4 {
            run.clear();
        }
    });
    Ok(thinned.map_or(Value::Null, Value::Geometry))
}

fn without_small_triangles(run: &[Point], least_area: f64, least_vertices: usize) -> Vec<Point> {
    // The bits of a float that is not negative sort as it does.
    let triangle = |at: usize, ends: [usize; 2]| {
        let height = |place: usize| run[place].z.unwrap_or(0.0);
        let [a, b] = ends
            .map(|end| [run[end].x - run[at].x, run[end].y - run[at].y, height(end) - height(at)]);
        let normal = super::geodesic::cross(a, b);
        ((normal[0].hypot(normal[1]).hypot(normal[2]) / 2.0).to_bits(), at)
    };
    let inner = 1..run.len() - 1;
    let mut neighbours = Vec::from_iter((0..run.len()).map(|at| [at.saturating_sub(1), at + 1]));
    let mut waiting = BTreeSet::from_iter(inner.clone().map(|at| triangle(at, neighbours[at])));
    let mut is_kept = vec![true; run.len()];
    while waiting.len() + 2 > least_vertices
        && let Some((_, at)) = waiting.pop_first().filter(|it| f64::from_bits(it.0) < least_area)
    {
        is_kept[at] = false;
        let [before, after] = neighbours[at];
        for (vertex, side, other) in [(before, 1, after), (after, 0, before)] {
            if inner.contains(&vertex) {
                waiting.remove(&triangle(vertex, neighbours[vertex]));
                neighbours[vertex][side] = other;
                waiting.insert(triangle(vertex, neighbours[vertex]));
            }
        }
    }
    run.iter().zip(is_kept).filter(|(_, is_kept)| *is_kept).map(|(point, _)| *point).collect()
}
