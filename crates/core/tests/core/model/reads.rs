//! Every way of reading, held against the model's copies.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_core::{Before, Counts, Filter, SchemaChange, Snapshot};
use geostrata_model::{ErrorKind, Extent, Rows};
use rand::Rng;
use rand::seq::IteratorRandom;

use super::content::{
    self, Key, Table, ambiguous, assert_same, changed_keys, key_of, key_values, split,
};
use super::edits::any_key;
use super::{World, id};
use crate::support::{failure, point};

impl World {
    /// Reads every state, and every version at every time.
    pub(super) fn check_states(&mut self) {
        let mut moment = None;
        for state in 0..self.states.len() {
            let now = self.db.state(id(state)).unwrap().moment;
            assert!(moment.replace(now) < Some(now), "moments rise");
            let snapshot = self.db.snapshot_of(id(state));
            if self.pruned.contains(&state) {
                assert_eq!(failure(snapshot), ErrorKind::Pruned);
            } else {
                let snapshot = snapshot.unwrap();
                assert_same(
                    &content::read(&snapshot),
                    &self.states[state],
                    &format!("state {state}"),
                );
                self.check_lookups(&snapshot, state);
            }
            for (name, version) in &self.versions {
                let point = if state % 3 == 1 { now.to_string() } else { state.to_string() };
                let found = self.db.snapshot(&format!("{name}@{point}"));
                let shown = version.at(state);
                let expected = if self.pruned.contains(&shown) {
                    Err(ErrorKind::Pruned)
                } else {
                    Ok(id(shown))
                };
                assert_eq!(found.map(|s| s.id()).map_err(|e| e.kind()), expected, "{name}@{state}");
            }
        }
        for (name, &state) in &self.markers {
            assert_eq!(self.db.snapshot(name).unwrap().id(), id(state));
        }
        for (name, version) in &self.versions {
            let log = self.db.snapshot(name).unwrap().log(None, usize::MAX).unwrap();
            let line = version.line[1..].iter().rev().filter(|state| !self.pruned.contains(state));
            assert!(
                log.iter().map(|state| state.id).eq(line.map(|&state| id(state))),
                "log of {name}"
            );
        }
    }

