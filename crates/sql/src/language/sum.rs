//! A `sum` that fails where its result does not fit. DataFusion's own wraps around.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result as Outcome;
use datafusion::functions_aggregate::sum::Sum as Wrapping;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use geostrata_model::Error;

use crate::error::theirs;

/// Adds in a type so wide that no number of rows can fill it, and narrows the total.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Sum(Wrapping);

fn wide(result: &DataType) -> DataType {
    match *result {
        DataType::Int64 | DataType::UInt64 => DataType::Decimal128(38, 0),
        DataType::Decimal128(38, scale) => DataType::Decimal256(76, scale),
        _ => result.clone(),
    }
}

fn wide_field(result: &FieldRef) -> FieldRef {
    Arc::new(Field::new(result.name(), wide(result.data_type()), true))
}

fn widened(given: AccumulatorArgs<'_>) -> AccumulatorArgs<'_> {
    AccumulatorArgs { return_field: wide_field(&given.return_field), ..given }
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, given: &[DataType]) -> Outcome<DataType> {
        self.0.return_type(given)
    }

    fn state_fields(&self, given: StateFieldsArgs) -> Outcome<Vec<FieldRef>> {
        let return_field = wide_field(&given.return_field);
        self.0.state_fields(StateFieldsArgs { return_field, ..given })
    }

    fn accumulator(&self, given: AccumulatorArgs) -> Outcome<Box<dyn Accumulator>> {
        let result = given.return_type().clone();
        Ok(Box::new(Total { result, inner: self.0.accumulator(widened(given))? }))
    }

    fn create_sliding_accumulator(&self, given: AccumulatorArgs) -> Outcome<Box<dyn Accumulator>> {
        if given.is_distinct {
            return Err(theirs(Error::invalid("sum takes no DISTINCT in a window that slides")));
        }
        let result = given.return_type().clone();
        Ok(Box::new(Total { result, inner: self.0.create_sliding_accumulator(widened(given))? }))
    }

    fn groups_accumulator_supported(&self, given: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(given)
    }

    fn create_groups_accumulator(
        &self,
        given: AccumulatorArgs,
    ) -> Outcome<Box<dyn GroupsAccumulator>> {
        let result = given.return_type().clone();
        Ok(Box::new(Total { result, inner: self.0.create_groups_accumulator(widened(given))? }))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }
}

#[derive(Debug)]
struct Total<A> {
    result: DataType,
    inner: A,
}

impl<A> Total<A> {
    fn terms(&self, given: &[ArrayRef]) -> Outcome<[ArrayRef; 1]> {
        let (terms, wide) = (&given[0], wide(&self.result));
        Ok([match terms.as_primitive_opt::<Int64Type>() {
            Some(all) => Arc::new(all.unary::<_, Decimal128Type>(i128::from).with_data_type(wide)),
            None if wide == self.result => terms.clone(),
            None => arrow::compute::cast(terms, &wide)?,
        }])
    }

    fn narrowed(&self, totals: &dyn Array) -> Outcome<ArrayRef> {
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(totals, &self.result, &strictly).map_err(|_| {
            let hint = "cast what is summed to DOUBLE, or an integer to DECIMAL(38, 0)";
            theirs(Error::invalid("a sum overflows its type").with_hint(hint))
        })
    }
}

impl Accumulator for Total<Box<dyn Accumulator>> {
    fn update_batch(&mut self, given: &[ArrayRef]) -> Outcome<()> {
        let terms = self.terms(given)?;
        self.inner.update_batch(&terms)
    }

    fn retract_batch(&mut self, given: &[ArrayRef]) -> Outcome<()> {
        let terms = self.terms(given)?;
        self.inner.retract_batch(&terms)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Outcome<()> {
        self.inner.merge_batch(states)
    }

    fn state(&mut self) -> Outcome<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn evaluate(&mut self) -> Outcome<ScalarValue> {
        let total = self.inner.evaluate()?;
        if total.data_type() == self.result {
            return Ok(total);
        }
        ScalarValue::try_from_array(&self.narrowed(&total.to_array()?)?, 0)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}

impl GroupsAccumulator for Total<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        given: &[ArrayRef],
        groups: &[usize],
        only: Option<&BooleanArray>,
        count: usize,
    ) -> Outcome<()> {
        let terms = self.terms(given)?;
        self.inner.update_batch(&terms, groups, only, count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Outcome<()> {
        self.inner.merge_batch(states, groups, count)
    }

    fn convert_to_state(
        &self,
        given: &[ArrayRef],
        only: Option<&BooleanArray>,
    ) -> Outcome<Vec<ArrayRef>> {
        self.inner.convert_to_state(&self.terms(given)?, only)
    }

    fn state(&mut self, which: EmitTo) -> Outcome<Vec<ArrayRef>> {
        self.inner.state(which)
    }

    fn evaluate(&mut self, which: EmitTo) -> Outcome<ArrayRef> {
        let totals = self.inner.evaluate(which)?;
        self.narrowed(&totals)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}
