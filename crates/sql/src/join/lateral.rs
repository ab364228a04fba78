//! Turning `ORDER BY ST_Distance(…) LIMIT n` into a join to nearest neighbours.
//!
//! It may stand in a lateral subquery, in a scalar subquery, or over one table with a constant
//! geometry. This runs before the optimizer, which has no plan for the first two.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::expr::FieldMetadata;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, JoinType, LogicalPlan, LogicalPlanBuilder as Builder, Projection,
    SortExpr, lit, when,
};

use super::condition::{called, is_of, shapes};
use super::node::{Nearest, SpatialJoin};
use super::planner::Stored;

/// For more neighbours of a constant than this, sorting the table is quicker.
const MOST_SEARCHED: usize = 10_000;

pub(crate) fn with_nearest(plan: LogicalPlan) -> Outcome<LogicalPlan> {
    let mut rewriter = Rewriter { joins: 0 };
    let rewritten = plan.transform_down_with_subqueries(|step| {
        let new = match &step {
            LogicalPlan::Join(join) => rewriter.lateral(join, &mut Vec::new())?,
            LogicalPlan::Filter(filter) => match &*filter.input {
                LogicalPlan::Join(join) => rewriter.filtered(join, &filter.predicate)?,
                _ => None,
            },
            LogicalPlan::Limit(_) => rewriter.around_constant(&step)?,
            _ => None,
        };
        let new = match (new, &step) {
            (None, LogicalPlan::Projection(_) | LogicalPlan::Filter(_)) => {
                rewriter.scalars(&step)?
            }
            (new, _) => new,
        };
        Ok(new.map_or(Transformed::no(step), Transformed::yes))
    });
    Ok(rewritten?.data)
}

/// A query of the form `SELECT outputs FROM base WHERE conditions ORDER BY order LIMIT …`.
/// Its expressions name the columns of the base, and of the outer query.
struct Ranked {
    base: LogicalPlan,
    outputs: Vec<Expr>,
    conditions: Vec<Expr>,
    order: Vec<SortExpr>,
    limit: Option<(usize, usize)>,
}

fn count(expr: &Expr) -> Option<usize> {
    expr.as_literal()?.to_string().parse().ok()
}

/// A sort key without the call that gives equal floats equal bits, which a distance does not need.
fn bare(key: Expr) -> Expr {
    let inner = called(&key, "canonical").and_then(|call| call.args.first());
    inner.filter(|it| called(it, "st_distance").is_some()).cloned().unwrap_or(key)
}

fn has_subquery(expr: &Expr) -> Outcome<bool> {
    use Expr::{Exists, InSubquery, ScalarSubquery, SetComparison};
    expr.exists(|it| {
        Ok(matches!(it, ScalarSubquery(_) | Exists(_) | InSubquery(_) | SetComparison(_)))
    })
}

impl Ranked {
    /// Takes a plan apart, and gives the columns of its base names that start with `prefix`.
    fn of(plan: &LogicalPlan, prefix: &str) -> Outcome<Self> {
        let is_plain = |exprs: &[Expr]| {
            exprs.iter().all(|it| !it.is_volatile() && has_subquery(it).is_ok_and(|has| !has))
        };
        if let [input] = plan.inputs()[..]
            && is_plain(&plan.expressions())
        {
            let mut below = Self::of(input, prefix)?;
            let inline = |expr: &Expr| -> Outcome<Expr> {
                let inlined = expr.clone().unalias_nested().data.transform_up(|part| {
                    let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
                    Ok(Transformed::yes(
                        below.outputs[input.schema().index_of_column(column)?].clone(),
                    ))
                });
                Ok(inlined?.data)
            };
            match plan {
                LogicalPlan::Subquery(_) | LogicalPlan::SubqueryAlias(_) => return Ok(below),
                LogicalPlan::Projection(step) => {
                    let outputs = step.expr.iter().map(inline).collect::<Outcome<_>>()?;
                    return Ok(Self { outputs, ..below });
                }
                LogicalPlan::Filter(step) if below.limit.is_none() => {
                    let conditions = split_conjunction_owned(inline(&step.predicate)?);
                    below.conditions.extend(conditions);
                    return Ok(below);
                }
                LogicalPlan::Sort(step) if below.limit.is_none() && step.fetch.is_none() => {
                    let order =
                        step.expr.iter().map(|key| Ok(key.with_expr(bare(inline(&key.expr)?))));
                    return Ok(Self { order: order.collect::<Outcome<_>>()?, ..below });
                }
                LogicalPlan::Limit(step) if below.limit.is_none() => {
                    let skip = step.skip.as_deref().map_or(Some(0), count);
                    let limit = skip.zip(step.fetch.as_deref().and_then(count));
                    if limit.is_some() {
                        return Ok(Self { limit, ..below });
                    }
                }
                _ => {}
            }
        }
        let names = (0..plan.schema().fields().len()).map(|index| format!("{prefix}_{index}"));
        let renamed = plan.schema().columns().into_iter().zip(names.clone());
        let renamed = renamed.map(|(column, name)| Expr::Column(column).alias(name)).collect();
        Ok(Self {
            base: LogicalPlan::Projection(Projection::try_new(renamed, plan.clone().into())?),
            outputs: names.map(|name| Expr::Column(Column::from_name(name))).collect(),
            conditions: Vec::new(),
            order: Vec::new(),
            limit: None,
        })
    }

