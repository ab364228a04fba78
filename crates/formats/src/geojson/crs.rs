//! The `crs` member of the 2008 specification, which is still how other systems are named.

use geostrata_model::convert::quote;
use geostrata_model::{Crs, Error, Result, hint};
use serde_json::{Value, json};

use super::object::not_geojson;

/// The member for a coordinate system: none for CRS84, and null for an unknown one.
pub(super) fn member(crs: Option<&Crs>) -> Option<Value> {
    let Some(crs) = crs else { return Some(Value::Null) };
    if crs.is_equivalent(&Crs::crs84()) {
        return None;
    }
    let urn = crs.code().map(|(authority, code)| format!("urn:ogc:def:crs:{authority}::{code}"));
    let name = urn.or_else(|| crs.wkt()).or_else(|| crs.projjson().map(|json| json.to_string()));
    Some(json!({ "type": "name", "properties": { "name": name } }))
}

/// The coordinate system that a file's member stands for, and whether it is only assumed.
/// `recorded` is how Geostrata knew it when it wrote the file, which counts while the member agrees.
pub(super) fn resolve(
    text: Option<&str>,
    recorded: Option<Option<&Crs>>,
) -> Result<(Option<Crs>, bool)> {
    let found: Option<Value> = text.map(serde_json::from_str).transpose().map_err(not_geojson)?;
    if let Some(crs) = recorded.filter(|&crs| member(crs) == found) {
        return Ok((crs.cloned(), crs.is_none()));
    }
    let Some(found) = found else { return Ok((Some(Crs::crs84()), true)) };
    let properties = &found["properties"];
    let name = [&properties["name"], &properties["urn"], &properties["href"], &found];
    let crs = match (name.into_iter().find_map(Value::as_str), &properties["code"]) {
        _ if found.is_null() => return Ok((None, true)),
        (Some(name), _) => Crs::parse(name),
        (None, Value::Number(code)) => Crs::parse(&format!("EPSG:{code}")),
        (None, Value::String(code)) => Crs::parse(&format!("EPSG:{code}")),
        _ => Err(Error::invalid(format!(
            "the crs member names no system: {}",
            quote(&found.to_string())
        ))),
    };
    let hint = hint!(
        "correct the file's crs member, or remove it and name the system with " {crs}
    );
    Ok((Some(crs.map_err(|error| error.with_hint(hint))?), false))
}

/// Refuses two members that mean different systems.
pub(super) fn check_same(first: &str, second: &str) -> Result<()> {
    match (resolve(Some(first), None)?.0, resolve(Some(second), None)?.0) {
        (Some(first), Some(second)) if !first.is_equivalent(&second) => Err(Error::invalid(
            format!("the file names two coordinate systems, {first} and {second}"),
        )
        .with_hint("bring all features into one")),
        _ => Ok(()),
    }
}
