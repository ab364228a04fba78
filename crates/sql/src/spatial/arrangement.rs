//! The planar graph that lines and rings make when they are cut wherever they meet, and its faces.
//!
//! Overlays, splitting and repair all choose faces and edges of it. No vertex of the input moves;
//! only the points where edges cross are rounded.

use std::collections::{HashMap, VecDeque};

use geo::coordinate_position::CoordPos;
use geo::kernels::RobustKernel;
use geo::line_intersection::{LineIntersection, line_intersection};
use geo::{Area, Coord, Kernel, Line, LineString, Orientation, Polygon};
use geostrata_core::RTree;
use geostrata_model::geometry::{Kind, Point};
use geostrata_model::{Error, Result};

use super::edges::{bounds, locate_in_rings, projection};
use super::parts::{Part, edge, on_edge, xy};

/// A rounded crossing bends its edges, which may then cross others. A few rounds settle that.
const NODING_ROUNDS: usize = 8;

/// A run of a part of the input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Source {
    pub part: usize,
    pub run: usize,
}

pub(super) struct Edge {
    /// As in the first run that has it.
    pub ends: [Point; 2],
    pub nodes: [usize; 2],
    /// A run is listed each time that it passes along the edge.
    pub sources: Vec<Source>,
    /// The places among those of the runs that pass along it backwards.
    pub backwards: Vec<usize>,
}

/// Edge `n` has two half-edges: `2n` runs forwards and `2n + 1` backwards.
pub(super) struct Arrangement {
    /// In the order of the input.
    pub edges: Vec<Edge>,
    /// The half-edges that leave each node, anticlockwise.
    pub stars: Vec<Vec<usize>>,
}

/// Half-edges that lead round and pass no node twice.
pub(super) type Ring = Vec<usize>;

pub(super) struct Faces {
    /// The face to the left of each half-edge. Face 0 is the unbounded one.
    pub left_of: Vec<usize>,
    /// The outer ring of each face, then its holes. Face 0 has none.
    pub rings: Vec<Vec<Ring>>,
}

struct Segment {
    ends: [Point; 2],
    source: Source,
    /// Whether it has yet to be compared with the others.
    is_new: bool,
}

/// Cuts segments where they meet. Returns whether any was cut.
fn cut(segments: &mut Vec<Segment>) -> bool {
    let lines = Vec::from_iter(segments.iter().map(|segment| edge(&segment.ends)));
    let tree = RTree::new(lines.iter().map(|line| Some(bounds(line))));
    let mut cuts: Vec<Vec<Coord>> = vec![Vec::new(); lines.len()];
    for one in (0..lines.len()).filter(|&one| segments[one].is_new) {
        tree.any(&bounds(&lines[one]), |other| {
            if other > one || !segments[other].is_new {
                for point in common_points(lines[one], lines[other]).into_iter().flatten() {
                    let is_inside =
                        |&it: &usize| point != lines[it].start && point != lines[it].end;
                    [one, other].into_iter().filter(is_inside).for_each(|it| cuts[it].push(point));
                }
            }
            false
        });
    }
    let any = cuts.iter().any(|cuts| !cuts.is_empty());
    for (Segment { ends, source, .. }, mut cuts) in std::mem::take(segments).into_iter().zip(cuts) {
        let along = |point: &Coord| projection(*point, edge(&ends));
        cuts.sort_by(|a, b| along(a).total_cmp(&along(b)));
        cuts.dedup();
        let mut from = ends[0];
        for to in cuts.iter().map(|&place| on_edge(&ends, place)).chain([ends[1]]) {
            segments.push(Segment { ends: [from, to], source, is_new: !cuts.is_empty() });
            from = to;
        }
    }
    any
}

/// The point that two edges have in common, or the ends of the stretch that they share.
pub(super) fn common_points(a: Line, b: Line) -> [Option<Coord>; 2] {
    // The same two edges must give the same rounded point, however they are turned and ordered.
    let place = |point: Coord| (point.x, point.y);
    let forwards =
        |it: Line| if place(it.start) <= place(it.end) { it } else { Line::new(it.end, it.start) };
    let (a, b) = (forwards(a), forwards(b));
    let is_ordered = (place(a.start), place(a.end)) <= (place(b.start), place(b.end));
    match if is_ordered { line_intersection(a, b) } else { line_intersection(b, a) } {
        Some(LineIntersection::SinglePoint { intersection, .. }) => [Some(intersection), None],
        Some(LineIntersection::Collinear { intersection }) => [
            Some(intersection.start),
            Some(intersection.end).filter(|end| *end != intersection.start),
        ],
        None => [None, None],
    }
}

/// What tells places apart in a hash map.
pub(super) fn place_key(point: Point) -> [u64; 2] {
    // Adding zero makes one of the two zeros.
    [point.x, point.y].map(|it| (it + 0.0).to_bits())
}

