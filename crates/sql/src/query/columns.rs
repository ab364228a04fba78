//! The names and types of a query's columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, Ident, SelectItem, SetExpr};
use geostrata_model::{Error, Field, GeometryInfo, Result, Type};

use crate::fields;
use crate::language::merged;

/// Names each expression of a query by its text, and tells apart columns of one name.
pub(super) fn name(body: &mut SetExpr) {
    let select = match body {
        SetExpr::Select(select) => select,
        SetExpr::Query(query) => return name(&mut query.body),
        SetExpr::SetOperation { left, right, .. } => {
            return [left, right].into_iter().for_each(|side| name(side));
        }
        _ => return,
    };
    let mut taken: Vec<Field> = Vec::new();
    for item in &mut select.projection {
        let (expr, wanted, is_named) = match &*item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone(), true),
            SelectItem::UnnamedExpr(expr) => match expr {
                ast::Expr::Identifier(name) => (expr, name.value.clone(), true),
                ast::Expr::CompoundIdentifier(names) => {
                    (expr, names.last().map(|name| name.value.clone()).unwrap_or_default(), true)
                }
                _ => (expr, expr.to_string(), false),
            },
            _ => continue,
        };
        let free = Field::free_name(&wanted, taken.iter());
        if !is_named || free != wanted {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::new(&free) };
        }
        taken.push(Field::new(free, Type::Empty));
    }
}

/// After DISTINCT, DataFusion finds a sort key among the columns only by its name.
pub(super) fn order_by_name(query: &mut ast::Query) {
    let (SetExpr::Select(select), Some(order)) = (&*query.body, &mut query.order_by) else {
        return;
    };
    let (Some(ast::Distinct::Distinct), ast::OrderByKind::Expressions(keys)) =
        (&select.distinct, &mut order.kind)
    else {
        return;
    };
    for key in keys {
        let is_plain = matches!(key.expr, ast::Expr::Identifier(_) | ast::Expr::Value(_));
        let alias = select.projection.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if !is_plain && *expr == key.expr => {
                Some(alias)
            }
            _ => None,
        });
        if let Some(alias) = alias {
            key.expr = ast::Expr::Identifier(alias.clone());
        }
    }
}

pub(super) fn describe(plan: &LogicalPlan, spelled: &dyn Fn(&str) -> String) -> Result<Vec<Field>> {
    let mut all: Vec<Field> = Vec::new();
    for (index, column) in plan.schema().fields().iter().enumerate() {
        let name = Field::free_name(&spelled(column.name()), all.iter());
        let mut field = field_of(column);
        if column.data_type().is_binary() {
            let mut found = Vec::new();
            trace(plan, index, &mut found);
            field = merged(found).map_err(|error| error.in_column(&name))?;
        }
        all.push(Field { name, ..field });
    }
    Ok(all)
}

/// What a column of the engine holds. It has no name.
pub(crate) fn field_of(column: &arrow::datatypes::Field) -> Field {
    fields::noted(column).unwrap_or(Field::new("", type_of(column.data_type())))
}

/// The type that holds an Arrow type's values. Lists, intervals and the like become text.
fn type_of(ty: &DataType) -> Type {
    use DataType::*;
    match *ty {
        Null => Type::Empty,
        Boolean => Type::Boolean,
        Int8 | Int16 | UInt8 => Type::Int16,
        Int32 | UInt16 => Type::Int32,
        Int64 | UInt32 | UInt64 => Type::Int64,
        Float16 | Float32 => Type::Float32,
        Float64 => Type::Float64,
        Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale)
            if (0..=digits as i8).contains(&scale) =>
        {
            Type::Decimal(digits, scale as u8)
        }
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Binary,
        Date32 | Date64 => Type::Date,
        Time32(_) | Time64(_) => Type::Time,
        Timestamp(_, None) => Type::Timestamp,
        Timestamp(_, Some(_)) => Type::Instant,
        Dictionary(_, ref values) => type_of(values),
        _ => Type::Text,
    }
}

