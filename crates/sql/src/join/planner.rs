//! Finding the joins that an index can serve, and choosing the side to index.

use std::sync::Arc;

use arrow::compute::SortOptions;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, NullEquality};
use datafusion::error::Result as Outcome;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, JoinType, LogicalPlan, Operator, TableScan, UserDefinedLogicalNode,
    binary_expr, lit,
};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use geostrata_core::{SlotReader, TableView};
use geostrata_model::{Column, Error, Type};

use super::block::Layout;
use super::condition::{Indexable, Test, called, indexable, is_of, shapes};
use super::exec::{Goal, Keep, SpatialJoinExec, Spec};
use super::nearest::Ranking;
use super::node::SpatialJoin;
use super::pairs::{Origin, PairExprs};
use crate::error::theirs;
use crate::tables::{is_selective, scanned_view};

/// DataFusion's planner, with spatial joins.
#[derive(Debug)]
pub(crate) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Outcome<Arc<dyn ExecutionPlan>> {
        let plan = plan.clone().transform_up_with_subqueries(|step| {
            let spatial = if let LogicalPlan::Join(join) = &step { spatial(join)? } else { None };
            Ok(spatial.map_or(Transformed::no(step), |join| Transformed::yes(join.into_plan())))
        })?;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]);
        planner.create_physical_plan(&plan.data, session).await
    }
}

fn spatial(join: &Join) -> Outcome<Option<SpatialJoin>> {
    let schemas = [&**join.left.schema(), join.right.schema()];
    let parts = join.filter.iter().flat_map(split_conjunction);
    if join.null_aware || !parts.clone().any(|part| indexable(part, schemas).is_some()) {
        return Ok(None);
    }
    // Equal keys leave fewer pairs than any spatial relation. Equal classes or years do not.
    for (left, right) in &join.on {
        for (side, key) in [(&join.left, left), (&join.right, right)] {
            if let Some(stored) = Stored::under(side)?
                && stored.column(key).is_some_and(|it| is_selective(stored.view.table(), it))
            {
                return Ok(None);
            }
        }
    }
    let equal = match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    };
    let keys = join.on.iter().map(|(a, b)| binary_expr(a.clone(), equal, b.clone()));
    let condition = conjunction(keys.chain(parts.cloned())).unwrap_or(lit(true));
    let sides = [(*join.left).clone(), (*join.right).clone()];
    let schema = join.schema.clone();
    Ok(Some(SpatialJoin { sides, kind: join.join_type, condition, nearest: None, schema }))
}

/// A side that is nothing but some rows and columns of a table.
pub(super) struct Stored<'a> {
    view: TableView,
    scan: &'a TableScan,
    schema: &'a DFSchema,
    /// The table's column for each of the side's.
    columns: Vec<Column>,
}

impl<'a> Stored<'a> {
    pub fn under(side: &'a LogicalPlan) -> Outcome<Option<Self>> {
        let schema = &**side.schema();
        Ok(match side {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                scanned_view(scan).map_err(theirs)?.map(|view| {
                    let all = &view.table().columns;
                    let columns = match &scan.projection {
                        Some(chosen) => chosen.iter().map(|&index| all[index].clone()).collect(),
                        None => all.clone(),
                    };
                    Self { view, scan, schema, columns }
                })
            }
            LogicalPlan::SubqueryAlias(step) => {
                Self::under(&step.input)?.map(|below| Self { schema, ..below })
            }
            LogicalPlan::Projection(step) => Self::under(&step.input)?.and_then(|below| {
                let column =
                    |expr: &Expr| below.column(&expr.clone().unalias_nested().data).cloned();
                let columns = step.expr.iter().map(column).collect::<Option<_>>()?;
                Some(Self { schema, columns, ..below })
            }),
            _ => None,
        })
    }

    pub fn column(&self, expr: &Expr) -> Option<&Column> {
        Some(&self.columns[self.schema.maybe_index_of_column(expr.try_as_col()?)?])
    }
}

/// A join's condition, taken apart.
struct Search<'a> {
    served: Option<Indexable<'a>>,
    shapes: [&'a Expr; 2],
    /// What is left to test of each pair that the search finds.
    rest: Vec<Expr>,
}

impl<'a> Search<'a> {
    fn of(join: &'a SpatialJoin) -> Option<Self> {
        let schemas = join.sides.each_ref().map(|side| &**side.schema());
        let ranked = match &join.nearest {
            Some(nearest) => {
                Some(shapes(called(&nearest.order[0].expr, "st_distance")?, schemas)?.0)
            }
            None => None,
        };
        // Of a search for the nearest, the condition can only say where to stop.
        let fits = |it: &Indexable<'_>| {
            ranked.is_none_or(|shapes| {
                it.shapes == shapes && it.reach.is_some_and(|reach| is_of(reach, schemas[0]))
            })
        };
        let (mut served, mut rest) = (None, Vec::new());
        for part in split_conjunction(&join.condition) {
            let found = indexable(part, schemas).filter(|it| served.is_none() && fits(it));
            if !found.as_ref().is_some_and(|it| it.is_exact) && *part != lit(true) {
                rest.push(part.clone());
            }
            served = served.or(found);
        }
        Some(Self { shapes: ranked.or(served.as_ref().map(|it| it.shapes))?, served, rest })
    }
}

fn estimated_rows(plan: &Arc<dyn ExecutionPlan>) -> Outcome<usize> {
    let statistics = StatisticsContext::new().compute(&**plan, &StatisticsArgs::new())?;
    match statistics.num_rows.get_value() {
        Some(&rows) => Ok(rows),
        None => {
            plan.children().into_iter().try_fold(0, |most, it| Ok(estimated_rows(it)?.max(most)))
        }
    }
}

