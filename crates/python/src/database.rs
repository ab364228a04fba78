//! An open database. Its methods are in the modules of their subjects.

use std::path::PathBuf;

use geostrata::{Outcome, Place, Timeouts};
use geostrata_load::json::{self, Spelling, merged};
use pyo3::prelude::*;
use serde_json::{Value as Json, json};

use crate::call::{call, report};
use crate::history::{self, Diff};
use crate::options::{Keywords, Options};
use crate::rows::{Read, Rows, Statements};
use crate::transaction::Transaction;
use crate::{files, merging};

#[pyclass(frozen, module = "geostrata._native")]
pub(crate) struct Database(geostrata::Database);

/// What a write to `version` did.
pub(crate) fn written(version: &str, outcome: &Outcome) -> Json {
    json::outcome(version, outcome, usize::MAX, Spelling::Plain)
}

/// A report, and what the user should know beside it.
pub(crate) fn noting(report: Json, notices: &[String]) -> Json {
    merged(report, json!({ "notices": notices }))
}

#[pymethods]
impl Database {
    #[new]
    #[pyo3(signature = (**options))]
    fn new(py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<Self> {
        let options = Options(options);
        let (address, author) = (options.get("address")?, options.get("author")?);
        let (create, segments) = (options.flag("create")?, options.get::<String>("segments")?);
        let lock = options.seconds("lock_timeout")?;
        let idle = options.seconds("idle_timeout")?;
        call(py, |_| {
            let usual = geostrata::cli::timeouts()?;
            let (place, system) = geostrata::cli::locate(address, author)?;
            let place = match place {
                // The program may change its folder while the database is open.
                Place::Folder(path) => Place::Folder(std::path::absolute(&path).unwrap_or(path)),
                shared => shared,
            };
            let db = if create {
                place.create(segments.as_deref(), system)
            } else {
                place.open(system)
            }?;
            db.set_timeouts(Timeouts {
                lock: lock.unwrap_or(usual.lock),
                idle: idle.unwrap_or(usual.idle),
            });
            Ok(db)
        })
        .map(Self)
    }

    fn address(&self) -> String {
        self.0.address()
    }

    #[pyo3(signature = (**options))]
    fn read(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<Rows> {
        let options = Options(options);
        let (read, at) = (Read::new(&options)?, options.need::<String>("at")?);
        call(py, |stop| read.of(&self.0, &self.0.snapshot(&at)?, stop))
    }

    #[pyo3(signature = (**options))]
    fn sql(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<Rows> {
        let options = Options(options);
        let (query, at) = (Statements::new(&options)?, options.need::<String>("at")?);
        call(py, |stop| {
            Ok(query.prepare(&self.0, stop)?.at(&at).query(&query.text)?.into_rows()?.into())
        })
    }

    #[pyo3(signature = (**options))]
    fn edit(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<Transaction> {
        let options = Options(options);
        let (version, moment) = (options.need::<String>("version")?, options.moment("moment")?);
        call(py, |_| {
            let mut draft = self.0.edit(&version)?;
            moment.map(|moment| draft.set_moment(moment)).transpose()?;
            Ok(Transaction::new(self.0.clone(), draft))
        })
    }

    #[pyo3(signature = (**options))]
    fn diff(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<(String, Diff)> {
        history::diff(py, &self.0, &Options(options))
    }

    /// Does one of the things whose result is a report.
    #[pyo3(signature = (verb, /, **options))]
    fn run(
        &self,
        py: Python<'_>,
        verb: &str,
        options: Option<Keywords<'_, '_>>,
    ) -> PyResult<String> {
        let run = match verb {
            "import" => files::import,
            "apply" => files::apply,
            "load" => files::load,
            "add_format" => files::add_format,
            "export" => files::export,
            "publish" => files::publish,
            "tables" => history::tables,
            "log" => history::log,
            "history" => history::row_history,
            "markers" => history::markers,
            "create_marker" => history::create_marker,
            "delete_marker" => history::delete_marker,
            "version" => merging::version,
            "versions" => merging::versions,
            "create_version" => merging::create_version,
            "alter_version" => merging::alter_version,
            "delete_version" => merging::delete_version,
            "reconcile" => merging::reconcile,
            "conflicts" => merging::conflicts,
            "resolve" => merging::resolve,
            "post" => merging::post,
            "compress" => compress,
            "check" => check,
            "backup" => backup,
            _ => return Err(pyo3::exceptions::PyValueError::new_err(verb.to_owned())),
        };
        run(py, &self.0, &Options(options))
    }
}

fn compress(
    py: Python<'_>,
    db: &geostrata::Database,
    options: &Options<'_, '_>,
) -> PyResult<String> {
    let before = options.moment("prune_before")?;
    report(py, |_| {
        let done = db.compress(before)?;
        let pruned = done.pruned.as_ref().map(|it| {
            json!({ "horizon": it.horizon, "states": it.states, "rows": it.rows, "kept": it.kept })
        });
        Ok(json!({
            "segments_folded": done.segments_folded,
            "rows_folded": done.rows_folded,
            "bytes_before": done.bytes_before,
            "bytes_after": done.bytes_after,
            "held": done.held,
            "pruned": pruned,
        }))
    })
}

fn check(py: Python<'_>, db: &geostrata::Database, _: &Options<'_, '_>) -> PyResult<String> {
    report(py, |_| Ok(json!(db.check()?)))
}

fn backup(py: Python<'_>, db: &geostrata::Database, options: &Options<'_, '_>) -> PyResult<String> {
    let (to, segments) = (options.need::<PathBuf>("to")?, options.get::<String>("segments")?);
    report(py, |_| {
        let place = Place::parse(&to)?;
        let copy = place.receive(db, segments.as_deref())?;
        Ok(json!({
            "backup": place.name(),
            "newest_state": copy.newest,
            "segments": copy.segments,
            "bytes": copy.bytes,
        }))
    })
}
