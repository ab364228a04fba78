//! Listing a version's conflicts, and storing what was decided about them.

use geostrata_model::{Error, Result, Value, hint};

use crate::key::Keys;
use crate::merge::Purpose;
use crate::reconcile::retrying;
use crate::{By, Conflict, Database, Decision, Digest, MergeOptions, Side, Snapshot, Version};

/// Which conflicts to resolve. The default is all that are open.
#[derive(Clone, Debug, Default)]
pub struct ConflictFilter {
    /// Only those of this table.
    pub table: Option<String>,
    /// Only those of the row with this key. They are decided afresh even if they had been before.
    pub key: Option<Vec<Value>>,
    /// Only the cell, or the schema conflict, of this column.
    pub column: Option<String>,
    /// No row's, but only those in the definition of `column`, or else of the table as a whole.
    pub schema: bool,
}

/// What resolving did.
#[derive(Clone)]
pub struct Resolved {
    /// How many conflicts something was decided about.
    pub resolved: usize,
    /// The conflicts that are still open.
    pub open: Vec<Conflict>,
    /// After a dry run, the token that binds the decision to what it has shown.
    pub seen: Option<String>,
    /// After a dry run, the merge had the target been kept instead, or the edit if the target is
    /// kept, and then the merge as it would be. They differ by all that hangs on the decision.
    pub effect: Option<[Snapshot; 2]>,
}

impl std::fmt::Debug for Resolved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Resolved");
        fields.field("resolved", &self.resolved).field("open", &self.open).finish_non_exhaustive()
    }
}

/// The token of a listing of conflicts. A decision that expects it covers only those, and is
/// refused if any has changed or has been decided since.
pub fn conflicts_seen(conflicts: &[Conflict]) -> String {
    Digest::of("conflicts").with_conflicts(conflicts).token()
}

impl ConflictFilter {
    fn covers(&self, conflict: &Conflict, decision: &Decision) -> bool {
        let encode = |key: &[Value]| Keys::of_values(&conflict.table, key).ok();
        let same_key = |key: &Vec<Value>| {
            conflict.key.as_ref().is_some_and(|theirs| encode(key) == encode(theirs))
        };
        let same_column = |name: &String| match (&decision.column, &conflict.columns[..]) {
            (Some(column), _) | (None, [column]) => column.to_lowercase() == name.to_lowercase(),
            _ => false,
        };
        let in_definition =
            conflict.key.is_none() && (self.column.is_some() || conflict.columns.is_empty());
        (in_definition || !self.schema)
            && self.table.as_ref().is_none_or(|name| conflict.table.is_named(name))
            && self.key.as_ref().is_none_or(same_key)
            && self.column.as_ref().is_none_or(same_column)
    }
}

impl Database {
    /// The conflicts between a version and its parent, open and resolved. Without `by`, rows are
    /// compared as by the last reconcile that stopped.
    pub fn conflicts(&self, version: &str, by: Option<By>) -> Result<Vec<Conflict>> {
        self.conflicts_of(&self.version(version)?, by)
    }

    pub(crate) fn conflicts_of(&self, version: &Version, by: Option<By>) -> Result<Vec<Conflict>> {
        self.conflicts_through(version, by, |_, find| find())
    }

    /// Like [`conflicts`](Self::conflicts), for a caller that remembers them. `remember` gets a
    /// name that changes whenever they may have, and the way to find them.
    pub fn conflicts_through<T>(
        &self,
        version: &Version,
        by: Option<By>,
        remember: impl Fn(String, &dyn Fn() -> Result<Vec<Conflict>>) -> Result<T>,
    ) -> Result<T> {
        let options = MergeOptions { by: by.unwrap_or(version.by), favor: None };
        retrying(|| {
            let family = self.family(version.id)?;
            // A choice is a hash, so this sum tells any two sets of resolutions apart.
            let resolved = family.resolutions.iter().fold(0_u128, |sum, (choice, &side)| {
                sum.wrapping_add(u128::from_le_bytes(choice.0).rotate_left(side as u32))
            });
            let states = [&family.ancestor, &family.edit, &family.target].map(Snapshot::id);
            let find = || Ok(family.merge_in_place(options).run(Purpose::Preview)?.conflicts);
            remember(format!("conflicts {states:?} {:?} {resolved:x}", options.by), &find)
        })
    }

    /// Decides conflicts. That takes effect at the next reconcile or post, and lapses if either
    /// row changes first. Conflicts that the decision brings to light are covered too, unless it is
    /// [previewed](Self::previewing).
    pub fn resolve(
        &self,
        version: &str,
        filter: &ConflictFilter,
        keep: Side,
        by: Option<By>,
    ) -> Result<Resolved> {
        let (version, _lock) = self.lock_version(self.version(version)?.id)?;
        let options = MergeOptions { by: by.unwrap_or(version.by), favor: None };
        let mut family = self.family(version.id)?;
        let (mut made, mut resolved) = (std::collections::HashSet::new(), 0);
        let mut seen = None;
        let merged = loop {
            let merged = family.merge_in_place(options).run(Purpose::Preview)?;
            let conflicts = &merged.conflicts;
            if self.preview.is_set() && !made.is_empty() {
                break merged;
            }
            if self.preview.is_set() {
                let listed = conflicts_seen(conflicts);
                let mut preview = self.preview.clone();
                preview.expect.take_if(|expected| *expected == listed);
                let which = (&filter.table, &filter.key, &filter.column, filter.schema);
                seen = preview.decide(|| Ok(Digest::of((listed, which, keep))))?;
            }
            // Earlier decisions are overruled only by name, or when nothing else can be meant.
            let nothing_open = made.is_empty() && !conflicts.iter().any(Conflict::is_open);
            let overrules =
                filter.key.is_some() || filter.column.is_some() || filter.schema || nothing_open;
            let before = made.len();
            for conflict in conflicts {
                let wanted = |decision: &&Decision| {
                    (decision.kept.is_none() || overrules) && filter.covers(conflict, decision)
                };
                let new = conflict
                    .decisions
                    .iter()
                    .filter(wanted)
                    .filter(|decision| made.insert(decision.choice));
                resolved += usize::from(new.count() > 0);
            }
            if made.len() == before {
                break merged;
            }
            family.resolutions.extend(made.iter().map(|&choice| (choice, keep)));
        };
        if made.is_empty() {
            let none =
                if merged.conflicts.is_empty() { "no conflicts" } else { "no such conflict" };
            return Err(Error::not_found(format!("version {} has {none}", version.name))
                .with_hint(hint!({strata conflicts(version.name)} " lists them")));
        }
        self.require_own_result(&family.target, &merged.work)?;
        let open = merged.open_conflicts();
        if self.preview.dry_run {
            let other = if keep == Side::Target { Side::Edit } else { Side::Target };
            family.resolutions.extend(made.iter().map(|&choice| (choice, other)));
            let otherwise = family.merge_in_place(options).run(Purpose::Preview)?.work;
            return Ok(Resolved { resolved, open, seen, effect: Some([otherwise, merged.work]) });
        }
        self.store.catalog.write(|tx| {
            tx.update_version(&Version { by: options.by, ..tx.version(version.id)? })?;
            made.iter().try_for_each(|&choice| tx.put_resolution(version.id, choice, keep))
        })?;
        Ok(Resolved { resolved, open, seen: None, effect: None })
    }
}
