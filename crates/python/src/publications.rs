//! Reading a publication, which needs no database.

use geostrata_ops::publications::Extract;
use pyo3::prelude::*;

use crate::call::{call, report, request};
use crate::rows::Rows;

#[pyfunction]
pub(crate) fn extract(py: Python<'_>, json: &str) -> PyResult<String> {
    let extract: Extract = request(json)?;
    call(py, |stop| extract.write(stop).map(report))
}

#[pyfunction]
pub(crate) fn extract_rows(py: Python<'_>, json: &str) -> PyResult<(Rows, Vec<String>)> {
    let extract: Extract = request(json)?;
    call(py, |stop| extract.rows(stop).map(|(rows, notices)| (rows.into(), notices)))
}

#[pyfunction]
pub(crate) fn moments(py: Python<'_>, json: &str) -> PyResult<String> {
    let extract: Extract = request(json)?;
    call(py, |_| extract.moments().map(report))
}
