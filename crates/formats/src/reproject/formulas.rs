//! The projections that `proj-core` lacks. Only the forward formulas are written out, and Newton's
//! method inverts them.

use proj_core::Ellipsoid;
use serde_json::Value;

use super::Point;
use super::projjson::{epsg_code, parameter};

/// The series that define the New Zealand Map Grid, lowest power first. The first gives isometric
/// latitude, and the second is complex.
const NZMG_LATITUDE: [f64; 10] = [
    0.6399175073,
    -0.1358797613,
    0.063294409,
    -0.02526853,
    0.0117879,
    -0.0055161,
    0.0026906,
    -0.001333,
    0.00067,
    -0.00034,
];
const NZMG_PLANE: [(f64, f64); 6] = [
    (0.7557853228, 0.0),
    (0.249204646, 0.003371507),
    (-0.001541739, 0.04105856),
    (-0.10162907, 0.01727609),
    (-0.26623489, -0.36249218),
    (-0.6870983, -1.1651967),
];

#[derive(PartialEq)]
enum Method {
    NewZealandMapGrid,
    /// Lambert's, with its scale along the equator.
    CylindricalEqualArea {
        scale: f64,
        eccentricity: f64,
    },
}

#[derive(PartialEq)]
pub(super) struct Formula {
    method: Method,
    semi_major_axis: f64,
    /// The longitude and latitude of the natural origin.
    origin: Point,
    /// The false easting and northing.
    offset: Point,
}

impl Formula {
    pub fn of(conversion: &Value, ellipsoid: Ellipsoid) -> Option<Self> {
        let value = |code| parameter(conversion, &[code]).unwrap_or(0.0);
        let eccentricity = ellipsoid.e();
        let method = match epsg_code(&conversion["method"])? {
            9811 => Method::NewZealandMapGrid,
            // The first is the spherical form.
            code @ (9834 | 9835) if code == 9835 || eccentricity == 0.0 => {
                let (sin, cos) = value(8823).to_radians().sin_cos();
                let scale = cos / (1.0 - (eccentricity * sin).powi(2)).sqrt();
                Method::CylindricalEqualArea { scale, eccentricity }
            }
            _ => return None,
        };
        Some(Self {
            method,
            semi_major_axis: ellipsoid.semi_major_axis(),
            origin: (value(8802), value(8801)),
            offset: (value(8806), value(8807)),
        })
    }

    pub fn forward(&self, (longitude, latitude): Point) -> Point {
        let turn = longitude - self.origin.0;
        let turn = if turn.abs() > 180.0 { turn - 360_f64.copysign(turn) } else { turn };
        let (x, y) = self.scaled(turn, latitude);
        (self.offset.0 + x, self.offset.1 + y)
    }

    /// The metres from the origin, for a longitude that counts from the origin's.
    fn scaled(&self, longitude: f64, latitude: f64) -> Point {
        let longitude = longitude.to_radians();
        let (x, y) = match self.method {
            Method::NewZealandMapGrid => {
                // The series takes units of 100,000 seconds of arc.
                let north = (latitude - self.origin.1) * 0.036;
                let isometric = NZMG_LATITUDE.iter().rfold(0.0, |sum, term| (sum + term) * north);
                let (north, east) = NZMG_PLANE.iter().rfold((0.0, 0.0), |sum, term| {
                    let (real, imaginary) = (sum.0 + term.0, sum.1 + term.1);
                    (
                        real * isometric - imaginary * longitude,
                        real * longitude + imaginary * isometric,
                    )
                });
                (east, north)
            }
            Method::CylindricalEqualArea { scale, eccentricity: e } => {
                let sin = latitude.to_radians().sin();
                let stretched = if e == 0.0 { sin } else { (e * sin).atanh() / e };
                let authalic = (1.0 - e * e) * (sin / (1.0 - (e * sin).powi(2)) + stretched);
                (scale * longitude, authalic / (2.0 * scale))
            }
        };
        (x * self.semi_major_axis, y * self.semi_major_axis)
    }

    pub fn inverse(&self, (x, y): Point) -> Option<Point> {
        const STEP: f64 = 1e-5;
        let (mut longitude, mut latitude) = (0.0, self.origin.1);
        for _ in 0..50 {
            let here = self.scaled(longitude, latitude);
            let miss = (x - self.offset.0 - here.0, y - self.offset.1 - here.1);
            if miss.0.hypot(miss.1) < 1e-7 {
                return (latitude.abs() <= 90.0).then_some((longitude + self.origin.0, latitude));
            }
            let slope = |near: Point| ((near.0 - here.0) / STEP, (near.1 - here.1) / STEP);
            let east = slope(self.scaled(longitude + STEP, latitude));
            let north = slope(self.scaled(longitude, latitude + STEP));
            let determinant = east.0 * north.1 - east.1 * north.0;
            longitude += (miss.0 * north.1 - miss.1 * north.0) / determinant;
            latitude += (miss.1 * east.0 - miss.0 * east.1) / determinant;
        }
        None
    }
}
