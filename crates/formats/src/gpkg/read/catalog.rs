//! What a file says about its tables: GeoPackage's own tables, or their plain SQLite cousins.

use std::collections::HashMap;

use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::{Crs, Error, GeometryInfo, Result, hint};
use rusqlite::Connection;

use super::cells::Encoding;
use super::source::query;
use crate::Loss;
use crate::gpkg::{RECORD_TABLE, RECORD_URI, is_reserved, spatialite};
use crate::layer::drop_epoch;

/// Tables in which QGIS and GDAL keep their own affairs.
const HOUSEKEEPING: [&str; 3] = ["layer_styles", "qgis_projects", "ogr_empty_table"];

/// A table or view.
pub(crate) struct Entry {
    pub(crate) name: String,
    /// `table`, `view`, `virtual` or `shadow`.
    pub(crate) kind: String,
    pub(crate) without_rowid: bool,
}

/// A column that the file registers as geometry.
pub(crate) struct GeometryColumn {
    pub(crate) name: String,
    pub(crate) info: GeometryInfo,
    pub(crate) encoding: Encoding,
}

pub(crate) struct Catalog<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) is_geopackage: bool,
    entries: Vec<Entry>,
    /// The JSON of each record, by the table's name in lower case.
    records: HashMap<String, String>,
}

impl<'a> Catalog<'a> {
    pub(crate) fn read(connection: &'a Connection) -> Result<Self> {
        let sql = "SELECT list.name, list.type, list.wr FROM pragma_table_list list
            CROSS JOIN sqlite_schema made ON made.name = list.name AND made.type IN ('table', 'view')
            WHERE list.schema = 'main' ORDER BY made.rowid";
        let entries = query(connection, sql, [])?.into_iter();
        let entries = entries
            .map(|(name, kind, without_rowid)| Entry { name, kind, without_rowid })
            .collect();
        let mut catalog =
            Self { connection, is_geopackage: false, entries, records: HashMap::new() };
        catalog.is_geopackage = catalog.entry("gpkg_contents").is_some();
        if catalog.entry("gpkg_metadata").and(catalog.entry("gpkg_metadata_reference")).is_some() {
            let sql = "SELECT lower(table_name), metadata FROM gpkg_metadata_reference
                JOIN gpkg_metadata ON id = md_file_id WHERE md_standard_uri = ? AND table_name NOT NULL";
            catalog.records.extend(query::<(_, _)>(connection, sql, [RECORD_URI])?);
        } else if catalog.entry(RECORD_TABLE).is_some() {
            let sql = format!("SELECT lower(table_name), record FROM {RECORD_TABLE}");
            catalog.records.extend(query::<(_, _)>(connection, &sql, [])?);
        }
        Ok(catalog)
    }

    /// One that knows only of geometry columns and coordinate systems, and costs nothing to make.
    pub(crate) fn without_tables(connection: &'a Connection) -> Self {
        Self { connection, is_geopackage: false, entries: Vec::new(), records: HashMap::new() }
    }

    pub(crate) fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn record(&self, table: &str) -> Option<&str> {
        self.records.get(&table.to_ascii_lowercase()).map(String::as_str)
    }

