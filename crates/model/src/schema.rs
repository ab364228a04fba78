//! Tables and columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use serde::{Deserialize, Serialize};

use crate::{Constraint, Crs, Error, GeometryInfo, Result, Type, Value};

/// A table's identity, which survives renaming. Zero stands for "not registered yet".
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TableId(pub u64);

/// A column's identity, which survives renaming and widening.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ColumnId(pub u64);

/// A named, typed column, in a file or in a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The name. Names in one table differ by more than case.
    pub name: String,
    /// The type of the values.
    #[serde(rename = "type")]
    pub ty: Type,
    /// Whether the type was inferred from text, so that a later file may widen it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
    /// Present exactly when the type is [`Type::Geometry`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub geometry: Option<GeometryInfo>,
}

impl Field {
    /// A field with a declared type. A geometry field gets an unknown CRS.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        let geometry = (ty == Type::Geometry).then(GeometryInfo::default);
        Self { name: name.into(), ty, provisional: false, geometry }
    }

    /// Whether the field goes by this name, whatever the case.
    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }

    /// `wanted`, or if one of `taken` has that name, the first free one of `wanted_2`, `wanted_3` and so on.
    pub fn free_name<'a>(wanted: &str, taken: impl Iterator<Item = &'a Self> + Clone) -> String {
        if !taken.clone().any(|field| field.is_named(wanted)) {
            return wanted.to_owned();
        }
        // One pass over them, or thousands of columns with one name would take hours.
        let suffixes = taken.filter_map(|field| field.name.rsplit_once('_'));
        let used: std::collections::HashSet<&str> = suffixes
            .filter(|(stem, _)| same_name(stem, wanted))
            .map(|(_, number)| number)
            .collect();
        let free = (2usize..).find(|&number| !used.contains(itoa::Buffer::new().format(number)));
        format!("{wanted}_{}", free.unwrap_or_default())
    }

    /// The coordinate system of a geometry field, if it is known.
    pub fn crs(&self) -> Option<&Crs> {
        self.geometry.as_ref()?.crs.as_ref()
    }

    /// The Arrow schema of batches with these fields. Every column is nullable.
    pub fn arrow_schema<'a>(
        fields: impl IntoIterator<Item = &'a Self>,
    ) -> arrow::datatypes::SchemaRef {
        let fields =
            fields.into_iter().map(|f| arrow::datatypes::Field::new(&f.name, f.ty.arrow(), true));
        Arc::new(arrow::datatypes::Schema::new(fields.collect::<Vec<_>>()))
    }

    /// A batch with an array for each field. It has this many rows even when there is no field.
    pub fn batch(fields: &[Self], arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Self::arrow_schema(fields), arrays, &options)?)
    }
}

/// Whether two names are the same, whatever the case.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// A name in the one spelling that all the [same names](same_name) share.
pub fn folded(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}

/// Fails on the first name that is there twice, whatever the case. `what` says what they name.
pub fn require_distinct<'a>(what: &str, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    let mut repeated = names.filter(|name| !seen.insert(folded(name)));
    let twice = |name| Err(Error::invalid(format!("the {what} {name} is defined twice")));
    repeated.next().map_or(Ok(()), twice)
}

/// What a table or a column is called in forms, and what it holds. No value depends on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct About {
    /// The name that people see, such as `Year installed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// What it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

impl About {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A field of a registered table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// The identity that stored values follow.
    pub id: ColumnId,
    /// Ids that the same column got in versions that added it independently.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<ColumnId>,
    /// The name and type.
    pub field: Field,
    /// Its alias and description.
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
}

impl Column {
    /// A column with one id, and no alias or description.
    pub fn new(id: ColumnId, field: Field) -> Self {
        Self { id, aliases: Vec::new(), field, about: About::default() }
    }

    /// Every id that its values may be stored under.
    pub fn ids(&self) -> impl Iterator<Item = ColumnId> {
        std::iter::once(self.id).chain(self.aliases.iter().copied())
    }

    /// Whether values stored under `id` belong to this column.
    pub fn answers_to(&self, id: ColumnId) -> bool {
        self.id == id || self.aliases.contains(&id)
    }

