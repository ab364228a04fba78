//! The SQL of checks, computed columns and defaults, as the store asks for it.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast::{self, visit_expressions};
use datafusion::sql::sqlparser::tokenizer::Location;
use geostrata_core::{Compiled, Engine, LinkedEngine, Usage};
use geostrata_model::{Column, ColumnId, Error, Field, Result, Table, Type};
use quick_cache::sync::Cache;

use super::{Expression, Planning, plan};
use crate::error::ours;
use crate::predicate::Predicate;
use crate::query::{field_of, stored};
use crate::syntax;
use crate::write::fit;

inventory::submit!(LinkedEngine(&Formulas));

struct Formulas;

/// What has been compiled, by all that it depends on. Planning takes longer than a small commit.
static COMPILED: LazyLock<Cache<String, Arc<dyn Compiled>>> = LazyLock::new(|| Cache::new(1024));

/// One expression about a row of whichever table.
fn tree(sql: &str) -> Result<ast::Expr> {
    let expression = Expression::parse(sql)?;
    if expression.parts.iter().any(|part| part.table.is_some()) {
        return Err(Error::invalid("it can only read its own row")
            .with_hint("name columns without their table"));
    }
    let trees = expression.parts.iter().map(|part| part.tree.clone()).collect();
    syntax::chain(trees, &ast::BinaryOperator::And)
        .ok_or_else(|| Error::invalid("there is no expression"))
}

/// The byte at which a character stands. Lines and columns count characters, from 1.
pub(crate) fn offset(sql: &str, at: Location) -> usize {
    let lines = sql.split_inclusive('\n').take((at.line as usize).saturating_sub(1));
    let start: usize = lines.map(str::len).sum();
    let before = sql[start..].chars().take((at.column as usize).saturating_sub(1));
    start + before.map(char::len_utf8).sum::<usize>()
}

impl Engine for Formulas {
    fn rules(&self) -> &dyn geostrata_core::RuleEngine {
        &crate::rules::Rules
    }

    fn names(&self, sql: &str) -> Result<Vec<(Range<usize>, String)>> {
        let mut names = Vec::new();
        let _ = visit_expressions(&tree(sql)?, |expr| {
            if let ast::Expr::Identifier(name) = expr {
                names.push((
                    offset(sql, name.span.start)..offset(sql, name.span.end),
                    name.value.clone(),
                ));
            }
            ControlFlow::<()>::Continue(())
        });
        names.sort_by_key(|(bytes, _)| bytes.start);
        names.dedup();
        Ok(names)
    }

    fn compile(&self, sql: &str, table: &Table, usage: Usage<'_>) -> Result<Arc<dyn Compiled>> {
        let compile =
            || Formula::new(sql, table, usage).map(|it| Arc::new(it) as Arc<dyn Compiled>);
        match usage {
            // The time is worked out as it is planned.
            Usage::Default(..) => compile(),
            _ => {
                let fields = Vec::from_iter(table.columns.iter().map(|column| &column.field));
                let own =
                    if let Usage::Computed(column) = usage { Some(&column.name) } else { None };
                COMPILED
                    .get_or_insert_with(&serde_json::json!([sql, fields, own]).to_string(), compile)
            }
        }
    }
}

struct Formula {
    expression: Predicate,
    /// What the expression gives.
    result: Field,
    /// What that has to become.
    column: Column,
}

impl Formula {
    fn new(sql: &str, table: &Table, usage: Usage<'_>) -> Result<Self> {
        let (planning, column) = match usage {
            Usage::Check => (
                Planning::Condition,
                Column::new(ColumnId::default(), Field::new("", Type::Boolean)),
            ),
            Usage::Computed(column) => (Planning::Value, column.clone()),
            Usage::Default(column, now) => (Planning::ValueAt(now), column.clone()),
        };
        let mut tree = tree(sql)?;
        crate::spatial::transform::require_precision(&mut tree);
        let (expr, schema) = plan(tree, table, planning)?;
        let result = field_of(&expr.to_field(&*schema).map_err(ours)?.1);
        Ok(Self { expression: Predicate::new(&expr, table)?, result, column })
    }
}

impl Compiled for Formula {
    fn columns(&self) -> &[String] {
        geostrata_core::Condition::columns(&self.expression)
    }

    fn evaluate(&self, cells: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let values = stored(&self.expression.evaluate(cells, rows)?, self.result.ty)?;
        fit(&values, &self.result, &self.column)
    }
}
