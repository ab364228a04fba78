//! The client that asks, since QGIS needs other answers than the standard's to edit safely.
//!
//! Each method says what QGIS 3.44 gets wrong. `interop/test_qgis.py` shows it with QGIS itself.

use std::borrow::Cow;

use geostrata_model::Type;

use super::collection::segment;

/// The kind of program that a request comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Client {
    /// One that follows the standard.
    #[default]
    Standard,
    /// QGIS, or a program that is built on it.
    Qgis,
}

impl Client {
    /// The client that a `User-Agent` header names. QGIS adds its name to whatever its user sets.
    pub fn from_user_agent(user_agent: &str) -> Self {
        let is_qgis = user_agent.split(' ').any(|product| product.starts_with("QGIS/"));
        if is_qgis { Self::Qgis } else { Self::Standard }
    }

    /// The `id` of the feature with this key.
    ///
    /// QGIS appends an id to the URL without escaping it, so its request to delete `A#2` would
    /// delete `A`. It is given ids that are percent-encoded already.
    pub(super) fn feature_id(self, key: &str) -> Cow<'_, str> {
        match self {
            Self::Standard => key.into(),
            Self::Qgis => segment(key).into(),
        }
    }

    /// The same GeoJSON, with the escapes that the client reads correctly.
    ///
    /// QGIS takes `\"` for a backslash, and cannot read a page on which a text ends in `\\`. It
    /// is given both characters as Unicode escapes.
    pub(super) fn escape(self, json: String) -> String {
        match self {
            Self::Qgis if json.contains('\\') => {
                json.replace(r"\\", r"\u005c").replace(r#"\""#, r"\u0022")
            }
            _ => json,
        }
    }

    /// Whether a property of this type is declared, served and taken back as plain text.
    ///
    /// A split copies each value to a new feature, and QGIS copies only text faithfully. It sends
    /// a `date-time` back in the computer's time zone without an offset, which loses an instant.
    /// It sends null for a JSON value that is not an object, and leaves out a second geometry.
    pub(super) fn needs_as_text(self, ty: Type) -> bool {
        self == Self::Qgis && matches!(ty, Type::Instant | Type::Json | Type::Geometry)
    }

    /// Another spelling to try for a JSON number that does not fit this type.
    ///
    /// QGIS holds every number as a 64-bit float, and writes some with more digits than they need:
    /// 0.000649 comes back as 0.0006489999999999999, which a narrower column would refuse.
    pub(super) fn shorten_number(self, ty: Type, json: &str) -> Option<String> {
        let applies = self == Self::Qgis && matches!(ty, Type::Decimal(..) | Type::Float32);
        let float = json.parse::<f64>().ok().filter(|float| applies && float.is_finite())?;
        Some(float.to_string())
    }

    /// Whether a declared geometry type makes the client drop Z.
    ///
    /// The schema has no way to declare Z. QGIS takes a declared type for 2D, and without one
    /// takes the type of the first features.
    pub(super) fn flattens_declared_geometry(self) -> bool {
        self == Self::Qgis
    }

    /// Whether the client translates its user's filters into CQL2 with their meaning intact.
    ///
    /// QGIS doubles backslashes, converts local times to UTC, and leaves `+` unescaped in the URL,
    /// where it means a space. If it is offered no queryables, it tests the filter itself. Offering
    /// only some is not safe: it ignores the operands of an `AND` that it cannot send.
    pub(super) fn translates_filters(self) -> bool {
        self != Self::Qgis
    }
}
