//! Where a table's shapes lie on a web map.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, TAU};
use std::sync::{Arc, LazyLock};

use geostrata_core::TableView;
use geostrata_formats::Loss;
use geostrata_formats::reproject::{Projection, move_points};
use geostrata_model::geometry::{Measures, Shape, flatten};
use geostrata_model::{Crs, Error, Extent, Result};
use quick_cache::sync::Cache;

/// The side of the square of Web Mercator, in metres.
const WORLD: f64 = 40_075_016.685_578_49;
const GLOBE: Extent = Extent { x0: -180.001, y0: -90.001, x1: 180.001, y1: 90.001 };

/// The way from a table's coordinates to longitude and latitude.
#[derive(Clone)]
pub struct MapSpace(Way);

#[derive(Clone)]
enum Way {
    /// They are longitude and latitude. The flag says whether that is known, or only looks so.
    Degrees(bool),
    /// There and back.
    Projected(Arc<[Projection; 2]>),
    /// Nobody knows, so they are laid flat around the map's middle, with this many to its side.
    Flat(f64),
}

/// A place on the square of Web Mercator, from 0 to 1 eastward and southward.
pub(crate) fn to_square([longitude, latitude]: [f64; 2]) -> [f64; 2] {
    let north = (FRAC_PI_4 + latitude.clamp(-89.0, 89.0).to_radians() / 2.0).tan().ln();
    [longitude / 360.0 + 0.5, 0.5 - north / TAU]
}

pub(crate) fn from_square([x, y]: [f64; 2]) -> [f64; 2] {
    [(x - 0.5) * 360.0, (2.0 * (PI - y * TAU).exp().atan() - FRAC_PI_2).to_degrees()]
}

fn known(crs: &Crs) -> Option<Way> {
    static WAYS: LazyLock<Cache<String, Option<Way>>> = LazyLock::new(|| Cache::new(256));
    let find = || {
        let degrees = Crs::crs84();
        if crs.is_equivalent(&degrees) {
            return Some(Way::Degrees(true));
        }
        let way = |from, to| Projection::new(from, to, Loss::Accept).ok();
        Some(Way::Projected(Arc::new([way(crs, &degrees)?, way(&degrees, crs)?])))
    };
    let name = serde_json::to_string(crs).ok()?;
    WAYS.get_or_insert_with(&name, || Ok::<_, ()>(find())).ok()?
}

impl MapSpace {
    /// The space of a table's first geometry column; none if it has no such column.
    pub fn of(view: &TableView) -> Result<Option<Self>> {
        let Some(column) = view.table().geometry() else { return Ok(None) };
        if let Some(way) = column.crs().and_then(known) {
            return Ok(Some(Self(way)));
        }
        let Some(reach) = view.reach()?.filter(|reach| !GLOBE.contains(reach)) else {
            return Ok(Some(Self(Way::Degrees(false))));
        };
        // As metres where they fit, so that the place of a shape rarely depends on the others.
        let furthest =
            [reach.x0, reach.y0, reach.x1, reach.y1].map(f64::abs).into_iter().fold(0.0, f64::max);
        Ok(Some(Self(Way::Flat(WORLD * (2.0 * furthest / WORLD).log2().ceil().max(0.0).exp2()))))
    }

    /// Whether the shapes are at their true place on the Earth, so that a base map fits them.
    pub fn is_located(&self) -> bool {
        matches!(self.0, Way::Degrees(true) | Way::Projected(_))
    }

    pub(crate) fn degrees(&self, [x, y]: [f64; 2]) -> Option<[f64; 2]> {
        let place = match &self.0 {
            Way::Degrees(_) => [x, y],
            Way::Projected(ways) => ways[0].point((x, y))?.into(),
            Way::Flat(side) => from_square([0.5 + x / side, 0.5 - y / side]),
        };
        place.iter().all(|number| number.is_finite()).then_some(place)
    }

    /// The table's coordinates of a longitude and latitude.
    pub(crate) fn native(&self, place: [f64; 2]) -> Option<[f64; 2]> {
        match &self.0 {
            Way::Degrees(_) => Some(place),
            Way::Projected(ways) => ways[1].point(place.into()).map(Into::into),
            Way::Flat(side) => {
                Some(to_square(place)).map(|[x, y]| [(x - 0.5) * side, (0.5 - y) * side])
            }
        }
    }

    /// A shape in longitude and latitude, with arcs as short straight segments.
    pub fn lon_lat(&self, wkb: &[u8]) -> Result<Vec<u8>> {
        let (mut flat, mut moved) = (Vec::new(), Vec::new());
        flatten(wkb, Measures::Drop, &mut flat)?;
        let place = |(x, y)| {
            let nowhere = || Error::invalid(format!("the point ({x} {y}) has no place on the map"));
            self.degrees([x, y]).map(Into::into).ok_or_else(nowhere)
        };
        move_points(&Shape::parse(&flat)?, &place, &mut moved).map(|()| moved)
    }

    /// The longitudes and latitudes that an extent of the table covers.
    pub fn lon_lat_bounds(&self, extent: &Extent) -> Option<Extent> {
        bounds(grid(extent, 16).filter_map(|point| self.degrees(point)))
    }

    /// An extent around the part of `reach` that lies within some longitudes and latitudes; none
    /// if no part does.
    pub fn part_of(&self, reach: &Extent, degrees: &Extent) -> Option<Extent> {
        // Far from the table, its projection may give nonsense.
        let covered = self.lon_lat_bounds(reach).filter(|covered| covered.intersects(degrees))?;
        let margin = (covered.x1 - covered.x0).max(covered.y1 - covered.y0) / 100.0 + 1e-6;
        let near = Extent {
            x0: degrees.x0.max(covered.x0 - margin),
            y0: degrees.y0.max(covered.y0 - margin),
            x1: degrees.x1.min(covered.x1 + margin),
            y1: degrees.y1.min(covered.y1 + margin),
        };
        bounds(grid(&near, 16).filter_map(|place| self.native(place)))
    }
}

/// The corners of `steps` by `steps` cells that cover an extent, row by row.
pub(crate) fn grid(extent: &Extent, steps: usize) -> impl Iterator<Item = [f64; 2]> + use<> {
    let Extent { x0, y0, x1, y1 } = *extent;
    let along =
        move |from: f64, to: f64, step: usize| from + (to - from) * step as f64 / steps as f64;
    (0..=steps).flat_map(move |j| (0..=steps).map(move |i| [along(x0, x1, i), along(y0, y1, j)]))
}

pub(crate) fn bounds(points: impl IntoIterator<Item = [f64; 2]>) -> Option<Extent> {
    let point = |[x, y]: [f64; 2]| Extent { x0: x, y0: y, x1: x, y1: y };
    points.into_iter().map(point).reduce(|all, one| all.union(&one))
}