impl Arrangement {
    /// Of the lines and rings of some parts. It closes rings that are open.
    pub fn new(parts: &[Part]) -> Result<Self> {
        let mut segments = Vec::new();
        for (part, Part { kind, runs }) in parts.iter().enumerate() {
            for (run, points) in runs.iter().enumerate() {
                let closing =
                    (*kind == Kind::Polygon).then(|| [points[points.len() - 1], points[0]]);
                let all = points.windows(2).map(|ends| [ends[0], ends[1]]).chain(closing);
                let all = all.filter(|ends| xy(ends[0]) != xy(ends[1]));
                segments.extend(all.map(|ends| Segment {
                    ends,
                    source: Source { part, run },
                    is_new: true,
                }));
            }
        }
        if (0..NODING_ROUNDS).all(|_| cut(&mut segments)) {
            return Err(Error::invalid("some edges run too close together to be cut exactly")
                .with_hint("make them coincide with ST_Snap"));
        }
        let mut graph = Self { edges: Vec::new(), stars: Vec::new() };
        let mut nodes = HashMap::with_capacity(segments.len());
        let mut known = HashMap::with_capacity(segments.len());
        for Segment { ends, source, .. } in segments {
            let [from, to] = ends.map(|end| {
                let next = nodes.len();
                *nodes.entry(place_key(end)).or_insert(next)
            });
            graph.stars.resize(nodes.len(), Vec::new());
            let index = *known.entry([from.min(to), from.max(to)]).or_insert(graph.edges.len());
            if index == graph.edges.len() {
                graph.edges.push(Edge {
                    ends,
                    nodes: [from, to],
                    sources: Vec::new(),
                    backwards: Vec::new(),
                });
                graph.stars[from].push(2 * index);
                graph.stars[to].push(2 * index + 1);
            }
            let edge = &mut graph.edges[index];
            edge.backwards.extend((edge.nodes[0] != from).then_some(edge.sources.len()));
            edge.sources.push(source);
        }
        let mut stars = std::mem::take(&mut graph.stars);
        for star in stars.iter_mut().filter(|star| star.len() > 2) {
            let centre = xy(graph.start(star[0]));
            let is_below = |tip: Coord| (tip.y, tip.x) < (centre.y, centre.x);
            star.sort_by(|&a, &b| {
                let (a, b) = (xy(graph.start(a ^ 1)), xy(graph.start(b ^ 1)));
                is_below(a).cmp(&is_below(b)).then(match RobustKernel::orient2d(centre, a, b) {
                    Orientation::CounterClockwise => std::cmp::Ordering::Less,
                    Orientation::Clockwise => std::cmp::Ordering::Greater,
                    Orientation::Collinear => std::cmp::Ordering::Equal,
                })
            });
        }
        Ok(Self { stars, ..graph })
    }

    pub fn start(&self, half: usize) -> Point {
        self.edges[half / 2].ends[half % 2]
    }

    fn node(&self, half: usize) -> usize {
        self.edges[half / 2].nodes[half % 2]
    }

    fn corners(&self, ring: &Ring) -> impl Iterator<Item = Coord> {
        ring.iter().map(|&half| xy(self.start(half)))
    }

    /// The faces that some of the edges bound.
    pub fn faces(&self, counts: impl Fn(usize) -> bool) -> Faces {
        // Turning as far left as possible at each node keeps one face on the left.
        let mut next = vec![None; 2 * self.edges.len()];
        for star in &self.stars {
            let star = star.iter().copied().filter(|half| counts(half / 2));
            for (leaving, arrival) in star.clone().zip(star.cycle().skip(1)) {
                next[arrival ^ 1] = Some(leaving);
            }
        }
        let mut faces = Faces { left_of: vec![0; next.len()], rings: vec![Vec::new()] };
        let mut outlines = Vec::new();
        let mut passed = vec![None; self.stars.len()];
        for first in 0..next.len() {
            let (mut cycle, mut half) = (Vec::new(), first);
            while let Some(following) = next[half].take() {
                cycle.push(std::mem::replace(&mut half, following));
            }
            let mut rings = self.simple_rings(&cycle, &mut passed);
            if let Some(outer) = rings.iter().position(|ring| self.is_anticlockwise(ring)) {
                rings.swap(0, outer);
                cycle.iter().for_each(|&half| faces.left_of[half] = faces.rings.len());
                faces.rings.push(rings);
            } else if !cycle.is_empty() {
                outlines.push((cycle, rings));
            }
        }
        self.place_outlines(&mut faces, outlines);
        faces
    }

    /// Cuts a cycle where it comes back to a node, and drops what it only goes out and back along.
    fn simple_rings(&self, cycle: &[usize], passed: &mut [Option<usize>]) -> Vec<Ring> {
        let (mut rings, mut path) = (Vec::new(), Vec::new());
        for &half in cycle {
            passed[self.node(half)] = Some(path.len());
            path.push(half);
            if let Some(start) = passed[self.node(half ^ 1)] {
                let ring = path.split_off(start);
                ring.iter().for_each(|&half| passed[self.node(half)] = None);
                rings.extend((ring.len() > 2).then_some(ring));
            }
        }
        rings
    }

