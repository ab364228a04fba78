//! GeoPackage and plain SQLite. `docs/formats/geopackage.md` says what is read and written.

mod blob;
mod edit;
mod read;
mod types;
mod write;

pub use edit::Editor;
pub(crate) use read::open;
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

/// A name as an SQL identifier.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Names as a list of SQL identifiers.
fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| quoted(name.as_ref())).collect::<Vec<_>>().join(", ")
}
