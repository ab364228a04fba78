//! A row is one row for life: through delete, revert, restore, reconcile and prune.

use std::collections::HashSet;

use geostrata_core::{ConflictKind, MergeOptions, NewTable, Outcome, Scope, Side};
use geostrata_model::{StateId, Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Brief, SIDES, TestDb, favor, fields, for_seeds, poles, values};

const OAK: StateId = StateId(1);

/// State 1 has the trees `1,oak,9,` and `2,ash,5,`. Version `work` starts there.
fn trees(seed: u64) -> TestDb {
    let db = TestDb::new(seed);
    db.change("default", |draft| {
        let columns = [("kind", Type::Text), ("height", Type::Int64), ("note", Type::Text)];
        draft.create_table(NewTable::surrogate("trees", fields(&columns), None))?;
        draft.add("trees", "kind,height", "oak,9")?;
        draft.add("trees", "kind,height", "ash,5")
    });
    db.branch("work", "default");
    db
}

fn fell(db: &TestDb, version: &str) -> StateId {
    db.change(version, |draft| draft.remove("trees", "1"))
}

fn set(db: &TestDb, version: &str, column: &str, value: &str) {
    db.change(version, |draft| draft.set("trees", "1", column, value));
}

fn revert(db: &TestDb, version: &str, state: StateId) -> Outcome {
    let undo = |draft: &mut geostrata_core::Draft| {
        assert_eq!(draft.revert(state, MergeOptions::default())?, []);
        Ok(())
    };
    db.try_change(version, undo).unwrap()
}

fn restore(db: &TestDb, version: &str, state: StateId, scope: &Scope) {
    db.change(version, |draft| draft.restore(&db.snapshot_of(state)?, scope));
}

fn row(key: i64) -> Scope {
    Scope::Rows("trees".into(), vec![vec![key.into()]])
}

/// The oak is deleted in `default`, kept with a new height in `work`, and then back in `default`.
fn kept_and_reverted() -> TestDb {
    let db = trees(1);
    let felled = fell(&db, "default");
    set(&db, "work", "height", "12");
    db.reconcile("work", favor(Side::Edit)).unwrap();
    revert(&db, "default", felled);
    db
}

#[test]
fn a_row_that_one_side_kept_and_the_other_brought_back_is_one_row() {
    let db = kept_and_reverted();
    set(&db, "default", "note", "hollow");
    assert_eq!(db.post_all("work").renumbered, []);
    assert_eq!(db.show("default", "trees"), "1,oak,12,hollow 2,ash,5,");
}

#[test]
fn it_is_still_one_row_when_its_history_has_been_pruned() {
    let db = kept_and_reverted();
    db.prune_all();
    let stopped = db.post("work", &Scope::All, MergeOptions::default()).unwrap();
    let found = Vec::from_iter(stopped.conflicts.iter().map(|it| (it.kind, &*it.detail)));
    let detail = "both brought the row back, and differ in height";
    assert_eq!(found, [(ConflictKind::InsertInsert, detail)]);
    db.post("work", &Scope::All, favor(Side::Edit)).unwrap();
    assert_eq!(db.show("default", "trees"), "1,oak,12, 2,ash,5,");
}

#[test]
fn a_row_that_two_versions_restore_is_one_row() {
    for restored in [Scope::All, Scope::Tables(vec!["trees".into()]), row(1)] {
        for posted in [Scope::All, row(1)] {
            let db = trees(1);
            fell(&db, "default");
            for (version, column, value) in [("a", "height", "12"), ("b", "note", "hollow")] {
                db.branch(version, "default");
                restore(&db, version, OAK, &restored);
                set(&db, version, column, value);
            }
            db.post("a", &posted, MergeOptions::default()).unwrap();
            db.post_all("b");
            assert_eq!(db.show("default", "trees"), "1,oak,12,hollow 2,ash,5,");
        }
    }
}

#[test]
fn a_row_that_is_restored_from_another_version_is_one_row() {
    let db = trees(1);
    let planted = db.change("work", |draft| draft.add("trees", "kind,height", "elm,1"));
    restore(&db, "default", planted, &row(3));
    db.change("work", |draft| draft.set("trees", "3", "height", "2"));
    db.post_all("work");
    assert_eq!(db.show("default", "trees"), "1,oak,9, 2,ash,5, 3,elm,2,");
}

#[test]
fn a_row_that_came_back_to_a_parent_is_the_same_after_the_parent_has_posted() {
    let db = trees(1);
    fell(&db, "work");
    db.branch("child", "work");
    restore(&db, "child", OAK, &row(1));
    set(&db, "child", "note", "hollow");
    set(&db, "default", "height", "12");
    db.reconcile("work", favor(Side::Target)).unwrap();
    db.change("work", |draft| draft.set("trees", "2", "height", "6"));
    db.post_all("work");
    db.catch_up("child");
    assert_eq!(db.show("child", "trees"), "1,oak,12,hollow 2,ash,6,");
}

#[test]
fn reverting_a_delete_again_adds_no_copy() {
    let db = trees(1);
    let felled = fell(&db, "default");
    revert(&db, "default", felled);
    set(&db, "default", "height", "12");
    assert_eq!(revert(&db, "default", felled).state, None);
}

