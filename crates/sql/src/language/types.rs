//! The type of each step of an expression, by PostgreSQL's rules.
//!
//! DataFusion gives a CASE the type of its first branch while it plans, and prefers a decimal to a
//! float. [`typed`] works from the inside out, so each step sees the true types of its operands.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRewriter;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::WindowFrameBound::{self, Following, Preceding};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use geostrata_model::Type;

use super::numbers::{self, exact};
use super::{AGGREGATES, casts, choice, decimals, extremes, floats, functions, spans, text};

/// Why values need one type. It matters for a 32-bit float beside an integer or a decimal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// They are compared or calculated with, which is done in 64 bits.
    Operands,
    /// They are alternatives, as in CASE or UNION, and the result has 32 bits.
    Alternatives,
}

/// Gives one step of an expression its meaning. Its operands have had theirs.
pub(crate) fn typed(expr: Expr, schema: &DFSchema) -> Outcome<Expr> {
    let mut expr = choice::keep_geometry(expr, schema)?.data;
    match &mut expr {
        Expr::BinaryExpr(both) if both.op == Operator::StringConcat => {
            text::spell(&mut both.left, schema)?;
            text::spell(&mut both.right, schema)?;
        }
        Expr::BinaryExpr(both) if text::is_regex_match(both.op) => {
            text::respell_regex(&mut both.right)
        }
        Expr::BinaryExpr(both) if both.op.negate().is_some() => {
            compared(vec![&mut both.left, &mut both.right], schema)?;
        }
        Expr::BinaryExpr(both) => return arithmetic(both.clone(), schema),
        Expr::Between(range) => {
            compared(vec![&mut range.expr, &mut range.low, &mut range.high], schema)?;
        }
        Expr::InList(among) => {
            let all = std::iter::once(&mut *among.expr).chain(&mut among.list);
            matched(all.collect(), schema)?;
        }
        Expr::Case(case) => {
            if let Some(subject) = &mut case.expr {
                let options = case.when_then_expr.iter_mut().map(|(when, _)| &mut **when);
                matched(std::iter::once(&mut **subject).chain(options).collect(), schema)?;
            }
            unify(choice::choices(&mut expr), Purpose::Alternatives, schema)?;
            return Ok(TypeCoercionRewriter::new(schema).f_up(expr)?.data);
        }
        Expr::Negative(inner) if inner.get_type(schema)?.is_integer() => {
            let ty = signed(inner.get_type(schema)?);
            let minus = numbers::checked(Operator::Minus).expect("subtraction is checked");
            return Ok(cast(minus.call(vec![lit(0_i64), wide(inner)]), ty));
        }
        Expr::Cast(_) | Expr::TryCast(_) => return casts::rewrite(expr, schema),
        Expr::SimilarTo(like) => return text::similar_to(like),
        Expr::ScalarFunction(call) => return functions::scalar(call.clone(), schema),
        Expr::AggregateFunction(call) => {
            let params = &mut call.params;
            functions::aggregate(call.func.name(), &mut params.args, params.distinct, schema)?;
            if let ("min" | "max", [value]) = (call.func.name(), &params.args[..])
                && value.get_type(schema)?.is_floating()
            {
                call.func = extremes::of_floats(&call.func);
            }
        }
        Expr::WindowFunction(call) => {
            // These mean the same, and can also be used in a frame that slides.
            match call.fun.name() {
                "bool_and" => call.fun = AGGREGATES["min"].clone().into(),
                "bool_or" => call.fun = AGGREGATES["max"].clone().into(),
                _ => {}
            }
            let params = &mut call.params;
            functions::aggregate(call.fun.name(), &mut params.args, params.distinct, schema)?;
            let sorted = params.order_by.iter_mut().map(|key| &mut key.expr);
            for key in sorted.chain(&mut params.partition_by) {
                floats::canonicalize(key, schema)?;
                spans::measure(key, schema)?;
            }
            // DataFusion would drop the hours of an interval before or after a date.
            let frame = &params.window_frame;
            let is_interval = |bound: &WindowFrameBound| {
                let (Preceding(offset) | Following(offset)) = bound else { return false };
                offset.try_as_str().flatten().is_some_and(|it| it.contains(char::is_alphabetic))
            };
            if let [key] = &mut params.order_by[..]
                && key.expr.get_type(schema)? == DataType::Date32
                && (is_interval(&frame.start_bound) || is_interval(&frame.end_bound))
            {
                key.expr = cast(std::mem::take(&mut key.expr), Type::Timestamp.arrow());
            }
        }
        _ => {}
    }
    Ok(expr)
}

