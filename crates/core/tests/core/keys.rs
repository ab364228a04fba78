//! Natural and surrogate keys, and the references to them.

use geostrata_core::{Draft, Expect, MergeOptions, NewTable, Unposted, Workspace};
use geostrata_model::{ErrorKind, OnDelete, Result, Type, Value};

use crate::support::{Brief, TestDb, failure, fields, poles, refer, rows};

/// One tree, `1,oak`, and a table of visits that refer to trees. Versions `a` and `b` start there.
fn trees() -> TestDb {
    let db = TestDb::new(2);
    db.change("default", |draft| {
        draft.create_table(NewTable::surrogate("trees", fields(&[("kind", Type::Text)]), None))?;
        let columns = fields(&[("tree", Type::Int64), ("day", Type::Text)]);
        draft.create_table(NewTable::natural("visits", columns, &["tree", "day"]))?;
        draft.alter("visits", refer("tree", "trees", OnDelete::Cascade))?;
        draft.add("trees", "kind", "oak")
    });
    db.branch("a", "default");
    db.branch("b", "default");
    db
}

fn plant_second(draft: &mut Draft, kind: &str) -> Result<()> {
    draft.add("trees", "fid,kind", &format!("2,{kind}"))?;
    draft.add("visits", "tree,day", &format!("2,{kind} day"))
}

fn import_keyless(db: &TestDb, kinds: &[&str]) -> Option<geostrata_model::StateId> {
    let kinds: Vec<Vec<Value>> = kinds.iter().map(|&kind| vec![kind.into()]).collect();
    let file = rows(fields(&[("kind", Type::Text)]), &kinds);
    db.try_change("default", |draft| draft.replace("trees", &file, None).map(drop)).unwrap().state
}

#[test]
fn new_rows_of_all_versions_draw_from_one_counter() {
    let db = trees();
    db.change("a", |draft| draft.add("trees", "kind", "ash"));
    db.change("b", |draft| draft.add("trees", "kind", "elm"));
    assert_eq!([db.post_all("b").renumbered, db.post_all("a").renumbered], [[]; 2]);
    assert_eq!(db.show("default", "trees"), "1,oak 2,ash 3,elm");
}

#[test]
fn the_same_id_with_other_values_is_renumbered_with_its_references() {
    let db = trees();
    db.change("a", |draft| plant_second(draft, "ash"));
    db.change("b", |draft| plant_second(draft, "elm"));
    db.post_all("a");
    let moved = db.post_all("b").renumbered;
    assert_eq!(moved.iter().map(|moved| (moved.old, moved.new)).collect::<Vec<_>>(), [(2, 3)]);
    assert_eq!(db.show("default", "trees"), "1,oak 2,ash 3,elm");
    assert_eq!(db.show("default", "visits"), "2,ash day 3,elm day");
}

#[test]
fn the_same_id_with_the_same_values_is_one_row() {
    let db = trees();
    for version in ["a", "b"] {
        db.change(version, |draft| plant_second(draft, "ash"));
    }
    for version in ["a", "b"] {
        db.post_all(version);
    }
    assert_eq!(db.show("default", "trees"), "1,oak 2,ash");
}

#[test]
fn descendants_follow_a_renumbering() {
    let db = trees();
    db.change("default", |draft| plant_second(draft, "ash"));
    db.change("b", |draft| plant_second(draft, "elm"));
    db.branch("child", "b");
    db.branch("grandchild", "child");
    db.change("grandchild", |draft| {
        draft.set("trees", "2", "kind", "wych elm")?;
        draft.add("visits", "tree,day", "2,later")
    });
    for version in ["b", "child"] {
        db.catch_up(version);
    }
    for version in ["grandchild", "child", "b"] {
        db.post_all(version);
    }
    assert_eq!(db.show("default", "trees"), "1,oak 2,ash 3,wych elm");
    assert_eq!(db.show("default", "visits"), "2,ash day 3,elm day 3,later");
}

