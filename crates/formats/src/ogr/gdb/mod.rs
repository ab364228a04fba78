//! What a File Geodatabase's own catalog says, and GDAL does not pass on.

mod definitions;
pub(super) mod early_times;
pub(super) mod integers;
pub(super) mod read_model;
mod table_file;
pub(super) mod types;
mod vocabulary;
pub(super) mod write_model;

use std::collections::HashMap;
use std::path::Path;

use geostrata_model::quoting::sql_name;
use geostrata_model::{Crs, Error, Result};
use rusqlite::Connection;

use super::listing::Listed;
use super::run::Gdal;
use super::survey::{Survey, System};

/// The codes of EPSG's systems. Esri's own lie above them.
const EPSG_CODES: std::ops::RangeInclusive<u32> = 1024..=32767;

/// A row of `GDB_Items`: a table, a domain, a relationship class or the like.
pub(super) struct Item {
    name: String,
    /// Both are XML.
    definition: String,
    documentation: String,
}

/// The items that have a definition. A geodatabase of ArcGIS 9 has no table of them.
fn items(gdal: &Gdal<'_>, input: &Path) -> Result<Vec<Item>> {
    let name = input.file_name().unwrap_or_default().to_string_lossy();
    let sql = "SELECT Name, Definition, Documentation FROM GDB_Items";
    let arguments =
        ["-f", "SQLite", "items.sqlite", &name, "-sql", sql, "-nln", "items", "-nlt", "NONE"];
    gdal.attempt("ogr2ogr", &arguments)?;
    let read = || {
        let copy = Connection::open(input.with_file_name("items.sqlite"))?;
        if !copy.table_exists(None, "items")? {
            return Ok(Vec::new());
        }
        let sql = "SELECT name, definition, coalesce(documentation, '') FROM items WHERE name <> '' AND definition <> ''";
        let item = |row: &rusqlite::Row<'_>| {
            Ok(Item { name: row.get(0)?, definition: row.get(1)?, documentation: row.get(2)? })
        };
        copy.prepare(sql)?.query_map([], item)?.collect::<rusqlite::Result<_>>()
    };
    read().map_err(|cause| Error::invalid("GDAL's copy cannot be read").because(cause))
}

/// The text of the first element with this name, in a definition as ArcGIS and GDAL write them.
fn element<'a>(definition: &'a str, name: &str) -> Option<&'a str> {
    Some(definition.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// Finds the tables that GDAL has not listed, the vertical systems, which GDAL 3.6 leaves out, and
/// the times that have no zone.
pub(super) fn survey(
    gdal: &Gdal<'_>,
    input: &Path,
    layers: &[Listed],
    is_whole_file: bool,
    survey: &mut Survey,
) -> Result<()> {
    let items = items(gdal, input)?;
    let mut systems = HashMap::new();
    let mut definitions = HashMap::new();
    for Item { name, definition: item, .. } in &items {
        let is_table = ["DEFeatureClassInfo", "DETableInfo"].iter().any(|it| item.contains(it));
        if !is_table {
            continue;
        }
        let layer = layers.iter().find(|layer| layer.name.eq_ignore_ascii_case(name));
        definitions.extend(layer.map(|layer| (&layer.name, item.as_str())));
        match layer {
            None if is_whole_file => survey.losses.push(format!("it cannot open the table {name}")),
            Some(layer) if layer.has_heights => {
                let Some(system) = compound_system(item) else { continue };
                if !systems.contains_key(&system) {
                    let said =
                        gdal.attempt("gdalsrsinfo", &["-o", "wkt1", "--single-line", &system]);
                    systems.insert(system.clone(), Crs::parse(&said?.output).ok());
                }
                match systems[&system].clone() {
                    None => {
                        survey.losses.push(format!("it leaves out the vertical system of {name}"))
                    }
                    crs => {
                        let layer = layer.name.clone();
                        survey.systems.push(System { layer, column: None, crs, overrules: true });
                    }
                }
            }
            _ => {}
        }
    }
    for layer in layers {
        let definition = definitions.get(&layer.name).copied().unwrap_or_default();
        let times = layer.fields.iter().filter(|field| field.ty == "DateTime");
        let local = times.filter(|field| !has_zone(definition, &field.name));
        survey.local_times.extend(local.map(|field| (layer.name.clone(), field.name.clone())));
    }
    survey.items = items;
    Ok(())
}

/// Whether a table's definition gives a zone to the times in one of its columns. Editor tracking
/// may keep UTC, and since ArcGIS Pro 3.2 there is a type with offsets.
fn has_zone(definition: &str, column: &str) -> bool {
    let names_it = |part, tag| element(part, tag).is_some_and(|it| it.eq_ignore_ascii_case(column));
    let is_tracked =
        ["CreatedAtFieldName", "EditedAtFieldName"].iter().any(|tag| names_it(definition, tag));
    let mut fields = definition.split("<GPFieldInfoEx");
    is_tracked && element(definition, "IsTimeInUTC") == Some("true")
        || fields.any(|field| {
            names_it(field, "Name")
                && element(field, "FieldType") == Some("esriFieldTypeTimestampOffset")
        })
}

/// Takes the `Z` off the times in GDAL's copy that have no zone in the geodatabase. GDAL 3.6 marks
/// them all as UTC.
pub(super) fn restore_local_times(copy: &Path, columns: &[(String, String)]) -> Result<()> {
    let restore = || {
        let copy = Connection::open(copy)?;
        for (table, column) in columns {
            if copy.column_exists(None, table.as_str(), column.as_str())? {
                let [table, column] = [table, column].map(|name| sql_name(name));
                copy.execute(&format!("UPDATE {table} SET {column} = rtrim({column}, 'Z')"), [])?;
            }
        }
        Ok::<_, rusqlite::Error>(())
    };
    restore().map_err(|cause| Error::invalid("GDAL's copy cannot be read").because(cause))
}

/// A table's horizontal and vertical system as GDAL takes them, if it has a vertical one.
fn compound_system(definition: &str) -> Option<String> {
    let wkt = element(definition, "WKT")?.replace("&quot;", "\"").replace("&apos;", "'");
    // Any other text could pass for an option or an address.
    if !(wkt.contains("VERTCS[") && ["PROJCS[", "GEOGCS["].iter().any(|it| wkt.starts_with(it))) {
        return None;
    }
    let code = |names: [&str; 2]| {
        let mut codes =
            names.into_iter().filter_map(|name| element(definition, name)?.parse().ok());
        codes.find(|code| EPSG_CODES.contains(code))
    };
    Some(match (code(["LatestWKID", "WKID"]), code(["LatestVCSWKID", "VCSWKID"])) {
        (Some(horizontal), Some(vertical)) => format!("EPSG:{horizontal}+{vertical}"),
        // This keeps the horizontal code, which Esri's WKT does not have.
        (Some(horizontal), None) => {
            let known = Crs::parse(&format!("EPSG:{horizontal}")).ok().and_then(|crs| crs.wkt1());
            let vertical = &wkt[wkt.find("VERTCS[")?..];
            known.map_or_else(|| wkt.clone(), |known| format!("{known},{vertical}"))
        }
        _ => wkt,
    })
}
