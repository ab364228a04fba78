//! Random work on a database and on a plain model of it, which must agree throughout.

mod content;
mod edits;
mod merge;
mod merging;
mod reads;

use std::collections::{BTreeMap, BTreeSet};

use geostrata_core::{Keeps, Outcome, Renumbering, Scope, Side, Unposted};
use geostrata_model::{ErrorKind, StateId};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use self::content::{Content, Key, ambiguous, assert_same, key_values};
use self::edits::{Editor, TABLES};
use crate::support::{TestDb, failure, for_seeds};

#[test]
fn the_store_agrees_with_a_plain_model() {
    for_seeds(0..10, |seed| World::new(seed).run(if seed % 5 == 4 { 200 } else { 70 }));
}

#[derive(Clone, Default)]
struct Version {
    parent: Option<String>,
    base: usize,
    /// The states that it has shown, oldest first, including those from before it was created.
    line: Vec<usize>,
    resolutions: BTreeMap<String, Side>,
}

impl Version {
    fn head(&self) -> usize {
        self.at(usize::MAX)
    }

    fn at(&self, time: usize) -> usize {
        self.line.iter().copied().rfind(|&state| state <= time).unwrap()
    }
}

struct World {
    db: TestDb,
    random: StdRng,
    /// A whole copy for each state id.
    states: Vec<Content>,
    versions: BTreeMap<String, Version>,
    markers: BTreeMap<String, usize>,
    pins: BTreeMap<String, (usize, Keeps)>,
    pruned: BTreeSet<usize>,
    horizon: usize,
    renumbered: Vec<(usize, Renumbering)>,
    /// The surrogate keys of rows that a version has had again after a delete, or from another.
    returned: BTreeSet<Key>,
    /// How many edits are to definitions.
    schema_share: f64,
    /// With only one name for tables, versions meet more often.
    tables: &'static [&'static str],
    /// What has been done, shown when a run fails.
    trace: Vec<String>,
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.trace.iter().for_each(|line| eprintln!("    {line}"));
        }
    }
}

fn id(state: usize) -> StateId {
    StateId(state as u64)
}

fn surrogate_keys(content: &Content) -> BTreeSet<Key> {
    let tables = content.values().filter(|table| table.surrogate);
    tables.flat_map(|table| table.rows.keys().cloned()).collect()
}

impl World {
    fn new(seed: u64) -> Self {
        let root = Version { line: vec![0], ..Version::default() };
        let (markers, pins, pruned, renumbered, returned, trace) = Default::default();
        Self {
            db: TestDb::new(seed),
            random: StdRng::seed_from_u64(seed ^ 0x5eed),
            states: vec![Content::new()],
            versions: BTreeMap::from([("default".to_owned(), root)]),
            schema_share: [0.0, 0.1, 0.25, 0.45][seed as usize % 4],
            tables: TABLES.get(seed as usize % 7..=seed as usize % 7).unwrap_or(&TABLES),
            horizon: 0,
            markers,
            pins,
            pruned,
            renumbered,
            returned,
            trace,
        }
    }

    fn run(mut self, steps: usize) {
        if self.random.random_bool(0.6) {
            self.edit("default");
        }
        self.create_version("default");
        self.create_version("default");
        for _ in 0..steps {
            let name = self.any_version();
            let is_root = name == "default";
            match self.random.random_range(0..100) {
                0..8 => self.create_version(&name),
                8..10 if !is_root => self.delete_version(&name),
                10..21 if !is_root => self.reconcile(&name),
                21..35 if !is_root => self.post(&name),
                35..44 if !is_root => self.resolve(&name),
                44..47 => self.revert(&name),
                47..51 => self.restore(&name),
                51..54 => self.hold(&name),
                54..58 => self.compress(),
                58..60 => self.db.reopen(),
                _ => self.edit(&name),
            }
            assert_eq!(self.db.newest_state().unwrap(), id(self.states.len() - 1));
            let (from, to) = (self.any_state(), self.any_state());
            self.check_diff(from, to);
            self.check_window();
        }
        self.check_states();
        self.check_all_diffs();
        self.db.assert_sound();
    }

    fn note(&mut self, what: String) {
        self.trace.push(format!("[{}] {what}", self.states.len()));
    }

    fn any_version(&mut self) -> String {
        self.versions.keys().choose(&mut self.random).unwrap().clone()
    }

    fn any_state(&mut self) -> usize {
        (0..self.states.len())
            .filter(|s| !self.pruned.contains(s))
            .choose(&mut self.random)
            .unwrap()
    }

