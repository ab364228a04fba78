//! The limits on keys, and that a refused change leaves nothing behind.

use geostrata_core::{Action, Draft, Expect, NewTable, RowEdit, Scope};
use geostrata_model::{ErrorKind, OnDelete, Result, StateId, Type, Value};

use crate::support::{Brief, TestDb, failure, fields, poles, refer, rows};

const HIGHEST: i64 = 1 << 62;

fn trees() -> TestDb {
    let db = TestDb::new(1);
    db.change("default", |draft| {
        draft.create_table(NewTable::surrogate("trees", fields(&[("kind", Type::Text)]), None))?;
        draft.add("trees", "kind", "oak")
    });
    db
}

/// The change must fail, and the draft then commit nothing.
#[track_caller]
fn assert_refused(db: &TestDb, kind: ErrorKind, change: impl FnOnce(&mut Draft) -> Result<()>) {
    let mut draft = db.edit("default").unwrap();
    assert_eq!(failure(change(&mut draft)), kind);
    assert_eq!(draft.commit("Nothing").unwrap().state, None);
}

#[test]
fn a_long_key_is_refused_by_every_kind_of_change() {
    let db = poles();
    let long = "k".repeat(8193);
    let file = rows(fields(&[("tag", Type::Text)]), &[vec!["P3".into()], vec![(&*long).into()]]);
    assert_refused(&db, ErrorKind::Invalid, |draft| draft.add("poles", "tag", &long));
    assert_refused(&db, ErrorKind::Invalid, |draft| {
        draft.set("poles", "P1", "tag,height", &format!("{long},3"))
    });
    assert_refused(&db, ErrorKind::Invalid, |draft| draft.write("poles", &file, Expect::Any));
    assert_refused(&db, ErrorKind::Invalid, |draft| draft.replace("poles", &file, None).map(drop));
    db.change("default", |draft| draft.add("poles", "tag", &long[1..]));
}

#[test]
fn a_key_that_grows_too_long_by_following_a_reference_is_refused() {
    let db = poles();
    db.change("default", |draft| {
        let columns = fields(&[("pole", Type::Text), ("note", Type::Text)]);
        draft.create_table(NewTable::natural("notes", columns, &["pole", "note"]))?;
        draft.alter("notes", refer("pole", "poles", OnDelete::Cascade))?;
        draft.add("notes", "pole,note", &format!("P1,{}", "n".repeat(5000)))
    });
    assert_refused(&db, ErrorKind::Invalid, |draft| {
        draft.set("poles", "P1", "tag", &"k".repeat(5000))
    });
}

#[test]
fn a_restore_that_fails_halfway_leaves_nothing() {
    let db = poles();
    db.change("default", |draft| draft.remove("poles", "P1"));
    let scope = Scope::Rows("poles".into(), vec![vec!["P1".into()], vec!["P7".into()]]);
    let source = db.snapshot_of(StateId(1)).unwrap();
    assert_refused(&db, ErrorKind::NotFound, |draft| draft.restore(&source, &scope));
}

#[test]
fn a_refused_surrogate_key_does_not_move_the_counter() {
    let db = trees();
    for key in [HIGHEST + 1, i64::MAX - 1, i64::MAX] {
        let file = rows(fields(&[("fid", Type::Int64)]), &[vec![key.into()]]);
        assert_refused(&db, ErrorKind::Invalid, |draft| draft.write("trees", &file, Expect::Any));
        assert_refused(&db, ErrorKind::Invalid, |draft| {
            draft.add("trees", "fid", &key.to_string())
        });
        assert_refused(&db, ErrorKind::Invalid, |d| d.set("trees", "1", "fid", &key.to_string()));
    }
    // The row without a key draws 2 before the other is refused.
    let file =
        rows(fields(&[("fid", Type::Int64)]), &[vec![(HIGHEST + 9).into()], vec![Value::Null]]);
    assert_refused(&db, ErrorKind::Invalid, |draft| draft.write("trees", &file, Expect::Any));
    db.change("default", |draft| draft.add("trees", "kind", "ash"));
    assert_eq!(db.show("default", "trees"), "1,oak 3,ash");
}

#[test]
fn keys_are_still_drawn_after_the_highest_that_can_be_chosen() {
    let db = trees();
    db.branch("work", "default");
    for (version, kind) in [("default", "ash"), ("work", "elm")] {
        db.change(version, |draft| draft.add("trees", "fid,kind", &format!("{HIGHEST},{kind}")));
    }
    db.post_all("work");
    db.change("default", |draft| draft.add("trees", "kind", "yew"));
    let expected = format!("1,oak {HIGHEST},ash {},elm {},yew", HIGHEST + 1, HIGHEST + 2);
    assert_eq!(db.show("default", "trees"), expected);
}

#[test]
fn a_drawn_key_is_never_one_that_the_same_request_has_chosen() {
    let db = trees();
    let kind = |kind: &str| ("kind".to_owned(), Value::from(kind));
    let actions = [
        Action::Insert(vec![kind("ash")]),
        Action::Insert(vec![("fid".to_owned(), 3.into()), kind("elm")]),
        Action::Upsert(vec![kind("yew")]),
    ];
    let edits = actions.map(|action| RowEdit::new("trees", action));
    db.edit_rows(db.version("default").unwrap().id, edits.into(), "Plant").unwrap();
    assert_eq!(db.show("default", "trees"), "1,oak 2,ash 3,elm 4,yew");
}
