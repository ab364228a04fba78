//! PIVOT and UNPIVOT, which DataFusion parses and does not plan.
//!
//! Each becomes a plain subquery before the statement is planned, so every other rule of the
//! language holds for it. The names and the order of the columns are DuckDB's.

mod longer;
mod wider;

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, SelectItem, SetExpr, TableFactor, VisitMut, VisitorMut, With,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use geostrata_model::{Error, Field, Result, folded};

use crate::query::Run;
use crate::statement::template;

/// Rewrites every PIVOT and UNPIVOT of a statement. To find the values of `IN (ANY)` or of a
/// subquery, it runs a query.
pub(crate) fn rewrite(run: &Run<'_>, tree: &mut ast::Statement) -> Result<()> {
    let mut rewriter = Rewriter { run, scopes: Vec::new() };
    tree.visit(&mut rewriter).break_value().map_or(Ok(()), Err)
}

/// The error for a statement that does not parse because it has DuckDB's `PIVOT table ON …`.
pub(crate) fn misplaced(tokens: &[TokenWithSpan]) -> Option<Error> {
    let word = tokens.iter().enumerate().find_map(|(index, token)| match &token.token {
        Token::Word(word) if matches!(word.keyword, Keyword::PIVOT | Keyword::UNPIVOT) => {
            (index == 0 || tokens[index - 1].token == Token::LParen).then_some(word)
        }
        _ => None,
    })?;
    Some(Error::invalid(format!("{} follows a table", word.value.to_uppercase())).with_hint(
        "write SELECT * FROM t PIVOT (max(value) FOR name IN (ANY)), \
         or SELECT * FROM t UNPIVOT (value FOR name IN (a, b))",
    ))
}

struct Rewriter<'a> {
    run: &'a Run<'a>,
    /// The WITH clause of each query around the visited place, with its queries up to that place.
    scopes: Vec<Option<With>>,
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        let mut with = query.with.take();
        let ctes = with.as_mut().map(|with| std::mem::take(&mut with.cte_tables));
        self.scopes.push(with);
        for mut cte in ctes.into_iter().flatten() {
            cte.visit(self)?;
            if let Some(Some(with)) = self.scopes.last_mut() {
                with.cte_tables.push(cte);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        query.with = self.scopes.pop().flatten();
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let (subquery, alias) = match &*factor {
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null,
                alias,
            } => {
                let default = default_on_null.as_ref();
                (self.pivot(table, aggregate_functions, value_column, value_source, default), alias)
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let keeps_nulls = *null_inclusion == Some(ast::NullInclusion::IncludeNulls);
                (self.unpivot(table, value, name, columns, keeps_nulls), alias)
            }
            _ => return ControlFlow::Continue(()),
        };
        let subquery = subquery.map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        *factor =
            TableFactor::Derived { lateral: false, subquery, alias: alias.clone(), sample: None };
        ControlFlow::Continue(())
    }
}

impl Rewriter<'_> {
    /// A query from inside the statement, as a statement of its own.
    fn standing_alone(&self, mut query: Box<ast::Query>) -> ast::Statement {
        let clauses = self.scopes.iter().flatten().cloned().chain(query.with.take());
        let all = clauses.reduce(|mut all, with| {
            all.recursive |= with.recursive;
            all.cte_tables.extend(with.cte_tables);
            all
        });
        query.with = all.filter(|with| !with.cte_tables.is_empty());
        ast::Statement::Query(query)
    }

    fn fields(&self, source: &TableFactor) -> Result<Vec<Field>> {
        let query = select_from("SELECT * FROM source", source, |_| {})?;
        Ok(self.run.plan(self.standing_alone(query))?.1)
    }
}

/// A template with `source` as its first table, and with whatever else `fill` gives it.
fn select_from(
    text: &str,
    source: &TableFactor,
    fill: impl FnOnce(&mut ast::Select),
) -> Result<Box<ast::Query>> {
    let mut query = template(text)?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.from[0].relation = source.clone();
        fill(select);
    }
    Ok(query)
}

/// An expression of ours, with each `$N` replaced by one of `parts`.
fn expression(text: &str, parts: &[&Expr]) -> Result<Expr> {
    let tokens = crate::syntax::tokens(text)?;
    let parsed = crate::syntax::parser(tokens, crate::syntax::MAX_DEPTH)?.parse_expr();
    let mut expr = parsed.map_err(crate::syntax::unreadable)?;
    let _ = ast::visit_expressions_mut(&mut expr, |expr| {
        if let Expr::Value(literal) = expr
            && let ast::Value::Placeholder(name) = &literal.value
            && let Some(part) = name[1..].parse().ok().and_then(|it: usize| parts.get(it - 1))
        {
            *expr = (*part).clone();
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(expr)
}

fn column(name: &str) -> Expr {
    Expr::Identifier(Ident::with_quote('"', folded(name)))
}

fn text(value: &str) -> Expr {
    Expr::value(ast::Value::SingleQuotedString(value.to_owned()))
}

fn named(expr: Expr, name: &str) -> SelectItem {
    SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', folded(name)) }
}

/// The members of `(a, b)`, or else the one expression.
fn members(expr: &Expr) -> &[Expr] {
    match expr {
        Expr::Tuple(members) => members,
        Expr::Nested(inner) => members(inner),
        single => std::slice::from_ref(single),
    }
}

/// The column that an expression is, without its table.
fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(names) => names.last().map(|name| name.value.as_str()),
        _ => None,
    }
}
