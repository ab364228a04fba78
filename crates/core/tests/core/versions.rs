//! States, versions and posts.

use geostrata_core::{Alteration, MergeOptions, NewTable, Scope, Side, StateKind, Unposted};
use geostrata_model::{ErrorKind, Field, StateId, Type};

use crate::support::{Brief, TestDb, failure, favor, fields, poles};

fn post_rows(
    db: &TestDb,
    table: &str,
    key: &str,
) -> geostrata_model::Result<geostrata_core::Outcome> {
    db.post("work", &Scope::Rows(table.into(), vec![vec![key.into()]]), MergeOptions::default())
}

#[test]
fn what_changes_nothing_makes_no_state() {
    let db = poles();
    db.try_change("work", |draft| draft.set("poles", "P1", "height", "10")).unwrap();
    db.try_change("work", |d| d.add("poles", "tag", "P3").and_then(|()| d.remove("poles", "P3")))
        .unwrap();
    db.edit("work").unwrap().remove("poles", "P1").unwrap();
    db.catch_up("work");
    db.post_all("work");
    db.create_marker("start", "default").unwrap();
    db.compress(None).unwrap();
    assert_eq!(db.newest_state().unwrap(), StateId(1));
}

#[test]
fn a_post_is_one_state_of_the_parent_and_leaves_the_version_equal_to_it() {
    let db = poles();
    db.change("work", |draft| draft.set("poles", "P1", "height", "11"));
    db.change("work", |draft| draft.set("poles", "P1", "height", "12"));
    db.change("default", |draft| draft.remove("poles", "P2"));
    assert_eq!(db.post_all("work").counts().total(), 1);
    let [parent, version] = ["default", "work"].map(|name| db.snapshot(name).unwrap());
    let kinds: Vec<StateKind> =
        parent.log(None, 9).unwrap().iter().map(|state| state.kind).collect();
    assert_eq!(kinds, [StateKind::Post, StateKind::Edit, StateKind::Edit]);
    assert!(parent.diff(&version).unwrap().is_empty());
    assert_eq!(db.show("default@4", "poles"), "P1,10,wood,1");
    assert_eq!(db.show("work@3", "poles"), "P1,12,wood,1 P2,20,steel,2");
}

#[test]
fn a_version_can_post_that_it_took_a_widening_back() {
    let db = poles();
    db.change("default", |d| d.alter("poles", Alteration::Widen(Field::new("height", Type::Text))));
    db.catch_up("work");
    db.change("work", |draft| draft.restore(&db.snapshot("default@1")?, &Scope::All));
    db.post_all("work");
    assert_eq!(
        db.snapshot("default").unwrap().schema(),
        db.snapshot("default@1").unwrap().schema()
    );
    db.delete_version("work", Unposted::Refuse).unwrap();
}

#[test]
fn a_merge_sees_an_ancestors_value_that_neither_sides_type_can_hold() {
    let db = poles();
    let worded = db.change("default", |draft| {
        draft.alter("poles", Alteration::Widen(Field::new("height", Type::Text)))?;
        draft.set("poles", "P1", "height", "tall")
    });
    db.change("default", |draft| {
        draft.restore(&db.snapshot("default@1")?, &Scope::All)?;
        draft.set("poles", "P1", "height", "")
    });
    let conflicts = db.edit("default").unwrap().revert(worded, MergeOptions::default()).unwrap();
    assert_eq!(conflicts.len(), 1);
}

/// Creates the table `lines` in both versions, reconciles, and returns the state of `work` before that.
fn twins(db: &TestDb) -> StateId {
    let [own, _] = ["work", "default"].map(|version| {
        db.change(version, |draft| {
            draft.create_table(NewTable::natural(
                "lines",
                fields(&[("id", Type::Text)]),
                &["id"],
            ))?;
            draft.add("lines", "id", version)
        })
    });
    db.catch_up("work");
    own
}

#[test]
fn a_table_keeps_its_key_when_it_goes_back_to_before_it_met_its_twin() {
    let db = poles();
    let created = twins(&db);
    db.change("work", |draft| draft.revert(created, favor(Side::Ancestor)).map(drop));
    let lines = db.snapshot("work").unwrap().table("lines").unwrap();
    assert_eq!((lines.table().key.len(), db.show("work", "lines").as_str()), (1, "work"));
}

