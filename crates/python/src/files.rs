//! Whole tables in and out: import, apply, load, export, publish and extract.

use std::path::{Path, PathBuf};

use geostrata::files::{
    ApplyOptions, Base, Destination, ExportOptions, Guard, ImportOptions, Layer, LoadOptions,
    Loaded, PackageFormat, import_layers,
};
use geostrata::publish::{ExtractOptions, PublishOptions};
use geostrata::sql::Expression;
use geostrata::{Database, Error, Filter, MemoryRows};
use geostrata_formats::ReadOptions;
use geostrata_load::json::{self, merged};
use geostrata_load::{Preview, Selection, export_view};
use geostrata_publish::{extract_with_progress, publish_with_progress};
use geostrata_sync::{Address, import_postgres};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::{call, error_json, report};
use crate::database::{noting, written};
use crate::options::{Keywords, Options};
use crate::rows::local_sql;
use crate::rows::{Rows, in_memory};
use crate::stream;

/// What messages call rows that come from no file.
const DATA: &str = "data";

pub(crate) fn import(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let version: String = given.need("version")?;
    let otherwise = if given.flag("whole")? { Base::Whole } else { Base::Recorded };
    let options = ImportOptions {
        version: Some(version.clone()),
        table: given.get("table")?,
        layer: given.get("layer")?,
        key: given.get("key")?,
        ignore: given.get("ignore")?,
        crs: given.crs()?,
        xy: given.get("xy")?,
        date_order: given.date_order()?,
        framing: given.framing()?,
        base: given.get("base")?.map_or(otherwise, Base::At),
        extent: given.extent()?,
        condition: given.get::<String>("where")?.map(|text| (text, geostrata_sql::sight as _)),
        copy: given.parsed("copy", |text| text.parse())?,
        preview: Preview { dry_run: given.flag("dry_run")?, expect: given.get("expect")? },
        merge: given.merge()?,
        moment: given.moment("moment")?,
        time_zone: None,
        place: None,
        message: given.get("message")?,
        guard: if given.flag("force")? { Guard::Confirmed } else { Guard::Stop },
        constraints: given.constraints()?,
        loss: given.loss()?,
    };
    let (path, layer) = match given.object("data")? {
        Some(data) => {
            let layer = stream::take(&given.need::<String>("table")?, &data, options.loss)?;
            (PathBuf::from(DATA), Some(Box::new(layer) as Box<dyn Layer>))
        }
        None => (given.need("file")?, None),
    };
    report(py, |stop| {
        let (version, text) = (db.version(&version)?.name, path.to_string_lossy());
        let imported = match layer {
            Some(layer) => import_layers(db, &path, &[layer], &options, stop),
            None if Address::is_meant(&text) => {
                import_postgres(db, &Address::parse(&text)?, &options, stop)
            }
            None => geostrata::files::import(db, &path, &options, stop),
        }?;
        let preview = imported.seen.map(|seen| json!({ "dry_run": true, "seen": seen }));
        let outcome = merged(written(&version, &imported.outcome), json!(preview));
        Ok(noting(outcome, &imported.notices))
    })
}

pub(crate) fn apply(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let (path, version) = (given.need::<PathBuf>("file")?, given.need::<String>("version")?);
    let options = ApplyOptions {
        version: Some(version.clone()),
        table: given.get("table")?,
        crs: given.crs()?,
        xy: given.get("xy")?,
        date_order: given.date_order()?,
        framing: given.framing()?,
        message: given.get("message")?,
        loss: given.loss()?,
    };
    report(py, |stop| {
        let version = db.version(&version)?.name;
        let applied = geostrata::files::apply(db, &path, &options, stop)?;
        Ok(noting(written(&version, &applied.outcome), &applied.notices))
    })
}

/// A load that fails still has a report, which then holds the error.
pub(crate) fn load(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let paths: Vec<PathBuf> = given.need("files")?;
    let aside = |to: Destination| Destination { xy: None, ..to };
    let options = LoadOptions {
        commit_type: given.parsed("commit_type", |text| text.parse())?,
        table: given.get("table")?,
        format: given.get("format")?,
        facility: given.get("facility")?,
        version: given.get("version")?,
        dry_run: given.flag("dry_run")?,
        submitter: given.get("submitter")?,
        key: given.get("key")?,
        constraints: given.constraints()?,
        crs: given.crs()?,
        xy: given.get("xy")?,
        date_order: given.date_order()?,
        framing: given.framing()?,
        loss: given.loss()?,
        message: given.get("message")?,
        favor: given.merge()?.favor,
        exact_keys: given.flag("exact_keys")?,
        copy: given.parsed("copy", |text| text.parse())?,
        errors_to: given.destination("errors")?.map(aside),
        rejected_to: given.destination("rejected")?.map(aside),
        ..LoadOptions::default()
    };
    report(py, |stop| {
        let options = LoadOptions { cancel: stop.0.clone(), ..options };
        let Loaded { batch, report, failure, .. } =
            geostrata::files::load(db, &paths, &options, stop)?;
        let (id, error) =
            ((!options.dry_run).then_some(batch.id), failure.as_ref().map(error_json));
        let rest = json!({ "batch": id, "dry_run": options.dry_run, "error": error });
        let report = report.with_earlier_loads(|id| db.batch(id).map(Some))?;
        let report = report.worded(geostrata::Wording::Python);
        Ok(noting(merged(json::batch(&batch, &report), rest), &report.notices))
    })
}

