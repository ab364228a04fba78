//! Finding the violations that a state has, and those that a write would add.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::AsArray;
use geostrata_model::{Error, Extent, Result, RuleDefinition, RuleKind, geometry};

use super::engine::rule_engine;
use super::{Violation, exceptions_of, in_rule, violation_id};
use crate::{Database, Diff, SchemaChange, Snapshot, TableDiff, parallel};

/// Once this many rows have changed, and they are more than a share of their table, checking all
/// of it is quicker than looking around each.
const MANY_ROWS: u64 = 20_000;
const LARGE_SHARE: u64 = 8;

impl Snapshot {
    /// The violations of every rule, or of the one with this name, with those that have been
    /// accepted. All rows count, but only violations among those in sight are given.
    pub fn validate(&self, rule: Option<&str>) -> Result<Vec<Violation>> {
        let whole = if self.sights.is_empty() { self.clone() } else { self.at(self.id())? };
        let only = rule.map(|name| self.schema.rule(name)).transpose()?;
        let mut found = Vec::new();
        for rule in
            whole.schema.rules.iter().filter(|it| only.is_none_or(|only| only.name == it.name))
        {
            found.extend(whole.all_violations(rule).map_err(|error| match self.sights[..] {
                [] => error,
                _ => Violation::concealed_failure(error),
            })?);
        }
        let mut found = self.disclosed(found)?;
        found.retain(|violation| !violation.is_concealed());
        Ok(found)
    }

    pub(super) fn all_violations(&self, rule: &RuleDefinition) -> Result<Vec<Violation>> {
        let find = || self.completed(rule, &self.tables_of(rule)?, self.find(rule, None)?);
        find().map_err(|error| in_rule(rule, error))
    }

    fn find(
        &self,
        rule: &RuleDefinition,
        around: Option<&[Vec<Extent>]>,
    ) -> Result<Vec<Violation>> {
        rule_engine()?.violations(rule, &self.examined(), around)
    }

    /// Fills in what follows from the rule.
    fn completed(
        &self,
        rule: &RuleDefinition,
        tables: &[String],
        mut found: Vec<Violation>,
    ) -> Result<Vec<Violation>> {
        let exceptions = exceptions_of(rule);
        let crs = self.schema.crs_of(rule)?;
        for violation in &mut found {
            violation.rule.clone_from(&rule.name);
            violation.id = violation_id(rule, &violation.rows, &violation.at);
            let exception = exceptions.get(&violation.id).filter(|it| !violation.exceeds(it.size));
            violation.exception = exception.map(|it| it.reason.clone());
            violation.crs = violation.crs.take().or_else(|| crs.cloned());
            violation.tables = tables.to_vec();
            violation.is_self_contained = rule.kind.is_about_pairs();
        }
        Ok(found)
    }

    /// The violations that this state has and `before` does not, but for accepted ones. `diff`
    /// leads from there to here. Both are judged by this state's rules.
    pub(crate) fn added_violations(&self, before: &Self, diff: &Diff) -> Result<Vec<Violation>> {
        self.require_rules_fit(before)?;
        let mut added = Vec::new();
        for rule in &self.schema.rules {
            added.extend(self.added_to(rule, before, diff).map_err(|error| in_rule(rule, error))?);
        }
        added.retain(|violation| violation.exception.is_none());
        Ok(added)
    }

    fn added_to(
        &self,
        rule: &RuleDefinition,
        before: &Self,
        diff: &Diff,
    ) -> Result<Vec<Violation>> {
        let tables = self.tables_of(rule)?;
        let changes = Vec::from_iter(tables.iter().map(|name| diff.of(self.schema.find(name)?)));
        if changes.iter().flatten().all(|diff| diff.counts().total() == 0) {
            // A query that cannot be run would stop every later write, so it is tried at once.
            let is_same = |old: &RuleDefinition| old.query == rule.query;
            if rule.query.is_some() && !before.schema.find_rule(&rule.name).is_some_and(is_same) {
                self.find(rule, None)?;
            }
            return Ok(Vec::new());
        }
        let around = match rule.kind {
            RuleKind::Query => None,
            _ => {
                let each = changes.iter().map(|it| it.map_or(Ok(Some(Vec::new())), reshaped));
                each.collect::<Result<Option<Vec<_>>>>()?
            }
        };
        if around.as_ref().is_some_and(|around| around.iter().all(Vec::is_empty)) {
            return Ok(Vec::new());
        }
        let before = before.defined_like(self);
        if rule.kind == RuleKind::NoGaps {
            let around = around.as_ref().map(|around| &around[0][..]);
            let gaps = rule_engine()?.new_gaps(rule, &before, self, around)?;
            return self.completed(rule, &tables, gaps);
        }
        let now = self.completed(rule, &tables, self.find(rule, around.as_deref())?)?;
        if now.iter().all(|violation| violation.exception.is_some()) {
            return Ok(Vec::new());
        }
        let then = before.completed(rule, &tables, before.find(rule, around.as_deref())?)?;
        Ok(without_old(now, &then))
    }

