//! Rewriting a rule's query for tables that have been renamed.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Ident, Query, TableFactor, Visit, Visitor};
use geostrata_model::quoting::sql_name;
use geostrata_model::{Error, Result, same_name};

use crate::expression::offset;
use crate::statement;

/// The names after FROM and JOIN that mean tables.
#[derive(Default)]
struct Relations {
    /// Each with whether it has an alias.
    tables: Vec<(Ident, bool)>,
    /// For each query around the present place, the names that its WITH has defined so far, and
    /// those still to come, each with its query.
    scopes: Vec<Scope>,
    /// Every name that any WITH defines.
    defined: Vec<String>,
}

struct Scope {
    visible: Vec<String>,
    coming: Vec<(*const Query, String)>,
}

impl Visitor for Relations {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let all = query.with.iter().flat_map(|with| &with.cte_tables);
        let coming =
            Vec::from_iter(all.map(|it| (&raw const *it.query, it.alias.name.value.clone())));
        let names = Vec::from_iter(coming.iter().map(|(_, name)| name.clone()));
        self.defined.extend_from_slice(&names);
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes.push(Scope { visible: if is_recursive { names } else { Vec::new() }, coming });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.scopes.pop();
        if let Some(Scope { visible, coming }) = self.scopes.last_mut() {
            let ended = coming.iter().filter(|(own, _)| std::ptr::eq(*own, query));
            visible.extend(ended.map(|(_, name)| name.clone()));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, args: None, .. } = factor
            && let [only] = &name.0[..]
            && let Some(name) = only.as_ident()
            && !self.scopes.iter().any(|scope| scope.visible.contains(&name.value))
        {
            self.tables.push((name.clone(), alias.is_some()));
        }
        ControlFlow::Continue(())
    }
}

/// A table keeps its old name as an alias, so that columns which are qualified by it still fit.
pub(super) fn with_tables_renamed(
    sql: &str,
    renamed: &dyn Fn(&str) -> Option<String>,
) -> Result<String> {
    let mut found = Relations::default();
    let _ = statement::query(sql, &[])?.tree.visit(&mut found);
    found.tables.sort_by_key(|(name, _)| std::cmp::Reverse(name.span.start));
    found.tables.dedup_by_key(|(name, _)| name.span.start);
    let mut text = sql.to_owned();
    for (name, has_alias) in found.tables {
        let Some(new) = renamed(&name.value) else { continue };
        if found.defined.iter().any(|defined| same_name(defined, &new)) {
            return Err(Error::invalid(format!("the query defines {new} itself")));
        }
        let bytes = offset(sql, name.span.start)..offset(sql, name.span.end);
        let alias = if has_alias { String::new() } else { format!(" AS {}", &sql[bytes.clone()]) };
        text.replace_range(bytes, &(sql_name(&new) + &alias));
    }
    Ok(text)
}
