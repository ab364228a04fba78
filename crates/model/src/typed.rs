//! Reading values that are kept as text, and that people write without quotes where they can.

use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(untagged, expecting = "a text, a number, true or false")]
enum Typed {
    Text(String),
    Integer(i64),
    Float(f64),
    Boolean(bool),
}

impl From<Typed> for String {
    fn from(typed: Typed) -> Self {
        match typed {
            Typed::Text(text) => text,
            Typed::Integer(value) => value.to_string(),
            Typed::Float(value) => value.to_string(),
            Typed::Boolean(value) => value.to_string(),
        }
    }
}

pub(crate) fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Typed::deserialize(from).map(Into::into)
}

pub(crate) fn optional<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Typed>::deserialize(from)?.map(Into::into))
}

pub(crate) fn list<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::<Vec<Typed>>::deserialize(from)?
        .map(|all| all.into_iter().map(Into::into).collect()))
}
