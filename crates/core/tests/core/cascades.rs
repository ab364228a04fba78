//! Undoing a delete also undoes what it cascaded to.

use geostrata_core::{
    Alteration, ConflictFilter, Draft, MergeOptions, NewTable, Rule, Scope, Side,
};
use geostrata_model::{OnDelete, Result, StateId, Type};

use crate::support::{Brief, TestDb, favor, fields, refer};

type Change = fn(&mut Draft) -> Result<()>;

/// Hydrants have inspections, which have photos, and deletes cascade. An inspection can also be
/// part of a round. Version `work` starts at state 1.
fn hydrants() -> TestDb {
    let db = TestDb::new(1);
    db.change("default", |draft| {
        for (table, columns) in [
            ("hydrants", &["id", "note"][..]),
            ("rounds", &["id"]),
            ("inspections", &["id", "hydrant", "round", "note"]),
            ("photos", &["id", "inspection"]),
        ] {
            let columns = Vec::from_iter(columns.iter().map(|&name| (name, Type::Text)));
            draft.create_table(NewTable::natural(table, fields(&columns), &["id"]))?;
        }
        draft.alter("inspections", refer("hydrant", "hydrants", OnDelete::Cascade))?;
        draft.alter("inspections", refer("round", "rounds", OnDelete::Cascade))?;
        draft.alter("inspections", Alteration::Constrain(Rule::Unique(vec!["note".into()])))?;
        draft.alter("photos", refer("inspection", "inspections", OnDelete::Cascade))?;
        draft.add("hydrants", "id", "H1")?;
        draft.add("rounds", "id", "R1")?;
        draft.add("inspections", "id,hydrant", "I1,H1")?;
        draft.add("inspections", "id,hydrant,round", "I2,H1,R1")?;
        draft.add("photos", "id,inspection", "F1,I1")
    });
    db.branch("work", "default");
    db
}

fn everything(db: &TestDb) -> String {
    ["hydrants", "inspections", "photos"].map(|table| db.show("default", table)).join(" | ")
}

fn delete_hydrant(draft: &mut Draft) -> Result<()> {
    draft.remove("hydrants", "H1")
}

fn note_hydrant(draft: &mut Draft) -> Result<()> {
    draft.set("hydrants", "H1", "note", "leaks")
}

/// Changes that clash with deleting the hydrant, what the conflict says comes back, and the result.
const CLASHES: [(Change, &str, &str); 4] = [
    (
        note_hydrant,
        "2 rows of inspections, 1 row of photos",
        "H1,leaks | I1,H1,, I2,H1,R1, | F1,I1",
    ),
    (
        |draft| draft.add("inspections", "id,hydrant", "I3,H1"),
        "2 rows of inspections, 1 row of photos",
        "H1, | I1,H1,, I2,H1,R1, I3,H1,, | F1,I1",
    ),
    (
        |draft| draft.set("inspections", "I2", "note", "late"),
        "1 row of hydrants, 1 row of inspections, 1 row of photos",
        "H1, | I1,H1,, I2,H1,R1,late | F1,I1",
    ),
    (
        |draft| draft.add("photos", "id,inspection", "F2,I2"),
        "1 row of hydrants, 1 row of inspections, 1 row of photos",
        "H1, | I1,H1,, I2,H1,R1, | F1,I1 F2,I2",
    ),
];

#[test]
fn keeping_a_change_against_a_delete_brings_back_all_that_it_took() {
    for (change, comes_back, expected) in CLASHES {
        for (changes, deletes, kept, other) in [
            ("work", "default", Side::Edit, Side::Target),
            ("default", "work", Side::Target, Side::Edit),
        ] {
            for (side, expected) in
                [(kept, expected), (other, " |  | "), (Side::Ancestor, &everything(&hydrants()))]
            {
                let db = hydrants();
                db.change(changes, change);
                db.change(deletes, delete_hydrant);
                let [conflict] = &db.conflicts("work", None).unwrap()[..] else { panic!() };
                let said = format!("brings back the rest of that cascading delete: {comes_back}");
                assert!(conflict.detail.ends_with(&said), "{}", conflict.detail);
                db.resolve("work", &ConflictFilter::default(), side, None).unwrap();
                db.catch_up("work");
                db.post_all("work");
                assert_eq!(everything(&db), expected, "keeping the {side}");
                db.assert_sound();
            }
        }
    }
}

