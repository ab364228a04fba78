//! A layer's default style for QGIS, with what a GeoPackage cannot say of its fields.

use geostrata_model::SplitPolicy;
use geostrata_model::definition::ColumnDefinition;
use rusqlite::{Connection, Result};

use crate::{QgisStyle, TableModel};

const NAME: &str = "geostrata";

/// The table as QGIS creates it. GDAL opens only tables that are in `gpkg_contents`.
const STYLES: &str = "CREATE TABLE layer_styles (id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, \
    f_table_catalog TEXT(256), f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256), \
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, owner TEXT(30), \
    ui TEXT(30), update_time DATETIME);
    INSERT INTO gpkg_contents (table_name, data_type, last_change)
    SELECT 'layer_styles', 'attributes', max(last_change) FROM gpkg_contents";

/// The style, unless QGIS does the right thing without one.
///
/// When QGIS splits a feature, it resets each field that has a domain, unless a style says otherwise.
fn qml(model: &TableModel) -> Option<String> {
    let mut style = QgisStyle::default();
    for column in &model.table.columns {
        if column.is_global_id() {
            style.default_value(&column.name, "uuid('WithoutBraces')");
        }
        if column.is_global_id() || column.computed.is_some() || column.tracks.is_some() {
            style.read_only(&column.name);
        }
        if let Some(policy) = split_policy(model, column) {
            style.split_policy(&column.name, policy);
        }
    }
    style.qml()
}

fn split_policy(model: &TableModel, column: &ColumnDefinition) -> Option<&'static str> {
    if column.is_global_id() {
        return Some("DefaultValue");
    }
    Some(match super::model::offered(model, column)?.split {
        Some(SplitPolicy::GeometryRatio) => "GeometryRatio",
        Some(SplitPolicy::Duplicate) | None => "Duplicate",
    })
}

fn has_styles(connection: &Connection) -> Result<bool> {
    connection.column_exists(None, "layer_styles", "useAsDefault")
}

pub(super) fn remove(connection: &Connection, table: &str) -> Result<()> {
    if has_styles(connection)? {
        connection.execute(
            "DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = ?",
            [table, NAME],
        )?;
    }
    Ok(())
}

/// Adds the style. It is the default unless the user has saved another as that.
pub(super) fn add(connection: &Connection, table: &str, model: &TableModel) -> Result<()> {
    let Some(qml) = qml(model) else { return Ok(()) };
    if !connection.table_exists(None, "layer_styles")? {
        connection.execute_batch(STYLES)?;
    }
    if has_styles(connection)? {
        let sql = "INSERT INTO layer_styles
            (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, styleQML, useAsDefault)
            VALUES ('', '', ?1, coalesce((SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ?1), ''),
                ?2, ?3, NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = ?1 AND useAsDefault))";
        connection.execute(sql, [table, NAME, &qml])?;
    }
    Ok(())
}
