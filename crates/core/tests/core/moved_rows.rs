//! Edits, references and ids stay with a row when its key passes to another.

use geostrata_core::{
    Alteration, ConflictKind, Draft, MergeOptions, NewTable, RowId, Rule, Scope, Side, Workspace,
};
use geostrata_model::{ErrorKind, GLOBAL_ID, OnDelete, Result, StateId, Type, Value};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use crate::support::{Brief, TestDb, failure, favor, fields, for_seeds, refer, values};

const START: StateId = StateId(1);
const AT_START: &str = "A,ann,,1 B,bob,,2 C,cy,,3";

/// State 1 has three parcels, each with a meter. Version `work` starts there.
fn parcels(has_global_ids: bool) -> TestDb {
    let db = TestDb::new(1);
    db.change("default", |draft| {
        let mut columns = vec![("pid", Type::Text), ("owner", Type::Text), ("lien", Type::Text)];
        columns.extend(has_global_ids.then_some(("gid", Type::Uuid)));
        draft.create_table(NewTable::natural("parcels", fields(&columns), &["pid"]))?;
        if has_global_ids {
            let default = Rule::Default("gid".into(), GLOBAL_ID.into());
            draft.alter("parcels", Alteration::Constrain(default))?;
        }
        let columns = fields(&[("mid", Type::Text), ("pid", Type::Text)]);
        draft.create_table(NewTable::natural("meters", columns, &["mid"]))?;
        draft.alter("meters", refer("pid", "parcels", OnDelete::Cascade))?;
        for (parcel, meter) in [("A,ann", "1,A"), ("B,bob", "2,B"), ("C,cy", "3,C")] {
            draft.add("parcels", "pid,owner", parcel)?;
            draft.add("meters", "mid,pid", meter)?;
        }
        Ok(())
    });
    db.branch("work", "default");
    db
}

/// Each parcel's key, owner, lien and meters.
fn register(db: &TestDb, version: &str) -> String {
    let head = db.snapshot(version).unwrap();
    let meters = values(&head, "meters");
    let line = |row: &Vec<Value>| {
        let own = meters.iter().filter(|it| it[1] == row[0]).map(|it| it[0].to_string());
        let lien = if row[2] == Value::Null { String::new() } else { row[2].to_string() };
        format!("{},{},{lien},{}", row[0], row[1], Vec::from_iter(own).join("+"))
    };
    Vec::from_iter(values(&head, "parcels").iter().map(line)).join(" ")
}

fn ids(db: &TestDb, keys: [&str; 2]) -> [RowId; 2] {
    let head = db.snapshot("default").unwrap();
    let table = head.schema().table("parcels").unwrap();
    keys.map(|key| head.row_ids(table).unwrap().of(table, &[key.into()]).unwrap())
}

fn change_keys(draft: &mut Draft, moves: &[(&str, &str)]) -> Result<()> {
    let moves = moves.iter().map(|&(old, new)| (vec![old.into()], vec![new.into()]));
    draft.change_keys("parcels", &Vec::from_iter(moves))
}

fn swap(draft: &mut Draft) -> Result<()> {
    change_keys(draft, &[("A", "B"), ("B", "A")])
}

fn rename(draft: &mut Draft) -> Result<()> {
    change_keys(draft, &[("A", "Z")])
}

fn pass_on(draft: &mut Draft) -> Result<()> {
    rename(draft)?;
    draft.add("parcels", "pid,owner", "A,newbie")?;
    draft.add("meters", "mid,pid", "4,A")
}

fn charge_ann(draft: &mut Draft) -> Result<()> {
    draft.set("parcels", "A", "lien", "owes")?;
    draft.add("meters", "mid,pid", "9,A")
}

type Change = fn(&mut Draft) -> Result<()>;
const ROLES: [(&str, &str); 2] = [("work", "default"), ("default", "work")];

#[test]
fn a_restored_row_moves_back_with_its_references_and_its_id() {
    let tables = |names: &[&str]| Scope::Tables(names.iter().map(|&it| it.into()).collect());
    let rows = |keys: &[&str]| {
        Scope::Rows("parcels".into(), keys.iter().map(|&key| vec![key.into()]).collect())
    };
    let mut cases = vec![(rename as Change, rows(&["Z"])), (rename, rows(&["A", "Z"]))];
    for change in [rename as Change, swap, pass_on] {
        let scopes =
            [Scope::All, tables(&["parcels"]), tables(&["meters", "parcels"]), rows(&["A"])];
        cases.extend(scopes.map(|scope| (change, scope)));
    }
    for (case, (change, scope)) in cases.iter().enumerate() {
        for has_global_ids in [true, false] {
            let db = parcels(has_global_ids);
            let first = ids(&db, ["A", "B"]);
            db.change("default", change);
            db.change("default", |draft| draft.restore(&db.snapshot_of(START)?, scope));
            assert_eq!(register(&db, "default"), AT_START, "case {case}");
            assert_eq!(ids(&db, ["A", "B"]), first, "case {case}");
        }
    }
}

