//! Intervals and differences of times, by their length.
//!
//! Arrow compares two intervals part by part, so that one day is more than any number of hours.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{cast, try_binary};
use arrow::datatypes::{
    DataType, DurationMicrosecondType, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit, TimeUnit,
};
use arrow::error::ArrowError;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::kernel::function;

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const LENGTH: DataType = DataType::Duration(TimeUnit::Microsecond);
const DAY_MICROSECONDS: i64 = 86_400_000_000;
/// The days of a month, where PostgreSQL has no date to count from.
const MONTH_DAYS: i64 = 30;

pub(super) fn is_span(ty: &DataType) -> bool {
    matches!(ty, DataType::Interval(_) | DataType::Duration(_))
}

fn too_long() -> ArrowError {
    ArrowError::ArithmeticOverflow("an interval that long".to_owned())
}

fn lengths(intervals: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let length = |span: IntervalMonthDayNano| {
        let days = i64::from(span.months) * MONTH_DAYS + i64::from(span.days);
        let whole = days.checked_mul(DAY_MICROSECONDS);
        whole.and_then(|whole| whole.checked_add(span.nanoseconds / 1000)).ok_or_else(too_long)
    };
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
    Ok(Arc::new(intervals.try_unary::<_, DurationMicrosecondType, _>(length)?))
}

/// Replaces an interval by its length, to be compared or sorted.
pub(crate) fn measure(value: &mut Expr, schema: &DFSchema) -> Outcome<()> {
    if let DataType::Interval(_) = value.get_type(schema)? {
        let measured = function("span_length", &[INTERVAL], LENGTH, |of| lengths(&of[0]));
        *value = measured.call(vec![std::mem::take(value)]);
    }
    Ok(())
}

/// Like [`measure`], where the length also becomes the result. A month would not stay a month.
pub(super) fn measure_exactly(value: &mut Expr, schema: &DFSchema) -> Outcome<()> {
    if let DataType::Interval(_) = value.get_type(schema)? {
        let measured = function("exact_span_length", &[INTERVAL], LENGTH, |of| {
            let mut spans = of[0].as_primitive::<IntervalMonthDayNanoType>().iter().flatten();
            if spans.any(|span| span.months != 0) {
                let text = "an interval of months has no fixed length; write it in days";
                return Err(ArrowError::ComputeError(text.to_owned()));
            }
            lengths(&of[0])
        });
        *value = measured.call(vec![std::mem::take(value)]);
    }
    Ok(())
}

/// Prepares values of which one is a span to be compared. Text among them spells an interval.
pub(super) fn compared(values: &mut [&mut Expr], schema: &DFSchema) -> Outcome<()> {
    for value in values {
        if value.get_type(schema)? == DataType::Utf8 {
            **value = std::mem::take(&mut **value).cast_to(&INTERVAL, schema)?;
        }
        measure(value, schema)?;
    }
    Ok(())
}

/// The seconds in a difference of times, with their fraction.
pub(super) fn seconds(difference: Expr, ty: DataType) -> Expr {
    let convert = function("span_seconds", &[ty], DataType::Float64, |of| {
        let lengths = cast(&of[0], &LENGTH)?;
        let lengths = lengths.as_primitive::<DurationMicrosecondType>();
        Ok(Arc::new(lengths.unary::<_, Float64Type>(|length| length as f64 / 1e6)))
    });
    convert.call(vec![difference])
}

/// What is left over of a month goes to the days, and of a day to the time.
fn scaled(span: IntervalMonthDayNano, by: f64) -> Result<IntervalMonthDayNano, ArrowError> {
    let months = f64::from(span.months) * by;
    let days = f64::from(span.days) * by + (months.fract() * MONTH_DAYS as f64 * 1e6).round() / 1e6;
    let time = (span.nanoseconds / 1000) as f64 * by + days.fract() * DAY_MICROSECONDS as f64;
    let fits = months.abs().max(days.abs()) <= f64::from(i32::MAX) && time.is_finite();
    let nanoseconds = (time.round() as i64).checked_mul(1000).filter(|_| fits);
    Ok(IntervalMonthDayNano::new(months as i32, days as i32, nanoseconds.ok_or_else(too_long)?))
}

/// Plans an interval times a number, and a span beside quoted text. DataFusion has no type for them.
#[derive(Debug)]
pub(super) struct Spans;

impl ExprPlanner for Spans {
    fn plan_binary_op(
        &self,
        mut both: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Outcome<PlannerResult<RawBinaryExpr>> {
        if both.op != BinaryOperator::StringConcat
            && matches!(both.right.as_literal(), Some(ScalarValue::Utf8(_)))
            && both.left.get_type(schema).is_ok_and(|ty| is_span(&ty))
        {
            both.right = both.right.cast_to(&INTERVAL, schema)?;
        }
        let is_interval = |side: &Expr| side.get_type(schema).is_ok_and(|ty| ty == INTERVAL);
        let (span, by) = match both.op {
            BinaryOperator::Multiply if is_interval(&both.left) => (both.left, both.right),
            BinaryOperator::Multiply if is_interval(&both.right) => (both.right, both.left),
            _ => return Ok(PlannerResult::Original(both)),
        };
        let scale = function("scaled_interval", &[INTERVAL, DataType::Float64], INTERVAL, |of| {
            let spans = of[0].as_primitive::<IntervalMonthDayNanoType>();
            let by = of[1].as_primitive::<Float64Type>();
            Ok(Arc::new(try_binary::<_, _, _, IntervalMonthDayNanoType>(spans, by, scaled)?))
        });
        Ok(PlannerResult::Planned(scale.call(vec![span, by.cast_to(&DataType::Float64, schema)?])))
    }
}
