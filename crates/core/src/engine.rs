//! The SQL engine, as the store knows it. Checks, computed columns and defaults are SQL, and the
//! store evaluates none itself.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use geostrata_model::{Column, Error, Result, Table};

/// What some SQL is for.
#[derive(Clone, Copy, Debug)]
pub enum Usage<'a> {
    /// It says whether a row is acceptable, and depends on nothing but that row.
    Check,
    /// It gives this column's value, and depends on nothing but the row.
    Computed(&'a Column),
    /// It gives this column's value at this moment, and may give another each time.
    Default(&'a Column, jiff::Timestamp),
}

/// SQL that is ready to be evaluated.
pub trait Compiled: Send + Sync {
    /// The names of the columns that it reads.
    fn columns(&self) -> &[String];

    /// Its value for each of `rows` rows, given an array for each of its columns. The values are
    /// booleans for a check, and otherwise of the column's type.
    fn evaluate(&self, cells: &[ArrayRef], rows: usize) -> Result<ArrayRef>;
}

/// Reads and evaluates SQL.
pub trait Engine: Send + Sync {
    /// Each name of a column in an expression, in order, with the bytes that spell it.
    fn names(&self, sql: &str) -> Result<Vec<(Range<usize>, String)>>;

    /// Prepares an expression about the rows of a table.
    fn compile(&self, sql: &str, table: &Table, usage: Usage<'_>) -> Result<Arc<dyn Compiled>>;

    /// The part of it that checks rules.
    fn rules(&self) -> &dyn crate::RuleEngine;
}

/// An engine that is a part of this program. The crate that has it registers it with
/// `inventory::submit!`, so no program can forget to.
pub struct LinkedEngine(pub &'static dyn Engine);

inventory::collect!(LinkedEngine);

pub(crate) fn engine() -> Result<&'static dyn Engine> {
    let linked = inventory::iter::<LinkedEngine>.into_iter().next();
    linked.map(|engine| engine.0).ok_or_else(|| {
        Error::refused("this needs the SQL engine, and the program was built without it")
    })
}
