//! Who reconciles, resolves and posts, and how much of the result they are told.

use std::sync::Arc;

use geostrata_core::{
    By, Conflict, ConflictFilter, ConflictKind, MergeOptions, Outcome, Posting, Resolved, Review,
    Scope, Seen, Side, Version, conflicts_seen,
};
use geostrata_model::{ErrorKind, Result, StateId, Value};

use crate::session::forbidden;
use crate::{Role, Session};

/// About what a conflict takes in memory.
fn weight(conflict: &Conflict) -> usize {
    let held = |value: &Value| match value {
        Value::Text(text) => text.len(),
        Value::Binary(bytes) | Value::Geometry(bytes) => bytes.len(),
        _ => 0,
    };
    let values = [&conflict.ancestor, &conflict.edit, &conflict.target].into_iter().flatten();
    2 * size_of::<Conflict>()
        + values.flatten().map(|it| size_of::<Value>() + held(it)).sum::<usize>()
}

impl Session {
    /// Brings the parent's changes into a version.
    pub fn reconcile(&self, version: &str, options: MergeOptions) -> Result<Outcome> {
        let version = self.writable(version)?;
        if options.favor.is_some() {
            self.require_own_changes(&version)?;
        }
        self.told(self.db().reconcile(&version.name, options)?, self.sides_of(&version)?)
    }

    /// Runs `work` for each version that the account may reconcile, parents first.
    pub fn each_reconcilable<T>(
        &self,
        work: impl Fn(&Version) -> Result<T>,
    ) -> Result<Vec<(Version, Result<T>)>> {
        self.require(Role::Editor)?;
        let mine =
            |version: &Version| version.parent.is_some() && self.require_writable(version).is_ok();
        let versions = self.versions()?.into_iter().map(|(version, _)| version).filter(mine);
        Ok(self.db().write_each(versions, work))
    }

    /// What posting a version would make of its parent, as far as the account sees that.
    pub fn review(&self, version: &str, by: By) -> Result<Arc<Review>> {
        let version = self.version(version)?;
        self.db().conflicts_through(&version, Some(by), |name, _| {
            self.remember(format!("{name} {:?} {:?}", version.id, version.parent), || {
                let review = self.db().review(&version, MergeOptions { by, favor: None })?;
                let after = self.in_sight(review.after)?;
                let review = Review {
                    before: self.in_sight(review.before)?,
                    violations: after.disclosed(review.violations)?,
                    after,
                    conflicts: self.seen_conflicts(review.conflicts, self.sides_of(&version)?)?,
                    ..review
                };
                let places = review
                    .violations
                    .iter()
                    .map(|it| 2 * size_of_val(it) + it.place.as_ref().map_or(0, Vec::len));
                let bytes = review.conflicts.iter().map(weight).chain(places).sum::<usize>();
                Ok((review, bytes as u64))
            })
        })
    }

    /// The conflicts between a version and its parent, open and resolved.
    pub fn conflicts(&self, version: &str, by: Option<By>) -> Result<Vec<Conflict>> {
        let version = self.version(version)?;
        self.seen_conflicts(self.db().conflicts(&version.name, by)?, self.sides_of(&version)?)
    }

    /// The same, worked out once for all the pages that are asked of them, and their token.
    pub fn remembered_conflicts(
        &self,
        version: &str,
        by: Option<By>,
    ) -> Result<Arc<(Vec<Conflict>, String)>> {
        let version = self.version(version)?;
        self.db().conflicts_through(&version, by, |name, find| {
            self.remember(name, || {
                let all = find()?;
                let token = conflicts_seen(&all);
                let conflicts = self.seen_conflicts(all, self.sides_of(&version)?)?;
                let bytes = conflicts.iter().map(weight).sum::<usize>();
                Ok(((conflicts, token), bytes as u64))
            })
        })
    }

    /// Decides conflicts.
    pub fn resolve(
        &self,
        version: &str,
        filter: &ConflictFilter,
        keep: Side,
        by: Option<By>,
    ) -> Result<Resolved> {
        let version = self.writable(version)?;
        self.require_own_changes(&version)?;
        let done = self.db().resolve(&version.name, filter, keep, by)?;
        let effect = match done.effect {
            Some([before, after]) => Some([self.in_sight(before)?, self.in_sight(after)?]),
            None => None,
        };
        Ok(Resolved {
            open: self.seen_conflicts(done.open, self.sides_of(&version)?)?,
            effect,
            ..done
        })
    }

