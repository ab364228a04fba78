//! The names of types, and casts that round as PostgreSQL's do.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type, TimeUnit};
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::error::Result as Outcome;
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast, cast, lit};
use datafusion::sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};
use geostrata_model::convert::{convert, convert_or_null};
use geostrata_model::{Error, Type};

use super::decimals::{self, MAX_DIGITS, QUOTIENT_SCALE};
use super::kernel::function;
use super::numbers::exact;
use super::same::Same;
use super::{floats, text};
use crate::error::theirs;

/// Marks `NUMERIC` with no precision, which keeps the places that a number has.
const ANY_SCALE: &str = "geostrata:any_scale";

#[derive(Debug)]
pub(super) struct TypeNames;

/// Times are in microseconds, as stored. Nanoseconds would end in the year 2262.
impl TypePlanner for TypeNames {
    fn plan_type_field(&self, named: &ast::DataType) -> Outcome<Option<FieldRef>> {
        use ast::DataType::*;
        let refuse = |hint: &str| {
            Err(theirs(Error::invalid(format!("there is no cast to {named}")).with_hint(hint)))
        };
        let ty = match named {
            Timestamp(Some(0..6), _) | Time(Some(0..6), _) => {
                return refuse("leave out the precision, and cut a time with date_trunc()");
            }
            Char(_) | Varchar(Some(_)) => return refuse("cast to TEXT, and cut it with left()"),
            Uuid => {
                let field = geostrata_model::Field::new("", Type::Uuid);
                return Ok(Some(Arc::new(crate::fields::to_arrow(&field))));
            }
            Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => Type::Instant,
            Timestamp(..) | Datetime(_) => Type::Timestamp,
            Time(_, TimezoneInfo::None) => Type::Time,
            Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..)) => Type::Float64,
            Numeric(ExactNumberInfo::None) | Decimal(ExactNumberInfo::None) => {
                let field = Field::new("", DataType::Decimal128(MAX_DIGITS, QUOTIENT_SCALE), true);
                let mark = HashMap::from([(ANY_SCALE.to_owned(), "true".to_owned())]);
                return Ok(Some(Arc::new(field.with_metadata(mark))));
            }
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", ty.arrow(), true))))
    }
}

/// Makes a cast round. DataFusion's casts cut off a fraction, and its optimizer drops a cast from a
/// comparison even where it changes the value.
pub(super) fn rewrite(expr: Expr, schema: &DFSchema) -> Outcome<Expr> {
    let (value, mut field, may_fail) = match expr {
        Expr::Cast(Cast { expr, field }) => (*expr, field, true),
        Expr::TryCast(TryCast { expr, field }) => (*expr, field, false),
        other => return Ok(other),
    };
    let is_exact = field.data_type().is_decimal() || field.data_type().is_integer();
    let mut value = exact(&value).filter(|_| is_exact).unwrap_or(value);
    let from = value.get_type(schema)?;
    if field.metadata().contains_key(ANY_SCALE) {
        let ty = decimals::common(std::slice::from_ref(&from));
        field = Arc::new(Field::new("", ty.unwrap_or_else(|| field.data_type().clone()), true));
    }
    let to = field.data_type();
    if crate::fields::noted(&field).is_some_and(|it| it.ty == Type::Uuid) {
        let read = match may_fail {
            true => function("to_uuid", &[DataType::Utf8], DataType::Utf8, |of| Ok(uuids(&of[0])?)),
            false => function("try_to_uuid", &[DataType::Utf8], DataType::Utf8, |of| {
                Ok(convert_or_null(&of[0], Type::Text, Type::Uuid))
            }),
        };
        return Ok(read.call(vec![cast(value, DataType::Utf8)]));
    }
    // Only AT TIME ZONE casts to nanoseconds. It makes a local time of an instant, and the reverse.
    if let DataType::Timestamp(TimeUnit::Nanosecond, zone @ Some(_)) = to {
        let zoned =
            Same::plain(cast(value, DataType::Timestamp(TimeUnit::Microsecond, zone.clone())));
        return Ok(match from {
            DataType::Timestamp(_, Some(_)) => to_local_time(vec![zoned]),
            _ => cast(zoned, Type::Instant.arrow()),
        });
    }
    match from {
        _ if to.is_string() => text::spell(&mut value, schema)?,
        DataType::Float64 if *to == DataType::Float32 && may_fail => return Ok(to_real(value)),
        DataType::Decimal128(..) if to.is_floating() => {
            value = decimals::to_double(value, from.clone())
        }
        DataType::Decimal128(_, scale) if is_exact && scale > decimals::scale(to) => {
            value = round(vec![value, lit(i32::from(decimals::scale(to)))]);
        }
        _ if from.is_floating() && to.is_integer() => value = floats::rounded(value, from.clone()),
        _ if from.is_floating() && to.is_decimal() => {
            value = significant_digits(value, from.clone())
        }
        _ => {}
    }
    let keeps_value = value.as_literal().is_some() || (from.is_numeric() && to.is_numeric());
    let expr = Box::new(value);
    Ok(match may_fail {
        true if keeps_value || from == *to => Expr::Cast(Cast { expr, field }),
        true => Same::plain(Expr::Cast(Cast { expr, field })),
        false => Same::plain(Expr::TryCast(TryCast { expr, field })),
    })
}

/// Texts in the one spelling that a UUID has.
pub(super) fn uuids(texts: &ArrayRef) -> Outcome<ArrayRef> {
    convert(texts, Type::Text, Type::Uuid).map_err(|misfit| theirs(misfit.error))
}

fn to_real(double: Expr) -> Expr {
    let convert = function("to_real", &[DataType::Float64], DataType::Float32, |of| {
        let narrow = |wide: f64| match wide as f32 {
            real if real.is_finite() == wide.is_finite() => Ok(real),
            _ => Err(ArrowError::ArithmeticOverflow(format!("{wide:e} as REAL"))),
        };
        Ok(Arc::new(of[0].as_primitive::<Float64Type>().try_unary::<_, Float32Type, _>(narrow)?))
    });
    convert.call(vec![double])
}

/// The 15 or 6 digits that a float is sure to have, as text. So 1.005 rounds to 1.01.
fn significant_digits(float: Expr, ty: DataType) -> Expr {
    let convert = function("significant_digits", &[ty], DataType::Utf8, |of| {
        let places = if *of[0].data_type() == DataType::Float64 { 14 } else { 5 };
        let wide = arrow::compute::cast(&of[0], &DataType::Float64)?;
        let digits = |float: Option<f64>| {
            Some(format!("{:.places$e}", float?).parse::<f64>().ok()?.to_string())
        };
        Ok(Arc::new(wide.as_primitive::<Float64Type>().iter().map(digits).collect::<StringArray>()))
    });
    convert.call(vec![float])
}
