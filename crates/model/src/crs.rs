//! Coordinate reference systems.

use serde::{Deserialize, Serialize};

use crate::Result;

/// A coordinate system, as its source described it. Coordinates are always x then y.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crs {
    code: Option<String>,
}

impl Crs {
    /// Longitude and latitude on WGS 84.
    pub fn crs84() -> Self { todo!() }
    /// Reads `EPSG:28992`, an OGC URN or URL, WKT or PROJJSON.
    pub fn parse(text: &str) -> Result<Self> { todo!() }
    /// A system that a file gives as an authority code, as WKT, or both (which are kept verbatim).
    pub fn from_parts(code: Option<(&str, &str)>, wkt: Option<&str>) -> Result<Self> { todo!() }
    /// The authority and code, such as `("EPSG", "28992")`.
    pub fn code(&self) -> Option<(&str, &str)> { todo!() }
    /// The definition as WKT 1 or 2.
    pub fn wkt(&self) -> Option<String> { todo!() }
    /// The definition as PROJJSON.
    pub fn projjson(&self) -> Option<serde_json::Value> { todo!() }
    /// Whether coordinates mean the same in both, however each is spelled. EPSG:4326 is CRS84.
    pub fn is_equivalent(&self, other: &Self) -> bool { todo!() }
}

/// The code, else the name.
impl std::fmt::Display for Crs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { todo!() }
}