pub(crate) fn add_format(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let (path, version) = (given.need::<PathBuf>("format")?, given.need::<String>("version")?);
    report(py, |_| {
        let format = PackageFormat::read_or_find(db, &path)?;
        let version = db.version(&version)?.name;
        Ok(merged(written(&version, &format.add(db, &version)?), json!({ "format": format.name })))
    })
}

pub(crate) fn export(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let (table, at) = (given.need::<String>("table")?, given.need::<String>("at")?);
    let (to, condition) = (given.out()?, given.get::<String>("where")?);
    let options = ExportOptions {
        at: None,
        columns: given.get("columns")?,
        extent: given.extent()?,
        with_batch: given.flag("with_batch")?,
        crs: given.crs()?,
    };
    report(py, |stop| {
        let snapshot = db.snapshot(&at)?;
        let rows = match local_sql(db, stop).view(&snapshot, &table)? {
            Some(view) => {
                let ExportOptions { columns, extent, with_batch, crs, .. } = options;
                let filter = Filter { columns, extent, ..Filter::default() };
                let view = view.with_batch(with_batch)?.only(&filter, condition.as_deref())?;
                let rows = view.rows()?.spool(&to.path.with_file_name("."))?;
                let name = &view.definition().name;
                geostrata_load::export_saved_view(name, rows, &to, crs.as_ref(), db.now(), stop)?
            }
            None => {
                let (mut view, mut filter) = (snapshot.table(&table)?, Filter::default());
                if let Some(condition) = &condition {
                    view = Expression::parse(condition)?.apply(view, &mut filter)?;
                }
                let selection = Selection { view, filter, condition };
                export_view(&snapshot, selection, &to, &options, db.now(), stop)?.rows
            }
        };
        let file = to.path.to_string_lossy();
        Ok(json!({ "table": table, "file": file, "rows": rows, "at": snapshot.id() }))
    })
}

pub(crate) fn publish(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let (table, url) = (given.need::<String>("table")?, given.need::<String>("url")?);
    let options = PublishOptions {
        version: given.get("version")?,
        columns: given.get("columns")?,
        since: given.moment("since")?,
        loss: given.loss()?,
        roll_up: given.flag("roll_up")?,
        dry_run: given.flag("dry_run")?,
        ..PublishOptions::default()
    };
    report(py, |stop| {
        let done = publish_with_progress(db, &table, &url, &options, stop)?;
        Ok(noting(merged(json!(done), json!({ "rows": done.counts.total() })), &done.notices))
    })
}

fn extracting(given: &Options<'_, '_>) -> PyResult<(String, ExtractOptions)> {
    let options = ExtractOptions {
        at: given.moment("at")?,
        from: given.moment("since")?,
        extent: given.extent()?,
        columns: given.get("columns")?,
        crs: given.crs()?,
        key: given.get("key")?,
        loss: given.loss()?,
        anonymous: given.flag("anonymous")?,
        ..ExtractOptions::default()
    };
    Ok((given.need("url")?, options))
}

#[pyfunction]
#[pyo3(signature = (**options))]
pub(crate) fn extract(py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<String> {
    let (to, (url, options)) = (Options(options).out()?, extracting(&Options(options))?);
    report(py, |stop| {
        let done = extract_with_progress(&url, &to, &options, stop)?;
        let object = json!({
            "table": done.table,
            "file": to.path.to_string_lossy(),
            "rows": done.rows,
            "bytes_read": done.bytes_read,
            "bytes_published": done.bytes_published,
        });
        Ok(noting(merged(object, json!(done.counts)), &done.notices))
    })
}

/// An extract in memory. It goes by way of a file, so it is exactly what a file would have.
#[pyfunction]
#[pyo3(signature = (**options))]
pub(crate) fn extract_rows(
    py: Python<'_>,
    options: Option<Keywords<'_, '_>>,
) -> PyResult<(Rows, Vec<String>)> {
    let (url, options) = extracting(&Options(options))?;
    call(py, |stop| {
        let failed = |cause| Error::io("create", Path::new("a temporary folder"), cause);
        let folder = tempfile::tempdir().map_err(failed)?;
        let path = folder.path().join("extract.parquet");
        let to = Destination { path, loss: options.loss, ..Destination::default() };
        let done = extract_with_progress(&url, &to, &options, stop)?;
        let layers = geostrata_formats::open(&to.path, &ReadOptions::default())?;
        let layer = layers.first().expect("a Parquet file is one layer");
        let rows: MemoryRows = in_memory(&*stream::whole(&**layer)?, stop)?;
        Ok((rows.into(), done.notices))
    })
}

#[pyfunction]
#[pyo3(signature = (**options))]
pub(crate) fn moments(py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<String> {
    let (url, options) = extracting(&Options(options))?;
    report(py, |_| Ok(json!(geostrata::publish::moments(&url, &options)?)))
}
