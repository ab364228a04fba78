//! Gives each step of a plan the meaning and the types that PostgreSQL would.
//!
//! The columns of an answer are read from the plan after this, so none is of a narrower type than
//! its values.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, NullEquality, TableReference};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::coerce_plan_expr_for_schema;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, Projection, RecursiveQuery,
    Subquery, SubqueryAlias, Union, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use geostrata_model::Error;

use super::{columns, scope};
use crate::error::theirs;
use crate::language::{self, Purpose, common_number, widened};

/// A limit that no query reaches.
const ALL_ROWS: i64 = 1 << 48;

fn is_null(value: &Expr) -> bool {
    value.as_literal().is_some_and(|value| value.is_null())
}

pub(super) fn typed(plan: LogicalPlan) -> Outcome<LogicalPlan> {
    let plan = plan.transform_down_with_subqueries(without_recursive_casts)?.data;
    scope::walk(plan, &mut |step, around| {
        let schema = merge_schema(&step.inputs());
        let is_condition = matches!(step, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        let step = scope::map_named(step, |expr| {
            let expr = expr.transform_up(|it| part(it, &schema, around).map(Transformed::yes))?;
            match is_condition {
                true => language::guard_condition(expr.data, &schema),
                false => language::guard_value(expr.data, &schema),
            }
        })?;
        match step {
            LogicalPlan::Union(union) => united(union),
            LogicalPlan::Join(join) => joined(join),
            LogicalPlan::RecursiveQuery(query) => recursive(query),
            LogicalPlan::Subquery(_) => scope::note_references(step),
            LogicalPlan::Sort(mut sort) => {
                // Equal floats have to leave the order to the keys after them.
                for key in sort.expr.iter_mut().rev().skip(1) {
                    language::canonicalize(&mut key.expr, &schema)?;
                }
                sort.expr
                    .iter_mut()
                    .try_for_each(|key| language::measure(&mut key.expr, &schema))?;
                Ok(LogicalPlan::Sort(sort))
            }
            LogicalPlan::SubqueryAlias(named) => {
                let named = SubqueryAlias::try_new(with_fractions(named.input)?, named.alias)?;
                Ok(LogicalPlan::SubqueryAlias(named))
            }
            // DataFusion drops the ORDER BY under an OFFSET that has no LIMIT.
            LogicalPlan::Limit(mut limit)
                if limit.skip.is_some() && limit.fetch.as_deref().is_none_or(is_null) =>
            {
                limit.fetch = Some(Box::new(lit(ALL_ROWS)));
                Ok(LogicalPlan::Limit(limit))
            }
            // DataFusion takes two scans of one name for the same, whatever their arguments.
            LogicalPlan::TableScan(scan) if scan.table_name.table().ends_with("()") => {
                static CALLS: AtomicU64 = AtomicU64::new(1);
                let call = CALLS.fetch_add(1, Ordering::Relaxed);
                let own = TableReference::bare(format!("{}#{call}", scan.table_name.table()));
                LogicalPlanBuilder::scan(own, scan.source, None)?.alias(scan.table_name)?.build()
            }
            other => other.recompute_schema(),
        }
    })
}

fn part(mut expr: Expr, schema: &DFSchema, around: &[DFSchema]) -> Outcome<Expr> {
    if matches!(expr, Expr::AggregateFunction(_))
        && expr.contains_outer()
        && !expr.any_column_refs()
    {
        let error = Error::invalid("an aggregate in a subquery names only outer columns");
        return Err(theirs(error.with_hint("move the aggregate to the outer query")));
    }
    match &mut expr {
        Expr::OuterReferenceColumn(field, column) => {
            let mut rows = around.iter().rev();
            if let Some((_, now)) =
                rows.find_map(|row| row.qualified_field_from_column(column).ok())
            {
                *field = now.clone();
            }
        }
        Expr::InSubquery(InSubquery { expr: value, subquery, .. })
        | Expr::SetComparison(SetComparison { expr: value, subquery, .. }) => {
            compared(value, subquery, schema)?;
        }
        _ => {}
    }
    language::typed(expr, schema)
}

/// Brings a value and the column of a subquery to one type.
fn compared(value: &mut Expr, inner: &mut Subquery, schema: &DFSchema) -> Outcome<()> {
    if let Some(fraction) = language::fraction(value) {
        *value = fraction;
    }
    let types = [value.get_type(schema)?, inner.subquery.schema().field(0).data_type().clone()];
    if types.iter().any(|ty| matches!(ty, DataType::Interval(_))) {
        let error = Error::invalid("an interval cannot be compared with the rows of a subquery");
        return Err(theirs(error.with_hint("compare them inside EXISTS")));
    }
    let common = common_number(&types, Purpose::Operands);
    let Some(common) = common.or_else(|| comparison_coercion(&types[0], &types[1])) else {
        let text = format!("{} cannot be compared with {}", types[0], types[1]);
        return datafusion::common::plan_err!("{text}");
    };
    *value = widened(std::mem::take(value), &common, schema)?;
    if types[1] != common {
        let rows = inner.subquery.schema();
        let column = widened(Expr::Column(rows.qualified_field(0).into()), &common, rows)?;
        let column = Projection::try_new(vec![column.alias("#compared")], inner.subquery.clone())?;
        inner.subquery = Arc::new(LogicalPlan::Projection(column));
    }
    Ok(())
}

/// A plan with some of its columns widened.
fn with_types(plan: Arc<LogicalPlan>, types: &[Option<DataType>]) -> Outcome<Arc<LogicalPlan>> {
    let schema = plan.schema();
    let stays = |(ty, field): (&Option<DataType>, &Arc<arrow::datatypes::Field>)| {
        ty.as_ref().is_none_or(|ty| ty == field.data_type())
    };
    if types.iter().zip(schema.fields()).all(stays) {
        return Ok(plan);
    }
    let mut values = Vec::new();
    for (column, ty) in schema.columns().into_iter().zip(types) {
        let value = Expr::Column(column.clone());
        values.push(match ty {
            Some(ty) => widened(value, ty, schema)?.alias_qualified(column.relation, column.name),
            None => value,
        });
    }
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(values, plan)?)))
}