/// Ranks and row numbers have no sign in DataFusion, but their differences do.
fn signed(ty: DataType) -> DataType {
    if ty.is_unsigned_integer() { DataType::Int64 } else { ty }
}

fn wide(integer: &Expr) -> Expr {
    cast(integer.clone(), DataType::Int64)
}

/// The type that holds the values of all these, if they are numbers.
pub(crate) fn common_number(types: &[DataType], purpose: Purpose) -> Option<DataType> {
    let types = Vec::from_iter(types.iter().filter(|ty| !ty.is_null()).cloned().map(signed));
    if !types.iter().all(DataType::is_numeric) {
        return None;
    }
    if types.iter().all(|ty| *ty == types[0]) {
        return types.first().cloned();
    }
    if types.iter().any(DataType::is_floating) {
        let is_real = purpose == Purpose::Alternatives && !types.contains(&DataType::Float64);
        return Some(if is_real { DataType::Float32 } else { DataType::Float64 });
    }
    if types.iter().all(DataType::is_integer) {
        return types.into_iter().max_by_key(DataType::primitive_width);
    }
    decimals::common(&types)
}

/// A number as one of a type that [`common_number`] has chosen.
pub(crate) fn widened(value: Expr, to: &DataType, schema: &DFSchema) -> Outcome<Expr> {
    let from = value.get_type(schema)?;
    Ok(match from {
        _ if from == *to => value,
        DataType::Decimal128(..) if to.is_floating() => {
            decimals::to_double(value, from).cast_to(to, schema)?
        }
        _ => cast(value, to.clone()),
    })
}

/// Reads literals such as `0.1` as decimals, unless they stand beside a 64-bit float.
fn read_literals(values: &mut [&mut Expr], schema: &DFSchema) -> Outcome<()> {
    let mut beside = Vec::new();
    for value in values.iter().filter(|value| exact(value).is_none()) {
        beside.push(value.get_type(schema)?);
    }
    if !beside.iter().all(|ty| ty.is_null() || (ty.is_numeric() && *ty != DataType::Float64)) {
        return Ok(());
    }
    let has_decimal = beside.iter().any(DataType::is_decimal);
    for value in values {
        let read = if has_decimal { exact(value) } else { numbers::fraction(value) };
        if let Some(read) = read {
            **value = read;
        }
    }
    Ok(())
}

/// Brings numbers to one type, and dates beside timestamps to that. The rest is left to DataFusion.
pub(super) fn unify(
    mut values: Vec<&mut Expr>,
    purpose: Purpose,
    schema: &DFSchema,
) -> Outcome<()> {
    read_literals(&mut values, schema)?;
    let types = values.iter().map(|value| value.get_type(schema)).collect::<Outcome<Vec<_>>>()?;
    if types.iter().any(|ty| matches!(ty, DataType::Timestamp(..))) {
        // DataFusion would make nanoseconds of a date, and those end in the year 2262.
        for (value, _) in values.iter_mut().zip(&types).filter(|(_, ty)| **ty == DataType::Date32) {
            **value = cast(std::mem::take(&mut **value), Type::Timestamp.arrow());
        }
    }
    if let Some(common) = common_number(&types, purpose) {
        for value in values {
            *value = widened(std::mem::take(value), &common, schema)?;
        }
    }
    Ok(())
}

