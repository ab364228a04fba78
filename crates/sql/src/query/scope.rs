//! Walking a plan while knowing which rows its subqueries can refer to.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Rewrites a step. It is also given the rows of the queries around it, the innermost last.
type Visit<'a> = dyn FnMut(LogicalPlan, &[DFSchema]) -> Outcome<LogicalPlan> + 'a;

/// Visits each step after its inputs and its subqueries.
pub(super) fn walk(plan: LogicalPlan, visit: &mut Visit<'_>) -> Outcome<LogicalPlan> {
    Ok(descend(plan, &mut Vec::new(), visit)?.data)
}

fn descend(
    plan: LogicalPlan,
    around: &mut Vec<DFSchema>,
    visit: &mut Visit<'_>,
) -> Outcome<Transformed<LogicalPlan>> {
    // This visits only `plan` itself. Going through DataFusion makes the stack grow as needed.
    let done = plan.transform_down(|step| {
        let depth = around.len();
        let has_lateral = matches!(&step, LogicalPlan::Join(join) if is_lateral(&join.right));
        let step = step.map_children(|input| {
            let input = descend(input, around, visit)?;
            around.extend(has_lateral.then(|| (**input.data.schema()).clone()));
            Ok(input)
        })?;
        around.truncate(depth);
        around.push(merge_schema(&step.data.inputs()));
        let step = step.data.map_subqueries(|inner| descend(inner, around, visit))?;
        around.truncate(depth);
        Ok(Transformed::new(visit(step.data, around)?, true, TreeNodeRecursion::Jump))
    });
    Ok(Transformed::yes(done?.data))
}

fn is_lateral(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => is_lateral(&alias.input),
        other => matches!(other, LogicalPlan::Subquery(_)),
    }
}

/// Rewrites each expression of a step, and keeps the names that they give to columns.
pub(super) fn map_named(
    step: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Outcome<Expr>,
) -> Outcome<LogicalPlan> {
    let names = NamePreserver::new(&step);
    let step = step.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(rewrite(expr)?)))
    });
    Ok(step?.data)
}

/// The column that an expression names, if that is of an outer row which is not among `around`.
pub(super) fn unbound<'a>(expr: &'a Expr, around: &[DFSchema]) -> Option<&'a Column> {
    let Expr::OuterReferenceColumn(_, column) = expr else { return None };
    (!around.iter().any(|row| row.has_column(column))).then_some(column)
}

/// The references that a plan makes to rows outside it, from any depth.
pub(super) fn outer_references(plan: &LogicalPlan) -> Outcome<Vec<Expr>> {
    let mut found = Vec::new();
    walk(plan.clone(), &mut |step, around| {
        step.apply_expressions(|expr| {
            expr.apply(|part| {
                if unbound(part, around).is_some() && !found.contains(part) {
                    found.push(part.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        Ok(step)
    })?;
    Ok(found)
}

/// Brings up to date the list of outer references, if the step is a subquery.
pub(super) fn note_references(mut step: LogicalPlan) -> Outcome<LogicalPlan> {
    if let LogicalPlan::Subquery(inner) = &mut step {
        inner.outer_ref_columns = outer_references(&inner.subquery)?;
    }
    Ok(step)
}
