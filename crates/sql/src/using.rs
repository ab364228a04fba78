//! The columns that joins share by USING.
//!
//! DataFusion takes such a column from one side, even where an outer join has no row of that side,
//! and does not find it in WHERE. So the query is rewritten to say what standard SQL means.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName,
    Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableFactor,
    TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions,
};
use geostrata_model::{Error, Result};

use crate::syntax;

/// Rewrites every SELECT of a statement.
pub(crate) fn spell_out(tree: &mut ast::Statement) -> Result<()> {
    tree.visit(&mut Queries).break_value().map_or(Ok(()), Err)
}

struct Queries;

impl VisitorMut for Queries {
    type Break = Error;

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        let done = body(&mut query.body, query.order_by.as_mut());
        done.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}

fn body(set: &mut SetExpr, order: Option<&mut ast::OrderBy>) -> Result<()> {
    match set {
        SetExpr::Select(it) => select(it, order),
        SetExpr::SetOperation { left, right, .. } => body(left, None).and(body(right, None)),
        _ => Ok(()),
    }
}

/// The side of a join that every row of its result has.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Both,
    Left,
    Right,
    Neither,
}

/// A column that joins share.
struct Shared {
    name: Ident,
    /// The columns of which it is the first that is not null; none if their tables are not known.
    sources: Vec<Expr>,
    /// Whether that differs from the leftmost table's column, which DataFusion would take.
    is_moved: bool,
    /// The tables that are known to have it, by their places.
    tables: Vec<usize>,
}

/// What the FROM clause of one SELECT brings.
#[derive(Default)]
struct Scope {
    shared: Vec<Shared>,
    /// Each table's name, if it has one, and the columns that `*` leaves out of it.
    tables: Vec<(Option<Vec<Ident>>, Vec<Ident>)>,
    has_outer_join: bool,
}

fn unsupported(what: &str) -> Error {
    Error::invalid(format!("{what} is not supported"))
        .with_hint("join with ON, and name the columns")
}

fn select(select: &mut Select, order: Option<&mut ast::OrderBy>) -> Result<()> {
    let mut scope = Scope::default();
    select.from.iter_mut().try_for_each(|from| scope.add(from))?;
    if scope.shared.is_empty() {
        return Ok(());
    }
    let all = Vec::from_iter(scope.shared.iter().filter(|it| !it.sources.is_empty()));
    // Elsewhere than in WHERE, DataFusion finds a column that only two tables share.
    let spelled =
        Vec::from_iter(all.iter().copied().filter(|it| it.is_moved || it.tables.len() > 2));
    replace(&mut select.selection, &all)?;
    replace(&mut select.group_by, &spelled)?;
    replace(&mut select.having, &spelled)?;
    replace(&mut select.qualify, &spelled)?;
    replace(&mut select.named_window, &spelled)?;
    replace(&mut select.distinct, &spelled)?;
    let mut items = Vec::new();
    for mut item in std::mem::take(&mut select.projection) {
        let mut name = None;
        match &item {
            SelectItem::Wildcard(options) if scope.has_outer_join => {
                items.extend(scope.wildcard(options)?);
                continue;
            }
            SelectItem::UnnamedExpr(Expr::Identifier(own)) => {
                let is_moved = |it: &&Shared| it.is_moved && it.name.value == own.value;
                name = spelled.iter().any(is_moved).then(|| own.clone());
            }
            SelectItem::UnnamedExpr(expr) => name = Some(Ident::new(expr.to_string())),
            _ => {}
        }
        let before = item.clone();
        replace(&mut item, &spelled)?;
        // A column of the result keeps the name that the user's words give it.
        items.push(match (item != before, item, name) {
            (true, SelectItem::UnnamedExpr(expr), Some(alias)) => {
                SelectItem::ExprWithAlias { expr, alias }
            }
            (_, item, _) => item,
        });
    }
    if let Some(order) = order {
        // A name in ORDER BY means a column of the result first.
        let is_result = |shared: &Shared| {
            items.iter().any(|item| {
                matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == shared.name.value)
            })
        };
        replace(order, &Vec::from_iter(spelled.iter().copied().filter(|it| !is_result(it))))?;
    }
    select.projection = items;
    Ok(())
}

