//! Reading numbers and codes out of PROJJSON. Measures come out in metres, degrees or unity.

use serde_json::Value;

/// A system without the shift that is attached to it.
pub(super) fn unbound(crs: &Value) -> &Value {
    crs.get("source_crs").unwrap_or(crs)
}

pub(super) fn epsg_code(object: &Value) -> Option<u32> {
    let id = object.get("id").unwrap_or(&object["ids"][0]);
    let code = &id["code"];
    let number = code.as_u64().or_else(|| code.as_str()?.parse().ok());
    number.filter(|_| id["authority"] == "EPSG")?.try_into().ok()
}

/// The size of a unit.
pub(super) fn unit(unit: &Value) -> Option<f64> {
    if unit.is_null() || ["metre", "degree", "unity"].iter().any(|name| unit == name) {
        return Some(1.0);
    }
    let factor = unit["conversion_factor"].as_f64().filter(|&factor| factor > 0.0)?;
    Some(if unit["type"] == "AngularUnit" { factor.to_degrees() } else { factor })
}

/// A bare number, or an object with a value and a unit.
pub(super) fn measure(measure: &Value) -> Option<f64> {
    measure.as_f64().or_else(|| Some(measure["value"].as_f64()? * unit(&measure["unit"])?))
}

/// The value of the first of an operation's parameters that has one of these EPSG codes.
pub(super) fn parameter(operation: &Value, codes: &[u32]) -> Option<f64> {
    let has_code = |given: &&Value| epsg_code(given).is_some_and(|code| codes.contains(&code));
    measure(operation["parameters"].as_array()?.iter().find(has_code)?)
}
