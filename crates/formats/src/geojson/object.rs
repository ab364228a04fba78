//! One feature or geometry, borrowed from the file.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use geostrata_model::{Error, Result};
use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::text::{BATCH_BYTES, MAX_COLUMNS, too_many_columns};

/// The member that holds the [`Record`](crate::Record).
pub(super) const RECORD: &str = "geostrata";
/// The member of a feature that holds, as strings, the JSON cells that a property cannot spell.
pub(super) const VERBATIM: &str = "geostrata:verbatim";

/// A string, borrowed unless it has escapes.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

/// Marks an object with more members than a table has columns. An error of serde holds only text.
const TOO_MANY_MEMBERS: &str = "too-many-members";

/// The members of a JSON object in file order, repeats included.
#[derive(Default)]
pub(super) struct Members<'a>(pub(super) Vec<(Cow<'a, str>, &'a RawValue)>);

/// A GeoJSON object of any type, whose coordinates are read as `C`.
#[derive(Default)]
pub(super) struct Object<'a, C> {
    pub(super) ty: Cow<'a, str>,
    pub(super) id: Option<&'a RawValue>,
    pub(super) geometry: Option<Box<Self>>,
    pub(super) properties: Members<'a>,
    pub(super) coordinates: Option<C>,
    pub(super) geometries: Option<Vec<Self>>,
    pub(super) crs: Option<&'a RawValue>,
    pub(super) verbatim: Members<'a>,
    /// The names of members that GeoJSON does not define.
    pub(super) foreign: Vec<Cow<'a, str>>,
}

impl<C> Object<'_, C> {
    pub(super) fn is_feature(&self) -> bool {
        self.ty.eq_ignore_ascii_case("Feature")
    }

    /// The geometry of a feature, or the object itself when it is a bare geometry.
    pub(super) fn shape(&self) -> Option<&Self> {
        if self.is_feature() { self.geometry.as_deref() } else { Some(self) }
    }
}

impl<'a, C: Deserialize<'a> + Default> Deserialize<'a> for Object<'a, C> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<C>(PhantomData<C>);

impl<'a, C: Deserialize<'a> + Default> Visitor<'a> for ObjectVisitor<C> {
    type Value = Object<'a, C>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a GeoJSON object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        const KNOWN: [&str; 8] =
            ["type", "geometry", "properties", "coordinates", "id", "geometries", "crs", VERBATIM];
        let (mut object, mut seen) = (Object::default(), [false; KNOWN.len()]);
        while let Some(Text(name)) = map.next_key()? {
            if let Some(index) = KNOWN.iter().position(|known| *known == name)
                && std::mem::replace(&mut seen[index], true)
            {
                return Err(de::Error::duplicate_field(KNOWN[index]));
            }
            match &*name {
                "type" => object.ty = map.next_value::<Text<'a>>()?.0,
                "geometry" => object.geometry = map.next_value()?,
                "properties" => object.properties = map.next_value()?,
                "coordinates" => object.coordinates = Some(map.next_value()?),
                "id" => object.id = map.next_value()?,
                "geometries" => object.geometries = map.next_value()?,
                "crs" => object.crs = Some(map.next_value()?),
                VERBATIM => object.verbatim = map.next_value()?,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    let is_foreign = name != "bbox" && name != RECORD;
                    object
                        .foreign
                        .extend((is_foreign && object.foreign.len() < MAX_COLUMNS).then_some(name));
                }
            }
        }
        if object.ty.is_empty() {
            return Err(de::Error::custom("an object has no \"type\""));
        }
        Ok(object)
    }
}

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Members::default())
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of properties")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        self.0.reserve(16);
        while let Some((Text(name), value)) = map.next_entry()? {
            if self.0.len() == MAX_COLUMNS {
                return Err(de::Error::custom(TOO_MANY_MEMBERS));
            }
            self.0.push((name, value));
        }
        Ok(self)
    }

    /// PHP writes an empty object as `[]`.
    fn visit_seq<S: de::SeqAccess<'a>>(self, mut items: S) -> Result<Self, S::Error> {
        match items.next_element::<IgnoredAny>()? {
            None => Ok(self),
            Some(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &self)),
        }
    }
}

/// Parses the JSON value at `*at`, and moves past it.
pub(super) fn take<'a, T: Deserialize<'a>>(bytes: &'a [u8], at: &mut usize) -> Result<T> {
    let parse = |bytes: &'a [u8]| {
        let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
        values.next().map(|value| value.map(|value| (value, values.byte_offset())))
    };
    let rest = &bytes[*at..];
    let mut parsed = parse(&rest[..rest.len().min(BATCH_BYTES)]);
    // The few values that reach further are measured first.
    let is_cut = |cause: &serde_json::Error| {
        cause.is_eof() || cause.to_string().starts_with("invalid number")
    };
    if rest.len() > BATCH_BYTES && matches!(&parsed, Some(Err(cause)) if is_cut(cause)) {
        super::size::check(rest)?;
        parsed = parse(rest);
    }
    let (value, length) = parsed.ok_or_else(cut_short)?.map_err(not_geojson)?;
    *at += length;
    Ok(value)
}

pub(super) fn cut_short() -> Error {
    Error::invalid("the file ends too early").with_hint("it is cut short; copy or export it again")
}

pub(super) fn malformed(problem: &str) -> Error {
    Error::invalid(format!("this is not valid GeoJSON: {problem}"))
        .with_hint("correct the file, or export it again as GeoJSON in UTF-8")
}

pub(super) fn not_geojson(cause: serde_json::Error) -> Error {
    // Its line and column count from the start of the value, so they would mislead.
    let problem = cause.to_string();
    let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
    match problem {
        _ if cause.is_eof() => cut_short(),
        TOO_MANY_MEMBERS => too_many_columns(),
        "recursion limit exceeded" => {
            malformed("it is nested more than 127 deep, which is the limit")
        }
        "invalid unicode code point" => crate::text::not_utf8(),
        _ => malformed(problem),
    }
}