/// The sides of a set operation, with one type for each column of numbers.
fn aligned(sides: Vec<Arc<LogicalPlan>>) -> Outcome<Vec<Arc<LogicalPlan>>> {
    let sides = sides.into_iter().map(with_fractions).collect::<Outcome<Vec<_>>>()?;
    let common = |index: usize| {
        let types = sides.iter().map(|side| side.schema().field(index).data_type().clone());
        common_number(&Vec::from_iter(types), Purpose::Alternatives)
    };
    let types = Vec::from_iter((0..sides[0].schema().fields().len()).map(common));
    sides.into_iter().map(|side| with_types(side, &types)).collect()
}

/// Reads a column such as `SELECT 0.5` as a decimal, lest it make floats of what it meets.
fn with_fractions(side: Arc<LogicalPlan>) -> Outcome<Arc<LogicalPlan>> {
    if !matches!(*side, LogicalPlan::Projection(_)) {
        return Ok(side);
    }
    let read = |value: Expr| Ok(language::fraction(&value.clone().unalias()).unwrap_or(value));
    Ok(Arc::new(scope::map_named(Arc::unwrap_or_clone(side), read)?.recompute_schema()?))
}

fn united(union: Union) -> Outcome<LogicalPlan> {
    let union = Union::try_new_with_loose_types(aligned(union.inputs)?)?;
    // This fails where geometries are in different coordinate systems.
    columns::describe(&LogicalPlan::Union(union.clone()), &str::to_owned).map_err(theirs)?;
    TypeCoercionRewriter::coerce_union(union)
}

fn joined(mut join: Join) -> Outcome<LogicalPlan> {
    // Only INTERSECT and EXCEPT are planned as joins in which nulls are equal.
    if join.null_equality == NullEquality::NullEqualsNull
        && let [left, right] = &aligned(vec![join.left.clone(), join.right.clone()])?[..]
    {
        join.left = left.clone();
        join.right = right.clone();
    }
    let schema = merge_schema(&[&join.left, &join.right]);
    for (left, right) in &mut join.on {
        language::compared(vec![left, right], &schema)?;
    }
    LogicalPlan::Join(join).recompute_schema()
}

/// Takes off the casts that the planner put on the later rows of a recursive query, so that
/// [`recursive`] sees their own types. A cast that the user wrote is still inside a call here.
fn without_recursive_casts(step: LogicalPlan) -> Outcome<Transformed<LogicalPlan>> {
    let LogicalPlan::RecursiveQuery(mut query) = step else { return Ok(Transformed::no(step)) };
    if let LogicalPlan::Projection(_) = &*query.recursive_term {
        let uncast = |value: Expr| match value.clone().unalias() {
            Expr::Cast(cast) if matches!(*cast.expr, Expr::Literal(..)) => Ok(value),
            Expr::Cast(cast) => Ok(*cast.expr),
            _ => Ok(value),
        };
        query.recursive_term = scope::map_named((*query.recursive_term).clone(), uncast)?.into();
    }
    Ok(Transformed::yes(LogicalPlan::RecursiveQuery(query)))
}

/// The later rows of a recursive query are cast to the types of its first, so they have to fit.
fn recursive(mut query: RecursiveQuery) -> Outcome<LogicalPlan> {
    let terms = [&query.static_term, &query.recursive_term].map(|term| term.schema().fields());
    for ((planned, first), later) in query.schema.fields().iter().zip(terms[0]).zip(terms[1]) {
        let types = [first.data_type().clone(), later.data_type().clone()];
        let fits = match (&types[0], common_number(&types, Purpose::Alternatives)) {
            (DataType::Decimal128(_, has), Some(DataType::Decimal128(_, needs))) => *has == needs,
            (first, Some(common)) => *first == common || common.is_integer(),
            (_, None) => true,
        };
        if !fits || planned.data_type() != first.data_type() {
            let text = format!("the rows of {:?} differ in the type of a column", query.name);
            let hint = "CAST the column to one type on both sides of UNION";
            return Err(theirs(Error::invalid(text).with_hint(hint)));
        }
    }
    let later = Arc::unwrap_or_clone(query.recursive_term);
    query.recursive_term = coerce_plan_expr_for_schema(later, query.static_term.schema())?.into();
    LogicalPlan::RecursiveQuery(query).recompute_schema()
}
