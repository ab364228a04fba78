//! Rows that Python holds, and the reads and queries that give them.

use std::sync::Arc;

use geostrata::files::{ArrowLayer, Layer, Loss, Progress};
use geostrata::sql::{Expression, Sql};
use geostrata::{
    Crs, Database, Environment, Filter, MemoryRows, Result, Snapshot, StateId, System, Type, Value,
    in_order,
};
use geostrata_formats::reproject::ReprojectedRows;
use geostrata_load::Metered;
use geostrata_load::json::{described, loose_columns};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule};
use serde_json::json;

use crate::call::{Stop, call, report};
use crate::options::{Keywords, Options};
use crate::stream::{self, Shared};

type PythonRow = Vec<Py<PyAny>>;

/// Rows that never change, and can be read any number of times.
#[pyclass(frozen, module = "geostrata._native")]
pub(crate) struct Rows {
    rows: Shared,
    /// The state that they are from, if they are a table's.
    state: Option<StateId>,
}

impl From<MemoryRows> for Rows {
    fn from(rows: MemoryRows) -> Self {
        Self { rows: Arc::new(rows), state: None }
    }
}

/// Reads rows into memory, on every core.
pub(crate) fn in_memory(rows: &dyn geostrata::Rows, stop: &Stop) -> Result<MemoryRows> {
    let mut batches = Vec::new();
    let read = |index| stop.proceed().and_then(|()| stream::part(rows, index));
    in_order(rows.parts(), read, |part| {
        batches.extend(part);
        Ok(())
    })?;
    Ok(MemoryRows { fields: rows.fields().to_vec(), batches })
}

#[pymethods]
impl Rows {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        stream::give_schema(py, &self.rows)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        stream::give(py, &self.rows)
    }

    fn state(&self) -> Option<u64> {
        self.state.map(|state| state.0)
    }

    fn columns(&self) -> String {
        described(&loose_columns(self.rows.fields())).to_string()
    }

    fn count(&self, py: Python<'_>) -> PyResult<usize> {
        call(py, |stop| {
            let mut total = 0;
            let count = |index| stop.proceed().and_then(|()| self.rows.count(index));
            in_order(self.rows.parts(), count, |rows| {
                total += rows;
                Ok(())
            })?;
            Ok(total)
        })
    }

    fn collect(&self, py: Python<'_>) -> PyResult<Self> {
        call(py, |stop| Ok(Self { state: self.state, ..in_memory(&*self.rows, stop)?.into() }))
    }

    /// The cells of some rows from the part `start` on, and the part to go on from if there is one.
    fn cells(&self, py: Python<'_>, start: usize) -> PyResult<(Vec<PythonRow>, Option<usize>)> {
        let (fields, parts) = (self.rows.fields(), self.rows.parts());
        let (batches, next) = call(py, |stop| {
            for index in start..parts {
                stop.proceed()?;
                let batches = stream::part(&*self.rows, index)?;
                if !batches.is_empty() {
                    return Ok((batches, Some(index + 1).filter(|next| *next < parts)));
                }
            }
            Ok((Vec::new(), None))
        })?;
        let mut rows = Vec::new();
        for batch in batches {
            py.check_signals()?;
            for row in 0..batch.num_rows() {
                let cells = batch.columns().iter().zip(fields);
                let cells = cells.map(|(array, field)| cell(py, Value::at(array, field.ty, row)));
                rows.push(cells.collect::<PyResult<_>>()?);
            }
        }
        Ok((rows, next))
    }

    #[pyo3(signature = (**options))]
    fn export(&self, py: Python<'_>, options: Option<Keywords<'_, '_>>) -> PyResult<String> {
        let to = Options(options).out()?;
        report(py, |stop| {
            let name = to.path.file_stem().unwrap_or_default().to_string_lossy();
            let rows = Metered::start(&name, &*self.rows, stop);
            let rows = to.write_rows(&name, &rows, System::default().now())?;
            Ok(json!({ "file": to.path.to_string_lossy(), "rows": rows }))
        })
    }
}

