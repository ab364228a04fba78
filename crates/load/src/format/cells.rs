//! What a format says of cells that hold more than a value, and of sheets that are wide.

use std::collections::BTreeMap;

use geostrata_model::same_name;
use serde::{Deserialize, Deserializer, Serialize};

use super::Section;
use super::declaration::plain;

/// The marks of a censored column that lists none, each with its flag.
const USUAL_MARKS: [(&str, &str); 8] = [
    ("<", "<"),
    ("<=", "<="),
    ("≤", "<="),
    (">", ">"),
    (">=", ">="),
    ("≥", ">="),
    ("ND<", "<"),
    ("ND", "ND"),
];

/// How a censored result, such as `<0.5` or `ND<10`, is split into a flag and a limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Censored {
    /// A text column in the tables, which gets the flag.
    pub flag: String,
    /// A column in the tables, which gets the number after the mark.
    pub limit: String,
    /// What may stand before the number, each with the flag that it gives.
    #[serde(default = "usual_marks")]
    pub marks: BTreeMap<String, String>,
    /// The flag of a number that has no mark.
    pub otherwise: Option<String>,
}

/// How a wide sheet, with a column for each analyte or the like, becomes a row for each cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unpivot {
    /// The section's column that gets the cell.
    pub value: String,
    /// The section's column that gets the cell's heading. With it, a heading need not be listed.
    pub heading: Option<String>,
    /// The headings, each with the values that it stands for in some of the section's columns.
    #[serde(default, deserialize_with = "headings")]
    pub headings: BTreeMap<String, BTreeMap<String, String>>,
    /// The section's columns that may be repeated after each heading, such as a date of analysis.
    #[serde(default)]
    pub followed_by: Vec<String>,
}

fn usual_marks() -> BTreeMap<String, String> {
    USUAL_MARKS.iter().map(|&(mark, flag)| (mark.to_owned(), flag.to_owned())).collect()
}

fn headings<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, BTreeMap<String, String>>, D::Error> {
    let mut headings = BTreeMap::new();
    for (heading, values) in BTreeMap::<String, BTreeMap<String, toml::Value>>::deserialize(from)? {
        let values = values.into_iter().map(|(column, value)| Ok((column, plain(value)?)));
        let values = values.collect::<Result<_, D::Error>>()?;
        if headings.insert(single_spaced(&heading), values).is_some() {
            return Err(serde::de::Error::custom(format!("heading {heading:?} is there twice")));
        }
    }
    Ok(headings)
}

/// A heading with one space wherever it has several, or a line break.
pub(crate) fn single_spaced(heading: &str) -> String {
    Vec::from_iter(heading.split_whitespace()).join(" ")
}

/// What follows a mark at the start of a cell. Case and spaces make no difference.
fn after_mark<'a>(cell: &'a str, mark: &str) -> Option<&'a str> {
    let mut rest = cell;
    for wanted in mark.chars().filter(|c| !c.is_whitespace()) {
        let mut chars = rest.chars();
        chars.next().filter(|found| found.to_lowercase().eq(wanted.to_lowercase()))?;
        rest = chars.as_str().trim_start();
    }
    Some(rest)
}

impl Censored {
    /// The flag of a cell that starts with a mark, and the text of its limit.
    ///
    /// A word such as `ND` may stand alone, and a sign such as `<` may not. The hyphen in `ND-5` is
    /// no minus, so after a word the limit starts with a digit or a point.
    pub(crate) fn split<'a>(&'a self, cell: &'a str) -> Option<(&'a str, Option<&'a str>)> {
        let marked = self.marks.iter().filter_map(|(mark, flag)| {
            let rest = after_mark(cell, mark)?;
            let fits = if mark.trim_end().ends_with(char::is_alphabetic) {
                rest.chars().next().is_none_or(|first| first.is_ascii_digit() || first == '.')
            } else {
                !rest.is_empty()
            };
            fits.then_some((flag.as_str(), rest))
        });
        let (flag, limit) = marked.min_by_key(|(_, rest)| rest.len())?;
        Some((flag, Some(limit).filter(|limit| !limit.is_empty())))
    }
}

impl Unpivot {
    /// The names of the columns whose values come from a heading.
    pub(crate) fn label_names(&self) -> impl Iterator<Item = &String> {
        self.heading.iter().chain(self.headings.values().flat_map(BTreeMap::keys))
    }

    /// Where those columns stand in the section.
    pub(crate) fn labels(&self, section: &Section) -> Vec<usize> {
        let mut labels = Vec::from_iter(self.label_names().filter_map(|it| section.index_of(it)));
        labels.sort_unstable();
        labels.dedup();
        labels
    }

    /// Where the columns that have a cell for each heading stand in the section, the value's first.
    pub(crate) fn cells(&self, section: &Section) -> Vec<usize> {
        let names = std::iter::once(&self.value).chain(&self.followed_by);
        names.filter_map(|name| section.index_of(name)).collect()
    }

    /// Whether a heading is one of those listed. Case counts, since `Co` is not `CO`.
    pub(crate) fn lists(&self, heading: &str) -> bool {
        self.headings.contains_key(&single_spaced(heading))
    }

    /// The value that a heading stands for in a column.
    pub(crate) fn label<'a>(&'a self, heading: &'a str, column: &str) -> Option<&'a str> {
        let mut listed = self.headings.get(heading).into_iter().flatten();
        let own = self.heading.as_ref().filter(|name| same_name(name, column)).map(|_| heading);
        listed.find(|(name, _)| same_name(name, column)).map(|(_, value)| value.as_str()).or(own)
    }
}
