//! One tile's view of a table: which of its coordinates the tile covers, and where they fall on it.

use geostrata_model::{Error, Extent, Result};

use crate::MapSpace;
use crate::map_space::{bounds, from_square, grid, to_square};

/// The units to a tile's side.
pub(super) const SIDE: f64 = 4096.0;
/// How far shapes are drawn past the edge, so that outlines and symbols are not cut off.
pub(super) const MARGIN: f64 = 128.0;
/// The deepest zoom level.
pub const MAX_ZOOM: u8 = 24;
/// The cells to a side of the lattice.
const STEPS: usize = 32;
/// From this zoom level on, a cell of the lattice is so small that it is flat to within a unit.
const FLAT_ZOOM: u8 = 8;

/// A tile of Web Mercator, counted from the north-west.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileId {
    z: u8,
    x: u32,
    y: u32,
}

impl TileId {
    /// Fails if there is no such tile.
    pub fn new(z: u8, x: u32, y: u32) -> Result<Self> {
        if z > MAX_ZOOM || x.max(y) >> z > 0 {
            return Err(Error::not_found(format!("there is no tile {z}/{x}/{y}"))
                .with_hint(format!("z goes up to {MAX_ZOOM}, and x and y are below 2 to the z")));
        }
        Ok(Self { z, x, y })
    }

    fn units(self, degrees: [f64; 2]) -> [f64; 2] {
        let ([x, y], tiles) = (to_square(degrees), f64::from(self.z).exp2());
        [(x * tiles - f64::from(self.x)) * SIDE, (y * tiles - f64::from(self.y)) * SIDE]
    }

    fn degrees(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let tiles = f64::from(self.z).exp2();
        from_square([
            (x / SIDE + f64::from(self.x)) / tiles,
            (y / SIDE + f64::from(self.y)) / tiles,
        ])
    }
}

const DRAWN: Extent = Extent { x0: -MARGIN, y0: -MARGIN, x1: SIDE + MARGIN, y1: SIDE + MARGIN };

/// Projects a lattice of points exactly and interpolates between them, which is a hundred times
/// as quick as projecting each.
pub(super) struct Frame {
    tile: TileId,
    space: MapSpace,
    /// The table's coordinates that the lattice covers. They include all that is on the tile.
    pub window: Extent,
    /// Cells to a unit of the table's coordinates.
    scale: [f64; 2],
    /// NaN where the projection has no answer.
    lattice: Vec<[f64; 2]>,
}

impl Frame {
    /// None if nothing within `reach` can be on the tile.
    pub fn new(tile: TileId, space: &MapSpace, reach: &Extent) -> Option<Self> {
        let corners = grid(&DRAWN, 4).map(|units| space.native(tile.degrees(units)));
        let corners = (tile.z >= FLAT_ZOOM).then(|| corners.collect::<Option<Vec<_>>>()).flatten();
        // A large tile may reach beyond where the table's system is defined.
        let window = match corners {
            Some(corners) => bounds(corners).filter(|window| window.intersects(reach))?,
            None => Self::over(tile, space, reach).cells_on_tile()?,
        };
        Some(Self::over(tile, space, &window))
    }

    fn over(tile: TileId, space: &MapSpace, window: &Extent) -> Self {
        let place = |point| space.degrees(point).map_or([f64::NAN; 2], |place| tile.units(place));
        let scale = [window.x1 - window.x0, window.y1 - window.y0].map(|side| STEPS as f64 / side);
        let lattice = grid(window, STEPS).map(place).collect();
        Self { tile, space: space.clone(), window: *window, scale, lattice }
    }

    fn cell<T: Copy>(nodes: &[T], i: usize, j: usize) -> [T; 4] {
        let first = j * (STEPS + 1) + i;
        [first, first + 1, first + STEPS + 1, first + STEPS + 2].map(|at| nodes[at])
    }

    fn cells_on_tile(&self) -> Option<Extent> {
        let native: Vec<[f64; 2]> = grid(&self.window, STEPS).collect();
        let may_show = |&(i, j): &(usize, usize)| {
            let corners = Self::cell(&self.lattice, i, j);
            let Some(cell) = bounds(corners) else { return false };
            // Its sides are curves, which may bulge past the corners.
            let around = cell.widened((cell.x1 - cell.x0).max(cell.y1 - cell.y0) / 4.0);
            corners.iter().any(|[x, _]| x.is_nan()) || around.intersects(&DRAWN)
        };
        let cells = (0..STEPS).flat_map(|j| (0..STEPS).map(move |i| (i, j)));
        bounds(cells.filter(may_show).flat_map(|(i, j)| Self::cell(&native, i, j)))
    }

    /// Where a point falls, to within a few pixels.
    #[inline]
    pub fn near(&self, point: [f64; 2]) -> Option<[f64; 2]> {
        let u = (point[0] - self.window.x0) * self.scale[0];
        let v = (point[1] - self.window.y0) * self.scale[1];
        let inside = |cells: f64| (0.0..STEPS as f64).contains(&cells);
        if !(inside(u) && inside(v)) {
            return self.exact(point);
        }
        let (i, j) = (u as usize, v as usize);
        let ([a, b, c, d], s, t) = (Self::cell(&self.lattice, i, j), u - i as f64, v - j as f64);
        let place =
            [0, 1].map(|k| (a[k] + (b[k] - a[k]) * s) * (1.0 - t) + (c[k] + (d[k] - c[k]) * s) * t);
        // A cell that is wider than a tile has been torn by the edge of the map.
        let whole = (a[0] - d[0]).abs().max((b[0] - c[0]).abs()) < SIDE / 2.0;
        if whole && !place[0].is_nan() { Some(place) } else { self.exact(point) }
    }

    /// Where a point falls, to within a unit.
    #[inline]
    pub fn place(&self, point: [f64; 2]) -> Option<[f64; 2]> {
        if self.tile.z >= FLAT_ZOOM { self.near(point) } else { self.exact(point) }
    }

    fn exact(&self, point: [f64; 2]) -> Option<[f64; 2]> {
        self.space.degrees(point).map(|place| self.tile.units(place))
    }
}
