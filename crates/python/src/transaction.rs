//! A draft that Python holds open.

use std::sync::Mutex;

use geostrata::files::{Layer, Progress};
use geostrata::sql::Reply;
use geostrata::{
    Alteration, Counts, Database, Draft, Error, ErrorKind, Expect, NewTable, Outcome, Result,
    StateId, Value,
};
use geostrata_load::Metered;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::json;

use crate::call::{Stop, call, held, raised, report};
use crate::database::written;
use crate::merging::scope;
use crate::options::{Keywords, Options};
use crate::rows::{Read, Rows, Statements, cell, field};
use crate::stream;

/// Changes to one version. Dropping it drops them.
#[pyclass(frozen, module = "geostrata._native")]
pub(crate) struct Transaction {
    db: Database,
    version: String,
    /// None once it has ended. It is only locked without the GIL.
    draft: Mutex<Option<Draft>>,
}

fn ended() -> Error {
    Error::invalid("the transaction has ended").with_hint("start another with edit()")
}

impl Transaction {
    pub fn new(db: Database, mut draft: Draft) -> Self {
        draft.pause();
        Self { db, version: draft.version().name.clone(), draft: Mutex::new(Some(draft)) }
    }

    /// A step that is refused changes nothing. One that breaks off may be half done, so it takes
    /// the whole draft with it.
    fn step<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Draft, &Stop) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, |stop| {
            let mut slot = held(&self.draft);
            let mut draft = slot.take().ok_or_else(ended)?;
            let result = draft.resume().and_then(|()| work(&mut draft, stop));
            draft.pause();
            let kind = result.as_ref().err().map(Error::kind);
            let failed =
                matches!(kind, Some(ErrorKind::Io | ErrorKind::Damaged | ErrorKind::Unavailable));
            *slot = (!failed && stop.proceed().is_ok()).then_some(draft);
            result
        })
    }
}

/// The names and the values of some cells.
fn cells(given: &Options<'_, '_>) -> PyResult<(Vec<String>, Vec<Value>)> {
    Ok((given.need("names")?, given.values("values")?.unwrap_or_default()))
}

fn paired(names: &[String], values: Vec<Value>) -> Vec<(&str, Value)> {
    names.iter().map(String::as_str).zip(values).collect()
}

#[pymethods]
impl Transaction {
    fn version(&self) -> String {
        self.version.clone()
    }

