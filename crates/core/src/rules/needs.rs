//! Keeping the tables and columns that rules need from being taken away.

use geostrata_model::{Error, Result, RuleDefinition, hint};

use super::engine;
use crate::Snapshot;

impl Snapshot {
    /// The names of the tables that a rule reads. Fails if it cannot be checked in this state.
    pub(crate) fn tables_of(&self, rule: &RuleDefinition) -> Result<Vec<String>> {
        match &rule.query {
            Some(sql) => engine::rule_engine()?.reads(sql, &self.examined()).map(|it| it.tables),
            None => self.schema.crs_of(rule).map(|_| rule.tables.clone()),
        }
    }

    /// Fails if a rule that `before` had too would now read other columns: a table's next geometry
    /// column, or in a subquery a column of the same name in the query around it.
    fn require_same_meaning(&self, rule: &RuleDefinition, before: &Self) -> Result<()> {
        let Some(old) = before.schema.find_rule(&rule.name) else { return Ok(()) };
        for name in &rule.tables {
            let now = self.schema.table(name)?;
            let geometry = before.schema.successor(now).and_then(|then| then.geometry());
            if geometry.is_some_and(|column| now.counterpart(column).is_none()) {
                return Err(Error::invalid("its geometry would be dropped").in_table(name));
            }
        }
        let (Some(then), Some(now)) = (&old.query, &rule.query) else { return Ok(()) };
        let is_same_query = self.schema.adopted(old, &before.schema).query == rule.query;
        if !is_same_query || self.schema.views != before.schema.views {
            return Ok(());
        }
        let engine = engine::rule_engine()?;
        let Ok(then) = engine.reads(then, &before.examined()) else { return Ok(()) };
        let now = engine.reads(now, &self.examined())?;
        match then.outer_columns.symmetric_difference(&now.outer_columns).next() {
            Some(column) => {
                Err(Error::invalid(format!("a subquery would take {column} for another column")))
            }
            None => Ok(()),
        }
    }

    /// Fails unless a rule can be checked in this state, and means here what it did in `before`.
    pub(crate) fn require_rule_fits(&self, rule: &RuleDefinition, before: &Self) -> Result<()> {
        self.tables_of(rule).and_then(|_| self.require_same_meaning(rule, before))
    }

    /// Fails if the changes since `before` have taken away something that a rule needs.
    pub(crate) fn require_rules_fit(&self, before: &Self) -> Result<()> {
        if self.schema.rules.is_empty() || self.schema == before.schema {
            return Ok(());
        }
        for rule in &self.schema.rules {
            self.require_rule_fits(rule, before).map_err(|error| {
                let message =
                    format!("the rule {} would lack what it needs: {}", rule.name, error.in_full());
                Error::refused(message).with_hint(hint!(
                    "keep what it needs, or first drop the rule with " {strata rule drop}
                ))
            })?;
        }
        Ok(())
    }
}