#[test]
fn descendants_follow_a_renumbering_by_a_version_that_has_since_been_deleted() {
    let db = trees();
    db.change("default", |draft| plant_second(draft, "ash"));
    db.change("b", |draft| plant_second(draft, "elm"));
    db.branch("child", "b");
    db.change("child", |draft| draft.set("trees", "1", "kind", "holm oak"));
    db.branch("grandchild", "child");
    db.change("grandchild", |draft| draft.add("visits", "tree,day", "2,later"));
    db.post_all("b");
    db.delete_version("b", Unposted::Refuse).unwrap();
    db.catch_up("child");
    db.catch_up("grandchild");
    assert_eq!(db.show("grandchild", "visits"), "2,ash day 3,elm day 3,later");
}

#[test]
fn an_old_file_does_not_overwrite_the_row_that_took_its_id() {
    let db = trees();
    let exported = db.change("b", |draft| plant_second(draft, "elm"));
    db.change("default", |draft| plant_second(draft, "ash"));
    db.catch_up("b");
    let mut file = Workspace::new(db.snapshot_of(exported).unwrap());
    file.update("trees", &[2.into()], &[("kind", "wych elm".into())]).unwrap();
    db.change("b", |draft| draft.merge(file, MergeOptions::default()).map(drop));
    assert_eq!(db.show("b", "trees"), "1,oak 2,ash 3,wych elm");
}

#[test]
fn a_file_from_monday_does_not_undo_tuesday() {
    let db = poles();
    let mut file = Workspace::new(db.snapshot("default").unwrap());
    db.change("default", |draft| draft.set("poles", "P1", "height", "11"));
    file.update("poles", &["P1".into()], &[("material", "iron".into())]).unwrap();
    db.change("default", |draft| draft.merge(file, MergeOptions::default()).map(drop));
    assert_eq!(db.show("default", "poles"), "P1,11,iron,1 P2,20,steel,2");
}

#[test]
fn keyless_rows_are_matched_by_content() {
    let db = trees();
    import_keyless(&db, &["ash", "oak", "ash", "elm"]).unwrap();
    assert_eq!(db.show("default", "trees"), "1,oak 2,ash 3,ash 4,elm");
    assert_eq!(import_keyless(&db, &["elm", "ash", "ash", "oak"]), None);
    import_keyless(&db, &["yew", "elm", "ash"]).unwrap();
    assert_eq!(db.show("default", "trees"), "2,ash 4,elm 5,yew");
}

#[test]
fn a_key_given_twice_is_refused_and_nothing_is_written() {
    let db = poles();
    for tags in [&["7", "7"][..], &["7", "8", "9", "7"], &["9", "7", "1", "2", "7"]] {
        let tags: Vec<Vec<Value>> = tags.iter().map(|&tag| vec![tag.into()]).collect();
        let file = rows(fields(&[("tag", Type::Text)]), &tags);
        let error = db.try_change("default", |d| d.write("poles", &file, Expect::Any)).unwrap_err();
        assert_eq!(
            (error.kind(), error.place().key.as_deref()),
            (ErrorKind::DuplicateKey, Some("7"))
        );
    }
    assert_eq!(db.newest_state().unwrap().0, 1);
}

#[test]
fn deleting_a_referenced_row_is_refused_unless_it_cascades() {
    let db = poles();
    db.change("default", |draft| draft.add("transformers", "tag,pole", "T1,P1"));
    assert_eq!(
        failure(db.try_change("default", |d| d.remove("poles", "P1"))),
        ErrorKind::Constraint
    );
    db.change("default", |d| d.alter("transformers", refer("pole", "poles", OnDelete::Cascade)));
    db.change("default", |draft| draft.remove("poles", "P1"));
    assert_eq!(db.show("default", "transformers"), "");
}

#[test]
fn changing_a_key_carries_its_references() {
    let db = poles();
    db.change("default", |draft| draft.add("transformers", "tag,pole", "T1,P1"));
    db.change("default", |draft| draft.set("poles", "P1", "tag", "P9"));
    assert_eq!(db.show("default", "transformers"), "T1,P9");
}
