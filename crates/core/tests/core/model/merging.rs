//! Reconcile, post, resolve and revert, held against the model's merge.

use std::collections::BTreeMap;

use geostrata_core::{
    By, ConflictFilter, ConflictKind, MergeOptions, Outcome, Renumbering, Scope, Side,
};
use geostrata_model::{ErrorKind, Result};
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::content::{Content, assert_same, key_of, key_values};
use super::merge::{Conflict, Merge};
use super::{World, id};
use crate::support::SIDES;

/// What the model makes of a merge: the result, and the conflicts that are open.
type Expected = Option<(Content, Vec<Conflict>)>;

fn assert_conflicts(found: &[geostrata_core::Conflict], expected: &[Conflict]) {
    let describe = |kind, table: &str, key: Option<_>| match key {
        Some(key) => format!("{kind} {table} {key:?}"),
        None => format!("{kind}"),
    };
    let found = found.iter().filter(|conflict| conflict.is_open());
    let mut found: Vec<String> =
        found.map(|c| describe(c.kind, &c.table.name, c.key.as_deref().map(key_of))).collect();
    let mut expected: Vec<String> =
        expected.iter().map(|c| describe(c.kind, &c.table, c.key.clone())).collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "the open conflicts");
}

impl World {
    fn any_options(&mut self) -> MergeOptions {
        let by = if self.random.random_bool(0.25) { By::Object } else { By::Attribute };
        let favor = self.random.random_bool(0.55).then(|| *SIDES.choose(&mut self.random).unwrap());
        MergeOptions { by, favor }
    }

    /// The ancestor, edit and target of a version.
    fn family(&self, name: &str) -> [usize; 3] {
        let version = &self.versions[name];
        [version.base, version.head(), self.versions[version.parent.as_ref().unwrap()].head()]
    }

    fn merge(
        &self,
        sides: [usize; 3],
        options: MergeOptions,
        resolutions: &BTreeMap<String, Side>,
        renumbered: &[Renumbering],
    ) -> Expected {
        if self.has_passed_keys(sides) {
            return None;
        }
        // Keys that earlier merges moved are followed by the tests of constraints instead.
        let mut merge = Merge {
            options,
            resolutions,
            renumbered,
            returned: &self.returned,
            conflicts: Vec::new(),
            collisions: 0,
        };
        let content = merge.run(sides.map(|state| &self.states[state])).ok()?;
        let inherited =
            |(state, _): &(usize, Renumbering)| *state > sides[0] || merge.collisions > 0;
        if self.renumbered.iter().any(inherited) {
            return None;
        }
        merge.conflicts.retain(|conflict| !conflict.open.is_empty());
        Some((content, merge.conflicts))
    }

    /// Whether a merge was refused over keys that have passed to other rows.
    fn is_tangled<T>(&self, sides: [usize; 3], result: &Result<T>) -> bool {
        result.as_ref().is_err_and(|error| error.to_string().contains(" to another row"))
            && self.has_passed_keys(sides)
    }

    /// Compares the conflicts of an outcome, and returns what it should have come to.
    fn merged(&mut self, name: &str, options: MergeOptions, outcome: &Outcome) -> Option<Content> {
        let resolutions = &self.versions[name].resolutions;
        assert!(options.favor.is_none() || !resolutions.is_empty() || outcome.conflicts.is_empty());
        let expected = self.merge(self.family(name), options, resolutions, &outcome.renumbered);
        self.renumbered
            .extend(outcome.renumbered.iter().map(|&moved| (self.states.len() + 1, moved)));
        expected.map(|(content, conflicts)| {
            assert_conflicts(&outcome.conflicts, &conflicts);
            content
        })
    }

    fn rebase(&mut self, name: &str, expected: Option<&Content>) {
        let target = self.family(name)[2];
        self.record(name, expected);
        let version = self.versions.get_mut(name).unwrap();
        if version.base != target {
            version.resolutions.clear();
        }
        version.base = target;
        assert_eq!(self.db.version(name).unwrap().base, id(target));
    }

    pub(super) fn reconcile(&mut self, name: &str) {
        let options = self.any_options();
        self.note(format!("reconcile {name} {:?} {options:?}", self.family(name)));
        let outcome = self.db.reconcile(name, options);
        if self.is_tangled(self.family(name), &outcome) {
            return;
        }
        let outcome = outcome.unwrap();
        let [base, _, target] = self.family(name);
        let expected = self.merged(name, options, &outcome);
        if base != target && outcome.conflicts.is_empty() {
            self.rebase(name, expected.as_ref());
        }
    }

    fn any_scope(&mut self, name: &str) -> Scope {
        let own = self.head(name);
        let Some(table) = own.values().choose(&mut self.random) else { return Scope::All };
        match self.random.random_range(0..6) {
            0 => Scope::Tables(vec![table.label.name.clone()]),
            1 => {
                let base = table.rows_in(&self.states[self.versions[name].base]);
                let keys = super::content::changed_keys(&base, &table.rows);
                let keys = keys.iter().choose_multiple(&mut self.random, 2);
                Scope::Rows(table.label.name.clone(), keys.into_iter().map(key_values).collect())
            }
            _ => Scope::All,
        }
    }

