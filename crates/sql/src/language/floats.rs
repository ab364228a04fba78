//! Floats as PostgreSQL has them: one zero, one NaN, and errors outside a function's domain.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::compute::{cast, try_binary};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF};

use super::kernel::{Kernel, function};

/// Maps floats of either width, and keeps the width.
fn map(
    floats: &ArrayRef,
    each: impl Fn(f64) -> Result<f64, ArrowError>,
) -> Result<ArrayRef, ArrowError> {
    let wide = cast(floats, &DataType::Float64)?;
    let mapped: Float64Array = wide.as_primitive::<Float64Type>().try_unary(each)?;
    cast(&mapped, floats.data_type())
}

fn of_same_type(name: &str, value: Expr, ty: DataType, kernel: Kernel) -> Expr {
    function(name, std::slice::from_ref(&ty), ty.clone(), kernel).call(vec![value])
}

/// Values that are equal in SQL, with equal bits. DataFusion's sets and sorts go by the bits.
pub(crate) fn canonical(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if !values.data_type().is_floating() {
        return Ok(values.clone());
    }
    map(values, |float| Ok(if float.is_nan() { f64::NAN } else { float + 0.0 }))
}

/// Stored cells, in which no NaN has a sign. Arrow would sort such a one before all numbers.
pub(crate) fn with_one_nan(cells: ArrayRef) -> ArrayRef {
    let has_nan = match cells.data_type() {
        DataType::Float64 => cells
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .fold(false, |any, it| any | it.is_nan()),
        DataType::Float32 => cells
            .as_primitive::<Float32Type>()
            .values()
            .iter()
            .fold(false, |any, it| any | it.is_nan()),
        _ => false,
    };
    let one_nan = || map(&cells, |float| Ok(if float.is_nan() { f64::NAN } else { float })).ok();
    has_nan.then(one_nan).flatten().unwrap_or(cells)
}

/// Has a float made [`canonical`]. What a spatial function measures is so already.
pub(crate) fn canonicalize(value: &mut Expr, schema: &DFSchema) -> Outcome<()> {
    let ty = value.get_type(schema)?;
    let is_spatial = matches!(value, Expr::ScalarFunction(call) if call.name().starts_with("st_"));
    if ty.is_floating() && !is_spatial {
        *value = of_same_type("canonical", std::mem::take(value), ty, |of| canonical(&of[0]));
    }
    Ok(())
}

/// Fails on zero.
pub(super) fn divisor(value: Expr, ty: DataType) -> Expr {
    of_same_type("divisor", value, ty, |of| {
        map(&of[0], |float| if float == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(float) })
    })
}

/// Rounds to a whole number, and halves to the even one.
pub(super) fn rounded(value: Expr, ty: DataType) -> Expr {
    of_same_type("round_even", value, ty, |of| map(&of[0], |float| Ok(float.round_ties_even())))
}

fn require(holds: bool, otherwise: &str) -> Result<(), ArrowError> {
    holds.then_some(()).ok_or_else(|| ArrowError::ComputeError(otherwise.to_owned()))
}

fn logarithm(of: f64, take: fn(f64) -> f64) -> Result<f64, ArrowError> {
    require(of > 0.0 || of.is_nan(), "only a number above zero has a logarithm").map(|()| take(of))
}

fn pairs(
    of: &[ArrayRef],
    each: fn(f64, f64) -> Result<f64, ArrowError>,
) -> Result<ArrayRef, ArrowError> {
    let [a, b] = [&of[0], &of[1]].map(|side| side.as_primitive::<Float64Type>());
    Ok(Arc::new(try_binary::<_, _, _, Float64Type>(a, b, each)?))
}

/// Our form of a function on 64-bit floats. DataFusion's give NaN where there is no answer, and
/// its optimizer takes `power(x, 0)` for 1 and `log(x, 1)` for 0 even if `x` is null.
pub(super) fn checked(name: &str, arguments: usize) -> Option<ScalarUDF> {
    let kernel: Kernel = match (name, arguments) {
        ("ln", 1) => |of| map(&of[0], |x| logarithm(x, f64::ln)),
        ("log" | "log10", 1) => |of| map(&of[0], |x| logarithm(x, f64::log10)),
        ("log", 2) => |of| {
            pairs(of, |base, x| {
                require(base != 1.0, "a logarithm cannot have the base 1")?;
                Ok(logarithm(x, f64::log10)? / logarithm(base, f64::log10)?)
            })
        },
        ("sqrt", 1) => |of| {
            let no_root = "a negative number has no square root";
            map(&of[0], |x| require(x >= 0.0 || x.is_nan(), no_root).map(|()| x.sqrt()))
        },
        ("power", 2) => |of| {
            pairs(of, |base, exponent| {
                let power = base.powf(exponent);
                let is_real = !power.is_nan() || base.is_nan() || exponent.is_nan();
                require(is_real, "a negative number has no power with a fraction")?;
                require(!(base == 0.0 && exponent < 0.0), "zero has no negative power")?;
                Ok(power)
            })
        },
        _ => return None,
    };
    Some(function(name, &vec![DataType::Float64; arguments], DataType::Float64, kernel))
}
