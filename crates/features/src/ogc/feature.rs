//! A feature as a client sends it. Values stay as they were written, so no number is rounded.

use std::collections::{HashMap, HashSet};
use std::fmt;

use geostrata_model::convert::quote;
use geostrata_model::{Error, Result};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::json;
use serde_json::value::RawValue;

/// How deeply a patch may reach into a JSON value.
const MAX_DEPTH: usize = 64;

/// The members of a JSON object, in order.
#[derive(Default)]
pub(super) struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'a> Members<'a> {
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| *value)
    }
}

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members::default())
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let mut seen = HashSet::new();
        while let Some((name, value)) = map.next_entry::<String, _>()? {
            if !seen.insert(name.clone()) {
                return Err(de::Error::custom(format!("{} appears twice", quote(&name))));
            }
            self.0.push((name, value));
        }
        Ok(self)
    }
}

fn malformed(problem: impl fmt::Display) -> Error {
    Error::invalid(format!("the body is not a GeoJSON feature: {problem}"))
        .with_hint(r#"send one like {"type":"Feature","geometry":null,"properties":{}}"#)
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(malformed)
}

pub(super) fn is_null(json: &RawValue) -> bool {
    json.get() == "null"
}

/// A feature, or the part of one that a patch changes.
pub(super) struct Feature<'a> {
    pub id: Option<String>,
    pub geometry: Option<&'a RawValue>,
    pub properties: Members<'a>,
}

impl<'a> Feature<'a> {
    /// Reads a whole feature. It has to state its geometry, so that none is removed by oversight.
    pub fn whole(body: &'a [u8]) -> Result<Self> {
        Self::read(body, &["type", "geometry", "properties"])
    }

    pub fn patch(body: &'a [u8]) -> Result<Self> {
        Self::read(body, &[])
    }

    fn read(body: &'a [u8], required: &[&str]) -> Result<Self> {
        let members: Members<'a> = serde_json::from_slice(body).map_err(malformed)?;
        if members
            .get("type")
            .is_some_and(|ty| parse::<String>(ty.get()).ok().as_deref() != Some("Feature"))
        {
            return Err(malformed("its type is not Feature"));
        }
        if let Some(name) = required.iter().find(|name| members.get(name).is_none()) {
            return Err(malformed(format!("it has no member {name}")));
        }
        let properties = match members.get("properties") {
            Some(json) if !is_null(json) => parse(json.get())?,
            Some(_) if required.is_empty() => return Err(malformed("its properties are null")),
            None if members.get("geometry").is_none() => {
                return Err(malformed("it has neither geometry nor properties"));
            }
            _ => Members::default(),
        };
        let text = |id: &RawValue| parse(id.get()).unwrap_or_else(|_| id.get().to_owned());
        let id = members.get("id").filter(|id| !is_null(id)).map(text);
        Ok(Self { id, geometry: members.get("geometry"), properties })
    }
}

/// What a JSON merge patch (RFC 7396) makes of a value.
pub(super) fn merged(target: &str, patch: &RawValue) -> Result<String> {
    merged_within(target, patch, MAX_DEPTH)
}

fn merged_within(target: &str, patch: &RawValue, depth: usize) -> Result<String> {
    if !patch.get().starts_with('{') {
        return Ok(patch.get().to_owned());
    }
    let too_deep = || Error::invalid(format!("the patch is nested more than {MAX_DEPTH} deep"));
    let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
    let old: Members<'_> =
        if target.starts_with('{') { parse(target)? } else { Members::default() };
    let patch: Members<'_> = parse(patch.get())?;
    let mut changes: HashMap<_, _> = patch.0.iter().map(|(name, it)| (name, *it)).collect();
    let mut members = Vec::new();
    let mut add = |name: &String, old: &str, change: Option<&RawValue>| {
        if !change.is_some_and(is_null) {
            let new = change.map_or_else(|| Ok(old.to_owned()), |it| merged_within(old, it, depth));
            members.push(format!("{}:{}", json!(name), new?));
        }
        Ok::<_, Error>(())
    };
    for (name, value) in &old.0 {
        add(name, value.get(), changes.remove(name))?;
    }
    for (name, change) in patch.0.iter().filter(|(name, _)| changes.contains_key(name)) {
        add(name, "null", Some(change))?;
    }
    Ok(format!("{{{}}}", members.join(",")))
}
