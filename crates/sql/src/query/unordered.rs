//! Keeps DataFusion from leaving out a sort because of what it wrongly believes about the rows.
//!
//! It takes a constant to stay one through an outer join, a union or a CUBE, and a running maximum to be in
//! order though it starts with nulls. It also merges a sort into one that lies below an OFFSET.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as Outcome;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};

type Step = Arc<dyn ExecutionPlan>;

/// DataFusion's rules for physical plans, after ours.
pub(super) fn rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    // This finds a filter's columns by their names alone, which both sides of a join may have.
    // The logical plan has had its filters pushed down already.
    rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    rules.insert(0, Arc::new(ForgetOrder));
    rules.insert(0, Arc::new(crate::tables::GroupInScan));
    rules
}

fn misleads(step: &Step) -> bool {
    let has_constants = |step: &Step| !step.properties().eq_properties.constants().is_empty();
    let has_constants = has_constants(step) || step.children().into_iter().any(has_constants);
    let has_totals =
        step.downcast_ref::<AggregateExec>().is_some_and(|it| !it.group_expr().is_single());
    // The step that runs a statement's subqueries stands above its ORDER BY.
    let combines = step.children().len() > 1 && !step.is::<ScalarSubqueryExec>();
    (combines && has_constants)
        || has_totals
        || step.is::<BoundedWindowAggExec>()
        || step.is::<WindowAggExec>()
}

fn skips(step: &Step) -> bool {
    step.downcast_ref::<GlobalLimitExec>().is_some_and(|limit| limit.skip() > 0)
}

fn hide(plan: Step, is_hidden: fn(&Step) -> bool) -> Outcome<Transformed<Step>> {
    plan.transform_up(|step| {
        Ok(if is_hidden(&step) {
            Transformed::yes(Unordered::over(step))
        } else {
            Transformed::no(step)
        })
    })
}

#[derive(Debug)]
struct ForgetOrder;

impl PhysicalOptimizerRule for ForgetOrder {
    fn optimize(&self, plan: Step, _: &ConfigOptions) -> Outcome<Step> {
        let plan = hide(plan, misleads)?.data;
        // The order of the rows after an OFFSET is forgotten only where they are sorted again.
        let below_sort = |step: Step| match step.is::<SortExec>() {
            true => hide(step, skips)
                .map(|done| Transformed::new(done.data, done.transformed, TreeNodeRecursion::Jump)),
            false => Ok(Transformed::no(step)),
        };
        Ok(plan.transform_down(below_sort)?.data)
    }

    fn name(&self) -> &str {
        "forget_order"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Passes rows on, and claims nothing about their order or their values.
#[derive(Debug)]
struct Unordered {
    input: Step,
    properties: Arc<PlanProperties>,
}

impl Unordered {
    fn over(input: Step) -> Step {
        let nothing = EquivalenceProperties::new(input.schema());
        let properties = PlanProperties::clone(input.properties()).with_eq_properties(nothing);
        Arc::new(Self { input, properties: Arc::new(properties) })
    }
}

impl DisplayAs for Unordered {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Unordered {
    fn name(&self) -> &str {
        "Unordered"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Step> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Outcome<TreeNodeRecursion>,
    ) -> Outcome<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Step>) -> Outcome<Step> {
        Ok(Self::over(children.swap_remove(0)))
    }

    fn execute(&self, part: usize, task: Arc<TaskContext>) -> Outcome<SendableRecordBatchStream> {
        self.input.execute(part, task)
    }

    fn child_stats_requests(&self, part: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(part)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Outcome<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }
}