#[test]
fn a_restore_does_not_move_a_row_over_one_that_was_not_named() {
    let db = parcels(false);
    db.change("default", pass_on);
    let scope = Scope::Rows("parcels".into(), vec![vec!["Z".into()]]);
    let restored = db.try_change("default", |draft| draft.restore(&db.snapshot_of(START)?, &scope));
    assert_eq!(failure(restored), ErrorKind::DuplicateKey);
}

#[test]
fn an_edit_and_a_new_reference_follow_a_row_whose_key_has_passed_on() {
    let cases = [
        (swap as Change, "A,bob,,2 B,ann,owes,1+9 C,cy,,3", "B"),
        (pass_on, "A,newbie,,4 B,bob,,2 C,cy,,3 Z,ann,owes,1+9", "Z"),
    ];
    for (change, expected, anns_key) in cases {
        for (moves, edits) in ROLES {
            for (has_global_ids, reconciles) in [(true, true), (true, false), (false, true)] {
                let db = parcels(has_global_ids);
                let first = ids(&db, ["A", "C"]);
                db.change(moves, change);
                db.change(edits, charge_ann);
                if reconciles {
                    db.catch_up("work");
                    assert_eq!(register(&db, "work"), expected);
                }
                db.post_all("work");
                assert_eq!(register(&db, "default"), expected);
                assert_eq!(ids(&db, [anns_key, "C"]), first);
            }
        }
    }
}

#[test]
fn a_revert_takes_the_moves_back_and_later_edits_along() {
    for (change, anns_key) in [(swap as Change, "B"), (pass_on, "Z")] {
        for has_global_ids in [true, false] {
            let db = parcels(has_global_ids);
            let first = ids(&db, ["A", "B"]);
            let moved = db.change("default", change);
            db.change("default", |draft| draft.set("parcels", anns_key, "lien", "owes"));
            db.change("default", |draft| draft.revert(moved, MergeOptions::default()).map(drop));
            assert_eq!(register(&db, "default"), "A,ann,owes,1 B,bob,,2 C,cy,,3");
            assert_eq!(ids(&db, ["A", "B"]), first);
        }
    }
}

#[test]
fn an_edit_of_a_row_that_made_way_for_another_is_a_conflict() {
    for has_global_ids in [true, false] {
        let db = parcels(has_global_ids);
        db.change("work", |draft| draft.remove("parcels", "A"));
        db.change("work", |draft| change_keys(draft, &[("B", "A")]));
        db.change("default", |draft| draft.set("parcels", "A", "lien", "owes"));
        let stopped = db.post("work", &Scope::All, MergeOptions::default()).unwrap();
        assert_eq!(stopped.conflicts[0].kind, ConflictKind::DeleteUpdate);
        db.post("work", &Scope::All, favor(Side::Target)).unwrap();
        assert!(register(&db, "default").starts_with("A,bob,,2 B,ann,owes,"));
    }
}

#[test]
fn a_row_with_another_global_id_takes_no_edit_and_no_reference() {
    for (replaces, edits) in ROLES {
        let db = parcels(true);
        db.change(replaces, |draft| draft.remove("parcels", "A"));
        db.change(replaces, |draft| draft.add("parcels", "pid,owner", "A,newbie"));
        db.change(edits, charge_ann);
        let stopped = db.post("work", &Scope::All, MergeOptions::default()).unwrap();
        let mut tables = Vec::from_iter(stopped.conflicts.iter().map(|it| &*it.table.name));
        tables.sort_unstable();
        assert_eq!(tables, ["meters", "parcels"]);
        let kept = if replaces == "work" { Side::Edit } else { Side::Target };
        db.post("work", &Scope::All, favor(kept)).unwrap();
        assert_eq!(register(&db, "default"), "A,newbie,, B,bob,,2 C,cy,,3");
    }
}

#[test]
fn keys_that_both_sides_have_passed_on_differently_are_refused() {
    let db = parcels(false);
    db.change("work", swap);
    db.change("default", rename);
    assert_eq!(failure(db.post("work", &Scope::All, favor(Side::Edit))), ErrorKind::Refused);
    db.change("work", swap);
    db.post_all("work");
    assert_eq!(register(&db, "default"), "B,bob,,2 C,cy,,3 Z,ann,,1");
}

#[test]
fn a_conflict_with_a_change_of_key_names_the_new_key() {
    let db = parcels(false);
    db.change("work", rename);
    db.change("default", |draft| draft.set("parcels", "A", "lien", "owes"));
    let stopped = db.post("work", &Scope::All, MergeOptions::default()).unwrap();
    let detail = "the edit gave the row the key Z, and the target changed lien";
    assert_eq!(stopped.conflicts[0].detail, detail);
}

