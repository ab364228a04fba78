//! The rows of `gpkg_extensions`.

use rusqlite::{Connection, Result, params};

const STANDARD: &str = "http://www.geopackage.org/spec140/";

/// Says that a table, or a column of it, uses the extension in this section of the standard.
pub(crate) fn register_extension(
    connection: &Connection,
    (table, column): (&str, Option<&str>),
    name: &str,
    section: &str,
) -> Result<()> {
    // Only writers need to know of an index.
    let scope = if name == "gpkg_rtree_index" { "write-only" } else { "read-write" };
    let values = params![table, column, name, format!("{STANDARD}#{section}"), scope];
    let sql = "INSERT INTO gpkg_extensions SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS
        (SELECT 1 FROM gpkg_extensions WHERE table_name = ?1 AND column_name IS ?2 AND extension_name = ?3)";
    connection.execute(sql, values).map(drop)
}
