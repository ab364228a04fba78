//! Choosing a format by extension, and handing a file to its reader or writer.

use std::path::Path;

use arrow::array::RecordBatch;
use geostrata_model::{Error, Origin, Result, Rows, Value, hint};

use crate::staging::{Partial, Staging};
use crate::{Formulas, Layer, Loss, ReadOptions, Record, WriteOptions, Writing, sidecar};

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
    /// An Excel workbook.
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
    (Format::Xlsx, &["xlsx", "xlsm", "xls"]),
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

    /// Whether an export's [`Record`] may be in a [sidecar]. Some formats have no room for it, and
    /// others lose it when GDAL saves an edit, since that writes the file anew.
    fn may_have_sidecar(self) -> bool {
        !matches!(self, Self::GeoPackage | Self::Sqlite | Self::GeoJson | Self::Zip)
    }

    /// Whether a table is read from one file alone, so that the file's hash stands for it.
    pub(crate) fn is_one_file(self) -> bool {
        !matches!(self, Self::Shapefile | Self::Zip | Self::Gdal)
    }
}

/// Opens the layers of a file.
pub fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    let format = Format::of(path)?;
    std::fs::metadata(path)
        .map_err(|e| Error::io("open", path, e).with_hint("check the file's name"))?;
    let takes_xy = matches!(format, Format::Csv | Format::Tsv | Format::Xlsx | Format::Zip);
    if options.xy.is_some() && !takes_xy {
        let error = Error::invalid("only CSV, TSV and XLSX files have coordinate columns");
        return Err(error.in_file(path).with_hint(hint!("leave " {xy} " out")));
    }
    options.framing.require_fit(format).map_err(|error| error.in_file(path))?;
    let records = if format.may_have_sidecar() { sidecar::read(path)? } else { Vec::new() };
    let options = &options.or_as_written(records.first());
    let layers = match format {
        Format::Csv | Format::Tsv => crate::csv::open(path, format, options),
        Format::GeoJson | Format::GeoJsonSeq => crate::geojson::open(path, format, options),
        Format::GeoPackage | Format::Sqlite => crate::gpkg::open(path, options),
        Format::Parquet => crate::parquet::open(path, options),
        Format::Xlsx => crate::xlsx::open(path, options),
        Format::FlatGeobuf => crate::flatgeobuf::open(path, options),
        Format::Shapefile => crate::shapefile::open(path, options),
        Format::Zip => crate::zipped::open(path, options),
        Format::Gdal => crate::ogr::open(path, options),
    };
    Ok(sidecar::attach(path, layers.map_err(|error| error.in_file(path))?, &records))
}

/// One table to write.
pub struct Output<'a> {
    /// Its name, key and origin. The fields are those of `rows`.
    pub record: Record,
    /// Its rows, in key order when it has a key.
    pub rows: &'a dyn Rows,
}

impl Output<'_> {
    /// The record as a file keeps it, with the fields of the rows.
    pub(crate) fn full_record(&self) -> Record {
        Record { fields: self.rows.fields().to_vec(), ..self.record.clone() }
    }

    /// Adds the row's key to an error, when the key is among the columns.
    pub(crate) fn name_row(&self, error: Error, batch: &RecordBatch, row: usize) -> Error {
        let fields = self.rows.fields();
        let cell = |name: &String| {
            let index = fields.iter().position(|field| field.is_named(name))?;
            let text = Value::at(batch.column(index), fields[index].ty, row).to_string();
            let is_plain = !text.contains([',', '"', '\n', '\r']);
            Some(if is_plain { text } else { format!("\"{}\"", text.replace('"', "\"\"")) })
        };
        match self.record.key.iter().map(cell).collect::<Option<Vec<_>>>() {
            Some(cells) if !cells.is_empty() => error.at_key(cells.join(",")),
            _ => error,
        }
    }
}

/// Writes a file and returns its number of rows. The file appears only once it is complete.
pub fn write(path: &Path, outputs: &[Output<'_>], options: &WriteOptions) -> Result<u64> {
    let format = Format::of(path)?;
    if outputs.len() != 1 && !format.has_layers() {
        return Err(Error::invalid(format!("this format holds one table, not {}", outputs.len()))
            .in_file(path)
            .with_hint(hint!("choose one with " {table} ", or write a .gpkg")));
    }
    if has_extension(path, &["xls", "xlsm"]) {
        let error = Error::invalid("files with this extension are read, but not written");
        return Err(error.in_file(path).with_hint("write an .xlsx"));
    }
    if !options.overwrite && path.exists() {
        return Err(crate::already_exists(path));
    }
    let writing = Writing {
        extension: path.extension().unwrap_or_default().to_string_lossy().to_lowercase(),
        lossy: options.loss == Loss::Accept,
        escapes_formulas: options.formulas == Formulas::Text
            && matches!(format, Format::Csv | Format::Tsv),
        xy: options.xy.clone(),
        ..Writing::default()
    };
    let described = outputs.iter().map(|Output { record, rows }| {
        let writing = record.origin.as_ref().map(|_| writing.clone());
        Output { record: Record { writing, ..record.clone() }, rows: *rows }
    });
    let outputs = &Vec::from_iter(described)[..];
    let write_to = |file: &Path| match format {
        Format::Csv | Format::Tsv => crate::csv::write(file, format, &outputs[0], options),
        Format::GeoJson | Format::GeoJsonSeq => {
            crate::geojson::write(file, format, &outputs[0], options)
        }
        Format::GeoPackage | Format::Sqlite => {
            crate::staging::require_no_log(path)?;
            crate::gpkg::write(file, format, outputs, options)
        }
        Format::Parquet => crate::parquet::write(file, &outputs[0], options),
        Format::Xlsx => crate::xlsx::write(file, outputs, options),
        Format::FlatGeobuf => crate::flatgeobuf::write(file, &outputs[0], options),
        Format::Zip => crate::zipped::write(file, path, outputs, options),
        Format::Shapefile => crate::shapefile::write(file, &outputs[0], options),
        Format::Gdal => crate::ogr::write(file, outputs, options),
    };
    // These make several files, and put them in place themselves.
    if matches!(format, Format::Shapefile | Format::Gdal) {
        return write_to(path).map_err(|error| error.in_file(path));
    }
    // A file that has a whole table exactly can stand by itself.
    let is_exact = |origin: &Origin| {
        origin.is_whole() && !origin.reprojected && !writing.lossy && !writing.escapes_formulas
    };
    let record = sidecar::record(&outputs[0], Default::default()).filter(|record| {
        format.may_have_sidecar() && !record.origin.as_ref().is_some_and(is_exact)
    });
    if record.is_none() && !sidecar::path_of(path).exists() {
        let partial = Partial::beside(path)?;
        let rows = write_to(partial.path()).map_err(|error| error.in_file(path))?;
        return partial.place(options.overwrite).map(|()| rows);
    }
    // The file is put in place together with its new sidecar, or without its old one.
    let failed = |cause| Error::io("write", path, cause);
    let staging = Staging::beside(path).map_err(failed)?;
    std::fs::File::create_new(staging.path()).map_err(failed)?;
    let rows = write_to(&staging.path()).map_err(|error| error.in_original(path))?;
    sidecar::write(&staging.path(), record.as_slice())?;
    staging.place(&[], options.overwrite).map(|()| rows)
}

/// Whether a path ends in one of the extensions, in any case.
pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|other| own.eq_ignore_ascii_case(other)))
}
