//! Constraints in a replica. They are deferred, so the order of rows in a sync is free.

use geostrata_model::{Result, Type};

use super::session::Session;
use super::{listed, quoted};
use crate::{Layout, Rule, TableName};

const DEFERRED: &str = "DEFERRABLE INITIALLY DEFERRED";

/// `qualified` gives a table's name for SQL.
pub(super) fn add(
    session: &Session,
    layout: &Layout,
    rule: &Rule,
    qualified: impl Fn(&TableName) -> String,
) -> Result<()> {
    let table = qualified(&layout.name);
    // A table cannot be altered while checks on it are outstanding.
    let alter = format!("SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE {table}");
    match rule {
        Rule::NotNull(column) => {
            session.run(&format!("{alter} ALTER {} SET NOT NULL", quoted(column)))
        }
        Rule::Unique(columns) => {
            let mut named = layout.columns.iter().filter(|column| columns.contains(&column.name));
            let has_key = layout.key_fields().iter().all(|field| columns.contains(&field.name));
            // The key sees to the first case, and PostgreSQL cannot compare json.
            if has_key || named.any(|column| column.ty == Type::Json) {
                return Ok(());
            }
            session.run(&format!("{alter} ADD UNIQUE ({}) {DEFERRED}", listed(columns)))
        }
        Rule::References { columns, parent, parent_columns } => {
            let (own, parent, key) = (listed(columns), qualified(parent), listed(parent_columns));
            // Without an index, each deleted parent would cost a scan of the whole table.
            if !session.indexes(&table)?.iter().any(|index| index.columns.starts_with(columns)) {
                session.run(&format!(
                    "SET CONSTRAINTS ALL IMMEDIATE; CREATE INDEX ON {table} ({own})"
                ))?;
            }
            session.run(&format!(
                "{alter} ADD FOREIGN KEY ({own}) REFERENCES {parent} ({key}) {DEFERRED}"
            ))
        }
    }
}

pub(super) fn remove(session: &Session, table: &str, rule: &Rule) -> Result<()> {
    let (kind, columns) = match rule {
        Rule::NotNull(column) => {
            return session
                .run(&format!("ALTER TABLE {table} ALTER {} DROP NOT NULL", quoted(column)));
        }
        Rule::Unique(columns) => ("u", columns),
        Rule::References { columns, .. } => ("f", columns),
    };
    let mut found = session.restrictions(table)?;
    found.retain(|it| it.deferrable && it.kind == kind && it.columns == *columns);
    found.iter().try_for_each(|it| {
        session.run(&format!("ALTER TABLE {table} DROP CONSTRAINT {}", quoted(&it.name)))
    })
}
