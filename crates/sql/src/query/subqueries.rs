//! Chooses how each subquery in an expression is run.
//!
//! DataFusion turns subqueries into joins, which is fast, but goes wrong with nulls under NOT IN,
//! with aggregates over no rows, and with LIMIT. It keeps only the plain forms that are listed
//! here. Every other becomes a [`Subplan`], which is run for each outer row.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as Outcome;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::{merge_schema, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, LogicalPlan, Operator, Projection, Subquery, lit,
};
use geostrata_model::Error;

use super::engine::Engine;
use super::scope;
use super::subplan::{Question, Subplan};
use crate::error::theirs;

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// In WHERE or HAVING, under nothing but AND, so that null counts as false.
    Condition,
    /// The same, but also under OR.
    Alternative,
    /// Deeper in WHERE or HAVING, or in the SELECT list.
    Value,
    /// Where DataFusion cannot put a join, as in ON or ORDER BY.
    Elsewhere,
}

pub(super) fn plan(plan: LogicalPlan, engine: &Arc<Engine>) -> Outcome<LogicalPlan> {
    let planned = plan.transform_down_with_subqueries(|step| {
        if let LogicalPlan::Join(join) = &step {
            check_lateral(&join.right)?;
        }
        if !step.expressions().iter().any(has_subquery) {
            return Ok(Transformed::no(step));
        }
        let place = match step {
            LogicalPlan::Filter(_) => Place::Condition,
            LogicalPlan::Projection(_) => Place::Value,
            _ => Place::Elsewhere,
        };
        let row = merge_schema(&step.inputs());
        scope::map_named(step, |expr| rewrite(expr, place, &row, engine)).map(Transformed::yes)
    });
    Ok(planned?.data)
}

/// Refuses a LATERAL subquery that is not of a plain form.
fn check_lateral(side: &LogicalPlan) -> Outcome<()> {
    let inner = match side {
        LogicalPlan::SubqueryAlias(alias) => return check_lateral(&alias.input),
        LogicalPlan::Subquery(inner) if !inner.outer_ref_columns.is_empty() => &*inner.subquery,
        _ => return Ok(()),
    };
    let inner = if let LogicalPlan::SubqueryAlias(alias) = inner { &*alias.input } else { inner };
    let is_total = |value: &Expr| matches!(value.clone().unalias_nested().data, Expr::Column(_));
    let gives_totals =
        plain_aggregate(inner).is_some_and(|(values, _)| values.iter().all(is_total));
    if correlated_filter(inner).is_some() || gives_totals {
        return Ok(());
    }
    let error = Error::invalid("a LATERAL subquery of this kind is not supported");
    Err(theirs(error.with_hint("write each of its columns as a subquery in the SELECT list")))
}

fn subquery(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        Expr::Exists(exists) => Some(&exists.subquery),
        _ => None,
    }
}

fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(subquery(part).is_some())).unwrap_or(true)
}

fn rewrite(expr: Expr, place: Place, row: &DFSchema, engine: &Arc<Engine>) -> Outcome<Expr> {
    let op = if let Expr::BinaryExpr(both) = &expr { Some(both.op) } else { None };
    let below = match (place, op) {
        (Place::Elsewhere | Place::Value, _) | (_, Some(Operator::And)) => place,
        (_, Some(Operator::Or)) => Place::Alternative,
        _ => Place::Value,
    };
    let expr =
        expr.map_children(|part| rewrite(part, below, row, engine).map(Transformed::yes))?.data;
    let Some(inner) = subquery(&expr) else { return Ok(expr) };
    let is_correlated = !inner.outer_ref_columns.is_empty();
    let is_of_row = inner
        .outer_ref_columns
        .iter()
        .all(|it| scope::unbound(it, std::slice::from_ref(row)).is_none());
    let may_join = place != Place::Elsewhere && is_of_row;
    let filter = correlated_filter(&inner.subquery).filter(|_| may_join);
    let joins = match place {
        Place::Condition => !is_correlated || filter.is_some(),
        Place::Alternative => is_correlated && filter.is_some(),
        Place::Value | Place::Elsewhere => false,
    };
    let ask = |question, value| Subplan::call(inner, question, value, row, engine);
    let not_if = |negated: bool, answer: Expr| if negated { !answer } else { answer };
    Ok(match &expr {
        Expr::ScalarSubquery(_) => match plain_aggregate(&inner.subquery).filter(|_| may_join) {
            Some(_) if !is_correlated => expr,
            Some((values, totals)) => with_totals(&values[0], totals, inner)?,
            None => ask(Question::Value, lit(true)),
        },
        Expr::Exists(_) if joins => expr,
        Expr::Exists(exists) => match filter.filter(|filter| correlates_by_equality(filter)) {
            Some(filter) => {
                let rows = Arc::new(LogicalPlan::Filter(filter.clone()));
                not_if(exists.negated, total(rows, count(lit(1_i64)), inner)?.gt(lit(0_i64)))
            }
            None => not_if(exists.negated, ask(Question::Exists, lit(true))),
        },
        Expr::InSubquery(among)
            if joins
                && !among.negated
                && among.expr.any_column_refs()
                && !has_subquery(&among.expr) =>
        {
            expr
        }
        Expr::InSubquery(among) => {
            not_if(among.negated, ask(Question::Any(Operator::Eq), (*among.expr).clone()))
        }
        Expr::SetComparison(each) => {
            let is_all = each.quantifier == SetQuantifier::All;
            let op = each.op.negate().filter(|_| is_all).unwrap_or(each.op);
            not_if(is_all, ask(Question::Any(op), (*each.expr).clone()))
        }
        _ => expr,
    })
}

