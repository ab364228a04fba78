//! The `bbox` parameter, and rectangles from one coordinate system in another.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use geostrata_core::{Condition, Filter, TableView};
use geostrata_formats::reproject::Projection;
use geostrata_model::convert::quote;
use geostrata_model::geometry::{Shape, intersects};
use geostrata_model::{Error, Extent, Result};

use super::system::{System, Ways};

/// How many pieces each side of a rectangle is reprojected in.
const PIECES: u32 = 8;
/// A part of a coordinate's size that allows for the way back not being the exact inverse.
const SLACK: f64 = 1e-7;

/// A rectangle that contains all that `extent` becomes; none if part of it has no place there.
pub(super) fn envelope(extent: Extent, projection: &Projection) -> Option<Extent> {
    let Extent { x0, y0, x1, y1 } = extent;
    let corners = [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)];
    let mut last = projection.point(corners[0])?;
    let (mut bounds, mut bend) = (Extent { x0: last.0, y0: last.1, x1: last.0, y1: last.1 }, 0f64);
    for (from, to) in corners.iter().zip(&corners[1..]) {
        let at = |halves: u32| {
            let part = f64::from(halves) / f64::from(2 * PIECES);
            projection.point((from.0 + (to.0 - from.0) * part, from.1 + (to.1 - from.1) * part))
        };
        for piece in 0..PIECES {
            let (middle, end) = (at(2 * piece + 1)?, at(2 * piece + 2)?);
            let off = (middle.0 - last.0.midpoint(end.0), middle.1 - last.1.midpoint(end.1));
            bend = bend.max(off.0.hypot(off.1));
            bounds = bounds.union(&Extent { x0: end.0, y0: end.1, x1: end.0, y1: end.1 });
            last = end;
        }
    }
    // A side that crosses a cut of the map, or goes around a pole, shows as a vast bend.
    Some(bounds.widened(2.0 * bend + SLACK * bounds.x0.abs().max(bounds.y0.abs())))
}

/// The test that a shape touches a box, as that shape is served in the box's system.
pub(super) struct Bbox {
    column: [String; 1],
    /// Two if it crosses the antimeridian.
    parts: Vec<Extent>,
    heights: Option<[f64; 2]>,
    ways: Option<Arc<Ways>>,
}

impl Bbox {
    pub fn parse(text: &str, system: &System) -> Result<Self> {
        let wrong = || {
            Error::invalid(format!("{} is not a bbox", quote(text))).with_hint(
                "give the lower corner and then the upper, such as 4.8,52.3,4.9,52.4 in CRS84",
            )
        };
        let number = |text: &str| text.trim().parse().ok().filter(|it: &f64| it.is_finite());
        let numbers: Vec<f64> =
            text.split(',').map(number).collect::<Option<_>>().ok_or_else(wrong)?;
        let (corners, heights) = match numbers[..] {
            [a, b, c, d] => ([(a, b), (c, d)], None),
            [a, b, low, c, d, high] if low <= high => ([(a, b), (c, d)], Some([low, high])),
            _ => return Err(wrong()),
        };
        let [(x0, y0), (x1, y1)] = corners.map(|corner| system.ordered(corner));
        let whole = Extent { x0, y0, x1, y1 };
        let parts = match () {
            () if y0 > y1 => return Err(wrong()),
            () if x0 <= x1 => vec![whole],
            () if system.is_degrees && x0 <= 180.0 && x1 >= -180.0 => {
                vec![Extent { x1: 180.0, ..whole }, Extent { x0: -180.0, ..whole }]
            }
            () => return Err(wrong()),
        };
        Ok(Self { column: Default::default(), parts, heights, ways: system.ways.clone() })
    }

    /// Keeps the rows that touch it or have no shape. `bounds` gives those of the stored shapes.
    pub fn apply(
        mut self,
        view: TableView,
        filter: &mut Filter,
        bounds: impl FnOnce() -> Result<Option<Extent>>,
    ) -> Result<TableView> {
        let Some(column) = view.table().geometry() else { return Ok(view) };
        self.column = [column.name.clone()];
        let whole = self.parts.iter().fold(self.parts[0], |whole, part| whole.union(part));
        let stored = match &self.ways {
            None => Some(whole),
            Some(ways) => match envelope(whole, &ways.back) {
                None => bounds()?.and_then(|bounds| within_reach(whole, bounds, ways)),
                found => found,
            },
        };
        // A filter's own extent lets no shapeless row pass, so it is the stricter of the two.
        let is_indexed = filter.extent.is_none();
        if is_indexed {
            (filter.extent, filter.or_shapeless) = (stored, true);
        }
        let is_exact = self.ways.is_none() && self.parts.len() == 1 && self.heights.is_none();
        Ok(if is_indexed && is_exact { view } else { view.only(Arc::new(self)) })
    }

    fn passes(&self, wkb: &[u8], room: &mut Vec<u8>) -> Result<bool> {
        let (mut first, mut low, mut high) = (None, f64::INFINITY, f64::NEG_INFINITY);
        Shape::parse(wkb)?.for_each_run(&mut |_, points| {
            first = first.or(points.xy().next());
            if self.heights.is_some() {
                points.filter_map(|it| it.z).for_each(|z| (low, high) = (low.min(z), high.max(z)));
            }
        });
        if self.heights.is_some_and(|[from, to]| low <= high && (high < from || to < low)) {
            return Ok(false);
        }
        let mut served = wkb;
        if let Some(ways) = &self.ways {
            // Most shapes lie wholly inside, and one point is enough to pass those.
            if let Some((x, y)) = first.and_then(|[x, y]| ways.there.point((x, y)))
                && self.parts.iter().any(|it| it.contains(&Extent { x0: x, y0: y, x1: x, y1: y }))
            {
                return Ok(true);
            }
            room.clear();
            if ways.there.apply(wkb, room).is_err() {
                return Ok(false);
            }
            served = room;
        }
        self.parts.iter().try_fold(false, |found, part| Ok(found || intersects(served, part)?))
    }
}

/// Like [`envelope`], for a box that goes beyond the stored system's domain, as one of the whole
/// world does. Only its part within the shapes' bounds matters.
fn within_reach(wanted: Extent, bounds: Extent, ways: &Ways) -> Option<Extent> {
    let reach = envelope(bounds, &ways.there)?;
    let (x0, x1) = (wanted.x0.max(reach.x0), wanted.x1.min(reach.x1));
    let (y0, y1) = (wanted.y0.max(reach.y0), wanted.y1.min(reach.y1));
    // Where they do not meet, any small rectangle serves, since each row found is tested.
    let corner = Extent { x1: bounds.x0, y1: bounds.y0, ..bounds };
    if x0 > x1 || y0 > y1 { Some(corner) } else { envelope(Extent { x0, y0, x1, y1 }, &ways.back) }
}

impl Condition for Bbox {
    fn columns(&self) -> &[String] {
        &self.column
    }

    fn test(&self, cells: &[ArrayRef], _: usize) -> Result<BooleanBuffer> {
        let mut room = Vec::new();
        let shapes = cells[0].as_binary::<i32>().iter();
        shapes.map(|wkb| wkb.map_or(Ok(true), |wkb| self.passes(wkb, &mut room))).collect()
    }
}
