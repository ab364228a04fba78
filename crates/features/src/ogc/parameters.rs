//! Query parameters. One that the API document does not list is an error.

use geostrata_model::convert::quote;
use geostrata_model::{Column, Error, Result, Table, Type};

/// The names and values of a request's query, in order.
pub type Query = [(String, String)];

/// The parameters of a list of features, besides `f` and the properties.
pub(super) const OF_ITEMS: [&str; 10] = [
    "limit",
    "offset",
    "cursor",
    "crs",
    "bbox",
    "bbox-crs",
    "datetime",
    "filter",
    "filter-lang",
    "filter-crs",
];

/// The columns that a parameter of their own name selects by.
pub(super) fn properties(table: &Table) -> impl Iterator<Item = &Column> {
    let is_free = |name: &str| name != "f" && !OF_ITEMS.contains(&name);
    table
        .columns
        .iter()
        .filter(move |it| is_queryable(it) && it.ty != Type::Geometry && is_free(&it.name))
}

pub(super) fn is_queryable(column: &Column) -> bool {
    !matches!(column.ty, Type::Json | Type::Binary | Type::Empty)
}

/// Fails unless the query is that of a document, which takes only `f=json`.
pub fn require_plain(query: &Query) -> Result<()> {
    Parameters::new(query, &[]).map(drop)
}

/// A query that has no unknown or repeated names.
#[derive(Clone, Copy)]
pub(super) struct Parameters<'a>(&'a Query);

impl<'a> Parameters<'a> {
    pub fn new(query: &'a Query, known: &[&str]) -> Result<Self> {
        for (index, (name, value)) in query.iter().enumerate() {
            if name != "f" && !known.contains(&name.as_str()) {
                let known = [&["f"], known].concat().join(", ");
                return Err(Error::invalid(format!("there is no parameter {}", quote(name)))
                    .with_hint(format!("the parameters here are {known}")));
            }
            if query[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::invalid(format!("the parameter {name} is given twice")));
            }
            if name == "f" && !matches!(value.as_str(), "json" | "geojson") {
                let error = Error::invalid(format!("there is no format {}", quote(value)));
                return Err(error.with_hint("use f=json, or leave it out"));
            }
        }
        Ok(Self(query))
    }

    pub fn get(self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// A whole number. One that is too large to hold counts as the largest that is not.
    pub fn number(self, name: &str, least: u64) -> Result<Option<u64>> {
        let Some(text) = self.get(name) else { return Ok(None) };
        let is_digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        match text.parse().unwrap_or(u64::MAX) {
            number if is_digits && number >= least => Ok(Some(number)),
            _ => Err(Error::invalid(format!("{name} is a whole number from {least} up"))),
        }
    }

    /// The query as text, without some of its parameters.
    pub fn without(self, names: &[&str]) -> String {
        let kept = self.0.iter().filter(|(name, _)| !names.contains(&name.as_str()));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish()
    }
}
