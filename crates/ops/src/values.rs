//! The values of options, as both the command line and JSON spell them.

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Deref;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use geostrata_model::{Error, Result};
use schemars::JsonSchema;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// Names of columns: a list, or one text with commas between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "ListOrText")]
pub struct Names(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of names, or one text with commas between them")]
enum ListOrText {
    List(Vec<String>),
    Text(String),
}

impl From<ListOrText> for Names {
    fn from(given: ListOrText) -> Self {
        match given {
            ListOrText::List(names) => Self(names),
            ListOrText::Text(text) => Self::split(&text),
        }
    }
}

impl Names {
    /// An empty text is the empty list.
    pub fn split(text: &str) -> Self {
        Self(text.split(',').filter(|_| !text.is_empty()).map(str::to_owned).collect())
    }

    /// The two columns of a point.
    pub fn pair(self) -> Result<(String, String)> {
        let pair = <[String; 2]>::try_from(self.0).map(Into::into);
        pair.map_err(|_| Error::invalid("a point needs two columns, as X,Y"))
    }

    pub(crate) fn parse_pair(text: &str) -> Result<Self> {
        Self::split(text).pair().map(|(x, y)| Self(vec![x, y]))
    }
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        names.0
    }
}

impl FromStr for Names {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::split(text))
    }
}

impl JsonSchema for Names {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Names".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
    }
}

/// A value whose syntax the library knows, with the text that it travels as.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String", bound = "T: Clone + FromStr<Err = Error>")]
#[schemars(inline, with = "String", bound = "", description = "", rename = "Spelled")]
pub struct Spelled<T> {
    text: String,
    value: T,
}

/// Reads a value, and keeps the hint in the message, since parsers of options have room for no more.
pub fn parsed<T: FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: Error| match error.hint() {
        Some(hint) => format!("{error}; {hint}"),
        None => error.to_string(),
    })
}

impl<T: FromStr<Err = Error>> FromStr for Spelled<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self { text: text.to_owned(), value: parsed(text)? })
    }
}

impl<T: FromStr<Err = Error>> TryFrom<String> for Spelled<T> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl<T> From<Spelled<T>> for String {
    fn from(spelled: Spelled<T>) -> Self {
        spelled.text
    }
}

impl<T> Deref for Spelled<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A text, or a state's id as a number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a text, or a state's id")]
#[schemars(inline)]
pub enum TextOrState {
    /// A state's id.
    State(geostrata_model::StateId),
    /// A text.
    Text(String),
}

impl From<String> for TextOrState {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// The words that a schema of an enum allows.
pub fn words_of(schema: &Json) -> Vec<String> {
    let own = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]);
    let branches = ["oneOf", "anyOf"].iter().filter_map(|name| schema[name].as_array()).flatten();
    own.filter_map(Json::as_str).map(str::to_owned).chain(branches.flat_map(words_of)).collect()
}

/// The parser of an option whose value is one of the words that JSON has for an enum.
pub fn word<T>() -> impl TypedValueParser<Value = T>
where
    T: JsonSchema + DeserializeOwned + Clone + Send + Sync + 'static,
{
    let words = words_of(T::json_schema(&mut SchemaGenerator::default()).as_value());
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.into()))
}

/// Splits a value in two at the first `SEPARATOR`.
pub fn pair<const SEPARATOR: char>(text: &str) -> Result<(String, String), String> {
    let (left, right) = text.split_once(SEPARATOR).ok_or(format!("it needs a '{SEPARATOR}'"))?;
    Ok((left.to_owned(), right.to_owned()))
}
