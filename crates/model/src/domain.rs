//! Domains: named sets of values that columns share.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Type;

/// A list of codes with labels, or a range. It is known by its name alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Domain {
    /// The name. It differs by more than case from that of every other domain.
    pub name: String,
    /// The type of its values.
    #[serde(rename = "type")]
    pub ty: Type,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The least value of a range, as text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "crate::typed::optional")]
    pub min: Option<String>,
    /// The greatest value of a range, as text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "crate::typed::optional")]
    pub max: Option<String>,
    /// What an editor gives the parts of a feature that it splits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<SplitPolicy>,
    /// What an editor gives a feature that it merges from several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<MergePolicy>,
    /// The codes, in the order of a drop-down list. A range has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<Code>,
}

/// One value of a domain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Code {
    /// The value that is stored, as text.
    #[serde(deserialize_with = "crate::typed::text")]
    pub code: String,
    /// What people see in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// What the parts of a split feature get, if not the column's default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SplitPolicy {
    /// Each gets the value of the whole.
    Duplicate,
    /// Each gets its share of the value, by length or area.
    GeometryRatio,
}

/// What a merged feature gets, if not the column's default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MergePolicy {
    /// The sum of the values.
    Sum,
    /// Their mean, weighted by length or area.
    GeometryWeighted,
}

impl Domain {
    /// A domain that has neither codes nor bounds yet.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        let (description, min, max, split, merge, codes) = Default::default();
        Self { name: name.into(), ty, description, min, max, split, merge, codes }
    }

    /// Whether it is a range, and not a list of codes.
    pub fn is_range(&self) -> bool {
        self.min.is_some() || self.max.is_some()
    }
}

/// Its values in words, such as `PVC (Plastic), DI` or `from 0 to 30`.
impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.min, &self.max) {
            (Some(min), Some(max)) => write!(f, "from {min} to {max}"),
            (Some(min), None) => write!(f, "at least {min}"),
            (None, Some(max)) => write!(f, "at most {max}"),
            (None, None) if self.codes.is_empty() => f.write_str("no codes"),
            (None, None) => {
                f.write_str(&Vec::from_iter(self.codes.iter().map(Code::to_string)).join(", "))
            }
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.label {
            Some(label) => write!(f, "{} ({label})", self.code),
            None => f.write_str(&self.code),
        }
    }
}
