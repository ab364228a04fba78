//! Adding and dropping many triggers at once.
//!
//! `CREATE TRIGGER` and `DROP TRIGGER` each scan all of `sqlite_schema`, so for a file of many
//! tables they take quadratic time. A trigger is no more than its row in that table, so these
//! functions write the rows, and then have SQLite parse the schema once.

use rusqlite::{Connection, Result};

use crate::gpkg::quoted;

/// An SQL trigger.
#[derive(Clone, Debug)]
pub struct Trigger {
    /// Its name, unquoted.
    pub name: String,
    /// Its table's name, unquoted.
    pub table: String,
    /// When it runs, such as `AFTER INSERT`.
    pub event: String,
    /// What follows the table's name: perhaps a `WHEN` clause, then `BEGIN`, statements and `END`.
    pub body: String,
}

impl Trigger {
    /// The statement that creates it.
    pub fn sql(&self) -> String {
        let Self { name, table, event, body } = self;
        format!("CREATE TRIGGER {} {event} ON {} {body}", quoted(name), quoted(table))
    }
}

/// Adds triggers. If one does not parse or its name is taken, the transaction must be undone.
pub(crate) fn add(connection: &Connection, triggers: &[Trigger]) -> Result<()> {
    if triggers.is_empty() {
        return Ok(());
    }
    connection.pragma_update(None, "writable_schema", true)?;
    let mut insert =
        connection.prepare("INSERT INTO sqlite_schema VALUES ('trigger', ?, ?, 0, ?)")?;
    for trigger in triggers {
        insert.execute([&trigger.name, &trigger.table, &trigger.sql()])?;
    }
    reload_schema(connection)
}

/// Drops the triggers whose names start with `prefix`.
pub(crate) fn drop_all(connection: &Connection, prefix: &str) -> Result<()> {
    let those = "FROM sqlite_schema WHERE type = 'trigger' AND instr(name, ?) = 1";
    if !connection.prepare(&format!("SELECT 1 {those}"))?.exists([prefix])? {
        return Ok(());
    }
    connection.pragma_update(None, "writable_schema", true)?;
    connection.execute(&format!("DELETE {those}"), [prefix])?;
    reload_schema(connection)
}

/// Makes this and every other connection read `sqlite_schema` again, and fails if it is malformed.
pub(crate) fn reload_schema(connection: &Connection) -> Result<()> {
    let version: i32 = connection.pragma_query_value(None, "schema_version", |row| row.get(0))?;
    connection.execute_batch(&format!(
        "PRAGMA schema_version = {}; PRAGMA writable_schema = RESET",
        version.wrapping_add(1)
    ))?;
    connection.prepare("SELECT 1 FROM sqlite_schema").map(drop)
}
