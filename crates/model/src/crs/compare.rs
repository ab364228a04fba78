//! Whether two PROJJSON definitions describe one system. Axis order and most names do not count.

use std::collections::BTreeMap;
use std::f64::consts::{PI, TAU};

use serde_json::Value;

use super::methods::{Method, Parameter};
use super::parts::{self, Quantity, Unit};

/// Whether everything that gives coordinates their meaning agrees.
pub(super) fn same(a: &Value, b: &Value) -> bool {
    let shifts_agree = match (a.get("transformation"), b.get("transformation")) {
        (Some(x), Some(y)) => same_operation(x, y) && same(&a["target_crs"], &b["target_crs"]),
        (None, None) => true,
        // A shift is a hint on a known datum, and all that there is to an unknown one.
        _ => !datum_name(geodetic(parts::unbound(a))).starts_with("unknown"),
    };
    let (a, b) = (parts::unbound(a), parts::unbound(b));
    let (left, right) = (parts::list(&a["components"]), parts::list(&b["components"]));
    if !left.is_empty() || !right.is_empty() {
        return shifts_agree
            && left.len() == right.len()
            && left.iter().zip(right).all(|(a, b)| same(a, b));
    }
    shifts_agree
        && same_axes(a, b)
        && same_datum(geodetic(a), geodetic(b))
        && same_operation(&a["conversion"], &b["conversion"])
        && same_operation(&a["base_crs"]["conversion"], &b["base_crs"]["conversion"])
}

/// Whether two definitions that claim one code disagree in a unit or in a projection's parameter.
pub(super) fn contradict(a: &Value, b: &Value) -> bool {
    let (a, b) = (horizontal(a), horizontal(b));
    let factor = |crs| Some(Unit::read(&parts::axes(crs).first()?["unit"])?.factor);
    let (left, right) = (parameters(&a["conversion"]), parameters(&b["conversion"]));
    factor(a).zip(factor(b)).is_some_and(|(a, b)| !close(a / b, 1.0))
        || (method(&a["conversion"]) == method(&b["conversion"]) && !same_parameters(&left, &right))
}

/// Agreement to about a centimetre on the ground, which forgives rounding in the last digits.
fn close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(1.0)
}

fn horizontal(crs: &Value) -> &Value {
    let crs = parts::unbound(crs);
    parts::unbound(parts::list(&crs["components"]).first().unwrap_or(crs))
}

/// The system that holds the datum.
fn geodetic(crs: &Value) -> &Value {
    crs.get("base_crs").map_or(crs, geodetic)
}

fn same_axes(a: &Value, b: &Value) -> bool {
    let (a, b) = (sorted_axes(a), sorted_axes(b));
    !a.is_empty()
        && a.len() == b.len()
        && a.iter().zip(&b).all(|(a, b)| a.0 == b.0 && close(a.1 / b.1, 1.0))
}

/// Each axis's direction and the size of its unit.
fn sorted_axes(crs: &Value) -> Vec<(&str, f64)> {
    let axes = parts::axes(crs).iter().map(|axis| {
        let factor = Unit::read(&axis["unit"]).map_or(f64::NAN, |unit| unit.factor);
        (axis["direction"].as_str().unwrap_or_default(), factor)
    });
    let mut axes: Vec<_> = axes.collect();
    // At a pole both axes run along meridians; WKT 1 calls them east and north.
    if let [first, second, ..] = &mut axes[..]
        && first.0 == second.0
    {
        (first.0, second.0) = ("east", "north");
    }
    axes.sort_by_key(|axis| axis.0);
    axes
}

fn same_datum(a: &Value, b: &Value) -> bool {
    let (x, y) = (parts::datum(a), parts::datum(b));
    let same_figure =
        match (parts::ellipsoid_size(&x["ellipsoid"]), parts::ellipsoid_size(&y["ellipsoid"])) {
            (Some(x), Some(y)) => close(x.0, y.0) && close(x.1, y.1),
            (x, y) => x.is_none() && y.is_none(),
        };
    // Esri names a datum after its geographic system: `D_ETRS_1989` for ETRS89.
    let named_after =
        |a, b| parts::epsg_code(b).is_some() && datum_name(a) == short_name(parts::name(b));
    let same_identity = match (parts::epsg_code(x), parts::epsg_code(y)) {
        (Some(x), Some(y)) => x == y,
        _ if parts::epsg_code(a).is_some() && parts::epsg_code(a) == parts::epsg_code(b) => true,
        _ => datum_name(a) == datum_name(b) || named_after(a, b) || named_after(b, a),
    };
    same_figure
        && same_identity
        && close(parts::prime_meridian(x).to_radians(), parts::prime_meridian(y).to_radians())
}

fn datum_name(crs: &Value) -> String {
    short_name(parts::name(parts::datum(crs)))
}

/// A datum's name without the words and centuries that writers add or leave out at will.
fn short_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    let words = words.filter(|word| !["d", "datum", "ensemble"].contains(&word.as_str()));
    let short = |word: String| {
        word.strip_prefix("19").filter(|year| year.len() == 2).unwrap_or(&word).to_owned()
    };
    let name: String = words.map(short).collect();
    name.replace("worldgeodeticsystem", "wgs").replace("europeanterrestrialreferencesystem", "etrs")
}

fn same_operation(a: &Value, b: &Value) -> bool {
    a.is_null() == b.is_null()
        && method(a) == method(b)
        && same_parameters(&parameters(a), &parameters(b))
}

fn method(operation: &Value) -> String {
    let method = &operation["method"];
    match (Method::of(method), parts::epsg_code(method)) {
        (Some(known), _) => known.name.to_owned(),
        // Translations are a position vector whose other parameters are zero.
        (None, Some(9603 | 9606)) => "position vector".to_owned(),
        (None, _) => parts::squeeze(parts::name(method)),
    }
}

/// The parameters that differ from their defaults, in metres, radians and ratios.
fn parameters(operation: &Value) -> BTreeMap<String, f64> {
    let entries = parts::list(&operation["parameters"]).iter().filter_map(|parameter| {
        let known = Parameter::of(parameter);
        let key = parts::squeeze(known.map_or(parts::name(parameter), |known| known.name));
        let Some((value, unit)) = parts::measure(parameter, Quantity::Scale) else {
            return Some((format!("{key}={}", parameter["value"]), 0.0));
        };
        let mut value = value * unit.factor;
        // An azimuth of 323 degrees is one of -37.
        if unit.quantity == Quantity::Angle && value > PI + 1e-9 {
            value -= TAU;
        }
        (!close(value, known.map_or(0.0, Parameter::default))).then_some((key, value))
    });
    entries.collect()
}

fn same_parameters(a: &BTreeMap<String, f64>, b: &BTreeMap<String, f64>) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && close(*a.1, *b.1))
}
