//! The coordinate systems that a collection is offered in, and moving shapes to and from them.

use std::collections::HashMap;
use std::sync::Arc;

use geostrata_formats::Loss;
use geostrata_formats::reproject::{Projection, Tolerance, move_points};
use geostrata_model::convert::quote;
use geostrata_model::geometry::Shape;
use geostrata_model::{Crs, Error, Result};
use serde_json::Value as Json;

pub(super) const CRS84: &str = "http://www.opengis.net/def/crs/OGC/1.3/CRS84";
const CRS84_HEIGHT: &str = "http://www.opengis.net/def/crs/OGC/0/CRS84h";
/// OGC's name for plane coordinates that have no known place on Earth.
const LOCAL: &str = "http://www.opengis.net/def/crs/OGC/0/Engineering2D";
const WEB_MERCATOR: i32 = 3857;
const WGS84: i32 = 4326;

/// From the stored coordinates to a system's, and back. Both work on x then y.
pub(super) struct Ways {
    pub there: Projection,
    pub back: Projection,
    /// Like `back`, but it refuses a point that no datum shift covers.
    storing: Projection,
}

/// A system that features can be asked for in.
#[derive(Clone)]
pub(super) struct System {
    pub uri: String,
    /// Whether its authority puts north before east.
    pub is_north_first: bool,
    pub is_degrees: bool,
    /// None if it has the coordinates that are stored.
    pub ways: Option<Arc<Ways>>,
}

/// The systems of a collection, the default first.
pub(super) struct Systems(pub Vec<System>);

impl Systems {
    /// What can be offered of shapes that are stored in `stored`.
    pub fn of(stored: Option<&Crs>) -> Self {
        let local = || System::unmoved(LOCAL.to_owned(), &Json::Null);
        let Some(stored) = stored else { return Self(vec![local()]) };
        let own = stored.epsg().and_then(|code| System::registered(code, stored));
        let own = own.filter(|own| own.ways.is_none());
        let Some(wgs84) = System::registered(WGS84, stored) else {
            return Self(vec![own.unwrap_or_else(local)]);
        };
        let crs84 = System { uri: CRS84.to_owned(), is_north_first: false, ..wgs84.clone() };
        let mut systems = vec![crs84];
        for system in [own, Some(wgs84), System::registered(WEB_MERCATOR, stored)] {
            let is_new = |new: &System| systems.iter().all(|listed| listed.uri != new.uri);
            if let Some(system) = system.filter(is_new) {
                systems.push(system);
            }
        }
        Self(systems)
    }

    /// The one that needs no reprojection. A system without a public code has no URI.
    pub fn storage(&self) -> Option<&System> {
        self.0.iter().find(|system| system.ways.is_none())
    }

    /// The one that a parameter or header names, with or without brackets, or else the default.
    pub fn find(&self, name: Option<&str>) -> Result<&System> {
        let name = name.unwrap_or_default().trim_matches(['<', '>', '[', ']', ' ']);
        if name.is_empty() {
            return Ok(&self.0[0]);
        }
        let by_uri = |uri: &str| self.0.iter().find(|system| system.uri == uri);
        let by_code = || match Crs::parse(name).ok()?.code()? {
            ("OGC", "CRS84") => by_uri(CRS84),
            ("EPSG", code) => by_uri(&epsg_uri(code)),
            _ => None,
        };
        // Z is served as it is stored, so the system with heights is the same one.
        by_uri(if name == CRS84_HEIGHT { CRS84 } else { name }).or_else(by_code).ok_or_else(|| {
            let offered: Vec<&str> = self.0.iter().map(|system| system.uri.as_str()).collect();
            Error::invalid(format!("the collection is not offered in {}", quote(name)))
                .with_hint(format!("use one of {}", offered.join(", ")))
        })
    }
}

fn epsg_uri(code: impl std::fmt::Display) -> String {
    format!("http://www.opengis.net/def/crs/EPSG/0/{code}")
}

