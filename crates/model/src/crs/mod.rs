//! Coordinate reference systems.
//!
//! A [`Crs`] keeps only what its source said. Other spellings are worked out on request, always
//! by way of PROJJSON.

mod compare;
mod esri;
mod from_wkt;
mod from_wkt1;
mod methods;
mod node;
mod parts;
#[cfg(test)]
mod tests;
mod to_wkt;
mod to_wkt1;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Result};
use node::Node;

/// Codes of other registers that stand for an EPSG system, axis order aside.
const ALIASES: &[(&str, &str, i32)] = &[
    ("OGC", "CRS84", 4326),
    ("OGC", "CRS84h", 4979),
    ("OGC", "CRS83", 4269),
    ("OGC", "CRS27", 4267),
    ("ESRI", "102100", 3857),
];

/// Authorities besides EPSG whose codes mean the same in every file.
const REGISTERS: &[&str] = &["OGC", "ESRI", "IGNF", "IAU_2015"];

const HINT: &str = "give an EPSG code such as EPSG:28992, or the definition as WKT or PROJJSON";

/// A coordinate system, as its source described it. Coordinates are always x then y.
///
/// ```
/// use geostrata_model::Crs;
///
/// let crs = Crs::parse("urn:ogc:def:crs:EPSG::4326")?;
/// assert_eq!(crs.to_string(), "EPSG:4326");
/// assert!(crs.is_equivalent(&Crs::crs84()));
/// # Ok::<(), geostrata_model::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crs {
    /// `AUTHORITY:CODE`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    code: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wkt: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    projjson: Option<Arc<str>>,
}

impl Crs {
    /// Longitude and latitude on WGS 84.
    pub fn crs84() -> Self {
        Self { code: join_code("OGC", "CRS84"), wkt: None, projjson: None }
    }

