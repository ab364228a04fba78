//! What WKT 1 calls projections and their parameters, which it gives no ids.

use serde_json::{Value, json};

use super::parts::{self, Quantity};

/// A parameter of a projection.
pub(super) struct Parameter {
    pub code: i32,
    pub name: &'static str,
    pub quantity: Quantity,
    /// Its names in WKT 1, the usual one first.
    pub wkt1: &'static [&'static str],
}

/// A projection.
pub(super) struct Method {
    /// Its EPSG code, or 0.
    pub code: i32,
    pub name: &'static str,
    /// Its names in WKT 1: GDAL's, then Esri's.
    pub wkt1: &'static [&'static str],
    parameters: &'static [i32],
}

const fn parameter(
    code: i32,
    name: &'static str,
    quantity: Quantity,
    wkt1: &'static [&'static str],
) -> Parameter {
    Parameter { code, name, quantity, wkt1 }
}

const fn method(
    code: i32,
    name: &'static str,
    wkt1: &'static [&'static str],
    parameters: &'static [i32],
) -> Method {
    Method { code, name, wkt1, parameters }
}

const LATITUDE: &[&str] = &["latitude_of_origin", "latitude_of_center"];
const LONGITUDE: &[&str] = &["central_meridian", "longitude_of_center", "longitude_of_origin"];

#[rustfmt::skip]
const PARAMETERS: &[Parameter] = &[
    parameter(1036, "Co-latitude of cone axis", Quantity::Angle, &["azimuth"]),
    parameter(1039, "Projection plane origin height", Quantity::Length, &["height"]),
    parameter(8801, "Latitude of natural origin", Quantity::Angle, LATITUDE),
    parameter(8802, "Longitude of natural origin", Quantity::Angle, LONGITUDE),
    parameter(8805, "Scale factor at natural origin", Quantity::Scale, &["scale_factor"]),
    parameter(8806, "False easting", Quantity::Length, &["false_easting"]),
    parameter(8807, "False northing", Quantity::Length, &["false_northing"]),
    parameter(8811, "Latitude of projection centre", Quantity::Angle, &["latitude_of_center"]),
    parameter(8812, "Longitude of projection centre", Quantity::Angle, &["longitude_of_center"]),
    parameter(8813, "Azimuth at projection centre", Quantity::Angle, &["azimuth"]),
    parameter(8814, "Angle from Rectified to Skew Grid", Quantity::Angle, &["rectified_grid_angle", "xy_plane_rotation"]),
    parameter(8815, "Scale factor at projection centre", Quantity::Scale, &["scale_factor"]),
    parameter(8816, "Easting at projection centre", Quantity::Length, &["false_easting"]),
    parameter(8817, "Northing at projection centre", Quantity::Length, &["false_northing"]),
    parameter(8818, "Latitude of pseudo standard parallel", Quantity::Angle, &["pseudo_standard_parallel_1"]),
    parameter(8819, "Scale factor on pseudo standard parallel", Quantity::Scale, &["scale_factor"]),
    parameter(8821, "Latitude of false origin", Quantity::Angle, LATITUDE),
    parameter(8822, "Longitude of false origin", Quantity::Angle, LONGITUDE),
    parameter(8823, "Latitude of 1st standard parallel", Quantity::Angle, &["standard_parallel_1"]),
    parameter(8824, "Latitude of 2nd standard parallel", Quantity::Angle, &["standard_parallel_2"]),
    parameter(8826, "Easting at false origin", Quantity::Length, &["false_easting"]),
    parameter(8827, "Northing at false origin", Quantity::Length, &["false_northing"]),
    parameter(8832, "Latitude of standard parallel", Quantity::Angle, &["latitude_of_origin", "standard_parallel_1"]),
    parameter(8833, "Longitude of origin", Quantity::Angle, LONGITUDE),
];

const SCALED: &[i32] = &[8801, 8802, 8805, 8806, 8807];
const CENTRED: &[i32] = &[8801, 8802, 8806, 8807];
const WORLD: &[i32] = &[8802, 8806, 8807];
const CYLINDER: &[i32] = &[8823, 8802, 8806, 8807];
const CONE: &[i32] = &[8821, 8822, 8823, 8824, 8826, 8827];
const KROVAK: &[i32] = &[8811, 8833, 1036, 8818, 8819, 8806, 8807];

/// The code of the projection of web maps, which WKT 1 can only express in an extension.
pub(super) const PSEUDO_MERCATOR: i32 = 1024;

/// The code of a projection that only Esri has a name for in WKT 1.
pub(super) const COLOMBIA_URBAN: i32 = 1052;

