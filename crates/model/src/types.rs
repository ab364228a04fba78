//! Column types, and the one Arrow type that carries each.

use std::fmt;
use std::str::FromStr;

use arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Crs, Error};

/// The type of a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub enum Type {
    /// No value has been seen yet, so every cell is null.
    Empty,
    /// True or false.
    Boolean,
    /// A 16-bit integer.
    Int16,
    /// A 32-bit integer.
    Int32,
    /// A 64-bit integer.
    Int64,
    /// A 32-bit float.
    Float32,
    /// A 64-bit float.
    Float64,
    /// An exact number: digits in all (at most 38), and digits after the point.
    Decimal(u8, u8),
    /// UTF-8 text.
    Text,
    /// Bytes.
    Binary,
    /// A calendar day.
    Date,
    /// A time of day, in microseconds.
    Time,
    /// A date and time with no zone, in microseconds.
    Timestamp,
    /// A point in time, in microseconds since 1970 in UTC.
    Instant,
    /// A JSON document.
    Json,
    /// A UUID, as text in lower case with hyphens.
    Uuid,
    /// Little-endian ISO WKB.
    Geometry,
}

/// The first name of each type is the one that is shown and stored.
const NAMES: &[(Type, &[&str])] = &[
    (Type::Empty, &["empty"]),
    (Type::Boolean, &["boolean", "bool"]),
    (Type::Int16, &["int16", "smallint"]),
    (Type::Int32, &["int32", "mediumint"]),
    (Type::Int64, &["integer", "int", "int64", "bigint", "long"]),
    (Type::Float32, &["float32"]),
    (Type::Float64, &["number", "float", "float64", "double", "real"]),
    (Type::Text, &["text", "string", "varchar", "utf8"]),
    (Type::Binary, &["binary", "blob"]),
    (Type::Date, &["date"]),
    (Type::Time, &["time"]),
    (Type::Timestamp, &["timestamp", "datetime"]),
    (Type::Instant, &["instant", "timestamptz"]),
    (Type::Json, &["json"]),
    (Type::Uuid, &["uuid", "guid"]),
    (Type::Geometry, &["geometry"]),
];

impl Type {
    /// The Arrow type of every array that holds this type.
    pub fn arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(precision, scale as i8),
            Self::Empty | Self::Text | Self::Json | Self::Uuid => DataType::Utf8,
            Self::Binary | Self::Geometry => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        }
    }

    /// Whether this is one of the three integer types.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int16 | Self::Int32 | Self::Int64)
    }

    /// Whether a column of this type may become `wider`. Every type widens to itself.
    ///
    /// Integers beyond 2^53 do not survive as floats, so that step also needs a look at the values.
    pub fn widens_to(self, wider: Self) -> bool {
        use Type::*;
        match (self, wider) {
            _ if self == wider => true,
            (Empty, _) => true,
            (Binary | Geometry, _) => false,
            (_, Text) => true,
            (Date, Timestamp) => true,
            (Int16, Int32) | (Int16 | Int32, Int64) => true,
            (Int16 | Int32 | Int64 | Float32, Float64) => true,
            (Int16, Decimal(p, s)) => p - s >= 5,
            (Int32, Decimal(p, s)) => p - s >= 10,
            (Int64, Decimal(p, s)) => p - s >= 19,
            (Decimal(p, s), Decimal(q, t)) => t >= s && q - t >= p - s,
            _ => false,
        }
    }

    /// The narrowest of a few types that both widen to.
    pub fn common(self, other: Self) -> Option<Self> {
        [self, other, Self::Float64, Self::Text]
            .into_iter()
            .find(|&wider| self.widens_to(wider) && other.widens_to(wider))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Decimal(precision, scale) = self {
            return f.pad(&format!("decimal({precision},{scale})"));
        }
        f.pad(NAMES.iter().find(|(ty, _)| ty == self).map_or("", |(_, names)| names[0]))
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_lowercase();
        let decimal = || {
            let digits = name.strip_prefix("decimal(")?.strip_suffix(')')?;
            let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Self::Decimal(precision, scale))
        };
        let named = NAMES.iter().find(|(_, names)| names.contains(&name.as_str()));
        named.map(|(ty, _)| *ty).or_else(decimal).ok_or_else(|| {
            let known: Vec<&str> = NAMES[1..].iter().map(|(_, names)| names[0]).collect();
            Error::invalid(format!("{text:?} is not a type"))
                .with_hint(format!("use one of {}, decimal(P,S)", known.join(", ")))
        })
    }
}

impl From<Type> for String {
    fn from(ty: Type) -> Self {
        ty.to_string()
    }
}

impl TryFrom<String> for Type {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// What a geometry column says of its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GeometryInfo {
    /// The coordinate system, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crs: Option<Crs>,
    /// The ISO WKB type code that the source declared, such as 1003 for Polygon Z; 0 for any.
    /// It is a hint for writers, not a constraint.
    pub declared: u32,
    /// How points are joined, in GeoParquet's words, when not by straight lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edges: Option<String>,
}
