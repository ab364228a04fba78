//! Linear referencing: places along a line, as shares of its length in the plane.

use geo::{Coord, Geometry};
use geostrata_model::geometry::{Kind, Point, Shape, ShapeType};
use geostrata_model::{Error, Result, Value};

use super::arrangement::common_points;
use super::call::Row;
use super::edges::{Edges, bounds, closest, length};
use super::parts::{self, Part, between, edge, xy};
use super::planar;

/// A line with the distance from its start to each of its vertices.
struct Measured {
    points: Vec<Point>,
    distances: Vec<f64>,
}

impl Measured {
    fn new(points: Vec<Point>) -> Self {
        let mut distances = vec![0.0];
        for ends in points.windows(2) {
            distances.push(distances[distances.len() - 1] + length(edge(ends).delta()));
        }
        Self { points, distances }
    }

    /// The lines of a LineString, or of a MultiLineString if that is `allowed`.
    fn all(shape: &Shape<'_>, allowed: &[Kind]) -> Result<Vec<Self>> {
        planar::straight(shape)?;
        if !allowed.contains(&shape.ty().kind) {
            return Err(Error::invalid(format!(
                "it takes a LineString, not a {}",
                shape.ty().kind
            ))
            .with_hint("ST_GeometryN and ST_Dump give the members of a collection"));
        }
        Ok(parts::of(shape)?.into_iter().flat_map(|part| part.runs).map(Self::new).collect())
    }

    fn length(&self) -> f64 {
        self.distances[self.distances.len() - 1]
    }

    fn at(&self, distance: f64) -> Point {
        let to = self.distances.partition_point(|&passed| passed < distance);
        if to == 0 || to == self.points.len() {
            return self.points[to.saturating_sub(1)];
        }
        let (start, end) = (self.distances[to - 1], self.distances[to]);
        between(self.points[to - 1], self.points[to], (distance - start) / (end - start))
    }

    /// The stretch between two distances, or a point if they are equal.
    fn stretch(&self, from: f64, to: f64) -> Part {
        if from >= to {
            return Part::point(self.at(from));
        }
        let inner =
            self.points.iter().zip(&self.distances).filter(|(_, at)| from < **at && **at < to);
        let inner = inner.map(|(point, _)| *point);
        Part::line([self.at(from)].into_iter().chain(inner).chain([self.at(to)]).collect())
    }
}

fn share(row: &Row<'_>, index: usize) -> Result<f64> {
    let share = row.number(index)?;
    let outside = || Error::invalid(format!("a share of a line is from 0 to 1, not {share}"));
    (0.0..=1.0).contains(&share).then_some(share).ok_or_else(outside)
}

pub(super) fn locate_point(row: &Row<'_>) -> Result<Value> {
    let (lines, point) = (Measured::all(&row.shape(0)?, &[Kind::LineString])?, row.shape(1)?);
    if point.ty().kind != Kind::Point {
        return Err(Error::invalid(format!("it takes a Point, not a {}", point.ty().kind)));
    }
    let points = parts::of(&point)?;
    let (Some(line), Some(point)) = (lines.first(), points.first()) else { return Ok(Value::Null) };
    let place = xy(point.runs[0][0]);
    let feet = line.points.windows(2).zip(&line.distances).map(|(ends, passed)| {
        let foot = closest(place, edge(ends));
        (length(place - foot), passed + length(foot - xy(ends[0])))
    });
    let along = feet.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, along)| along);
    Ok(Value::Float(if along > 0.0 { (along / line.length()).min(1.0) } else { 0.0 }))
}

pub(super) fn interpolate_point(row: &Row<'_>) -> Result<Value> {
    let (shape, share) = (row.shape(0)?, share(row, 1)?);
    let lines = Measured::all(&shape, &[Kind::LineString])?;
    let point =
        Vec::from_iter(lines.iter().map(|line| Part::point(line.at(share * line.length()))));
    parts::simplest(&point, ShapeType { kind: Kind::Point, ..shape.ty() }).map(Value::Geometry)
}

pub(super) fn substring(row: &Row<'_>) -> Result<Value> {
    let (shape, from, to) = (row.shape(0)?, share(row, 1)?, share(row, 2)?);
    if from > to {
        return Err(Error::invalid(format!("the start, {from}, lies after the end, {to}")));
    }
    let lines = Measured::all(&shape, &[Kind::LineString, Kind::MultiLineString])?;
    let total: f64 = lines.iter().map(Measured::length).sum();
    let (mut pieces, mut passed) = (Vec::new(), 0.0);
    for line in &lines {
        let (start, end) = (passed, passed + line.length());
        if from * total <= end && to * total >= start {
            let stop = if to * total >= end { line.length() } else { to * total - start };
            pieces.push(line.stretch((from * total - start).max(0.0), stop).write(shape.ty()));
        }
        passed = end;
    }
    Ok(match &pieces[..] {
        [] => Value::Null,
        [one] if shape.ty().kind == Kind::LineString => Value::Geometry(one.clone()),
        _ => Value::Geometry(planar::collect(&Vec::from_iter(pieces.iter().map(Vec::as_slice)))?),
    })
}

/// The point of the first geometry that is nearest to the second.
pub(super) fn closest_point(row: &Row<'_>) -> Result<Value> {
    let point = row.pair(|a, b| Ok(nearest_of(a.edges()?, b.edges()?)))?;
    Ok(point.map_or(Value::Null, |it| Value::Geometry(planar::write(&Geometry::Point(it.into())))))
}

fn nearest_of(own: &Edges, other: &Edges) -> Option<Coord> {
    let mut found = own.start_inside(other).or_else(|| other.start_inside(own));
    let mut least = f64::INFINITY;
    let reach = own.distance(other);
    for &line in &own.lines {
        if found.is_some() && (least == 0.0 || least.is_infinite()) {
            break;
        }
        // The margin is for rounding, which follows the size of the coordinates.
        let margin = 1e-9 * (reach + length(line.start) + length(line.end));
        other.any(&bounds(&line).widened(reach + margin), |edge| {
            let edge = other.lines[edge];
            let feet = [edge.start, edge.end].map(|end| (closest(end, line), end));
            let ends = [line.start, line.end].map(|end| (end, closest(end, edge)));
            let crossing = common_points(line, edge)[0].map(|point| (point, point));
            for (near, far) in crossing.into_iter().chain(ends).chain(feet) {
                if length(far - near) < least {
                    (least, found) = (length(far - near), Some(near));
                }
            }
            least == 0.0
        });
    }
    found
}
