//! The small pieces of PROJJSON: ids, units, measures, axes and ellipsoids.

use serde_json::{Value, json};

/// Radians in a degree.
pub(super) const DEGREE: f64 = std::f64::consts::PI / 180.0;

/// What a unit measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quantity {
    Length,
    Angle,
    Scale,
}

impl Quantity {
    /// The unit that PROJJSON writes as a bare name, its size, and the type of all other units.
    fn standard(self) -> (&'static str, f64, &'static str) {
        match self {
            Self::Length => ("metre", 1.0, "LinearUnit"),
            Self::Angle => ("degree", DEGREE, "AngularUnit"),
            Self::Scale => ("unity", 1.0, "ScaleUnit"),
        }
    }

    /// The metre, the degree or unity.
    pub fn unit(self) -> Unit<'static> {
        let (name, factor, _) = self.standard();
        Unit { quantity: self, name, factor }
    }
}

/// A unit of measure.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unit<'a> {
    pub quantity: Quantity,
    pub name: &'a str,
    /// Its size in metres, radians or unity.
    pub factor: f64,
}

impl<'a> Unit<'a> {
    pub fn read(unit: &'a Value) -> Option<Self> {
        [Quantity::Length, Quantity::Angle, Quantity::Scale].into_iter().find_map(|quantity| {
            let (name, _, kind) = quantity.standard();
            if unit == name {
                return Some(quantity.unit());
            }
            let (name, factor) = (unit["name"].as_str()?, unit["conversion_factor"].as_f64()?);
            (unit["type"] == kind && factor > 0.0).then_some(Self { quantity, name, factor })
        })
    }

    pub fn to_json(self) -> Value {
        let (name, factor, kind) = self.quantity.standard();
        if self.is(factor) {
            return json!(name);
        }
        json!({"type": kind, "name": self.name, "conversion_factor": self.factor})
    }

    /// A value in this unit, as a bare number where PROJJSON allows one.
    pub fn measure(self, value: f64) -> Value {
        match self.to_json() {
            Value::String(_) => json!(value),
            unit => json!({"value": value, "unit": unit}),
        }
    }

    /// A value in this unit, in another. Units that differ only by rounding leave its digits alone.
    pub fn convert(self, value: f64, to: Unit<'_>) -> f64 {
        if self.is(to.factor) { value } else { value * self.factor / to.factor }
    }

    fn is(self, factor: f64) -> bool {
        (self.factor / factor - 1.0).abs() < 1e-10
    }
}

/// A bare number in the standard unit, or an object with `value` and `unit`.
pub(super) fn measure(measure: &Value, quantity: Quantity) -> Option<(f64, Unit<'_>)> {
    match (measure.as_f64(), measure.get("unit")) {
        (Some(value), _) => Some((value, quantity.unit())),
        (None, Some(unit)) => Some((measure["value"].as_f64()?, Unit::read(unit)?)),
        (None, None) => Some((measure["value"].as_f64()?, quantity.unit())),
    }
}

/// A measure in metres, degrees or unity.
pub(super) fn standard(value: &Value, quantity: Quantity) -> Option<f64> {
    measure(value, quantity).map(|(value, unit)| unit.convert(value, unit.quantity.unit()))
}

/// An object's first id, or null.
pub(super) fn id(object: &Value) -> &Value {
    object.get("id").unwrap_or(&object["ids"][0])
}

pub(super) fn make_id(authority: &str, code: &str) -> Value {
    json!({"authority": authority, "code": code.parse::<u32>().map_or_else(|_| json!(code), Value::from)})
}

pub(super) fn epsg_code(object: &Value) -> Option<i32> {
    let id = id(object);
    plain(&id["code"]).filter(|_| id["authority"] == "EPSG")?.parse().ok()
}

/// A string or a number, as text.
pub(super) fn plain(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

pub(super) fn name(object: &Value) -> &str {
    object["name"].as_str().unwrap_or("unknown")
}

/// A name without case, spaces and punctuation.
pub(super) fn squeeze(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The items of an array; none for anything else.
pub(super) fn list(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A system without the transformation that is attached to it.
pub(super) fn unbound(crs: &Value) -> &Value {
    crs.get("source_crs").unwrap_or(crs)
}

/// A system's datum or ensemble, or null.
pub(super) fn datum(crs: &Value) -> &Value {
    crs.get("datum").unwrap_or(&crs["datum_ensemble"])
}

pub(super) fn axes(crs: &Value) -> &[Value] {
    list(&crs["coordinate_system"]["axis"])
}

pub(super) fn axis(name: &str, abbreviation: &str, direction: &str, unit: Unit<'_>) -> Value {
    json!({"name": name, "abbreviation": abbreviation, "direction": direction, "unit": unit.to_json()})
}

/// The semi-major axis in metres and the inverse flattening, which is 0 for a sphere.
pub(super) fn ellipsoid_size(ellipsoid: &Value) -> Option<(f64, f64)> {
    let metres = |key: &str| standard(&ellipsoid[key], Quantity::Length);
    let major = metres("semi_major_axis").or_else(|| metres("radius"))?;
    let from_minor = metres("semi_minor_axis")
        .filter(|&minor| minor != major)
        .map(|minor| major / (major - minor));
    Some((major, ellipsoid["inverse_flattening"].as_f64().or(from_minor).unwrap_or(0.0)))
}

/// The longitude of a datum's prime meridian, in degrees.
pub(super) fn prime_meridian(datum: &Value) -> f64 {
    standard(&datum["prime_meridian"]["longitude"], Quantity::Angle).unwrap_or(0.0)
}
