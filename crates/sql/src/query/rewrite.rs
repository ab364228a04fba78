//! Fits a plan to a limit on memory.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use geostrata_model::Error;

use crate::error::theirs;
use crate::language::Budget;

/// The most rows in a batch where memory is limited.
const BATCH_ROWS: usize = 1024;

/// Applies a rule to every step of every expression, from the inside out. Names stay as they are.
fn everywhere(
    plan: LogicalPlan,
    rule: &dyn Fn(Expr, &DFSchema) -> Outcome<Transformed<Expr>>,
) -> Outcome<LogicalPlan> {
    let mut changed = false;
    let rewritten = plan.transform_up_with_subqueries(|step| {
        let (schema, names) = (merge_schema(&step.inputs()), NamePreserver::new(&step));
        let step = step.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(|part| rule(part, &schema))?.update_data(|it| name.restore(it)))
        })?;
        changed |= step.transformed;
        if changed { step.data.recompute_schema().map(Transformed::yes) } else { Ok(step) }
    });
    Ok(rewritten?.data)
}

/// The plan with its functions charged against `bytes`, and the rows that a batch may have.
pub(super) fn within(plan: LogicalPlan, bytes: usize) -> Outcome<(LogicalPlan, usize)> {
    let (mut constants, mut repeats_rows) = (1, false);
    plan.apply_with_subqueries(|step| {
        repeats_rows |= matches!(
            step,
            LogicalPlan::Join(_) | LogicalPlan::Window(_) | LogicalPlan::Subquery(_)
        );
        step.apply_expressions(|expr| {
            expr.apply(|part| {
                match part {
                    Expr::Literal(it @ (ScalarValue::Utf8(_) | ScalarValue::Binary(_)), _) => {
                        constants += it.size();
                    }
                    Expr::WindowFunction(call)
                        if matches!(call.fun.name(), "string_agg" | "array_agg") =>
                    {
                        let name = call.fun.name();
                        let text = format!("where memory is limited, {name}() takes no OVER");
                        return Err(theirs(Error::invalid(text).with_hint("use GROUP BY")));
                    }
                    _ => {}
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    // A constant may be copied into every row of a batch.
    let rows = (bytes / 4 / constants).clamp(1, BATCH_ROWS);
    let budget = Budget::new(bytes, rows, repeats_rows);
    Ok((everywhere(plan, &|expr, schema| Ok(budget.charge(expr, schema)))?, rows))
}