impl Scope {
    fn add(&mut self, from: &mut TableWithJoins) -> Result<()> {
        let (first, known) = (self.tables.len(), self.shared.len());
        let has_joins = !from.joins.is_empty();
        self.add_table(&mut from.relation, has_joins)?;
        for join in &mut from.joins {
            self.add_table(&mut join.relation, true)?;
            let is_any_moved = self.shared[known..].iter().any(|it| it.is_moved);
            let (kept, constraint) = match &mut join.join_operator {
                JoinOperator::Join(it) | JoinOperator::Inner(it) => (Kept::Both, it),
                JoinOperator::Left(it) | JoinOperator::LeftOuter(it) => (Kept::Left, it),
                JoinOperator::Right(it) | JoinOperator::RightOuter(it) => (Kept::Right, it),
                JoinOperator::FullOuter(it) => (Kept::Neither, it),
                JoinOperator::CrossJoin(_) => continue,
                _ if is_any_moved => return Err(after_moved("this kind of join")),
                _ => {
                    // A semi or anti join leaves a table out, so `*` cannot be spelled by names.
                    self.tables.last_mut().into_iter().for_each(|(name, _)| *name = None);
                    continue;
                }
            };
            let names = match constraint {
                JoinConstraint::Using(names) => names.clone(),
                JoinConstraint::Natural if kept != Kept::Both => {
                    return Err(unsupported("a NATURAL outer join"));
                }
                JoinConstraint::Natural if is_any_moved => {
                    return Err(after_moved("a NATURAL join"));
                }
                JoinConstraint::On(condition) => {
                    let usable = self.shared[known..].iter().filter(|it| !it.sources.is_empty());
                    replace(condition, &Vec::from_iter(usable))?;
                    continue;
                }
                _ => continue,
            };
            self.has_outer_join |= kept != Kept::Both;
            let names = Vec::from_iter(names.iter().filter_map(|it| it.0.last()?.as_ident()));
            let is_moved =
                |it: &Shared| it.is_moved && names.iter().any(|n| n.value == it.name.value);
            let needs_on = self.shared[known..].iter().any(is_moved);
            let tests = names.into_iter().map(|name| self.share(name, kept, first, known));
            let tests = tests.collect::<Result<Vec<_>>>()?;
            if needs_on {
                let tests = tests.into_iter().collect::<Option<Vec<_>>>();
                let condition = tests.and_then(|it| syntax::chain(it, &BinaryOperator::And));
                *constraint = JoinConstraint::On(condition.ok_or_else(unknown_side)?);
            }
        }
        Ok(())
    }

