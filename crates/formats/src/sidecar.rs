//! The record of an export whose format has no room for it, or may lose it, kept in a file of its own.
//!
//! The sidecar of `mains.shp` is `mains.shp.strata`. A File Geodatabase is a folder, so it has its
//! sidecar inside. A sidecar holds a JSON list with the [`Record`] of each table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use geostrata_model::{Error, Origin, Position, Result, Rows, Type};

use crate::format::has_extension;
use crate::{Layer, LayerInfo, Output, Record};

const EXTENSION: &str = "strata";

/// How many of a table's earlier records a sidecar keeps.
const MOST_EARLIER: usize = 8;

/// The file's name for each column that it could not give the table's.
pub(crate) type Names = BTreeMap<String, String>;

/// Where the sidecar of a file is, if it has one.
pub fn path_of(path: &Path) -> PathBuf {
    match has_extension(path, &["gdb"]) {
        true => path.join("export").with_extension(EXTENSION),
        false => path.with_added_extension(EXTENSION),
    }
}

/// Whether a path is named like a sidecar.
pub fn is_sidecar(path: &Path) -> bool {
    has_extension(path, &[EXTENSION])
}

/// The record of an output that is a table at one state, and so can come back.
pub(crate) fn record(output: &Output<'_>, names: Names) -> Option<Record> {
    let mut record = output.full_record();
    record.writing.as_mut()?.names = names;
    Some(record)
}

/// The records of a table's earlier exports among those that a sidecar had, newest first. Any that
/// has the same rows as the `new` one is left out.
fn earlier_than(new: &Origin, replaced: &[Record]) -> Vec<Record> {
    let is_of_other_rows = |record: &Record| {
        record.origin.as_ref().is_some_and(|old| {
            (old.database, old.table) == (new.database, new.table)
                && (old.token, old.extent, &old.keys) != (new.token, new.extent, &new.keys)
        })
    };
    let mut all = Vec::new();
    for mut record in replaced.iter().cloned() {
        let older = record.writing.as_mut().map(|writing| std::mem::take(&mut writing.earlier));
        all.push(record);
        all.extend(older.into_iter().flatten());
    }
    all.into_iter().filter(is_of_other_rows).take(MOST_EARLIER).collect()
}

/// Writes the sidecar of the file at `path`, unless there is no record. It keeps the records of the
/// sidecar that it will replace at `destination`, since their files may still come back.
pub(crate) fn write(path: &Path, destination: &Path, records: &[Record]) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    // A damaged sidecar is no reason to refuse the export that replaces it.
    let replaced = read(destination).unwrap_or_default();
    let mut records = records.to_vec();
    for Record { origin, writing, .. } in &mut records {
        if let Some((origin, writing)) = origin.as_ref().zip(writing.as_mut()) {
            writing.earlier = earlier_than(origin, &replaced);
        }
    }
    let json = serde_json::json!(records).to_string();
    std::fs::write(path_of(path), json).map_err(|cause| Error::io("write", path, cause))
}

/// The records in the sidecar of the file at `path`; none if it has no sidecar.
pub(crate) fn read(path: &Path) -> Result<Vec<Record>> {
    let sidecar = path_of(path);
    if !sidecar.is_file() {
        return Ok(Vec::new());
    }
    serde_json::from_slice(&crate::binary::map(&sidecar)?)
        .map_err(|cause| crate::layer::unreadable_record(cause).in_file(&sidecar))
}

/// Gives each layer that has no record the sidecar's, and with it the table's names and coordinate system.
pub(crate) fn attach(
    path: &Path,
    layers: Vec<Box<dyn Layer>>,
    records: &[Record],
) -> Vec<Box<dyn Layer>> {
    let names = |record: &Record, name: &str| {
        let written = record.writing.as_ref().and_then(|writing| writing.layer.as_ref());
        written.is_some_and(|written| written.eq_ignore_ascii_case(name))
    };
    // A file's only layer may be named after the file, and change its name with it.
    let is_alone = layers.len() == 1 && records.len() == 1;
    let stem = path.file_stem().unwrap_or_default();
    let attach = |inner: Box<dyn Layer>| {
        let name = inner.info().name.clone();
        let is_its = |record: &&Record| {
            names(record, &name) || record.table == name || is_alone && *stem == *name
        };
        match records.iter().find(is_its).filter(|_| inner.info().record.is_none()) {
            Some(record) => {
                let mut info = described(inner.info(), record);
                if has_extension(path, &["gdb"]) {
                    crate::ogr::restore_geodatabase_types(inner.as_ref(), record, &mut info);
                }
                Box::new(Recorded { info, inner })
            }
            None => inner,
        }
    };
    layers.into_iter().map(attach).collect()
}

fn described(own: &LayerInfo, record: &Record) -> LayerInfo {
    let mut info = LayerInfo { record: Some(record.clone()), ..own.clone() };
    info.name.clone_from(&record.table);
    record.model.iter().for_each(|model| info.model.complete_from(model));
    for (ours, theirs) in record.writing.iter().flat_map(|writing| &writing.names) {
        let is_free = !info.fields.iter().any(|field| field.is_named(ours));
        if let Some(field) = info.fields.iter_mut().find(|field| is_free && field.is_named(theirs))
        {
            field.name.clone_from(ours);
            info.row_number
                .iter_mut()
                .filter(|it| *it == theirs)
                .for_each(|it| it.clone_from(ours));
        }
    }
    let recorded = record.fields.iter().find(|field| field.ty == Type::Geometry);
    let shape = info.fields.iter_mut().find_map(|field| field.geometry.as_mut());
    if let Some((crs, shape)) = recorded.and_then(|field| field.crs()).zip(shape)
        && shape.crs.is_none()
    {
        shape.crs = Some(crs.clone());
        info.crs_assumed = false;
    }
    info
}

/// A layer as its sidecar describes it.
struct Recorded {
    inner: Box<dyn Layer>,
    info: LayerInfo,
}

impl Layer for Recorded {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        self.inner.rows(columns)
    }

    fn position(&self, row: u64) -> Position {
        self.inner.position(row)
    }

    fn positions(&self, rows: u64) -> Vec<Position> {
        self.inner.positions(rows)
    }
}