    #[pyo3(signature = (**options))]
    fn read(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<Rows> {
        let read = Read::new(&Options(options))?;
        self.step(py, |draft, stop| read.of(&self.db, draft.snapshot(), stop))
    }

    #[pyo3(signature = (**options))]
    fn sql(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<Rows> {
        let query = Statements::new(&Options(options))?;
        self.step(py, |draft, stop| {
            Ok(query.prepare(&self.db, stop)?.query_in(draft, &query.text)?.into_rows()?.into())
        })
    }

    #[pyo3(signature = (**options))]
    fn execute(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<String> {
        let statements = Statements::new(&Options(options))?;
        self.step(py, |draft, stop| {
            let sql = statements.prepare(&self.db, stop)?;
            let counts = match sql.execute_in(draft, &statements.text)? {
                Reply::Changed(counts) => counts,
                _ => Counts::default(),
            };
            Ok(json!(counts).to_string())
        })
    }

    /// Hands many rows to a table, and returns the notices about how they were read.
    #[pyo3(signature = (verb, /, **options))]
    fn bulk(
        &self,
        py: Python<'_>,
        verb: &str,
        options: Option<Keywords<'_, '_>>,
    ) -> PyResult<Vec<String>> {
        let given = Options(options);
        let (table, within) = (given.need::<String>("table")?, given.extent()?);
        let choices =
            [("any", Expect::Any), ("new", Expect::Absent), ("existing", Expect::Present)];
        let expect = given.choice("expect", &choices)?.unwrap_or_default();
        let data = given.object("data")?.ok_or_else(|| PyValueError::new_err("data is None"))?;
        let layer = stream::take(&table, &data, given.loss()?)?;
        self.step(py, |draft, stop| {
            let rows = stream::whole(&layer)?;
            let rows = Metered::start(&table, &*rows, stop);
            match verb {
                "write" => draft.write(&table, &rows, expect),
                "replace" => draft.replace(&table, &rows, within).map(drop),
                "delete" => draft.delete_rows(&table, &rows),
                _ => Err(Error::invalid(format!("there is no {verb}"))),
            }
            .map_err(|error| error.in_table(&table))
        })?;
        Ok(layer.info().notices.clone())
    }

    #[pyo3(signature = (**options))]
    fn insert(
        &self,
        py: Python<'_>,
        options: Option<Keywords<'_, '_>>,
    ) -> PyResult<Vec<Py<PyAny>>> {
        let given = Options(options);
        let (table, (names, values)) = (given.need::<String>("table")?, cells(&given)?);
        let key = self.step(py, |draft, _| draft.insert(&table, &paired(&names, values)))?;
        key.into_iter().map(|value| cell(py, value)).collect()
    }

    #[pyo3(signature = (**options))]
    fn update(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<()> {
        let given = Options(options);
        let (table, (names, values)) = (given.need::<String>("table")?, cells(&given)?);
        let key = given.values("key")?.unwrap_or_default();
        self.step(py, |draft, _| draft.update(&table, &key, &paired(&names, values)))
    }

    #[pyo3(signature = (**options))]
    fn delete(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<()> {
        let given = Options(options);
        let (table, key) =
            (given.need::<String>("table")?, given.values("key")?.unwrap_or_default());
        self.step(py, |draft, _| draft.delete(&table, &key))
    }

    #[pyo3(signature = (**options))]
    fn create_table(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<()> {
        let given = Options(options);
        let (table, crs) = (given.need::<String>("table")?, given.crs()?);
        let columns: Vec<(String, String)> = given.need("columns")?;
        let fields = columns.iter().map(|(name, ty)| field(name, ty, crs.as_ref()));
        let fields = fields.collect::<Result<Vec<_>>>().map_err(raised)?;
        let new = match given.get::<Vec<String>>("key")? {
            Some(key) => NewTable::natural(&table, fields, &key),
            None => NewTable::surrogate(&table, fields, None),
        };
        self.step(py, |draft, _| draft.create_table(new).map(drop))
    }

    #[pyo3(signature = (verb, /, **options))]
    fn alter_table(
        &self,
        py: Python<'_>,
        verb: &str,
        options: Option<Keywords<'_, '_>>,
    ) -> PyResult<()> {
        let given = Options(options);
        let (table, name) = (given.need::<String>("table")?, given.need::<String>("name")?);
        let alteration = match verb {
            "rename" => Alteration::Rename(name),
            "add_column" => {
                let added = field(&name, &given.need::<String>("type")?, given.crs()?.as_ref());
                Alteration::AddColumn(added.map_err(raised)?)
            }
            "drop_column" => Alteration::DropColumn(name),
            "rename_column" => Alteration::RenameColumn(name, given.need("to")?),
            _ => return Err(PyValueError::new_err(verb.to_owned())),
        };
        self.step(py, |draft, _| draft.alter_table(&table, alteration).map(drop))
    }

    fn drop_table(&self, py: Python<'_>, table: &str) -> PyResult<()> {
        self.step(py, |draft, _| draft.drop_table(table))
    }

    /// Reports the conflicts that stopped it, if any did.
    #[pyo3(signature = (**options))]
    fn revert(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<String> {
        let given = Options(options);
        let (state, merge) = (StateId(given.need("state")?), given.merge()?);
        self.step(py, |draft, _| {
            let conflicts = draft.revert(state, merge)?;
            Ok(written(&self.version, &Outcome { conflicts, ..Outcome::default() }).to_string())
        })
    }

    #[pyo3(signature = (**options))]
    fn restore(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<()> {
        let given = Options(options);
        let (at, scope) = (given.need::<String>("at")?, scope(&given)?);
        self.step(py, |draft, _| draft.restore(&self.db.snapshot(&at)?, &scope))
    }

    fn commit(&self, py: Python<'_>, message: &str, dry_run: bool) -> PyResult<String> {
        report(py, |_| {
            let mut draft = held(&self.draft).take().ok_or_else(ended)?;
            draft.resume()?;
            let outcome = if dry_run { draft.dry_run() } else { draft.commit(message) };
            Ok(written(&self.version, &outcome?))
        })
    }

    fn rollback(&self, py: Python<'_>) -> PyResult<()> {
        call(py, |_| {
            held(&self.draft).take();
            Ok(())
        })
    }
}
