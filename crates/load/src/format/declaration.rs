//! What a format's TOML says.

use std::collections::BTreeMap;

use geostrata_model::definition::CheckDefinition;
use geostrata_model::{Crs, Error, Field, Result, Type, same_name};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Censored, FormatRule, Unpivot};
use crate::{CommitType, Framing, encoding_named};

/// The sections that a kind of package has, and the tables that they go to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackageFormat {
    /// What `--format` and packages' names call it.
    pub name: String,
    /// What it is for.
    #[serde(default)]
    pub description: String,
    /// Whether it delivers reference values, which a null never erases.
    #[serde(default)]
    pub reference_values: bool,
    /// Whether keys that differ only in their spelling are those of different rows.
    #[serde(default)]
    pub exact_keys: bool,
    /// How dates are written, in columns that do not say.
    #[serde(default)]
    pub date_patterns: Vec<String>,
    /// The words that stand for null, in the columns outside keys that do not say.
    #[serde(default, deserialize_with = "list")]
    pub nulls: Option<Vec<String>>,
    /// The encoding of its text files, in sections that do not say.
    pub encoding: Option<String>,
    /// Its commit types.
    #[serde(default)]
    pub commit: CommitRules,
    /// The key column that a package has one value of.
    pub facility: Option<Facility>,
    /// The names of files and sheets that hold no data, such as a cover sheet.
    #[serde(default)]
    pub ignore: Vec<String>,
    /// Its sections, parents first.
    pub sections: Vec<Section>,
    /// The conditions across its rows and tables.
    #[serde(default)]
    pub rules: Vec<FormatRule>,
    /// The TOML that it was read from.
    #[serde(skip)]
    pub source: String,
}

/// Which commit types a format offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommitRules {
    /// The type of a load that names none.
    pub default: Option<CommitType>,
    /// The only types that may be used.
    pub allowed: Option<Vec<CommitType>>,
    /// What people call them.
    pub names: BTreeMap<CommitType, String>,
}

/// A first key column that tells sites apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facility {
    /// The column's name in the tables.
    pub column: String,
    /// The facility of a package that names none.
    pub default: Option<String>,
}

/// One file or sheet of a package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    /// The name of the file, less its extension, or of the sheet.
    pub name: String,
    /// Other names that it goes by.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Whether every package must have it.
    #[serde(default)]
    pub required: bool,
    /// The encoding of its text file, if not UTF-8.
    pub encoding: Option<String>,
    /// The line or row of its header.
    pub header_row: Option<u64>,
    /// The cells of its sheet that hold the table, such as `A3:H90`.
    pub range: Option<String>,
    /// How many of its last rows are not data.
    pub footer: Option<usize>,
    /// The columns that no two rows have the same values in.
    pub key: Vec<String>,
    /// The columns, in the order of a file without a header.
    pub columns: Vec<SectionColumn>,
    /// How a wide file becomes its rows.
    pub unpivot: Option<Unpivot>,
    /// The tables that its rows go to, parents first. Left out, it is one of the section's name.
    #[serde(default)]
    pub tables: Vec<Target>,
}

/// A column of a section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SectionColumn {
    /// Its name in a header.
    pub name: String,
    /// The type of its values.
    #[serde(rename = "type", default = "text")]
    pub ty: Type,
    /// Whether a stored row must have a value.
    #[serde(default)]
    pub required: bool,
    /// The most characters that a text may have.
    pub length: Option<usize>,
    /// The least value.
    #[serde(default, deserialize_with = "bound")]
    pub min: Option<String>,
    /// The greatest value.
    #[serde(default, deserialize_with = "bound")]
    pub max: Option<String>,
    /// The only values that are valid.
    #[serde(default, deserialize_with = "list")]
    pub values: Option<Vec<String>>,
    /// The table whose keys are the valid values.
    pub reference: Option<String>,
    /// How its dates are written.
    #[serde(default)]
    pub date_patterns: Vec<String>,
    /// What its coordinates are in.
    pub crs: Option<String>,
    /// Its name in the tables, if that is another.
    pub stored_as: Option<String>,
    /// A second column in the tables, which keeps the text as the file has it.
    pub as_reported: Option<String>,
    /// The words that stand for null.
    #[serde(default, deserialize_with = "list")]
    pub nulls: Option<Vec<String>>,
    /// How a cell such as `<0.5` is split into a flag and a limit.
    pub censored: Option<Censored>,
    /// Whether a cell that starts with a letter has no value, and is only kept as reported.
    #[serde(default)]
    pub allow_words: bool,
    /// SQL that works it out from the other columns of its table. Files do not have it.
    pub computed: Option<String>,
}

/// A table that a section's rows go to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    /// The table's name.
    pub name: String,
    /// Its key, if not the section's. Rows that share it become one row.
    #[serde(default)]
    pub key: Vec<String>,
    /// The section's columns that it takes, the key's first. Left out, it takes those that no
    /// other table lists.
    #[serde(default)]
    pub columns: Vec<String>,
    /// The tables that its rows belong to.
    #[serde(default)]
    pub parents: Vec<Parent>,
    /// Its commit type under Format Specific.
    pub commit_type: Option<CommitType>,
    /// Whether all facilities share it, so that it has no facility column.
    #[serde(default)]
    pub shared: bool,
    /// The conditions on each of its rows.
    #[serde(default)]
    pub checks: Vec<CheckDefinition>,
}

/// A table that has a row for each value of some columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parent {
    /// The parent table.
    pub table: String,
    /// The section's columns that hold its key, less the facility.
    pub columns: Vec<String>,
}

fn text() -> Type {
    Type::Text
}

