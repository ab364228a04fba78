//! A coordinate system, reduced to its datum and the way to longitude and latitude on that datum.

use geostrata_model::{Crs, Error, Result};
use proj_core::{CrsDef, Ellipsoid};
use serde_json::Value;

use super::conversion::Conversion;
use super::datum::{Datum, on_greenwich};
use super::projjson::{self, epsg_code};
use super::{Point, first_release};

/// How far a point may land from itself when it is projected there and back, in metres.
const ROUND_TRIP: f64 = 6.4;
const METRES_IN_A_DEGREE: f64 = 111_320.0;

/// What Z is measured from.
enum Heights {
    Ellipsoid,
    Vertical(Crs),
}

/// How x and y are made from east and north, which are in metres or degrees.
#[derive(Clone, Copy, PartialEq)]
struct Axes {
    /// Whether x runs north or south, as in Krovak's southing and westing.
    is_swapped: bool,
    /// The size of the unit of x and of y. It is negative for an axis that runs west or south.
    units: [f64; 2],
}

impl Axes {
    fn of(definition: &Value) -> Option<Self> {
        let axes = &definition["coordinate_system"]["axis"];
        let unit = projjson::unit(&axes[0]["unit"])?;
        let (is_swapped, signs) =
            match (axes[0]["direction"].as_str()?, axes[1]["direction"].as_str()?) {
                // At a pole, both axes run along meridians.
                ("east", "north") | ("north", "east" | "north") | ("south", "south") => {
                    (false, [1.0, 1.0])
                }
                ("west", "south") => (false, [-1.0, -1.0]),
                ("south", "west") => (true, [-1.0, -1.0]),
                _ => return None,
            };
        Some(Self { is_swapped, units: signs.map(|sign| sign * unit) })
    }

    fn read(self, (x, y): Point) -> Point {
        let (x, y) = (x * self.units[0], y * self.units[1]);
        if self.is_swapped { (y, x) } else { (x, y) }
    }

    fn write(self, (east, north): Point) -> Point {
        let (x, y) = if self.is_swapped { (north, east) } else { (east, north) };
        (x / self.units[0], y / self.units[1])
    }
}

/// The horizontal part of a geographic or projected system.
pub(super) struct System {
    pub datum: Datum,
    /// The prime meridian, in degrees east of Greenwich.
    meridian: f64,
    /// The map projection, unless the system is geographic.
    conversion: Option<Conversion>,
    axes: Axes,
    heights: Option<Heights>,
}

impl System {
    pub fn of(crs: &Crs) -> Result<Self> {
        let from_projjson = crs.projjson().map(|definition| Self::from_projjson(&definition));
        // `proj-wkt` knows the WKT 1 names of some projections that `Crs` does not.
        let system =
            from_projjson.unwrap_or_else(|| Self::from_parsed(&first_release::definition(crs)?));
        system.ok_or_else(|| unsupported(crs))
    }

    fn from_projjson(whole: &Value) -> Option<Self> {
        let components = &projjson::unbound(whole)["components"];
        let bound = components.get(0).unwrap_or(whole);
        let horizontal = projjson::unbound(bound);
        let geographic = horizontal.get("base_crs").unwrap_or(horizontal);
        let is_projected = horizontal["type"] == "ProjectedCRS";
        let is_geographic = horizontal["coordinate_system"]["subtype"] == "ellipsoidal"
            && horizontal.get("conversion").is_none();
        if !is_projected && !is_geographic || geographic.get("conversion").is_some() {
            return None;
        }
        let frame = geographic.get("datum").unwrap_or(&geographic["datum_ensemble"]);
        let ellipsoid = ellipsoid(&frame["ellipsoid"])?;
        let mut datum = Datum::identify([horizontal, geographic].map(epsg_code), frame, ellipsoid);
        // The register knows more about one of its own systems than a single shift can say.
        if epsg_code(horizontal).is_none() || datum.code.is_none() {
            datum.declare(bound)?;
        }
        let conversion = match is_projected {
            true => Some(Conversion::of(&horizontal["conversion"], ellipsoid)?),
            false => None,
        };
        let heights = match components.get(1) {
            Some(vertical) => Some(Heights::Vertical(Crs::parse(&vertical.to_string()).ok()?)),
            None => horizontal["coordinate_system"]["axis"].get(2).map(|_| Heights::Ellipsoid),
        };
        let meridian = match &frame["prime_meridian"]["longitude"] {
            Value::Null => 0.0,
            longitude => projjson::measure(longitude)?,
        };
        Some(Self { datum, meridian, conversion, axes: Axes::of(horizontal)?, heights })
    }