    /// Makes references to the outer query plain columns. False if one is not of `outer`.
    fn bind(&mut self, outer: &DFSchema) -> Outcome<bool> {
        let mut is_bound = self.base.all_out_ref_exprs().is_empty();
        let order = self.order.iter_mut().map(|key| &mut key.expr);
        for expr in order.chain(&mut self.outputs).chain(&mut self.conditions) {
            let bound = expr.clone().transform_up(|part| match part {
                Expr::OuterReferenceColumn(_, column) => {
                    is_bound &= outer.has_column(&column);
                    Ok(Transformed::yes(Expr::Column(column)))
                }
                other => Ok(Transformed::no(other)),
            });
            *expr = bound?.data;
        }
        Ok(is_bound)
    }

    /// The geometries, of the outer query and of the base, whose distance leads the order.
    fn shapes(&self, outer: &DFSchema) -> Option<[&Expr; 2]> {
        let first = self.order.first().filter(|key| key.asc && !key.nulls_first)?;
        Some(shapes(called(&first.expr, "st_distance")?, [outer, self.base.schema()])?.0)
    }
}

/// Whether a plan sorts by something that calls `ST_Distance`, as a quick first test.
fn may_rank(plan: &LogicalPlan) -> Outcome<bool> {
    let measures = |expr: &Expr| expr.exists(|part| Ok(called(part, "st_distance").is_some()));
    let has_distance = |step: &LogicalPlan| {
        let found = step.apply_expressions(|expr| {
            Ok(if measures(expr)? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        });
        Ok(found? == TreeNodeRecursion::Stop)
    };
    Ok(plan.exists(|step| Ok(matches!(step, LogicalPlan::Sort(_))))?
        && plan.exists(has_distance)?)
}

/// Expressions under the names, and with the metadata, of a schema's columns.
fn named(exprs: Vec<Expr>, schema: &DFSchema) -> Vec<Expr> {
    let named = exprs.into_iter().zip(schema.iter()).map(|(expr, (table, field))| {
        let metadata = Some(FieldMetadata::from(field.metadata()));
        expr.alias_qualified_with_metadata(table.cloned(), field.name(), metadata)
    });
    named.collect()
}

fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

struct Rewriter {
    /// How many names have been made up.
    joins: usize,
}

impl Rewriter {
    /// A subquery taken apart, if it asks for the nearest neighbours of the rows of `outer`.
    fn ranked(&mut self, query: &LogicalPlan, outer: &DFSchema) -> Outcome<Option<Ranked>> {
        if !may_rank(query)? {
            return Ok(None);
        }
        self.joins += 1;
        let mut ranked = Ranked::of(query, &format!("nearest {}", self.joins))?;
        let fits = ranked.limit.is_some_and(|(_, fetch)| fetch > 0)
            && ranked.bind(outer)?
            && ranked.shapes(outer).is_some();
        Ok(fits.then_some(ranked))
    }

    /// The join, and the subquery's outputs in terms of it.
    fn join(
        &self,
        left: LogicalPlan,
        of: Ranked,
        kind: JoinType,
    ) -> Outcome<(LogicalPlan, Vec<Expr>)> {
        let Ranked { mut base, mut outputs, conditions, order, limit } = of;
        let (own, shared): (Vec<_>, _) =
            conditions.into_iter().partition(|it| is_of(it, base.schema()));
        if let Some(own) = conjunction(own) {
            base = Builder::from(base).filter(own)?.build()?;
        }
        let found = format!("nearest {} found", self.joins);
        if kind == JoinType::Left {
            for output in &mut outputs {
                if output.try_as_col().is_none() || !is_of(output, base.schema()) {
                    *output =
                        when(Expr::Column(Column::from_name(&found)), output.clone()).end()?;
                }
            }
        }
        let nearest = limit.map(|(skip, fetch)| Nearest { order, skip, fetch, found });
        let condition = conjunction(shared).unwrap_or(lit(true));
        Ok((SpatialJoin::new([left, base], kind, condition, nearest)?.into_plan(), outputs))
    }

    /// Moves those of `conditions` that concern only the left side there, as the optimizer cannot.
    fn lateral(&mut self, join: &Join, conditions: &mut Vec<Expr>) -> Outcome<Option<LogicalPlan>> {
        let on = join.filter.clone().filter(|on| *on != lit(true));
        let fits =
            join.join_type == JoinType::Inner || (join.join_type == JoinType::Left && on.is_none());
        if !fits || !join.on.is_empty() || join.right.all_out_ref_exprs().is_empty() {
            return Ok(None);
        }
        let outer = join.left.schema();
        let Some(ranked) = self.ranked(&join.right, outer)? else { return Ok(None) };
        let mut left = Builder::from(join.left.clone());
        let is_own = |it: &mut Expr| is_of(it, outer) && has_subquery(it).is_ok_and(|has| !has);
        if let Some(own) = conjunction(conditions.extract_if(.., is_own)) {
            left = left.filter(own)?;
        }
        let (plan, outputs) = self.join(left.build()?, ranked, join.join_type)?;
        let all = [columns(outer), named(outputs, join.right.schema())].concat();
        let plan = Builder::from(LogicalPlan::Projection(Projection::try_new(all, plan.into())?));
        on.into_iter().try_fold(plan, Builder::filter)?.build().map(Some)
    }

    fn filtered(&mut self, join: &Join, condition: &Expr) -> Outcome<Option<LogicalPlan>> {
        let mut conditions = split_conjunction_owned(condition.clone());
        let Some(plan) = self.lateral(join, &mut conditions)? else { return Ok(None) };
        // The projection has the rewrite come back to this filter, for its own subqueries.
        let plan =
            conjunction(conditions).into_iter().try_fold(Builder::from(plan), Builder::filter)?;
        plan.project(columns(&join.schema))?.build().map(Some)
    }

    /// Joins the scalar subqueries of a projection or a filter to its input.
    fn scalars(&mut self, step: &LogicalPlan) -> Outcome<Option<LogicalPlan>> {
        let mut joined: Option<LogicalPlan> = None;
        let names = NamePreserver::new(step);
        let mut exprs = Vec::new();
        for expr in step.expressions() {
            if !has_subquery(&expr)? {
                exprs.push(expr);
                continue;
            }
            let name = names.save(&expr);
            let rewritten = expr.transform_down(|part| {
                let input = joined.as_ref().unwrap_or(step.inputs()[0]);
                let ranked = match &part {
                    Expr::ScalarSubquery(it) if !it.subquery.all_out_ref_exprs().is_empty() => {
                        self.ranked(&it.subquery, input.schema())?
                    }
                    _ => None,
                };
                let is_one =
                    |it: &Ranked| it.outputs.len() == 1 && matches!(it.limit, Some((_, 1)));
                let Some(ranked) = ranked.filter(is_one) else { return Ok(Transformed::no(part)) };
                let metadata = part.metadata(input.schema())?;
                let (plan, mut outputs) = self.join(input.clone(), ranked, JoinType::Left)?;
                let name = format!("nearest {}", self.joins);
                let mut all = columns(input.schema());
                all.push(outputs.remove(0).alias_with_metadata(&name, Some(metadata)));
                joined = Some(LogicalPlan::Projection(Projection::try_new(all, plan.into())?));
                Ok(Transformed::yes(Expr::Column(Column::from_name(name))))
            });
            exprs.push(name.restore(rewritten?.data));
        }
        let Some(joined) = joined else { return Ok(None) };
        let plan = step.with_new_exprs(exprs, vec![joined])?;
        match step {
            LogicalPlan::Filter(_) => Builder::from(plan).project(columns(step.schema()))?.build(),
            _ => Ok(plan),
        }
        .map(Some)
    }

    /// The rows of one table that are nearest to a constant, by a join to a single row.
    fn around_constant(&mut self, limit: &LogicalPlan) -> Outcome<Option<LogicalPlan>> {
        let nothing = DFSchema::empty();
        let Some(mut ranked) = self.ranked(limit, &nothing)? else { return Ok(None) };
        let shape = ranked.shapes(&nothing).map(|[_, shape]| shape);
        let is_stored = Stored::under(&ranked.base)?
            .zip(shape)
            .is_some_and(|(it, shape)| it.column(shape).is_some());
        // A scan is better than a search when a condition leaves few rows, or many are wanted.
        let is_few =
            ranked.limit.is_some_and(|(skip, fetch)| skip.saturating_add(fetch) <= MOST_SEARCHED);
        if !is_stored || !is_few || !ranked.conditions.is_empty() {
            return Ok(None);
        }
        let order = ranked.order.clone();
        let outputs = named(std::mem::take(&mut ranked.outputs), limit.schema());
        let (plan, _) = self.join(Builder::empty(true).build()?, ranked, JoinType::Inner)?;
        let sorted = Builder::from(plan).sort(order)?.build()?;
        Ok(Some(LogicalPlan::Projection(Projection::try_new(outputs, sorted.into())?)))
    }
}
