//! Geometry as WKB: every ISO type, with Z, M, empties and arcs.

use arrow::array::{ArrayRef, BinaryArray};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::convert::Misfit;

/// A rectangle, edges included. Also: FromStr for `X0,Y0,X1,Y1`, Display, union, intersects.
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
    /// The smallest `[x0, y0, x1, y1]` of 32-bit floats that contains it.
    pub fn outward_f32(&self) -> [f32; 4] { todo!() }
}

/// Checks every value and gives it its one stored spelling: little-endian ISO WKB (EWKB is read
/// too) with one NaN. An array that is already so is returned without a copy.
pub fn normalize(array: &BinaryArray) -> Result<ArrayRef, Misfit> { todo!() }

/// The bounds of normalized WKB, arcs included; `None` when it is empty.
pub fn extent(wkb: &[u8]) -> Result<Option<Extent>> { todo!() }

/// Whether the shape itself, not just its bounds, touches `window`.
pub fn intersects(wkb: &[u8], window: &Extent) -> Result<bool> { todo!() }

/// The indices of `[x0, y0, x1, y1]` boxes, ordered along a Hilbert curve through their centres.
pub fn hilbert_order(boxes: &[[f32; 4]]) -> Vec<u32> { todo!() }

/// Appends normalized WKB as WKT that reads back to the same bytes.
pub fn write_wkt(wkb: &[u8], out: &mut String) -> Result<()> { todo!() }

/// Appends WKT as normalized WKB.
pub fn parse_wkt(text: &str, out: &mut Vec<u8>) -> Result<()> { todo!() }

/// A few words for a shape, such as `Polygon, 12 vertices`.
pub fn describe(wkb: &[u8]) -> String { todo!() }

/// A few words for how a shape changed, such as `moved 2.5` or `reshaped, 5 → 7 vertices, area +12%`.
pub fn describe_change(old: &[u8], new: &[u8]) -> String { todo!() }
