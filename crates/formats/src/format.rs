//! The kinds of file, and choosing one by extension.

use std::path::Path;

use geostrata_model::{Error, Result};

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Comma-separated text.
    Csv,
    /// Tab-separated text.
    Tsv,
    /// One GeoJSON document.
    GeoJson,
    /// One GeoJSON feature a line.
    GeoJsonSeq,
    /// A GeoPackage.
    GeoPackage,
    /// A plain SQLite database.
    Sqlite,
    /// Parquet, with or without geometry.
    Parquet,
    /// A workbook of Excel, or in OpenDocument.
    Xlsx,
    /// FlatGeobuf.
    FlatGeobuf,
    /// A Shapefile, or its dBASE table alone.
    Shapefile,
    /// A zip of Shapefiles or other map files.
    Zip,
    /// One that GDAL's `ogr2ogr` converts, such as GML or a File Geodatabase.
    Gdal,
}

const EXTENSIONS: &[(Format, &[&str])] = &[
    (Format::Csv, &["csv", "txt"]),
    (Format::Tsv, &["tsv", "tab"]),
    (Format::GeoJson, &["geojson", "json"]),
    (Format::GeoJsonSeq, &["geojsonl", "geojsons", "geojsonseq", "jsonl", "ndjson"]),
    (Format::GeoPackage, &["gpkg"]),
    (Format::Sqlite, &["sqlite", "sqlite3", "db"]),
    (Format::Parquet, &["parquet", "geoparquet"]),
    (Format::Xlsx, &["xlsx", "xlsm", "xls", "ods"]),
    (Format::FlatGeobuf, &["fgb"]),
    (Format::Shapefile, &["shp", "dbf"]),
    (Format::Zip, &["zip", "shz"]),
];

impl Format {
    /// The format that a file's extension stands for.
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let found = EXTENSIONS.iter().find(|(_, names)| names.contains(&extension.as_str()));
        let converted = || crate::ogr::knows(path).then_some(Self::Gdal);
        found.map(|(format, _)| *format).or_else(converted).ok_or_else(|| {
            let known: Vec<&str> = EXTENSIONS.iter().map(|(_, names)| names[0]).collect();
            Error::invalid("the extension names no format that Geostrata knows")
                .in_file(path)
                .with_hint(format!(
                    "use one of .{}; or with GDAL installed, .gml, .gdb and others",
                    known.join(", .")
                ))
        })
    }

    /// Whether one file can hold several tables.
    pub fn has_layers(self) -> bool {
        matches!(self, Self::GeoPackage | Self::Sqlite | Self::Xlsx | Self::Zip | Self::Gdal)
    }

    /// Whether an export's record may be in a sidecar. Some formats have no room for it, and
    /// others lose it when GDAL saves an edit, since that writes the file anew.
    pub(crate) fn may_have_sidecar(self) -> bool {
        !matches!(self, Self::GeoPackage | Self::Sqlite | Self::GeoJson | Self::Zip)
    }

    /// Whether a table is read from one file alone, so that the file's hash stands for it.
    pub(crate) fn is_one_file(self) -> bool {
        !matches!(self, Self::Shapefile | Self::Zip | Self::Gdal)
    }
}

/// Whether a path ends in one of the extensions, in any case.
pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|other| own.eq_ignore_ascii_case(other)))
}
