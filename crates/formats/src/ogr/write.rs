//! Writing through `ogr2ogr`, and reading the result back to see what GDAL changed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use arrow::array::{Array, AsArray};
use geostrata_model::convert::Formatter;
use geostrata_model::geometry::{Point, Shape, canonical};
use geostrata_model::quoting::sql_name;
use geostrata_model::rows::in_order;
use geostrata_model::{Crs, Error, Field, Result, Rows, Type};
use tempfile::TempDir;

use super::gdb::types::Retyped;
use super::gdb::{integers, write_model};
use super::run::Gdal;
use super::{NAMESPACE, driver_of};
use crate::binary::lose;
use crate::format::has_extension;
use crate::staging::{Staging, names_in};
use crate::{Editor, Format, Layer, Loss, Output, ReadOptions, Record, WriteOptions, sidecar};

const STEM: &str = "geostrata_output";
/// The length of a moment in ISO 8601 without its fraction and zone.
const TO_THE_SECOND: usize = 19;

pub(crate) fn write(path: &Path, outputs: &[Output<'_>], options: &WriteOptions) -> Result<u64> {
    let failed = |cause| Error::io("write", path, cause);
    let driver = driver_of(path).filter(|driver| driver.is_written).ok_or_else(|| {
        Error::invalid("files with this extension are read, but not written")
            .with_hint("write a .gpkg")
    })?;
    let staging = Staging::beside(path).map_err(failed)?;
    let main = staging.path();
    let folder = TempDir::new_in(main.parent().unwrap_or(&main)).map_err(failed)?;
    let gdal = Gdal::new(folder.path(), driver)?;

    let plans = if driver.is("gdb") { integers::plan(outputs)? } else { Vec::new() };
    let models = Vec::from_iter(plans.iter().filter_map(|plan| plan.model.as_ref()));
    let losses = Vec::from_iter(models.iter().flat_map(|model| write_model::losses(model)));
    if !losses.is_empty() {
        lose(
            options.loss,
            format!("a File Geodatabase cannot hold {}", losses.join("; ")),
            "leave that out",
        )?;
    }

    let retyped =
        outputs.iter().zip(&plans).map(|(it, plan)| Retyped::for_copy(it.rows, &plan.narrow));
    let retyped = Vec::from_iter(retyped);
    // Without a key, every column is an attribute, and none becomes GDAL's row number.
    let keyless = outputs.iter().enumerate().map(|(place, output)| Output {
        record: Record {
            key: Vec::new(),
            origin: None,
            writing: None,
            model: output.record.model.as_deref().map(write_model::for_copy).map(Box::new),
            ..output.record.clone()
        },
        rows: retyped.get(place).map_or(output.rows, |rows| rows as &dyn Rows),
    });
    let copy = folder.path().join("copy.gpkg");
    File::create_new(&copy).map_err(failed)?;
    let rows = crate::gpkg::write(&copy, Format::GeoPackage, &Vec::from_iter(keyless), options)?;
    if driver.is("gdb") {
        declare_multi_types(&copy, outputs)?;
        respell(&copy, outputs, options)?;
    }
    let name = format!("{STEM}.{}", path.extension().unwrap_or_default().display()).to_lowercase();
    let mut arguments = vec!["-f", gdal.driver, "-unsetFid", "-nomd", &name, "copy.gpkg"];
    let namespace = format!("TARGET_NAMESPACE={NAMESPACE}");
    let mut fields = outputs.iter().flat_map(|output| output.rows.fields());
    if driver.is("gml") {
        // GDAL would name the schema by the working name. Readers find it beside the file.
        arguments.extend(["-dsco", "FORMAT=GML3.2", "-dsco", "XSISCHEMAURI=urn:geostrata:schema"]);
        if !fields.any(|field| field.is_named("gml_id")) {
            arguments.extend(["-dsco", &namespace]);
        }
    } else if driver.is("gpx") {
        arguments.extend(["-dsco", "GPX_USE_EXTENSIONS=YES"]);
    }
    if driver.is("gdb") {
        // On its fast path, GDAL 3.12 refuses a column that has the name of the row number.
        arguments.extend(["--config", "OGR2OGR_USE_ARROW_API", "NO"]);
        // Each table has its own options.
        for (place, Output { record, rows }) in outputs.iter().enumerate() {
            let layer = write_model::layer_options(&plans[place].object_id, rows.fields());
            let mut arguments = arguments.clone();
            arguments.extend(layer.iter().flat_map(|option| ["-lco", option]));
            arguments.extend((place > 0).then_some("-update"));
            if outputs.len() > 1 {
                if record.table.starts_with(['-', '@']) {
                    return Err(Error::refused("GDAL would take its name for an option")
                        .in_table(&record.table)
                        .with_hint("rename the table"));
                }
                arguments.push(&record.table);
            }
            gdal.run("ogr2ogr", &arguments)?;
        }
        write_model::write(&folder.path().join(&name), &models).map_err(failed)?;
    } else {
        gdal.run("ogr2ogr", &arguments)?;
    }
    for name in names_in(folder.path()).map_err(failed)? {
        if let Some(end) = name.to_str().and_then(|name| name.strip_prefix(STEM)?.strip_prefix('.'))
        {
            let is_main = has_extension(path, &[end]);
            let to = if is_main { main.clone() } else { main.with_extension(end) };
            fs::rename(folder.path().join(&name), to).map_err(failed)?;
        }
    }
    folder.close().map_err(failed)?;
    let records =
        read_back(&main, outputs, options.loss).map_err(|error| error.in_original(path))?;
    sidecar::write(&main, path, &records)?;
    staging.place(if driver.is("gml") { &["gfs"] } else { &[] }, options.overwrite)?;
    Ok(rows)
}

/// Declares the multi type for each layer of the copy that has single shapes beside multi ones. A
/// geodatabase has one type for both, but GDAL does not write a layer whose type is "any".
fn declare_multi_types(copy: &Path, outputs: &[Output<'_>]) -> Result<()> {
    let failed = |cause| Error::invalid("the copy for GDAL cannot be written").because(cause);
    let copy = rusqlite::Connection::open(copy).map_err(failed)?;
    for Output { record, rows } in outputs {
        let Some(column) = rows.fields().iter().position(|it| it.ty == Type::Geometry) else {
            continue;
        };
        let mut types = BTreeSet::new();
        for part in 0..rows.parts() {
            for batch in rows.read(part)? {
                for wkb in batch?.column(column).as_binary::<i32>().iter().flatten() {
                    types.insert(Shape::parse(wkb)?.ty());
                }
            }
        }
        if let [single, multi] = Vec::from_iter(types)[..]
            && single.kind.multi() == Some(multi.kind)
            && (single.z, single.m) == (multi.z, multi.m)
        {
            let sql = "UPDATE gpkg_geometry_columns SET geometry_type_name = upper(?), z = ?, m = ?
                WHERE table_name = ?";
            copy.execute(sql, (multi.kind.name(), multi.z, multi.m, &record.table))
                .map_err(failed)?;
        }
    }
    Ok(())
}

/// Whether a column has the moments of editor tracking, which a geodatabase keeps to the second.
fn is_stamp(record: &Record, field: &Field) -> bool {
    let column = record.model.as_ref().and_then(|model| model.table.column(&field.name));
    field.ty == Type::Instant && column.is_some_and(|column| column.tracks.is_some())
}

/// Spells the copy's UUIDs and stamps as a geodatabase does. GDAL takes a GUID only in braces.
fn respell(copy: &Path, outputs: &[Output<'_>], options: &WriteOptions) -> Result<()> {
    let editor = Editor::open(copy, options)?;
    for Output { record, rows } in outputs {
        for field in rows.fields() {
            let [table, column] = [&record.table, &field.name].map(|name| sql_name(name));
            let value = match field.ty {
                Type::Uuid => format!("'{{' || upper({column}) || '}}'"),
                _ if is_stamp(record, field) => {
                    format!("substr({column}, 1, {TO_THE_SECOND}) || '.000Z'")
                }
                _ => continue,
            };
            let sql = format!("UPDATE {table} SET {column} = {value}");
            editor.connection().execute(&sql, []).map_err(Editor::failure)?;
        }
    }
    editor.commit()
}

fn refuse(problem: impl std::fmt::Display) -> Result<()> {
    lose(Loss::Refuse, problem, "write it as GDAL does")
}

/// Finds what GDAL has called each table and column, and returns the records that say so. Unless
/// loss is accepted, it also makes sure that every value is in the file.
fn read_back(path: &Path, outputs: &[Output<'_>], loss: Loss) -> Result<Vec<Record>> {
    let mut options = ReadOptions { loss, ..ReadOptions::default() };
    let opened = if has_extension(path, &["ods"]) {
        options.framing.footer = Some(0);
        crate::xlsx::open(path, &options)
    } else {
        super::open(path, &options)
    };
    let layers = match opened {
        Ok(layers) => layers,
        Err(error) if loss == Loss::Refuse => {
            refuse(format!("it cannot be read back ({})", error.message()))?;
            Vec::new()
        }
        Err(_) => Vec::new(),
    };
    let mut records = Vec::new();
    for output in outputs {
        let table = &output.record.table;
        let named = layers.iter().find(|layer| layer.info().name.eq_ignore_ascii_case(table));
        let layer = named.or(layers.first().filter(|_| layers.len() == 1 && outputs.len() == 1));
        if loss == Loss::Refuse {
            match layer {
                Some(layer) => compare(output, layer.as_ref(), has_extension(path, &["gdb"])),
                None => refuse("GDAL would not write it as one layer of that name"),
            }
            .map_err(|error| error.in_table(table))?;
        }
        // GPX has a layer for each kind of shape, and fills one.
        let has_rows = |layer: &dyn Layer| layer.rows(&[]).is_ok_and(|it| it.estimated_rows() > 0);
        let filled =
            || layers.iter().find(|it| has_rows(it.as_ref())).filter(|_| outputs.len() == 1);
        let Some(info) = layer.or_else(filled).map(|layer| layer.info()) else { continue };
        let mut record = sidecar::record(output, renamings(output.rows.fields(), &info.fields));
        if let Some(writing) = record.as_mut().and_then(|record| record.writing.as_mut()) {
            writing.layer = Some(info.name.clone());
        }
        records.extend(record);
    }
    Ok(records)
}

/// The columns that GDAL has given other names. It replaces the characters that a format does not
/// allow, may add an underscore, cuts long names short, and keeps the order.
fn renamings(ours: &[Field], theirs: &[Field]) -> sidecar::Names {
    let unmatched = |these: &[Field], those: &[Field]| {
        let attributes = these.iter().filter(|field| field.ty != Type::Geometry);
        let lone =
            attributes.filter(|field| !those.iter().any(|other| other.is_named(&field.name)));
        Vec::from_iter(lone.map(|field| field.name.clone()))
    };
    let letters = |name: &str| name.replace(|c: char| !c.is_ascii_alphabetic(), "").to_lowercase();
    let mut free = unmatched(theirs, ours);
    let pair = |name: String| {
        let place = free.iter().position(|other| letters(&name).starts_with(&letters(other)))?;
        Some((name, free.remove(place)))
    };
    unmatched(ours, theirs).into_iter().filter_map(pair).collect()
}

fn compare(output: &Output<'_>, layer: &dyn Layer, is_geodatabase: bool) -> Result<()> {
    let rows = output.rows;
    let (fields, theirs) = (rows.fields(), &layer.info().fields);
    let primary = |fields: &[Field]| fields.iter().position(|field| field.ty == Type::Geometry);
    let mut columns = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let refuse = |problem: &str| refuse(problem).map_err(|error| error.in_column(&field.name));
        let found = match primary(fields) == Some(index) {
            true => primary(theirs),
            false => theirs.iter().position(|other| other.is_named(&field.name)),
        };
        let Some(found) = found else { return refuse("GDAL would rename it or leave it out") };
        if field
            .crs()
            .is_some_and(|crs| theirs[found].crs().is_none_or(|it| !it.is_equivalent(crs)))
        {
            return refuse("GDAL would change its coordinate system or leave that out");
        }
        columns.push((found, field.ty));
    }
    let on_grid =
        primary(fields).filter(|_| is_geodatabase).map(|at| (at, Grid::of(fields[at].crs())));
    let stamps = Vec::from_iter(fields.iter().map(|field| is_stamp(&output.record, field)));
    let given = digests(rows, on_grid, &stamps)?;
    let changed = match digests(layer.rows(&columns)?.as_ref(), on_grid, &stamps) {
        Ok(found) => {
            (0..fields.len()).find(|&it| given[it] != found[it]).map(|it| fields[it].name.clone())
        }
        // A value that no longer fits its type has changed too.
        Err(error) => Some(error.place().column.clone().ok_or(error)?),
    };
    changed.map_or(Ok(()), |name| {
        let problem = match on_grid.filter(|(at, _)| fields[*at].name == name) {
            Some(_) => {
                "a File Geodatabase would round its coordinates to a grid, or change its shapes"
            }
            None => "GDAL would change some of its values",
        };
        refuse(problem).map_err(|error| error.in_column(&name))
    })
}

/// The size of the steps in which a File Geodatabase stores x and y.
#[derive(Clone, Copy)]
struct Grid(f64);

impl Grid {
    /// The step of heights and measures, and of x and y in metres.
    const USUAL: f64 = 1e-4;

    fn of(crs: Option<&Crs>) -> Self {
        Self(if crs.is_some_and(Crs::is_geographic) { 1e-9 } else { Self::USUAL })
    }

    /// A point in hundredths of a step. A coordinate that lies on the grid is stored exactly, but
    /// is read back with an error in its last bits, which this hides.
    fn count(self, point: Point) -> Point {
        // Adding zero makes -0 into 0.
        let count = |number: f64, step: f64| (number / step * 100.0).round() + 0.0;
        Point {
            x: count(point.x, self.0),
            y: count(point.y, self.0),
            z: point.z.map(|z| count(z, Self::USUAL)),
            m: point.m.map(|m| count(m, Self::USUAL)),
        }
    }
}

/// A hash of each column's values in order. `on_grid` names the column that is a geodatabase's
/// geometry, whose ring direction and single or multi type are only spelling. `stamps` says of each
/// column whether fractions of a second do not count.
fn digests(rows: &dyn Rows, on_grid: Option<(usize, Grid)>, stamps: &[bool]) -> Result<Vec<u64>> {
    let fields = rows.fields();
    let hash_part = |part| {
        let (mut hashes, mut text) = (vec![Vec::new(); fields.len()], String::new());
        for batch in rows.read(part)? {
            for (index, array) in batch?.columns().iter().enumerate() {
                let formatter = Formatter::new(array, fields[index].ty);
                for row in 0..array.len() {
                    text.clear();
                    let mut hasher = DefaultHasher::new();
                    match on_grid.filter(|&(column, _)| column == index) {
                        _ if array.is_null(row) => {}
                        Some((_, grid)) => {
                            let wkb = array.as_binary::<i32>().value(row);
                            canonical(wkb, &|point| grid.count(point))?.hash(&mut hasher);
                        }
                        None => formatter.write(row, &mut text),
                    }
                    if stamps[index] {
                        text.truncate(TO_THE_SECOND);
                    }
                    (array.is_valid(row), &text).hash(&mut hasher);
                    hashes[index].push(hasher.finish());
                }
            }
        }
        Ok(hashes)
    };
    let mut hashers = vec![DefaultHasher::new(); fields.len()];
    in_order(rows.parts(), hash_part, |hashes| {
        for (hasher, hashes) in hashers.iter_mut().zip(hashes) {
            hashes.into_iter().for_each(|hash| hasher.write_u64(hash));
        }
        Ok(())
    })?;
    Ok(hashers.iter().map(Hasher::finish).collect())
}
