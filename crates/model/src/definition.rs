//! A model by names alone, with no ids: what the schema file holds, and what other formats declare.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::geometry::ShapeType;
use crate::{Case, Domain, OnDelete, Relationship, RuleDefinition, Tracking, Type, same_name};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The whole model of a state, or a part of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Definitions {
    /// The domains.
    #[serde(skip_serializing_if = "is_default")]
    pub domains: Vec<Domain>,
    /// The tables.
    #[serde(skip_serializing_if = "is_default")]
    pub tables: Vec<TableDefinition>,
    /// The saved views.
    #[serde(skip_serializing_if = "is_default")]
    pub views: Vec<SavedView>,
    /// The rules.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Vec<RuleDefinition>,
}

impl Definitions {
    /// The domain with this name, whatever the case.
    pub fn domain(&self, name: &str) -> Option<&Domain> {
        self.domains.iter().find(|domain| same_name(&domain.name, name))
    }

    /// The table with this name, whatever the case.
    pub fn table(&self, name: &str) -> Option<&TableDefinition> {
        self.tables.iter().find(|table| same_name(&table.name, name))
    }
}

/// A query that is stored under a name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SavedView {
    /// The name. It differs by more than case from that of every other view and table.
    pub name: String,
    /// The query, as it was written.
    pub query: String,
}

impl SavedView {
    /// Whether the view goes by this name, whatever the case.
    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }
}

/// A table, with all that is declared about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableDefinition {
    /// Its name.
    pub name: String,
    /// The name that it has until this definition is applied, if that renames it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was: Option<String>,
    /// The name that people see.
    #[serde(default, skip_serializing_if = "is_default")]
    pub alias: Option<String>,
    /// What it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// The key's columns. With none, the table gets a surrogate key.
    #[serde(default)]
    pub key: Vec<String>,
    /// Whether the key is one integer that means nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub surrogate: bool,
    /// The column whose codes are the subtypes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subtype: Option<String>,
    /// The sets of columns in which no two rows agree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unique: Vec<Vec<String>>,
    /// The other sets of columns that have an index.
    #[serde(default, skip_serializing_if = "is_default")]
    pub indexes: Vec<Vec<String>>,
    /// The columns of files that imports leave out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore: Vec<String>,
    /// The columns.
    pub columns: Vec<ColumnDefinition>,
    /// The references to other tables.
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: Vec<ReferenceDefinition>,
    /// The conditions on each row.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<CheckDefinition>,
}

impl TableDefinition {
    /// The column with this name, whatever the case.
    pub fn column(&self, name: &str) -> Option<&ColumnDefinition> {
        self.columns.iter().find(|column| same_name(&column.name, name))
    }

    /// The same column, for changing.
    pub fn column_mut(&mut self, name: &str) -> Option<&mut ColumnDefinition> {
        self.columns.iter_mut().find(|column| same_name(&column.name, name))
    }
}

/// A column, with all that is declared about it alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnDefinition {
    /// Its name.
    pub name: String,
    /// The name that it has until this definition is applied, if that renames it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was: Option<String>,
    /// The type of its values.
    #[serde(rename = "type")]
    pub ty: Type,
    /// The name that people see.
    #[serde(default, skip_serializing_if = "is_default")]
    pub alias: Option<String>,
    /// What it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Whether every row has a value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_null: bool,
    /// The most characters of a text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub length: Option<u32>,
    /// SQL for its value in a new row that does not give one. `uuid()` makes it a GlobalID.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(deserialize_with = "crate::typed::optional")]
    pub default: Option<String>,
    /// SQL that computes it from the row's other columns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub computed: Option<String>,
    /// What it records, as an editor-tracking column.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tracks: Option<Tracking>,
    /// The name of its domain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub domain: Option<String>,
    /// The only values that it may hold, as text.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(deserialize_with = "crate::typed::list")]
    pub values: Option<Vec<String>>,
    /// Its least value, as text.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(deserialize_with = "crate::typed::optional")]
    pub min: Option<String>,
    /// Its greatest value, as text.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(deserialize_with = "crate::typed::optional")]
    pub max: Option<String>,
    /// The coordinate system of its geometry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crs: Option<String>,
    /// The type of its geometry, such as `MultiPolygon Z`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shape: Option<ShapeType>,
    /// Whether its geometry has to be valid.
    #[serde(default, skip_serializing_if = "is_default")]
    pub valid: bool,
    /// The column whose value chooses among `cases`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Option<String>,
    /// Its domain and default for some values of that column.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cases: Vec<Case>,
}

impl ColumnDefinition {
    /// A column of which only the name and the type are declared.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            was: None,
            ty,
            alias: None,
            description: None,
            not_null: false,
            length: None,
            default: None,
            computed: None,
            tracks: None,
            domain: None,
            values: None,
            min: None,
            max: None,
            crs: None,
            shape: None,
            valid: false,
            depends_on: None,
            cases: Vec::new(),
        }
    }

    /// Whether the database gives each row its own UUID in this column.
    pub fn is_global_id(&self) -> bool {
        self.ty == Type::Uuid && self.default.as_deref() == Some(crate::GLOBAL_ID)
    }
}

/// Columns that refer to a row of another table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReferenceDefinition {
    /// The referring columns.
    pub columns: Vec<String>,
    /// The other table.
    pub table: String,
    /// Its unique columns, one for each referring column. With none, its key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Vec<String>,
    /// What deleting the row that is referred to does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_delete: OnDelete,
    /// How forms present it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relationship: Option<Relationship>,
}

/// A condition on each row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckDefinition {
    /// Its name, which errors quote.
    pub name: String,
    /// The SQL. A row passes unless it is false.
    pub condition: String,
}