/// `default` after keeping a note on the hydrant, with `ours`, against `theirs`.
fn kept_against(ours: Change, theirs: &[Change]) -> String {
    let db = hydrants();
    db.change("work", |draft| note_hydrant(draft).and_then(|()| ours(draft)));
    for change in theirs {
        db.change("default", change);
    }
    db.compress(None).unwrap();
    assert_eq!(db.post("work", &Scope::All, favor(Side::Edit)).unwrap().conflicts, []);
    everything(&db)
}

#[test]
fn rows_come_back_as_they_were_just_before_the_delete() {
    let earlier: Change = |draft| {
        draft.remove("inspections", "I1")?;
        draft.set("inspections", "I2", "note", "late")?;
        draft.add("inspections", "id,hydrant", "I4,H1")
    };
    let kept = kept_against(|_| Ok(()), &[earlier, delete_hydrant]);
    assert_eq!(kept, "H1,leaks | I2,H1,R1,late I4,H1,, | ");
}

#[test]
fn a_row_that_another_delete_would_have_taken_stays_deleted() {
    let ours = kept_against(|draft| draft.remove("inspections", "I1"), &[delete_hydrant]);
    assert_eq!(ours, "H1,leaks | I2,H1,R1, | ");
    let theirs = kept_against(|_| Ok(()), &[delete_hydrant, |draft| draft.remove("rounds", "R1")]);
    assert_eq!(theirs, "H1,leaks | I1,H1,, | F1,I1");
}

#[test]
fn a_row_that_comes_back_is_held_to_the_constraints() {
    let db = hydrants();
    db.change("default", |draft| draft.set("inspections", "I1", "note", "first"));
    db.catch_up("work");
    db.change("work", note_hydrant);
    db.change("default", delete_hydrant);
    db.change("default", |draft| draft.add("inspections", "id,note", "I9,first"));
    let only_hydrants = ConflictFilter { table: Some("hydrants".into()), ..Default::default() };
    let open = db.resolve("work", &only_hydrants, Side::Edit, None).unwrap().open;
    assert!(open.len() == 1 && open[0].detail.contains("must be unique"), "{open:?}");
    db.post("work", &Scope::All, favor(Side::Target)).unwrap();
    assert_eq!(everything(&db), "H1,leaks | I2,H1,R1, I9,,,first | ");
}

#[test]
fn a_delete_whose_state_has_been_pruned_is_undone_from_the_ancestor() {
    let db = hydrants();
    db.change("work", note_hydrant);
    db.change("default", |draft| draft.remove("inspections", "I2"));
    db.change("default", delete_hydrant);
    db.change("default", |draft| draft.add("hydrants", "id", "H2"));
    assert_eq!(db.prune_all().states, 2);
    db.post("work", &Scope::All, favor(Side::Edit)).unwrap();
    assert_eq!(everything(&db), "H1,leaks H2, | I1,H1,, | F1,I1");
}

#[test]
fn a_file_that_is_kept_against_a_delete_brings_back_all_that_it_took() {
    let db = hydrants();
    let mut file = geostrata_core::Workspace::new(db.snapshot("default").unwrap());
    file.update("hydrants", &["H1".into()], &[("note", "leaks".into())]).unwrap();
    db.change("default", delete_hydrant);
    db.change("default", |draft| draft.merge(file, favor(Side::Edit)).map(drop));
    assert_eq!(everything(&db), "H1,leaks | I1,H1,, I2,H1,R1, | F1,I1");
}

#[test]
fn restoring_a_row_brings_back_what_its_delete_took_and_no_more() {
    let db = hydrants();
    db.change("default", |draft| draft.remove("inspections", "I2"));
    db.change("default", delete_hydrant);
    let hydrant = Scope::Rows("hydrants".into(), vec![vec!["H1".into()]]);
    db.change("default", |draft| draft.restore(&db.snapshot_of(StateId(1))?, &hydrant));
    assert_eq!(everything(&db), "H1, | I1,H1,, | F1,I1");
}

#[test]
fn a_conflict_with_no_cascade_speaks_of_none() {
    let db = hydrants();
    db.change("work", |draft| draft.set("inspections", "I2", "note", "late"));
    db.change("default", |draft| draft.remove("inspections", "I2"));
    db.change("default", delete_hydrant);
    let conflicts = db.reconcile("work", MergeOptions::default()).unwrap().conflicts;
    assert_eq!(conflicts[0].detail, "the edit changed note, and the target deleted the row");
}
