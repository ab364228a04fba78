//! A draft that Python holds open.

use std::sync::Mutex;

use geostrata::files::{Layer, Loss, Progress};
use geostrata::sql::Reply;
use geostrata::{
    Alteration, Counts, Crs, Draft, Error, ErrorKind, Expect, Field, NewTable, Outcome, Result,
    Scope, StateId, Type, Value,
};
use geostrata_load::Metered;
use geostrata_ops::arrow::{SelectedRows, whole};
use geostrata_ops::options::Merging;
use geostrata_ops::queries::Query;
use geostrata_ops::reports::Written;
use geostrata_ops::{Caller, Connection};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{call, held, raised, report, request};
use crate::cells::{cell, values};
use crate::rows::Rows;
use crate::stream::{self, Tables};

type Cells<'a, 'py> = &'a Bound<'py, PyAny>;

/// Changes to one version. Dropping it drops them.
#[pyclass(frozen, module = "geostrata._native")]
pub(crate) struct Transaction {
    /// To a database of the user's own.
    connection: Connection,
    version: String,
    /// None once it has ended. It is only locked without the GIL.
    draft: Mutex<Option<Draft>>,
}

fn ended() -> Error {
    Error::invalid("the transaction has ended").with_hint("start another with edit()")
}

impl Transaction {
    pub fn new(connection: Connection, mut draft: Draft) -> Self {
        draft.pause();
        Self { connection, version: draft.version().name.clone(), draft: Mutex::new(Some(draft)) }
    }

    /// A step that is refused changes nothing. One that breaks off may be half done, so it takes
    /// the whole draft with it.
    fn step<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Draft, &Caller<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, |stop| {
            let caller = self.connection.cancelled_by(stop.0.clone()).local_caller(stop);
            let caller = caller.expect("only a local database has transactions");
            let mut slot = held(&self.draft);
            let mut draft = slot.take().ok_or_else(ended)?;
            let result = draft.resume().and_then(|()| work(&mut draft, &caller));
            draft.pause();
            let kind = result.as_ref().err().map(Error::kind);
            let failed =
                matches!(kind, Some(ErrorKind::Io | ErrorKind::Damaged | ErrorKind::Unavailable));
            *slot = (!failed && stop.proceed().is_ok()).then_some(draft);
            result
        })
    }
}

/// A column, from its name and the name of its type.
fn field(name: &str, ty: &str, crs: Option<&str>) -> Result<Field> {
    let ty: Type = ty.parse().map_err(|error: Error| error.in_column(name))?;
    let crs = crs.map(Crs::parse).transpose()?;
    let mut field = Field::new(name, ty);
    field.geometry.iter_mut().for_each(|geometry| geometry.crs.clone_from(&crs));
    Ok(field)
}

fn query(json: &str, tables: Tables<'_>) -> PyResult<Query> {
    let mut query = request(json)?;
    stream::add_tables(&mut query, tables)?;
    Ok(query)
}

fn paired(names: &[String], values: Vec<Value>) -> Vec<(&str, Value)> {
    names.iter().map(String::as_str).zip(values).collect()
}

#[pymethods]
impl Transaction {
    fn version(&self) -> String {
        self.version.clone()
    }

    fn read(&self, py: Python<'_>, json: &str) -> PyResult<Rows> {
        let rows: SelectedRows = request(json)?;
        self.step(py, |draft, caller| rows.fetch_in(draft.snapshot(), caller).map(Rows::from))
    }

    fn sql(&self, py: Python<'_>, json: &str, tables: Tables<'_>) -> PyResult<Rows> {
        let query = query(json, tables)?;
        self.step(py, |draft, caller| {
            Ok(query.prepare(caller)?.query_in(draft, &query.query)?.into_rows()?.into())
        })
    }

    fn execute(&self, py: Python<'_>, json: &str, tables: Tables<'_>) -> PyResult<String> {
        let query = query(json, tables)?;
        self.step(py, |draft, caller| {
            Ok(report(match query.prepare(caller)?.execute_in(draft, &query.query)? {
                Reply::Changed(counts) => counts,
                _ => Counts::default(),
            }))
        })
    }

    /// Hands many rows to a table, and returns the notices about how they were read. `how` is
    /// `replace`, `delete`, or which keys a write expects.
    fn bulk(
        &self,
        how: &str,
        table: &str,
        data: &Bound<'_, PyAny>,
        bbox: Option<&str>,
        accept_loss: bool,
    ) -> PyResult<Vec<String>> {
        let within = bbox.map(str::parse).transpose().map_err(raised)?;
        let layer = stream::layer(table, data, Loss::accepted_if(accept_loss))?;
        self.step(data.py(), |draft, caller| {
            let rows = whole(&layer)?;
            let rows = Metered::start(table, &*rows, caller.progress);
            match how {
                "any" => draft.write(table, &rows, Expect::Any),
                "new" => draft.write(table, &rows, Expect::Absent),
                "existing" => draft.write(table, &rows, Expect::Present),
                "replace" => draft.replace(table, &rows, within).map(drop),
                "delete" => draft.delete_rows(table, &rows),
                _ => Err(Error::invalid(format!("there is no {how}"))),
            }
            .map_err(|error| error.in_table(table))
        })?;
        Ok(layer.info().notices.clone())
    }

