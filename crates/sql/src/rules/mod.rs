//! Finding the violations of rules, as the store asks for it.

mod gaps;
mod layer;
mod lineage;
mod query;
mod rename;
mod topology;

use geostrata_core::{Examined, Reads, RuleEngine, Snapshot, Violation};
use geostrata_model::{Extent, Result, RuleDefinition, RuleKind};

pub(crate) struct Rules;

impl RuleEngine for Rules {
    fn reads(&self, sql: &str, state: &Examined<'_>) -> Result<Reads> {
        query::reads(sql, state)
    }

    fn with_tables_renamed(
        &self,
        sql: &str,
        renamed: &dyn Fn(&str) -> Option<String>,
    ) -> Result<String> {
        rename::with_tables_renamed(sql, renamed)
    }

    fn violations(
        &self,
        rule: &RuleDefinition,
        state: &Examined<'_>,
        around: Option<&[Vec<Extent>]>,
    ) -> Result<Vec<Violation>> {
        match (&rule.query, rule.kind) {
            (Some(sql), _) => query::violations(sql, state),
            (None, RuleKind::NoGaps) => gaps::gaps(rule, None, state.at, None),
            (None, _) => topology::violations(rule, state.at, around),
        }
    }

    fn new_gaps(
        &self,
        rule: &RuleDefinition,
        before: &Snapshot,
        after: &Snapshot,
        around: Option<&[Extent]>,
    ) -> Result<Vec<Violation>> {
        gaps::gaps(rule, Some(before), after, around)
    }
}