pub(super) fn plain<E: serde::de::Error>(value: toml::Value) -> Result<String, E> {
    match value {
        toml::Value::String(text) => Ok(text),
        toml::Value::Integer(number) => Ok(number.to_string()),
        toml::Value::Float(number) => Ok(number.to_string()),
        toml::Value::Datetime(moment) => Ok(moment.to_string()),
        _ => Err(E::custom("expected a text, a number or a date")),
    }
}

fn bound<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    plain(toml::Value::deserialize(from)?).map(Some)
}

fn list<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    Vec::deserialize(from)?.into_iter().map(plain).collect::<Result<_, _>>().map(Some)
}

impl PackageFormat {
    /// Every table, parents first, with its section.
    pub fn tables(&self) -> impl Iterator<Item = (&Section, &Target)> {
        self.sections
            .iter()
            .flat_map(|section| section.tables.iter().map(move |target| (section, target)))
    }

    /// Whether a load may use this commit type.
    pub fn allows(&self, ty: CommitType) -> bool {
        let defined = ty != CommitType::FormatSpecific
            || self.tables().all(|(_, target)| target.commit_type.is_some());
        defined && self.commit.allowed.as_ref().is_none_or(|allowed| allowed.contains(&ty))
    }

    /// What this format's users call a commit type.
    pub fn display_name(&self, ty: CommitType) -> &str {
        self.commit.names.get(&ty).map_or(ty.name(), String::as_str)
    }

    /// The facility column of one of its tables.
    pub(crate) fn facility_column(&self, target: &Target) -> Option<&str> {
        self.facility.as_ref().filter(|_| !target.shared).map(|facility| facility.column.as_str())
    }
}

impl Section {
    /// What it says of its file's encoding, and of where its table stands.
    pub(crate) fn framing(&self) -> Result<Framing> {
        Ok(Framing {
            encoding: self.encoding.as_deref().map(encoding_named).transpose()?,
            header_row: self.header_row,
            range: self.range.as_deref().map(str::parse).transpose()?,
            footer: self.footer,
        })
    }

    /// Where the columns that a file may have stand: all but the computed ones.
    pub(crate) fn in_files(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|&index| self.columns[index].computed.is_none())
    }

    /// How many cells a row of a file without a header has.
    pub(crate) fn width(&self) -> usize {
        self.in_files().count()
    }

    /// Where the column with this name stands.
    pub(crate) fn index_of(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    /// Where the columns with these names stand.
    pub(crate) fn indices(&self, names: &[String]) -> Vec<usize> {
        names.iter().filter_map(|name| self.index_of(name)).collect()
    }

    /// The columns with these names.
    pub(crate) fn named(&self, names: &[String]) -> impl Iterator<Item = &SectionColumn> {
        self.indices(names).into_iter().map(|index| &self.columns[index])
    }
}

impl Target {
    /// Whether it takes one of its section's columns.
    pub fn takes(&self, column: &SectionColumn) -> bool {
        self.columns.iter().any(|name| same_name(name, &column.name))
    }
}

impl SectionColumn {
    /// A column with no rule but its type.
    pub(crate) fn new(name: &str, ty: Type) -> Self {
        Self {
            name: name.to_owned(),
            ty,
            required: false,
            length: None,
            min: None,
            max: None,
            values: None,
            reference: None,
            date_patterns: Vec::new(),
            crs: None,
            stored_as: None,
            as_reported: None,
            nulls: None,
            censored: None,
            allow_words: false,
            computed: None,
        }
    }

    /// The name of the tables' column that holds its values.
    pub fn stored_name(&self) -> &str {
        self.stored_as.as_ref().unwrap_or(&self.name)
    }

    /// The columns that it becomes: its values, and then perhaps its text, its flag and its limit.
    pub(crate) fn fields(&self) -> Result<Vec<Field>> {
        let mut field = Field::new(self.stored_name(), self.ty);
        if let Some(crs) = &self.crs {
            let only = || Error::invalid("only a geometry has a `crs`");
            field.geometry.as_mut().ok_or_else(only)?.crs = Some(Crs::parse(crs)?);
        }
        let reported = self.as_reported.iter().map(|name| Field::new(name, Type::Text));
        let censored = self
            .censored
            .iter()
            .flat_map(|it| [Field::new(&it.flag, Type::Text), Field::new(&it.limit, self.ty)]);
        Ok(std::iter::once(field).chain(reported).chain(censored).collect())
    }

    /// The names of those columns.
    pub(crate) fn stored_names(&self) -> impl Iterator<Item = &str> {
        let censored = self.censored.iter().flat_map(|it| [it.flag.as_str(), it.limit.as_str()]);
        std::iter::once(self.stored_name()).chain(self.as_reported.as_deref()).chain(censored)
    }

    /// Whether a column of the tables is one of those.
    pub(crate) fn gives(&self, name: &str) -> bool {
        self.stored_names().any(|own| same_name(own, name))
    }

    /// Whether a cell that is filled may leave some of those columns null.
    pub(crate) fn is_compound(&self) -> bool {
        self.censored.is_some() || self.allow_words
    }

    /// The words that stand for null.
    pub(crate) fn null_words(&self) -> &[String] {
        self.nulls.as_deref().unwrap_or_default()
    }

    /// Whether a cell is one of them. Case counts, since `Na` is sodium.
    pub(crate) fn is_null_word(&self, cell: &str) -> bool {
        self.null_words().iter().any(|word| word == cell)
    }

    /// Whether its values are dates or times.
    pub(crate) fn is_temporal(&self) -> bool {
        matches!(self.ty, Type::Date | Type::Time | Type::Timestamp | Type::Instant)
    }
}