/// What a join gives, and the side that has to be the probe side for that.
fn keeps(kind: JoinType) -> (Keep, Option<usize>) {
    use JoinType::*;
    let keep = match kind {
        Inner => Keep::Pairs,
        Left | Right => Keep::PairsAndUnmatched,
        Full => Keep::Everything,
        LeftSemi | RightSemi => Keep::Matched,
        LeftAnti | RightAnti => Keep::Unmatched,
        LeftMark | RightMark => Keep::Marked,
    };
    let is_right = matches!(kind, Right | RightSemi | RightAnti | RightMark);
    (keep, (!matches!(kind, Inner | Full)).then_some(usize::from(is_right)))
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Outcome<Option<Arc<dyn ExecutionPlan>>> {
        let Some(join) = node.as_any().downcast_ref::<SpatialJoin>() else { return Ok(None) };
        let Search { served, shapes, rest } = Search::of(join)
            .ok_or_else(|| theirs(Error::invalid("nearest neighbours need two geometries")))?;
        let schemas = join.sides.each_ref().map(|side| &**side.schema());
        let reach = served.as_ref().and_then(|it| it.reach);
        let (keep, probe) = keeps(join.kind);

        let stored = |side: usize| -> Outcome<Option<Stored<'_>>> {
            Ok(Stored::under(&join.sides[side])?.filter(|table| {
                table.column(shapes[side]).is_some_and(|column| column.ty == Type::Geometry)
                    && reach.is_none_or(|reach| is_of(reach, schemas[1 - side]))
                    && keep != Keep::Everything
                    // The nearest of a few chosen rows may lie beyond any number of others.
                    && (join.nearest.is_none() || table.scan.filters.is_empty())
            }))
        };
        // A stored index is best on the larger side, and one that has to be built on the smaller.
        let larger = usize::from(estimated_rows(&inputs[1])? >= estimated_rows(&inputs[0])?);
        let probe = match probe.or(join.nearest.as_ref().map(|_| 0)) {
            Some(side) => side,
            None if stored(larger)?.is_some() => 1 - larger,
            None => larger,
        };
        let table = stored(1 - probe)?;

        let physical = |expr: &Expr, schema: &DFSchema| {
            create_physical_expr(expr, schema, session.execution_props(), context)
        };
        let reach_side = reach.map(|it| if is_of(it, schemas[probe]) { probe } else { 1 - probe });
        let layout = |side: usize| -> Outcome<Layout> {
            let reach = reach.filter(|_| reach_side == Some(side));
            Ok(Layout {
                schema: inputs[side].schema(),
                shape: physical(shapes[side], schemas[side])?,
                reach: reach.map(|it| physical(it, schemas[side])).transpose()?,
                checks_reach: served.as_ref().is_some_and(|it| it.is_exact),
            })
        };
        let origin = |side: usize, column| match side == probe {
            true => Origin::Probe(column),
            false => Origin::Indexed(column),
        };
        let pair_exprs = |exprs: &[Expr]| -> Outcome<PairExprs> {
            let (mut fields, mut origins) = (Vec::new(), Vec::new());
            for (side, schema) in schemas.into_iter().enumerate() {
                for (index, column) in schema.columns().iter().enumerate() {
                    if exprs.iter().any(|expr| expr.column_refs().contains(column)) {
                        fields.push((column.relation.clone(), schema.field(index).clone()));
                        origins.push(origin(side, index));
                    }
                }
            }
            let schema = DFSchema::new_with_metadata(fields, Default::default())?;
            let exprs = exprs.iter().map(|expr| physical(expr, &schema)).collect::<Outcome<_>>()?;
            Ok(PairExprs { origins, schema: schema.inner().clone(), exprs })
        };

        let goal = match &join.nearest {
            Some(nearest) => {
                let (mut ties, mut options) = (Vec::new(), Vec::new());
                for key in &nearest.order[1..] {
                    let order = SortOptions { descending: !key.asc, nulls_first: key.nulls_first };
                    options.push((key.expr.get_type(&join.schema)?, order));
                    ties.push(key.expr.clone());
                }
                Goal::Nearest(Ranking::new(nearest, pair_exprs(&ties)?, options)?)
            }
            None => Goal::Related(match served.as_ref().map(|it| it.test) {
                Some(Test::Relation(relation, first)) => Test::Relation(relation, first ^ probe),
                _ => Test::Within,
            }),
        };
        let shown = (0..2).filter(|&side| keep.has_pairs() || side == probe);
        let columns =
            shown.flat_map(|side| (0..schemas[side].fields().len()).map(move |it| (side, it)));
        let mut columns = Vec::from_iter(columns.map(|(side, column)| origin(side, column)));
        columns.resize(join.schema.fields().len(), Origin::Matched);
        let spec = Spec {
            goal,
            keep,
            layouts: [layout(probe)?, layout(1 - probe)?],
            filter: conjunction(rest).map(|it| pair_exprs(&[it])).transpose()?,
            about: match &table {
                Some(table) => format!("by the stored index of {}", table.view.table().name),
                None => "by an index built in memory".to_owned(),
            },
            table: table.map(|it| Arc::new(SlotReader::new(it.view, it.columns))),
            estimate: estimated_rows(&inputs[probe])?,
            threads: session.config().target_partitions(),
        };
        let sides = [probe].into_iter().chain(spec.table.is_none().then_some(1 - probe));
        let inputs = sides.map(|side| inputs[side].clone()).collect();
        let schema = join.schema.inner().clone();
        Ok(Some(Arc::new(SpatialJoinExec::new(Arc::new(spec), inputs, columns, schema))))
    }
}