    /// This state's rows under the definitions of a later one, whose rules can then read them.
    fn defined_like(&self, later: &Self) -> Self {
        let mut earlier = self.clone();
        earlier.schema = later.schema.clone();
        for (index, now) in later.schema.tables.iter().enumerate() {
            // A table whose key has changed is stored anew, and its old rows fit only the old key.
            if let Some(then) = self.schema.successor(now).filter(|then| !then.is(now)) {
                let mut table = (**then).clone();
                table.name.clone_from(&now.name);
                for column in &now.columns {
                    match table.columns.iter_mut().find(|old| old.is(column)) {
                        Some(old) => old.field.name.clone_from(&column.name),
                        None => table.columns.push(column.clone()),
                    }
                }
                earlier.schema_mut().tables[index] = Arc::new(table);
            }
        }
        earlier
    }
}

/// Takes away each violation that was there before: about the same rows and no larger, or else the
/// same problem at exactly the same place, as when a row has got another key or a line has been split.
fn without_old(mut now: Vec<Violation>, then: &[Violation]) -> Vec<Violation> {
    let kept = HashSet::<String>::from_iter(now.iter().map(|it| it.id.clone()));
    let old = HashMap::<_, _>::from_iter(then.iter().map(|it| (&it.id, it.size)));
    let mut gone = HashMap::<_, usize>::new();
    for violation in then.iter().filter(|it| !kept.contains(&it.id)) {
        *gone.entry((violation.place.clone(), violation.problem.clone())).or_default() += 1;
    }
    now.retain_mut(|violation| {
        if let Some(size) = old.get(&violation.id) {
            let has_grown = violation.exceeds(size.map(|size| size.amount));
            if has_grown {
                violation.mark_as_worse();
            }
            return has_grown;
        }
        let same = gone.get_mut(&(violation.place.clone(), violation.problem.clone()));
        same.filter(|left| **left > 0).map(|left| *left -= 1).is_none()
    });
    now
}

/// The old and new extents of the shapes that differ; none if the whole table should be checked.
fn reshaped(diff: &TableDiff) -> Result<Option<Vec<Extent>>> {
    let rows = diff.counts().total();
    let is_most = rows > MANY_ROWS && rows * LARGE_SHARE > diff.new.all_keys().rows() as u64;
    let is_new = diff.schema_changes().contains(&SchemaChange::CreateTable);
    let Some(column) = diff.table().geometry().filter(|_| !is_most && !is_new) else {
        return Ok(None);
    };
    let parts = parallel::map(diff.changed()?, |changed| {
        let mut extents = Vec::new();
        for batch in diff.pair().larger().batches(changed.len()) {
            let old = diff.old.reader(&changed.old[batch.clone()])?.cells(column, column.ty)?;
            let new = diff.new.reader(&changed.new[batch])?.cells(column, column.ty)?;
            let shapes = old.as_binary::<i32>().iter().zip(new.as_binary::<i32>());
            for (old, new) in shapes.filter(|(old, new)| old != new) {
                for wkb in old.into_iter().chain(new) {
                    extents.extend(geometry::extent(wkb)?);
                }
            }
        }
        Ok(extents)
    })?;
    Ok(Some(parts.concat()))
}

impl Database {
    /// The violations that a write would add, as far as the actor may be told of them.
    pub(crate) fn broken_rules(
        &self,
        before: &Snapshot,
        after: &Snapshot,
        diff: &Diff,
    ) -> Result<Vec<Violation>> {
        let added = after.added_violations(before, diff).map_err(|it| self.failure_of_rules(it))?;
        match self.limit().filter(|_| !added.is_empty()) {
            Some(limit) => after.through(limit.clone())?.disclosed(added),
            None => Ok(added),
        }
    }

    /// A failure to check the rules, as the actor is told of it.
    pub(crate) fn failure_of_rules(&self, error: Error) -> Error {
        if self.limit().is_some() { Violation::concealed_failure(error) } else { error }
    }
}