impl System {
    fn unmoved(uri: String, projjson: &Json) -> Self {
        let horizontal = projjson["components"].get(0).unwrap_or(projjson);
        let [first, second] = [0, 1].map(|axis| &horizontal["coordinate_system"]["axis"][axis]);
        // Around a pole both axes run the same way, and only their names tell them apart.
        let is_north_first = if first["direction"] == second["direction"] {
            let name = first["name"].as_str().unwrap_or_default();
            name.eq_ignore_ascii_case("northing") || first["abbreviation"] == "N"
        } else {
            first["direction"] == "north" && second["direction"] == "east"
        };
        let is_degrees = horizontal["type"] == "GeographicCRS" && first["unit"] == "degree";
        Self { uri, is_north_first, is_degrees, ways: None }
    }

    /// The system with an EPSG code, if there is a way to it from `stored` and back.
    fn registered(code: i32, stored: &Crs) -> Option<Self> {
        let crs = Crs::parse(&format!("EPSG:{code}")).ok()?;
        let mut system = Self::unmoved(epsg_uri(code), &crs.projjson()?);
        if !crs.is_equivalent(stored) {
            let there = Projection::new(stored, &crs, Loss::Accept).ok()?;
            let back = Projection::new(&crs, stored, Loss::Accept).ok()?;
            let storing =
                Projection::within(&crs, stored, Tolerance::Published, Loss::Accept).ok()?;
            system.ways = Some(Arc::new(Ways { there, back, storing }));
        }
        Some(system)
    }

    /// Turns x and y into the order of this system's axes, or back.
    pub fn ordered(&self, (x, y): (f64, f64)) -> (f64, f64) {
        if self.is_north_first { (y, x) } else { (x, y) }
    }

    /// A stored shape in this system. `room` holds it if it has to be moved.
    pub fn serve<'a>(&self, mut wkb: &'a [u8], room: &'a mut [Vec<u8>; 2]) -> Result<&'a [u8]> {
        let [moved, swapped] = room;
        if let Some(ways) = &self.ways {
            moved.clear();
            ways.there.apply(wkb, moved)?;
            wkb = moved;
        }
        if self.is_north_first {
            swapped.clear();
            move_points(&Shape::parse(wkb)?, &|point| Ok(self.ordered(point)), swapped)?;
            wkb = swapped;
        }
        Ok(wkb)
    }

    /// A shape from this system as it is to be stored. A point that is served for a point of
    /// `before` becomes that very point, so that it still meets its neighbours to the last digit.
    pub fn store(&self, wkb: &[u8], before: Option<&[u8]>, loss: Loss) -> Result<Vec<u8>> {
        let bits = |(x, y): (f64, f64)| (x.to_bits(), y.to_bits());
        let mut known = HashMap::new();
        if let Some((ways, before)) = self.ways.as_ref().zip(before) {
            Shape::parse(before)?.for_each_run(&mut |_, points| {
                let served = |[x, y]: [f64; 2]| Some((bits(ways.there.point((x, y))?), (x, y)));
                known.extend(points.xy().filter_map(served));
            });
        }
        let step = |given: (f64, f64)| {
            let point = self.ordered(given);
            let is_on_earth = !self.is_degrees || point.0.abs() <= 360.0 && point.1.abs() <= 90.0;
            let stored = match (&self.ways, known.get(&bits(point))) {
                (_, Some(&stored)) => Some(stored),
                _ if !is_on_earth => None,
                (Some(ways), None) if loss == Loss::Accept => ways.back.point(point),
                (Some(ways), None) => ways.storing.try_point(point).map_err(|error| {
                    error.with_hint(
                        "check the order of the axes, or send the table's own coordinates",
                    )
                })?,
                (None, None) => Some(point),
            };
            stored.ok_or_else(|| {
                let (first, second) = given;
                let message = format!("[{first}, {second}] in {} is out of range", self.uri);
                Error::invalid(message).with_hint(
                    "name the coordinates' system in Content-Crs, and follow its order of axes",
                )
            })
        };
        let mut stored = Vec::with_capacity(wkb.len());
        move_points(&Shape::parse(wkb)?, &step, &mut stored)?;
        Ok(stored)
    }
}