    /// A kept state of a version's line, more likely a recent one.
    fn past_state(&mut self, name: &str) -> usize {
        let kept = self.versions[name].line.iter().rev().filter(|s| !self.pruned.contains(s));
        *kept.take(8).choose(&mut self.random).unwrap()
    }

    /// Whether a key of a table has another id in the second state than in the first.
    fn has_other_id(&self, states: [usize; 2], table: &content::Table, key: &Key) -> bool {
        let [first, second] = states.map(|state| {
            let name = &table.within(&self.states[state])?.label.name;
            let snapshot = self.db.snapshot_of(id(state)).ok()?;
            let table = snapshot.schema().table(name).unwrap();
            let ids = snapshot.row_ids(table).unwrap();
            let own = ids.of(table, &key_values(key)).ok()?;
            Some((table.id, own))
        });
        first.zip(second).is_some_and(|(first, second)| first.0 == second.0 && first != second)
    }

    /// Whether a side has another row under a key of the ancestor. The model knows rows only by
    /// their keys, so such merges are left to the tests of moved rows.
    fn has_passed_keys(&self, [ancestor, edit, target]: [usize; 3]) -> bool {
        self.states[ancestor].values().any(|table| {
            [edit, target].into_iter().any(|side| {
                let rows = table.rows_in(&self.states[side]);
                let mut shared = table.rows.keys().filter(|key| rows.contains_key(*key));
                shared.any(|key| self.has_other_id([ancestor, side], table, key))
            })
        })
    }

    fn head(&self, name: &str) -> Content {
        self.states[self.versions[name].head()].clone()
    }

    /// Takes in the next state, which belongs to `name` and must show `expected` if that is known.
    fn record(&mut self, name: &str, expected: Option<&Content>) {
        let state = self.states.len();
        let found = content::read(&self.db.snapshot_of(id(state)).unwrap());
        expected.inspect(|expected| assert_same(&found, expected, "a new state"));
        assert_eq!(self.db.version(name).unwrap().head, id(state));
        let line = self.versions[name].line.iter().map(|&state| &self.states[state]);
        let once_had = BTreeSet::from_iter(line.flat_map(surrogate_keys));
        let added = &surrogate_keys(&found) - &surrogate_keys(&self.head(name));
        self.returned.extend(&added & &once_had);
        self.states.push(found);
        self.versions.get_mut(name).unwrap().line.push(state);
    }

    /// Notes the rows that a version may be about to get from another state.
    fn note_returned(&mut self, name: &str, source: usize) {
        let gained = &surrogate_keys(&self.states[source]) - &surrogate_keys(&self.head(name));
        self.returned.extend(gained);
    }

    /// Takes in a commit, which makes a state only if it changes something.
    fn committed(&mut self, name: &str, outcome: &Outcome, expected: Option<&Content>) {
        match (outcome.state, expected) {
            (Some(_), Some(expected)) if *expected == self.head(name) => {
                panic!("a needless state: {outcome:?}")
            }
            (Some(_), _) => self.record(name, expected),
            (None, Some(expected)) => assert_same(&self.head(name), expected, "no new state"),
            (None, None) => {}
        }
    }

    fn edit(&mut self, name: &str) {
        let (mut draft, mut content) = (self.db.edit(name).unwrap(), self.head(name));
        let count = *[1, 1, 2, 2, 3, 5].choose(&mut self.random).unwrap();
        let count = if self.random.random_bool(0.02) { 40 } else { count };
        let history = self.states.iter().collect();
        let mut editor = Editor {
            random: &mut self.random,
            draft: &mut draft,
            content: &mut content,
            tables: self.tables,
            history,
        };
        for _ in 0..count {
            self.trace.push(format!(
                "[{}] {name}: {}",
                self.states.len(),
                editor.step(self.schema_share)
            ));
        }
        self.committed(name, &draft.commit("Edit").unwrap(), Some(&content));
    }

    fn restore(&mut self, name: &str) {
        let state =
            if self.random.random_bool(0.7) { self.past_state(name) } else { self.any_state() };
        let (source, mut expected) = (self.states[state].clone(), self.head(name));
        if ambiguous(&source, &expected) {
            return;
        }
        let table = source.values().choose(&mut self.random);
        let now = table.and_then(|table| table.within(&expected)).cloned();
        let scope = match (self.random.random_range(0..3), table, now) {
            (0, Some(table), Some(now))
                if (&now.label, &now.columns) == (&table.label, &table.columns) =>
            {
                let Some(key) = table.rows.keys().chain(now.rows.keys()).choose(&mut self.random)
                else {
                    return;
                };
                if self.has_other_id([state, self.versions[name].head()], table, key) {
                    return;
                }
                let rows = &mut expected.get_mut(&now.label.name).unwrap().rows;
                rows.remove(key);
                rows.extend(table.rows.get(key).map(|row| (key.clone(), row.clone())));
                Scope::Rows(now.label.name, vec![key_values(key)])
            }
            (1, Some(table), now) => {
                now.map(|now| expected.remove(&now.label.name));
                if expected.insert(table.label.name.clone(), table.clone()).is_some() {
                    return;
                }
                Scope::Tables(vec![table.label.name.clone()])
            }
            _ => {
                expected = source;
                Scope::All
            }
        };
        self.note(format!("{name}: restore {scope:?} from {state}"));
        self.note_returned(name, state);
        let source = self.db.snapshot_of(id(state)).unwrap();
        let outcome = self.db.try_change(name, |draft| draft.restore(&source, &scope)).unwrap();
        self.committed(name, &outcome, Some(&expected));
    }