    fn from_parsed(definition: &CrsDef) -> Option<Self> {
        let CrsDef::Projected(projected) = definition else { return None };
        let datum = projected.datum();
        if datum.epsg() == 0 || datum.declares_shift() || on_greenwich(datum.epsg()) != datum.epsg()
        {
            return None;
        }
        Some(Self {
            datum: Datum::registered(datum.epsg(), datum.ellipsoid()),
            meridian: 0.0,
            conversion: Some(Conversion::from_method(projected.method(), datum.ellipsoid())?),
            axes: Axes { is_swapped: false, units: [projected.linear_unit_to_meter(); 2] },
            heights: None,
        })
    }

    /// Whether Z means the same in both, or one of them does not say what it means.
    pub fn has_heights_of(&self, other: &Self) -> bool {
        match (&self.heights, &other.heights) {
            (Some(Heights::Ellipsoid), Some(Heights::Ellipsoid)) => self.datum.is(&other.datum),
            (Some(Heights::Vertical(a)), Some(Heights::Vertical(b))) => a.is_equivalent(b),
            (a, b) => a.is_none() || b.is_none(),
        }
    }

    /// Whether a longitude and latitude have the same x and y in both.
    pub fn has_coordinates_of(&self, other: &Self) -> bool {
        self.meridian == other.meridian
            && self.axes == other.axes
            && self.conversion == other.conversion
    }

    /// The longitude from Greenwich and the latitude of a point, in degrees.
    ///
    /// Outside its domain a projection may give a number all the same, but not one that leads
    /// back. So this and [`Self::project`] go there and back, and give nothing for such a point.
    pub fn locate(&self, point: Point) -> Option<Point> {
        let (east, north) = self.axes.read(point);
        let Some(conversion) = &self.conversion else {
            let is_on_earth = east.abs() <= 360.0 && north.abs() <= 90.0;
            return is_on_earth.then_some((wrap(east + self.meridian), north));
        };
        let place = conversion.inverse((east, north))?;
        let (x, y) = conversion.forward(place)?;
        // The two edges of a map of the world are one meridian.
        let miss = (x - east).abs().min((x + east).abs()).max((y - north).abs());
        (miss < ROUND_TRIP).then_some((wrap(place.0 + self.meridian), place.1))
    }

    /// The x and y of a longitude from Greenwich and a latitude.
    pub fn project(&self, (longitude, latitude): Point) -> Option<Point> {
        let place = (wrap(longitude - self.meridian), latitude);
        let Some(conversion) = &self.conversion else { return Some(self.axes.write(place)) };
        let projected = conversion.forward(place)?;
        let back = conversion.inverse(projected)?;
        (distance(place, back) < ROUND_TRIP).then(|| self.axes.write(projected))
    }
}

pub(super) fn unsupported(crs: &Crs) -> Error {
    Error::invalid(format!("Geostrata cannot reproject from or to {crs}"))
        .with_hint("reproject a file with `ogr2ogr -t_srs` instead")
}

/// About how many metres lie between two places that are near each other.
pub(super) fn distance(a: Point, b: Point) -> f64 {
    let east = wrap(b.0 - a.0) * a.1.to_radians().cos();
    east.hypot(b.1 - a.1) * METRES_IN_A_DEGREE
}

/// A longitude between -180 and 180. One that is there already, but for rounding, keeps its side.
pub(super) fn wrap(longitude: f64) -> f64 {
    match longitude.abs() <= 180.0 + 1e-9 {
        true => longitude.clamp(-180.0, 180.0),
        false => (longitude + 180.0).rem_euclid(360.0) - 180.0,
    }
}

fn ellipsoid(ellipsoid: &Value) -> Option<Ellipsoid> {
    let size = |key: &str| projjson::measure(&ellipsoid[key]);
    let Some(major) = size("semi_major_axis") else {
        return Ellipsoid::sphere(size("radius")?).ok();
    };
    let flattening = match size("inverse_flattening") {
        Some(0.0) => 0.0,
        Some(inverse) => 1.0 / inverse,
        None => 1.0 - size("semi_minor_axis")? / major,
    };
    Ellipsoid::from_a_f(major, flattening).ok()
}