    /// Reads `EPSG:28992`, `ESRI:102003`, an OGC URN or URL, WKT or PROJJSON. A code must have a known definition.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.starts_with('{') {
            return Self::from_projjson(text);
        }
        if text.ends_with([']', ')']) {
            return Self::from_parts(None, Some(text));
        }
        let code = split_code(text).ok_or_else(|| {
            Error::invalid(format!("{text:.80} is not a coordinate system")).with_hint(HINT)
        })?;
        let crs = Self::from_parts(Some(code), None)?;
        if let (Some(("ESRI", code)), None) = (crs.code(), crs.epsg())
            && let Ok(code) = code.parse()
        {
            return esri::look_up(code);
        }
        match crs.epsg().map(epsg_utils::epsg_to_wkt2) {
            Some(Ok(_)) => Ok(crs),
            _ => {
                Err(Error::invalid(format!("the coordinate system {crs} is not known"))
                    .with_hint(HINT))
            }
        }
    }

    /// A system that a file gives as an authority code, as WKT, or both (which are kept verbatim).
    ///
    /// The code need not be known. GeoPackage's authority `NONE` and definition `undefined` count
    /// as absent.
    pub fn from_parts(code: Option<(&str, &str)>, wkt: Option<&str>) -> Result<Self> {
        let mut code = code.and_then(|(authority, code)| join_code(authority, code));
        let wkt = wkt
            .filter(|wkt| !wkt.trim().is_empty() && !wkt.trim().eq_ignore_ascii_case("undefined"));
        if code.is_none() {
            let root = wkt.and_then(Node::parse).filter(from_wkt::is_crs).ok_or_else(|| {
                Error::invalid("the coordinate system has neither a code nor well-formed WKT")
                    .with_hint(HINT)
            })?;
            code = from_wkt::id(&root).and_then(|id| code_of_id(&id));
        }
        Ok(Self { code, wkt: wkt.map(Arc::from), projjson: None })
    }

    fn from_projjson(text: &str) -> Result<Self> {
        let invalid = || Error::invalid("the coordinate system is not PROJJSON").with_hint(HINT);
        let definition: Value =
            serde_json::from_str(text).map_err(|cause| invalid().because(cause))?;
        let source = parts::unbound(&definition);
        let code = code_of_id(parts::id(source));
        let body = ["coordinate_system", "components", "datum", "datum_ensemble", "base_crs"];
        if body.iter().any(|key| source.get(key).is_some()) {
            return Ok(Self { code, wkt: None, projjson: Some(text.into()) });
        }
        // Some writers give an object with nothing but an id.
        Ok(Self { code: Some(code.ok_or_else(invalid)?), wkt: None, projjson: None })
    }

    /// The authority and code, such as `("EPSG", "28992")`.
    pub fn code(&self) -> Option<(&str, &str)> {
        self.code.as_deref()?.split_once(':')
    }

    /// The EPSG code that stands for this system: 4326 for CRS84, too.
    pub fn epsg(&self) -> Option<i32> {
        match self.code()? {
            ("EPSG", code) => code.parse().ok(),
            code => ALIASES.iter().find(|alias| (alias.0, alias.1) == code).map(|alias| alias.2),
        }
    }

    /// Whether x and y are longitude and latitude.
    pub fn is_geographic(&self) -> bool {
        self.projjson().is_some_and(|definition| {
            let whole = parts::unbound(&definition);
            let horizontal = whole["components"].get(0).map_or(whole, parts::unbound);
            horizontal["type"] == "GeographicCRS"
        })
    }

    /// The unit of x and y as `m`, `ft` or `°`, or else by its name.
    pub(crate) fn unit_symbol(&self) -> Option<String> {
        let definition = self.projjson()?;
        let whole = parts::unbound(&definition);
        let horizontal = whole["components"].get(0).map_or(whole, parts::unbound);
        let unit = parts::Unit::read(&parts::axes(horizontal).first()?["unit"])?;
        // The feet of all surveys are within a thousandth of each other.
        let is_near = |size: f64| (unit.factor / size - 1.0).abs() < 1e-3;
        let symbol = match unit.quantity {
            parts::Quantity::Length if is_near(1.0) => "m",
            parts::Quantity::Length if is_near(0.3048) => "ft",
            parts::Quantity::Angle if is_near(1_f64.to_radians()) => "°",
            _ => unit.name,
        };
        Some(symbol.to_owned())
    }

    /// The definition as WKT: verbatim when the source gave WKT, else WKT 2.
    pub fn wkt(&self) -> Option<String> {
        self.wkt.as_deref().map(str::to_owned).or_else(|| self.wkt2())
    }

    /// The definition as WKT 1, for a GeoPackage's `definition`. There is none for systems that
    /// need WKT 2, such as 3D geographic ones and rare projections.
    pub fn wkt1(&self) -> Option<String> {
        match self.source_wkt() {
            Some((text, root)) if from_wkt1::is_crs(&root) => Some(text.to_owned()),
            _ => to_wkt1::crs(&self.projjson()?),
        }
    }

    /// The definition as WKT 2, for a GeoPackage's `gpkg_crs_wkt` extension.
    pub fn wkt2(&self) -> Option<String> {
        match self.source_wkt() {
            Some((text, root)) if !from_wkt1::is_crs(&root) => Some(text.to_owned()),
            _ => to_wkt::crs(&self.projjson()?),
        }
    }

    /// The definition as PROJJSON. There is none for an unknown code, or for WKT that names a
    /// projection or a kind of system that is not understood.
    pub fn projjson(&self) -> Option<Value> {
        if let Some(text) = &self.projjson {
            return serde_json::from_str(text).ok();
        }
        let Some((_, root)) = self.source_wkt() else { return self.registered() };
        let mut own = from_wkt::crs(&root);
        if own.is_none() || from_wkt1::is_crs(&root) {
            // WKT 1 says less than the register does.
            let agrees =
                |full: &Value| own.as_ref().is_none_or(|own| !compare::contradict(own, full));
            if let Some(registered) = self.registered().filter(agrees) {
                return Some(registered);
            }
        }
        if let (Some(own), Some((authority, code))) = (&mut own, self.code())
            && own["type"] != "BoundCRS"
            && self.is_registered()
        {
            own["id"] = parts::make_id(authority, code);
        }
        own
    }

    /// Whether coordinates mean the same in both, however each is spelled. EPSG:4326 is CRS84.
    ///
    /// Two different EPSG codes are two systems, so 3D EPSG:4979 (CRS84h) is not EPSG:4326.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        if self == other {
            return true;
        }
        let registered = self.is_registered() && other.is_registered();
        let same_code = match (self.epsg(), other.epsg()) {
            (Some(a), Some(b)) if registered && a != b => return false,
            (Some(a), Some(b)) => a == b,
            _ => self.code.is_some() && self.code == other.code,
        };
        if same_code
            && (self.is_bare() && other.is_bare() || registered && self.epsg() == Some(4326))
        {
            return true;
        }
        match (self.projjson(), other.projjson()) {
            // People edit a definition and leave its id in place.
            (Some(a), Some(b)) if same_code && registered => !compare::contradict(&a, &b),
            (Some(a), Some(b)) => compare::same(&a, &b),
            _ if same_code && (registered || self.is_bare() || other.is_bare()) => true,
            _ => self.source_wkt().zip(other.source_wkt()).is_some_and(|(a, b)| a.1 == b.1),
        }
    }

    fn is_bare(&self) -> bool {
        self.wkt.is_none() && self.projjson.is_none()
    }

    /// Whether the code is a public one. Files number their own systems freely, above EPSG's range.
    fn is_registered(&self) -> bool {
        self.epsg().is_some_and(|code| (1024..=32767).contains(&code))
            || self.code().is_some_and(|(authority, _)| REGISTERS.contains(&authority))
    }

    fn source_wkt(&self) -> Option<(&str, Node)> {
        let text = self.wkt.as_deref()?;
        Some((text, Node::parse(text)?))
    }

    /// The definition that the code stands for.
    fn registered(&self) -> Option<Value> {
        let mut definition = from_wkt::epsg(self.epsg()?)?;
        if let Some(("OGC", code)) = self.code() {
            definition["name"] = json!(format!("{} ({code})", definition["name"].as_str()?));
            definition["coordinate_system"]["axis"].as_array_mut()?.swap(0, 1);
            definition["id"] = parts::make_id("OGC", code);
        }
        Some(definition)
    }
}

