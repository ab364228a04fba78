//! A view in the plan of a query.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableSource};
use geostrata_model::{Field, folded};

/// Stands for a view while the query around it is planned. DataFusion's planner would drop the
/// view's ORDER BY if it were given the plan itself.
pub(crate) struct ViewSource(LogicalPlan);

impl ViewSource {
    /// Gives the plan's columns the names of `fields`, which all differ.
    pub fn new(plan: LogicalPlan, fields: &[Field]) -> Outcome<Self> {
        let columns = plan.schema().columns().into_iter().zip(fields);
        let named = columns.map(|(column, field)| Expr::Column(column).alias(folded(&field.name)));
        LogicalPlanBuilder::from(plan).project(named)?.build().map(Self)
    }
}

impl TableSource for ViewSource {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.0.schema().inner())
    }
}

/// Puts each view's plan in the place of its stand-in, so that conditions reach its tables.
pub(crate) fn inline(plan: LogicalPlan) -> Outcome<LogicalPlan> {
    let inlined = plan.transform_up_with_subqueries(|step| {
        if let LogicalPlan::TableScan(scan) = &step
            && let Some(ViewSource(view)) = scan.source.downcast_ref()
        {
            let named = LogicalPlanBuilder::from(view.clone()).alias(scan.table_name.clone())?;
            return named.build().map(Transformed::yes);
        }
        Ok(Transformed::no(step))
    });
    Ok(inlined?.data)
}
