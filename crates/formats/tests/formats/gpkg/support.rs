use std::path::{Path, PathBuf};

use geostrata_formats::{Layer, Loss, Output, ReadOptions};
use geostrata_model::{Result, Type, Value};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::support::options;

/// A path in a folder of its own. The name holds what a URI would trip over.
pub fn scratch(extension: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("a #%41 é.{extension}"));
    (folder, path)
}

pub fn database(sql: &str) -> (TempDir, PathBuf) {
    let (folder, path) = scratch("sqlite");
    edit(&path, sql);
    (folder, path)
}

pub fn edit(path: &Path, sql: &str) {
    Connection::open(path)
        .unwrap()
        .execute_batch(&format!("PRAGMA synchronous = OFF; {sql}"))
        .unwrap();
}

/// The first row of a query, as `a|b|c`.
pub fn ask(path: &Path, sql: &str) -> String {
    let connection = Connection::open(path).unwrap();
    let text = |row: &rusqlite::Row<'_>, column| match row.get(column).unwrap() {
        rusqlite::types::Value::Text(text) => text,
        rusqlite::types::Value::Integer(integer) => integer.to_string(),
        rusqlite::types::Value::Real(real) => real.to_string(),
        other => format!("{other:?}"),
    };
    let cells = |row: &rusqlite::Row<'_>| {
        Ok((0..row.as_ref().column_count()).map(|column| text(row, column)).collect())
    };
    let cells: Vec<String> = connection.query_row(sql, [], cells).unwrap();
    cells.join("|")
}

pub fn open(path: &Path) -> Result<Vec<Box<dyn Layer>>> {
    geostrata_formats::open(path, &ReadOptions::default())
}

pub fn layer(path: &Path, name: &str) -> Box<dyn Layer> {
    let options = ReadOptions { layer: Some(name.into()), ..ReadOptions::default() };
    geostrata_formats::open(path, &options).unwrap().remove(0)
}

pub fn types(layer: &dyn Layer) -> String {
    layer.info().fields.iter().map(|field| field.ty.to_string()).collect::<Vec<_>>().join(" ")
}

/// The cells of a column, read as `ty` or else as its own type.
pub fn column(layer: &dyn Layer, name: &str, ty: Option<Type>) -> Result<Vec<String>> {
    let index = layer.info().fields.iter().position(|field| field.name == name).unwrap();
    let ty = ty.unwrap_or(layer.info().fields[index].ty);
    let batch = layer.rows(&[(index, ty)])?.collect()?;
    Ok((0..batch.num_rows()).map(|row| Value::at(batch.column(0), ty, row).to_string()).collect())
}

/// Writes a file, and has SQLite check it.
pub fn write(path: &Path, outputs: &[Output<'_>], loss: Loss) -> Result<u64> {
    let rows = geostrata_formats::write(path, outputs, &options(loss))?;
    assert_eq!(ask(path, "PRAGMA integrity_check"), "ok");
    assert_eq!(ask(path, "SELECT count(*) FROM pragma_foreign_key_check"), "0");
    Ok(rows)
}