    pub(super) fn post(&mut self, name: &str) {
        let (options, scope) = (self.any_options(), self.any_scope(name));
        self.note(format!("post {name} {:?} {scope:?} {options:?}", self.family(name)));
        let parent = self.versions[name].parent.clone().unwrap();
        let outcome = match self.db.post(name, &scope, options) {
            Ok(outcome) => outcome,
            refused if self.is_tangled(self.family(name), &refused) => return,
            refused => return self.check_refusal(name, &scope, options, refused),
        };
        let merged = self.merged(name, options, &outcome);
        if !outcome.conflicts.is_empty() {
            return;
        }
        let exact = outcome.renumbered.is_empty() || !matches!(scope, Scope::Rows(..));
        let posted =
            merged.as_ref().filter(|_| exact).and_then(|m| select(self.head(&parent), m, &scope));
        self.committed(&parent, &outcome, posted.as_ref());
        let [base, _, target] = self.family(name);
        if base != target || self.db.newest_state().unwrap() == id(self.states.len()) {
            self.rebase(name, merged.as_ref());
        }
        if scope == Scope::All {
            assert_same(&self.head(name), &self.head(&parent), "a posted version");
        }
    }

    fn check_refusal(
        &self,
        name: &str,
        scope: &Scope,
        options: MergeOptions,
        result: Result<Outcome>,
    ) {
        let error = result.unwrap_err();
        // After the merge, the name may stand for no table, or for one with another key.
        let refused =
            matches!(error.kind(), ErrorKind::Refused | ErrorKind::NotFound | ErrorKind::Invalid);
        assert!(refused && *scope != Scope::All, "{error}");
        let family = self.family(name);
        if let Some((merged, _)) =
            self.merge(family, options, &self.versions[name].resolutions, &[])
        {
            assert!(select(self.states[family[2]].clone(), &merged, scope).is_none(), "{error}");
        }
    }

    pub(super) fn resolve(&mut self, name: &str) {
        let options = MergeOptions { favor: None, ..self.any_options() };
        let (family, by) = (self.family(name), Some(options.by));
        self.note(format!("conflicts of {name} {family:?} {by:?}"));
        let Some((_, open)) = self.merge(family, options, &self.versions[name].resolutions, &[])
        else {
            return;
        };
        assert_conflicts(&self.db.conflicts(name, by).unwrap(), &open);
        if open.iter().any(|conflict| conflict.kind == ConflictKind::Schema) {
            return;
        }
        for conflict in open {
            let side = *SIDES.choose(&mut self.random).unwrap();
            let (column, subject) = conflict.open.choose(&mut self.random).unwrap().clone();
            let key = conflict.key.as_ref().map(key_values);
            let filter = ConflictFilter { table: Some(conflict.table), key, column, schema: false };
            self.note(format!("resolve {filter:?} {side}"));
            assert_eq!(self.db.resolve(name, &filter, side, by).unwrap().resolved, 1);
            self.versions.get_mut(name).unwrap().resolutions.insert(subject, side);
        }
        if self.random.random_bool(0.5) {
            self.post(name);
        }
    }

    pub(super) fn revert(&mut self, name: &str) {
        let (state, options) = (self.past_state(name), self.any_options());
        let Some(previous) = state.checked_sub(1).map(|time| self.versions[name].at(time)) else {
            return;
        };
        let sides = [state, previous, self.versions[name].head()];
        self.note(format!("{name}: revert {sides:?} {options:?}"));
        let mut draft = self.db.edit(name).unwrap();
        let conflicts = draft.revert(id(state), options);
        if self.pruned.contains(&previous) {
            return assert_eq!(conflicts.unwrap_err().kind(), ErrorKind::Pruned);
        }
        if self.is_tangled(sides, &conflicts) {
            return;
        }
        let (conflicts, outcome) = (conflicts.unwrap(), draft.commit("Revert").unwrap());
        let expected = self.merge(sides, options, &BTreeMap::new(), &outcome.renumbered);
        self.renumbered.extend(outcome.renumbered.iter().map(|&moved| (self.states.len(), moved)));
        let expected = expected.map(|(content, open)| {
            assert_conflicts(&conflicts, &open);
            if open.is_empty() { content } else { self.head(name) }
        });
        self.note_returned(name, previous);
        self.committed(name, &outcome, expected.as_ref());
    }
}

/// The parent with a selection of the merged changes; none where that might be refused.
fn select(mut parent: Content, merged: &Content, scope: &Scope) -> Option<Content> {
    match scope {
        Scope::All => return Some(merged.clone()),
        Scope::Several(scopes) => {
            return scopes.iter().try_fold(parent, |parent, scope| select(parent, merged, scope));
        }
        Scope::Tables(names) => {
            let table = merged.get(&names[0])?;
            parent.retain(|_, other| !other.label.is(&table.label));
            if parent.insert(names[0].clone(), table.clone()).is_some() {
                return None;
            }
        }
        Scope::Rows(name, keys) => {
            let ours = merged.get(name)?;
            let theirs = parent
                .get_mut(name)
                .filter(|t| (&t.label, &t.columns) == (&ours.label, &ours.columns))?;
            for key in keys.iter().map(|key| key_of(key)) {
                match ours.rows.get(&key) {
                    Some(row) => drop(theirs.rows.insert(key, row.clone())),
                    None => drop(theirs.rows.remove(&key)?),
                }
            }
        }
    }
    Some(parent)
}