    fn insert(
        &self,
        py: Python<'_>,
        table: &str,
        names: Vec<String>,
        cells: Cells<'_, '_>,
    ) -> PyResult<Vec<Py<PyAny>>> {
        let cells = paired(&names, values(cells)?);
        let key = self.step(py, |draft, _| draft.insert(table, &cells))?;
        key.into_iter().map(|value| cell(py, value)).collect()
    }

    fn update(
        &self,
        py: Python<'_>,
        table: &str,
        key: Cells<'_, '_>,
        names: Vec<String>,
        cells: Cells<'_, '_>,
    ) -> PyResult<()> {
        let key = values(key)?;
        let cells = paired(&names, values(cells)?);
        self.step(py, |draft, _| draft.update(table, &key, &cells))
    }

    fn delete(&self, py: Python<'_>, table: &str, key: Cells<'_, '_>) -> PyResult<()> {
        let key = values(key)?;
        self.step(py, |draft, _| draft.delete(table, &key))
    }

    fn create_table(
        &self,
        py: Python<'_>,
        table: &str,
        columns: Vec<(String, String)>,
        key: Option<Vec<String>>,
        crs: Option<&str>,
    ) -> PyResult<()> {
        let fields = columns.iter().map(|(name, ty)| field(name, ty, crs));
        let fields = fields.collect::<Result<Vec<_>>>().map_err(raised)?;
        let new = match key {
            Some(key) => NewTable::natural(table, fields, &key),
            None => NewTable::surrogate(table, fields, None),
        };
        self.step(py, |draft, _| draft.create_table(new).map(drop))
    }

    /// `to` is the type of a new column, or a column's new name.
    #[pyo3(signature = (verb, table, name, to = "", crs = None))]
    fn alter_table(
        &self,
        py: Python<'_>,
        verb: &str,
        table: &str,
        name: String,
        to: &str,
        crs: Option<&str>,
    ) -> PyResult<()> {
        let alteration = match verb {
            "rename" => Alteration::Rename(name),
            "add_column" => Alteration::AddColumn(field(&name, to, crs).map_err(raised)?),
            "drop_column" => Alteration::DropColumn(name),
            "rename_column" => Alteration::RenameColumn(name, to.to_owned()),
            _ => return Err(PyValueError::new_err(verb.to_owned())),
        };
        self.step(py, |draft, _| draft.alter_table(table, alteration).map(drop))
    }

    fn drop_table(&self, py: Python<'_>, table: &str) -> PyResult<()> {
        self.step(py, |draft, _| draft.drop_table(table))
    }

    /// Reports the conflicts that stopped it, if any did.
    fn revert(&self, py: Python<'_>, state: u64, merging: &str) -> PyResult<String> {
        let merging: Merging = request(merging)?;
        self.step(py, |draft, _| {
            let conflicts = draft.revert(StateId(state), merging.options())?;
            Ok(report(Written::whole(&self.version, &Outcome { conflicts, ..Outcome::default() })))
        })
    }

    /// `keys` are those of the only table.
    fn restore(
        &self,
        py: Python<'_>,
        at: &str,
        tables: Option<Vec<String>>,
        keys: Option<Vec<Bound<'_, PyAny>>>,
    ) -> PyResult<()> {
        let scope = match (tables, keys) {
            (None, _) => Scope::All,
            (Some(tables), None) => Scope::Tables(tables),
            (Some(tables), Some(keys)) => {
                Scope::Rows(tables.concat(), keys.iter().map(values).collect::<PyResult<_>>()?)
            }
        };
        self.step(py, |draft, caller| draft.restore(&caller.session.snapshot(at)?, &scope))
    }

    fn commit(&self, py: Python<'_>, message: &str, dry_run: bool) -> PyResult<String> {
        call(py, |_| {
            let mut draft = held(&self.draft).take().ok_or_else(ended)?;
            draft.resume()?;
            let outcome = if dry_run { draft.dry_run() } else { draft.commit(message) };
            Ok(report(Written::whole(&self.version, &outcome?)))
        })
    }

    fn rollback(&self, py: Python<'_>) -> PyResult<()> {
        call(py, |_| {
            held(&self.draft).take();
            Ok(())
        })
    }
}
