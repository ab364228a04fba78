//! DataFusion's optimizer rules, less what they get wrong.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(super) fn rules() -> Vec<Rule> {
    let mended = |rule: Rule| -> Rule {
        let ours = FiltersAboveTotals::default();
        if rule.name() == ours.name() { Arc::new(ours) } else { rule }
    };
    Optimizer::new().rules.into_iter().map(mended).collect()
}

/// Pushes filters down, but not below an aggregate that gives a row even for no input. DataFusion
/// does so with a condition that names no column, which then fails to remove that row.
#[derive(Debug, Default)]
struct FiltersAboveTotals(PushDownFilter);

fn filters_total(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Filter(filter) = plan else { return false };
    match &*filter.input {
        LogicalPlan::Aggregate(step) => matches!(step.group_expr[..], [] | [Expr::GroupingSet(_)]),
        other => filters_total(other),
    }
}

impl OptimizerRule for FiltersAboveTotals {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Outcome<Transformed<LogicalPlan>> {
        if filters_total(&plan) { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}