/// An array in the one Arrow type that carries `ty`.
pub(crate) fn stored(array: &ArrayRef, ty: Type) -> Result<ArrayRef> {
    let (from, to) = (array.data_type(), ty.arrow());
    if *from == to {
        return Ok(array.clone());
    }
    let misfit = |cause| Error::invalid(format!("a value does not fit {ty}")).because(cause);
    if ty == Type::Text && !from.is_string() {
        let options = FormatOptions::new().with_display_error(false).with_null("NULL");
        let (shown, nulls) = (ArrayFormatter::try_new(array, &options)?, array.logical_nulls());
        let given = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let text = |row| given(row).then(|| shown.value(row).try_to_string()).transpose();
        let texts = (0..array.len()).map(text).collect::<Result<StringArray, _>>();
        return Ok(Arc::new(texts.map_err(misfit)?));
    }
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let cast = cast_with_options(array, &to, &strictly).map_err(misfit)?;
    if let DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond) =
        from
        && cast_with_options(&cast, from, &strictly)?.to_data() != array.to_data()
    {
        return Err(Error::invalid("a time is finer than a microsecond")
            .with_hint("round it with date_trunc('microsecond', …)"));
    }
    Ok(cast)
}

/// Finds the geometries that a column's values come from. CASE, UNION, `coalesce`, `first_value`
/// and their like pass values on without the metadata.
fn trace(plan: &LogicalPlan, index: usize, found: &mut Vec<GeometryInfo>) {
    let column = Expr::Column(plan.schema().qualified_field(index).into());
    match plan {
        LogicalPlan::Projection(step) => trace_expr(&step.expr[index], &step.input, found),
        LogicalPlan::Distinct(Distinct::On(step)) => {
            trace_expr(&step.select_expr[index], &step.input, found);
        }
        LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::RecursiveQuery(_) => {
            plan.inputs().into_iter().for_each(|input| trace(input, index, found));
        }
        LogicalPlan::Values(step) => {
            step.values.iter().for_each(|row| found.extend(noted(&row[index], plan)));
        }
        _ => {
            let inputs = plan.inputs();
            let has = |input: &&&LogicalPlan| column.get_type(input.schema()).is_ok();
            let name = plan.schema().field(index).name();
            let made =
                plan.expressions().into_iter().find(|it| it.schema_name().to_string() == *name);
            match (inputs.iter().find(has), made.zip(inputs.first())) {
                (Some(input), _) => trace_expr(&column, input, found),
                (None, Some((expr, input))) => trace_expr(&expr, input, found),
                (None, None) => found.extend(noted(&column, plan)),
            }
        }
    }
}

fn noted(expr: &Expr, input: &LogicalPlan) -> Option<GeometryInfo> {
    fields::noted(&expr.to_field(input.schema()).ok()?.1)?.geometry
}

fn trace_expr(expr: &Expr, input: &LogicalPlan, found: &mut Vec<GeometryInfo>) {
    if !expr.get_type(input.schema()).is_ok_and(|ty| ty.is_binary()) {
        return;
    }
    let is_spatial = |name: &str| name.starts_with("st_");
    let sources: Vec<&Expr> = match expr {
        Expr::Column(column) => {
            let index = input.schema().maybe_index_of_column(column);
            return index.into_iter().for_each(|index| trace(input, index, found));
        }
        Expr::ScalarSubquery(inner) => return trace(&inner.subquery, 0, found),
        Expr::Alias(alias) => vec![&alias.expr],
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
            results.map(Box::as_ref).collect()
        }
        Expr::ScalarFunction(call) if !is_spatial(call.name()) => match call.name() {
            "coalesce" | "nvl" | "nvl2" | "nullif" => call.args.iter().collect(),
            _ => return,
        },
        Expr::AggregateFunction(call) if !is_spatial(call.func.name()) => {
            call.params.args.iter().collect()
        }
        Expr::WindowFunction(call) if !is_spatial(call.fun.name()) => {
            call.params.args.iter().collect()
        }
        _ => return found.extend(noted(expr, input)),
    };
    sources.into_iter().for_each(|source| trace_expr(source, input, found));
}
