//! Rectangles, and the bounds of shapes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::arc::{Edge, for_each_edge};
use super::{Kind, Points, Shape};
use crate::{Crs, Error, Result};

/// A rectangle, edges included. As text it is `X0,Y0,X1,Y1`.
///
/// In a window that rows are chosen by, `x0` may be greater than `x1`. Such a window crosses the
/// antimeridian, and stands for the rectangles that [`sides`](Self::sides) gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    /// The western edge.
    pub x0: f64,
    /// The southern edge.
    pub y0: f64,
    /// The eastern edge.
    pub x1: f64,
    /// The northern edge.
    pub y1: f64,
}

impl Extent {
    /// Inside out, so that it grows to exactly the first point added.
    const NOTHING: Self =
        Self { x0: f64::INFINITY, y0: f64::INFINITY, x1: f64::NEG_INFINITY, y1: f64::NEG_INFINITY };

    /// The smallest `[x0, y0, x1, y1]` of 32-bit floats that contains it.
    #[inline]
    pub fn outward_f32(&self) -> [f32; 4] {
        // Which way a cast rounds is a coin toss, so the step is taken without a branch.
        let up = |exact: f64| {
            let near = exact as f32;
            let away_from_zero = (near.to_bits() as i32 >> 31) | 1;
            f32::from_bits(
                near.to_bits()
                    .wrapping_add_signed(away_from_zero * i32::from(f64::from(near) < exact)),
            )
        };
        [-up(-self.x0), -up(-self.y0), up(self.x1), up(self.y1)]
    }

    /// The extent itself, or if it crosses the antimeridian, its part on each side.
    #[inline]
    pub fn sides(self) -> impl Iterator<Item = Self> {
        let crosses = self.x0 > self.x1;
        let first = if crosses { Self { x1: 180.0, ..self } } else { self };
        std::iter::once(first).chain(crosses.then_some(Self { x0: -180.0, ..self }))
    }

    /// Fails if it crosses the antimeridian and the coordinates are not longitude and latitude.
    pub fn require_fits(&self, crs: Option<&Crs>) -> Result<()> {
        if self.x0 > self.x1 && !crs.is_some_and(Crs::is_geographic) {
            let message = format!("X0 ({}) is greater than X1 ({})", self.x0, self.x1);
            return Err(Error::invalid(message)
                .with_hint("give west before east; only longitudes can cross the antimeridian"));
        }
        Ok(())
    }

    /// The extent with a margin on every side.
    #[inline]
    pub fn widened(&self, by: f64) -> Self {
        Self { x0: self.x0 - by, y0: self.y0 - by, x1: self.x1 + by, y1: self.y1 + by }
    }

    /// The smallest rectangle that contains both.
    #[inline]
    pub fn union(&self, other: &Self) -> Self {
        let mut both = *self;
        both.add([other.x0, other.y0]);
        both.add([other.x1, other.y1]);
        both
    }

    /// Whether they have a point in common.
    #[inline]
    pub fn intersects(&self, other: &Self) -> bool {
        self.x0 <= other.x1 && other.x0 <= self.x1 && self.y0 <= other.y1 && other.y0 <= self.y1
    }

    /// Whether all of `other` lies within it.
    #[inline]
    pub fn contains(&self, other: &Self) -> bool {
        self.x0 <= other.x0 && other.x1 <= self.x1 && self.y0 <= other.y0 && other.y1 <= self.y1
    }

    /// Unlike `f64::min`, each of these is one instruction. They too pass over NaN.
    #[inline]
    fn add(&mut self, [x, y]: [f64; 2]) {
        self.x0 = if x < self.x0 { x } else { self.x0 };
        self.y0 = if y < self.y0 { y } else { self.y0 };
        self.x1 = if x > self.x1 { x } else { self.x1 };
        self.y1 = if y > self.y1 { y } else { self.y1 };
    }

    #[cold]
    fn add_bulges(&mut self, points: Points<'_>) {
        for_each_edge(Kind::CircularString, points, |edge| {
            if let Edge::Arc(arc) = edge {
                arc.turning_points().for_each(|point| self.add(point));
            }
        });
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{},{}", self.x0, self.y0, self.x1, self.y1)
    }
}

impl FromStr for Extent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = |why: String| {
            Error::invalid(format!("{text:?} is not an extent: {why}"))
                .with_hint("give X0,Y0,X1,Y1: west, south, east, north")
        };
        let number = |part: &str| {
            let finite = part.trim().parse().ok().filter(|number: &f64| number.is_finite());
            finite.ok_or_else(|| wrong(format!("{:?} is not a finite number", part.trim())))
        };
        let numbers = text.split(',').map(number).collect::<Result<Vec<_>>>()?;
        match numbers[..] {
            [x0, _, x1, _] if x0 > x1 && (x0 > 180.0 || x1 < -180.0) => {
                Err(wrong(format!("X0 ({x0}) is greater than X1 ({x1})")))
            }
            [_, y0, _, y1] if y0 > y1 => Err(wrong(format!("Y0 ({y0}) is greater than Y1 ({y1})"))),
            [x0, y0, x1, y1] => Ok(Self { x0, y0, x1, y1 }),
            _ => Err(wrong(format!("it needs 4 numbers, not {}", numbers.len()))),
        }
    }
}

impl Shape<'_> {
    /// Its bounds, arcs included and NaN passed over; `None` when it is empty.
    #[inline]
    pub fn extent(&self) -> Option<Extent> {
        let mut bounds = Extent::NOTHING;
        self.for_each_run(&mut |kind, points| {
            bounds = points.xy().fold(bounds, |mut bounds, point| {
                bounds.add(point);
                bounds
            });
            if kind == Kind::CircularString {
                bounds.add_bulges(points);
            }
        });
        (bounds.x0 <= bounds.x1 && bounds.y0 <= bounds.y1).then_some(bounds)
    }
}

/// The bounds of normalized WKB, arcs included; `None` when it is empty.
pub fn extent(wkb: &[u8]) -> Result<Option<Extent>> {
    Ok(Shape::parse(wkb)?.extent())
}
