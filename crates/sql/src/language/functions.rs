//! Calls of the functions that DataFusion and PostgreSQL both have, but with different meanings.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, cast, lit, when};
use geostrata_model::Error;

use super::decimals::{self, MAX_DIGITS, QUOTIENT_SCALE};
use super::same::Named;
use super::types::{Purpose, matched, unify, widened};
use super::{floats, numbers, spans, text};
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
        ("greatest" | "least", all) if types.iter().any(spans::is_span) => {
            all.iter_mut().try_for_each(|value| spans::measure_exactly(value, schema))?;
        }
        ("coalesce" | "greatest" | "least", all) => {
            unify(all.iter_mut().collect(), Purpose::Alternatives, schema)?;
        }
        ("nvl2", [_, rest @ ..]) => {
            unify(rest.iter_mut().collect(), Purpose::Alternatives, schema)?
        }
        ("nullif", [value, other]) if types[0].is_numeric() => matched(vec![value, other], schema)?,
        ("round" | "trunc" | "floor" | "ceil" | "abs", [value, places @ ..]) => {
            // The type of a rounded decimal depends on the places, if they are a 32-bit constant.
            if let [places] = places
                && let Some(count) = places.as_literal()
            {
                *places = lit(count.cast_to(&DataType::Int32)?);
            }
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
            // The ceiling of 9.5 has one more digit.
            if let ("floor" | "ceil", DataType::Decimal128(digits, scale)) =
                (func.name(), value.get_type(schema)?)
            {
                let roomy = DataType::Decimal128((digits + 1).min(MAX_DIGITS), scale);
                *value = cast(std::mem::take(value), roomy);
            }
        }
        ("regexp_replace", [_, pattern, replacement, ..]) => {
            text::respell_regex(pattern);
            text::respell_replacement(replacement);
        }
        ("regexp_like" | "regexp_match" | "regexp_count" | "regexp_instr", [_, pattern, ..]) => {
            text::respell_regex(pattern);
        }
        // DataFusion counts all the hours of a difference, and PostgreSQL those after whole days.
        ("date_part", [part, difference]) if matches!(types[1], DataType::Duration(_)) => {
            let part = text::literal(part).unwrap_or_default().to_lowercase();
            if part == "epoch" {
                return Ok(spans::seconds(std::mem::take(difference), types[1].clone()));
            } else if !matches!(part.as_str(), "day" | "days") {
                let error =
                    Error::invalid("a difference of times has only the parts day and epoch");
                return Err(theirs(
                    error.with_hint("extract(epoch FROM …) / 3600 gives its hours"),
                ));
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
    let has_fixed_places = args.get(1).is_none_or(|places| places.as_literal().is_some());
    let call = func.call(args);
    // The optimizer may yet find the places to be constant, which must not change the type.
    Ok(match call.get_type(schema)? {
        ty if ty.is_decimal() && func.name() == "round" && !has_fixed_places => cast(call, ty),
        _ => call,
    })
}

/// DataFusion would work these out in 32 bits for a 32-bit float, and some for an integer too.
fn is_on_doubles(name: &str) -> bool {
    let plain = name.strip_prefix('a').unwrap_or(name);
    matches!(plain, "sin" | "cos" | "tan" | "sinh" | "cosh" | "tanh" | "tan2")
        || matches!(name, "cot" | "exp" | "cbrt" | "degrees" | "radians" | "log2")
}

fn has_percent(pattern: &Expr) -> bool {
    text::literal(pattern).is_some_and(|text| text.contains('%'))
}

/// One microsecond in a unit whose fraction DataFusion would drop.
fn microseconds_in(part: &Expr) -> Option<ScalarValue> {
    let places = match text::literal(part)?.to_lowercase().trim_end_matches('s') {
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
            } else if matches!(name, "min" | "max") && spans::is_span(&ty) {
                spans::measure_exactly(value, schema)?;
            } else if is_distinct
                || matches!(name, "min" | "max") && super::types::is_calculated(value)
            {
                floats::canonicalize(value, schema)?;
            }
        }
        _ => {}
    }
    Ok(())
}