    /// Writes a version's changes to its parent. The account has to be able to write to both.
    pub fn post(
        &self,
        version: &str,
        scope: &Scope,
        options: MergeOptions,
        posting: Posting<'_>,
    ) -> Result<Outcome> {
        let version = self.writable(version)?;
        if let Some(parent) = version.parent {
            let parent = self.db().version_by_id(parent)?;
            self.require_writable(&parent).map_err(|error| match error.kind() {
                ErrorKind::Forbidden => error
                    .with_hint(format!("ask the owner of {} or an admin to post it", parent.name)),
                _ => error,
            })?;
        }
        // Even a partial post reconciles everything, and its errors name other rows.
        self.require_own_changes(&version)?;
        for part in scope.parts() {
            let (Some(_), Scope::Rows(table, keys)) = (self.grants(), part) else { continue };
            let head = self.snapshot(&version.name)?;
            let (now, then) = (head.table(table)?, head.sibling(version.base)?.table(table)?);
            for key in keys {
                if now.get(key)?.or(then.get(key)?).is_none() {
                    return Err(forbidden("the selection has a row that is not yours"));
                }
            }
        }
        let outcome = self.db().post_with(&version.name, scope, options, posting)?;
        // Whatever a post changes is the account's own, so it sees all of it.
        Ok(Outcome {
            changes: outcome.changes.clone(),
            ..self.told(outcome, self.sides_of(&version)?)?
        })
    }

    /// The ancestor, the edit and the target of merging a version with its parent.
    fn sides_of(&self, version: &Version) -> Result<[StateId; 3]> {
        let parent = version.parent.map(|id| self.db().version_by_id(id)).transpose()?;
        Ok([version.base, version.head, parent.map_or(version.head, |parent| parent.head)])
    }

    /// The outcome of merging some states, with only what the account sees.
    pub(crate) fn told(&self, outcome: Outcome, sides: [StateId; 3]) -> Result<Outcome> {
        if self.grants().is_none() {
            return Ok(outcome);
        }
        let stopped = !outcome.conflicts.is_empty();
        let conflicts = self.seen_conflicts(outcome.conflicts, sides)?;
        if stopped && conflicts.is_empty() {
            return Err(forbidden("the version has conflicts with rows that are not yours")
                .with_hint(
                    "ask someone who has those rows to resolve them, or to take in the file",
                ));
        }
        let Outcome { state, favored, seen, violations, .. } = outcome;
        let told = Outcome { state, conflicts, violations, favored, seen, ..Outcome::default() };
        let Some(id) = state else { return Ok(told) };
        let after = self.in_sight(self.db().snapshot_of(id)?)?;
        let changes = after.seen_of(after.state().clone())?.map(|state| state.changes);
        let mut renumbered = Vec::new();
        for moved in outcome.renumbered {
            let Some(table) = after.schema().by_id(moved.table) else { continue };
            let row = after.table(&table.name)?.get(&[moved.new.into()])?;
            renumbered.extend(row.map(|_| moved));
        }
        Ok(Outcome { changes: changes.unwrap_or_default(), renumbered, ..told })
    }

    fn seen_conflicts(&self, all: Vec<Conflict>, sides: [StateId; 3]) -> Result<Vec<Conflict>> {
        if self.grants().is_none() || all.is_empty() {
            return Ok(all);
        }
        let sides =
            sides.into_iter().map(|id| self.db().snapshot_of(id)).collect::<Result<Vec<_>>>()?;
        let mut conflicts = Vec::new();
        for mut conflict in all {
            let Conflict { table, ancestor, edit, target, .. } = &mut conflict;
            let (mut shown, mut hidden) = (false, false);
            let mut sees_table = false;
            for (side, at) in [ancestor, edit, target].into_iter().zip(&sides) {
                let seen = self.sees(at, table)?;
                sees_table |= matches!(seen, Seen::Rows(_));
                match side.as_ref().map(|row| seen.includes(table, row)).transpose()? {
                    Some(true) => shown = true,
                    Some(false) => (hidden, *side) = (true, None),
                    None => {}
                }
            }
            // The words may quote another row, or name another table.
            let cascades = !std::mem::take(&mut conflict.cascaded).is_empty();
            if hidden
                || cascades
                || matches!(conflict.kind, ConflictKind::Constraint | ConflictKind::Schema)
            {
                conflict.detail = "it may involve rows or tables that are not yours".to_owned();
            }
            if shown || (conflict.key.is_none() && sees_table) {
                conflicts.push(conflict);
            }
        }
        Ok(conflicts)
    }
}
