//! PIVOT: a column for each value, as an aggregate with a FILTER.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, ExprWithAlias, GroupByExpr, OrderByExpr, OrderByKind,
    PivotValueSource, SelectItem, TableFactor,
};
use geostrata_model::{Error, Field, Result, Type, Value};

use super::{Rewriter, column, column_name, expression, members, named, select_from, text};
use crate::language::AGGREGATES;
use crate::syntax::chain;

/// The most columns that one PIVOT may make.
const MAX_COLUMNS: usize = 1000;

/// What heads a column: a value for each expression after FOR, and a name.
struct Heading {
    values: Vec<Expr>,
    name: String,
}

impl Rewriter<'_> {
    pub(super) fn pivot(
        &self,
        source: &TableFactor,
        aggregates: &[ExprWithAlias],
        on: &[Expr],
        values: &PivotValueSource,
        default: Option<&Expr>,
    ) -> Result<Box<ast::Query>> {
        let mut fields = self.fields(source)?;
        for used in aggregates.iter().map(|it| &it.expr).chain(on) {
            let _ = ast::visit_expressions(used, |expr| {
                fields.retain(|field| column_name(expr).is_none_or(|name| !field.is_named(name)));
                ControlFlow::<()>::Continue(())
            });
        }
        let groups = Vec::from_iter(fields.iter().map(|field| column(&field.name)));
        let mut items = Vec::from_iter(groups.iter().cloned().map(SelectItem::UnnamedExpr));
        let headings = match values {
            PivotValueSource::List(list) => list.iter().map(|it| self.listed(it)).collect(),
            PivotValueSource::Any(order) => self.found(present(source, on, order)?)?,
            PivotValueSource::Subquery(query) => self.found(query.clone())?,
        };
        if headings.len() * aggregates.len() > MAX_COLUMNS {
            return Err(Error::invalid(format!("a PIVOT may make at most {MAX_COLUMNS} columns")));
        }
        if groups.is_empty() && headings.is_empty() {
            return Err(Error::invalid("the PIVOT has no columns, since it finds no values"));
        }
        for (index, heading) in headings.iter().enumerate() {
            if headings[..index].iter().any(|other| other.values == heading.values) {
                return Err(Error::invalid(format!("PIVOT has the value {} twice", heading.name)));
            }
            let condition = matching(on, heading)?;
            for aggregate in aggregates {
                let name = match &aggregate.alias {
                    Some(alias) => {
                        format!("{}_{}", heading.name, self.run.spelled_in_text(&alias.value))
                    }
                    None if aggregates.len() > 1 => format!("{}_{}", heading.name, aggregate.expr),
                    None => heading.name.clone(),
                };
                let name = Field::free_name(&name, fields.iter());
                let mut cell = filtered(&aggregate.expr, &condition)?;
                if let Some(default) = default {
                    cell = expression("coalesce($1, $2)", &[&cell, default])?;
                }
                items.push(named(cell, &name));
                fields.push(Field::new(name, Type::Empty));
            }
        }
        self.run.catalog.prefer_spelling_of(&fields);
        select_from("SELECT 1 FROM source", source, |select| {
            select.projection = items;
            select.group_by = GroupByExpr::Expressions(groups, Vec::new());
        })
    }

    fn listed(&self, item: &ExprWithAlias) -> Heading {
        // A bare word among the values is text, as in `IN (Pb, Zn)`.
        let value = |expr: &Expr| match expr {
            Expr::Identifier(word) => text(&self.run.spelled_in_text(&word.value)),
            other => other.clone(),
        };
        let values = Vec::from_iter(members(&item.expr).iter().map(value));
        let label = |expr: &Expr| match expr {
            Expr::Value(literal) => literal.value.clone().into_string().unwrap_or(expr.to_string()),
            Expr::TypedString(typed) => typed.value.clone().into_string().unwrap_or_default(),
            other => other.to_string(),
        };
        let name = match &item.alias {
            Some(alias) => self.run.spelled_in_text(&alias.value),
            None => name_of(values.iter().map(label)),
        };
        Heading { values, name }
    }

    /// A heading for each different row of a query that has no null.
    fn found(&self, query: Box<ast::Query>) -> Result<Vec<Heading>> {
        let answer = self.run.answer(self.standing_alone(query))?;
        let fields = answer.fields().to_vec();
        let mut headings: Vec<Heading> = Vec::new();
        for batch in answer {
            let batch = batch?;
            for row in (0..batch.num_rows()).map(|row| Value::row(&batch, &fields, row)) {
                if row.contains(&Value::Null) {
                    continue;
                }
                let values = row.iter().zip(&fields).map(|(value, field)| literal(value, field));
                let values = values.collect::<Result<Vec<_>>>()?;
                if headings.iter().all(|other| other.values != values) {
                    headings
                        .push(Heading { values, name: name_of(row.iter().map(Value::to_string)) });
                }
                if headings.len() > MAX_COLUMNS {
                    return Ok(headings);
                }
            }
        }
        Ok(headings)
    }
}