    pub(super) fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM pragma_table_info(?) WHERE lower(name) = ?";
        Ok(!query::<(i64,)>(self.connection, sql, [table, column])?.is_empty())
    }

    /// The layers to open, and notices about what is left out.
    pub(crate) fn layers(&self, wanted: Option<&str>) -> Result<(Vec<&Entry>, Vec<String>)> {
        let mut rasters: Vec<(String,)> = Vec::new();
        if self.is_geopackage {
            let sql = "SELECT table_name FROM gpkg_contents WHERE data_type IN ('tiles', '2d-gridded-coverage', 'vector-tiles')";
            rasters = query(self.connection, sql, [])?;
        }
        let registers_geometry = self.has_column("geometry_columns", "f_geometry_column")?;
        let is_spatialite =
            registers_geometry && !self.has_column("geometry_columns", "geometry_format")?;
        let is_internal = |entry: &Entry| {
            let name = entry.name.to_ascii_lowercase();
            is_reserved(&name)
                || entry.kind == "shadow"
                || (entry.kind == "virtual" && name.starts_with("rtree_"))
                || (registers_geometry
                    && ["geometry_columns", "spatial_ref_sys"].contains(&name.as_str()))
                || (is_spatialite && entry.kind == "virtual" && name.starts_with("idx_"))
                || (is_spatialite && spatialite::is_own_table(&name))
                || rasters.iter().any(|(raster,)| raster.eq_ignore_ascii_case(&name))
        };
        let all: Vec<&Entry> = self.entries.iter().filter(|entry| !is_internal(entry)).collect();
        let names = |entries: &[&Entry]| {
            entries.iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        let missing = |message: String| match all[..] {
            [] if rasters.is_empty() => Error::not_found(message),
            [] => Error::not_found(message)
                .with_hint("it holds only tiles, which Geostrata does not store"),
            _ => Error::not_found(message)
                .with_hint(hint!("give " {layer} " one of " {..names(&all)})),
        };
        if let Some(wanted) = wanted {
            let found = self.entry(wanted).filter(|entry| !is_internal(entry));
            return Ok((
                vec![found.ok_or_else(|| missing(format!("there is no layer {wanted:?}")))?],
                Vec::new(),
            ));
        }
        let (tables, mut others): (Vec<&Entry>, Vec<&Entry>) = all.iter().partition(|entry| {
            entry.kind == "table"
                && (!HOUSEKEEPING.contains(&entry.name.as_str())
                    || self.record(&entry.name).is_some())
        });
        // Geostrata writes styles of its own.
        others.retain(|entry| entry.name != "layer_styles" || self.records.is_empty());
        if tables.is_empty() {
            return Err(missing("the file holds no tables".into()));
        }
        let mut notices: Vec<_> =
            rasters.iter().map(|(name,)| format!("left out {name}, which holds tiles")).collect();
        if !others.is_empty() {
            notices.push(format!(
                "left out {}: views and the like are read only when named as the layer",
                names(&others)
            ));
        }
        Ok((tables, notices))
    }

    /// The columns that GeoPackage's schema extension marks as JSON.
    pub(crate) fn json_columns(&self, table: &str) -> Result<Vec<(String,)>> {
        if self.entry("gpkg_data_columns").is_none() {
            return Ok(Vec::new());
        }
        let sql = "SELECT column_name FROM gpkg_data_columns WHERE table_name = ? COLLATE NOCASE AND mime_type = 'application/json'";
        query(self.connection, sql, [table])
    }

    pub(crate) fn geometry_columns(&self, table: &str, loss: Loss) -> Result<Vec<GeometryColumn>> {
        if self.has_column("gpkg_geometry_columns", "table_name")? {
            self.geopackage_geometry(table, loss)
        } else if self.has_column("geometry_columns", "f_geometry_column")? {
            self.sqlite_geometry(table, loss)
        } else {
            Ok(Vec::new())
        }
    }

    fn geopackage_geometry(&self, table: &str, loss: Loss) -> Result<Vec<GeometryColumn>> {
        let sql = "SELECT column_name, geometry_type_name, srs_id, z = 1, m = 1 FROM gpkg_geometry_columns
            WHERE table_name = ? COLLATE NOCASE";
        let column = |(name, kind, srs_id, z, m): (String, String, i32, bool, bool)| {
            let crs = self.geopackage_crs(srs_id).map_err(|error| error.in_column(&name))?;
            if let Some(epoch) = self.epoch(srs_id)? {
                drop_epoch(epoch, loss).map_err(|error| error.in_column(&name))?;
            }
            let declared = Kind::from_name(&kind).map_or(0, |kind| ShapeType { kind, z, m }.code());
            let srs_id = (crs.is_some() && loss == Loss::Refuse).then_some(srs_id);
            let encoding = Encoding::GeoPackage { srs_id, declared };
            Ok(GeometryColumn { name, info: GeometryInfo { crs, declared, edges: None }, encoding })
        };
        query(self.connection, sql, [table])?.into_iter().map(column).collect()
    }

    fn epoch(&self, srs_id: i32) -> Result<Option<f64>> {
        if !self.has_column("gpkg_spatial_ref_sys", "epoch")? {
            return Ok(None);
        }
        let sql = "SELECT epoch FROM gpkg_spatial_ref_sys WHERE srs_id = ? AND epoch > 0";
        Ok(query(self.connection, sql, [srs_id])?.pop().map(|(epoch,)| epoch))
    }

    pub(crate) fn geopackage_crs(&self, srs_id: i32) -> Result<Option<Crs>> {
        if matches!(srs_id, -1 | 0) {
            return Ok(None);
        }
        let extended = self.has_column("gpkg_spatial_ref_sys", "definition_12_063")?;
        let sql = format!(
            "SELECT organization, CAST(organization_coordsys_id AS TEXT), coalesce(nullif({}, 'undefined'), definition)
            FROM gpkg_spatial_ref_sys WHERE srs_id = ?",
            if extended { "nullif(definition_12_063, '')" } else { "NULL" }
        );
        self.crs(&sql, srs_id)
    }

    /// Reads the registry of GDAL's SQLite driver. SpatiaLite's is alike, but has no format column.
    fn sqlite_geometry(&self, table: &str, loss: Loss) -> Result<Vec<GeometryColumn>> {
        let format = if self.has_column("geometry_columns", "geometry_format")? {
            "geometry_format"
        } else {
            "NULL"
        };
        let sql = format!(
            "SELECT f_geometry_column, coalesce({format}, 'SpatiaLite'), srid FROM geometry_columns
            WHERE f_table_name = ? COLLATE NOCASE"
        );
        // SpatiaLite 2 has no WKT, and 3 has it under another name.
        let mut wkt = "NULL";
        for name in ["srs_wkt", "srtext"] {
            if self.has_column("spatial_ref_sys", name)? {
                wkt = name;
            }
        }
        let column = |(name, format, srid): (String, String, Option<i32>)| {
            if !["WKB", "WKT", "SpatiaLite"].contains(&format.as_str()) {
                return Err(Error::invalid(format!("Geostrata does not read {format} geometry"))
                    .in_column(&name)
                    .with_hint("convert the file first: ogr2ogr converted.gpkg FILE"));
            }
            let sql = format!(
                "SELECT auth_name, CAST(auth_srid AS TEXT), {wkt} FROM spatial_ref_sys WHERE srid = ?"
            );
            let crs = srid
                .filter(|&srid| srid > 0)
                .map(|srid| self.crs(&sql, srid))
                .transpose()?
                .flatten();
            let srs_id = srid.filter(|_| crs.is_some() && loss == Loss::Refuse);
            let encoding = match format.as_str() {
                "SpatiaLite" => Encoding::SpatiaLite { srs_id },
                _ => Encoding::Plain,
            };
            let info = GeometryInfo { crs, ..GeometryInfo::default() };
            Ok(GeometryColumn { name, info, encoding })
        };
        query(self.connection, &sql, [table])?.into_iter().map(column).collect()
    }

    /// The system whose authority, code and WKT a query gives.
    fn crs(&self, sql: &str, id: i32) -> Result<Option<Crs>> {
        let row: Option<(Option<String>, Option<String>, Option<String>)> =
            query(self.connection, sql, [id])?.pop();
        let (authority, code, wkt) = row.ok_or_else(|| {
            Error::invalid(format!("the file does not define its coordinate system {id}"))
                .with_hint("assign the layer's CRS again in the program that wrote it")
        })?;
        let authority =
            authority.filter(|name| !["", "NONE"].contains(&name.to_ascii_uppercase().as_str()));
        let wkt = wkt
            .filter(|wkt| !["", "undefined"].contains(&wkt.trim().to_ascii_lowercase().as_str()));
        let code = authority.as_deref().zip(code.as_deref());
        // This is how GDAL writes that there is none.
        if code == Some(("GDAL", "99999")) || (code.is_none() && wkt.is_none()) {
            return Ok(None);
        }
        Crs::from_parts(code, wkt.as_deref()).map(Some)
    }
}