    /// Whether `other` is this column at another state.
    pub fn is(&self, other: &Self) -> bool {
        self.answers_to(other.id) || other.aliases.iter().any(|&id| self.answers_to(id))
    }
}

impl std::ops::Deref for Column {
    type Target = Field;

    fn deref(&self) -> &Field {
        &self.field
    }
}

/// What a table's key means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum KeyKind {
    /// Columns that the user named.
    Natural,
    /// One integer that means nothing, drawn from a counter that all versions share.
    Surrogate,
}

/// A table's definition at one state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// The identity that stored rows follow.
    pub id: TableId,
    /// Ids that the same table got in versions that created it independently.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<TableId>,
    /// The name. Names in one state differ by more than case.
    pub name: String,
    /// The columns in order, the key's among them.
    pub columns: Vec<Column>,
    /// The key's columns, in key order.
    pub key: Vec<ColumnId>,
    /// What the key means.
    pub key_kind: KeyKind,
    /// The rules that the rows obey.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<Constraint>,
    /// Columns of files that imports leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// Its alias and description.
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
}

impl Table {
    /// A table that has no columns yet.
    pub fn new(id: TableId, name: String, key_kind: KeyKind) -> Self {
        let (aliases, columns, key, constraints, ignored, about) = Default::default();
        Self { id, aliases, name, columns, key, key_kind, constraints, ignored, about }
    }

    /// Whether the table goes by this name, whatever the case.
    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }

    /// Every id that its rows may be stored under.
    pub fn ids(&self) -> impl Iterator<Item = TableId> {
        std::iter::once(self.id).chain(self.aliases.iter().copied())
    }

    /// Whether rows stored under `id` belong to this table.
    pub fn answers_to(&self, id: TableId) -> bool {
        self.id == id || self.aliases.contains(&id)
    }

    /// Whether `other` is this table at another state.
    pub fn is(&self, other: &Self) -> bool {
        self.answers_to(other.id) || other.aliases.iter().any(|&id| self.answers_to(id))
    }

    /// The column with this name, whatever the case.
    pub fn column(&self, name: &str) -> Result<&Column> {
        self.columns.iter().find(|column| column.is_named(name)).ok_or_else(|| {
            let names: Vec<&str> = self.columns.iter().map(|column| column.name.as_str()).collect();
            Error::not_found(format!("there is no column {name:?}"))
                .in_table(&self.name)
                .with_hint(format!("its columns are {}", names.join(", ")))
        })
    }

    /// The column with this id.
    pub fn column_by_id(&self, id: ColumnId) -> Option<&Column> {
        self.columns.iter().find(|column| column.answers_to(id))
    }

    /// This table's form of a column from another state.
    pub fn counterpart(&self, other: &Column) -> Option<&Column> {
        self.column_by_id(other.id).or_else(|| self.columns.iter().find(|column| column.is(other)))
    }

    /// The columns with these ids, in the order given.
    pub fn columns_by_id(&self, ids: &[ColumnId]) -> Vec<&Column> {
        ids.iter().filter_map(|&id| self.column_by_id(id)).collect()
    }

    /// The key's columns, in key order.
    pub fn key_columns(&self) -> Vec<&Column> {
        self.columns_by_id(&self.key)
    }

    /// The names of the key's columns, in key order.
    pub fn key_names(&self) -> Vec<String> {
        self.key_columns().iter().map(|column| column.name.clone()).collect()
    }

    /// The key of a row that has a value for each column.
    pub fn key_of(&self, row: &[Value]) -> Vec<Value> {
        self.key.iter().map(|&id| row[self.index_of(id)].clone()).collect()
    }

    /// Where one of the table's columns stands among them.
    pub fn index_of(&self, id: ColumnId) -> usize {
        self.columns.iter().take_while(|column| !column.answers_to(id)).count()
    }

    /// The columns outside the key.
    pub fn value_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !self.key.contains(&column.id))
    }

    /// The first geometry column: the one that extents apply to.
    pub fn geometry(&self) -> Option<&Column> {
        self.columns.iter().find(|column| column.ty == Type::Geometry)
    }

    /// The columns without their ids.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }
}
