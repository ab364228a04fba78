//! Gaps: areas that polygons enclose and do not cover.
//!
//! The edges of all polygons, each with the inside on its left, wind around a point once for each
//! polygon that covers it. An edge that two neighbours share cancels out. What is left is snapped
//! together within the tolerance, so that slivers cancel too, and only then cut into faces.

use std::collections::HashSet;

use geo::{Coord, Line};
use geostrata_core::RTree;
use geostrata_model::geometry::{self, Kind, Point};
use geostrata_model::{Extent, Result};

use super::Fault;
use super::feature::{FLAT, Feature};
use super::width::is_wide;
use crate::spatial::arrangement::{Arrangement, Edge};
use crate::spatial::edges::{bounds, distance_to, length, projection};
use crate::spatial::parts::{Part, xy};

/// An edge from its lesser end to its greater, by the bits of their coordinates.
type Undirected = [[u64; 2]; 2];

/// Edges, each with how many more polygons lie to its left than to its right. They are in order,
/// and that number is never zero.
#[derive(Default)]
pub(crate) struct Boundary(Vec<(Undirected, i32)>);

fn key(point: Coord) -> [u64; 2] {
    // Adding zero makes one of the two zeros.
    [point.x, point.y].map(|it| (it + 0.0).to_bits())
}

fn place(key: [u64; 2]) -> Coord {
    key.map(f64::from_bits).into()
}

fn entry(from: [u64; 2], to: [u64; 2], count: i32) -> (Undirected, i32) {
    if from < to { ([from, to], count) } else { ([to, from], -count) }
}

/// Sets that can be joined. Each is known by its least member.
struct Sets(Vec<usize>);

impl Sets {
    fn new(members: usize) -> Self {
        Self((0..members).collect())
    }

    fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }
}

impl Boundary {
    pub fn of<'a>(shapes: impl Iterator<Item = &'a Feature<'a>>) -> Result<Self> {
        let mut edges = Vec::new();
        for shape in shapes.filter(|shape| shape.is_finite) {
            edges.extend(
                shape.outline()?.edges.iter().map(|it| entry(key(it.start), key(it.end), 1)),
            );
        }
        Ok(Self::cancelled(edges))
    }

    pub fn sum(parts: Vec<Self>) -> Self {
        Self::cancelled(parts.into_iter().flat_map(|part| part.0).collect())
    }

    fn cancelled(mut edges: Vec<(Undirected, i32)>) -> Self {
        edges.sort_unstable();
        edges.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            kept.1 += if is_same { next.1 } else { 0 };
            is_same
        });
        edges.retain(|([from, to], count)| *count != 0 && from != to);
        edges.shrink_to_fit();
        Self(edges)
    }

    /// Makes one of vertices within the tolerance of each other, and leads each edge through the
    /// vertices that are within the tolerance of it.
    pub fn snapped(self, tolerance: f64) -> Self {
        let mut keys = Vec::from_iter(self.0.iter().flat_map(|(ends, _)| *ends));
        keys.sort_unstable();
        keys.dedup();
        let vertices = Vec::from_iter(keys.iter().copied().map(place));
        let around = |point: Coord| bounds(&Line::new(point, point));
        let reach_at =
            |point: Coord| tolerance.max(point.x.abs().max(point.y.abs()) * 4.0 * f64::EPSILON);
        let tree = RTree::new(vertices.iter().map(|&it| Some(around(it))));
        let mut clusters = Sets::new(vertices.len());
        for (one, &vertex) in vertices.iter().enumerate() {
            tree.any(&around(vertex).widened(tolerance), |other| {
                if other < one && length(vertices[other] - vertex) <= tolerance {
                    clusters.join(one, other);
                }
                false
            });
        }
        let mut edges = Vec::with_capacity(self.0.len());
        for (ends, count) in self.0 {
            let line = Line::new(place(ends[0]), place(ends[1]));
            let reach = reach_at(line.start).max(reach_at(line.end));
            let mut stops = Vec::new();
            tree.any(&bounds(&line).widened(reach), |vertex| {
                let share = projection(vertices[vertex], line);
                if 0.0 < share && share < 1.0 && distance_to(vertices[vertex], line) <= reach {
                    stops.push((share, vertex));
                }
                false
            });
            stops.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            let [first, last] = ends.map(|end| keys.partition_point(|key| *key < end));
            let mut from = keys[clusters.find(first)];
            for stop in stops.into_iter().map(|(_, vertex)| vertex).chain([last]) {
                let to = keys[clusters.find(stop)];
                edges.push(entry(from, to, count));
                from = to;
            }
        }
        Self::cancelled(edges)
    }
}

pub(crate) enum Verdict {
    Gaps(Vec<Fault>),
    /// The answer depends on what lies outside the window.
    LookFurther,
}

/// What is known of a face.
#[derive(Clone, Copy, Default)]
struct Cover {
    /// How many polygons cover it, before and after.
    polygons: [i32; 2],
    is_in_window: bool,
}

/// How many points on the border of a window are tried for a way out of the table.
const EXITS_TRIED: usize = 8;

