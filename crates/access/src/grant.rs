//! Grants: which tables an account has, and which of their rows.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use geostrata_core::{Condition, OneOf, SavedView, Schema, Seen, Sight};
use geostrata_model::{ColumnId, Error, Result, Table, TableId, Value};
use serde::{Deserialize, Serialize};

/// Access to one table. It follows the table when that is renamed, and also covers any table that
/// takes the name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// The table's name when the grant was made.
    pub table: String,
    /// Whether even an editor only reads it.
    pub read_only: bool,
    /// Only the rows that meet all of these.
    pub rows: Vec<RowLimit>,
    id: Option<TableId>,
    /// Whether the table held attachments then. Such a grant only narrows what their rows give, and
    /// gives nothing once they have no rows to follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    only_narrows: bool,
}

/// The rows in which a column has one of some values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowLimit {
    /// The column's name when the grant was made.
    pub column: String,
    /// The values, as CSV shows them.
    pub values: Vec<String>,
    id: Option<ColumnId>,
}

impl RowLimit {
    /// The rows in which `column` has one of `values`.
    pub fn new(column: &str, values: Vec<String>) -> Self {
        Self { column: column.to_owned(), values, id: None }
    }

    fn condition(&self, table: &Table) -> Result<OneOf> {
        let known = self.id.and_then(|id| table.column_by_id(id));
        let column = known.map_or_else(|| table.column(&self.column), Ok)?;
        let values: Vec<Value> = self.values.iter().cloned().map(Value::Text).collect();
        OneOf::new(column, &values).map_err(|error| error.in_table(&table.name))
    }
}

impl Grant {
    /// Access to every row of a table.
    pub fn new(table: &str) -> Self {
        Self {
            table: table.to_owned(),
            read_only: false,
            rows: Vec::new(),
            id: None,
            only_narrows: false,
        }
    }

    /// Ties it to the table that has its name, if there is one yet, and checks its limits on that.
    pub(crate) fn bind(&mut self, schema: &Schema) -> Result<()> {
        if self.rows.iter().any(|limit| limit.values.is_empty()) {
            return Err(Error::invalid("a limit on rows needs a value").in_table(&self.table));
        }
        if schema.find_view(&self.table).is_some() && !self.rows.is_empty() {
            return Err(Error::invalid(format!("{} is a view, which takes no limit", self.table))
                .with_hint("limit the rows of the tables that it reads"));
        }
        let Some(table) = schema.find(&self.table) else { return Ok(()) };
        self.id = Some(table.id);
        self.only_narrows = schema.holds_attachments(table);
        for limit in &mut self.rows {
            limit.id = Some(table.column(&limit.column)?.id);
            limit.condition(table)?;
        }
        Ok(())
    }
}

/// What some grants give to read, or to change.
pub(crate) struct Granted {
    pub grants: Vec<Grant>,
    pub writing: bool,
}

impl Granted {
    /// The grant that names a table.
    pub fn grant_of(&self, table: &Table) -> Option<&Grant> {
        let own = self.grants.iter().find(|grant| grant.id.is_some_and(|id| table.answers_to(id)));
        own.or_else(|| self.grants.iter().find(|grant| table.is_named(&grant.table)))
    }

    /// What the grant that names a table says of it.
    fn as_granted(&self, table: &Table) -> Seen {
        let Some(grant) = self.grant_of(table).filter(|grant| !(self.writing && grant.read_only))
        else {
            return Seen::Nothing;
        };
        // At a state where the column is missing or of another kind, no row meets the limit.
        let condition = |limit: &RowLimit| match limit.condition(table) {
            Ok(condition) => Arc::new(condition) as Arc<dyn Condition>,
            Err(_) => Arc::new(NoRows),
        };
        Seen::Rows(grant.rows.iter().map(condition).collect())
    }
}

impl Sight for Granted {
    fn of(&self, table: &Table) -> Result<Seen> {
        let only_narrows = self.grant_of(table).is_some_and(|grant| grant.only_narrows);
        Ok(if only_narrows { Seen::Nothing } else { self.as_granted(table) })
    }

    /// Attachments come with their rows. A grant that names their table can only narrow that.
    fn of_attachments(&self, table: &Table) -> Result<Option<Seen>> {
        match self.grant_of(table) {
            Some(_) => Ok(Some(self.as_granted(table))),
            None => Ok(Some(Seen::Rows(Vec::new()))),
        }
    }

    /// A limit on rows cannot be applied to a view, so a grant that has one does not give it.
    fn sees_view(&self, view: &SavedView) -> bool {
        self.grants.iter().any(|grant| view.is_named(&grant.table) && grant.rows.is_empty())
    }
}

struct NoRows;

impl Condition for NoRows {
    fn columns(&self) -> &[String] {
        &[]
    }

    fn test(&self, _: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        Ok(BooleanBuffer::new_unset(rows))
    }
}
