//! Handing a file to the reader or writer of its format.

use std::path::Path;

use geostrata_model::{Error, Origin, Result, hint};

use crate::format::has_extension;
use crate::staging::{Partial, Staging};
use crate::{
    Fate, Format, Formulas, Layer, Loss, Output, ReadOptions, Record, WriteOptions, Writing,
    sidecar,
};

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

/// Writes a file and returns its number of rows. The file appears only once it is complete.
pub fn write(path: &Path, outputs: &[Output<'_>], options: &WriteOptions) -> Result<u64> {
    // OpenDocument is read like any workbook, but GDAL writes it.
    let format = if has_extension(path, &["ods"]) { Format::Gdal } else { Format::of(path)? };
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
        let placed = match options.fate {
            Fate::Kept => partial.place(options.overwrite),
            Fate::Temporary => partial.rename(options.overwrite),
        };
        return placed.map(|()| rows);
    }
    // The file is put in place together with its new sidecar, or without its old one.
    let failed = |cause| Error::io("write", path, cause);
    let staging = Staging::beside(path).map_err(failed)?;
    std::fs::File::create_new(staging.path()).map_err(failed)?;
    let rows = write_to(&staging.path()).map_err(|error| error.in_original(path))?;
    sidecar::write(&staging.path(), path, record.as_slice())?;
    staging.place(&[], options.overwrite).map(|()| rows)
}
