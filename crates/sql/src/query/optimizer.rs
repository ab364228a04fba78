//! DataFusion's optimizer rules, less what they get wrong.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(super) fn rules() -> Vec<Rule> {
    let mended = |rule: Rule| -> Rule {
        let spares = match rule.name() {
            "push_down_filter" => filters_total,
            "extract_equijoin_predicate" => matches_nulls,
            "eliminate_cross_join" => has_inner_join_on_nulls,
            _ => return rule,
        };
        Arc::new(Restricted { rule, spares })
    };
    Optimizer::new().rules.into_iter().map(mended).collect()
}

/// Whether it filters an aggregate that gives a row even for no input. DataFusion pushes a
/// condition that names no column below that, where it fails to remove the row.
fn filters_total(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Filter(filter) = plan else { return false };
    match &*filter.input {
        LogicalPlan::Aggregate(step) => matches!(step.group_expr[..], [] | [Expr::GroupingSet(_)]),
        other => filters_total(other),
    }
}

/// Whether it joins on IS NOT DISTINCT FROM. A key that is added to it would match nulls too.
fn matches_nulls(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull)
}

/// DataFusion rebuilds a tree of inner joins with one treatment of nulls for all of them.
fn has_inner_join_on_nulls(plan: &LogicalPlan) -> bool {
    let is_inner = matches!(plan, LogicalPlan::Join(join) if join.join_type == JoinType::Inner);
    (is_inner && matches_nulls(plan)) || plan.inputs().into_iter().any(has_inner_join_on_nulls)
}

/// A rule that leaves alone the plans that it would get wrong.
#[derive(Debug)]
struct Restricted {
    rule: Rule,
    spares: fn(&LogicalPlan) -> bool,
}

impl OptimizerRule for Restricted {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Outcome<Transformed<LogicalPlan>> {
        if (self.spares)(&plan) {
            Ok(Transformed::no(plan))
        } else {
            self.rule.rewrite(plan, config)
        }
    }
}
