//! Cutting lines and polygons into pieces.

use geostrata_model::geometry::{Kind, Point, ShapeType};
use geostrata_model::{Error, Result, Value};

use super::arrangement::Arrangement;
use super::call::Row;
use super::edges::{closest, distance_to};
use super::parts::{self, Part, edge, on_edge, xy};
use super::planar;

pub(super) fn split(row: &Row<'_>) -> Result<Value> {
    let (shape, blade) = (row.shape(0)?, row.shape(1)?);
    let cutters = parts::of(&blade)?;
    let all_are = |kind| cutters.iter().all(|part| part.kind == kind);
    let mut pieces = Vec::new();
    for part in parts::of(&shape)? {
        pieces.extend(match part.kind {
            Kind::LineString if all_are(Kind::Point) => by_points(part, &cutters),
            Kind::LineString if all_are(Kind::LineString) || all_are(Kind::Polygon) => {
                line_by_edges(part, &cutters)?
            }
            Kind::Polygon if all_are(Kind::LineString) => {
                planar::flat(&shape)?;
                polygon_by_lines(part, &cutters)?
            }
            kind => {
                return Err(Error::invalid(format!(
                    "it cannot split a {kind} by a {}",
                    blade.ty().kind
                ))
                .with_hint("points, lines and polygons split lines, and lines split polygons"));
            }
        });
    }
    let pieces = Vec::from_iter(pieces.iter().map(|piece| piece.write(shape.ty())));
    let ty = ShapeType { kind: Kind::GeometryCollection, ..shape.ty() };
    Ok(Value::Geometry(parts::collection(&pieces, ty)))
}

fn by_points(line: Part, points: &[Part]) -> Vec<Part> {
    let cut = |lines: Vec<Vec<Point>>, point: &Part| {
        lines.into_iter().flat_map(|line| at_point(line, point.runs[0][0])).collect()
    };
    points.iter().fold(line.runs, cut).into_iter().map(Part::line).collect()
}

/// Cuts a line where it first passes exactly through a point, unless that is one of its ends.
fn at_point(line: Vec<Point>, point: Point) -> Vec<Vec<Point>> {
    let place = xy(point);
    let passes = |ends: &[Point]| {
        distance_to(place, edge(ends)) == 0.0 || closest(place, edge(ends)) == place
    };
    let Some(index) = line.windows(2).position(passes) else { return vec![line] };
    let cut = on_edge(&line[index..], place);
    let (before, after) = line.split_at(index + 1);
    let before = before.strip_suffix(&[cut]).unwrap_or(before);
    let after = after.strip_prefix(&[cut]).unwrap_or(after);
    if before.is_empty() || after.is_empty() {
        return vec![line];
    }
    vec![[before, &[cut]].concat(), [&[cut], after].concat()]
}

fn line_by_edges(line: Part, blade: &[Part]) -> Result<Vec<Part>> {
    let graph = Arrangement::new(&[&[line], blade].concat())?;
    let is_own = |edge: usize| graph.edges[edge].sources[0].part == 0;
    let runs_along = |edge: usize| graph.edges[edge].sources.iter().any(|it| it.part > 0);
    if (0..graph.edges.len()).any(|edge| is_own(edge) && runs_along(edge)) {
        return Err(Error::invalid("the blade runs along the line instead of crossing it"));
    }
    Ok(graph.lines(is_own))
}

fn polygon_by_lines(polygon: Part, blade: &[Part]) -> Result<Vec<Part>> {
    let all = [&[polygon], blade].concat();
    let graph = Arrangement::new(&all)?;
    let faces = graph.faces(|_| true);
    let covered = graph.coverage(&faces, &all);
    let inside = faces.rings.iter().zip(covered).filter(|(_, polygons)| !polygons.is_empty());
    Ok(inside.map(|(rings, _)| graph.polygon(rings)).collect())
}
