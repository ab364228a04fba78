//! What a table requires of its rows, and what it fills in itself.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::geometry::ShapeType;
use crate::quoting::sql_name;
use crate::{Column, ColumnId, Error, Table, TableId, Value};

/// The default that makes a column a GlobalID.
pub const GLOBAL_ID: &str = "uuid()";

/// What deleting a referenced row does.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum OnDelete {
    /// The delete is refused.
    #[default]
    Refuse,
    /// The rows that refer to it go too.
    Cascade,
}

/// How forms present a reference. Two references of one table that share a name make it the link
/// table of a many-to-many relationship, from the table of the first to that of the second.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Relationship {
    /// Its name.
    pub name: String,
    /// What the referring rows are called, seen from the row that they refer to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forward: Option<String>,
    /// What the row that is referred to is called, seen from a referring row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backward: Option<String>,
    /// Whether the related rows are attached files, such as photos.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub media: bool,
}

/// SQL about one row. It follows its columns through renaming.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Formula {
    /// The SQL, as it was written.
    pub text: String,
    /// The bytes of the text that name a column, in order. Each comes with the place of that column
    /// among the [columns](Constraint::columns) of the formula's constraint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<(Range<usize>, usize)>,
}

impl Formula {
    /// The SQL with the names that `columns`, which are its constraint's, have in `table`.
    pub fn sql(&self, table: &Table, columns: &[ColumnId]) -> String {
        let mut sql = self.text.clone();
        for (bytes, place) in self.names.iter().rev() {
            let column = columns.get(*place).and_then(|&id| table.column_by_id(id));
            let Some((column, written)) = column.zip(self.text.get(bytes.clone())) else {
                continue;
            };
            if !column.is_named(written) && !crate::same_name(&sql_name(&column.name), written) {
                sql.replace_range(bytes.clone(), &sql_name(&column.name));
            }
        }
        sql
    }
}

/// The value of SQL that is one literal: a number, a text in quotes, true or false. A number is
/// given as its digits, so that a decimal never passes through a float.
pub fn constant_of(sql: &str) -> Option<Value> {
    let sql = sql.trim();
    if let Some(inner) = sql.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        let is_one_text = !inner.replace("''", "").contains('\'');
        return is_one_text.then(|| Value::Text(inner.replace("''", "'")));
    }
    let is_number = sql.parse::<f64>().is_ok() && sql.ends_with(|c: char| c.is_ascii_digit());
    let boolean = || sql.to_ascii_lowercase().parse().ok().map(Value::Boolean);
    is_number.then(|| Value::Text(sql.to_owned())).or_else(boolean)
}

/// What an editor-tracking column records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tracking {
    /// Who added the row.
    Creator,
    /// When it was added.
    Created,
    /// Who last changed it.
    Editor,
    /// When it was last changed.
    Edited,
}

impl fmt::Display for Tracking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Creator => "who added the row",
            Self::Created => "when the row was added",
            Self::Editor => "who last changed the row",
            Self::Edited => "when the row was last changed",
        })
    }
}

/// How the database fills a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fill {
    /// In a new row that does not give it.
    Default(Formula),
    /// With a new UUID, in each row that has none or repeats another row's.
    GlobalId,
    /// From the row's other columns, whenever the row is written.
    Computed(Formula),
    /// With the author or the moment of a write.
    Tracks(Tracking),
}

impl Fill {
    /// Whether the column's values are the database's alone to write.
    pub fn is_maintained(&self) -> bool {
        matches!(self, Self::Computed(_) | Self::Tracks(_))
    }
}

/// What holds for a column in the rows where another column has one value, as in a subtype.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// The other column's value, as text.
    #[serde(deserialize_with = "crate::typed::text")]
    pub when: String,
    /// The domain, in place of the column's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// The default, as text, in place of the column's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "crate::typed::optional")]
    pub default: Option<String>,
}

/// Something that holds for every row of a table. A null passes all but `NotNull`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's summary covers its fields")]
pub enum Constraint {
    /// The column has a value.
    NotNull { column: ColumnId },
    /// No two rows have the same values in these columns.
    Unique { columns: Vec<ColumnId> },
    /// Rows can be found by their values in these columns without a scan. It forbids nothing.
    Indexed { columns: Vec<ColumnId> },
    /// These columns hold the values that a row of `table` has in its unique columns `to`, or in
    /// its key if `to` is empty.
    References {
        columns: Vec<ColumnId>,
        table: TableId,
        on_delete: OnDelete,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        to: Vec<ColumnId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        relationship: Option<Relationship>,
    },
    /// The column holds one of these values, given as text.
    ValidValues { column: ColumnId, values: Vec<String> },
    /// The column lies between these inclusive bounds, given as text.
    Range { column: ColumnId, min: Option<String>, max: Option<String> },
    /// The column's texts have at most this many characters.
    Length { column: ColumnId, most: u32 },
    /// The column's values are in the domain of this name.
    Domain { column: ColumnId, domain: String },
    /// The domain and the default of the first column depend on the value of the second.
    Depends { columns: [ColumnId; 2], cases: Vec<Case> },
    /// The column's codes are the table's subtypes. A table has at most one such column.
    Subtype { column: ColumnId },
    /// The column's geometries are of this type, or could be the one member of such a geometry.
    Shape { column: ColumnId, ty: ShapeType },
    /// The column's geometries are valid, as `ST_IsValid` has it.
    ValidShape { column: ColumnId },
    /// The condition, which reads these columns, is not false.
    Check { name: String, columns: Vec<ColumnId>, condition: Formula },
    /// The first column is filled in. The others are those that its formula reads.
    Filled { columns: Vec<ColumnId>, fill: Fill },
}

