//! Bringing a parent's changes into a version.

use geostrata_model::{Error, ErrorKind, Result, hint};

use crate::commit::{Base, Pending, commit, net_runs};
use crate::diff::incoming;
use crate::merge::{Merge, Merged, Purpose};
use crate::{By, Database, Digest, MergeOptions, Outcome, Snapshot, StateKind, Version};

/// A version, its base, and its parent, as of one moment.
pub(crate) struct Family {
    pub author: String,
    pub version: Version,
    pub parent: Version,
    pub ancestor: Snapshot,
    pub edit: Snapshot,
    pub target: Snapshot,
    pub resolutions: std::collections::HashMap<crate::merge::Choice, crate::Side>,
}

impl Family {
    /// A merge whose result lies over the parent.
    pub fn merge(&self, options: MergeOptions) -> Merge {
        let sides = [self.ancestor.clone(), self.edit.clone(), self.target.clone()];
        Merge::new(sides, options).with_resolutions(self.resolutions.clone())
    }

    /// A merge whose result lies over the version's own rows, over the parent.
    pub fn merge_in_place(&self, options: MergeOptions) -> Merge {
        self.merge(options).carrying(self.version.id, self.version.own(&self.edit.state))
    }

    /// The version's state that shows the result of a merge, still without any rows.
    pub fn moved_base(&self, merged: &Merged) -> Result<Pending> {
        // Where the parent has not moved, the version already shows the result.
        let changes = if self.ancestor.id() == self.target.id() {
            Vec::new()
        } else {
            incoming([&self.ancestor, &self.edit, &self.target], &merged.work)?
        };
        Ok(Pending {
            base: Base::At(self.target.id()),
            renumbered: merged.renumbered.clone(),
            message: format!("Reconcile with {}", self.parent.name),
            ..Pending::new(
                (&self.version, &self.author),
                StateKind::Reconcile,
                &merged.work,
                changes,
            )
        })
    }

    /// The version's state that shows the result of [`merge_in_place`](Self::merge_in_place).
    pub fn reconciled(&self, merged: &Merged) -> Result<Pending> {
        let own = (self.version.id, self.version.own(&self.edit.state));
        let moves = self.edit.reconciling_moves([&self.ancestor, &self.target], own)?;
        Ok(Pending { runs: net_runs(&merged.work, None)?, moves, ..self.moved_base(merged)? })
    }
}

/// Runs `work` again when another process has pruned or deleted what it had just read.
pub(crate) fn retrying<T>(work: impl Fn() -> Result<T>) -> Result<T> {
    let lost_race = |result: &Result<T>| {
        result.as_ref().is_err_and(|e| matches!(e.kind(), ErrorKind::Busy | ErrorKind::Pruned))
    };
    (0..4).map(|_| work()).find(|result| !lost_race(result)).unwrap_or_else(work)
}

impl Database {
    pub(crate) fn family(&self, id: crate::VersionId) -> Result<Family> {
        self.store.catalog.read(|tx| {
            let version = tx.version(id)?;
            let root = || {
                Error::invalid("default has no parent")
                    .with_hint(hint!("name another version; " {strata version list} " shows them"))
            };
            let parent = tx.version(version.parent.ok_or_else(root)?)?;
            let load = |state| Snapshot::load(&self.store, tx, state);
            let (ancestor, edit, target) =
                (load(version.base)?, load(version.head)?, load(parent.head)?);
            let (author, resolutions) = (self.author(), tx.resolutions(id)?);
            Ok(Family { author, resolutions, version, parent, ancestor, edit, target })
        })
    }

    /// Brings the parent's changes into a version. While a conflict is open, nothing changes.
    pub fn reconcile(&self, version: &str, options: MergeOptions) -> Result<Outcome> {
        let (version, _lock) = self.lock_version(self.version(version)?.id)?;
        retrying(|| {
            let family = self.family(version.id)?;
            let digest = || {
                let states = [&family.edit, &family.target].map(Snapshot::token);
                Digest::of(("reconcile", version.id, states))
            };
            if family.ancestor.id() == family.target.id() {
                let seen = self.preview.decide(|| Ok(digest()))?;
                return Ok(Outcome { seen, ..Outcome::default() });
            }
            let merged = family.merge_in_place(options).run(self.purpose())?;
            if let Some(stopped) = self.stopped(&version, &merged, options.by)? {
                return Ok(stopped);
            }
            if options.favor.is_some() {
                self.require_own_result(&family.target, &merged.work)?;
            }
            let pending = family.reconciled(&merged)?;
            let seen = self.preview.decide(|| Ok(digest().with_conflicts(&merged.conflicts)))?;
            let mut outcome =
                Outcome { changes: pending.changes.clone(), seen, ..merged.outcome() };
            if !self.preview.dry_run {
                let read = [family.target.id()];
                outcome.state = commit(&self.store, vec![pending], None, &read)?.pop();
            }
            Ok(outcome)
        })
    }

    pub(crate) fn purpose(&self) -> Purpose {
        if self.preview.dry_run { Purpose::Preview } else { Purpose::Commit }
    }

    /// Reconciles every version, parents first. One that fails or has conflicts stops no other.
    pub fn reconcile_all(&self, options: MergeOptions) -> Result<Vec<(Version, Result<Outcome>)>> {
        let versions = self.versions()?.into_iter().filter(|(_, depth)| *depth > 0);
        let versions = versions.map(|(version, _)| version);
        Ok(self.write_each(versions, |version| self.reconcile(&version.name, options)))
    }

    /// The outcome of a merge that has open conflicts. How they were found is remembered, so
    /// that listing and resolving them finds the same ones.
    pub(crate) fn stopped(
        &self,
        version: &Version,
        merged: &Merged,
        by: By,
    ) -> Result<Option<Outcome>> {
        let conflicts = merged.open_conflicts();
        if conflicts.is_empty() {
            return Ok(None);
        }
        let outcome = self.preview.stopped_by(conflicts)?;
        if version.by != by && !self.preview.dry_run {
            self.store
                .catalog
                .write(|tx| tx.update_version(&Version { by, ..tx.version(version.id)? }))?;
        }
        Ok(Some(outcome))
    }
}
