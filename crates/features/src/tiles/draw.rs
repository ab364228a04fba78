//! Shapes as the drawing commands of a vector tile, cut to its edge.

use geostrata_model::Result;
use geostrata_model::geometry::{Body, Kind, Measures, Points, Shape, flatten};
use geozero::mvt::tile::GeomType;

use super::frame::{Frame, MARGIN, SIDE};

const MOVE_TO: u32 = 1;
const LINE_TO: u32 = 2;
const CLOSE_PATH: u32 = 7;
/// What is too small to see is drawn this large, so that no row is missing from the map.
const SPECK: i32 = 6;

type Point = [f64; 2];

/// The commands of one feature.
#[derive(Default)]
pub(super) struct Pen {
    pub commands: Vec<u32>,
    at: [i32; 2],
}

impl Pen {
    fn command(&mut self, command: u32, points: &[[i32; 2]]) {
        self.commands.push(command | (points.len() as u32) << 3);
        for point in points {
            let steps = [point[0] - self.at[0], point[1] - self.at[1]];
            self.commands.extend(steps.map(|step| (step << 1 ^ step >> 31) as u32));
            self.at = *point;
        }
    }

    fn line(&mut self, points: &[[i32; 2]]) {
        self.command(MOVE_TO, &points[..1]);
        self.command(LINE_TO, &points[1..]);
    }

    fn ring(&mut self, points: &[[i32; 2]]) {
        self.line(points);
        self.commands.push(CLOSE_PATH | 1 << 3);
    }

    pub fn square(&mut self, [x, y]: [i32; 2], side: i32) {
        self.ring(&[[x, y], [x + side, y], [x + side, y + side], [x, y + side]]);
    }
}

/// A shape's points, lines and areas. A feature can hold only one of the three.
#[derive(Default)]
struct Drawing {
    points: Vec<[i32; 2]>,
    lines: Pen,
    areas: Pen,
}

/// The parts of a shape that are on the tile.
pub(super) fn draw(
    frame: &Frame,
    wkb: &[u8],
) -> Result<impl Iterator<Item = (GeomType, Vec<u32>)> + use<>> {
    let (mut drawing, shape) = (Drawing::default(), Shape::parse(wkb)?);
    if shape.is_simple() {
        drawing.shape(frame, &shape);
    } else {
        let mut flat = Vec::new();
        flatten(wkb, Measures::Drop, &mut flat)?;
        drawing.shape(frame, &Shape::parse(&flat)?);
    }
    let mut points = Pen::default();
    if !drawing.points.is_empty() {
        points.command(MOVE_TO, &drawing.points);
    }
    let parts = [
        (GeomType::Point, points),
        (GeomType::Linestring, drawing.lines),
        (GeomType::Polygon, drawing.areas),
    ];
    Ok(parts
        .into_iter()
        .filter(|(_, pen)| !pen.commands.is_empty())
        .map(|(ty, pen)| (ty, pen.commands)))
}

impl Drawing {
    fn shape(&mut self, frame: &Frame, shape: &Shape<'_>) {
        let placed =
            |points: Points<'_>| Vec::from_iter(points.xy().filter_map(|xy| frame.place(xy)));
        match shape.body() {
            Body::Points(points) if shape.ty().kind == Kind::Point => {
                self.points.extend(placed(points).into_iter().filter(is_drawn).map(round));
            }
            Body::Points(points) => {
                cut_line(placed(points)).iter().for_each(|line| self.line(line))
            }
            Body::Rings(rings) => {
                for (index, ring) in rings.enumerate() {
                    if !self.ring(&cut_ring(placed(ring)), index == 0) && index == 0 {
                        break;
                    }
                }
            }
            Body::Members(members) => members.for_each(|member| self.shape(frame, &member)),
        }
    }

    fn line(&mut self, line: &[Point]) {
        match rounded(line)[..] {
            [] => {}
            [[x, y]] => self.lines.line(&[[x, y], [x + SPECK, y]]),
            ref line => self.lines.line(line),
        }
    }

    /// Returns whether it has an area.
    fn ring(&mut self, ring: &[Point], is_outer: bool) -> bool {
        let mut ring = rounded(ring);
        if ring.len() > 1 && ring.first() == ring.last() {
            ring.pop();
        }
        let cross = |(a, b): (&[i32; 2], &[i32; 2])| i64::from(a[0] * b[1] - a[1] * b[0]);
        let area: i64 = ring.iter().zip(ring.iter().cycle().skip(1)).map(cross).sum();
        if area == 0 {
            let on_tile = |point: &&[i32; 2]| point.iter().all(|at| (0..SIDE as i32).contains(at));
            ring.first()
                .filter(on_tile)
                .filter(|_| is_outer)
                .into_iter()
                .for_each(|&at| self.areas.square(at, SPECK));
            return false;
        }
        if (area > 0) != is_outer {
            ring.reverse();
        }
        self.areas.ring(&ring);
        true
    }
}

fn round(point: Point) -> [i32; 2] {
    // Truncating is much quicker than rounding, and the same for positive numbers.
    point.map(|at| (at + MARGIN + 0.5) as i32 - MARGIN as i32)
}

fn rounded(points: &[Point]) -> Vec<[i32; 2]> {
    let mut rounded: Vec<_> = points.iter().copied().map(round).collect();
    rounded.dedup();
    rounded
}

fn is_drawn(point: &Point) -> bool {
    point.iter().all(|at| (-MARGIN..=SIDE + MARGIN).contains(at))
}

/// A side of the drawn square: its axis, where it lies, and which way is inside.
#[derive(Clone, Copy)]
struct Edge(usize, f64, f64);

const EDGES: [Edge; 4] = [
    Edge(0, -MARGIN, 1.0),
    Edge(0, SIDE + MARGIN, -1.0),
    Edge(1, -MARGIN, 1.0),
    Edge(1, SIDE + MARGIN, -1.0),
];

impl Edge {
    /// The stretches of a line that lie on its inner side.
    fn cut(self, line: &[Point]) -> Vec<Vec<Point>> {
        let Self(axis, at, inward) = self;
        let inside = |point: &Point| (point[axis] - at) * inward >= 0.0;
        let mut stretches =
            Vec::from_iter(line.first().filter(|first| inside(first)).map(|&first| vec![first]));
        for &[a, b] in line.array_windows() {
            let crossing =
                || [0, 1].map(|k| a[k] + (b[k] - a[k]) * (at - a[axis]) / (b[axis] - a[axis]));
            match (inside(&a), inside(&b), stretches.last_mut()) {
                (true, true, Some(last)) => last.push(b),
                (true, false, Some(last)) => last.push(crossing()),
                (false, true, _) => stretches.push(vec![crossing(), b]),
                _ => {}
            }
        }
        stretches
    }
}

fn cut_line(line: Vec<Point>) -> Vec<Vec<Point>> {
    if line.iter().all(is_drawn) {
        return vec![line];
    }
    EDGES
        .iter()
        .fold(vec![line], |lines, edge| lines.iter().flat_map(|line| edge.cut(line)).collect())
}

/// What lies outside is replaced by a way along the edge.
fn cut_ring(ring: Vec<Point>) -> Vec<Point> {
    if ring.iter().all(is_drawn) {
        return ring;
    }
    EDGES.iter().fold(ring, |mut ring, edge| {
        ring.extend(ring.first().copied());
        edge.cut(&ring).concat()
    })
}