fn is_closed(plan: &LogicalPlan) -> bool {
    scope::outer_references(plan).is_ok_and(|found| found.is_empty())
}

fn is_local(expr: &Expr) -> bool {
    !expr.contains_outer() && !has_subquery(expr)
}

/// The WHERE of `SELECT … FROM … WHERE …`, if nothing else in it refers to the outer row.
fn correlated_filter(plan: &LogicalPlan) -> Option<&Filter> {
    match plan {
        LogicalPlan::Projection(step) if step.expr.iter().all(is_local) => {
            // The join passes on the columns that WHERE names, so no result may have such a name.
            let clashes = |value: &Expr| match value {
                Expr::Alias(it) => step.input.schema().has_column_with_unqualified_name(&it.name),
                _ => false,
            };
            correlated_filter(&step.input).filter(|_| !step.expr.iter().any(clashes))
        }
        LogicalPlan::Filter(step) if is_closed(&step.input) => {
            let own = std::slice::from_ref(&**step.input.schema());
            let is_plain = |part: &Expr| {
                let reaches_out = |it: &Expr| {
                    let references = subquery(it).map_or(&[][..], |inner| &inner.outer_ref_columns);
                    Ok(references.iter().any(|it| scope::unbound(it, own).is_some()))
                };
                let is_mixed = part.contains_outer() && has_subquery(part);
                !is_mixed && !part.exists(reaches_out).unwrap_or(true)
            };
            split_conjunction(&step.predicate).into_iter().all(is_plain).then_some(step)
        }
        _ => None,
    }
}

fn correlates_by_equality(filter: &Filter) -> bool {
    let is_key =
        |own: &Expr, outer: &Expr| matches!(own, Expr::Column(_)) && !outer.any_column_refs();
    split_conjunction(&filter.predicate).into_iter().all(|part| match part {
        Expr::BinaryExpr(both) if both.op == Operator::Eq && part.contains_outer() => {
            is_key(uncast(&both.left), &both.right) || is_key(uncast(&both.right), &both.left)
        }
        other => !other.contains_outer(),
    })
}

/// The value under a cast that gives different values for different values.
fn uncast(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast(cast) if cast.field.data_type().is_integer() => &cast.expr,
        other => other,
    }
}

/// The SELECT list and the aggregates of a subquery that has only common aggregates, no GROUP BY
/// and no HAVING, and whose rows match the outer row by `=`.
fn plain_aggregate(plan: &LogicalPlan) -> Option<(&[Expr], &Aggregate)> {
    let LogicalPlan::Projection(values) = plan else { return None };
    let LogicalPlan::Aggregate(totals) = &*values.input else { return None };
    let is_common = |call: &Expr| match call.clone().unalias() {
        Expr::AggregateFunction(it) => {
            matches!(it.func.name(), "count" | "sum" | "avg" | "min" | "max")
        }
        _ => false,
    };
    let is_plain = values.expr.iter().all(is_local)
        && totals.group_expr.is_empty()
        && totals.aggr_expr.iter().all(|call| is_local(call) && is_common(call))
        && (is_closed(&totals.input)
            || correlated_filter(&totals.input).is_some_and(correlates_by_equality));
    is_plain.then_some((&values.expr, totals))
}

/// A subquery's value with a subquery for each aggregate in it. Inside the subquery, the value
/// could become null for an outer row that nothing matches.
fn with_totals(value: &Expr, totals: &Aggregate, inner: &Subquery) -> Outcome<Expr> {
    let outside = value.clone().unalias_nested().data.transform_up(|part| {
        let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
        let call = &totals.aggr_expr[totals.schema.index_of_column(column)?];
        total(totals.input.clone(), call.clone(), inner).map(Transformed::yes)
    });
    Ok(outside?.data)
}

/// One aggregate of some rows, in the place of the subquery `inner`.
fn total(rows: Arc<LogicalPlan>, call: Expr, inner: &Subquery) -> Outcome<Expr> {
    let total = LogicalPlan::Aggregate(Aggregate::try_new(rows, Vec::new(), vec![call])?);
    let column = Expr::Column(total.schema().qualified_field(0).into());
    let plan = LogicalPlan::Projection(Projection::try_new(vec![column], Arc::new(total))?);
    Ok(Expr::ScalarSubquery(inner.with_plan(Arc::new(plan))))
}
