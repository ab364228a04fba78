//! Aggregating a table by a text column without decoding that column.
//!
//! DataFusion aggregates in two steps: a partial one on each core, then a final one. Where the store
//! has the grouping column as a dictionary, the partial step is done here, in place of the scan. It
//! looks up the group of each entry of the dictionary, and not of each row.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter;
use arrow::datatypes::{SchemaRef, UInt32Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use geostrata_core::Scan;

use super::source::Source;
use crate::error::{ours, theirs};
use crate::language::with_one_nan;

type Step = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct GroupInScan;

impl PhysicalOptimizerRule for GroupInScan {
    fn optimize(&self, plan: Step, _: &ConfigOptions) -> Outcome<Step> {
        let replace =
            |step: Step| Ok(grouped(&step)?.map_or(Transformed::no(step), Transformed::yes));
        Ok(plan.transform_up(replace)?.data)
    }

    fn name(&self) -> &str {
        "group_in_scan"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A scan that gives the same states as a step, if that is a partial aggregate of the right kind.
fn grouped(step: &Step) -> Outcome<Option<Step>> {
    let Some((source, partial)) = step.downcast_ref().and_then(Partial::of) else {
        return Ok(None);
    };
    if !partial.scan.has_dictionary(partial.place).map_err(theirs)? {
        return Ok(None);
    }
    let read = Arc::new(move |part, _| partial.states(part).map(|batch| vec![batch]).map_err(ours));
    Ok(Some(DataSourceExec::from_data_source(source.grouped(step.schema(), read))))
}

struct Partial {
    scan: Arc<Scan>,
    /// The place of the grouping column in the scan.
    place: usize,
    aggregates: Vec<Arc<AggregateFunctionExpr>>,
    /// The grouping column, then the state of each aggregate.
    schema: SchemaRef,
}

impl Partial {
    fn of(step: &AggregateExec) -> Option<(&Source, Self)> {
        let source: &Source =
            step.input().downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()?;
        let [(group, _)] = step.group_expr().expr() else { return None };
        let place = group.downcast_ref::<Column>()?.index();
        let is_simple = |aggregate: &Arc<AggregateFunctionExpr>| {
            let mut columns =
                aggregate.expressions().into_iter().flat_map(|it| collect_columns(&it));
            aggregate.groups_accumulator_supported()
                && !aggregate.is_distinct()
                && aggregate.order_bys().is_empty()
                && columns.all(|column| column.index() != place)
        };
        let fits = *step.mode() == AggregateMode::Partial
            && step.group_expr().is_single()
            && step.filter_expr().iter().all(Option::is_none)
            && step.aggr_expr().iter().all(is_simple);
        let (scan, aggregates) = (source.scan()?.clone(), step.aggr_expr().to_vec());
        fits.then(|| (source, Self { scan, place, aggregates, schema: step.schema() }))
    }

    /// A row for each group of one part of the scan.
    fn states(&self, part: usize) -> Outcome<RecordBatch> {
        let mut values = new_group_values(self.schema.project(&[0])?.into(), &GroupOrdering::None)?;
        let accumulators = self.aggregates.iter().map(|it| it.create_groups_accumulator());
        let mut accumulators = accumulators.collect::<Outcome<Vec<_>>>()?;
        let arguments = Vec::from_iter(self.aggregates.iter().map(|it| it.expressions()));
        let (mut found, mut groups) = (Vec::new(), Vec::new());
        for columns in self.scan.read_with_dictionary(part, self.place).map_err(theirs)? {
            let columns = Vec::from_iter(columns.map_err(theirs)?.into_iter().map(with_one_nan));
            let dictionary = columns[self.place].as_dictionary::<UInt32Type>();
            let (codes, entries) = (dictionary.keys().values(), dictionary.values());
            // An entry that no row has must not become a group.
            let mut is_used = vec![false; entries.len()];
            codes.iter().for_each(|&code| is_used[code as usize] = true);
            values.intern(&[filter(entries, &BooleanArray::from(is_used.clone()))?], &mut found)?;
            let mut found = found.iter().copied();
            let of_entry = is_used.iter().map(|&is_used| is_used.then(|| found.next()).flatten());
            let of_entry = Vec::from_iter(of_entry.map(Option::unwrap_or_default));
            groups.clear();
            groups.extend(codes.iter().map(|&code| of_entry[code as usize]));
            let batch = RecordBatch::try_from_iter(columns.iter().map(|it| ("", it.clone())))?;
            for (accumulator, arguments) in accumulators.iter_mut().zip(&arguments) {
                let cells =
                    arguments.iter().map(|it| it.evaluate(&batch)?.into_array(groups.len()));
                let cells = cells.collect::<Outcome<Vec<_>>>()?;
                accumulator.update_batch(&cells, &groups, None, values.len())?;
            }
        }
        if values.is_empty() {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let mut columns = values.emit(EmitTo::All)?;
        for accumulator in &mut accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
