//! `percentile_cont`, of which DataFusion keeps only six places between two values.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;
use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr};

use super::kernel;
use super::respell::{binary, call};

const NAME: &str = "#percentile";

/// A call of `percentile_cont` as one of [`function`], on a list of the group's values.
pub(super) fn respelled(expr: &Expr) -> Option<Expr> {
    let Expr::Function(original) = expr else { return None };
    if !["percentile_cont", "quantile_cont"].contains(&original.name.to_string().as_str()) {
        return None;
    }
    let mut gathered = original.clone();
    let ast::FunctionArguments::List(list) = &mut gathered.args else { return None };
    let plain = |argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    };
    let arguments = list.args.drain(..).map(plain).collect::<Option<Vec<_>>>()?;
    let (value, fraction) = match (&arguments[..], &original.within_group[..]) {
        ([value, fraction], []) => (value, fraction.clone()),
        ([fraction], [order]) if order.options.asc == Some(false) => {
            let one = Expr::value(ast::Value::Number("1".to_owned(), false));
            (&order.expr, binary(one, ast::BinaryOperator::Minus, fraction.clone()))
        }
        ([fraction], [order]) => (&order.expr, fraction.clone()),
        _ => return None,
    };
    let as_double = |value| Expr::Cast {
        kind: ast::CastKind::Cast,
        expr: Box::new(value),
        data_type: ast::DataType::DoublePrecision,
        array: false,
        format: None,
    };
    list.args.push(FunctionArg::Unnamed(FunctionArgExpr::Expr(as_double(value.clone()))));
    gathered.name = vec![ast::Ident::new("array_agg")].into();
    gathered.within_group.clear();
    Some(call(NAME, vec![Expr::Function(gathered), as_double(fraction)]))
}

fn percentile(values: &ArrayRef, fraction: f64) -> Result<Option<f64>, ArrowError> {
    if !(0.0..=1.0).contains(&fraction) {
        return Err(ArrowError::ComputeError("a percentile lies between 0 and 1".to_owned()));
    }
    let mut values = Vec::from_iter(values.as_primitive::<Float64Type>().iter().flatten());
    let Some(last) = values.len().checked_sub(1) else { return Ok(None) };
    let place = fraction * last as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = rest.iter().copied().min_by(f64::total_cmp).filter(|_| place.fract() > 0.0);
    Ok(Some(above.map_or(below, |above| below + (above - below) * place.fract())))
}

pub(super) fn function() -> ScalarUDF {
    let takes = [DataType::new_list(DataType::Float64, true), DataType::Float64];
    kernel::function(NAME, &takes, DataType::Float64, |of| {
        let groups = of[0].as_list::<i32>().iter().zip(of[1].as_primitive::<Float64Type>());
        let each = |(values, fraction): (Option<ArrayRef>, Option<f64>)| {
            values.zip(fraction).map_or(Ok(None), |(values, at)| percentile(&values, at))
        };
        Ok(Arc::new(groups.map(each).collect::<Result<Float64Array, _>>()?))
    })
}