/// A literal takes the type of what it is compared with: text that of a time or a boolean, and a
/// number that of a 32-bit float, so that a cell shown as `0.1` equals `0.1`.
pub(crate) fn compared(mut values: Vec<&mut Expr>, schema: &DFSchema) -> Outcome<()> {
    if values.iter().any(|value| value.get_type(schema).is_ok_and(|ty| spans::is_span(&ty))) {
        return spans::compared(&mut values, schema);
    }
    let subject = values.iter().find(|value| value.as_literal().is_none());
    if let Some((_, field)) = subject.map(|value| value.to_field(schema)).transpose()? {
        let ty = field.data_type().clone();
        let is_uuid = ty == DataType::Utf8
            && crate::fields::noted(&field).is_some_and(|it| it.ty == geostrata_model::Type::Uuid);
        for value in &mut values {
            let adapted = match value.as_literal() {
                Some(it @ ScalarValue::Utf8(_)) if is_uuid => {
                    &ScalarValue::try_from_array(&super::casts::uuids(&it.to_array()?)?, 0)?
                }
                Some(it @ ScalarValue::Utf8(_)) if ty.is_temporal() || ty == DataType::Boolean => {
                    it
                }
                Some(it @ ScalarValue::Float64(_)) if ty == DataType::Float32 => it,
                _ => continue,
            };
            **value = lit(adapted.cast_to(&ty)?);
        }
    }
    // The NaN that arithmetic gives may have a sign, which would put it before all numbers.
    for value in values.iter_mut().filter(|value| is_calculated(value)) {
        floats::canonicalize(value, schema)?;
    }
    unify(values, Purpose::Operands, schema)
}

/// Whether it is the result of arithmetic. A literal with a minus sign is not.
pub(super) fn is_calculated(value: &Expr) -> bool {
    matches!(value, Expr::BinaryExpr(_) | Expr::Negative(_)) && exact(value).is_none()
}

/// Like [`compared`], where DataFusion looks for equal bits.
pub(super) fn matched(mut values: Vec<&mut Expr>, schema: &DFSchema) -> Outcome<()> {
    compared(values.iter_mut().map(|value| &mut **value).collect(), schema)?;
    values.into_iter().try_for_each(|value| floats::canonicalize(value, schema))
}

/// Whole numbers are calculated with in 64 bits, and fail instead of wrapping.
fn arithmetic(both: BinaryExpr, schema: &DFSchema) -> Outcome<Expr> {
    use Operator::{Divide, Minus, Modulo, Multiply, Plus};
    let BinaryExpr { mut left, op, mut right } = both;
    let is_basic = matches!(op, Plus | Minus | Multiply | Divide | Modulo);
    if is_basic {
        read_literals(&mut [&mut left, &mut right], schema)?;
    }
    let types = [left.get_type(schema)?, right.get_type(schema)?];
    // A date and an interval give a timestamp. DataFusion would drop the hours.
    for (side, index) in [(&mut left, 0), (&mut right, 1)] {
        if types[index] == DataType::Date32 && spans::is_span(&types[1 - index]) {
            **side = cast(std::mem::take(&mut **side), Type::Timestamp.arrow());
        }
    }
    let moved = match &types {
        [DataType::Date32, days] if days.is_integer() => numbers::moved_date(op, &left, &right),
        [days, DataType::Date32] if days.is_integer() && op == Plus => {
            numbers::moved_date(op, &right, &left)
        }
        _ => None,
    };
    if let Some(moved) = moved {
        return Ok(moved);
    }
    let plain =
        |left, right| Expr::BinaryExpr(BinaryExpr::new(Box::new(left), op, Box::new(right)));
    let Some(common) = common_number(&types, Purpose::Operands) else {
        return Ok(plain(*left, *right));
    };
    // The parts of a date are integers here, but in PostgreSQL they divide with a fraction.
    let divides_part = op == Divide && [&left, &right].iter().any(|it| functions::is_date_part(it));
    if is_basic && (common.is_decimal() || (common.is_integer() && divides_part)) {
        return decimals::arithmetic(*left, op, *right, schema);
    }
    if let Some(checked) = numbers::checked(op).filter(|_| common.is_integer()) {
        return Ok(checked.call(vec![wide(&left), wide(&right)]));
    }
    let left = widened(*left, &common, schema)?;
    let right = widened(*right, &common, schema)?;
    Ok(match op {
        Divide if common.is_floating() => plain(left, floats::divisor(right, common)),
        _ => plain(left, right),
    })
}