/// Where projections share a name, the first whose parameters fit is meant.
#[rustfmt::skip]
pub(super) const METHODS: &[Method] = &[
    method(9807, "Transverse Mercator", &["Transverse_Mercator", "Gauss_Kruger"], SCALED),
    method(9808, "Transverse Mercator (South Orientated)", &["Transverse_Mercator_South_Orientated"], SCALED),
    method(9801, "Lambert Conic Conformal (1SP)", &["Lambert_Conformal_Conic_1SP", "Lambert_Conformal_Conic"], SCALED),
    method(9802, "Lambert Conic Conformal (2SP)", &["Lambert_Conformal_Conic_2SP", "Lambert_Conformal_Conic"], CONE),
    method(9822, "Albers Equal Area", &["Albers_Conic_Equal_Area", "Albers"], CONE),
    method(1119, "Equidistant Conic", &["Equidistant_Conic"], CONE),
    method(9804, "Mercator (variant A)", &["Mercator_1SP", "Mercator"], SCALED),
    method(9805, "Mercator (variant B)", &["Mercator_2SP", "Mercator"], CYLINDER),
    method(PSEUDO_MERCATOR, "Popular Visualisation Pseudo Mercator", &["Mercator_1SP", "Mercator_Auxiliary_Sphere"], CENTRED),
    method(9806, "Cassini-Soldner", &["Cassini_Soldner", "Cassini"], CENTRED),
    method(9809, "Oblique Stereographic", &["Oblique_Stereographic", "Double_Stereographic"], SCALED),
    method(9810, "Polar Stereographic (variant A)", &["Polar_Stereographic", "Polar_Stereographic_Variant_A", "Stereographic"], SCALED),
    method(9829, "Polar Stereographic (variant B)", &["Polar_Stereographic", "Stereographic_North_Pole", "Stereographic_South_Pole"], &[8832, 8833, 8806, 8807]),
    method(9811, "New Zealand Map Grid", &["New_Zealand_Map_Grid"], CENTRED),
    method(9812, "Hotine Oblique Mercator (variant A)", &["Hotine_Oblique_Mercator", "Hotine_Oblique_Mercator_Azimuth_Natural_Origin", "Rectified_Skew_Orthomorphic_Natural_Origin"], &[8811, 8812, 8813, 8814, 8815, 8806, 8807]),
    method(9815, "Hotine Oblique Mercator (variant B)", &["Hotine_Oblique_Mercator_Azimuth_Center", "Rectified_Skew_Orthomorphic_Center"], &[8811, 8812, 8813, 8814, 8815, 8816, 8817]),
    method(9813, "Laborde Oblique Mercator", &["Laborde_Oblique_Mercator"], &[8811, 8812, 8813, 8815, 8806, 8807]),
    method(COLOMBIA_URBAN, "Colombia Urban", &["IGAC_Plano_Cartesiano"], &[8801, 8802, 8806, 8807, 1039]),
    method(9818, "American Polyconic", &["Polyconic"], CENTRED),
    method(9819, "Krovak", &["Krovak"], KROVAK),
    method(1041, "Krovak (North Orientated)", &["Krovak"], KROVAK),
    method(9820, "Lambert Azimuthal Equal Area", &["Lambert_Azimuthal_Equal_Area"], CENTRED),
    method(1125, "Azimuthal Equidistant", &["Azimuthal_Equidistant"], CENTRED),
    method(9835, "Lambert Cylindrical Equal Area", &["Cylindrical_Equal_Area"], CYLINDER),
    method(1028, "Equidistant Cylindrical", &["Equirectangular"], CYLINDER),
    method(9840, "Orthographic", &["Orthographic"], CENTRED),
    method(1078, "Equal Earth", &["Equal_Earth"], WORLD),
    method(0, "Stereographic", &["Stereographic"], SCALED),
    method(0, "Gnomonic", &["Gnomonic"], CENTRED),
    method(0, "Mollweide", &["Mollweide"], WORLD),
    method(0, "Robinson", &["Robinson"], WORLD),
    method(0, "Sinusoidal", &["Sinusoidal"], WORLD),
];

impl Method {
    /// The projection that a PROJJSON method names.
    pub fn of(method: &Value) -> Option<&'static Self> {
        let (code, name) = (parts::epsg_code(method), parts::squeeze(parts::name(method)));
        METHODS.iter().find(|known| {
            code.map_or_else(|| parts::squeeze(known.name) == name, |code| known.code == code)
        })
    }

    pub fn parameters(&self) -> impl Iterator<Item = &'static Parameter> {
        self.parameters
            .iter()
            .filter_map(|&code| PARAMETERS.iter().find(|known| known.code == code))
    }

    /// The name under which GDAL expects one of this projection's parameters.
    pub fn wkt1_name(&self, parameter: &Parameter) -> &'static str {
        let speaks_of_center = matches!(self.code, 9822 | 1119 | 9819 | 1041 | 9820 | 1125)
            || matches!(self.name, "Robinson" | "Sinusoidal");
        let center =
            parameter.wkt1.iter().find(|name| speaks_of_center && name.ends_with("center"));
        center.unwrap_or(&parameter.wkt1[0])
    }
}

impl Parameter {
    /// The parameter that a PROJJSON parameter names.
    pub fn of(parameter: &Value) -> Option<&'static Self> {
        let (code, name) = (parts::epsg_code(parameter), parts::squeeze(parts::name(parameter)));
        PARAMETERS.iter().find(|known| {
            code.map_or_else(|| parts::squeeze(known.name) == name, |code| known.code == code)
        })
    }

    /// The value that it has when a definition leaves it out.
    pub fn default(&self) -> f64 {
        if self.quantity == Quantity::Scale { 1.0 } else { 0.0 }
    }
}

/// A PROJJSON object with a name and, unless it is 0, an EPSG code.
pub(super) fn identified(name: &str, code: i32) -> Value {
    match code {
        0 => json!({"name": name}),
        _ => json!({"name": name, "id": {"authority": "EPSG", "code": code}}),
    }
}
