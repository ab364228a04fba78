//! Shapes, and changes to them, in a few words.

use super::wkt::write_point;
use super::{Body, Kind, Measures, Point, Points, Shape, flatten};
use crate::Crs;

/// A few words for a shape, such as `Polygon, 12 vertices`.
pub fn describe(wkb: &[u8]) -> String {
    let Ok(shape) = Shape::parse(wkb) else {
        return format!("unreadable geometry, {} bytes", wkb.len());
    };
    match (shape.vertices(), shape.body()) {
        (0, _) => format!("{}, empty", shape.ty()),
        (_, Body::Points(point)) if shape.ty().kind == Kind::Point => {
            let mut text = format!("{} (", shape.ty());
            point.for_each(|point| write_point(point, &mut text));
            text + ")"
        }
        (1, _) => format!("{}, 1 vertex", shape.ty()),
        (vertices, _) => format!("{}, {vertices} vertices", shape.ty()),
    }
}

/// A few words for how a shape changed, such as `moved 2.5 m` or `reshaped, 5 → 7 vertices, area +12%`.
///
/// Distances are in the unit of the coordinates, which `crs` names.
pub fn describe_change(old: &[u8], new: &[u8], crs: Option<&Crs>) -> String {
    if old == new {
        return "unchanged".into();
    }
    let (before, after) = match (Shape::parse(old), Shape::parse(new)) {
        (Ok(before), Ok(after)) if !before.is_empty() && !after.is_empty() => (before, after),
        _ => return format!("{} → {}", describe(old), describe(new)),
    };
    let (from, to) = (points_of(&before), points_of(&after));
    let mut words = Vec::new();
    if before.ty() != after.ty() {
        words.push(format!("{} → {}", before.ty(), after.ty()));
    } else if from.len() != to.len() {
        words.push("reshaped".into());
    } else if let Some(summary) = same_size(&from, &to, crs) {
        return summary;
    } else {
        let moved = from.iter().zip(&to).filter(|(a, b)| (a.x, a.y) != (b.x, b.y)).count();
        words.push(format!("reshaped, {moved} of {} vertices moved", to.len()));
    }
    if from.len() != to.len() {
        words.push(format!("{} → {} vertices", from.len(), to.len()));
    }
    let (before, after) = (Size::of(old), Size::of(new));
    let (measure, before, after) = if before.area > 0.0 {
        ("area", before.area, after.area)
    } else {
        ("length", before.length, after.length)
    };
    let percent = (after / before - 1.0) * 100.0;
    if percent.is_finite() && percent.abs() >= 0.005 {
        words.push(format!(
            "{measure} {}{}%",
            if percent > 0.0 { "+" } else { "" },
            rounded(percent, 2)
        ));
    }
    words.join(", ")
}

fn points_of(shape: &Shape<'_>) -> Vec<Point> {
    let mut all = Vec::new();
    shape.for_each_run(&mut |_, points| all.extend(points));
    all
}

/// Names a change that leaves the outline's size as it was.
fn same_size(from: &[Point], to: &[Point], crs: Option<&Crs>) -> Option<String> {
    let pairs = || from.iter().zip(to);
    let changed = |part: fn(&Point) -> Option<f64>| {
        pairs().any(|(a, b)| part(a).map(f64::to_bits) != part(b).map(f64::to_bits))
    };
    let (dx, dy) = pairs().next().map(|(a, b)| (b.x - a.x, b.y - a.y))?;
    // Adding one offset to different numbers rounds differently.
    let shifted = |a: f64, b: f64, by: f64| (b - a - by).abs() <= 1e-6 * dx.hypot(dy);
    if !pairs().all(|(a, b)| shifted(a.x, b.x, dx) && shifted(a.y, b.y, dy)) {
        return from.iter().eq(to.iter().rev()).then(|| "reversed".into());
    }
    let words = [
        (dx != 0.0 || dy != 0.0).then(|| format!("moved {}", distance(dx.hypot(dy), crs))),
        changed(|point| point.z).then(|| "Z changed".into()),
        changed(|point| point.m).then(|| "M changed".into()),
    ];
    let words: Vec<String> = words.into_iter().flatten().collect();
    Some(if words.is_empty() {
        "same vertices, arranged differently".into()
    } else {
        words.join(", ")
    })
}

fn distance(length: f64, crs: Option<&Crs>) -> String {
    let number = rounded(length, 3);
    match crs.and_then(Crs::unit_symbol) {
        Some(degrees) if degrees == "°" => number + &degrees,
        Some(unit) => format!("{number} {unit}"),
        None if number == "1" => "1 unit".into(),
        None => format!("{number} units"),
    }
}

/// The number with its whole part, and decimals up to this many significant digits.
fn rounded(number: f64, digits: i32) -> String {
    let decimals = (f64::from(digits - 1) - number.abs().log10().floor()).clamp(0.0, 20.0) as usize;
    let text = format!("{number:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
}

/// Planar measures, with arcs taken as short segments.
#[derive(Default)]
struct Size {
    area: f64,
    length: f64,
}

impl Size {
    fn of(wkb: &[u8]) -> Self {
        let (mut size, mut flat) = (Self::default(), Vec::new());
        if let Ok(shape) =
            flatten(wkb, Measures::Drop, &mut flat).and_then(|()| Shape::parse(&flat))
        {
            size.add(&shape);
        }
        size
    }

    fn add(&mut self, shape: &Shape<'_>) {
        match shape.body() {
            Body::Points(line) => {
                self.length += segments(&line)
                    .map(|([x0, y0], [x1, y1])| (x1 - x0).hypot(y1 - y0))
                    .sum::<f64>();
            }
            Body::Rings(rings) => {
                for (index, ring) in rings.enumerate() {
                    let [_, base] = ring.xy().next().unwrap_or_default();
                    let strips = segments(&ring)
                        .map(|([x0, y0], [x1, y1])| (x1 - x0) * (y0.midpoint(y1) - base));
                    self.area += strips.sum::<f64>().abs() * if index == 0 { 1.0 } else { -1.0 };
                }
            }
            Body::Members(members) => members.for_each(|member| self.add(&member)),
        }
    }
}

fn segments(points: &Points<'_>) -> impl Iterator<Item = ([f64; 2], [f64; 2])> {
    points.xy().zip(points.xy().skip(1))
}
