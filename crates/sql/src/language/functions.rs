//! Calls of the functions that DataFusion and PostgreSQL both have, but with different meanings.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, cast, lit, when};
use geostrata_model::Error;

use super::decimals::{self, MAX_DIGITS, QUOTIENT_SCALE};
use super::same::Named;
use super::types::{Purpose, compared, unify, widened};
use super::{floats, numbers, text};
use crate::error::theirs;

/// How many places DataFusion's average has beyond those of what is averaged.
const AVERAGE_PLACES: i8 = 4;

pub(super) fn scalar(call: ScalarFunction, schema: &DFSchema) -> Outcome<Expr> {
    let ScalarFunction { func, mut args } = call;
    let types = args.iter().map(|it| it.get_type(schema)).collect::<Outcome<Vec<_>>>()?;
    let as_doubles = |args: Vec<Expr>| -> Outcome<Vec<Expr>> {
        args.into_iter().map(|it| widened(it, &DataType::Float64, schema)).collect()
    };
    if let Some(checked) = floats::checked(func.name(), args.len()) {
        return Ok(checked.call(as_doubles(args)?));
    }
    match (func.name(), &mut args[..]) {
        (Named::NAME, [value, _]) => return Ok(std::mem::take(value)),
        ("coalesce" | "greatest" | "least", all) => {
            unify(all.iter_mut().collect(), Purpose::Alternatives, schema)?;
        }
        ("nvl2", [_, rest @ ..]) => unify(rest.iter_mut().collect(), Purpose::Alternatives, schema)?,
        ("nullif", [value, other]) if types[0].is_numeric() => {
            compared(vec![value, other], schema)?;
            floats::canonicalize(value, schema)?;
            floats::canonicalize(other, schema)?;
        }
        ("round" | "trunc" | "floor" | "ceil" | "abs", [value, places @ ..]) => {
            if let Some(fraction) = numbers::fraction(value) {
                *value = fraction;
            } else if types[0].is_integer() && func.name() != "abs" && !places.is_empty() {
                *value = cast(std::mem::take(value), DataType::Decimal128(20, 0));
            } else if !types[0].is_decimal() && func.name() != "abs" && places.is_empty() {
                *value = widened(std::mem::take(value), &DataType::Float64, schema)?;
                if func.name() == "round" {
                    return Ok(floats::rounded(std::mem::take(value), DataType::Float64));
                }
            }
        }
        ("concat" | "concat_ws", all) => {
            for (value, ty) in all.iter_mut().zip(&types) {
                text::spell(value, schema)?;
                if *ty == DataType::Boolean {
                    *value = when(value.clone(), lit("t")).when(!value.clone(), lit("f")).end()?;
                }
            }
        }
        ("date_part", [part, time]) => {
            if let Some(unit) = microseconds_in(part) {
                let whole = func.call(vec![lit("microsecond"), std::mem::take(time)]);
                return decimals::arithmetic(whole, Operator::Multiply, lit(unit), schema);
            }
        }
        ("to_char" | "to_date" | "to_timestamp", [_, pattern, ..]) if !has_percent(pattern) => {
            let name = func.name();
            let error = Error::invalid(format!("{name}() does not take PostgreSQL's patterns"));
            return Err(theirs(error.with_hint("write the pattern as for strftime: '%Y-%m-%d'")));
        }
        (name, all) if name.starts_with("st_") || is_on_doubles(name) => {
            for (value, ty) in all.iter_mut().zip(&types) {
                if ty.is_decimal() || (ty.is_numeric() && is_on_doubles(name)) {
                    *value = widened(std::mem::take(value), &DataType::Float64, schema)?;
                }
            }
        }
        _ => {}
    }
    Ok(func.call(args))
}

/// DataFusion would work these out in 32 bits for a 32-bit float, and some for an integer too.
fn is_on_doubles(name: &str) -> bool {
    let plain = name.strip_prefix('a').unwrap_or(name);
    matches!(plain, "sin" | "cos" | "tan" | "sinh" | "cosh" | "tanh" | "tan2")
        || matches!(name, "cot" | "exp" | "cbrt" | "degrees" | "radians" | "log2")
}

fn literal_text(value: &Expr) -> Option<&str> {
    value.as_literal()?.try_as_str()?
}

fn has_percent(pattern: &Expr) -> bool {
    literal_text(pattern).is_some_and(|text| text.contains('%'))
}

/// One microsecond in a unit whose fraction DataFusion would drop.
fn microseconds_in(part: &Expr) -> Option<ScalarValue> {
    let places = match literal_text(part)?.to_lowercase().trim_end_matches('s') {
        "second" => 6,
        "millisecond" => 3,
        _ => return None,
    };
    Some(ScalarValue::Decimal128(Some(1), places, places as i8))
}

pub(super) fn is_date_part(value: &Expr) -> bool {
    matches!(value, Expr::ScalarFunction(call) if call.name() == "date_part")
}

/// Prepares the arguments of an aggregate or a window function.
pub(super) fn aggregate(
    name: &str,
    args: &mut [Expr],
    is_distinct: bool,
    schema: &DFSchema,
) -> Outcome<()> {
    match (name, args) {
        // DataFusion would cast the default to the type of the value.
        ("lag" | "lead", [value, _, default]) => {
            unify(vec![value, default], Purpose::Alternatives, schema)?;
        }
        (_, [value, ..]) => {
            let ty = value.get_type(schema)?;
            if name == "avg" && (ty.is_integer() || matches!(ty, DataType::Decimal128(..))) {
                let scale = decimals::scale(&ty).max(QUOTIENT_SCALE - AVERAGE_PLACES);
                *value = cast(std::mem::take(value), DataType::Decimal128(MAX_DIGITS, scale));
            } else if is_distinct {
                floats::canonicalize(value, schema)?;
            }
        }
        _ => {}
    }
    Ok(())
}