    fn add_table(&mut self, table: &mut TableFactor, is_joined: bool) -> Result<()> {
        let name = match table {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. } => Some(vec![alias.name.clone()]),
            TableFactor::Table { name, args: None, .. } => {
                name.0.iter().map(|part| part.as_ident().cloned()).collect()
            }
            TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } if is_joined => {
                let name = Ident::with_quote('"', format!("table {}", self.tables.len() + 1));
                let own = TableAlias { explicit: true, name, columns: Vec::new(), at: None };
                Some(vec![alias.insert(own).name.clone()])
            }
            TableFactor::NestedJoin { table_with_joins, .. } => {
                let mut inner = Self::default();
                inner.add(table_with_joins)?;
                if inner.shared.iter().any(|it| it.is_moved) {
                    return Err(unsupported("a RIGHT or FULL join by USING in brackets"));
                }
                self.has_outer_join |= inner.has_outer_join;
                self.shared.extend(
                    inner.shared.into_iter().map(|it| Shared { sources: Vec::new(), ..it }),
                );
                None
            }
            _ => None,
        };
        self.tables.push((name, Vec::new()));
        Ok(())
    }

    fn column(&self, table: usize, name: &Ident) -> Option<Expr> {
        let table = self.tables[table].0.iter().flatten();
        let parts = Vec::from_iter(table.chain([name]).cloned());
        (parts.len() > 1).then_some(Expr::CompoundIdentifier(parts))
    }

    /// Notes that the newest table is joined by a column, and gives the test if both sides are known.
    /// The tables and shared columns of this chain of joins start at `first` and `known`.
    fn share(
        &mut self,
        name: &Ident,
        kept: Kept,
        first: usize,
        known: usize,
    ) -> Result<Option<Expr>> {
        let newest = self.tables.len() - 1;
        let earlier = self.shared[known..].iter().position(|it| it.name.value == name.value);
        let mut shared = match earlier {
            Some(place) => self.shared.remove(known + place),
            None => {
                // Among several tables, only their definitions tell which has the column.
                let tables = Vec::from_iter((newest == first + 1).then_some(first));
                let sources = tables.iter().filter_map(|&it| self.column(it, name)).collect();
                Shared { name: name.clone(), sources, is_moved: false, tables }
            }
        };
        let right = self.column(newest, name);
        let test = match (&right, shared.sources.is_empty()) {
            (Some(right), false) => Some(Expr::BinaryOp {
                left: Box::new(shared.value()?),
                op: BinaryOperator::Eq,
                right: Box::new(right.clone()),
            }),
            _ if matches!(kept, Kept::Right | Kept::Neither) => return Err(unknown_side()),
            _ => None,
        };
        match kept {
            Kept::Both if shared.sources.is_empty() => shared.sources.extend(right),
            Kept::Both | Kept::Left => {}
            Kept::Right => (shared.sources, shared.is_moved) = (Vec::from_iter(right), true),
            Kept::Neither => {
                shared.sources.extend(right);
                shared.is_moved = true;
            }
        }
        if shared.is_moved && shared.tables.first() != Some(&first) {
            return Err(unknown_side());
        }
        shared.tables.push(newest);
        self.tables[newest].1.push(name.clone());
        self.shared.push(shared);
        Ok(test)
    }

    /// What `*` stands for.
    fn wildcard(&self, options: &WildcardAdditionalOptions) -> Result<Vec<SelectItem>> {
        let refusal = || unsupported("this form of * over an outer join by USING");
        if !options.to_string().is_empty() {
            return Err(refusal());
        }
        let moved = || self.shared.iter().filter(|it| it.is_moved);
        let named = |it: &Shared| {
            Ok(SelectItem::ExprWithAlias { expr: it.value()?, alias: it.name.clone() })
        };
        let rest = |(place, (table, left_out)): (usize, &(Option<Vec<Ident>>, Vec<Ident>))| {
            let own = moved().filter(|it| it.tables[0] == place).map(|it| &it.name);
            let left_out =
                Vec::from_iter(own.chain(left_out).map(|it| ObjectName::from(vec![it.clone()])));
            let opt_exclude =
                (!left_out.is_empty()).then_some(ExcludeSelectItem::Multiple(left_out));
            let table = SelectItemQualifiedWildcardKind::ObjectName(
                table.clone().ok_or_else(refusal)?.into(),
            );
            Ok(SelectItem::QualifiedWildcard(
                table,
                WildcardAdditionalOptions { opt_exclude, ..options.clone() },
            ))
        };
        moved().map(named).chain(self.tables.iter().enumerate().map(rest)).collect()
    }
}

fn after_moved(what: &str) -> Error {
    unsupported(&format!("{what} after a RIGHT or FULL join by USING"))
}

fn unknown_side() -> Error {
    unsupported("a RIGHT or FULL join by a USING column that the first two tables do not share")
}

impl Shared {
    fn value(&self) -> Result<Expr> {
        if let [only] = &self.sources[..] {
            return Ok(only.clone());
        }
        let text = format!("coalesce({})", vec!["0"; self.sources.len()].join(", "));
        let mut parser = syntax::parser(syntax::tokens(&text)?, syntax::MAX_DEPTH)?;
        let (mut call, mut sources) =
            (parser.parse_expr().map_err(syntax::unreadable)?, self.sources.iter());
        let _ = ast::visit_expressions_mut(&mut call, |expr| {
            if matches!(expr, Expr::Value(_))
                && let Some(source) = sources.next()
            {
                *expr = source.clone();
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(call)
    }
}

/// Puts in the values of shared columns where they are named alone, except in subqueries.
fn replace(tree: &mut impl VisitMut, shared: &[&Shared]) -> Result<()> {
    tree.visit(&mut Replace { shared, depth: 0 }).break_value().map_or(Ok(()), Err)
}

struct Replace<'a> {
    shared: &'a [&'a Shared],
    depth: usize,
}

impl VisitorMut for Replace<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let (Expr::Identifier(name), 0) = (&*expr, self.depth)
            && let Some(shared) = self.shared.iter().find(|it| it.name.value == name.value)
        {
            match shared.value() {
                Ok(value) => *expr = value,
                Err(error) => return ControlFlow::Break(error),
            }
        }
        ControlFlow::Continue(())
    }
}
