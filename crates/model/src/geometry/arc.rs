//! Circular arcs, each given by its start, any point on it, and its end.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::{Kind, Point, Points};

/// Three points whose turn has a smaller sine than this are on a line.
const STRAIGHT: f64 = 1e-9;

/// The largest angle that one straight segment stands in for: 4 degrees.
const STEP: f64 = TAU / 90.0;

pub(super) struct Arc {
    points: [Point; 3],
    pub(super) centre: [f64; 2],
    pub(super) radius: f64,
    /// The direction from the centre to the start.
    start: f64,
    /// 1 anticlockwise, -1 clockwise.
    sense: f64,
    /// The angle from the start to the end, which is positive.
    sweep: f64,
}

impl Arc {
    /// `None` when no circle passes through the points.
    fn through(points @ [a, b, c]: [Point; 3]) -> Option<Self> {
        let ([bx, by], [cx, cy]) = ([b.x - a.x, b.y - a.y], [c.x - a.x, c.y - a.y]);
        let (cross, b2, c2) = (bx * cy - by * cx, bx * bx + by * by, cx * cx + cy * cy);
        let full_circle = c2 == 0.0;
        let [x, y] = if full_circle {
            [bx / 2.0, by / 2.0]
        } else if cross.abs() > STRAIGHT * (b2 * c2).sqrt() {
            [(cy * b2 - by * c2) / (2.0 * cross), (bx * c2 - cx * b2) / (2.0 * cross)]
        } else {
            return None;
        };
        let (centre, radius, start) = ([a.x + x, a.y + y], x.hypot(y), (-y).atan2(-x));
        let mut arc = Self { points, centre, radius, start, sense: 1.0, sweep: TAU };
        if !full_circle {
            arc.sense = cross.signum();
            arc.sweep = arc.turn_to((cy - y).atan2(cx - x));
        }
        (radius > 0.0 && radius.is_finite()).then_some(arc)
    }

    /// How far along the circle a direction from the centre lies.
    fn turn_to(&self, direction: f64) -> f64 {
        ((direction - self.start) * self.sense).rem_euclid(TAU)
    }

    /// The start, the furthest points east, north, west and south that it passes, and the end,
    /// in order. Between two of them it is monotone in x and in y.
    pub(super) fn turning_points(&self) -> impl Iterator<Item = [f64; 2]> {
        let ([x, y], r, [start, _, end]) = (self.centre, self.radius, self.points);
        let compass = [(0.0, [x + r, y]), (1.0, [x, y + r]), (2.0, [x - r, y]), (3.0, [x, y - r])];
        let mut turns = compass.map(|(quarter, point)| (self.turn_to(quarter * FRAC_PI_2), point));
        turns.sort_by(|a, b| a.0.total_cmp(&b.0));
        let passed =
            turns.into_iter().filter(|(turn, _)| *turn < self.sweep).map(|(_, point)| point);
        [[start.x, start.y]].into_iter().chain(passed).chain([[end.x, end.y]])
    }

    /// Appends points along it, after its start. The given points are kept exactly, and Z and M
    /// are interpolated between them.
    fn densify(&self, out: &mut Vec<Point>) {
        let ([x, y], [a, b, c]) = (self.centre, self.points);
        let middle = self.turn_to((b.y - y).atan2(b.x - x)).min(self.sweep);
        for (from, to, first, angle) in [(a, b, 0.0, middle), (b, c, middle, self.sweep - middle)] {
            let steps = (angle / STEP).ceil() as u32;
            for step in 1..steps {
                let share = f64::from(step) / f64::from(steps);
                let (sin, cos) = (self.start + self.sense * (first + angle * share)).sin_cos();
                let mix = |from: Option<f64>, to: Option<f64>| {
                    from.zip(to).map(|(from, to)| from + (to - from) * share)
                };
                let (z, m) = (mix(from.z, to.z), mix(from.m, to.m));
                out.push(Point { x: x + self.radius * cos, y: y + self.radius * sin, z, m });
            }
            out.push(to);
        }
    }
}

/// What joins the points of a run.
pub(super) enum Edge {
    Line(Point, Point),
    Arc(Arc),
}

/// Calls `visit` with each edge of a run that belongs to a shape of this kind.
pub(super) fn for_each_edge(kind: Kind, mut points: Points<'_>, mut visit: impl FnMut(Edge)) {
    let Some(mut from) = points.next() else { return };
    while let Some(next) = points.next() {
        let end = if kind == Kind::CircularString { points.next() } else { None };
        if let Some(arc) = end.and_then(|end| Arc::through([from, next, end])) {
            visit(Edge::Arc(arc));
        } else {
            visit(Edge::Line(from, next));
            if let Some(end) = end {
                visit(Edge::Line(next, end));
            }
        }
        from = end.unwrap_or(next);
    }
}

/// The points of a curve, with its arcs as short straight segments.
pub(super) fn straighten(curve: &super::Shape<'_>) -> Vec<Point> {
    let mut line = Vec::new();
    curve.for_each_run(&mut |kind, points| {
        // The members of a compound curve repeat the point where they meet.
        let start = points.clone().next().filter(|start| line.last() != Some(start));
        line.extend(start);
        for_each_edge(kind, points, |edge| match edge {
            Edge::Line(_, to) => line.push(to),
            Edge::Arc(arc) => arc.densify(&mut line),
        });
    });
    line
}
