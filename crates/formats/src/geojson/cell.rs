//! The value of one property.

use std::borrow::Cow;

use geostrata_model::convert::{Builder, Inference};
use geostrata_model::{Error, Result, Type};
use serde_json::value::RawValue;

use super::object::{Text, not_geojson};
use crate::Loss;
use crate::text::push_text;

pub(super) enum Cell<'a> {
    Null,
    /// A number, `true` or `false`, as it is written.
    Literal(&'a str),
    String(Cow<'a, str>),
    /// An array or object, as it is written.
    Nested(&'a str),
}

impl<'a> Cell<'a> {
    #[inline]
    pub(super) fn of(value: &'a RawValue) -> Result<Self> {
        let json = value.get();
        Ok(match json.as_bytes() {
            [b'n', ..] => Self::Null,
            [b'[' | b'{', ..] => Self::Nested(json),
            [b'"', inside @ .., b'"'] if !inside.contains(&b'\\') => {
                Self::String(json[1..json.len() - 1].into())
            }
            [b'"', ..] => {
                Self::String(serde_json::from_str::<Text<'_>>(json).map_err(not_geojson)?.0)
            }
            _ => Self::Literal(json),
        })
    }

    /// A string's contents, or the JSON of anything else.
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Null => "null",
            Self::Literal(json) | Self::Nested(json) => json,
            Self::String(text) => text,
        }
    }
}

/// Adds a property's value to a column of any type.
#[inline]
pub(super) fn push(builder: &mut Builder, value: &RawValue, loss: Loss) -> Result<()> {
    match Cell::of(value)? {
        Cell::Null => {
            builder.push_null();
            Ok(())
        }
        Cell::Nested(json) => builder.push_text(&compact(json)),
        _ if builder.ty() == Type::Json => builder.push_text(value.get()),
        cell => push_text(builder, cell.text(), loss),
    }
}

/// Valid JSON without the spaces between its tokens, so that indenting a file changes no value.
pub(super) fn compact(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let keep = |&c: &char| {
        in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(keep).collect()
}

/// The kinds of value that one property has had.
#[derive(Clone, Copy, Default)]
pub(super) struct Kinds {
    literals: Inference,
    strings: Inference,
    has_nested: bool,
}

impl Kinds {
    #[inline]
    pub(super) fn add(&mut self, cell: &Cell<'_>) {
        match cell {
            Cell::Null => {}
            Cell::Literal(json) => self.literals.add(json),
            Cell::String(text) if !text.is_empty() && text.trim_ascii() == text => {
                self.strings.add(text)
            }
            Cell::String(_) => self.strings = Inference::TEXT,
            Cell::Nested(_) => self.has_nested = true,
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.literals.merge(other.literals);
        self.strings.merge(other.strings);
        self.has_nested |= other.has_nested;
    }

    pub(super) fn ty(self) -> Type {
        match (self.literals.ty(), self.strings.ty()) {
            _ if self.has_nested => Type::Json,
            (ty, Type::Empty)
            | (Type::Empty, ty @ (Type::Date | Type::Timestamp | Type::Instant)) => ty,
            _ => Type::Text,
        }
    }
}

pub(super) fn repeated(name: &str) -> Error {
    Error::invalid("the property appears twice")
        .in_column(name)
        .with_hint("remove or rename one; names must differ by more than case")
}