/// The code, else the name.
impl fmt::Display for Crs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(code) = &self.code {
            return f.pad(code);
        }
        let name = match self.projjson() {
            Some(definition) => parts::unbound(&definition)["name"].as_str().map(str::to_owned),
            None => self.source_wkt().and_then(|(_, root)| root.text(0).map(str::to_owned)),
        };
        f.pad(name.as_deref().filter(|name| !name.is_empty()).unwrap_or("unnamed"))
    }
}

/// The one spelling of a code.
fn join_code(authority: &str, code: &str) -> Option<Arc<str>> {
    let (authority, code) = (authority.trim().to_uppercase(), code.trim());
    if authority.is_empty() || authority == "NONE" || code.is_empty() {
        return None;
    }
    let alias =
        ALIASES.iter().find(|alias| alias.0 == authority && alias.1.eq_ignore_ascii_case(code));
    Some(format!("{authority}:{}", alias.map_or(code, |alias| alias.1)).into())
}

fn code_of_id(id: &Value) -> Option<Arc<str>> {
    join_code(id["authority"].as_str()?, &parts::plain(&id["code"])?)
}

/// The authority and code in a name, URN or URL.
fn split_code(text: &str) -> Option<(&str, &str)> {
    if text.parse::<u32>().is_ok() {
        return Some(("EPSG", text));
    }
    let words: Vec<&str> = text.split([':', '/']).collect();
    let is = |word: &str, expected: &str| word.eq_ignore_ascii_case(expected);
    match words[..] {
        [code] if is(code, "CRS84") || is(code, "CRS84h") => Some(("OGC", code)),
        [authority, "84"] if is(authority, "CRS") => Some(("OGC", "CRS84")),
        [authority, code] => Some((authority, code)),
        [.., def, crs, authority, _, code] | [.., def, crs, authority, code]
            if is(def, "def") && is(crs, "crs") =>
        {
            Some((authority, code))
        }
        _ => None,
    }
    .filter(|&(authority, code)| join_code(authority, code).is_some())
}
