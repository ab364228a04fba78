//! Each row has a small integer id, which is the same everywhere and stays for life.

use std::collections::{HashMap, HashSet};

use geostrata_core::{Database, Filter, NewTable};
use geostrata_model::{Rows, Type, Value};

use crate::faults::fail_each_write_and_look;
use crate::support::{Brief, TestDb, fields, poles, show};

/// The id of each row, by its key. Each id must lead back to its row.
fn ids(db: &Database, reference: &str, table: &str) -> HashMap<String, i32> {
    try_ids(db, reference, table).unwrap()
}

fn try_ids(
    db: &Database,
    reference: &str,
    table: &str,
) -> geostrata_model::Result<HashMap<String, i32>> {
    let at = db.snapshot(reference)?;
    let view = at.table(table)?;
    let scan =
        view.scan(&Filter { columns: Some(view.table().key_names()), ..Filter::default() })?;
    let (object_ids, mut ids) = (at.object_ids(view.table())?, Vec::new());
    for batch in scan.read(0)? {
        ids.extend(object_ids.of(batch?.columns())?.values());
    }
    let keys = scan.values()?;
    assert_eq!(object_ids.find(&view, &ids)?, Vec::from_iter(keys.iter().cloned().map(Some)));
    assert_eq!(object_ids.find(&view, &[0, -1, i32::MIN, i32::MAX])?, [None, None, None, None]);
    assert_eq!(HashSet::<&i32>::from_iter(ids.iter().filter(|&&id| id > 0)).len(), ids.len());
    Ok(keys.into_iter().map(|key| show(&[key])).zip(ids).collect())
}

#[test]
fn an_id_is_the_same_in_every_version_and_process_and_outlasts_a_new_key() {
    let mut db = poles();
    db.change("work", |draft| draft.add("poles", "tag", "A"));
    db.change("default", |draft| draft.add("poles", "tag", "B"));
    let (work, parent) = (ids(&db, "work", "poles"), ids(&db, "default", "poles"));
    assert_eq!((work["P1"], work["P2"]), (parent["P1"], parent["P2"]));
    assert_ne!(work["A"], parent["B"]);
    db.change("work", |draft| draft.set("poles", "P1", "tag", "Z"));
    db.change("work", |draft| draft.add("poles", "tag", "P1"));
    db.change("default", |draft| draft.remove("poles", "P2"));
    db.post_all("work");
    assert_eq!(ids(&db, "default@1", "poles")["P2"], parent["P2"]);
    db.prune_all();
    db.reopen();
    let now = ids(&db, "default", "poles");
    assert_eq!((now["A"], now["B"], now["Z"]), (work["A"], parent["B"], parent["P1"]));
    assert!(work.values().chain(parent.values()).all(|&id| id != now["P1"]));
    assert_eq!(ids(&db.copy(2), "default", "poles"), now);
}

#[test]
fn a_small_integer_key_is_its_own_id() {
    let db = TestDb::new(1);
    let keys = [i64::MIN, 0, 1, 1_999_999_999, 2_000_000_000, i32::MAX.into(), 1 << 40];
    db.change("default", |draft| {
        draft.create_table(NewTable::natural("lots", fields(&[("id", Type::Int64)]), &["id"]))?;
        keys.iter()
            .try_for_each(|&key| draft.insert("lots", &[("id", Value::Integer(key))]).map(drop))
    });
    let ids = ids(&db, "default", "lots");
    assert_eq!((ids["1"], ids["1999999999"], ids.len()), (1, 1_999_999_999, keys.len()));
}

#[test]
fn two_processes_agree_whichever_asks_first() {
    let db = poles();
    let other = db.place.open(db.environment.clone()).unwrap();
    for round in 0..4 {
        db.change("work", |draft| draft.add("poles", "tag", &format!("W{round}")));
        db.change("default", |draft| draft.add("poles", "tag", &format!("D{round}")));
        let (ours, theirs) = (ids(&db, "work", "poles"), ids(&other, "default", "poles"));
        assert_eq!((ids(&other, "work", "poles"), ids(&db, "default", "poles")), (ours, theirs));
    }
}

#[test]
fn ids_are_given_out_whole_or_not_at_all() {
    let ask = |db: &TestDb| try_ids(db, "default", "poles").map(drop);
    let expected = HashMap::from([("P1".to_owned(), 1), ("P2".to_owned(), 2)]);
    fail_each_write_and_look(&poles(), ask, |db| assert_eq!(ids(db, "default", "poles"), expected));
}
