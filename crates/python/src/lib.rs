//! The native half of the Python package `geostrata`. The Python half gives the signatures, their
//! defaults and their documentation, and checks the arguments' types.
//!
//! Requests and reports cross as the JSON of [`geostrata_ops`], and rows as Arrow streams.

mod call;
mod cells;
mod database;
mod publications;
mod rows;
mod stream;
mod transaction;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `strata` command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| geostrata::cli::run(&words))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    geostrata::hide_caught_panics();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<database::Database>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<transaction::Transaction>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(call::raise_failure, module)?)?;
    module.add_function(wrap_pyfunction!(cells::key_text, module)?)?;
    module.add_function(wrap_pyfunction!(publications::extract, module)?)?;
    module.add_function(wrap_pyfunction!(publications::extract_rows, module)?)?;
    module.add_function(wrap_pyfunction!(publications::moments, module)?)
}
