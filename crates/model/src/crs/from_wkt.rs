//! From WKT 2 to PROJJSON, with the pieces that WKT 1 spells alike.

use serde_json::{Value, json};

use super::from_wkt1;
use super::node::Node;
use super::parts::{self, Quantity, Unit};

const GEODETIC: &[&str] = &["GEOGCRS", "GEOGRAPHICCRS", "GEODCRS", "GEODETICCRS"];
const PROJECTED: &[&str] = &["PROJCRS", "PROJECTEDCRS"];
const VERTICAL: &[&str] = &["VERTCRS", "VERTICALCRS"];
const ENGINEERING: &[&str] = &["ENGCRS", "ENGINEERINGCRS"];
const BASES: &[&str] = &["BASEGEOGCRS", "BASEGEODCRS", "BASEVERTCRS"];
const UNITS: &[&str] = &["UNIT", "LENGTHUNIT", "ANGLEUNIT", "SCALEUNIT"];

/// Whether the node is a coordinate system, in either version of WKT.
pub(super) fn is_crs(node: &Node) -> bool {
    node.keyword.ends_with("CRS") || from_wkt1::is_crs(node)
}

/// The definition of an EPSG code.
pub(super) fn epsg(code: i32) -> Option<Value> {
    crs(&Node::parse(epsg_utils::epsg_to_wkt2(code).ok()?)?)
}

/// A system in either version of WKT.
pub(super) fn crs(node: &Node) -> Option<Value> {
    let keyword = node.keyword.as_str();
    if from_wkt1::is_crs(node) {
        return from_wkt1::crs(node);
    }
    if keyword == "COMPOUNDCRS" {
        return compound(node);
    }
    if keyword == "BOUNDCRS" {
        let side = |keyword| crs(node.child(&[keyword])?.children.first()?);
        let transformation = operation(node.child(&["ABRIDGEDTRANSFORMATION"])?, None)?;
        return Some(bound(side("SOURCECRS")?, side("TARGETCRS")?, transformation));
    }
    let system = coordinate_system(node)?;
    let kind = match keyword {
        _ if PROJECTED.contains(&keyword) => "ProjectedCRS",
        _ if GEODETIC.contains(&keyword) && system["subtype"] == "ellipsoidal" => "GeographicCRS",
        _ if GEODETIC.contains(&keyword) => "GeodeticCRS",
        _ if VERTICAL.contains(&keyword) => "VerticalCRS",
        _ if ENGINEERING.contains(&keyword) => "EngineeringCRS",
        _ => return None,
    };
    let mut crs = typed(kind, node)?;
    let method =
        || parts::epsg_code(&named(node.child(&["DERIVINGCONVERSION"])?.child(&["METHOD"])?)?);
    if kind == "VerticalCRS" && matches!(method(), Some(1068 | 1104)) {
        // EPSG derives depths and feet from a height in metres. The axis says as much, and PROJ
        // cannot use the derived form in a compound system.
        add_datum(&mut crs, node.child(BASES)?)?;
    } else if let Some(base) = node.child(BASES) {
        if kind != "ProjectedCRS" {
            crs["type"] = json!(format!("Derived{kind}"));
        }
        crs["base_crs"] = base_crs(base)?;
        let units = [
            Unit::read(&parts::axes(&crs["base_crs"]).first()?["unit"])?,
            Unit::read(&system["axis"][0]["unit"])?,
        ];
        crs["conversion"] =
            operation(node.child(&["CONVERSION", "DERIVINGCONVERSION"])?, Some(units))?;
    } else {
        add_datum(&mut crs, node)?;
    }
    crs["coordinate_system"] = system;
    Some(crs)
}

pub(super) fn compound(node: &Node) -> Option<Value> {
    let mut compound = typed("CompoundCRS", node)?;
    compound["components"] =
        node.children.iter().filter(|child| is_crs(child)).map(crs).collect::<Option<_>>()?;
    Some(compound)
}

pub(super) fn bound(source: Value, target: Value, transformation: Value) -> Value {
    json!({"type": "BoundCRS", "source_crs": source, "target_crs": target, "transformation": transformation})
}

/// A node's id.
pub(super) fn id(node: &Node) -> Option<Value> {
    if let Some(source) = node.child(&["SOURCECRS"]) {
        return id(source.children.first()?);
    }
    let id = node.child(&["ID", "AUTHORITY"])?;
    Some(parts::make_id(&id.text(0)?.to_uppercase(), id.text(1)?))
}

