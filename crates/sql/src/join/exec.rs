//! A spatial join as a step of a physical plan.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as Outcome;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use geostrata_core::SlotReader;

use super::block::Layout;
use super::condition::Test;
use super::nearest::Ranking;
use super::pairs::{Origin, PairExprs};
use super::work::{Shared, Worker};
use crate::error::theirs;

/// Which rows a join gives. The last three give rows of the probe side alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Keep {
    Pairs,
    /// Also the probe rows that have no partner.
    PairsAndUnmatched,
    /// Also the rows of both sides that have no partner.
    Everything,
    Matched,
    Unmatched,
    Marked,
}

impl Keep {
    pub fn has_pairs(self) -> bool {
        matches!(self, Self::Pairs | Self::PairsAndUnmatched | Self::Everything)
    }
}

pub(super) enum Goal {
    /// In this test, side 0 is the probe side.
    Related(Test),
    Nearest(Ranking),
}

/// What a join does.
pub(super) struct Spec {
    pub goal: Goal,
    pub keep: Keep,
    /// Of the probe side, then of the indexed side.
    pub layouts: [Layout; 2],
    /// What a pair has to meet besides the goal.
    pub filter: Option<PairExprs>,
    /// The indexed side, unless it is the second input.
    pub table: Option<Arc<SlotReader>>,
    pub estimate: usize,
    pub threads: usize,
    /// What EXPLAIN says of the index.
    pub about: String,
}

/// Each of its partitions is the output of one thread. They take their tasks from one queue.
#[derive(Clone)]
pub(super) struct SpatialJoinExec {
    pub spec: Arc<Spec>,
    pub inputs: Vec<Arc<dyn ExecutionPlan>>,
    pub columns: Vec<Origin>,
    pub shared: Arc<Shared>,
    properties: Arc<PlanProperties>,
}

impl SpatialJoinExec {
    pub fn new(
        spec: Arc<Spec>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
        columns: Vec<Origin>,
        schema: SchemaRef,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(spec.threads),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { spec, inputs, columns, shared: Arc::default(), properties: Arc::new(properties) }
    }
}

impl ExecutionPlan for SpatialJoinExec {
    fn name(&self) -> &str {
        "SpatialJoin"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Outcome<TreeNodeRecursion>,
    ) -> Outcome<TreeNodeRecursion> {
        let sides = self.spec.layouts.iter().flat_map(|it| it.reach.iter().chain([&it.shape]));
        for expr in sides.chain(self.spec.filter.iter().flat_map(|it| &it.exprs)) {
            if visit(expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Outcome<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { inputs, shared: Arc::default(), ..(*self).clone() }))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Outcome<Arc<Statistics>> {
        let rows = Precision::Inexact(self.spec.estimate);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Outcome<Option<Arc<dyn ExecutionPlan>>> {
        try_embed_projection(projection, self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Outcome<SendableRecordBatchStream> {
        let join = self.clone();
        let started = stream::once(async { Worker::start(join, context) });
        let batches = started.map_ok(|mut output| stream::poll_fn(move |cx| output.poll_recv(cx)));
        let batches = batches.try_flatten().map(|batch| batch.map_err(theirs));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

/// Lets the join leave out the columns that only its condition needs, above all the geometries.
impl EmbeddedProjection for SpatialJoinExec {
    fn with_projection(&self, chosen: Option<Vec<usize>>) -> Outcome<Self> {
        let chosen = chosen.unwrap_or_else(|| (0..self.columns.len()).collect());
        let columns = chosen.iter().map(|&index| self.columns[index]).collect();
        let schema = Arc::new(self.schema().project(&chosen)?);
        Ok(Self::new(self.spec.clone(), self.inputs.clone(), columns, schema))
    }
}

impl DisplayAs for SpatialJoinExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl fmt::Debug for SpatialJoinExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let goal = if matches!(self.spec.goal, Goal::Nearest(_)) { "nearest, " } else { "" };
        let schema = self.schema();
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str()));
        write!(f, "SpatialJoin: {goal}{}, columns [{}]", self.spec.about, names.join(", "))
    }
}