/// The columns of a constraint, through a shared or a mutable reference.
macro_rules! columns {
    ($constraint:expr, $of_one:path) => {
        match $constraint {
            Self::Unique { columns }
            | Self::Indexed { columns }
            | Self::References { columns, .. }
            | Self::Check { columns, .. }
            | Self::Filled { columns, .. } => columns,
            Self::Depends { columns, .. } => columns,
            Self::NotNull { column }
            | Self::ValidValues { column, .. }
            | Self::Range { column, .. }
            | Self::Length { column, .. }
            | Self::Domain { column, .. }
            | Self::Subtype { column }
            | Self::Shape { column, .. }
            | Self::ValidShape { column } => $of_one(column),
        }
    };
}

impl Constraint {
    /// The columns that it constrains or reads. There is at least one.
    pub fn columns(&self) -> &[ColumnId] {
        columns!(self, std::slice::from_ref)
    }

    /// The same columns, for changing.
    pub fn columns_mut(&mut self) -> &mut [ColumnId] {
        columns!(self, std::slice::from_mut)
    }

    /// Whether a table can have only one of the two, so that one replaces the other.
    pub fn same_slot(&self, other: &Self) -> bool {
        match (self, other) {
            _ if std::mem::discriminant(self) != std::mem::discriminant(other) => false,
            (Self::Check { name, .. }, Self::Check { name: other, .. }) => {
                crate::same_name(name, other)
            }
            (Self::Subtype { .. }, _) => true,
            (Self::Filled { .. } | Self::Depends { .. }, _) => {
                self.columns().first() == other.columns().first()
            }
            _ => self.columns() == other.columns(),
        }
    }

    /// The names of the domains that it uses.
    pub fn domains(&self) -> Vec<&str> {
        match self {
            Self::Domain { domain, .. } => vec![domain],
            Self::Depends { cases, .. } => {
                cases.iter().filter_map(|case| case.domain.as_deref()).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Table {
    /// The sets of columns that have an index: those that are unique, that refer to another row, or
    /// that are declared to have one.
    pub fn indexed_columns(&self) -> Vec<Vec<&Column>> {
        use Constraint::{Indexed, References, Unique};
        let mut all = Vec::new();
        for constraint in &self.constraints {
            let columns = self.columns_by_id(constraint.columns());
            if matches!(constraint, Unique { .. } | References { .. } | Indexed { .. })
                && columns.len() == constraint.columns().len()
                && !all.contains(&columns)
            {
                all.push(columns);
            }
        }
        all
    }

    /// Each column that the database fills, with how, and the columns of that constraint.
    pub fn fills(&self) -> impl Iterator<Item = (&Column, &Fill, &[ColumnId])> {
        self.constraints.iter().filter_map(|constraint| match constraint {
            Constraint::Filled { columns, fill } => {
                Some((self.column_by_id(*columns.first()?)?, fill, &columns[..]))
            }
            _ => None,
        })
    }

    /// How the database fills a column, if it does.
    pub fn fill_of(&self, column: &Column) -> Option<&Fill> {
        self.fills().find(|(filled, ..)| filled.is(column)).map(|(_, fill, _)| fill)
    }

    /// Its GlobalID, unless that is a part of the key. Of several, it is the first.
    pub fn global_id(&self) -> Option<&Column> {
        self.value_columns().find(|column| self.fill_of(column) == Some(&Fill::GlobalId))
    }

    /// The constraints that are about one column, and not those that only read it.
    pub fn constraints_on<'a>(
        &'a self,
        column: &'a Column,
    ) -> impl Iterator<Item = &'a Constraint> {
        self.constraints.iter().filter(|it| column.answers_to(it.columns()[0]))
    }

    /// Whether a column's values are the database's alone to write.
    pub fn maintains(&self, column: &Column) -> bool {
        self.fill_of(column).is_some_and(Fill::is_maintained)
    }

    /// The error for an attempt to set a column that the table [maintains](Self::maintains).
    pub fn not_writable(&self, column: &Column) -> Error {
        let why = match self.fill_of(column) {
            Some(Fill::Tracks(what)) => format!("it records {what}"),
            _ => "it is computed from other columns".to_owned(),
        };
        Error::refused(format!("{why}, so it cannot be set"))
            .in_table(&self.name)
            .in_column(&column.name)
    }
}
