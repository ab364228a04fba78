//! Single values, to and from Python.

use geostrata::Value;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt};

/// The Python half has made every cell one of these few types.
fn value(cell: &Bound<'_, PyAny>) -> PyResult<Value> {
    Ok(if cell.is_none() {
        Value::Null
    } else if cell.is_instance_of::<PyBool>() {
        Value::Boolean(cell.extract()?)
    } else if cell.is_instance_of::<PyInt>() {
        Value::Integer(cell.extract()?)
    } else if cell.is_instance_of::<PyFloat>() {
        Value::Float(cell.extract()?)
    } else if let Ok(bytes) = cell.cast::<PyBytes>() {
        Value::Binary(bytes.as_bytes().to_vec())
    } else {
        Value::Text(cell.extract()?)
    })
}

pub(crate) fn values(cells: &Bound<'_, PyAny>) -> PyResult<Vec<Value>> {
    cells.try_iter()?.map(|cell| value(&cell?)).collect()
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

/// A key as requests name it: one CSV record.
#[pyfunction]
pub(crate) fn key_text(cells: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(geostrata_core::key_text(&values(cells)?))
}
