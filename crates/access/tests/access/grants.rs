//! Grants through time, and writes that would reach beyond them.

use geostrata_access::FeedStart;
use geostrata_core::{Action, Alteration, MergeOptions, RowEdit, Rule, Scope, Side, Which};
use geostrata_model::{ErrorKind, Field, OnDelete, Type};

use crate::{School, refusal, rows, update};

#[test]
fn a_grant_follows_its_table_and_column_through_renames() {
    let school = School::new();
    let vendor = school.vendor();
    school.change("default", |draft| {
        draft.alter_table("pupils", Alteration::RenameColumn("district".into(), "area".into()))?;
        draft.alter_table("pupils", Alteration::AddColumn(Field::new("district", Type::Text)))?;
        draft.update("pupils", &["s".into()], &[("district", "north".into())])?;
        draft.alter_table("pupils", Alteration::Rename("students".into())).map(drop)
    });
    assert_eq!(rows(&vendor, "default", "students").unwrap(), 1);
    assert_eq!(rows(&vendor, "default@1", "pupils").unwrap(), 1);
    assert_eq!(refusal(rows(&vendor, "default", "grades")), Some(ErrorKind::NotFound));
}

#[test]
fn without_the_column_of_a_limit_no_row_is_seen() {
    let school = School::new();
    let vendor = school.vendor();
    let drop_it = Alteration::DropColumn("district".into());
    school.change("default", |draft| draft.alter_table("pupils", drop_it).map(drop));
    assert_eq!(rows(&vendor, "default", "pupils").unwrap(), 0);
}

#[test]
fn a_row_can_be_neither_given_away_nor_taken() {
    let school = School::new();
    let vendor = school.vendor();
    let edit = |edits| refusal(vendor.edit_rows("default", edits, ""));
    assert_eq!(edit(vec![update("n", "district", "south")]), Some(ErrorKind::Forbidden));
    assert_eq!(edit(vec![update("s", "district", "north")]), Some(ErrorKind::NotFound));
    // A guess that would change nothing is refused like any other.
    assert_eq!(edit(vec![update("s", "district", "south")]), Some(ErrorKind::NotFound));
    let insert = |id: &str, district: &str| {
        let cells = vec![("id".into(), id.into()), ("district".into(), district.into())];
        RowEdit::new("pupils", Action::Insert(cells))
    };
    assert!(edit(vec![insert("a", "north"), update("n", "district", "south")]).is_some());
    assert!(refusal(vendor.edit_row("default", insert("b", "south"), "")).is_some());
    assert_eq!(school.db.newest_state().unwrap().0, 1);
    vendor.edit_row("default", update("n", "note", "mine"), "").unwrap();
    assert_eq!(school.db.snapshot("default").unwrap().state().author, "vendor");
}

#[test]
fn a_cascade_stops_at_a_table_that_is_not_granted() {
    let school = School::new();
    let rule = Rule::References(vec!["note".into()], "pupils".into(), OnDelete::Cascade);
    school.change("default", |draft| {
        draft.update("grades", &["n".into()], &[("note", "n".into())])?;
        draft.alter_table("grades", Alteration::Constrain(rule)).map(drop)
    });
    let vendor = school.vendor();
    let delete = RowEdit::new("pupils", Action::Delete(Which::Key(vec!["n".into()])));
    for edit in [delete, update("n", "id", "renamed")] {
        let error = vendor.edit_row("default", edit, "").unwrap_err();
        assert!(error.kind() == ErrorKind::Forbidden && !format!("{error:?}").contains("grades"));
    }
}

#[test]
fn a_post_cannot_carry_rows_that_are_not_granted() {
    let school = School::new();
    let (vendor, other) = (school.vendor(), school.editor("other", None));
    school.db.create_version("shared", "default", "").unwrap();
    other.edit_row("shared", update("s", "note", "theirs"), "").unwrap();
    let post = vendor.post("shared", &Scope::All, MergeOptions::default(), Default::default());
    assert_eq!(refusal(post), Some(ErrorKind::Forbidden));
    assert_eq!(vendor.version_statuses().unwrap()[1].ahead.total(), 0);
    assert_eq!(other.version_statuses().unwrap()[1].ahead.total(), 1);
}

#[test]
fn an_old_version_gives_no_way_to_a_row_that_has_left() {
    for by_delete in [false, true] {
        let school = School::new();
        let vendor = school.vendor();
        school.db.create_version("old", "default", "").unwrap();
        let delete = RowEdit::new("pupils", Action::Delete(Which::Key(vec!["n".into()])));
        let edit = if by_delete { delete } else { update("n", "note", "mine") };
        vendor.edit_row("old", edit, "").unwrap();
        school.change("default", |d| {
            d.update("pupils", &["n".into()], &[("district", "east".into())])
        });
        let before = school.db.snapshot("default").unwrap().id();
        let options = MergeOptions { favor: Some(Side::Edit), ..MergeOptions::default() };
        assert!(!format!("{:?}", vendor.conflicts("old", None)).contains("east"));
        assert_eq!(
            refusal(vendor.post("old", &Scope::All, options, Default::default())),
            Some(ErrorKind::Forbidden)
        );
        assert_eq!(school.db.snapshot("default").unwrap().id(), before);
    }
}

#[test]
fn a_reference_to_a_hidden_table_gives_nothing_away() {
    let school = School::new();
    let rule = Rule::References(vec!["note".into()], "grades".into(), OnDelete::Refuse);
    school.change("default", |d| d.alter_table("pupils", Alteration::Constrain(rule)).map(drop));
    school.change("default", |d| d.update("pupils", &["s".into()], &[("note", "s".into())]));
    let vendor = school.vendor();
    let log = vendor.log(&vendor.snapshot("default").unwrap(), None, 9).unwrap();
    assert_eq!(Vec::from_iter(log.iter().map(|state| state.id.0)), [2, 1]);
    let error = vendor.edit_row("default", update("n", "note", "none"), "").unwrap_err();
    assert!(error.kind() == ErrorKind::Constraint && !format!("{error:?}").contains("grades"));
}

#[test]
fn a_snapshot_does_not_tell_the_message_of_a_hidden_state() {
    let school = School::new();
    school.change("default", |draft| draft.delete("pupils", &["s".into()]));
    for (session, message) in [(school.vendor(), ""), (school.editor("other", None), "Edit")] {
        let mut feed = session.feed("default", FeedStart::Snapshot, &[]).unwrap();
        assert_eq!(feed.step(9).unwrap().unwrap().0.message, message);
    }
}

#[test]
fn a_conflict_does_not_count_the_hidden_rows_of_a_cascade() {
    let school = School::new();
    let vendor = school.vendor();
    let rule = Rule::References(vec!["id".into()], "pupils".into(), OnDelete::Cascade);
    school.change("default", |d| d.alter_table("grades", Alteration::Constrain(rule)).map(drop));
    school.db.create_version("work", "default", "").unwrap();
    school.change("work", |d| d.update("pupils", &["n".into()], &[("note", "moved".into())]));
    school.change("default", |draft| draft.delete("pupils", &["n".into()]));
    assert_eq!(school.db.conflicts("work", None).unwrap()[0].cascaded, [("grades".into(), 1)]);
    let seen = &vendor.conflicts("work", None).unwrap()[0];
    assert!(seen.cascaded.is_empty() && !seen.detail.contains("grades"), "{seen:?}");
}
