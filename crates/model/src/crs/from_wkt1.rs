//! From WKT 1, as GDAL and Esri write it, to PROJJSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::from_wkt::{self, typed, unit};
use super::methods::{self, METHODS, Method, PSEUDO_MERCATOR};
use super::node::Node;
use super::parts::{self, DEGREE, Quantity, Unit};

pub(super) const ARC_SECOND: Unit<'static> =
    Unit { quantity: Quantity::Angle, name: "arc-second", factor: DEGREE / 3600.0 };
pub(super) const PARTS_PER_MILLION: Unit<'static> =
    Unit { quantity: Quantity::Scale, name: "parts per million", factor: 1e-6 };

/// The meridian of Paris, in degrees.
const PARIS: f64 = 2.337_229_17;

/// The name, abbreviation and direction of an axis.
type Axis = (&'static str, &'static str, &'static str);

const PLANE: &[Axis] = &[("Easting", "E", "east"), ("Northing", "N", "north")];

pub(super) fn is_crs(node: &Node) -> bool {
    ["GEOGCS", "PROJCS", "GEOCCS", "VERT_CS", "VERTCS", "LOCAL_CS", "COMPD_CS"]
        .contains(&node.keyword.as_str())
}

pub(super) fn crs(node: &Node) -> Option<Value> {
    let crs = match node.keyword.as_str() {
        "COMPD_CS" => return from_wkt::compound(node),
        "GEOGCS" | "GEOCCS" => geodetic(node)?,
        "PROJCS" => projected(node)?,
        "LOCAL_CS" => {
            let mut crs = typed("EngineeringCRS", node)?;
            let datum = node.child(&["LOCAL_DATUM"]).and_then(from_wkt::named);
            crs["datum"] = datum.unwrap_or_else(|| json!({"name": "Unknown engineering datum"}));
            crs["coordinate_system"] = coordinate_system(node, "Cartesian", PLANE)?;
            crs
        }
        _ => vertical(node)?,
    };
    match node
        .child(&["GEOGCS"])
        .unwrap_or(node)
        .child(&["DATUM"])
        .and_then(|datum| datum.child(&["TOWGS84"]))
    {
        Some(shift) => Some(from_wkt::bound(crs, from_wkt::epsg(4326)?, transformation(shift)?)),
        None => Some(crs),
    }
}

fn geodetic(node: &Node) -> Option<Value> {
    let geocentric = node.keyword == "GEOCCS";
    let mut crs = typed(if geocentric { "GeodeticCRS" } else { "GeographicCRS" }, node)?;
    // The prime meridian is in the system's unit, except that writers give Paris in degrees.
    let meridian = node.child(&["PRIMEM"]).and_then(|meridian| meridian.number(1));
    let in_degrees = geocentric || meridian.is_some_and(|value| (value - PARIS).abs() < 1e-6);
    let angle = if in_degrees { Quantity::Angle.unit() } else { unit(node, Quantity::Angle)? };
    crs["datum"] = from_wkt::geodetic_datum(node.child(&["DATUM"])?, node, angle)?;
    crs["datum"]["name"] = match parts::name(&crs["datum"]) {
        "WGS_1984" | "D_WGS_1984" => json!("World Geodetic System 1984"),
        name => json!(name.strip_prefix("D_").unwrap_or(name).replace('_', " ")),
    };
    crs["coordinate_system"] = if geocentric {
        let unit = unit(node, Quantity::Length)?;
        let axis = |letter| {
            parts::axis(
                &format!("Geocentric {letter}"),
                letter,
                &format!("geocentric{letter}"),
                unit,
            )
        };
        json!({"subtype": "Cartesian", "axis": (["X", "Y", "Z"].map(axis))})
    } else {
        coordinate_system(
            node,
            "ellipsoidal",
            &[("Longitude", "lon", "east"), ("Latitude", "lat", "north")],
        )?
    };
    Some(crs)
}

fn vertical(node: &Node) -> Option<Value> {
    let given = parameters(node)?;
    if given.get("vertical_shift").is_some_and(|&shift| shift != 0.0) {
        return None;
    }
    let down = given.get("direction") == Some(&-1.0);
    let axis = if down { ("Depth", "D", "down") } else { ("Gravity-related height", "H", "up") };
    let mut crs = typed("VerticalCRS", node)?;
    crs["datum"] = typed("VerticalReferenceFrame", node.child(&["VERT_DATUM", "VDATUM"])?)?;
    crs["coordinate_system"] = coordinate_system(node, "vertical", &[axis])?;
    Some(crs)
}

fn projected(node: &Node) -> Option<Value> {
    let base = node.child(&["GEOGCS"])?;
    let (angle, length) = (unit(base, Quantity::Angle)?, unit(node, Quantity::Length)?);
    let mut crs = typed("ProjectedCRS", node)?;
    crs["base_crs"] = geodetic(base)?;
    let given = parameters(node)?;
    let method = METHODS.iter().find(|method| is_meant(method, node, &given))?;
    let values = method.parameters().map(|parameter| {
        let value = parameter.wkt1.iter().find_map(|&name| given.get(name));
        // Without an angle of its own, an oblique Mercator grid is turned back to north.
        let value = value.or_else(|| given.get("azimuth").filter(|_| parameter.code == 8814));
        let mut object = methods::identified(parameter.name, parameter.code);
        object["value"] = json!(value.copied().unwrap_or(parameter.default()));
        object["unit"] = match parameter.quantity {
            Quantity::Angle => angle.to_json(),
            Quantity::Length => length.to_json(),
            Quantity::Scale => Quantity::Scale.unit().to_json(),
        };
        object
    });
    let identity = methods::identified(method.name, method.code);
    crs["conversion"] =
        json!({"name": "unnamed", "method": identity, "parameters": values.collect::<Value>()});
    let south_up = [("Westing", "Y", "west"), ("Southing", "X", "south")];
    let krovak = [("Southing", "X", "south"), ("Westing", "Y", "west")];
    let implied = match method.code {
        9808 => &south_up,
        9819 => &krovak,
        _ => PLANE,
    };
    crs["coordinate_system"] = coordinate_system(node, "Cartesian", implied)?;
    Some(crs)
}

/// Whether a `PROJCS` names this projection, and every parameter that matters has a place in it.
fn is_meant(method: &Method, node: &Node, given: &BTreeMap<String, f64>) -> bool {
    let name =
        node.child(&["PROJECTION"]).and_then(|projection| projection.text(0)).unwrap_or_default();
    let extension = node.child(&["EXTENSION"]).and_then(|extension| extension.text(1));
    let on_sphere =
        extension.is_some_and(|text| text.contains("+proj=merc") && text.contains("@null"));
    let origin = given.get("latitude_of_origin");
    // Esri gives Krovak's axes as a mirror and a turn of southing and westing.
    let turn = ["x_scale", "y_scale", "xy_plane_rotation"].map(|name| given.get(name).copied());
    let has_turn = turn != [None; 3];
    let variant_fits = match method.code {
        PSEUDO_MERCATOR => on_sphere || name != method.wkt1[0],
        // Any other extension overrules the rest of the definition.
        _ if extension.is_some() => false,
        9802 => given.contains_key("standard_parallel_2"),
        9810 => origin.is_some_and(|latitude| latitude.abs() == 90.0),
        9819 if has_turn => turn == [1.0, 1.0, 0.0].map(Some),
        1041 if has_turn => turn == [-1.0, 1.0, 90.0].map(Some),
        9819 => node
            .all(&["AXIS"])
            .any(|axis| axis.text(1).is_some_and(|way| way.eq_ignore_ascii_case("south"))),
        _ => true,
    };
    let has_place = |(name, value): (&String, &f64)| {
        method.parameters().any(|parameter| parameter.wkt1.contains(&name.as_str()))
            || match name.as_str() {
                "scale_factor" => *value == 1.0,
                "latitude_of_origin" | "auxiliary_sphere_type" => *value == 0.0,
                "standard_parallel_1" if method.code == PSEUDO_MERCATOR => *value == 0.0,
                "standard_parallel_1" => method.code == 9801 && origin == Some(value),
                "x_scale" | "y_scale" | "xy_plane_rotation" => matches!(method.code, 9819 | 1041),
                _ => false,
            }
    };
    method.wkt1.iter().any(|known| known.eq_ignore_ascii_case(name))
        && variant_fits
        && given.iter().all(has_place)
}

fn parameters(node: &Node) -> Option<BTreeMap<String, f64>> {
    node.all(&["PARAMETER"])
        .map(|node| Some((node.text(0)?.to_lowercase(), node.number(1)?)))
        .collect()
}

fn coordinate_system(node: &Node, subtype: &str, implied: &[Axis]) -> Option<Value> {
    let quantity = if subtype == "ellipsoidal" { Quantity::Angle } else { Quantity::Length };
    let unit = unit(node, quantity).or((quantity == Quantity::Length).then(|| quantity.unit()))?;
    let stated = node.all(&["AXIS"]).map(|axis| {
        let direction = from_wkt::direction(axis.text(1)?).replace("other", "unspecified");
        let is_height = quantity == Quantity::Angle && direction == "up";
        Some(parts::axis(
            axis.text(0)?,
            "",
            &direction,
            if is_height { Quantity::Length.unit() } else { unit },
        ))
    });
    let mut axes = stated.collect::<Option<Vec<_>>>()?;
    if axes.is_empty() {
        axes.extend(
            implied
                .iter()
                .map(|&(name, short, direction)| parts::axis(name, short, direction, unit)),
        );
    }
    // Esri marks a 3D system by a unit of height.
    if let Some(height) = node.child(&["LINUNIT"]) {
        let unit =
            Unit { quantity: Quantity::Length, name: height.text(0)?, factor: height.number(1)? };
        axes.push(parts::axis("Ellipsoidal height", "h", "up", unit));
    }
    Some(json!({"subtype": subtype, "axis": axes}))
}

/// The seven values of `TOWGS84`: their names, codes and units.
pub(super) fn shift_parameters() -> impl Iterator<Item = (&'static str, i32, Unit<'static>)> {
    let metre = Quantity::Length.unit();
    let parameters = [
        ("X-axis translation", 8605, metre),
        ("Y-axis translation", 8606, metre),
        ("Z-axis translation", 8607, metre),
        ("X-axis rotation", 8608, ARC_SECOND),
        ("Y-axis rotation", 8609, ARC_SECOND),
        ("Z-axis rotation", 8610, ARC_SECOND),
        ("Scale difference", 8611, PARTS_PER_MILLION),
    ];
    parameters.into_iter()
}

fn transformation(shift: &Node) -> Option<Value> {
    let parameters = shift_parameters().enumerate().map(|(index, (name, code, unit))| {
        let mut parameter = methods::identified(name, code);
        parameter["value"] =
            json!(if index < shift.values.len() { shift.number(index)? } else { 0.0 });
        parameter["unit"] = unit.to_json();
        Some(parameter)
    });
    Some(json!({
        "name": "Transformation to WGS 84",
        "method": methods::identified("Position Vector transformation (geog2D domain)", 9606),
        "parameters": parameters.collect::<Option<Value>>()?,
    }))
}
