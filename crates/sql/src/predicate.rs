//! An expression as a test of stored rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use geostrata_core::{Bounds, Condition};
use geostrata_model::{Error, Field, Result, Table};

use crate::error::ours;
use crate::fields;
use crate::language::with_one_nan;

pub(crate) struct Predicate {
    names: Vec<String>,
    schema: SchemaRef,
    test: Arc<dyn PhysicalExpr>,
    bounds: Vec<Bounds>,
    is_only_its_bounds: bool,
}

impl Predicate {
    /// The types in `expr` have been made to agree already.
    pub fn new(expr: &Expr, table: &Table) -> Result<Self> {
        let expr = unnormalize_col(expr.clone());
        let named = expr.column_refs();
        let read = table.columns.iter().map(|column| &column.field);
        let read: Vec<&Field> =
            read.filter(|field| named.iter().any(|column| field.is_named(column.name()))).collect();
        let schema = fields::schema(read.iter().copied());
        let input = DFSchema::try_from(schema.clone()).map_err(ours)?;
        let (props, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
        let test = create_physical_expr(&expr, &input, &props, &context).map_err(ours)?;
        let names = read.iter().map(|field| field.name.clone()).collect();
        let (bounds, is_only_its_bounds) = crate::narrow::bounds_of(table, &expr);
        Ok(Self { names, schema, test, bounds, is_only_its_bounds })
    }

    /// Its value for each of `rows` rows, given an array for each of its columns.
    pub fn evaluate(&self, cells: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let cells = cells.iter().cloned().map(with_one_nan).collect();
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), cells, &options)?;
        self.test.evaluate(&batch).and_then(|it| it.into_array(rows)).map_err(ours)
    }
}

impl Condition for Predicate {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn bounds(&self) -> &[Bounds] {
        &self.bounds
    }

    fn is_only_its_bounds(&self) -> bool {
        self.is_only_its_bounds
    }

    fn test(&self, cells: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let passed = self.evaluate(cells, rows)?;
        if passed.logical_null_count() == rows {
            return Ok(BooleanBuffer::new_unset(rows));
        }
        let passed = passed.as_boolean_opt();
        let passed = passed.ok_or_else(|| Error::invalid("a condition has to be true or false"))?;
        Ok(passed.nulls().map_or_else(|| passed.values().clone(), |n| n.inner() & passed.values()))
    }
}
