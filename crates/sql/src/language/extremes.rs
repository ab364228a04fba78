//! `min` and `max` of floats. In a GROUP BY, DataFusion's own let the row after a NaN win whatever
//! it is, and never give an infinity that is alone in its group.

use std::sync::Arc;

use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// DataFusion's `min` or `max`, in which NaN is the greatest float in every group.
#[derive(Debug, PartialEq, Eq, Hash)]
struct FloatExtreme(Arc<AggregateUDF>);

/// The function to call instead of `min` or `max` on floats.
pub(super) fn of_floats(function: &Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(FloatExtreme(function.clone()).into())
}

impl AggregateUDFImpl for FloatExtreme {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Outcome<Vec<DataType>> {
        self.0.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Outcome<DataType> {
        self.0.return_type(given)
    }

    fn accumulator(&self, given: AccumulatorArgs) -> Outcome<Box<dyn Accumulator>> {
        self.0.accumulator(given)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        given: AccumulatorArgs,
    ) -> Outcome<Box<dyn GroupsAccumulator>> {
        let ty = given.return_type();
        macro_rules! accumulator {
            ($arrow:ty, $float:ty) => {{
                let raise = |best: &mut $float, new: $float| {
                    if new > *best || new.is_nan() {
                        *best = if new.is_nan() { <$float>::NAN } else { new };
                    }
                };
                let lower = |best: &mut $float, new: $float| {
                    if new < *best || best.is_nan() && !new.is_nan() {
                        *best = new;
                    }
                };
                if self.name() == "max" {
                    let groups = PrimitiveGroupsAccumulator::<$arrow, _>::new(ty, raise);
                    Box::new(groups.with_starting_value(<$float>::NEG_INFINITY))
                } else {
                    let groups = PrimitiveGroupsAccumulator::<$arrow, _>::new(ty, lower);
                    Box::new(groups.with_starting_value(<$float>::NAN))
                }
            }};
        }
        Ok(match ty {
            DataType::Float32 => accumulator!(Float32Type, f32),
            _ => accumulator!(Float64Type, f64),
        })
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }
}
