//! Map projections: between degrees and metres on one ellipsoid.

use proj_core::{
    CrsDef, Datum, DatumToWgs84, Ellipsoid, GeographicCrsDef, LinearUnit, ProjectedCrsDef,
    ProjectionMethod, Transform,
};
use serde_json::Value;

use super::Point;
use super::formulas::Formula;
use super::projjson::{epsg_code, parameter};

/// A projection with its parameters. Longitudes count from the system's own prime meridian.
pub(super) enum Conversion {
    /// One that `proj-core` has, forward and inverse.
    Library(ProjectionMethod, Box<[Transform; 2]>),
    Own(Formula),
}

impl PartialEq for Conversion {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Library(a, _), Self::Library(b, _)) => a == b,
            (Self::Own(a), Self::Own(b)) => a == b,
            _ => false,
        }
    }
}

impl Conversion {
    /// The projection that a PROJJSON conversion describes, if it is supported.
    pub fn of(conversion: &Value, ellipsoid: Ellipsoid) -> Option<Self> {
        // A parameter without a code would be taken for one that was left out.
        conversion["parameters"].as_array()?.iter().try_for_each(|it| epsg_code(it).map(drop))?;
        match method(conversion) {
            Some(method) => Self::from_method(method, ellipsoid),
            None => Formula::of(conversion, ellipsoid).map(Self::Own),
        }
    }

    pub fn from_method(method: ProjectionMethod, ellipsoid: Ellipsoid) -> Option<Self> {
        // Both ends get one datum, so that the library shifts nothing.
        let datum = Datum::new(ellipsoid, DatumToWgs84::Identity).ok()?;
        let degrees = CrsDef::Geographic(GeographicCrsDef::new(0, datum.clone(), ""));
        let plane =
            CrsDef::Projected(ProjectedCrsDef::new(0, datum, method, LinearUnit::metre(), ""));
        let forward = Transform::from_crs_defs(&degrees, &plane).ok()?;
        let inverse = forward.inverse().ok()?;
        Some(Self::Library(method, Box::new([forward, inverse])))
    }

    pub fn forward(&self, place: Point) -> Option<Point> {
        match self {
            Self::Library(_, ways) => ways[0].convert(place).ok(),
            Self::Own(formula) => Some(formula.forward(place)),
        }
    }

    pub fn inverse(&self, point: Point) -> Option<Point> {
        match self {
            Self::Library(_, ways) => ways[1].convert(point).ok(),
            Self::Own(formula) => formula.inverse(point),
        }
    }
}

/// The numbers are EPSG's codes for methods and parameters. Each kind of origin (natural, false,
/// or the projection's centre) has its own codes for the same four values.
#[rustfmt::skip]
fn method(conversion: &Value) -> Option<ProjectionMethod> {
    use ProjectionMethod::*;
    let value = |code| parameter(conversion, &[code]);
    let or_zero = |codes: &[u32]| parameter(conversion, codes).unwrap_or(0.0);
    let lat0 = or_zero(&[8801, 8811, 8821]);
    let lon0 = or_zero(&[8802, 8812, 8822, 8833]);
    let false_easting = or_zero(&[8806, 8816, 8826]);
    let false_northing = or_zero(&[8807, 8817, 8827]);
    let k0 = parameter(conversion, &[8805, 8815, 8819]).unwrap_or(1.0);
    let code = epsg_code(&conversion["method"])?;
    Some(match code {
        1024 if [lat0, lon0, false_easting, false_northing] == [0.0; 4] => WebMercator,
        9807 | 1111 => TransverseMercator { lon0, lat0, k0, false_easting, false_northing },
        // South orientated: the system's axes turn the result, and its offsets run west and south.
        9808 => TransverseMercator { lon0, lat0, k0, false_easting: -false_easting, false_northing: -false_northing },
        9801 => LambertConformalConic { lon0, lat0, lat1: lat0, lat2: lat0, k0, false_easting, false_northing },
        9802 => LambertConformalConic { lon0, lat0, lat1: value(8823)?, lat2: value(8824)?, k0, false_easting, false_northing },
        1051 => LambertConformalConicMichigan { lon0, lat0, lat1: value(8823)?, lat2: value(8824)?, ellipsoid_scaling_factor: value(1038)?, false_easting, false_northing },
        1102 => LambertConformalConic1SPVariantB { lon0, lat0: value(8801)?, k0, lat_false_origin: value(8821)?, false_easting, false_northing },
        9822 => AlbersEqualArea { lon0, lat0, lat1: value(8823)?, lat2: value(8824)?, false_easting, false_northing },
        9804 | 9805 if lat0 == 0.0 => Mercator { lon0, lat_ts: or_zero(&[8823]), k0, false_easting, false_northing },
        9806 => CassiniSoldner { lon0, lat0, false_easting, false_northing },
        9809 => ObliqueStereographic { lon0, lat0, k0, false_easting, false_northing },
        9810 => PolarStereographic { lon0, lat_ts: lat0, k0, false_easting, false_northing },
        9829 => PolarStereographic { lon0, lat_ts: value(8832)?, k0, false_easting, false_northing },
        9830 => PolarStereographicVariantC { lon0, lat_ts: value(8832)?, easting_false_origin: false_easting, northing_false_origin: false_northing },
        9812 | 9815 => HotineObliqueMercator { latc: lat0, lonc: lon0, azimuth: value(8813)?, rectified_grid_angle: value(8814)?, k0, false_easting, false_northing, variant_b: code == 9815 },
        9813 => LabordeObliqueMercator { lon0, lat0, azimuth: value(8813)?, k0, false_easting, false_northing },
        9818 => AmericanPolyconic { lon0, lat0, false_easting, false_northing },
        9819 | 1041 => KrovakNorthOrientated { lon0, lat0, co_latitude_cone_axis: value(1036)?, lat_pseudo_standard_parallel: value(8818)?, k0, false_easting, false_northing },
        1042 | 1043 => KrovakModifiedNorthOrientated { lon0, lat0, co_latitude_cone_axis: value(1036)?, lat_pseudo_standard_parallel: value(8818)?, k0, false_easting, false_northing },
        9820 => LambertAzimuthalEqualArea { lon0, lat0, false_easting, false_northing },
        1027 => LambertAzimuthalEqualAreaSpherical { lon0, lat0, false_easting, false_northing },
        1125 | 9832 => AzimuthalEquidistant { lon0, lat0, false_easting, false_northing },
        9831 => GuamProjection { lon0, lat0, false_easting, false_northing },
        1028 if lat0 == 0.0 => EquidistantCylindrical { lon0, lat_ts: or_zero(&[8823]), false_easting, false_northing },
        1052 => ColombiaUrban { lon0, lat0, h0: value(1039)?, false_easting, false_northing },
        1078 => EqualEarth { lon0, false_easting, false_northing },
        _ => return None,
    })
}