pub(crate) fn cell(py: Python<'_>, value: Value) -> PyResult<Py<PyAny>> {
    match value {
        Value::Null => Ok(py.None()),
        Value::Boolean(value) => value.into_py_any(py),
        Value::Integer(value) => value.into_py_any(py),
        Value::Float(value) => value.into_py_any(py),
        Value::Text(text) => text.into_py_any(py),
        Value::Binary(bytes) | Value::Geometry(bytes) => PyBytes::new(py, &bytes).into_py_any(py),
    }
}

/// A read of one table or saved view.
pub(crate) struct Read {
    table: String,
    filter: Filter,
    condition: Option<String>,
    with_batch: bool,
    crs: Option<Crs>,
    loss: Loss,
}

impl Read {
    pub fn new(options: &Options<'_, '_>) -> PyResult<Self> {
        let (columns, extent, keys) = (options.get("columns")?, options.extent()?, options.keys()?);
        Ok(Self {
            table: options.need("table")?,
            filter: Filter { columns, extent, keys, ..Filter::default() },
            condition: options.get("where")?,
            with_batch: options.flag("with_batch")?,
            crs: options.crs()?,
            loss: options.loss()?,
        })
    }

    pub fn of(mut self, db: &Database, snapshot: &Snapshot, stop: &Stop) -> Result<Rows> {
        if let Some(view) = local_sql(db, stop).view(snapshot, &self.table)? {
            let view = view.with_batch(self.with_batch)?;
            let rows = view.only(&self.filter, self.condition.as_deref())?.rows()?.into_rows()?;
            return self.reprojected(rows, &[], snapshot, stop);
        }
        let mut view = snapshot.table(&self.table)?;
        if self.with_batch {
            view = view.with_batch();
        }
        if let Some(condition) = &self.condition {
            view = Expression::parse(condition)?.apply(view, &mut self.filter)?;
        }
        self.reprojected(view.scan(&self.filter)?, &view.table().key_names(), snapshot, stop)
    }

    fn reprojected(
        &self,
        rows: impl geostrata::Rows + Send + 'static,
        key: &[String],
        snapshot: &Snapshot,
        stop: &Stop,
    ) -> Result<Rows> {
        let state = Some(snapshot.id());
        let Some(crs) = &self.crs else { return Ok(Rows { rows: Arc::new(rows), state }) };
        let moved = ReprojectedRows::new(Box::new(rows), key, crs, self.loss);
        let rows = moved.and_then(|rows| in_memory(&rows, stop));
        Ok(Rows { state, ..rows.map_err(|error| error.in_table(&self.table))?.into() })
    }
}

/// SQL on the whole database, which Ctrl-C stops.
pub(crate) fn local_sql(db: &Database, stop: &Stop) -> Sql {
    Sql::new(geostrata::sql::Session::local(db)).cancel_with(stop.0.clone().into())
}

/// Some SQL, with its parameters and the data that it reads as tables.
pub(crate) struct Statements {
    pub text: String,
    parameters: Vec<Value>,
    tables: Vec<ArrowLayer>,
}

impl Statements {
    pub fn new(options: &Options<'_, '_>) -> PyResult<Self> {
        let mut tables = Vec::new();
        if let Some(pairs) = options.object("tables")? {
            for pair in pairs.try_iter()? {
                let pair = pair?;
                let name: String = pair.get_item(0)?.extract()?;
                tables.push(stream::take(&name, &pair.get_item(1)?, Loss::Refuse)?);
            }
        }
        let parameters = options.values("params")?.unwrap_or_default();
        Ok(Self { text: options.need("sql")?, parameters, tables })
    }

    pub fn prepare(&self, db: &Database, stop: &Stop) -> Result<Sql> {
        let sql = local_sql(db, stop);
        self.tables.iter().try_fold(sql.parameters(self.parameters.clone()), |sql, layer| {
            let name = &layer.info().name;
            let rows = in_memory(&*stream::whole(layer)?, stop);
            Ok(sql.with_table(name, Arc::new(rows.map_err(|error| error.in_table(name))?)))
        })
    }
}

/// A column, from its name and the name of its type.
pub(crate) fn field(name: &str, ty: &str, crs: Option<&Crs>) -> Result<geostrata::Field> {
    let ty: Type = ty.parse().map_err(|error: geostrata::Error| error.in_column(name))?;
    let mut field = geostrata::Field::new(name, ty);
    field.geometry.iter_mut().for_each(|geometry| geometry.crs = crs.cloned());
    Ok(field)
}