/// An object with a node's name and id.
pub(super) fn named(node: &Node) -> Option<Value> {
    let mut object = json!({"name": node.text(0)?});
    if let Some(id) = id(node) {
        object["id"] = id;
    }
    Some(object)
}

/// An object with a type, and a node's name and id.
pub(super) fn typed(kind: &str, node: &Node) -> Option<Value> {
    let mut object = named(node)?;
    object.as_object_mut()?.shift_insert(0, "type".to_owned(), json!(kind));
    Some(object)
}

/// The unit among a node's children. A plain `UNIT` measures `quantity`.
pub(super) fn unit(node: &Node, quantity: Quantity) -> Option<Unit<'_>> {
    let unit = node.child(UNITS)?;
    let quantity = match unit.keyword.as_str() {
        "LENGTHUNIT" => Quantity::Length,
        "ANGLEUNIT" => Quantity::Angle,
        "SCALEUNIT" => Quantity::Scale,
        _ => quantity,
    };
    Some(Unit {
        quantity,
        name: unit.text(0)?,
        factor: unit.number(1).filter(|&factor| factor > 0.0)?,
    })
}

/// The ellipsoid of a datum or ensemble.
pub(super) fn ellipsoid(datum: &Node) -> Option<Value> {
    let node = datum.child(&["ELLIPSOID", "SPHEROID"])?;
    let size =
        unit(node, Quantity::Length).unwrap_or(Quantity::Length.unit()).measure(node.number(1)?);
    let mut ellipsoid = named(node)?;
    match node.number(2)? {
        0.0 => ellipsoid["radius"] = size,
        inverse_flattening => {
            ellipsoid["semi_major_axis"] = size;
            ellipsoid["inverse_flattening"] = json!(inverse_flattening);
        }
    }
    Some(ellipsoid)
}

/// A datum on an ellipsoid. Its prime meridian stands beside it in `crs`, by default in `angle`.
pub(super) fn geodetic_datum(node: &Node, crs: &Node, angle: Unit<'_>) -> Option<Value> {
    let mut datum = typed("GeodeticReferenceFrame", node)?;
    datum["ellipsoid"] = ellipsoid(node)?;
    if let Some(meridian) = crs.child(&["PRIMEM", "PRIMEMERIDIAN"])
        && meridian.number(1)? != 0.0
    {
        datum["prime_meridian"] = named(meridian)?;
        let unit = unit(meridian, Quantity::Angle).unwrap_or(angle);
        datum["prime_meridian"]["longitude"] = unit.measure(meridian.number(1)?);
    }
    Some(datum)
}

fn add_datum(crs: &mut Value, node: &Node) -> Option<()> {
    if let Some(members) = node.child(&["ENSEMBLE"]) {
        let mut ensemble = named(members)?;
        ensemble["members"] = members.all(&["MEMBER"]).map(named).collect::<Option<_>>()?;
        if let Some(ellipsoid) = ellipsoid(members) {
            ensemble["ellipsoid"] = ellipsoid;
        }
        ensemble["accuracy"] = json!(members.child(&["ENSEMBLEACCURACY"])?.text(0)?);
        crs["datum_ensemble"] = ensemble;
        return Some(());
    }
    let mut datum = if let Some(datum) = node.child(&["DATUM", "GEODETICDATUM", "TRF"]) {
        let angle = unit(node, Quantity::Angle).filter(|unit| unit.quantity == Quantity::Angle);
        geodetic_datum(datum, node, angle.unwrap_or(Quantity::Angle.unit()))?
    } else if let Some(datum) = node.child(&["VDATUM", "VERTICALDATUM", "VRF"]) {
        typed("VerticalReferenceFrame", datum)?
    } else {
        typed("EngineeringDatum", node.child(&["EDATUM", "ENGINEERINGDATUM"])?)?
    };
    if let Some(dynamic) = node.child(&["DYNAMIC"]) {
        datum["type"] = json!(format!("Dynamic{}", datum["type"].as_str()?));
        datum["frame_reference_epoch"] = json!(dynamic.child(&["FRAMEEPOCH"])?.number(0)?);
    }
    crs["datum"] = datum;
    Some(())
}

