//! Values on their way into columns: exactly, or not at all.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use datafusion::sql::sqlparser::ast::{self, Expr, UnaryOperator};
use geostrata_model::convert::convert;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Error, Field, Result, Type, Value, hint};

/// The value of a literal for a column. A number is given as its digits, which the column's own
/// type then reads, so that a decimal never passes through a float.
pub(super) fn literal(expr: &Expr, column: &Column) -> Option<Value> {
    let (sign, value) = match expr {
        Expr::Value(value) => ("", &value.value),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
            Expr::Value(value) => ("-", &value.value),
            _ => return None,
        },
        _ => return None,
    };
    match (sign, value) {
        (_, ast::Value::Number(digits, _)) if column.ty != Type::Binary => {
            Some(format!("{sign}{digits}").into())
        }
        ("", ast::Value::SingleQuotedString(text)) => Some(text.as_str().into()),
        ("", ast::Value::Boolean(value)) => Some((*value).into()),
        ("", ast::Value::Null) => Some(Value::Null),
        _ => None,
    }
}

/// The same expression, with a number as text if that is how the column should read it.
pub(super) fn exactly(expr: Expr, column: &Column) -> Expr {
    match literal(&expr, column) {
        Some(Value::Text(text))
            if matches!(column.ty, Type::Decimal(..) | Type::Float32 | Type::Text) =>
        {
            Expr::value(ast::Value::SingleQuotedString(text))
        }
        _ => expr,
    }
}

/// An array as a column holds it.
pub(crate) fn fit(array: &ArrayRef, from: &Field, column: &Column) -> Result<ArrayRef> {
    if let Some((given, stored)) = from.crs().zip(column.crs())
        && !given.is_equivalent(stored)
    {
        return Err(Error::invalid(format!(
            "the geometry is in {given}, and the column in {stored}"
        ))
        .in_column(&column.name)
        .with_hint(format!("wrap it in ST_Transform(…, '{stored}')")));
    }
    // From 2^53 on, a float stands for several integers, and so may have been rounded already.
    let is_vague = |float: &f64| float.abs() >= 2_f64.powi(53);
    if matches!(column.ty, Type::Int64 | Type::Decimal(..))
        && let Some(floats) = array.as_primitive_opt::<Float64Type>()
        && let Some(float) = floats.iter().flatten().find(is_vague)
    {
        return Err(Error::invalid(format!("the float {float:e} may have lost its last digits"))
            .in_column(&column.name)
            .with_hint("calculate with integers or decimals, or accept it with CAST"));
    }
    // A quotient has more places than any float, and is as near as a calculation in floats.
    if let (Type::Decimal(_, 16..), Type::Float64) = (from.ty, column.ty) {
        let digits = arrow::compute::cast(array, &Type::Text.arrow())?;
        return Ok(arrow::compute::cast(&digits, &column.ty.arrow())?);
    }
    convert(array, from.ty, column.ty).map_err(|misfit| explained(misfit.error, column))
}

pub(super) fn explained(error: Error, column: &Column) -> Error {
    let hint = match column.ty {
        Type::Float32 => "say that it may be rounded, with CAST(… AS REAL)".into(),
        Type::Empty => hint!("give the column a type first, with " {strata table alter}),
        _ => "nothing is rounded or cut unasked: use round() or CAST, or widen the column".into(),
    };
    let error = error.in_column(&column.name);
    if error.hint().is_some() || column.ty == Type::Geometry {
        error
    } else {
        error.with_hint(hint)
    }
}

/// A query's rows, with the names and types of `columns`.
pub(super) fn fitted(rows: MemoryRows, columns: &[&Column]) -> Result<MemoryRows> {
    let fields = Vec::from_iter(columns.iter().map(|column| column.field.clone()));
    let schema = Field::arrow_schema(&fields);
    let batch = |batch: RecordBatch| {
        let cells = batch.columns().iter().zip(&rows.fields).zip(columns);
        let arrays = cells.map(|((array, from), column)| fit(array, from, column));
        Ok(RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?)
    };
    Ok(MemoryRows { batches: rows.batches.into_iter().map(batch).collect::<Result<_>>()?, fields })
}

/// Some of the columns.
pub(super) fn picked(rows: &MemoryRows, columns: &[usize]) -> Result<MemoryRows> {
    let batches = rows.batches.iter().map(|batch| Ok(batch.project(columns)?));
    let fields = columns.iter().map(|&index| rows.fields[index].clone()).collect();
    Ok(MemoryRows { fields, batches: batches.collect::<Result<_>>()? })
}

/// Each row's values in some columns.
pub(super) fn keys_of(rows: &MemoryRows, columns: &[usize]) -> impl Iterator<Item = Vec<Value>> {
    rows.batches.iter().flat_map(move |batch| {
        let cell =
            move |index: usize, row| Value::at(batch.column(index), rows.fields[index].ty, row);
        (0..batch.num_rows())
            .map(move |row| columns.iter().map(|&index| cell(index, row)).collect())
    })
}
