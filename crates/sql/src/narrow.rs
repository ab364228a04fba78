//! What the store's keys and indexes can do for a condition.
//!
//! A filter made here keeps at least the rows that meet the condition, which is still tested.

use arrow::array::Array;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{Expr, Operator};
use geostrata_core::{Bounds, Filter};
use geostrata_model::{Column, Extent, Table, Type, Value, geometry};

use crate::language::with_one_nan;
use crate::spatial;

/// Adds to `filter` what follows from `condition`. An equality counts only on `indexed` columns.
pub(crate) fn narrow(
    table: &Table,
    condition: &Expr,
    indexed: &dyn Fn(&Column) -> bool,
    filter: &mut Filter,
) {
    let leads = |column: &Column| table.key.first() == Some(&column.id);
    for part in split_conjunction(condition) {
        if let Some((column, mut values)) = choices(table, part) {
            if values.len() == 1 && indexed(column) {
                filter.equal.push((column.name.clone(), values.remove(0)));
            } else if table.key == [column.id] {
                filter.keys.get_or_insert(values.into_iter().map(|value| vec![value]).collect());
            }
        } else if let Some((column, from, upto)) = bounds(table, part) {
            if leads(column) {
                filter.key_from = filter.key_from.take().or(from);
                filter.key_upto = filter.key_upto.take().or(upto);
            }
        } else {
            filter.extent = filter.extent.or_else(|| extent(table, part));
        }
    }
}

/// What a condition implies about the values of its columns, and whether it says nothing more.
pub(crate) fn bounds_of(table: &Table, condition: &Expr) -> (Vec<Bounds>, bool) {
    let listed = |column: &Column, values: &[Value]| {
        Bounds::one_of(column, Value::array(values, column.ty).ok()?)
    };
    let loosely = |part: &Expr| match bounds(table, part)? {
        (column, Some(from), Some(upto)) => Some(listed(column, &[from, upto])?.or_between()),
        (column, Some(from), None) => Some(listed(column, &[from])?.or_greater()),
        (column, None, upto) => Some(listed(column, &[upto?])?.or_less()),
    };
    let (mut all, mut is_whole) = (Vec::new(), true);
    for part in split_conjunction(condition) {
        let chosen = || choices(table, part).and_then(|(column, values)| listed(column, &values));
        let exactly = comparison(table, part).or_else(chosen);
        is_whole &= exactly.is_some();
        all.extend(exactly.or_else(|| loosely(part)));
    }
    (all, is_whole)
}

/// Exactly the values that pass the comparison of a column with a constant.
fn comparison(table: &Table, expr: &Expr) -> Option<Bounds> {
    let Expr::BinaryExpr(both) = expr else { return None };
    let constant = both.right.as_literal()?.to_array().ok()?;
    // Bounds have one zero and one NaN, as comparisons do, unless the constant is a NaN with a sign.
    let is_plain = with_one_nan(constant.clone()).to_data() == constant.to_data();
    let bounds = Bounds::one_of(column(table, &both.left).filter(|_| is_plain)?, constant)?;
    match both.op {
        Operator::Eq => Some(bounds),
        Operator::Gt => bounds.greater(),
        Operator::GtEq => Some(bounds.or_greater()),
        Operator::Lt => bounds.less(),
        Operator::LtEq => Some(bounds.or_less()),
        _ => None,
    }
}

fn column<'a>(table: &'a Table, expr: &Expr) -> Option<&'a Column> {
    let name = expr.try_as_col()?.name();
    table.columns.iter().find(|column| column.is_named(name))
}

/// A literal of the column's own type, if SQL and the store compare such values alike.
fn value(column: &Column, expr: &Expr) -> Option<Value> {
    let literal = expr.as_literal().filter(|literal| !literal.is_null())?;
    let alike = !matches!(
        column.ty,
        Type::Float32 | Type::Float64 | Type::Json | Type::Geometry | Type::Empty
    );
    let array =
        literal.to_array().ok().filter(|it| alike && *it.data_type() == column.ty.arrow())?;
    let value = Value::at(&array, column.ty, 0);
    // A date far in the future, say, has no text that leads back to it.
    let back = Value::array(std::slice::from_ref(&value), column.ty).ok()?;
    (back.to_data() == array.to_data()).then_some(value)
}

/// `column = a`, `column IN (a, b)`, or several of those joined by OR.
fn choices<'a>(table: &'a Table, expr: &Expr) -> Option<(&'a Column, Vec<Value>)> {
    let (mut chosen, mut values) = (None::<&Column>, Vec::new());
    for choice in split_binary(expr, Operator::Or) {
        let (subject, options) = match choice {
            Expr::InList(among) if !among.negated => (&among.expr, &among.list[..]),
            Expr::BinaryExpr(both) if both.op == Operator::Eq => {
                (&both.left, std::slice::from_ref(&*both.right))
            }
            _ => return None,
        };
        let column = column(table, subject)?;
        if chosen.replace(column).is_some_and(|other| other.id != column.id) {
            return None;
        }
        for option in options {
            values.push(value(column, option)?);
        }
    }
    Some((chosen?, values))
}

/// The least and the greatest value that a comparison or a LIKE leaves to a column.
fn bounds<'a>(table: &'a Table, expr: &Expr) -> Option<(&'a Column, Option<Value>, Option<Value>)> {
    match expr {
        Expr::BinaryExpr(both) => {
            let column = column(table, &both.left)?;
            let bound = Some(value(column, &both.right)?);
            match both.op {
                Operator::Gt | Operator::GtEq => Some((column, bound, None)),
                Operator::Lt | Operator::LtEq => Some((column, None, bound)),
                _ => None,
            }
        }
        Expr::Like(like) if !like.negated && !like.case_insensitive => {
            let column = column(table, &like.expr).filter(|column| column.ty == Type::Text)?;
            let pattern = like.pattern.as_literal()?.try_as_str()??;
            let prefix = pattern.split(['%', '_', '\\', like.escape_char.unwrap_or('%')]).next()?;
            let mut after = prefix.to_owned();
            let next = char::from_u32(u32::from(after.pop()?) + 1)?;
            after.push(next);
            Some((column, Some(prefix.into()), Some(after.into())))
        }
        _ => None,
    }
}

/// A rectangle that the table's geometry has to touch for a spatial predicate to hold.
fn extent(table: &Table, expr: &Expr) -> Option<Extent> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let ([a, b, rest @ ..], own) = (&call.args[..], table.geometry()?) else { return None };
    let reach = match rest {
        [] if spatial::Relation::named(call.name()).is_some() => 0.0,
        [Expr::Literal(ScalarValue::Float64(Some(reach)), _)] if call.name() == "st_dwithin" => {
            Some(*reach).filter(|reach| *reach >= 0.0)?
        }
        _ => return None,
    };
    let is_own = |side| column(table, side).is_some_and(|column| column.id == own.id);
    let other = if is_own(a) { b } else { is_own(b).then_some(a)? };
    let found = match other.as_literal()? {
        ScalarValue::Binary(wkb) => geometry::extent(wkb.as_ref()?),
        text => geometry::extent(&spatial::from_text(text.try_as_str()??).ok()?),
    };
    let found = found.ok()??.widened(reach);
    [found.x0, found.y0, found.x1, found.y1].iter().all(|edge| edge.is_finite()).then_some(found)
}
