//! Looking at states: their tables, the log, markers and differences.

use geostrata::files::{DiffOptions, Differences, Since, differences};
use geostrata::{Before, Database, Error, MemoryRows, Result, RowEvent, State, TableDiff};
use geostrata_load::json::{self, Spelling, merged};
use pyo3::prelude::*;
use serde_json::{Value as Json, json};

use crate::call::{call, report};
use crate::database::noting;
use crate::options::Options;
use crate::rows::{Rows, in_memory, local_sql};

/// Every table at a reference, or the table or view that is named.
pub(crate) fn tables(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let (at, only) = (given.need::<String>("at")?, given.get::<String>("table")?);
    report(py, |stop| {
        let snapshot = db.snapshot(&at)?;
        let describe = |name: &str| {
            if let Some(view) = local_sql(db, stop).view(&snapshot, name)? {
                return Ok(json::saved_view(view.definition(), view.fields(), view.count()?));
            }
            let view = snapshot.table(name)?;
            Ok(json::table(snapshot.schema(), view.table(), view.count()?))
        };
        match &only {
            Some(name) => describe(name),
            None => snapshot.schema().tables.iter().map(|table| describe(&table.name)).collect(),
        }
    })
}

fn state_json(db: &Database, state: &State) -> Result<Json> {
    Ok(json::state(state, &db.version_by_id(state.version)?.name))
}

pub(crate) fn log(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let (at, table) = (given.need::<String>("at")?, given.get::<String>("table")?);
    let limit = given.get("limit")?.unwrap_or(usize::MAX);
    report(py, |_| {
        let states = db.snapshot(&at)?.log(table.as_deref(), limit)?;
        states.iter().map(|state| state_json(db, state)).collect()
    })
}

pub(crate) fn row_history(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let (at, table) = (given.need::<String>("at")?, given.need::<String>("table")?);
    let key = given.values("key")?.unwrap_or_default();
    report(py, |_| {
        let describe = |RowEvent { state, table, change }: &RowEvent| {
            Ok(merged(state_json(db, state)?, json!(Spelling::Plain.change(table, change))))
        };
        db.snapshot(&at)?.row_history(&table, &key)?.iter().map(describe).collect()
    })
}

pub(crate) fn markers(py: Python<'_>, db: &Database, _: &Options<'_, '_>) -> PyResult<String> {
    report(py, |_| Ok(json!(db.markers()?)))
}

pub(crate) fn create_marker(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let (name, at) = (given.need::<String>("name")?, given.need::<String>("at")?);
    report(py, |_| Ok(json!(db.create_marker(&name, &at)?)))
}

pub(crate) fn delete_marker(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let name: String = given.need("name")?;
    report(py, |_| Ok(json!(db.delete_marker(&name)?)))
}

/// The differences between two states, whose rows can be asked for.
#[pyclass(frozen, module = "geostrata._native")]
pub(crate) struct Diff {
    diff: geostrata::Diff,
    /// The second state, unless only one table was compared.
    rest: Option<geostrata::Snapshot>,
}

pub(crate) fn diff(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<(String, Diff)> {
    let (from, to) = (given.need::<String>("old")?, given.need::<String>("new")?);
    let options = DiffOptions {
        since: if given.flag("common_ancestor")? { Since::CommonAncestor } else { Since::From },
        table: given.get("table")?,
        condition: given.get::<String>("where")?.map(|text| (text, geostrata_sql::sight as _)),
        out: given.destination("out")?,
        before: before(given.flag("before")?),
        child_version: given.get("child_version")?,
    };
    call(py, |stop| {
        let Differences { diff, from, to, notices, .. } =
            differences(db, &from, &to, &options, stop)?;
        let describe = |table: &TableDiff| {
            let named =
                json!({ "table": table.table().name, "schema_changes": table.schema_changes() });
            merged(named, json!(table.counts()))
        };
        let tables = Json::from_iter(diff.tables_and_views().map(describe));
        let object =
            merged(json!(diff.counts()), json!({ "from": from, "to": to, "tables": tables }));
        let rest = (options.table.is_none()).then(|| db.snapshot_of(to)).transpose()?;
        Ok((noting(object, &notices).to_string(), Diff { diff, rest }))
    })
}

fn before(wanted: bool) -> Before {
    if wanted { Before::Include } else { Before::Omit }
}

#[pymethods]
impl Diff {
    fn rows(&self, py: Python<'_>, table: Option<String>, with_old: bool) -> PyResult<Rows> {
        call(py, |stop| {
            let read = |diff: &TableDiff| -> Result<MemoryRows> {
                in_memory(&diff.rows(before(with_old))?, stop)
            };
            let named =
                |diff: &&TableDiff| table.as_ref().is_none_or(|name| diff.table().is_named(name));
            match (&Vec::from_iter(self.diff.tables.iter().filter(named))[..], &table) {
                ([only], _) => read(only),
                // A table in which nothing differs still has its columns.
                ([], Some(name)) => {
                    let unasked = || Error::invalid("it was not compared").in_table(name);
                    let same = self.rest.as_ref().ok_or_else(unasked)?;
                    read(&same.diff_table(same, name)?.tables[0])
                }
                ([_, _, ..], Some(name)) => {
                    let message = "it was replaced by a table with another key, so their rows cannot be matched";
                    Err(Error::refused(message).in_table(name))
                }
                (all, None) => Err(Error::invalid(format!("{} tables differ", all.len()))
                    .with_hint("name the table whose rows you want")),
            }
            .map(Rows::from)
        })
    }
}
