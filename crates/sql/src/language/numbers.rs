//! Arithmetic, casts and literals that are exact, or fail.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, Date32Type, Float32Type, Float64Type, Int64Type};
use arrow::error::ArrowError;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as Outcome;
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, ScalarUDF, TryCast, Volatility, cast, create_udf, lit,
};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, VisitMut};

use super::same::Same;

/// The function that gives a float for digits. No user can mean another by this name.
const DIGITS: &str = "#digits";

type Kernel = fn(&[ArrayRef]) -> Result<ArrayRef, ArrowError>;

fn function(name: &str, takes: &[DataType], gives: DataType, kernel: Kernel) -> ScalarUDF {
    let run = move |arguments: &[ColumnarValue]| -> Outcome<ColumnarValue> {
        Ok(ColumnarValue::Array(kernel(&ColumnarValue::values_to_arrays(arguments)?)?))
    };
    create_udf(name, takes.to_vec(), gives, Volatility::Immutable, Arc::new(run))
}

/// An operator on 64-bit integers that fails instead of wrapping.
pub(super) fn checked(op: &BinaryOperator) -> Option<&'static ScalarUDF> {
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
        BinaryOperator::Plus => &ALL[0],
        BinaryOperator::Minus => &ALL[1],
        BinaryOperator::Multiply => &ALL[2],
        BinaryOperator::PGBitwiseShiftLeft => &ALL[3],
        BinaryOperator::PGBitwiseShiftRight => &ALL[4],
        _ => return None,
    })
}

/// A date plus or minus a whole number of days, which DataFusion would let wrap round.
pub(super) fn moved_date(op: &BinaryOperator, date: &Expr, days: &Expr) -> Option<Expr> {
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
    let signs = [BinaryOperator::Plus, BinaryOperator::Minus];
    let days = vec![lit(0_i64), cast(days.clone(), DataType::Int64)];
    let days = checked(op).filter(|_| signs.contains(op))?.call(days);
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

static TO_REAL: LazyLock<ScalarUDF> = LazyLock::new(|| {
    function("to_real", &[DataType::Float64], DataType::Float32, |of| {
        let narrow = |wide: f64| match wide as f32 {
            real if real.is_finite() == wide.is_finite() => Ok(real),
            _ => Err(ArrowError::ArithmeticOverflow(format!("{wide:e} as REAL"))),
        };
        Ok(Arc::new(of[0].as_primitive::<Float64Type>().try_unary::<_, Float32Type, _>(narrow)?))
    })
});

pub(super) fn digits() -> ScalarUDF {
    function(DIGITS, &[DataType::Utf8], DataType::Float64, |of| {
        let number = |text: Option<&str>| text?.parse::<f64>().ok();
        Ok(Arc::new(of[0].as_string::<i32>().iter().map(number).collect::<Float64Array>()))
    })
}

/// Keeps the digits of each literal that has more than a float holds, for [`exact`] to find.
pub(crate) fn keep_digits(tree: &mut impl VisitMut) {
    let _ = ast::visit_expressions_mut(tree, |expr| {
        if let ast::Expr::Value(value) = expr
            && let ast::Value::Number(text, _) = &value.value
            && text.len() > 15
            && text.parse::<u64>().is_err()
            && !text.contains(['e', 'E'])
            && text.parse::<f64>().is_ok_and(|float| float.to_string() != *text)
        {
            let text = ast::Expr::value(ast::Value::SingleQuotedString(text.clone()));
            *expr = ast::Expr::Function(ast::Function {
                name: vec![ast::Ident::new(DIGITS)].into(),
                uses_odbc_syntax: false,
                parameters: ast::FunctionArguments::None,
                args: ast::FunctionArguments::List(ast::FunctionArgumentList {
                    duplicate_treatment: None,
                    args: vec![ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(text))],
                    clauses: Vec::new(),
                }),
                filter: None,
                null_treatment: None,
                over: None,
                within_group: Vec::new(),
            });
        }
        ControlFlow::<()>::Continue(())
    });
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

/// Makes negation fail on overflow, and a cast round. DataFusion's casts cut off a fraction, and
/// its optimizer drops one from a comparison even where it changes the value.
pub(super) fn rewrite(expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let better = || match &expr {
        Expr::Negative(inner) => {
            let ty = inner.get_type(schema).ok().filter(DataType::is_signed_integer)?;
            let minus = checked(&BinaryOperator::Minus)?;
            Some(cast(minus.call(vec![lit(0_i64), (**inner).clone()]), ty))
        }
        Expr::Cast(Cast { expr: inner, field }) => {
            let (from, to) = (inner.get_type(schema).ok()?, field.data_type());
            if (&from, to) == (&DataType::Float64, &DataType::Float32) {
                return Some(TO_REAL.call(vec![(**inner).clone()]));
            }
            Some(cast(rounded(inner, to, schema)?, to.clone()))
        }
        Expr::TryCast(TryCast { expr: inner, field }) => {
            let inner = rounded(inner, field.data_type(), schema).unwrap_or((**inner).clone());
            Some(Same::plain(Expr::TryCast(TryCast { expr: inner.into(), field: field.clone() })))
        }
        _ => None,
    };
    match better() {
        Some(better) => Transformed::yes(better),
        None => Transformed::no(expr),
    }
}

/// A number with no more decimals than `to` has, unless it has that already.
fn rounded(number: &Expr, to: &DataType, schema: &DFSchema) -> Option<Expr> {
    let places = match to {
        DataType::Decimal128(_, scale) => *scale,
        _ => to.is_integer().then_some(0)?,
    };
    let exact = exact(number);
    let number = exact.as_ref().unwrap_or(number);
    let is_finer = match number.get_type(schema).ok()? {
        DataType::Decimal128(_, scale) => scale > places,
        other => other.is_floating() && to.is_integer(),
    };
    if is_finer { Some(round(vec![number.clone(), lit(i32::from(places))])) } else { exact }
}