/// The gaps of `after` that are new, or that take in ground which was no gap in `before` and is
/// wider than the tolerance. With a window, the two have all the polygons that meet it, and differ
/// only well inside it. `is_outside` says of a point that no polygons enclose it, if it can tell.
pub(crate) fn gaps(
    [before, after]: [&Boundary; 2],
    window: Option<Extent>,
    tolerance: f64,
    is_outside: impl Fn(Coord) -> Result<bool>,
) -> Result<Verdict> {
    let point = |Coord { x, y }| Point { x, y, z: None, m: None };
    let mut parts = Vec::new();
    // For each part, which state it is of and its count.
    let mut weights = Vec::new();
    for (state, boundary) in [before, after].into_iter().enumerate() {
        for (ends, count) in &boundary.0 {
            parts.push(Part::line(ends.map(|end| point(place(end))).into()));
            weights.push((state, *count));
        }
    }
    parts.extend(window.map(|Extent { x0, y0, x1, y1 }| {
        let corners = [(x0, y0), (x1, y0), (x1, y1), (x0, y1)].map(|it| point(it.into()));
        Part { kind: Kind::Polygon, runs: vec![corners.into()] }
    }));
    let graph = Arrangement::new(&parts)?;
    let faces = graph.faces(|_| true);
    let is_border = |edge: &Edge| edge.sources.iter().any(|it| it.part == weights.len());
    let covers = graph.label(&faces, |outside: &Cover, half| {
        let edge = &graph.edges[half / 2];
        let mut cover = *outside;
        for (index, source) in edge.sources.iter().enumerate() {
            let Some(&(state, count)) = weights.get(source.part) else {
                cover.is_in_window ^= true;
                continue;
            };
            // The step leads from the left of the half-edge to its right.
            let is_forwards = half.is_multiple_of(2) != edge.backwards.contains(&index);
            cover.polygons[state] -= if is_forwards { count } else { -count };
        }
        cover
    });
    let is_bare = |state: usize, face: usize| {
        covers[face].polygons[state] == 0 && (window.is_none() || covers[face].is_in_window)
    };

    // In each state, the bare faces that adjoin make one area.
    let mut areas = [0, 1].map(|_| Sets::new(covers.len()));
    let mut at_border = if window.is_none() { vec![0] } else { Vec::new() };
    for (edge, sides) in graph.edges.iter().zip(faces.left_of.chunks(2)) {
        at_border.extend(sides.iter().filter(|_| is_border(edge)));
        for state in (0..2).filter(|&state| sides.iter().all(|&face| is_bare(state, face))) {
            areas[state].join(sides[0], sides[1]);
        }
    }
    let mut area_of =
        |state: usize, face: usize| is_bare(state, face).then(|| areas[state].find(face));
    let mut open = [HashSet::new(), HashSet::new()];
    let mut links = HashSet::new();
    for face in at_border {
        let [then, now] = [0, 1].map(|state| area_of(state, face));
        open[0].extend(then);
        open[1].extend(now);
        links.extend(then.zip(now));
    }
    // If the same stretches of the border are connected as before, then whatever runs out of the
    // window is as enclosed as it was.
    let linked =
        |end: fn(&(usize, usize)) -> usize| HashSet::<_>::from_iter(links.iter().map(end)).len();
    if [linked(|it| it.0), linked(|it| it.1), open[0].len(), open[1].len()] != [links.len(); 4] {
        return Ok(Verdict::LookFurther);
    }
    let mut old = HashSet::new();
    let mut is_fresh = vec![false; covers.len()];
    let now = Vec::from_iter((0..covers.len()).map(|face| area_of(1, face)));
    for (face, now) in now.iter().enumerate().filter_map(|(face, now)| Some((face, (*now)?))) {
        match area_of(0, face) {
            None => is_fresh[face] = true,
            Some(_) if open[1].contains(&now) => {}
            Some(then) if !open[0].contains(&then) => drop(old.insert(now)),
            // It has been cut off from the outside, or perhaps only from a larger gap.
            Some(_) if window.is_some() => return Ok(Verdict::LookFurther),
            Some(_) => is_fresh[face] = true,
        }
    }
    let mut grown = HashSet::new();
    let may_grow = |area: usize| old.contains(&area) || window.is_some() && open[1].contains(&area);
    for rings in graph.dissolve(&faces, |face| is_fresh[face] && now[face].is_some_and(may_grow)) {
        if is_wide(&graph.polygon(&rings), tolerance)? {
            grown.extend(now[faces.left_of[rings[0][0]]]);
        }
    }
    // An area that has grown and runs out of the window is a gap, unless it is the outside.
    for &area in grown.intersection(&open[1]) {
        let edges = graph.edges.iter().zip(faces.left_of.chunks(2));
        let exits = edges.filter(|(edge, sides)| {
            is_border(edge) && sides.iter().any(|&face| now[face] == Some(area))
        });
        let mut exits = exits.take(EXITS_TRIED).map(|(it, _)| xy(it.ends[0]) + xy(it.ends[1]));
        if !exits.try_fold(false, |found, sum| Result::<_>::Ok(found || is_outside(sum / 2.0)?))? {
            return Ok(Verdict::LookFurther);
        }
    }
    let is_added =
        |area| !open[1].contains(&area) && (grown.contains(&area) || !old.contains(&area));
    let mut found = Vec::new();
    for rings in graph.dissolve(&faces, |face| now[face].is_some_and(is_added)) {
        let wkb = graph.polygon(&rings).write(FLAT);
        let at = geometry::extent(&wkb)?.map(|extent| extent.to_string()).unwrap_or_default();
        let has_grown = now[faces.left_of[rings[0][0]]].is_some_and(|area| old.contains(&area));
        found.push(Fault { at, has_grown, ..Fault::measured("there is a gap", wkb, tolerance)? });
    }
    Ok(Verdict::Gaps(found))
}
