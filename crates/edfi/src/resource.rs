//! A table as a resource: its address, and the names of its properties and filters.

use std::sync::Arc;

use geostrata_access::Session;
use geostrata_core::Schema;
use geostrata_model::{Constraint, Error, Result, Table, Type};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::query::PARAMETERS;
use crate::shape::{Kept, Shape};

pub(crate) const CORE_NAMESPACE: &str = "ed-fi";
/// The properties that the server gives every document.
pub(crate) const SERVER_PROPERTIES: [&str; 3] = ["id", "_etag", "_lastModifiedDate"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Where a resource is, below `/data/v3`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Address {
    /// Such as `ed-fi`.
    pub namespace: String,
    /// Such as `students`.
    pub resource: String,
}

impl Address {
    /// The name of its table.
    pub(crate) fn table(&self) -> String {
        if self.namespace.eq_ignore_ascii_case(CORE_NAMESPACE) {
            self.resource.clone()
        } else {
            format!("{}_{}", self.namespace, self.resource)
        }
    }

    pub(crate) fn is_descriptor(&self) -> bool {
        self.resource.ends_with("Descriptors")
    }
}

/// As part of a URL: `/ed-fi/students`.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [namespace, resource] =
            [&self.namespace, &self.resource].map(|name| utf8_percent_encode(name, ESCAPED));
        write!(f, "/{namespace}/{resource}")
    }
}

/// A table and the layout of its documents. Columns are named by their places in the table.
pub(crate) struct Resource {
    pub table: Arc<Table>,
    pub shape: Shape<usize>,
    /// Each column's name as a property and as a filter.
    pub names: Vec<String>,
}

impl Resource {
    pub fn new(table: Arc<Table>, shape: &Shape) -> Self {
        let mut shape = shape.map(|&id| table.column_by_id(id).map(|_| table.index_of(id)));
        shape.references.retain(|reference| table.column(&reference.name).is_err());
        let mut names: Vec<String> = Vec::new();
        for column in &table.columns {
            let is_key = table.key.contains(&column.id);
            // A key has to work as a filter.
            let mut reserved = SERVER_PROPERTIES.iter().chain(PARAMETERS.iter().filter(|_| is_key));
            let mut name = column.name.clone();
            if reserved.any(|word| column.is_named(word)) {
                while table.column(&name).is_ok() || names.contains(&name) {
                    name = format!("own{}", capitalized(&name));
                }
            }
            names.push(name);
        }
        Self { table, shape, names }
    }

    pub fn load(session: &Session, table: &Arc<Table>) -> Result<Self> {
        Ok(Self::new(table.clone(), &Shape::load(session, table)?))
    }

    pub fn address(&self) -> Address {
        let name = &self.table.name;
        let own = self.shape.namespace.as_deref().and_then(|namespace| {
            Some((namespace, name.strip_prefix(namespace)?.strip_prefix('_')?))
        });
        let (namespace, resource) = own.unwrap_or((CORE_NAMESPACE, name));
        Address { namespace: namespace.to_owned(), resource: resource.to_owned() }
    }

    /// The key's columns, in key order.
    pub fn key(&self) -> impl Iterator<Item = usize> {
        self.table.key.iter().map(|&id| self.table.index_of(id))
    }

    pub fn is_key(&self, column: usize) -> bool {
        self.table.key.contains(&self.table.columns[column].id)
    }

    /// Whether a document has to give a value for a column.
    pub fn is_required(&self, column: usize) -> bool {
        let not_null = Constraint::NotNull { column: self.table.columns[column].id };
        (self.is_key(column) && self.table.key_kind == geostrata_model::KeyKind::Natural)
            || self.table.constraints.contains(&not_null)
    }

    /// Whether a column lies inside a reference.
    pub fn is_leaf(&self, column: usize) -> bool {
        self.leaves().any(|(_, leaf)| leaf == column)
    }

    pub fn is_filter(&self, column: usize) -> bool {
        !matches!(self.table.columns[column].ty, Type::Json | Type::Geometry)
            && !PARAMETERS.iter().any(|word| word.eq_ignore_ascii_case(&self.names[column]))
    }

    fn leaves(&self) -> impl Iterator<Item = (&str, usize)> + Clone {
        let all = self.shape.references.iter().flat_map(|reference| &reference.leaves);
        all.map(|(name, column)| (name.as_str(), *column))
    }

    /// The column that a flat name stands for, in a filter or in the key of a change.
    pub fn column(&self, name: &str) -> Option<usize> {
        let own = self.names.iter().map(String::as_str).zip(0..);
        (named(own, name))
            .or_else(|| named(self.leaves().filter(|&(_, column)| self.is_key(column)), name))
            .or_else(|| named(self.leaves(), name))
    }

    /// The table that some columns refer to, and those columns in the order of its key.
    pub fn target<'a>(
        &self,
        leaves: &[(String, usize)],
        schema: &'a Schema,
    ) -> Option<(&'a Arc<Table>, Vec<usize>)> {
        self.foreign_keys(schema).find(|(_, columns)| {
            columns.len() == leaves.len() && leaves.iter().all(|(_, leaf)| columns.contains(leaf))
        })
    }

    /// The tables of `schema` that it refers to, each with the columns that hold their key.
    pub fn foreign_keys<'a>(
        &self,
        schema: &'a Schema,
    ) -> impl Iterator<Item = (&'a Arc<Table>, Vec<usize>)> {
        schema.references_from(&self.table)
    }
}

/// The table at an address.
pub(crate) fn find_table<'a>(schema: &'a Schema, address: &Address) -> Result<&'a Arc<Table>> {
    let (name, tables) = (address.table(), &schema.tables);
    let found = named(tables.iter().map(|table| table.name.as_str()).zip(0..), &name);
    found.map(|index| &tables[index]).ok_or_else(|| {
        Error::not_found(format!("there is no resource {address}"))
            .with_hint("/metadata/data/v3/dependencies lists the resources")
    })
}

/// The one thing that has a name, whatever its case. Failing that, `_` and `-` are passed over,
/// since clients turn `land_use` into `landUse`.
fn named<'a>(all: impl Iterator<Item = (&'a str, usize)> + Clone, wanted: &str) -> Option<usize> {
    fn letters<'a>(name: &'a str, without: &'a [char]) -> impl Iterator<Item = char> + 'a {
        name.chars().filter(|c| !without.contains(c)).flat_map(char::to_lowercase)
    }
    [&[][..], &['_', '-']].into_iter().find_map(|without| {
        let alike = |(name, _): &(&str, usize)| letters(name, without).eq(letters(wanted, without));
        let mut found = all.clone().filter(alike).map(|(_, index)| index);
        found.next().filter(|&first| found.all(|other| other == first))
    })
}

pub(crate) fn capitalized(name: &str) -> String {
    let mut letters = name.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