/// WKT leaves out the axes of a base system, and PROJJSON requires them.
fn base_crs(node: &Node) -> Option<Value> {
    let vertical = node.keyword == "BASEVERTCRS";
    let mut base = typed(if vertical { "VerticalCRS" } else { "GeographicCRS" }, node)?;
    add_datum(&mut base, node)?;
    let registered = parts::epsg_code(&base)
        .and_then(epsg)
        .filter(|full| vertical || full["type"] == base["type"]);
    base["coordinate_system"] = match registered {
        Some(mut full) => full["coordinate_system"].take(),
        None if vertical => {
            let height = parts::axis("Gravity-related height", "H", "up", Quantity::Length.unit());
            json!({"subtype": "vertical", "axis": [height]})
        }
        None => {
            let of_meridian = || unit(node.child(&["PRIMEM"])?, Quantity::Angle);
            let angle =
                unit(node, Quantity::Angle).or_else(of_meridian).unwrap_or(Quantity::Angle.unit());
            let axes = [
                parts::axis("Latitude", "lat", "north", angle),
                parts::axis("Longitude", "lon", "east", angle),
            ];
            json!({"subtype": "ellipsoidal", "axis": axes})
        }
    };
    Some(base)
}

fn coordinate_system(node: &Node) -> Option<Value> {
    let subtype = node.child(&["CS"])?.text(0)?.to_lowercase().replace("cartesian", "Cartesian");
    let quantity = if subtype == "ellipsoidal" { Quantity::Angle } else { Quantity::Length };
    let axes = node.all(&["AXIS"]).map(|axis| {
        let label = axis.text(0)?;
        let split = label.strip_suffix(')').and_then(|label| label.rsplit_once('('));
        let (name, abbreviation) = split.unwrap_or((label, ""));
        let direction = direction(axis.text(1)?);
        let quantity =
            if matches!(direction.as_str(), "up" | "down") { Quantity::Length } else { quantity };
        let axis_unit = unit(axis, quantity).or_else(|| unit(node, quantity))?;
        let mut object =
            parts::axis(&axis_name(name.trim(), abbreviation), abbreviation, &direction, axis_unit);
        if let Some(meridian) = axis.child(&["MERIDIAN"]) {
            object["meridian"] =
                json!({"longitude": unit(meridian, Quantity::Angle)?.measure(meridian.number(0)?)});
        }
        Some(object)
    });
    Some(json!({"subtype": subtype, "axis": axes.collect::<Option<Vec<_>>>()?}))
}

/// Readers tell easting from northing by name where directions do not say, as at the poles.
fn axis_name(name: &str, abbreviation: &str) -> String {
    let name = match (name, abbreviation) {
        ("", "E") => "Easting",
        ("", "N") => "Northing",
        ("", _) => abbreviation,
        _ => name,
    };
    let mut letters = name.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A direction in PROJJSON's case: `NORTH` and `North` are `north`, and `geocentricX` stays.
pub(super) fn direction(word: &str) -> String {
    let compound = word.starts_with(char::is_lowercase);
    if compound { word.to_owned() } else { word.to_lowercase() }
}

/// A conversion, whose parameters default to the `[angle, length]` units of its system, or else
/// an abridged transformation, whose parameters have fixed units.
fn operation(node: &Node, units: Option<[Unit<'_>; 2]>) -> Option<Value> {
    let mut operation = named(node)?;
    operation["method"] = named(node.child(&["METHOD", "PROJECTION"])?)?;
    let parameters = node.all(&["PARAMETER", "PARAMETERFILE"]).map(|node| {
        let mut parameter = named(node)?;
        if node.keyword == "PARAMETERFILE" {
            parameter["value"] = json!(node.text(1)?);
            return Some(parameter);
        }
        let (name, mut value) = (node.text(0)?.to_lowercase(), node.number(1)?);
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let implied = match units {
            Some(_) if has(&["scale"]) => Quantity::Scale.unit(),
            Some([angle, _]) if has(&["latitude", "longitude", "azimuth", "angle"]) => angle,
            Some([_, length]) => length,
            None if has(&["scale"]) => from_wkt1::PARTS_PER_MILLION,
            None if has(&["rotation"]) => from_wkt1::ARC_SECOND,
            None => Quantity::Length.unit(),
        };
        let stated = unit(node, implied.quantity);
        if units.is_none() && stated.is_none() && implied.quantity == Quantity::Scale {
            value = (value - 1.0) / implied.factor;
        }
        parameter["value"] = json!(value);
        parameter["unit"] = stated.unwrap_or(implied).to_json();
        Some(parameter)
    });
    operation["parameters"] = parameters.collect::<Option<_>>()?;
    Some(operation)
}
