//! Times before 1970, which some releases of GDAL read one second late. GDAL 3.6 is one of them.

use std::path::Path;

use geostrata_model::quoting::sql_name;
use geostrata_model::{Error, Result};
use rusqlite::Connection;

use crate::ogr::run::Gdal;

fn failed(cause: rusqlite::Error) -> Error {
    Error::invalid("GDAL's copy cannot be read").because(cause)
}

/// Has GDAL write a midnight to a geodatabase beside the copy, and read it back.
fn reads_late(gdal: &Gdal<'_>, copy: &Path) -> Result<bool> {
    let stem = format!("{}_probe", copy.file_stem().unwrap_or_default().display());
    let [source, probe] = ["sqlite", "gdb"].map(|extension| format!("{stem}.{extension}"));
    let sql =
        "CREATE TABLE probe (moment DATETIME); INSERT INTO probe VALUES ('1960-01-01T00:00:00Z')";
    Connection::open(copy.with_file_name(&source))
        .and_then(|it| it.execute_batch(sql))
        .map_err(failed)?;
    gdal.attempt("ogr2ogr", &["-f", gdal.driver, &probe, &source])?;
    Ok(gdal.attempt("ogrinfo", &["-ro", "-al", "-q", &probe])?.output.contains("00:00:01"))
}

/// Sets them right in GDAL's copy. `columns` has the table and name of each that has no zone.
pub(in crate::ogr) fn correct(
    gdal: &Gdal<'_>,
    copy: &Path,
    columns: &[(String, String)],
) -> Result<()> {
    let connection = Connection::open(copy).map_err(failed)?;
    let mut corrections = Vec::new();
    for (table, column) in columns {
        if !connection.column_exists(None, table.as_str(), column.as_str()).map_err(failed)? {
            continue;
        }
        let [table, column] = [table, column].map(|name| sql_name(name));
        let earlier = format!("strftime('%Y-%m-%dT%H:%M:%f', {column}, '-1 second')");
        let is_early = format!("substr({column}, 1, 4) < '1970' AND {earlier} IS NOT NULL");
        let any = format!("SELECT 1 FROM {table} WHERE {is_early}");
        if connection.prepare(&any).and_then(|mut it| it.exists([])).map_err(failed)? {
            corrections.push(format!("UPDATE {table} SET {column} = {earlier} WHERE {is_early}"));
        }
    }
    if corrections.is_empty() || !reads_late(gdal, copy)? {
        return Ok(());
    }
    corrections.iter().try_for_each(|sql| connection.execute(sql, []).map(drop)).map_err(failed)
}
