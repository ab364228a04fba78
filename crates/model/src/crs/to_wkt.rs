//! From PROJJSON to WKT 2 (ISO 19162:2019).

use serde_json::Value;

use super::from_wkt1::{ARC_SECOND, PARTS_PER_MILLION};
use super::node::{quote, write};
use super::parts::{self, Quantity, Unit};

pub(super) fn crs(object: &Value) -> Option<String> {
    let kind = object["type"].as_str()?;
    let keyword = match kind.trim_start_matches("Derived") {
        "CompoundCRS" => {
            let components = parts::list(&object["components"]).iter().map(crs);
            return Some(named("COMPOUNDCRS", object, components.collect::<Option<Vec<_>>>()?));
        }
        "BoundCRS" => {
            let source = write("SOURCECRS", [crs(&object["source_crs"])?]);
            let target = write("TARGETCRS", [crs(&object["target_crs"])?]);
            let transformation =
                operation("ABRIDGEDTRANSFORMATION", &object["transformation"], abridged)?;
            return Some(write("BOUNDCRS", [source, target, transformation]));
        }
        "ProjectedCRS" if kind == "ProjectedCRS" => "PROJCRS",
        "GeographicCRS" => "GEOGCRS",
        "GeodeticCRS" => "GEODCRS",
        "VerticalCRS" => "VERTCRS",
        "EngineeringCRS" if kind == "EngineeringCRS" => "ENGCRS",
        _ => return None,
    };
    let mut items = match object.get("base_crs") {
        Some(base) => {
            let conversion = if keyword == "PROJCRS" { "CONVERSION" } else { "DERIVINGCONVERSION" };
            vec![base_crs(base, keyword)?, operation(conversion, &object["conversion"], measure)?]
        }
        None => datum(object, keyword)?,
    };
    let axes = parts::axes(object);
    items.push(write(
        "CS",
        [word(&object["coordinate_system"]["subtype"])?, axes.len().to_string()],
    ));
    items.extend(axes.iter().map(axis).collect::<Option<Vec<_>>>()?);
    Some(named(keyword, object, items))
}

/// A value that WKT writes without quotes.
pub(super) fn word(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()))
        .map(str::to_owned)
}

/// A node with the object's name before the items and its id after them.
fn named(keyword: &str, object: &Value, items: impl IntoIterator<Item = String>) -> String {
    let id = parts::id(object);
    let id = id["authority"].as_str().zip(parts::plain(&id["code"])).map(|(authority, code)| {
        write("ID", [quote(authority), if id["code"].is_number() { code } else { quote(&code) }])
    });
    write(keyword, [quote(parts::name(object))].into_iter().chain(items).chain(id))
}

fn unit(unit: Unit<'_>) -> String {
    let keyword = match unit.quantity {
        Quantity::Length => "LENGTHUNIT",
        Quantity::Angle => "ANGLEUNIT",
        Quantity::Scale => "SCALEUNIT",
    };
    write(keyword, [quote(unit.name), unit.factor.to_string()])
}

fn base_crs(base: &Value, parent: &str) -> Option<String> {
    let mut items = datum(base, parent)?;
    if parent == "VERTCRS" {
        return Some(named("BASEVERTCRS", base, items));
    }
    let first = parts::axes(base).first().and_then(|axis| Unit::read(&axis["unit"]));
    items.extend(first.filter(|unit| unit.quantity == Quantity::Angle).map(unit));
    Some(named("BASEGEOGCRS", base, items))
}

fn datum(crs: &Value, parent: &str) -> Option<Vec<String>> {
    let datum = parts::datum(crs).as_object().map(|_| parts::datum(crs))?;
    let ellipsoid = match datum.get("ellipsoid") {
        Some(ellipsoid) => {
            let (major, flattening) = parts::ellipsoid_size(ellipsoid)?;
            named(
                "ELLIPSOID",
                ellipsoid,
                [major.to_string(), flattening.to_string(), unit(Quantity::Length.unit())],
            )
        }
        None => String::new(),
    };
    if let Some(members) = datum.get("members") {
        let members = parts::list(members).iter().map(|member| named("MEMBER", member, []));
        let accuracy = parts::plain(&datum["accuracy"])?.parse::<f64>().ok()?;
        let accuracy = write("ENSEMBLEACCURACY", [accuracy.to_string()]);
        return Some(vec![named("ENSEMBLE", datum, members.chain([ellipsoid, accuracy]))]);
    }
    let epoch = datum["frame_reference_epoch"].as_f64();
    let mut items = Vec::from_iter(
        epoch.map(|epoch| write("DYNAMIC", [write("FRAMEEPOCH", [epoch.to_string()])])),
    );
    let keyword = match parent {
        "VERTCRS" => "VDATUM",
        "ENGCRS" => "EDATUM",
        _ => "DATUM",
    };
    items.push(named(keyword, datum, [ellipsoid]));
    if let Some(meridian) = datum.get("prime_meridian") {
        items.push(named("PRIMEM", meridian, angle(&meridian["longitude"])?));
    }
    Some(items)
}

fn angle(value: &Value) -> Option<[String; 2]> {
    parts::measure(value, Quantity::Angle).map(|(value, of)| [value.to_string(), unit(of)])
}

fn axis(axis: &Value) -> Option<String> {
    let label = match axis["abbreviation"].as_str().unwrap_or_default() {
        "" => parts::name(axis).to_owned(),
        abbreviation => format!("{} ({abbreviation})", parts::name(axis)),
    };
    let meridian = angle(&axis["meridian"]["longitude"]).map(|items| write("MERIDIAN", items));
    let items = [
        quote(&label),
        word(&axis["direction"])?,
        meridian.unwrap_or_default(),
        unit(Unit::read(&axis["unit"])?),
    ];
    Some(write("AXIS", items))
}

fn operation(
    keyword: &str,
    operation: &Value,
    value: fn(f64, Unit<'_>) -> [String; 2],
) -> Option<String> {
    let mut items = vec![named("METHOD", operation.get("method")?, [])];
    for parameter in parts::list(&operation["parameters"]) {
        items.push(match parameter["value"].as_str() {
            Some(file) => named("PARAMETERFILE", parameter, [quote(file)]),
            None => {
                let (number, unit) = parts::measure(parameter, Quantity::Scale)?;
                named("PARAMETER", parameter, value(number, unit))
            }
        });
    }
    Some(named(keyword, operation, items))
}

fn measure(value: f64, of: Unit<'_>) -> [String; 2] {
    [value.to_string(), unit(of)]
}

/// An abridged transformation has no units: it is in metres, arc-seconds and a ratio.
fn abridged(value: f64, of: Unit<'_>) -> [String; 2] {
    let value = match of.quantity {
        Quantity::Length => of.convert(value, Quantity::Length.unit()),
        Quantity::Angle => of.convert(value, ARC_SECOND),
        Quantity::Scale => 1.0 + of.convert(value, PARTS_PER_MILLION) * PARTS_PER_MILLION.factor,
    };
    [value.to_string(), String::new()]
}
