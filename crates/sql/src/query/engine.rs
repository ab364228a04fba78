//! DataFusion's optimizer, and the threads that its plans run on.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field as ArrowField};
use arrow::temporal_conversions::timestamp_us_to_datetime;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result as Outcome;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, Operator, Volatility, create_udf};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{NestedLoopJoinExec, NestedLoopJoinExecBuilder};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use geostrata_model::rows::cores;
use geostrata_model::{Error, ErrorKind, Result};
use tokio::runtime::Runtime;

use crate::Sql;
use crate::error::{ours, theirs};
use crate::language::LANGUAGE;
use crate::watch::Watch;

pub(crate) const STACK_BYTES: usize = 16 << 20;

/// The threads that all queries share. They start with the first query.
pub(super) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(cores()).thread_name("sql").thread_stack_size(STACK_BYTES);
        builder.enable_time().build()
    });
    let failed = |cause| Error::new(ErrorKind::Io, format!("cannot start threads: {cause}"));
    RUNTIME.as_ref().map_err(failed)
}

pub(super) fn start(
    sql: &Sql,
    plan: LogicalPlan,
    watch: &Watch,
) -> Result<SendableRecordBatchStream> {
    let start = async {
        let (plan, rows) = match sql.limits.memory {
            Some(bytes) => super::rewrite::within(plan, bytes)?,
            None => (plan, LANGUAGE.options.execution.batch_size.get()),
        };
        let plan = crate::join::with_nearest(plan)?;
        let state = state(sql, &plan, rows, watch)?;
        Arc::new(Engine { state, watch: watch.clone() }).execute(plan).await
    };
    runtime()?.block_on(start).map_err(ours)
}

/// Runs the plan of one statement, and those of its subqueries, within the same limits.
pub(super) struct Engine {
    state: SessionState,
    watch: Watch,
}

impl Engine {
    pub async fn execute(
        self: &Arc<Self>,
        plan: LogicalPlan,
    ) -> Outcome<SendableRecordBatchStream> {
        self.watch.check().map_err(theirs)?;
        let plan = super::subqueries::plan(plan, self)?;
        let physical = self.state.create_physical_plan(&plan).await?;
        execute_stream(watched(physical, &self.watch)?, self.state.task_ctx())
    }

    pub fn reservation(&self) -> MemoryReservation {
        MemoryConsumer::new("subquery").register(&self.state.runtime_env().memory_pool)
    }
}

/// Whether rows are combined. If not, they stay in one stream, and so in key order.
fn combines_rows(plan: &LogicalPlan) -> Outcome<bool> {
    use LogicalPlan::{Aggregate, Distinct, Extension, Join, Window};
    let found = plan.apply_with_subqueries(|step| {
        Ok(match step {
            Aggregate(_) | Distinct(_) | Extension(_) | Join(_) | Window(_) => {
                TreeNodeRecursion::Stop
            }
            _ => TreeNodeRecursion::Continue,
        })
    });
    Ok(found? == TreeNodeRecursion::Stop)
}

fn state(sql: &Sql, plan: &LogicalPlan, rows: usize, watch: &Watch) -> Outcome<SessionState> {
    let config = SessionConfig::from((*LANGUAGE.options).clone())
        .with_batch_size(rows)
        .with_create_default_catalog_and_schema(false)
        .with_target_partitions(if combines_rows(plan)? { cores() } else { 1 })
        .with_extension(Arc::new(watch.clone()));
    let mut resources = RuntimeEnvBuilder::new();
    if let Some(bytes) = sql.limits.memory {
        let no_files = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        resources = resources.with_memory_limit(bytes, 1.0).with_disk_manager_builder(no_files);
    }
    let mut state = SessionStateBuilder::new()
        .with_session_id(String::new())
        .with_config(config)
        .with_query_planner(Arc::new(crate::join::Planner))
        .with_runtime_env(resources.build_arc()?)
        .with_optimizer_rules(super::optimizer::rules())
        .with_physical_optimizer_rules(super::unordered::rules())
        // The optimizer writes DISTINCT ON in terms of this one.
        .with_aggregate_functions(vec![first_value_udaf()])
        .build();
    let now = timestamp_us_to_datetime(sql.session.now().as_microsecond());
    state.execution_props_mut().query_execution_start_time = now.map(|now| now.and_utc());
    Ok(state)
}

/// Has joins look at the watch. They can work for hours on rows that have been read already.
fn watched(plan: Arc<dyn ExecutionPlan>, watch: &Watch) -> Outcome<Arc<dyn ExecutionPlan>> {
    let alive = || -> Arc<dyn PhysicalExpr> {
        let watch = watch.clone();
        let check = move |_: &[ColumnarValue]| {
            watch.check().map(|()| ColumnarValue::Scalar(ScalarValue::from(true))).map_err(theirs)
        };
        let check =
            create_udf("alive", vec![], DataType::Boolean, Volatility::Volatile, Arc::new(check));
        let (gives, options) = (ArrowField::new("", DataType::Boolean, false), &LANGUAGE.options);
        Arc::new(ScalarFunctionExpr::new(
            "alive",
            check.into(),
            vec![],
            gives.into(),
            options.clone(),
        ))
    };
    let watch_step =
        |step: Arc<dyn ExecutionPlan>| -> Outcome<Transformed<Arc<dyn ExecutionPlan>>> {
            if let Some(join) = step.downcast_ref::<NestedLoopJoinExec>()
                && let Some(filter) = join.filter()
            {
                let both = BinaryExpr::new(alive(), Operator::And, filter.expression().clone());
                let (columns, schema) = (filter.column_indices().to_vec(), filter.schema().clone());
                let filter = JoinFilter::new(Arc::new(both), columns, schema);
                let join =
                    NestedLoopJoinExecBuilder::from(join).with_filter(Some(filter)).build()?;
                return Ok(Transformed::yes(Arc::new(join)));
            }
            Ok(match step.name().ends_with("JoinExec") {
                true => Transformed::yes(Arc::new(FilterExec::try_new(alive(), step)?)),
                false => Transformed::no(step),
            })
        };
    Ok(plan.transform_up(watch_step)?.data)
}
