//! A table as a replica has it.

use std::fmt;

use geostrata_core::{Filter, Scan, TableView};
use geostrata_model::{Code, Column, ColumnId, Extent, Field, KeyKind, Result, TableId, Type};
use serde::{Deserialize, Serialize};

/// A table's name in a replica. Targets without schemas use it as it is displayed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    /// The schema that the table's qualifier was mapped to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// The name within the schema.
    pub name: String,
}

impl TableName {
    /// Whether some target could take one for the other.
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.to_string().to_lowercase() == other.to_string().to_lowercase()
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

/// A part of the model in a replica, such as a constraint, by the names that it has there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// The column has a value.
    NotNull(String),
    /// No two rows have the same values in these columns.
    Unique(Vec<String>),
    /// A foreign key.
    References {
        /// The referring columns.
        columns: Vec<String>,
        /// The table referred to.
        parent: TableName,
        /// Its key's columns, or those of one of its `Referenced` rules.
        parent_columns: Vec<String>,
    },
    /// Like `Unique`, for columns that a foreign key refers to.
    Referenced(Vec<String>),
    /// The column's values, taken as the type, are among these.
    OneOf(String, Type, Vec<String>),
    /// The column's values, taken as the type, lie within these inclusive bounds.
    Between(String, Type, Option<String>, Option<String>),
    /// The column's texts have at most this many characters.
    Length(String, u32),
    /// The column's default is this value.
    Default(String, String),
    /// The description of the column, or else of the table.
    Comment(Option<String>, String),
    /// How forms show some of the columns.
    Form(Vec<FormField>),
}

/// How forms show a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormField {
    /// Its name.
    pub column: String,
    /// The name that people see.
    pub alias: Option<String>,
    /// The entries of its drop-down list, if it has one.
    pub codes: Vec<Code>,
}

/// The definition of one table of a replica.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The table that it copies.
    pub id: TableId,
    /// Its name in the replica.
    pub name: TableName,
    /// The columns that are copied, the key's among them. After columns have been added, the
    /// replica may have them in another order.
    pub columns: Vec<Column>,
    /// The key's columns, in key order.
    pub key: Vec<ColumnId>,
    /// What the key means.
    pub key_kind: KeyKind,
    /// The constraints that hold among the rows that are copied.
    pub rules: Vec<Rule>,
    /// The extent that rows are limited to, and the column that it applies to.
    pub extent: Option<(Extent, ColumnId)>,
    /// The expression that rows are limited to, and the columns that it reads. If either changes,
    /// other rows belong in the replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<(String, Vec<Column>)>,
}

/// One change to a table of a replica.
#[derive(Clone, Debug, PartialEq)]
pub enum Alter {
    /// Give the table this name, which is free.
    Rename(TableName),
    /// Rename a column.
    RenameColumn {
        /// Its name.
        from: String,
        /// A name that is free.
        to: String,
    },
    /// Add a column of nulls.
    AddColumn(Column),
    /// Drop a column outside the key, on which there is no rule.
    DropColumn(String),
    /// Give the column of this name another type or CRS. Either a number becomes a wider number
    /// and keeps its value, or the column has no values.
    Retype(Field),
    /// Delete every row.
    Clear,
    /// Add a rule, which the rows obey.
    AddRule(Rule),
    /// Drop a rule, if it is there.
    DropRule(Rule),
}

impl Layout {
    /// Whether it has every row of its source.
    pub(crate) fn is_whole(&self) -> bool {
        self.extent.is_none() && self.condition.is_none()
    }

    /// The columns without their ids.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }

    /// Where the key's columns stand among the columns, in key order.
    pub fn key_indices(&self) -> Vec<usize> {
        let index = |&id| self.columns.iter().position(|column| column.answers_to(id));
        self.key.iter().filter_map(index).collect()
    }

    /// The key's columns, in key order.
    pub fn key_fields(&self) -> Vec<Field> {
        self.key_indices().into_iter().map(|index| self.columns[index].field.clone()).collect()
    }

    /// The layout after a change.
    pub fn altered(&self, change: &Alter) -> Self {
        let mut next = self.clone();
        let columns = next.columns.iter_mut().map(|column| &mut column.field);
        match change {
            Alter::Rename(name) => next.name = name.clone(),
            Alter::RenameColumn { from, to } => {
                columns
                    .filter(|field| field.name == *from)
                    .for_each(|field| field.name = to.clone());
            }
            Alter::AddColumn(column) => next.columns.push(column.clone()),
            Alter::DropColumn(name) => next.columns.retain(|column| column.name != *name),
            Alter::Retype(new) => {
                columns
                    .filter(|field| field.name == new.name)
                    .for_each(|field| *field = new.clone());
            }
            Alter::Clear => {}
            Alter::AddRule(rule) => next.rules.push(rule.clone()),
            Alter::DropRule(rule) => next.rules.retain(|other| other != rule),
        }
        next
    }

    pub(crate) fn window(&self) -> Option<Extent> {
        self.extent.map(|(extent, _)| extent)
    }

    /// The rows and columns that belong in the replica.
    pub(crate) fn filter(&self) -> Filter {
        let names = self.columns.iter().map(|column| column.name.clone()).collect();
        Filter { columns: Some(names), extent: self.window(), ..Filter::default() }
    }

    /// The keys of the rows of `view` that belong in the replica.
    pub(crate) fn keys_in(&self, view: &TableView) -> Result<Scan> {
        let names = self.key_fields().into_iter().map(|field| field.name).collect();
        view.scan(&Filter { columns: Some(names), ..self.filter() })
    }
}