#[test]
fn edits_survive_when_the_parent_restores_a_table_to_before_it_met_its_twin() {
    let db = poles();
    let own = twins(&db);
    db.branch("child", "work");
    db.change("child", |draft| draft.add("lines", "id", "child"));
    db.change("work", |draft| draft.restore(&db.snapshot_of(own)?, &Scope::All));
    db.post_all("child");
    assert_eq!(db.show("work", "lines"), "child work");
}

#[test]
fn a_column_that_the_parent_restores_keeps_its_values_in_rows_that_the_version_edited() {
    let db = poles();
    db.change("default", |draft| draft.alter("poles", Alteration::DropColumn("height".into())));
    db.catch_up("work");
    db.change("work", |draft| {
        draft.alter("poles", Alteration::AddColumn(Field::new("height", Type::Int32)))?;
        draft.set("poles", "P1", "material", "iron")
    });
    db.change("default", |draft| draft.restore(&db.snapshot("default@1")?, &Scope::All));
    db.post_all("work");
    assert_eq!(db.show("default", "poles"), "P1,10,iron,1 P2,20,steel,2");
}

#[test]
fn a_partial_post_reconciles_everything_and_leaves_the_rest_in_the_version() {
    let db = poles();
    db.change("work", |d| {
        ["P1", "P2"].iter().try_for_each(|tag| d.set("poles", tag, "height", "1"))
    });
    db.change("default", |draft| draft.add("poles", "tag", "P3"));
    post_rows(&db, "poles", "P2").unwrap();
    assert_eq!(db.show("default", "poles"), "P1,10,wood,1 P2,1,steel,2 P3,,,");
    assert_eq!(db.show("work", "poles"), "P1,1,wood,1 P2,1,steel,2 P3,,,");
    let status = &db.version_statuses().unwrap()[1];
    assert_eq!((status.ahead.total(), status.behind.total()), (1, 0));
}

#[test]
fn a_partial_post_names_the_row_or_column_that_it_needs() {
    let db = poles();
    db.change("work", |draft| {
        draft.add("poles", "tag", "P3")?;
        draft.add("transformers", "tag,pole", "T1,P3")?;
        draft.alter("poles", Alteration::AddColumn(Field::new("paint", Type::Text)))?;
        draft.set("poles", "P1", "paint", "green")
    });
    let whole_table =
        db.post("work", &Scope::Tables(vec!["transformers".into()]), Default::default());
    for (refused, needed) in [
        (post_rows(&db, "transformers", "T1"), "P3"),
        (whole_table, "P3"),
        (post_rows(&db, "poles", "P1"), "paint"),
    ] {
        let error = refused.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Refused && error.to_string().contains(needed),
            "{error}"
        );
    }
    assert_eq!(db.newest_state().unwrap(), StateId(2));
}

#[test]
fn deleting_a_posted_version_frees_its_name_and_moves_its_children_up() {
    let db = poles();
    db.change("work", |draft| draft.set("poles", "P1", "height", "11"));
    db.create_marker("surveyed", "work").unwrap();
    db.branch("child", "work");
    db.change("child", |draft| draft.set("poles", "P1", "height", "12"));
    for unposted in [Unposted::Refuse, Unposted::Discard] {
        assert_eq!(failure(db.delete_version("work", unposted)), ErrorKind::Refused);
    }
    db.post_all("work");
    let old = db.version("work").unwrap().id;
    db.delete_version("work", Unposted::Refuse).unwrap();
    assert_ne!(db.create_version("work", "default", "").unwrap().id, old);
    db.prune_all();
    db.post_all("child");
    assert_eq!(db.show("default", "poles"), "P1,12,wood,1 P2,20,steel,2");
    assert_eq!(db.show("surveyed", "poles"), "P1,11,wood,1 P2,20,steel,2");
}

#[test]
fn a_revert_keeps_later_work() {
    let db = poles();
    let mistake = db.change("default", |draft| draft.set("poles", "P1", "height", "99"));
    db.change("default", |draft| draft.set("poles", "P1", "material", "iron"));
    db.change("default", |draft| draft.revert(mistake, MergeOptions::default()).map(drop));
    assert_eq!(db.show("default", "poles"), "P1,10,iron,1 P2,20,steel,2");
}

#[test]
fn a_reader_neither_waits_for_an_open_draft_nor_sees_it() {
    let db = poles();
    let mut draft = db.edit("default").unwrap();
    draft.remove("poles", "P1").unwrap();
    let before = db.snapshot("default").unwrap();
    db.compress(None).unwrap();
    draft.commit("Remove").unwrap();
    assert_eq!(before.table("poles").unwrap().count().unwrap(), 2);
}
