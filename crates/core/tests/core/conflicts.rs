//! Every kind of conflict, with every way to settle it.

use geostrata_core::ConflictKind::{self, *};
use geostrata_core::{
    Alteration, By, ConflictFilter, Draft, MergeOptions, NewTable, Rule, Scope, Side,
};
use geostrata_model::{Field, Result, Type};

use crate::support::{Brief, SIDES, TestDb, favor, fields, poles, show};

type Change = fn(&mut Draft) -> Result<()>;

const P2: &str = "P2,20,steel,2";

fn diverged(edit: Change, target: Change) -> TestDb {
    let db = poles();
    db.change("work", edit);
    db.change("default", target);
    db
}

/// Every table's rows, less the pole that no example touches.
fn everything(db: &TestDb, version: &str) -> String {
    let tables = db.snapshot(version).unwrap().schema().tables.clone();
    let shown: Vec<String> = tables.iter().map(|table| db.show(version, &table.name)).collect();
    shown.join(" | ").replace(P2, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The changes must stop a post with one conflict, and then give `expected` for the ancestor, the
/// edit and the target, whether that side is favored or stored as a resolution.
#[track_caller]
fn assert_conflict(kind: ConflictKind, edit: Change, target: Change, expected: [&str; 3]) {
    for (side, expected) in SIDES.into_iter().zip(expected) {
        for stored in [false, true] {
            let db = diverged(edit, target);
            let stopped = db.post("work", &Scope::All, MergeOptions::default()).unwrap();
            assert_eq!(stopped.conflicts.iter().map(|c| c.kind).collect::<Vec<_>>(), [kind]);
            assert_eq!((stopped.state, db.newest_state().unwrap().0), (None, 3));
            if stored {
                assert_eq!(
                    db.resolve("work", &ConflictFilter::default(), side, None).unwrap().open,
                    []
                );
                db.catch_up("work");
                db.post_all("work");
            } else {
                assert_eq!(db.post("work", &Scope::All, favor(side)).unwrap().conflicts, []);
            }
            assert_eq!(everything(&db, "default"), expected, "keeping the {side}");
            assert_eq!(everything(&db, "work"), expected, "keeping the {side}");
            db.assert_sound();
        }
    }
}

#[track_caller]
fn assert_merges(edit: Change, target: Change, expected: &str) {
    let db = diverged(edit, target);
    db.post_all("work");
    assert_eq!(everything(&db, "default"), expected);
}

fn height_11(draft: &mut Draft) -> Result<()> {
    draft.set("poles", "P1", "height", "11")
}

fn height_12(draft: &mut Draft) -> Result<()> {
    draft.set("poles", "P1", "height", "12")
}

fn iron(draft: &mut Draft) -> Result<()> {
    draft.set("poles", "P1", "material", "iron")
}

fn delete_p1(draft: &mut Draft) -> Result<()> {
    draft.remove("poles", "P1")
}

fn transformer_on_p1(draft: &mut Draft) -> Result<()> {
    draft.add("transformers", "tag,pole", "T1,P1")
}

fn add_column(draft: &mut Draft, ty: Type, tag: &str, value: &str) -> Result<()> {
    draft.alter("transformers", Alteration::AddColumn(Field::new("load", ty)))?;
    draft.add("transformers", "tag,load", &format!("{tag},{value}"))
}

#[test]
fn edits_to_different_columns_merge() {
    assert_merges(height_11, iron, "P1,11,iron,1 |");
}

#[test]
fn equal_edits_agree() {
    assert_merges(height_11, height_11, "P1,11,wood,1 |");
    assert_merges(delete_p1, delete_p1, "|");
    assert_merges(transformer_on_p1, transformer_on_p1, "P1,10,wood,1 | T1,P1");
}

#[test]
fn the_same_column_added_twice_is_one_column() {
    assert_merges(
        |draft| add_column(draft, Type::Int32, "T1", "5"),
        |draft| add_column(draft, Type::Int32, "T2", "6"),
        "P1,10,wood,1 | T1,,5 T2,,6",
    );
}

#[test]
fn values_follow_a_renamed_and_widened_column() {
    let redefine = |draft: &mut Draft| {
        draft.alter("poles", Alteration::RenameColumn("height".into(), "metres".into()))?;
        draft.alter("poles", Alteration::Widen(Field::new("metres", Type::Float64)))
    };
    assert_merges(redefine, height_11, "P1,11,wood,1 |");
    assert_merges(height_11, redefine, "P1,11,wood,1 |");
}

#[test]
fn a_new_key_with_the_old_unique_value_is_no_conflict() {
    assert_merges(
        |draft| draft.set("poles", "P1", "tag", "P9"),
        |draft| draft.add("poles", "tag,serial", "P3,3"),
        "P3,,,3 P9,10,wood,1 |",
    );
}

#[test]
fn update_against_update_is_decided_only_in_the_cells_that_clash() {
    let both = |draft: &mut Draft| height_12(draft).and_then(|()| iron(draft));
    assert_conflict(
        UpdateUpdate,
        height_11,
        both,
        ["P1,10,iron,1 |", "P1,11,iron,1 |", "P1,12,iron,1 |"],
    );
}

#[test]
fn update_against_delete() {
    assert_conflict(UpdateDelete, height_11, delete_p1, ["P1,10,wood,1 |", "P1,11,wood,1 |", "|"]);
}

#[test]
fn delete_against_update() {
    assert_conflict(DeleteUpdate, delete_p1, height_12, ["P1,10,wood,1 |", "|", "P1,12,wood,1 |"]);
}

#[test]
fn insert_against_insert() {
    assert_conflict(
        InsertInsert,
        transformer_on_p1,
        |draft| draft.add("transformers", "tag,pole", "T1,P2"),
        ["P1,10,wood,1 |", "P1,10,wood,1 | T1,P1", "P1,10,wood,1 | T1,P2"],
    );
}

#[test]
fn an_orphan_brings_its_pole_back_or_goes() {
    let (neither, kept) = ("P1,10,wood,1 |", "P1,10,wood,1 | T1,P1");
    assert_conflict(Constraint, transformer_on_p1, delete_p1, [neither, kept, "|"]);
    assert_conflict(Constraint, delete_p1, transformer_on_p1, [neither, "|", kept]);
}

#[test]
fn a_repeated_unique_value_stays_with_one_row() {
    assert_conflict(
        Constraint,
        |draft| draft.set("poles", "P1", "serial,height", "7,11"),
        |draft| draft.add("poles", "tag,serial", "P3,7"),
        ["P1,11,wood,1 |", "P1,11,wood,7 |", "P1,11,wood,1 P3,,,7 |"],
    );
}

#[test]
fn a_new_rule_against_a_row_that_breaks_it() {
    assert_conflict(
        Constraint,
        |draft| draft.alter("poles", Alteration::Constrain(Rule::NotNull("height".into()))),
        |draft| draft.set("poles", "P1", "height", ""),
        ["P1,10,wood,1 |", "P1,10,wood,1 |", "P1,,wood,1 |"],
    );
}

#[test]
fn a_dropped_column_against_an_edit_of_it() {
    let drop = |draft: &mut Draft| draft.alter("poles", Alteration::DropColumn("height".into()));
    let gone = "P1,wood,1 P2,steel,2 |";
    assert_conflict(Schema, drop, height_12, ["P1,10,wood,1 |", gone, "P1,12,wood,1 |"]);
    assert_conflict(Schema, height_11, drop, ["P1,10,wood,1 |", "P1,11,wood,1 |", gone]);
}

#[test]
fn a_dropped_table_against_an_edit_of_it() {
    assert_conflict(
        Schema,
        transformer_on_p1,
        |draft| draft.drop_table("transformers"),
        ["P1,10,wood,1 |", "P1,10,wood,1 | T1,P1", "P1,10,wood,1"],
    );
}

#[test]
fn one_name_for_columns_of_different_types() {
    assert_conflict(
        Schema,
        |draft| add_column(draft, Type::Int32, "T1", "5"),
        |draft| add_column(draft, Type::Date, "T2", "2024-05-31"),
        [
            "P1,10,wood,1 | T1, T2,",
            "P1,10,wood,1 | T1,,5 T2,,",
            "P1,10,wood,1 | T1,, T2,,2024-05-31",
        ],
    );
}

#[test]
fn one_name_for_tables_with_different_keys() {
    fn create(draft: &mut Draft, key: &str, value: &str) -> Result<()> {
        draft.create_table(NewTable::natural("lines", fields(&[(key, Type::Text)]), &[key]))?;
        draft.add("lines", key, value)
    }
    assert_conflict(
        Schema,
        |draft| create(draft, "code", "ours"),
        |draft| create(draft, "name", "theirs"),
        ["P1,10,wood,1 |", "P1,10,wood,1 | | ours", "P1,10,wood,1 | | theirs"],
    );
}

#[test]
fn by_object_any_two_different_edits_of_a_row_conflict() {
    for (side, row) in SIDES.into_iter().zip(["P1,10,wood,1 |", "P1,11,wood,1 |", "P1,10,iron,1 |"])
    {
        let db = diverged(height_11, iron);
        let by_object = MergeOptions { by: By::Object, favor: None };
        assert_eq!(
            db.reconcile("work", by_object).unwrap().conflicts[0].columns,
            ["height", "material"]
        );
        db.resolve("work", &ConflictFilter::default(), side, None).unwrap();
        db.post_all("work");
        assert_eq!(everything(&db, "default"), row);
    }
}

#[test]
fn all_conflicts_are_reported_at_once_with_their_three_rows() {
    let db = diverged(
        |draft| height_11(draft).and_then(|()| draft.add("transformers", "tag,pole", "T2,P2")),
        |draft| height_12(draft).and_then(|()| draft.remove("poles", "P2")),
    );
    let conflicts = db.reconcile("work", MergeOptions::default()).unwrap().conflicts;
    let shown = conflicts.iter().map(|conflict| {
        let rows = [&conflict.ancestor, &conflict.edit, &conflict.target];
        (conflict.kind, rows.map(|row| show(row.as_slice())).join("/"))
    });
    let expected =
        [(UpdateUpdate, "P1,10,wood,1/P1,11,wood,1/P1,12,wood,1"), (Constraint, "/T2,P2/")];
    assert_eq!(shown.collect::<Vec<_>>(), expected.map(|(kind, rows)| (kind, rows.to_owned())));
    assert_eq!(db.version_statuses().unwrap()[1].conflicts, 2);
    db.change("work", iron);
}

#[test]
fn a_resolution_lapses_when_either_of_its_rows_changes() {
    for version in ["work", "default"] {
        let mut db = diverged(height_11, height_12);
        db.resolve("work", &ConflictFilter::default(), Side::Edit, None).unwrap();
        db.reopen();
        db.change(version, |draft| draft.set("poles", "P2", "height", "21"));
        assert!(!db.conflicts("work", None).unwrap()[0].is_open());
        db.change(version, iron);
        assert_eq!(db.reconcile("work", MergeOptions::default()).unwrap().conflicts.len(), 1);
    }
}

#[test]
fn a_stored_resolution_outranks_favor() {
    let db = diverged(height_11, height_12);
    db.resolve("work", &ConflictFilter::default(), Side::Edit, None).unwrap();
    db.post("work", &Scope::All, favor(Side::Target)).unwrap();
    assert_eq!(everything(&db, "default"), "P1,11,wood,1 |");
}
