//! Planning a query and starting it.

mod answer;
mod columns;
mod engine;
mod optimizer;
mod rewrite;
mod scope;
mod spool;
mod subplan;
mod subqueries;
mod typing;
mod unordered;

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast;
use geostrata_core::Snapshot;
use geostrata_model::{Error, Field, Result};

pub use self::answer::Answer;
pub(crate) use self::columns::{field_of, stored};
pub(crate) use self::engine::STACK_BYTES;
use crate::Sql;
use crate::error::{caught, ours};
use crate::language::{Names, respell};
use crate::statement::{Spellings, template};
use crate::tables::Catalog;
use crate::watch::Watch;

/// A query in WITH counts each time that it is used, so a short text can mean a vast plan.
const MAX_STEPS: usize = 2000;

/// One statement, from its start to its last row.
pub(crate) struct Run<'a> {
    sql: &'a Sql,
    pub catalog: Catalog<'a>,
    spellings: Arc<Spellings>,
    watch: Watch,
}

impl<'a> Run<'a> {
    /// Plain table names mean those of `draft`, if there is one.
    pub fn new(sql: &'a Sql, draft: Option<&Snapshot>, spellings: Arc<Spellings>) -> Self {
        let watch = Watch::start(&sql.cancel, sql.limits.time);
        Self::of(Catalog::new(sql, draft.cloned(), spellings, watch))
    }

    /// The statement whose tables are those of `catalog`.
    pub fn of(catalog: Catalog<'a>) -> Self {
        let (spellings, watch) = (catalog.spellings.clone(), catalog.watch.clone());
        Self { sql: catalog.sql, catalog, spellings, watch }
    }

    pub fn answer(&self, mut tree: ast::Statement) -> Result<Answer> {
        self.watch.check()?;
        match &mut tree {
            ast::Statement::ShowViews { .. } => {
                tree = ast::Statement::Query(template("SELECT * FROM strata.views")?);
            }
            ast::Statement::ShowTables { .. } => {
                tree = ast::Statement::Query(template("SELECT * FROM strata.tables")?);
            }
            ast::Statement::ExplainTable { table_name, .. } => {
                let mut query = template("SELECT * FROM t")?;
                let _ = ast::visit_relations_mut(&mut query, |name| {
                    *name = table_name.clone();
                    ControlFlow::Break(())
                });
                return Answer::describing(self.answer(ast::Statement::Query(query))?.fields());
            }
            _ => {}
        }
        let (plan, fields) = self.plan(tree)?;
        caught(|| {
            let watch = self.watch.fork();
            let stream = engine::start(self.sql, plan, &watch)?;
            let mut answer = Answer::new(fields, stream, watch);
            answer.memory = self.sql.limits.memory.unwrap_or(usize::MAX);
            Ok(answer)
        })
    }

    /// The plan of a query, before it is optimized, and its columns.
    pub fn plan(&self, mut tree: ast::Statement) -> Result<(LogicalPlan, Vec<Field>)> {
        if let ast::Statement::Query(query) = &mut tree {
            columns::name(&mut query.body);
            columns::order_by_name(query);
        }
        crate::pivot::rewrite(self, &mut tree)?;
        respell(&mut tree)?;
        caught(|| {
            let names = Names(Some(&self.catalog));
            let plan = SqlToRel::new(&names).sql_statement_to_plan(tree).map_err(ours)?;
            let plan = crate::views::inline(plan).map_err(ours)?;
            check(&plan)?;
            let plan = typing::typed(plan).map_err(ours)?;
            let fields = columns::describe(&plan, &|name| self.spelled(name))?;
            Ok((plan, fields))
        })
    }

    /// A word as the statement has it, whatever a table calls its column of that name.
    pub fn spelled_in_text(&self, word: &str) -> String {
        let Spellings { aliases, others } = &*self.spellings;
        aliases.get(word).or(others.get(word)).map_or(word, String::as_str).to_owned()
    }

    fn spelled(&self, name: &str) -> String {
        let Spellings { aliases, others } = &*self.spellings;
        let known = aliases.get(name).cloned().or_else(|| self.catalog.column_spelled(name));
        known.or_else(|| others.get(name).cloned()).unwrap_or_else(|| name.to_owned())
    }
}

/// Fails unless the plan only reads, and is of a size that can be worked on.
fn check(plan: &LogicalPlan) -> Result<()> {
    let mut steps = 0;
    let count = |_: &LogicalPlan| {
        steps += 1;
        Ok(if steps > MAX_STEPS { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    if plan.apply_with_subqueries(count).map_err(ours)? == TreeNodeRecursion::Stop {
        return Err(Error::invalid(format!("the query has more than {MAX_STEPS} steps")));
    }
    let reading = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
    let verdict = reading.with_allow_statements(false).verify_plan(plan);
    verdict.map_err(|_| Error::invalid("a query cannot create or change a table"))
}
