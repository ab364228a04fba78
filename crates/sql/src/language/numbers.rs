//! Arithmetic on integers, and literals, that are exact, or fail.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, Date32Type, Int64Type};
use arrow::error::ArrowError;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, ScalarUDF, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::kernel::{Kernel, function};

/// The function that gives a float for digits. No user can mean another by this name.
pub(super) const DIGITS: &str = "#digits";

/// An operator on 64-bit integers that fails instead of wrapping.
pub(super) fn checked(op: Operator) -> Option<&'static ScalarUDF> {
    static ALL: LazyLock<[ScalarUDF; 5]> = LazyLock::new(|| {
        let whole = |name, kernel: Kernel| {
            function(name, &[DataType::Int64, DataType::Int64], DataType::Int64, kernel)
        };
        [
            whole("add", |of| numeric::add(&of[0], &of[1])),
            whole("subtract", |of| numeric::sub(&of[0], &of[1])),
            whole("multiply", |of| numeric::mul(&of[0], &of[1])),
            whole("shift_left", |of| {
                shift(of, "<<", |n, by| n.checked_shl(by).filter(|moved| moved >> by == n))
            }),
            whole("shift_right", |of| shift(of, ">>", |n, by| Some(n >> by.min(63)))),
        ]
    });
    Some(match op {
        Operator::Plus => &ALL[0],
        Operator::Minus => &ALL[1],
        Operator::Multiply => &ALL[2],
        Operator::BitwiseShiftLeft => &ALL[3],
        Operator::BitwiseShiftRight => &ALL[4],
        _ => return None,
    })
}

/// A date plus or minus a whole number of days, which DataFusion would let wrap round.
pub(super) fn moved_date(op: Operator, date: &Expr, days: &Expr) -> Option<Expr> {
    static ADD_DAYS: LazyLock<ScalarUDF> = LazyLock::new(|| {
        function("add_days", &[DataType::Date32, DataType::Int64], DataType::Date32, |of| {
            let add = |date: i32, days: i64| {
                let overflow =
                    |_| ArrowError::ArithmeticOverflow(format!("a date plus {days} days"));
                i32::try_from(days.saturating_add(date.into())).map_err(overflow)
            };
            let (dates, days) =
                (of[0].as_primitive::<Date32Type>(), of[1].as_primitive::<Int64Type>());
            Ok(Arc::new(try_binary::<_, _, _, Date32Type>(dates, days, add)?))
        })
    });
    let signs = [Operator::Plus, Operator::Minus];
    let days = vec![lit(0_i64), cast(days.clone(), DataType::Int64)];
    let days = checked(op).filter(|_| signs.contains(&op))?.call(days);
    Some(ADD_DAYS.call(vec![date.clone(), days]))
}

fn shift(
    of: &[ArrayRef],
    sign: &str,
    moved: fn(i64, u32) -> Option<i64>,
) -> Result<ArrayRef, ArrowError> {
    let (numbers, places) = (of[0].as_primitive::<Int64Type>(), of[1].as_primitive::<Int64Type>());
    let all: Int64Array = try_binary(numbers, places, |n: i64, by: i64| {
        let result = u32::try_from(by).ok().and_then(|by| moved(n, by));
        result.ok_or_else(|| ArrowError::ArithmeticOverflow(format!("{n} {sign} {by}")))
    })?;
    Ok(Arc::new(all))
}

pub(super) fn digits() -> ScalarUDF {
    function(DIGITS, &[DataType::Utf8], DataType::Float64, |of| {
        let number = |text: Option<&str>| text?.parse::<f64>().ok();
        Ok(Arc::new(of[0].as_string::<i32>().iter().map(number).collect::<Float64Array>()))
    })
}

/// Whether a literal has more digits than a float holds. [`DIGITS`] keeps them for [`exact`].
pub(super) fn loses_digits(text: &str) -> bool {
    text.len() > 15
        && text.parse::<u64>().is_err()
        && !text.contains(['e', 'E'])
        && text.parse::<f64>().is_ok_and(|float| float.to_string() != text)
}

fn written(literal: &Expr) -> Option<String> {
    match literal {
        Expr::Literal(ScalarValue::Float64(Some(number)), _) => Some(number.to_string()),
        Expr::Literal(ScalarValue::Utf8(Some(text)), _) => {
            text.parse::<f64>().is_ok().then(|| text.clone())
        }
        Expr::ScalarFunction(call) if call.name() == DIGITS => {
            Some(call.args.first()?.as_literal()?.try_as_str()??.to_owned())
        }
        Expr::Negative(inner) => Some(format!("-{}", written(inner)?)),
        _ => None,
    }
}

/// A literal such as `0.1` or `'0.1'` as the decimal that it spells.
pub(super) fn exact(literal: &Expr) -> Option<Expr> {
    let text = written(literal)?;
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let digits = whole.trim_start_matches(['-', '0']).len() + fraction.len();
    let digits = u8::try_from(digits.max(1)).ok().filter(|digits| *digits <= 38)?;
    let scaled = format!("{whole}{fraction}").parse().ok()?;
    Some(lit(ScalarValue::Decimal128(Some(scaled), digits, fraction.len() as i8)))
}

/// Reads `'2.5'` beside a decimal as a number, since the planner would refuse arithmetic on text.
#[derive(Debug)]
pub(super) struct QuotedNumbers;

impl ExprPlanner for QuotedNumbers {
    fn plan_binary_op(
        &self,
        mut both: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Outcome<PlannerResult<RawBinaryExpr>> {
        let read = |text: &Expr, other: &Expr| {
            text.as_literal()?.try_as_str()?;
            exact(text).filter(|_| other.get_type(schema).is_ok_and(|ty| ty.is_decimal()))
        };
        if both.op != BinaryOperator::StringConcat {
            both.left = read(&both.left, &both.right).unwrap_or(both.left);
            both.right = read(&both.right, &both.left).unwrap_or(both.right);
        }
        Ok(PlannerResult::Original(both))
    }
}

/// The most digits that leave a decimal room to be multiplied by any integer.
const FRACTION_DIGITS: u8 = 19;

/// Like [`exact`], for a number without quotes that is not very large or very small.
pub(crate) fn fraction(literal: &Expr) -> Option<Expr> {
    let is_text = matches!(literal.as_literal(), Some(ScalarValue::Utf8(_)));
    exact(literal).filter(|exact| {
        let digits = exact.as_literal();
        !is_text && matches!(digits, Some(ScalarValue::Decimal128(_, ..=FRACTION_DIGITS, _)))
    })
}
