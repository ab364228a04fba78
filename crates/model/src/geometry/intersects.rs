//! Whether a shape touches a rectangle.

use super::arc::{Arc, Edge, for_each_edge};
use super::{Body, Extent, Kind, Points, Shape};
use crate::Result;

/// Whether the shape itself, not just its bounds, touches `window`.
pub fn intersects(wkb: &[u8], window: &Extent) -> Result<bool> {
    let shape = Shape::parse(wkb)?;
    let Some(bounds) = shape.extent() else { return Ok(false) };
    Ok(window
        .sides()
        .any(|side| side.intersects(&bounds) && (side.contains(&bounds) || touches(&shape, &side))))
}

fn touches(shape: &Shape<'_>, window: &Extent) -> bool {
    let is_area = shape.ty().kind.is_area();
    if let (false, Body::Members(mut members)) = (is_area, shape.body()) {
        return members.any(|member| touches(&member, window));
    }
    let mut probe = Probe { window, touched: false, corner_inside: false };
    shape.for_each_run(&mut |kind, points| probe.run(kind, points));
    // A window that no ring touches is wholly inside or wholly outside.
    probe.touched || (is_area && probe.corner_inside)
}

struct Probe<'a> {
    window: &'a Extent,
    touched: bool,
    /// Whether a ray eastwards from the window's first corner has crossed an odd number of edges.
    corner_inside: bool,
}

impl Probe<'_> {
    fn run(&mut self, kind: Kind, points: Points<'_>) {
        let first = points.xy().next();
        if let Some(first) = first {
            // This closes a ring that was left open, and covers a run of one point.
            let last = if kind.is_area() { points.xy().last() } else { None };
            self.piece(last.unwrap_or(first), first, None);
        }
        for_each_edge(kind, points, |edge| match edge {
            Edge::Line(from, to) => self.piece([from.x, from.y], [to.x, to.y], None),
            Edge::Arc(arc) => {
                for (from, to) in arc.turning_points().zip(arc.turning_points().skip(1)) {
                    self.piece(from, to, Some(&arc));
                }
            }
        });
    }

    /// Takes in a line, or a piece of an arc that is monotone in x and in y.
    fn piece(&mut self, a: [f64; 2], b: [f64; 2], arc: Option<&Arc>) {
        let ([x0, y0], [x1, y1]) = if a[1] <= b[1] { (a, b) } else { (b, a) };
        let window = self.window;
        if !(y0 <= window.y1 && window.y0 <= y1) || x0.is_nan() || x1.is_nan() {
            return;
        }
        let x_at = |y: f64| match arc {
            _ if y == y0 => x0,
            _ if y == y1 => x1,
            None => x0 + (x1 - x0) * (y - y0) / (y1 - y0),
            Some(Arc { centre: [cx, cy], radius, .. }) => {
                cx + ((radius - (y - cy)) * (radius + (y - cy)))
                    .max(0.0)
                    .sqrt()
                    .copysign(x0.midpoint(x1) - cx)
            }
        };
        let (enters, leaves) =
            if y0 == y1 { (x0, x1) } else { (x_at(y0.max(window.y0)), x_at(y1.min(window.y1))) };
        self.touched |= enters.min(leaves) <= window.x1 && window.x0 <= enters.max(leaves);
        self.corner_inside ^= y0 <= window.y0 && window.y0 < y1 && enters > window.x0;
    }
}