    fn create_version(&mut self, parent: &str) {
        let name = format!("v{}", self.random.random_range(0..5));
        if self.versions.contains_key(&name) {
            return assert_eq!(
                failure(self.db.create_version(&name, parent, "")),
                ErrorKind::Refused
            );
        }
        let past = self.random.random_bool(0.25);
        let base = if past { self.past_state(parent) } else { self.versions[parent].head() };
        self.note(format!("create {name} from {parent}@{base}"));
        self.db.branch(&name, &format!("{parent}@{base}"));
        let line = self.versions[parent].line.iter().copied().filter(|&s| s <= base).collect();
        let version = Version { parent: Some(parent.to_owned()), base, line, ..Version::default() };
        self.versions.insert(name, version);
    }

    fn delete_version(&mut self, name: &str) {
        if self.random.random_bool(0.7) {
            self.post(name);
        }
        let version = self.versions[name].clone();
        let has_children = self.versions.values().any(|v| v.parent.as_deref() == Some(name));
        let unposted = *[Unposted::Refuse, Unposted::Discard].choose(&mut self.random).unwrap();
        let posted = self.states[version.base] == self.head(name);
        self.note(format!("delete {name} {unposted:?}"));
        let deleted = self.db.delete_version(name, unposted);
        if !posted && (has_children || unposted == Unposted::Refuse) {
            return assert_eq!(failure(deleted), ErrorKind::Refused);
        }
        deleted.unwrap();
        self.versions.remove(name);
        for child in self.versions.values_mut().filter(|v| v.parent.as_deref() == Some(name)) {
            child.parent = version.parent.clone();
        }
    }

    /// Sets or lets go of a marker or a pin.
    fn hold(&mut self, version: &str) {
        let (name, state) =
            (format!("h{}", self.random.random_range(0..2)), self.past_state(version));
        self.note(format!("hold {name} at {state}"));
        if self.random.random_bool(0.5) {
            if self.markers.remove(&name).is_some() {
                self.db.delete_marker(&name).unwrap();
            } else {
                self.db.create_marker(&name, &format!("{version}@{state}")).unwrap();
                self.markers.insert(name, state);
            }
        } else if self.pins.remove(&name).is_some() {
            self.db.release_pin(&name).unwrap();
        } else {
            let keeps = *[Keeps::State, Keeps::Onward].choose(&mut self.random).unwrap();
            self.db.pin(&name, "follower", id(state), keeps).unwrap();
            self.pins.insert(name, (state, keeps));
        }
    }

    fn compress(&mut self) {
        let before =
            self.random.random_bool(0.5).then(|| self.random.random_range(0..self.states.len()));
        self.note(format!("compress, pruning before {before:?}"));
        let moment = before.map(|state| self.db.state(id(state)).unwrap().moment);
        let report = self.db.compress(moment).unwrap();
        if let Some(before) = before {
            let onward = self.pins.values().filter(|pin| pin.1 == Keeps::Onward).map(|pin| pin.0);
            let horizon = onward.fold(before, usize::min);
            self.horizon = self.horizon.max(horizon);
            let mut needed: BTreeSet<usize> = (horizon..self.states.len()).collect();
            needed.extend(self.markers.values().chain(self.pins.values().map(|pin| &pin.0)));
            needed.extend(self.versions.values().flat_map(|v| [v.base, v.head(), v.at(horizon)]));
            let is_pruned = |&state: &usize| self.db.state(id(state)).unwrap().pruned;
            let pruned: BTreeSet<usize> = (0..self.states.len()).filter(is_pruned).collect();
            assert!(pruned.difference(&self.pruned).all(|state| !needed.contains(state)));
            let report = report.pruned.unwrap();
            assert_eq!(
                (report.horizon, report.states),
                (id(self.horizon), pruned.len() - self.pruned.len())
            );
            self.pruned = pruned;
        }
        self.check_states();
    }
}
