//! Followers of change windows, by key and by id, who may see only some rows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use geostrata_core::{Filter, NewTable, OneOf, RowId, Scope, Seen, Side, Sight, Snapshot};
use geostrata_model::{Result, StateId, Table, Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::*;

/// Sees the rows of `sites` in one zone, and no other table.
pub struct Zone(pub i64);

impl Sight for Zone {
    fn of(&self, table: &Table) -> Result<Seen> {
        if table.name != "sites" {
            return Ok(Seen::Nothing);
        }
        Ok(Seen::Rows(vec![Arc::new(OneOf::new(table.column("zone")?, &[self.0.into()])?)]))
    }
}

pub fn sites(seed: u64) -> TestDb {
    let db = TestDb::new(seed);
    let columns = fields(&[("code", Type::Text), ("zone", Type::Int64), ("n", Type::Int64)]);
    db.change("default", |d| {
        d.create_table(NewTable::natural("sites", columns, &["code"])).map(drop)
    });
    db
}

fn id_of(at: &Snapshot, code: &Value) -> RowId {
    let table = at.schema().table("sites").unwrap();
    at.row_ids(table).unwrap().of(table, std::slice::from_ref(code)).unwrap()
}

struct Follower {
    version: &'static str,
    zone: Option<i64>,
    position: StateId,
    by_key: BTreeMap<String, Vec<Value>>,
    by_id: HashMap<RowId, Vec<Value>>,
}

impl Follower {
    fn catch_up(&mut self, db: &TestDb) {
        let (upto, whole) = (db.newest_state().unwrap(), db.snapshot(self.version).unwrap());
        let end = self.zone.map_or(whole.clone(), |z| whole.through(Arc::new(Zone(z))).unwrap());
        let window = end.window("sites", self.position).unwrap();
        let moves = window.key_changes().unwrap();
        let moved: Vec<_> =
            moves.iter().map(|m| self.by_key.remove(&m.old[0].to_string())).collect();
        for (change, row) in moves.iter().zip(moved) {
            self.by_key.extend(row.map(|row| (change.new[0].to_string(), row)));
        }
        for row in window.rows(&Filter::default()).unwrap().values().unwrap() {
            self.by_id.insert(id_of(&end, &row[0]), row.clone());
            self.by_key.insert(row[0].to_string(), row);
        }
        for gone in window.deleted().unwrap() {
            self.by_id.remove(&gone.id);
            self.by_key.remove(&gone.key[0].to_string());
        }
        let mut rows = values(&whole, "sites");
        rows.retain(|row| self.zone.is_none_or(|zone| row[1] == zone.into()));
        let what = format!("{} {:?} from {} to {upto}", self.version, self.zone, self.position);
        assert_eq!(show(&Vec::from_iter(self.by_key.values().cloned())), show(&rows), "{what}");
        // An id that has passed to a key out of sight cannot be reported without naming that key.
        if self.zone.is_some() {
            self.by_id.retain(|id, row| {
                !self.by_key.contains_key(&row[0].to_string()) || *id == id_of(&end, &row[0])
            });
        }
        let mut held = Vec::from_iter(self.by_id.values().cloned());
        held.sort_by_key(|row| row[0].to_string());
        assert_eq!(show(&held), show(&rows), "by id, {what}");
        let (view, ids) = (window.view(), end.row_ids(window.view().table()).unwrap());
        for (id, row) in &self.by_id {
            assert_eq!(ids.find(view, *id).unwrap().as_deref(), Some(&row[..1]), "{what}");
        }
        self.position = upto;
    }
}

#[test]
fn followers_by_key_and_by_id_end_every_window_with_exactly_the_rows_in_sight() {
    for_seeds(0..8, |seed| {
        let (db, mut random) = (sites(seed), StdRng::seed_from_u64(seed));
        db.branch("work", "default");
        let follow = |(version, zone)| {
            let (by_key, by_id) = Default::default();
            Follower { version, zone, position: StateId::EMPTY, by_key, by_id }
        };
        let kinds = [("default", None), ("default", Some(0)), ("work", None), ("work", Some(1))];
        let mut followers = kinds.map(follow);
        for step in 0..60 {
            let version = *["default", "work"].choose(&mut random).unwrap();
            let [code, other] = [(); 2].map(|()| format!("S{}", random.random_range(0..7)));
            let row = format!("{},{step}", random.random_range(0..2));
            // Many of these are refused, which changes nothing.
            let _ = match random.random_range(0..12) {
                0..3 => db.try_change(version, |d| {
                    d.add("sites", "code,zone,n", &format!("{code},{row}"))
                }),
                3..5 => db.try_change(version, |d| d.set("sites", &code, "zone,n", &row)),
                5..8 => db.try_change(version, |d| d.set("sites", &code, "code", &other)),
                8 => db.try_change(version, |d| d.remove("sites", &code)),
                9 => db.reconcile("work", favor(Side::Target)),
                10 => db.post("work", &Scope::All, favor(Side::Edit)),
                _ => db.post(
                    "work",
                    &Scope::Rows("sites".into(), vec![vec![code.into()]]),
                    favor(Side::Edit),
                ),
            };
            followers.iter_mut().filter(|_| random.random_bool(0.25)).for_each(|f| f.catch_up(&db));
        }
    });
}

#[test]
fn a_row_keeps_its_id_through_a_key_change_and_a_post_and_its_old_key_gets_another() {
    let db = sites(1);
    let start = db.change("default", |d| d.add("sites", "code,zone", "A,1"));
    let id = |at: &str, code: &str| id_of(&db.snapshot(at).unwrap(), &code.into());
    let first = id("default", "A");
    db.branch("work", "default");
    db.change("work", |d| d.set("sites", "A", "code", "B"));
    assert_eq!((id("work", "B"), id("default", "A")), (first, first));
    db.post_all("work");
    let window = db.snapshot("default").unwrap().window("sites", start).unwrap();
    let changes = window.key_changes().unwrap();
    let changes =
        Vec::from_iter(changes.iter().map(|c| (c.id, show(&[c.old.clone(), c.new.clone()]))));
    assert_eq!((changes, window.deleted().unwrap()), (vec![(first, "A B".to_owned())], vec![]));
    db.change("default", |d| d.add("sites", "code,zone", "A,2"));
    db.prune_all();
    assert_eq!((id("default", "B"), id("work", "B")), (first, first));
    assert_ne!(id("default", "A"), first);
}

#[test]
fn what_is_out_of_sight_is_in_no_log_history_difference_or_delete() {
    let db = sites(1);
    let start = db.change("default", |d| d.add("sites", "code,zone,n", "A,1,1"));
    db.change("default", |d| d.add("sites", "code,zone,n", "B,2,2"));
    db.change("default", |d| d.remove("sites", "B"));
    db.change("default", |d| d.set("sites", "A", "zone,n", "2,99"));
    let seen = db.snapshot("default").unwrap().through(Arc::new(Zone(1))).unwrap();
    let log = Vec::from_iter(seen.log(None, 9).unwrap().iter().map(|state| state.id.0));
    assert_eq!(log, [5, 2, 1]);
    assert_eq!(seen.row_history("sites", &["B".into()]).unwrap().len(), 0);
    let last = &seen.row_history("sites", &["A".into()]).unwrap()[0].change;
    assert_eq!((last.operation.name(), &last.new), ("DELETE", &None));
    assert_eq!(seen.sibling(start).unwrap().diff(&seen).unwrap().counts().deleted, 1);
    let deleted = seen.window("sites", start).unwrap().deleted().unwrap();
    assert_eq!(
        Vec::from_iter(deleted.iter().map(|gone| (gone.key[0].to_string(), gone.state.0))),
        [("A".into(), 5)]
    );
}
