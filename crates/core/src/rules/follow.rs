//! Keeping rules true to their tables when those get other names, and to their rows when those get
//! other surrogate keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use geostrata_model::{RuleDefinition, Table};

use super::engine::rule_engine;
use crate::Schema;

impl Schema {
    /// This state's form of a table, also across a change of its key, which gives it another id.
    pub(super) fn successor(&self, table: &Table) -> Option<&Arc<Table>> {
        let shares_columns =
            |other: &&Arc<Table>| table.columns.iter().any(|it| other.counterpart(it).is_some());
        self.counterpart(table).or_else(|| self.tables.iter().find(shares_columns))
    }

    /// A rule of `source`, with the names that its tables have here. What cannot be carried over
    /// stays as it is, and is refused at the commit.
    pub(super) fn adopted(&self, rule: &RuleDefinition, source: &Self) -> RuleDefinition {
        let renamed = |name: &str| {
            let then = source.find(name)?;
            self.successor(then).map(|now| now.name.clone()).filter(|now| *now != then.name)
        };
        let mut rule = rule.clone();
        if source.tables.iter().all(|table| renamed(&table.name).is_none()) {
            return rule;
        }
        let rows = rule.exceptions.iter_mut().flat_map(|it| &mut it.rows);
        for name in rule.tables.iter_mut().chain(rows.map(|row| &mut row.table)) {
            renamed(name).into_iter().for_each(|new| *name = new);
        }
        if let Some(sql) = &mut rule.query
            && let Ok(new) = rule_engine().and_then(|it| it.with_tables_renamed(sql, &renamed))
        {
            *sql = new;
        }
        rule
    }

    /// Has the rules follow the tables that had other names in `earlier`.
    pub(crate) fn follow_renames(&mut self, earlier: &Self) {
        self.rules = self.rules.iter().map(|rule| self.adopted(rule, earlier)).collect();
    }

    /// Has the exceptions name rows by their new surrogate keys.
    pub(crate) fn renumber_exceptions(&mut self, table: &Table, moves: &BTreeMap<i64, i64>) {
        let exceptions = self.rules.iter_mut().flat_map(|rule| &mut rule.exceptions);
        for row in exceptions.flat_map(|it| &mut it.rows).filter(|row| table.is_named(&row.table)) {
            if let Some(new) = row.key.parse().ok().and_then(|old| moves.get(&old)) {
                row.key = new.to_string();
            }
        }
    }
}
