//! Giving each new row of a GeoPackage its own GlobalID as soon as it is saved, so that rows and
//! photos can refer to it, and those that are added to a copy do not go to the original.

use rusqlite::{Connection, Result};

use crate::Record;
use crate::gpkg::quoted;

/// How the names of the triggers begin.
pub(crate) const TRIGGER: &str = "geostrata_global_id_";

/// SQLite's SQL for a random UUID of version 4.
pub(super) const NEW_UUID: &str = "lower(hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-4' || \
    substr(hex(randomblob(2)), 2) || '-' || substr('89ab', 1 + (random() & 3), 1) || \
    substr(hex(randomblob(2)), 2) || '-' || hex(randomblob(6)))";

/// Creates the triggers for the GlobalIDs of a table.
///
/// The column is unique, and a trigger cannot change the row that is about to be inserted. So the
/// original steps aside until its copy has another id. A row that replaces itself is no copy. QGIS
/// may store the text of the column's default in place of its value.
pub(super) fn create_triggers(connection: &Connection, record: &Record) -> Result<()> {
    let table = quoted(&record.table);
    let sql = "SELECT name FROM pragma_table_info(?) WHERE pk > 0";
    let rowid = quoted(&connection.query_row(sql, [&record.table], |row| row.get::<_, String>(0))?);
    let same_key = record.key.iter().map(|name| format!("{0} IS NEW.{0}", quoted(name)));
    let same_key = same_key.reduce(|all, one| format!("{all} AND {one}")).unwrap_or("0".into());
    record.global_ids().iter().try_for_each(|column| {
        let name = |when| quoted(&format!("{TRIGGER}{}", serde_json::json!([record.table, column, when])));
        let [before, after] = ["before", "after"].map(name);
        let id = quoted(column);
        let aside = format!("NEW.{id} || ' copied'");
        connection.execute_batch(&format!(
            "CREATE TRIGGER IF NOT EXISTS {before} BEFORE INSERT ON {table}
            WHEN NOT EXISTS (SELECT 1 FROM {table} WHERE {rowid} = NEW.{rowid} OR ({same_key})) BEGIN
                UPDATE {table} SET {id} = {aside} WHERE {id} = NEW.{id};
            END;
            CREATE TRIGGER IF NOT EXISTS {after} AFTER INSERT ON {table}
            WHEN NEW.{id} IS NULL OR instr(NEW.{id}, 'randomblob')
                OR EXISTS (SELECT 1 FROM {table} WHERE {id} = {aside}) BEGIN
                UPDATE {table} SET {id} = {NEW_UUID} WHERE {rowid} = NEW.{rowid};
                UPDATE {table} SET {id} = NEW.{id} WHERE {id} = {aside};
            END"
        ))
    })
}
