//! Moving vertices and edges onto the nearby vertices of another geometry, as GEOS does.

use std::collections::HashSet;

use geo::Line;
use geostrata_model::geometry::Point;
use geostrata_model::{Result, Value};

use super::arrangement::place_key;
use super::call::Row;
use super::edges::{distance_to, length, projection};
use super::parts::{self, edge, on_edge, xy};
use super::planar;

pub(super) fn snap(row: &Row<'_>) -> Result<Value> {
    let (shape, tolerance) = (row.shape(0)?, row.number(2)?);
    planar::workable(&shape)?;
    let mut seen = HashSet::new();
    let targets = parts::of(&row.shape(1)?)?.into_iter().flat_map(|part| part.runs).flatten();
    let targets = Vec::from_iter(targets.filter(|it| seen.insert(place_key(*it))));
    let snapped = parts::changed(&shape, shape.ty(), &mut |_, run| {
        let is_closed = run.len() > 1 && xy(run[0]) == xy(run[run.len() - 1]);
        let mut run = Run { points: run, is_closed, tolerance };
        targets.iter().for_each(|&target| run.snap_vertex(target));
        targets.iter().for_each(|&target| run.snap_edge(target));
    });
    Ok(snapped.map_or(Value::Null, Value::Geometry))
}

struct Run<'a> {
    points: &'a mut Vec<Point>,
    is_closed: bool,
    tolerance: f64,
}

/// A vertex at a target's place. It keeps its own Z and M where the target has none.
fn moved(vertex: Point, target: Point) -> Point {
    Point { z: target.z.or(vertex.z), m: target.m.or(vertex.m), ..target }
}

impl Run<'_> {
    /// The place of the first of the least distances, if that is below the tolerance.
    fn nearest(&self, distances: impl Iterator<Item = f64>) -> Option<usize> {
        let near = distances.enumerate().filter(|(_, distance)| *distance < self.tolerance);
        near.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    fn move_vertex(&mut self, index: usize, target: Point) {
        let last = self.points.len() - 1;
        self.points[index] = moved(self.points[index], target);
        if self.is_closed && (index == 0 || index == last) {
            self.points[last - index] = self.points[index];
        }
    }

    fn snap_vertex(&mut self, target: Point) {
        let own = &self.points[..self.points.len() - usize::from(self.is_closed)];
        if let Some(index) = self.nearest(own.iter().map(|&it| length(xy(it) - xy(target)))) {
            self.move_vertex(index, target);
        }
    }

    fn snap_edge(&mut self, target: Point) {
        let place = xy(target);
        let distances = self.points.windows(2).map(|ends| distance_to(place, edge(ends)));
        let is_vertex = self.points.iter().any(|&point| xy(point) == place);
        let Some(index) = self.nearest(distances).filter(|_| !is_vertex) else { return };
        let (near, far) = match projection(place, edge(&self.points[index..])) {
            ..=0.0 => (index, index + 1),
            1.0.. => (index + 1, index),
            _ => {
                return self
                    .points
                    .insert(index + 1, moved(on_edge(&self.points[index..], place), target));
            }
        };
        // The target lies beyond an end of the edge. That end moves to it, and its old place goes
        // into the nearer of the two edges that meet there.
        let (old, last) = (self.points[near], self.points.len() - 1);
        self.move_vertex(near, target);
        let beyond = match (near > far, near == 0 || near == last) {
            (_, true) if !self.is_closed => None,
            (true, true) => Some((0, 1)),
            (false, true) => Some((last - 1, last - 1)),
            (true, false) => Some((near, near + 1)),
            (false, false) => Some((near - 1, near - 1)),
        };
        let gap = |other: usize| distance_to(xy(old), Line::new(place, xy(self.points[other])));
        let into =
            beyond.filter(|&(_, other)| gap(other) < gap(far)).map_or(index, |(edge, _)| edge);
        self.points.insert(into + 1, old);
    }
}
