//! The types of geometry, and their codes and names.

use std::fmt;

use crate::Error;

/// A type of geometry, apart from its dimensions. The number is its ISO WKB code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "these are the names in ISO 13249-3")]
pub enum Kind {
    Point = 1,
    LineString = 2,
    Polygon = 3,
    MultiPoint = 4,
    MultiLineString = 5,
    MultiPolygon = 6,
    GeometryCollection = 7,
    CircularString = 8,
    CompoundCurve = 9,
    CurvePolygon = 10,
    MultiCurve = 11,
    MultiSurface = 12,
    PolyhedralSurface = 15,
    Tin = 16,
    Triangle = 17,
}

impl Kind {
    /// Every kind, in order of code.
    pub const ALL: [Self; 15] = {
        use Kind::*;
        [
            Point,
            LineString,
            Polygon,
            MultiPoint,
            MultiLineString,
            MultiPolygon,
            GeometryCollection,
            CircularString,
            CompoundCurve,
            CurvePolygon,
            MultiCurve,
            MultiSurface,
            PolyhedralSurface,
            Tin,
            Triangle,
        ]
    };

    /// The kind with this two-dimensional code.
    #[inline]
    pub fn from_code(code: u32) -> Option<Self> {
        match code {
            1..=12 => Some(Self::ALL[code as usize - 1]),
            15..=17 => Some(Self::ALL[code as usize - 3]),
            _ => None,
        }
    }

    /// The kind with this name, whatever the case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    /// The name as GeoJSON and GeoParquet spell it, such as `MultiPolygon`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Point => "Point",
            Self::LineString => "LineString",
            Self::Polygon => "Polygon",
            Self::MultiPoint => "MultiPoint",
            Self::MultiLineString => "MultiLineString",
            Self::MultiPolygon => "MultiPolygon",
            Self::GeometryCollection => "GeometryCollection",
            Self::CircularString => "CircularString",
            Self::CompoundCurve => "CompoundCurve",
            Self::CurvePolygon => "CurvePolygon",
            Self::MultiCurve => "MultiCurve",
            Self::MultiSurface => "MultiSurface",
            Self::PolyhedralSurface => "PolyhedralSurface",
            Self::Tin => "TIN",
            Self::Triangle => "Triangle",
        }
    }

    /// Whether this is one of the seven kinds that GeoJSON and GeoParquet hold.
    pub fn is_simple(self) -> bool {
        self <= Self::GeometryCollection
    }

    /// Whether this is one of the five kinds that may hold arcs.
    pub fn is_curved(self) -> bool {
        (Self::CircularString..=Self::MultiSurface).contains(&self)
    }

    /// Whether its parts are rings around an area.
    pub(super) fn is_area(self) -> bool {
        matches!(self, Self::Polygon | Self::Triangle | Self::CurvePolygon)
    }

    /// The kinds that its members may have. WKT does not name the first, except in a collection.
    #[inline]
    pub(super) fn members(self) -> &'static [Self] {
        use Kind::*;
        match self {
            Point | LineString | CircularString | Polygon | Triangle => &[],
            MultiPoint => &[Point],
            MultiLineString => &[LineString],
            MultiPolygon | PolyhedralSurface => &[Polygon],
            GeometryCollection => &Self::ALL,
            CompoundCurve => &[LineString, CircularString],
            CurvePolygon | MultiCurve => &[LineString, CircularString, CompoundCurve],
            MultiSurface => &[Polygon, CurvePolygon],
            Tin => &[Triangle],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A kind with its dimensions. It is displayed as GeoParquet names it, such as `Polygon Z`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct ShapeType {
    /// The kind.
    pub kind: Kind,
    /// Whether points have a height.
    pub z: bool,
    /// Whether points have a measure.
    pub m: bool,
}

impl ShapeType {
    /// The type with this ISO WKB code.
    #[inline]
    pub fn from_code(code: u32) -> Option<Self> {
        let (kind, dimensions) = (Kind::from_code(code % 1000)?, code / 1000);
        (dimensions < 4).then_some(Self { kind, z: dimensions & 1 != 0, m: dimensions & 2 != 0 })
    }

    /// The ISO WKB code, such as 1003 for Polygon Z.
    pub fn code(self) -> u32 {
        self.kind as u32 + 1000 * u32::from(self.z) + 2000 * u32::from(self.m)
    }

    /// How many numbers make a point.
    #[inline]
    pub fn dimensions(self) -> usize {
        2 + usize::from(self.z) + usize::from(self.m)
    }

    /// Appends the five bytes that start a normalized value of this type.
    pub fn write_header(self, out: &mut Vec<u8>) {
        out.push(1);
        out.extend_from_slice(&self.code().to_le_bytes());
    }

    /// Whether a column of this type holds a geometry of the type `other`. It has to have the same
    /// dimensions, and may be a single part where there can be several, or straight where there
    /// can be arcs.
    pub fn holds(self, other: Self) -> bool {
        use Kind::*;
        let is_simpler = matches!(
            (self.kind, other.kind),
            (CurvePolygon, Polygon) | (MultiCurve, MultiLineString) | (MultiSurface, MultiPolygon)
        );
        let is_member = self.kind != CurvePolygon && self.kind.members().contains(&other.kind);
        (self.z, self.m) == (other.z, other.m)
            && (self.kind == other.kind || is_simpler || is_member)
    }

    /// What follows the kind's name.
    pub(super) fn suffix(self) -> &'static str {
        ["", " Z", " M", " ZM"][usize::from(self.z) + 2 * usize::from(self.m)]
    }
}

impl fmt::Display for ShapeType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind, self.suffix())
    }
}

/// Reads `MultiPolygon Z` and `multipolygonz` alike.
impl std::str::FromStr for ShapeType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let squeezed = |text: &str| text.replace(' ', "").to_ascii_lowercase();
        let mut all = (0..4000).filter_map(Self::from_code);
        all.find(|ty| squeezed(&ty.to_string()) == squeezed(text)).ok_or_else(|| {
            Error::invalid(format!("{text:?} is not a type of geometry"))
                .with_hint("write it like Point, LineString M or MultiPolygon Z")
        })
    }
}

impl From<ShapeType> for String {
    fn from(ty: ShapeType) -> Self {
        ty.to_string()
    }
}

impl TryFrom<String> for ShapeType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