fn name_of(labels: impl Iterator<Item = String>) -> String {
    let name = Vec::from_iter(labels).join("_");
    if name.is_empty() { "(empty)".to_owned() } else { name }
}

/// The query for the values that the source has.
fn present(source: &TableFactor, on: &[Expr], order: &[OrderByExpr]) -> Result<Box<ast::Query>> {
    let positions = Vec::from_iter((1..=on.len()).map(|position| position.to_string())).join(", ");
    let text = format!("SELECT 1 FROM source GROUP BY {positions} ORDER BY {positions}");
    let mut query = select_from(&text, source, |select| {
        select.projection = on.iter().cloned().map(SelectItem::UnnamedExpr).collect();
    })?;
    if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|it| &mut it.kind) {
        keys.splice(0..0, order.iter().cloned());
    }
    Ok(query)
}

/// A value of a query's column, as a constant that equals it.
fn literal(value: &Value, field: &Field) -> Result<Expr> {
    let shown = text(&value.to_string());
    match field.ty {
        Type::Binary | Type::Geometry => {
            Err(Error::invalid(format!("a value of type {} cannot head a column", field.ty)))
        }
        Type::Int16 | Type::Int32 | Type::Int64 => expression("CAST($1 AS bigint)", &[&shown]),
        Type::Float32 => expression("CAST($1 AS real)", &[&shown]),
        Type::Float64 => expression("CAST($1 AS double)", &[&shown]),
        Type::Decimal(digits, scale) => {
            expression(&format!("CAST($1 AS decimal({digits}, {scale}))"), &[&shown])
        }
        _ => Ok(shown),
    }
}

/// The condition that a row belongs under a heading.
fn matching(on: &[Expr], heading: &Heading) -> Result<Expr> {
    let equal = |(expr, value): (&Expr, &Expr)| match value {
        Expr::Value(it) if it.value == ast::Value::Null => expression("($1) IS NULL", &[expr]),
        _ => expression("($1) = ($2)", &[expr, value]),
    };
    let all = on.iter().zip(&heading.values).map(equal).collect::<Result<_>>()?;
    chain(all, &BinaryOperator::And).filter(|_| on.len() == heading.values.len()).ok_or_else(|| {
        let (wanted, given) = (on.len(), heading.values.len());
        Error::invalid(format!("PIVOT needs {wanted} values for each column, and has {given}"))
    })
}

/// An expression whose aggregates take only the rows that meet a condition.
fn filtered(aggregate: &Expr, condition: &Expr) -> Result<Expr> {
    let mut expr = aggregate.clone();
    let mut found = false;
    let has_subquery = ast::visit_expressions_mut(&mut expr, |expr| {
        match expr {
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => {
                return ControlFlow::Break(());
            }
            Expr::Function(call)
                if call.over.is_none() && AGGREGATES.contains_key(&call.name.to_string()) =>
            {
                let own = call.filter.take().map(Expr::Nested);
                let both = own.into_iter().chain([condition.clone()]).collect();
                call.filter = chain(both, &BinaryOperator::And).map(Box::new);
                found = true;
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    if has_subquery.is_break() || !found {
        return Err(Error::invalid(format!(
            "PIVOT needs an aggregate with no subquery, not {aggregate}"
        ))
        .with_hint("where each cell has one value, max(column) gives it"));
    }
    Ok(expr)
}
