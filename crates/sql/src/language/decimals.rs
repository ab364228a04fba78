//! Arithmetic on decimals, which have at most 38 digits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, i256};
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr};

use super::kernel::function;

pub(super) const MAX_DIGITS: u8 = 38;
/// The places of a quotient or an average. PostgreSQL gives at least 16 significant digits.
pub(super) const QUOTIENT_SCALE: i8 = 16;

/// The digits before and after the point that the values of an integer or decimal type can have.
fn digits(ty: &DataType) -> Option<(i8, i8)> {
    match *ty {
        DataType::Decimal128(precision, scale) => Some((precision as i8 - scale, scale)),
        DataType::Int64 | DataType::UInt64 => Some((19, 0)),
        _ => (ty.is_integer() || ty.is_null()).then_some((10, 0)),
    }
}

/// The decimal type with the most places of any of these, and room for the largest.
pub(super) fn common(types: &[DataType]) -> Option<DataType> {
    let all = types.iter().map(digits).collect::<Option<Vec<_>>>()?;
    let whole = all.iter().map(|(whole, _)| *whole).max()?;
    let scale = all.iter().map(|(_, scale)| *scale).max()?;
    Some(DataType::Decimal128(((whole + scale) as u8).min(MAX_DIGITS), scale))
}

pub(super) fn scale(ty: &DataType) -> i8 {
    digits(ty).map_or(0, |(_, scale)| scale)
}

/// The float that is nearest to a decimal. Arrow's cast can be one bit off.
pub(super) fn to_double(decimal: Expr, ty: DataType) -> Expr {
    let convert = function("to_double", &[ty], DataType::Float64, |of| {
        let scale = i32::from(scale(of[0].data_type()));
        let nearest =
            |units: i128| match units.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) {
                true => units as f64 / 10_i128.pow(scale as u32) as f64,
                false => format!("{units}e{}", -scale).parse().expect("digits are a float"),
            };
        Ok(Arc::new(of[0].as_primitive::<Decimal128Type>().unary::<_, Float64Type>(nearest)))
    });
    convert.call(vec![decimal])
}

/// Sums, differences and products are exact. A quotient is rounded, and so is a product of two.
pub(super) fn arithmetic(
    left: Expr,
    op: Operator,
    right: Expr,
    schema: &DFSchema,
) -> Outcome<Expr> {
    let as_decimal = |side: Expr| -> Outcome<(Expr, DataType)> {
        let ty = side.get_type(schema)?;
        let ty = common(std::slice::from_ref(&ty)).unwrap_or(ty);
        Ok((side.cast_to(&ty, schema)?, ty))
    };
    let (left, left_type) = as_decimal(left)?;
    let (right, right_type) = as_decimal(right)?;
    let is_long = scale(&left_type).min(scale(&right_type)) >= QUOTIENT_SCALE;
    let gives = DataType::Decimal128(MAX_DIGITS, rounded_scale(&left_type, &right_type));
    let takes = [left_type, right_type];
    Ok(match op {
        Operator::Divide => function("divide", &takes, gives, divide).call(vec![left, right]),
        Operator::Multiply if is_long => {
            function("multiply", &takes, gives, multiply).call(vec![left, right])
        }
        _ => binary_expr(left, op, right),
    })
}

fn rounded_scale(left: &DataType, right: &DataType) -> i8 {
    QUOTIENT_SCALE.max(scale(left)).max(scale(right))
}

fn divide(of: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    rounded(of, |a, b, [of_a, of_b, of_result]| {
        Some((a.checked_mul(ten_to(of_result + of_b - of_a)?)?, b))
    })
}

fn multiply(of: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    rounded(of, |a, b, [of_a, of_b, of_result]| {
        Some((a.checked_mul(b)?, ten_to(of_a + of_b - of_result)?))
    })
}

fn ten_to(power: i8) -> Option<i256> {
    i256::from_i128(10).checked_pow(power.try_into().ok()?)
}

/// Gives a result's units as a numerator and a denominator, from the units of the two operands
/// and the scales of those and of the result.
type Fraction = fn(i256, i256, [i8; 3]) -> Option<(i256, i256)>;

/// Rounds halves away from zero.
fn rounded(of: &[ArrayRef], fraction: Fraction) -> Result<ArrayRef, ArrowError> {
    let (left, right) = (of[0].data_type(), of[1].data_type());
    let scales = [scale(left), scale(right), rounded_scale(left, right)];
    let overflow = || ArrowError::ArithmeticOverflow("a decimal of over 38 digits".to_owned());
    let each = |a: i128, b: i128| {
        let (above, below) =
            fraction(i256::from_i128(a), i256::from_i128(b), scales).ok_or_else(overflow)?;
        let whole = above.checked_div(below).ok_or(ArrowError::DivideByZero)?;
        let rest = (above - whole * below).wrapping_abs();
        let is_half = rest >= below.wrapping_abs() - rest;
        let units = if is_half { whole + above.signum() * below.signum() } else { whole };
        units.to_i128().filter(|it| it.unsigned_abs() < 10_u128.pow(38)).ok_or_else(overflow)
    };
    let [a, b] = [&of[0], &of[1]].map(|side| side.as_primitive::<Decimal128Type>());
    let all: Decimal128Array = try_binary(a, b, each)?;
    Ok(Arc::new(all.with_precision_and_scale(MAX_DIGITS, scales[2])?))
}
