//! The model in a replica. Constraints among rows are deferred, so the order of rows in a sync is
//! free.

use geostrata_model::{Result, Type};
use twox_hash::XxHash64;

use super::encode::sql_type;
use super::session::Session;
use super::{form, listed, literal, quoted};
use crate::{Layout, Rule, TableName};

const DEFERRED: &str = "DEFERRABLE INITIALLY DEFERRED";

/// The name of a rule's constraint, which says that it is ours.
fn name_of(table: &Layout, rule: &Rule) -> String {
    let json = serde_json::json!(rule).to_string();
    format!("strata_{:016x}", XxHash64::oneshot(table.id.0, json.as_bytes()))
}

fn comment(table: &str, column: Option<&String>, text: &str) -> String {
    match column {
        Some(column) => format!("COMMENT ON COLUMN {table}.{} IS {text}", quoted(column)),
        None => format!("COMMENT ON TABLE {table} IS {text}"),
    }
}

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
    let add = |what: String| {
        session.run(&format!("{alter} ADD CONSTRAINT {} {what}", name_of(layout, rule)))
    };
    let typed = |text: &String, ty: &Type| format!("{}::{}", literal(text), sql_type(*ty));
    match rule {
        Rule::Referenced(columns) => add(format!("UNIQUE ({})", listed(columns))),
        Rule::OneOf(column, ty, values) => {
            let values = Vec::from_iter(values.iter().map(|it| literal(it))).join(", ");
            add(format!(
                "CHECK ({0} IS NULL OR {0} = ANY (ARRAY[{values}]::{1}[]))",
                quoted(column),
                sql_type(*ty)
            ))
        }
        Rule::Between(column, ty, min, max) => {
            // Geostrata orders text by its bytes.
            let column = quoted(column) + if *ty == Type::Text { " COLLATE \"C\"" } else { "" };
            let bounds = min.iter().map(|it| (">=", it)).chain(max.iter().map(|it| ("<=", it)));
            let bounds =
                bounds.map(|(sign, bound)| format!("{column} {sign} {}", typed(bound, ty)));
            add(format!("CHECK ({})", Vec::from_iter(bounds).join(" AND ")))
        }
        Rule::Length(column, most) => {
            add(format!("CHECK (char_length({}) <= {most})", quoted(column)))
        }
        Rule::Default(column, value) => {
            session.run(&format!("{alter} ALTER {} SET DEFAULT {}", quoted(column), literal(value)))
        }
        Rule::Comment(column, text) => {
            session.run(&comment(&table, column.as_ref(), &literal(text)))
        }
        Rule::Form(fields) => form::store(session, layout, &table, fields),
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

/// `table` is the layout's name for SQL.
pub(super) fn remove(session: &Session, layout: &Layout, table: &str, rule: &Rule) -> Result<()> {
    let alter = |action: String| session.run(&format!("ALTER TABLE {table} {action}"));
    let (kind, columns) = match rule {
        Rule::NotNull(column) => return alter(format!("ALTER {} DROP NOT NULL", quoted(column))),
        Rule::Default(column, _) => return alter(format!("ALTER {} DROP DEFAULT", quoted(column))),
        Rule::Comment(column, _) => return session.run(&comment(table, column.as_ref(), "NULL")),
        Rule::Form(_) => return form::remove(session, table),
        Rule::Referenced(_) | Rule::OneOf(..) | Rule::Between(..) | Rule::Length(..) => {
            // The foreign keys that need it are about to be dropped as well.
            return alter(format!("DROP CONSTRAINT IF EXISTS {} CASCADE", name_of(layout, rule)));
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

/// Statements that make room for the rows in `incoming`. PostgreSQL cannot defer a unique
/// constraint that is referred to, so a row that still holds a value which another is to have goes
/// first. It has changed too, so the same sync writes it again, or would have deleted it.
pub(super) fn make_room(layout: &Layout, table: &str, incoming: &str) -> String {
    let of = |alias: &str, columns: &[String]| {
        Vec::from_iter(columns.iter().map(|name| format!("{alias}.{}", quoted(name)))).join(", ")
    };
    let key = Vec::from_iter(layout.key_fields().into_iter().map(|field| field.name));
    let statement = |rule: &Rule| match rule {
        Rule::Referenced(columns) => Some(format!(
            "DELETE FROM {table} AS old USING {incoming} AS new WHERE ({}) = ({}) AND ({}) <> ({}); ",
            of("old", columns),
            of("new", columns),
            of("old", &key),
            of("new", &key)
        )),
        _ => None,
    };
    layout.rules.iter().filter_map(statement).collect()
}
