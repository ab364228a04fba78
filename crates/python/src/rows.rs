//! Rows that Python holds.

use std::path::PathBuf;
use std::sync::Arc;

use geostrata::files::Progress;
use geostrata::{Environment, MemoryRows, StateId, System, Value, in_order};
use geostrata_load::Metered;
use geostrata_ops::arrow::{Fetched, in_memory, part};
use geostrata_ops::export::FileWritten;
use geostrata_ops::options::Writing;
use geostrata_ops::reports::ColumnInfo;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::{call, report, request};
use crate::cells::cell;
use crate::stream::{self, Shared};

type PythonRow = Vec<Py<PyAny>>;

/// Rows that never change, and can be read any number of times.
#[pyclass(frozen, module = "geostrata._native")]
pub(crate) struct Rows {
    rows: Shared,
    /// The state that they are from, unless they are differences.
    state: Option<StateId>,
}

impl From<MemoryRows> for Rows {
    fn from(rows: MemoryRows) -> Self {
        Self { rows: Arc::new(rows), state: None }
    }
}

impl From<Fetched> for Rows {
    fn from(Fetched { rows, state }: Fetched) -> Self {
        Self { rows, state }
    }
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
        report(Vec::from_iter(self.rows.fields().iter().map(ColumnInfo::from)))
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
                let batches = part(&*self.rows, index)?;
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

    fn export(&self, py: Python<'_>, out: PathBuf, writing: &str) -> PyResult<String> {
        let writing: Writing = request(writing)?;
        call(py, |stop| {
            let to = writing.to_path(out)?;
            let name = to.path.file_stem().unwrap_or_default().to_string_lossy();
            let rows = Metered::start(&name, &*self.rows, stop);
            let rows = to.write_rows(&name, &rows, System::default().now())?;
            Ok(report(FileWritten { file: to.path.to_string_lossy().into(), rows }))
        })
    }
}
