//! GeoPackage and plain SQLite. `docs/formats/geopackage.md` says what is read and written.

mod blob;
mod edit;
mod read;
mod spatialite;
mod types;
mod write;

pub use edit::Editor;
use geostrata_model::Error;
use geostrata_model::quoting::sql_name as quoted;
pub(crate) use read::open;
pub use write::triggers::Trigger;
pub(crate) use write::write;

/// Marks the rows of `gpkg_metadata` that hold a [`Record`](crate::Record).
const RECORD_URI: &str = "urn:geostrata:record:1";

/// The table that holds records in plain SQLite.
const RECORD_TABLE: &str = "geostrata_records";

/// Whether SQLite, GeoPackage or Geostrata keeps this table name for itself.
fn is_reserved(table: &str) -> bool {
    let table = table.to_ascii_lowercase();
    [RECORD_TABLE, "geostrata_replica"].contains(&table.as_str())
        || ["sqlite_", "gpkg_", "gpkgext_"].iter().any(|prefix| table.starts_with(prefix))
}

/// A statement that SQLite turns down. Tables, indexes and triggers share one set of names, and
/// the standard joins a table's and a column's name to make that of their R-tree.
fn turned_down(message: &str, cause: rusqlite::Error) -> Error {
    let text = cause.to_string();
    if ["already exists", "there is already"].iter().any(|words| text.contains(words)) {
        let error = Error::refused("another table or its index has a name that this one needs");
        return error.because(cause).with_hint("rename the table, or leave it out");
    }
    Error::invalid(message).because(cause)
}

/// The constraint under which GDAL keeps the description of a list of codes.
fn description_entry(domain: &str) -> String {
    format!("_{domain}_domain_description")
}

/// Names as a list of SQL identifiers.
fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| quoted(name.as_ref())).collect::<Vec<_>>().join(", ")
}
