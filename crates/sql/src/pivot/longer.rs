//! UNPIVOT: a row for each of some columns. The source is read once, and joined with their numbers.

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CaseWhen, Expr, ExprWithAlias, Ident, SelectItem, TableFactor,
};
use geostrata_model::{Error, Field, Result, Type};

use super::{Rewriter, column, column_name, expression, members, named, select_from, text};
use crate::syntax::chain;

/// The column that numbers the unpivoted columns. No query is likely to have its name.
const POSITION: &str = "#unpivot";

impl Rewriter<'_> {
    pub(super) fn unpivot(
        &self,
        source: &TableFactor,
        values: &Expr,
        name: &Ident,
        columns: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Box<ast::Query>> {
        let fields = self.fields(source)?;
        let values = members(values);
        let mut groups: Vec<Vec<&Field>> = Vec::new();
        let mut labels = Vec::new();
        for item in columns {
            let group = members(&item.expr).iter().map(|expr| find(&fields, expr));
            let group = group.collect::<Result<Vec<_>>>()?;
            if group.len() != values.len() {
                let message = format!("UNPIVOT needs {} columns in {}", values.len(), item.expr);
                return Err(Error::invalid(message));
            }
            labels.push(text(&match &item.alias {
                Some(alias) if alias.quote_style == Some('\'') => alias.value.clone(),
                Some(alias) => self.run.spelled_in_text(&alias.value),
                None => Vec::from_iter(group.iter().map(|field| field.name.as_str())).join("_"),
            }));
            groups.push(group);
        }
        let is_kept = |field: &&Field| !groups.iter().flatten().any(|used| used == field);
        let mut taken = Vec::from_iter(fields.iter().filter(is_kept).cloned());
        let kept = taken.iter().map(|field| SelectItem::UnnamedExpr(column(&field.name)));
        let mut items = Vec::from_iter(kept);
        let mut add = |expr, name: &str| {
            let name = Field::free_name(&self.run.spelled_in_text(name), taken.iter());
            items.push(named(expr, &name));
            taken.push(Field::new(name, Type::Empty));
        };
        add(by_position(labels)?, &name.value);
        let mut are_given = Vec::new();
        for (index, value) in values.iter().enumerate() {
            let choices = Vec::from_iter(groups.iter().map(|group| group[index]));
            let cell = by_position(in_one_type(&choices)?)?;
            are_given.push(expression("($1) IS NOT NULL", &[&cell])?);
            add(cell, column_name(value).ok_or_else(|| not_a_name(value))?);
        }
        self.run.catalog.prefer_spelling_of(&taken);
        let text = format!(
            "SELECT 1 FROM source CROSS JOIN (VALUES {}) AS \"{POSITION}\" (\"{POSITION}\")",
            Vec::from_iter((0..groups.len()).map(|position| format!("({position})"))).join(", ")
        );
        select_from(&text, source, |select| {
            select.projection = items;
            select.selection = chain(are_given, &BinaryOperator::And).filter(|_| !keeps_nulls);
        })
    }
}

fn not_a_name(expr: &Expr) -> Error {
    Error::invalid(format!("UNPIVOT takes the names of columns, and {expr} is not one"))
        .with_hint("compute or cast it in a subquery")
}

fn find<'a>(fields: &'a [Field], expr: &Expr) -> Result<&'a Field> {
    let name = column_name(expr).ok_or_else(|| not_a_name(expr))?;
    let field = fields.iter().find(|field| field.is_named(name));
    field.ok_or_else(|| Error::not_found(format!("there is no column {name:?} to unpivot")))
}

/// The one of `choices` that a row's position picks.
fn by_position(choices: Vec<Expr>) -> Result<Expr> {
    let mut case = expression("CASE $1 WHEN 0 THEN 0 END", &[&column(POSITION)])?;
    if let Expr::Case { conditions, .. } = &mut case {
        let when = |(position, result): (usize, Expr)| CaseWhen {
            condition: Expr::value(ast::Value::Number(position.to_string(), false)),
            result,
        };
        *conditions = choices.into_iter().enumerate().map(when).collect();
    }
    Ok(case)
}

/// Columns as values of one type that holds them all. Fails if some would have to change their
/// kind, as a number would beside text.
fn in_one_type(fields: &[&Field]) -> Result<Vec<Expr>> {
    let kind = |field: &Field| match field.ty {
        ty if ty.arrow().is_numeric() => Type::Float64,
        Type::Date => Type::Timestamp,
        ty => ty,
    };
    let typed = Vec::from_iter(fields.iter().filter(|field| field.ty != Type::Empty));
    if let Some([a, b]) = typed.array_windows().find(|[a, b]| kind(a) != kind(b)) {
        return Err(Error::invalid(format!(
            "UNPIVOT cannot put {} ({}) and {} ({}) in one column",
            a.name, a.ty, b.name, b.ty
        ))
        .with_hint("cast them to one type in a subquery"));
    }
    let columns = fields.iter().map(|field| column(&field.name));
    if typed.iter().all(|field| field.ty == typed[0].ty) {
        return Ok(columns.collect());
    }
    let cast = format!("CAST($1 AS {})", widest(&Vec::from_iter(typed.iter().map(|it| it.ty))));
    columns.map(|column| expression(&cast, &[&column])).collect()
}

/// The name in SQL of the type that holds different kinds of number, or dates and timestamps.
fn widest(types: &[Type]) -> String {
    const INTEGER_DIGITS: u8 = 19;
    const MOST_DIGITS: u8 = 38;
    let (mut whole, mut places) = (0, 0);
    for ty in types {
        match *ty {
            Type::Date | Type::Timestamp => return "timestamp".to_owned(),
            Type::Float32 | Type::Float64 => return "double".to_owned(),
            Type::Decimal(digits, scale) => {
                whole = whole.max(digits - scale);
                places = places.max(scale);
            }
            _ => whole = whole.max(INTEGER_DIGITS),
        }
    }
    match types.iter().all(|ty| ty.is_integer()) {
        true => "bigint".to_owned(),
        false => format!("decimal({}, {places})", MOST_DIGITS.min(whole + places)),
    }
}
