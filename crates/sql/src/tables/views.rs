//! Saved views as tables.

use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, TableSource};
use datafusion::sql::sqlparser::ast::{self, OrderByExpr, OrderByKind};
use geostrata_core::{SavedView, Snapshot};
use geostrata_model::{Error, Field, Result, folded};

use super::{Catalog, locked};
use crate::error::ours;
use crate::query::Run;
use crate::statement::{self, MAX_QUERIES};
use crate::syntax::with_room;
use crate::views::ViewSource;

/// How many levels of views there may be, each reading the next.
const MAX_NESTING: usize = 16;

impl Catalog<'_> {
    pub(super) fn view_source(
        &self,
        at: Snapshot,
        view: &SavedView,
    ) -> Result<Arc<dyn TableSource>> {
        self.count_table()?;
        let (plan, fields) = self.plan_view(at, view)?;
        self.note_columns(&fields);
        Ok(Arc::new(ViewSource::new(plan, &fields).map_err(ours)?))
    }

    fn count_queries(&self, queries: usize) -> Result<()> {
        let mut size = locked(&self.size);
        size.queries_in_views += queries;
        if size.queries_in_views > MAX_QUERIES {
            return Err(Error::invalid(format!(
                "the views of a statement may have at most {MAX_QUERIES} SELECTs, JOINs and UNIONs"
            )));
        }
        Ok(())
    }

    /// Plans a view's query, in which plain names mean the tables and views of `at`.
    pub fn plan_view(&self, at: Snapshot, view: &SavedView) -> Result<(LogicalPlan, Vec<Field>)> {
        let this = (at.id(), folded(&view.name));
        if self.enclosing_views.contains(&this) {
            return Err(Error::invalid(format!("view {} reads itself", view.name)));
        }
        if self.enclosing_views.len() >= MAX_NESTING {
            return Err(Error::invalid(format!("views may be nested at most {MAX_NESTING} deep")));
        }
        let plan = || {
            let mut query = statement::query(&view.query, &[])?;
            self.count_queries(query.queries)?;
            if let (ast::Statement::Query(query), Some(columns)) =
                (&mut query.tree, self.tie_breakers)
            {
                break_ties(query, columns);
            }
            let inner = Self {
                draft: Some(at),
                spellings: query.spellings,
                columns: Default::default(),
                enclosing_views: [&self.enclosing_views[..], &[this]].concat(),
                tie_breakers: None,
                ..self.clone()
            };
            // The planner takes hundreds of kilobytes of stack for each view inside another.
            with_room(move || Run::of(inner).plan(query.tree))
        };
        // The outermost view is the one that the reader knows.
        plan().map_err(
            |error| if self.enclosing_views.is_empty() { within(view, error) } else { error },
        )
    }
}

fn within(view: &SavedView, error: Error) -> Error {
    error.within(format_args!("in view {}", view.name))
}

/// Adds each of a query's columns to its sort keys, if it has any.
fn break_ties(query: &mut ast::Query, columns: usize) {
    if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|it| &mut it.kind) {
        keys.extend((1..=columns).map(|position| OrderByExpr {
            expr: ast::Expr::value(ast::Value::Number(position.to_string(), false)),
            options: Default::default(),
            with_fill: None,
        }));
    }
}
