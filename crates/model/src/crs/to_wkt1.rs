//! From PROJJSON to WKT 1 as GDAL reads it, for the systems that it can express.

use serde_json::Value;

use super::from_wkt1::shift_parameters;
use super::methods::{COLOMBIA_URBAN, Method, PSEUDO_MERCATOR, Parameter};
use super::node::{quote, write};
use super::parts::{self, Quantity, Unit};
use super::to_wkt::word;

pub(super) fn crs(object: &Value) -> Option<String> {
    let (object, shift) = match object.get("source_crs") {
        Some(source) if source["type"] != "CompoundCRS" => (source, shift(object)?),
        _ => (object, String::new()),
    };
    match object["type"].as_str()? {
        "GeographicCRS" => geographic(object, shift),
        "ProjectedCRS" => projected(object, shift),
        "VerticalCRS" => {
            let datum = named("VERT_DATUM", parts::datum(object), ["2005".to_owned()]);
            Some(named("VERT_CS", object, [datum, unit_and_axes(object, 1)?]))
        }
        "EngineeringCRS" => {
            let datum = named("LOCAL_DATUM", parts::datum(object), ["32767".to_owned()]);
            Some(named("LOCAL_CS", object, [datum, unit_and_axes(object, 2)?]))
        }
        "CompoundCRS" => {
            let components = parts::list(&object["components"]).iter().map(crs);
            Some(named("COMPD_CS", object, components.collect::<Option<Vec<_>>>()?))
        }
        _ => None,
    }
}

fn named(keyword: &str, object: &Value, items: impl IntoIterator<Item = String>) -> String {
    let id = parts::id(object);
    let id = id["authority"].as_str().zip(parts::plain(&id["code"]));
    let id = id.map(|(authority, code)| write("AUTHORITY", [quote(authority), quote(&code)]));
    let name = parts::name(object);
    write(
        keyword,
        [quote(name.strip_suffix(" ensemble").unwrap_or(name))].into_iter().chain(items).chain(id),
    )
}

fn geographic(crs: &Value, shift: String) -> Option<String> {
    let datum = parts::datum(crs);
    let (major, flattening) = parts::ellipsoid_size(&datum["ellipsoid"])?;
    let ellipsoid =
        named("SPHEROID", &datum["ellipsoid"], [major.to_string(), flattening.to_string()]);
    let meridian = match datum.get("prime_meridian") {
        Some(meridian) => {
            let longitude =
                Quantity::Angle.unit().convert(parts::prime_meridian(datum), first_unit(crs)?);
            named("PRIMEM", meridian, [longitude.to_string()])
        }
        None => r#"PRIMEM["Greenwich",0]"#.to_owned(),
    };
    Some(named(
        "GEOGCS",
        crs,
        [named("DATUM", datum, [ellipsoid, shift]), meridian, unit_and_axes(crs, 2)?],
    ))
}

fn projected(crs: &Value, shift: String) -> Option<String> {
    let base = &crs["base_crs"];
    let method = Method::of(&crs["conversion"]["method"])?;
    if method.code == COLOMBIA_URBAN {
        return None;
    }
    let mut items = vec![geographic(base, shift)?, write("PROJECTION", [quote(method.wkt1[0])])];
    let mut all_zero = true;
    for given in parts::list(&crs["conversion"]["parameters"]) {
        let (parameter, (value, unit)) =
            (Parameter::of(given)?, parts::measure(given, Quantity::Scale)?);
        all_zero &= value == 0.0;
        if !method.parameters().any(|known| known.code == parameter.code) {
            if value == parameter.default() {
                continue;
            }
            return None;
        }
        let value = match parameter.quantity {
            Quantity::Angle => unit.convert(value, first_unit(base)?),
            Quantity::Length => unit.convert(value, first_unit(crs)?),
            Quantity::Scale => unit.convert(value, Quantity::Scale.unit()),
        };
        items.push(write("PARAMETER", [quote(method.wkt1_name(parameter)), value.to_string()]));
    }
    items.push(unit_and_axes(crs, 2)?);
    if method.code == PSEUDO_MERCATOR {
        let (radius, _) = parts::ellipsoid_size(&parts::datum(base)["ellipsoid"])?;
        if !all_zero || first_unit(crs)?.factor != 1.0 {
            return None;
        }
        let sphere = format!(
            "+proj=merc +a={radius} +b={radius} +lat_ts=0 +lon_0=0 +x_0=0 +y_0=0 +k=1 +units=m +nadgrids=@null +wktext +no_defs"
        );
        items.push(write("EXTENSION", [quote("PROJ4"), quote(&sphere)]));
    }
    Some(named("PROJCS", crs, items))
}

fn first_unit(crs: &Value) -> Option<Unit<'_>> {
    Unit::read(&parts::axes(crs).first()?["unit"])
}

/// The unit and the axes, provided that there are `count` of them.
fn unit_and_axes(crs: &Value, count: usize) -> Option<String> {
    let (unit, axes) = (first_unit(crs)?, parts::axes(crs));
    let mut items = vec![write("UNIT", [quote(unit.name), unit.factor.to_string()])];
    for axis in axes {
        let direction = word(&axis["direction"])?.to_uppercase();
        if !["NORTH", "SOUTH", "EAST", "WEST", "UP", "DOWN"].contains(&direction.as_str()) {
            return None;
        }
        items.push(write("AXIS", [quote(parts::name(axis)), direction]));
    }
    (axes.len() == count).then(|| items.join(","))
}

/// The `TOWGS84` of a system bound to WGS 84 by translations or a position vector.
fn shift(bound: &Value) -> Option<String> {
    let transformation = &bound["transformation"];
    let method = parts::epsg_code(&transformation["method"])?;
    if parts::epsg_code(&bound["target_crs"]) != Some(4326) || !matches!(method, 9603 | 9606) {
        return None;
    }
    let values = shift_parameters().map(|(_, code, unit)| {
        let given = parts::list(&transformation["parameters"])
            .iter()
            .find(|given| parts::epsg_code(given) == Some(code));
        let (value, given_in) =
            given.map_or(Some((0.0, unit)), |given| parts::measure(given, unit.quantity))?;
        Some(given_in.convert(value, unit).to_string())
    });
    Some(write("TOWGS84", values.collect::<Option<Vec<_>>>()?))
}