    /// Finds rows by key and by place.
    fn check_lookups(&mut self, snapshot: &Snapshot, state: usize) {
        let Some(table) = self.states[state].values().choose(&mut self.random) else { return };
        let (view, key) =
            (snapshot.table(&table.label.name).unwrap(), any_key(&mut self.random, table));
        let found = view.get(&key_values(&key)).unwrap().map(|row| split(view.table(), row).1);
        assert_eq!(found.as_ref(), table.rows.get(&key));
        if table.columns.contains_key("shape") {
            let (x, y) = (
                f64::from(self.random.random_range(0..3)),
                f64::from(self.random.random_range(0..2)),
            );
            let extent = Some(Extent { x0: x, y0: y, x1: x + 1.0, y1: y + 1.5 });
            let inside =
                [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)].map(|d| point(x + d.0, y + d.1));
            let found =
                view.scan(&Filter { extent, ..Filter::default() }).unwrap().values().unwrap();
            let found: BTreeMap<_, _> =
                found.into_iter().map(|row| split(view.table(), row)).collect();
            let mut expected = table.rows.clone();
            expected.retain(|_, row| row.get("shape").is_some_and(|shape| inside.contains(shape)));
            assert_eq!(found, expected, "state {state} within {extent:?}");
        }
    }

    /// Compares every pair among the heads and a sample of the other kept states.
    pub(super) fn check_all_diffs(&mut self) {
        let mut states: BTreeSet<usize> = (0..6).map(|_| self.any_state()).collect();
        states.extend(self.versions.values().map(|version| version.head()));
        states.iter().for_each(|&from| states.iter().for_each(|&to| self.check_diff(from, to)));
    }

    pub(super) fn check_diff(&self, from: usize, to: usize) {
        let (old, new, what) =
            (&self.states[from], &self.states[to], format!("diff {from} to {to}"));
        let [first, second] = [from, to].map(|state| self.db.snapshot_of(id(state)).unwrap());
        let diff = first.diff(&second).unwrap();
        if ambiguous(old, new) {
            return;
        }
        let dropped = old.values().filter(|table| table.within(new).is_none());
        let dropped: Vec<Table> =
            dropped.map(|t| Table { rows: BTreeMap::new(), ..t.clone() }).collect();
        for table in new.values().chain(&dropped) {
            let (then, now) = (table.within(old), table.within(new));
            let found =
                diff.tables.iter().find(|diff| Table::defined(diff.table()).label == table.label);
            assert_eq!(found.is_some(), then != now, "{what}: {}", table.label.name);
            let Some(found) = found else { continue };
            let redefined =
                then.map(|t| (&t.label, &t.columns)) != now.map(|t| (&t.label, &t.columns));
            assert_eq!(!found.schema_changes().is_empty(), redefined, "{what}");
            assert_eq!(found.schema_changes().contains(&SchemaChange::DropTable), now.is_none());
            let mut rows = table.rows_in(old);
            let keys = changed_keys(&rows, &table.rows);
            let absent = |rows: &BTreeMap<Key, _>| {
                keys.iter().filter(|k| !rows.contains_key(*k)).count() as u64
            };
            let (inserted, deleted) = (absent(&rows), absent(&table.rows));
            let updated = keys.len() as u64 - inserted - deleted;
            assert_eq!(found.counts(), Counts { inserted, updated, deleted }, "{what}");
            for change in found.row_changes(usize::MAX).unwrap() {
                let before = change.old.map(|row| split(found.table(), row).1);
                assert_eq!(before, rows.remove(&key_of(&change.key)), "{what}");
                rows.extend(change.new.map(|row| split(found.table(), row)));
            }
            assert_eq!(changed_keys(&rows, &table.rows), BTreeSet::new(), "{what}");
            assert_eq!(
                found.rows(Before::Include).unwrap().collect().unwrap().num_rows(),
                keys.len()
            );
        }
    }

    /// A follower that stands anywhere within a window is right once it has applied it.
    pub(super) fn check_window(&mut self) {
        let name = self.any_version();
        let upto = self.random.random_range(self.horizon..self.states.len());
        let after = self.random.random_range(upto.saturating_sub(16)..=upto);
        let version = &self.versions[&name];
        let Some(table) = self.states[version.at(upto)].values().choose(&mut self.random) else {
            return;
        };
        let what = format!("window {after} to {upto} of {} in {name}", table.label.name);
        let window = self
            .db
            .snapshot(&format!("{name}@{upto}"))
            .and_then(|end| end.window(&table.label.name, id(after)));
        if after != 0 && after < self.horizon {
            return assert_eq!(failure(window), ErrorKind::Pruned, "{what}");
        }
        let window = window.unwrap_or_else(|error| panic!("{what}: {error}"));
        let written = window.rows(&Filter::default()).unwrap().values().unwrap().into_iter();
        let written: BTreeMap<_, _> =
            written.map(|row| split(window.view().table(), row)).collect();
        let vacated = window.key_changes().unwrap().into_iter().map(|change| key_of(&change.old));
        let mut deleted: BTreeSet<Key> = vacated.filter(|key| !written.contains_key(key)).collect();
        deleted.extend(window.deleted().unwrap().iter().map(|gone| key_of(&gone.key)));
        for position in (after..=upto).take(if after == 0 { 1 } else { usize::MAX }) {
            let held = &self.states[version.at(position)];
            if ambiguous(held, &self.states[version.at(upto)]) {
                return;
            }
            let mut rows = table.rows_in(held);
            rows.extend(written.clone());
            rows.retain(|key, _| !deleted.contains(key));
            assert_eq!(
                changed_keys(&rows, &table.rows),
                BTreeSet::new(),
                "{what}, from {position}"
            );
        }
        if after != 0 && version.at(after) == version.at(upto) {
            assert_eq!(written.len() + deleted.len(), 0, "{what}");
        }
    }
}