#[test]
fn a_new_row_with_the_key_of_a_deleted_one_is_another_row() {
    for (brings_back, adds) in [("default", "late"), ("late", "default")] {
        let db = trees(1);
        let felled = fell(&db, "default");
        db.branch("late", "default");
        revert(&db, brings_back, felled);
        db.change(adds, |draft| draft.add("trees", "fid,kind", "1,elm"));
        assert_eq!(db.post_all("late").renumbered.len(), 1);
        let expected =
            if adds == "late" { "1,oak,9, 2,ash,5, 3,elm,," } else { "1,elm,, 2,ash,5, 3,oak,9," };
        assert_eq!(db.show("default", "trees"), expected);
    }
}

#[test]
fn an_edit_does_not_pass_to_a_row_that_took_the_deleted_ones_key() {
    for (edits, replaces) in [("work", "default"), ("default", "work")] {
        let db = trees(1);
        set(&db, edits, "note", "condemned");
        fell(&db, replaces);
        db.change(replaces, |draft| draft.add("trees", "fid,kind,height", "1,elm,1"));
        db.prune_all();
        let stopped = db.post("work", &Scope::All, MergeOptions::default()).unwrap();
        assert!(stopped.conflicts[0].detail.contains("deleted it and used its key again"));
        let kept = if replaces == "work" { Side::Edit } else { Side::Target };
        db.post("work", &Scope::All, favor(kept)).unwrap();
        assert_eq!(db.show("default", "trees"), "1,elm,1, 2,ash,5,");
    }
}

#[test]
fn edits_merge_across_a_delete_that_was_taken_back() {
    for is_reverted in [true, false] {
        let db = trees(1);
        set(&db, "work", "note", "hollow");
        let felled = fell(&db, "default");
        if is_reverted {
            revert(&db, "default", felled);
        } else {
            db.change("default", |draft| draft.add("trees", "fid,kind,height", "1,oak,9"));
        }
        set(&db, "default", "height", "12");
        db.post_all("work");
        assert_eq!(db.show("default", "trees"), "1,oak,12,hollow 2,ash,5,");
    }
}

#[test]
fn undoing_a_change_of_key_gives_the_row_its_id_back() {
    for is_reverted in [true, false] {
        let db = poles();
        let id = |tag: &str| {
            let head = db.snapshot("default").unwrap();
            let table = head.schema().table("poles").unwrap();
            head.row_ids(table).unwrap().of(table, &[tag.into()]).unwrap()
        };
        let first = id("P1");
        let moved = db.change("default", |draft| draft.set("poles", "P1", "tag", "P9"));
        if is_reverted {
            revert(&db, "default", moved);
        } else {
            restore(&db, "default", StateId(1), &Scope::All);
        }
        assert_eq!(id("P1"), first);
    }
}

/// Every tree is planted once, with a kind that no other has and that is never edited. So whatever
/// is undone and merged, a key has to keep its kind, and no kind may have two keys.
#[test]
fn no_history_makes_two_rows_of_one() {
    for_seeds(0..16, |seed| {
        let db = trees(seed);
        db.branch("other", "default");
        db.branch("child", "work");
        let mut random = StdRng::seed_from_u64(seed);
        let mut planted = HashSet::from(["1,oak".to_owned(), "2,ash".to_owned()]);
        let mut trace = Vec::new();
        for step in 0..60 {
            let version = *["default", "work", "other", "child"].choose(&mut random).unwrap();
            let head = db.snapshot(version).unwrap();
            let tree = values(&head, "trees").choose(&mut random).map(|row| row[0].to_string());
            let past = head.log(None, 6).unwrap().choose(&mut random).unwrap().clone();
            let options = favor(*SIDES.choose(&mut random).unwrap());
            let action = match (random.random_range(0..20), tree) {
                (0..4, Some(key)) => {
                    db.change(version, |draft| draft.remove("trees", &key));
                    format!("delete {key}")
                }
                (4..8, Some(key)) => {
                    db.change(version, |draft| draft.set("trees", &key, "note", &step.to_string()));
                    format!("edit {key}")
                }
                (8..11, _) if past.id != OAK && !db.state(past.previous).unwrap().pruned => {
                    db.try_change(version, |draft| draft.revert(past.id, options).map(drop))
                        .unwrap();
                    format!("revert {} {:?}", past.id, options.favor)
                }
                (11..13, _) => {
                    let source = db.snapshot_of(past.id).unwrap();
                    db.try_change(version, |draft| draft.restore(&source, &Scope::All)).unwrap();
                    format!("restore {}", past.id)
                }
                (13..16, _) if version != "default" => {
                    db.reconcile(version, options).unwrap();
                    format!("reconcile {:?}", options.favor)
                }
                (16..18, _) if version != "default" => {
                    db.post(version, &Scope::All, options).unwrap();
                    format!("post {:?}", options.favor)
                }
                (18, _) => format!("prune {}", db.prune_all().states),
                _ => {
                    let mut draft = db.edit(version).unwrap();
                    let kind = Value::Text(format!("kind {step}"));
                    let key = draft.insert("trees", &[("kind", kind.clone())]).unwrap();
                    draft.commit("Plant").unwrap();
                    planted.insert(format!("{},{kind}", key[0]));
                    format!("plant {}", key[0])
                }
            };
            trace.push(format!("[{}] {version}: {action}", db.newest_state().unwrap()));
            for row in values(&db.snapshot(version).unwrap(), "trees") {
                let tree = format!("{},{}", row[0], row[1]);
                assert!(planted.contains(&tree), "{tree} is a copy:\n{}", trace.join("\n"));
            }
        }
    });
}