    fn is_anticlockwise(&self, ring: &Ring) -> bool {
        let corner = |place: usize| xy(self.start(ring[place % ring.len()]));
        let place = |at: usize| (corner(at).x, corner(at).y);
        let lowest =
            (1..ring.len()).fold(0, |low, at| if place(at) < place(low) { at } else { low });
        let [before, at, after] = [ring.len() - 1, 0, 1].map(|step| corner(lowest + step));
        RobustKernel::orient2d(before, at, after) == Orientation::CounterClockwise
    }

    /// Gives the outline of each connected piece of the graph to the smallest face around it.
    fn place_outlines(&self, faces: &mut Faces, outlines: Vec<(Vec<usize>, Vec<Ring>)>) {
        if outlines.len() < 2 {
            return;
        }
        let shells =
            faces.rings[1..].iter().map(|rings| LineString::from_iter(self.corners(&rings[0])));
        let shells = Vec::from_iter(shells.map(|ring| Polygon::new(ring, Vec::new())));
        let areas = Vec::from_iter(shells.iter().map(Area::unsigned_area));
        let extent =
            |it: &Polygon| it.exterior().lines().map(|it| bounds(&it)).reduce(|a, b| a.union(&b));
        let tree = RTree::new(shells.iter().map(extent));
        for (cycle, rings) in outlines {
            let point = xy(self.start(cycle[0]));
            let mut around: Option<usize> = None;
            tree.any(&bounds(&Line::new(point, point)), |shell| {
                let ring = [shells[shell].exterior().coords().copied()].into_iter();
                if around.is_none_or(|other| areas[shell] < areas[other])
                    && locate_in_rings(point, ring) == CoordPos::Inside
                {
                    around = Some(shell);
                }
                false
            });
            if let Some(shell) = around {
                cycle.iter().for_each(|&half| faces.left_of[half] = shell + 1);
                faces.rings[shell + 1].extend(rings);
            }
        }
    }

    /// Labels each face, going inwards from the unbounded one across as few edges as possible.
    /// `across` is given the label to the left of a half-edge, and gives the one to its right.
    pub fn label<L: Default>(&self, faces: &Faces, across: impl Fn(&L, usize) -> L) -> Vec<L> {
        let mut halves = vec![Vec::new(); faces.rings.len()];
        faces.left_of.iter().enumerate().for_each(|(half, &face)| halves[face].push(half));
        let mut labels = Vec::from_iter(halves.iter().map(|_| None));
        labels[0] = Some(L::default());
        let mut waiting = VecDeque::from([0]);
        while let Some(face) = waiting.pop_front() {
            for &half in &halves[face] {
                let other = faces.left_of[half ^ 1];
                if labels[other].is_none() {
                    labels[other] = labels[face].as_ref().map(|it| across(it, half));
                    waiting.push_back(other);
                }
            }
        }
        labels.into_iter().map(Option::unwrap_or_default).collect()
    }

    /// For each face, the polygons among the graph's `parts` that cover it.
    pub fn coverage(&self, faces: &Faces, parts: &[Part]) -> Vec<Vec<usize>> {
        self.label(faces, |outside: &Vec<usize>, half| {
            let edge = &self.edges[half / 2];
            let mut inside = outside.clone();
            for source in edge.sources.iter().filter(|it| parts[it.part].kind == Kind::Polygon) {
                match inside.iter().position(|&part| part == source.part) {
                    Some(place) => drop(inside.swap_remove(place)),
                    None => inside.push(source.part),
                }
            }
            inside
        })
    }

    /// The rings of each polygon that the chosen faces make together.
    pub fn dissolve(&self, faces: &Faces, is_chosen: impl Fn(usize) -> bool) -> Vec<Vec<Ring>> {
        let is_inside = |half: usize| is_chosen(faces.left_of[half]);
        let mut merged = self.faces(|edge| is_inside(2 * edge) != is_inside(2 * edge + 1)).rings;
        merged.retain(|rings| rings.first().is_some_and(|outer| is_inside(outer[0])));
        merged
    }

    pub fn polygon(&self, rings: &[Ring]) -> Part {
        let closed =
            |ring: &Ring| ring.iter().chain(&ring[..1]).map(|&it| self.start(it)).collect();
        Part { kind: Kind::Polygon, runs: rings.iter().map(closed).collect() }
    }

    /// The chosen edges as lines. Each follows one run, and ends where it meets other edges.
    pub fn lines(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<Part> {
        let mut lines: Vec<Part> = Vec::new();
        let mut last: Option<&Edge> = None;
        for edge in (0..self.edges.len()).filter(|&it| is_chosen(it)).map(|it| &self.edges[it]) {
            let goes_on = last.replace(edge).is_some_and(|last| {
                (last.nodes[1], last.sources[0]) == (edge.nodes[0], edge.sources[0])
                    && self.stars[edge.nodes[0]].len() == 2
            });
            match lines.last_mut().filter(|_| goes_on) {
                Some(line) => line.runs[0].push(edge.ends[1]),
                None => lines.push(Part::line(edge.ends.into())),
            }
        }
        lines
    }
}