#[test]
fn moves_that_a_version_has_taken_back_do_not_undo_its_parents() {
    for reconciles in [true, false] {
        let db = parcels(false);
        let first = ids(&db, ["A", "B"]);
        for version in ["work", "work", "default"] {
            db.change(version, swap);
        }
        if reconciles {
            db.catch_up("work");
        }
        let anns_key = if reconciles { "B" } else { "A" };
        db.change("work", |draft| draft.set("parcels", anns_key, "owner", "anne"));
        db.change("default", |draft| draft.set("parcels", "B", "lien", "owes"));
        db.post_all("work");
        assert_eq!(register(&db, "default"), "A,bob,,2 B,anne,owes,1 C,cy,,3");
        assert_eq!(ids(&db, ["B", "A"]), first);
    }
}

#[test]
fn changes_that_were_made_over_an_earlier_state_bring_their_moves_along() {
    for (change, anns_key) in [(swap as Change, "B"), (rename, "Z")] {
        let db = parcels(false);
        let first = ids(&db, ["A", "C"]);
        let mut scratch = db.edit("work").unwrap();
        change(&mut scratch).unwrap();
        let empty = Workspace::new(db.snapshot("work").unwrap());
        let changes = std::mem::replace(&mut *scratch, empty);
        db.change("default", |draft| draft.set("parcels", "C", "lien", "owes"));
        db.change("default", |draft| draft.merge(changes, MergeOptions::default()).map(drop));
        assert_eq!(ids(&db, [anns_key, "C"]), first);
    }
}

#[test]
fn a_partial_post_takes_a_swap_whole_and_with_its_references() {
    let db = parcels(false);
    db.change("work", swap);
    let tables = |names: &[&str]| Scope::Tables(names.iter().map(|&it| it.into()).collect());
    let half = Scope::Rows("parcels".into(), vec![vec!["A".into()]]);
    for scope in [tables(&["parcels"]), Scope::Several(vec![half, tables(&["meters"])])] {
        assert_eq!(failure(db.post("work", &scope, MergeOptions::default())), ErrorKind::Refused);
    }
    db.post("work", &tables(&["parcels", "meters"]), MergeOptions::default()).unwrap();
    assert_eq!(register(&db, "default"), "A,bob,,2 B,ann,,1 C,cy,,3");
}

#[test]
fn moves_in_a_table_that_was_made_apart_move_no_rows_of_its_twin() {
    let db = parcels(false);
    let create = |draft: &mut Draft, rows: [&str; 2]| {
        let columns = fields(&[("lid", Type::Text), ("owner", Type::Text), ("lien", Type::Text)]);
        draft.create_table(NewTable::natural("lots", columns, &["lid"]))?;
        rows.into_iter().try_for_each(|row| draft.add("lots", "lid,owner", row))
    };
    db.change("default", |draft| create(draft, ["B,ann", "A,bob"]));
    let moves = [("A", "B"), ("B", "A")].map(|(old, new)| (vec![old.into()], vec![new.into()]));
    db.change("default", |draft| draft.change_keys("lots", &moves));
    db.change("work", |draft| create(draft, ["A,ann", "B,bob"]));
    db.branch("child", "work");
    db.catch_up("work");
    db.change("work", |draft| draft.set("lots", "A", "owner", "anne"));
    db.change("child", |draft| draft.set("lots", "A", "lien", "owes"));
    db.post_all("child");
    assert_eq!(db.show("work", "lots"), "A,anne,owes B,bob,");
}

/// One side deals the keys out anew, and the other gives each owner a lien and a meter.
#[test]
fn no_shuffle_of_keys_parts_an_owner_from_a_lien_or_a_meter() {
    for_seeds(0..4, |seed| {
        let mut random = StdRng::seed_from_u64(seed);
        let db = parcels(seed % 2 == 0);
        let mut meters = [("ann", "1"), ("bob", "2"), ("cy", "3")].map(|(a, b)| (a, b.to_owned()));
        for round in 0..6 {
            let (moves, edits) = *ROLES.choose(&mut random).unwrap();
            let rows = values(&db.snapshot(edits).unwrap(), "parcels");
            let mut keys = ["A", "B", "C"];
            keys.shuffle(&mut random);
            let pairs = ["A", "B", "C"].into_iter().zip(keys).filter(|(old, new)| old != new);
            let pairs = Vec::from_iter(pairs);
            db.try_change(moves, |draft| change_keys(draft, &pairs)).unwrap();
            db.change(edits, |draft| {
                rows.iter().try_for_each(|row| {
                    let (key, mark) = (row[0].to_string(), format!("{}{round}", row[1]));
                    draft.set("parcels", &key, "lien", &mark)?;
                    draft.add("meters", "mid,pid", &format!("{mark},{key}"))
                })
            });
            if random.random_bool(0.5) {
                db.catch_up("work");
            }
            db.post_all("work");
            let found = register(&db, "default") + " ";
            for (owner, own) in &mut meters {
                *own += &format!("+{owner}{round}");
                assert!(found.contains(&format!(",{owner},{owner}{round},{own} ")), "{found}");
            }
        }
    });
}
