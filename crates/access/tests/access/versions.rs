//! Protected and private versions.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use geostrata_access::{FeedStart, Session};
use geostrata_core::{
    Batch, BatchOutcome, MergeOptions, Scope, Unposted, VersionEdit, VersionId, Visibility,
};
use geostrata_model::ErrorKind;

use crate::{School, refusal, update};

#[test]
fn no_reference_reaches_a_private_version() {
    let school = School::new();
    let (ana, ben) = (school.editor("ana", None), school.editor("ben", None));
    ana.create_version("mine", "default", "", Visibility::Private).unwrap();
    ana.edit_row("mine", update("n", "note", "draft"), "").unwrap();
    ana.create_marker("mark", "mine").unwrap();
    ana.create_version("below", "mine", "", Visibility::Public).unwrap();
    for reference in ["mine", "MINE@1", "2", "@2", "mark", "@mark", "default@mark", "below"] {
        assert_eq!(refusal(ben.snapshot(reference)), Some(ErrorKind::NotFound), "{reference}");
    }
    assert_eq!(ben.snapshot("default@2").unwrap().id().0, 1);

    ana.delete_version("below", Unposted::Refuse).unwrap();
    ana.delete_version("mine", Unposted::Discard).unwrap();
    assert_eq!(refusal(ben.snapshot("2")), Some(ErrorKind::NotFound));
}

#[test]
fn only_the_owner_posts_to_a_protected_version() {
    let school = School::new();
    let (ana, ben) = (school.editor("Ana", None), school.editor("ben", None));
    let (owner, visibility) = (Some("ana".into()), Some(Visibility::Protected));
    school
        .db
        .alter_version("default", VersionEdit { owner, visibility, ..Default::default() })
        .unwrap();
    ben.create_version("work", "default", "", Visibility::Public).unwrap();
    ben.edit_row("work", update("n", "note", "proposed"), "").unwrap();
    let all = MergeOptions::default();
    assert_eq!(
        refusal(ben.post("work", &Scope::All, all, Default::default())),
        Some(ErrorKind::Forbidden)
    );
    assert!(ana.post("work", &Scope::All, all, Default::default()).unwrap().state.is_some());
}

#[test]
fn a_posted_private_version_shows_its_result_and_not_its_steps() {
    let school = School::new();
    let (ana, ben) = (school.editor("ana", None), school.editor("ben", None));
    ana.create_version("plan", "default", "", Visibility::Private).unwrap();
    ana.edit_row("plan", update("n", "note", "withdrawn"), "withdrawn").unwrap();
    ana.edit_row("plan", update("n", "note", "final"), "withdrawn").unwrap();
    ana.post(
        "plan",
        &Scope::All,
        MergeOptions::default(),
        geostrata_core::Posting { message: Some("Done"), expect: None },
    )
    .unwrap();
    let now = ben.snapshot("default").unwrap();
    let history = ben.row_history(&now, "pupils", &["n".into()]).unwrap();
    let told = format!("{history:?} {:?}", ben.log(&now, None, 9).unwrap());
    assert!(told.contains("final") && !told.contains("withdrawn"), "{told}");
}

/// What an account finds of the versions `v0` to `v2`, some states and the markers.
fn findings(session: &Session, states: RangeInclusive<u64>) -> BTreeSet<String> {
    let versions = (0..3).map(|number| format!("v{number}"));
    let writable = versions.clone().filter(|name| session.writable(name).is_ok());
    let markers = (0..3).map(|number| format!("m{number}"));
    let states = states.map(|id| id.to_string());
    let mut found = BTreeSet::from_iter(writable.map(|name| format!("writes {name}")));
    for reference in versions.chain(markers).chain(states) {
        let Ok(at) = session.snapshot(&reference) else { continue };
        found.extend(session.log(&at, None, 9).unwrap().into_iter().map(|state| state.message));
        found.insert(reference);
    }
    found
}

#[test]
fn deleting_versions_changes_for_nobody_what_they_see_of_the_rest() {
    let school = School::new();
    let sessions = ["ana", "ben", "cem"].map(|name| school.editor(name, None));
    school.db.edit_row(VersionId::DEFAULT, update("n", "note", "agreed"), "").unwrap();
    let kinds = [
        ("ana", Visibility::Private),
        ("ben", Visibility::Private),
        ("ANA", Visibility::Public),
        ("ben", Visibility::Protected),
    ];
    // Every line of three such versions, with the upper two deleted in either order.
    for case in 0..kinds.len().pow(3) {
        let db = &school.db;
        let first = db.newest_state().unwrap().0;
        for (number, parent) in ["default", "v0", "v1"].into_iter().enumerate() {
            let (owner, visibility) = kinds[case / kinds.len().pow(number as u32) % kinds.len()];
            let name = format!("v{number}");
            let version = db.create_version(&name, parent, "").unwrap();
            let note = format!("case {case} in {name}");
            db.edit_row(version.id, update("n", "note", &note), &note).unwrap();
            db.create_marker(&format!("m{number}"), &name).unwrap();
            db.edit_row(version.id, update("n", "note", "agreed"), "Undo").unwrap();
            let edit = VersionEdit {
                owner: Some(owner.into()),
                visibility: Some(visibility),
                ..VersionEdit::default()
            };
            db.alter_version(&name, edit).unwrap();
        }
        let states = first..=db.newest_state().unwrap().0;
        let mut expected = sessions.each_ref().map(|session| findings(session, states.clone()));
        for name in if case % 3 == 0 { ["v0", "v1"] } else { ["v1", "v0"] } {
            db.delete_version(name, Unposted::Refuse).unwrap();
            for (session, expected) in sessions.iter().zip(&mut expected) {
                expected.retain(|found| found != name && *found != format!("writes {name}"));
                assert_eq!(findings(session, states.clone()), *expected, "case {case}, {name}");
            }
        }
        db.delete_version("v2", Unposted::Refuse).unwrap();
        (0..3).for_each(|number| drop(db.delete_marker(&format!("m{number}")).unwrap()));
    }
}

#[test]
fn a_child_that_is_made_public_again_tells_nothing_of_its_deleted_parent() {
    let school = School::new();
    let ana = school.editor("ana", None);
    let ben = school.editor("ben", None);
    ana.create_version("plan", "default", "", Visibility::Private).unwrap();
    ana.edit_row("plan", update("n", "note", "first"), "secret").unwrap();
    ana.edit_row("plan", update("n", "note", "second"), "secret").unwrap();
    ana.create_version("child", "plan", "", Visibility::Public).unwrap();
    ana.post("plan", &Scope::All, MergeOptions::default(), Default::default()).unwrap();
    let moved = ana.delete_version("plan", Unposted::Refuse).unwrap();
    assert_eq!(moved.children[0].visibility, Visibility::Private);

    let public = VersionEdit { visibility: Some(Visibility::Public), ..VersionEdit::default() };
    ana.alter_version("child", public).unwrap();
    let at = ben.snapshot("child").unwrap();
    let mut feed = ben.feed("child", FeedStart::Snapshot, &[]).unwrap();
    let told = format!(
        "{:?} {:?} {:?}",
        ben.log(&at, None, 9).unwrap(),
        ben.row_history(&at, "pupils", &["n".into()]).unwrap(),
        feed.step(9).unwrap().unwrap().0,
    );
    assert!(!told.contains("secret") && !told.contains("first"), "{told}");
    assert_eq!(refusal(ben.snapshot("child@2")), Some(ErrorKind::NotFound));
}

#[test]
fn a_child_of_another_owner_stays_hidden_until_its_visibility_is_changed() {
    let school = School::new();
    let ana = school.editor("ana", None);
    let ben = school.editor("ben", None);
    let set = |name, visibility| {
        let edit = VersionEdit { visibility: Some(visibility), ..VersionEdit::default() };
        school.db.alter_version(name, edit).unwrap();
    };
    ana.create_version("plan", "default", "", Visibility::Public).unwrap();
    let child = ben.create_version("child", "plan", "", Visibility::Public).unwrap();
    set("plan", Visibility::Private);
    ana.delete_version("plan", Unposted::Refuse).unwrap();
    school.db.edit_row(child.id, update("n", "note", "posted"), "").unwrap();
    school.db.post("child", &Scope::All, MergeOptions::default()).unwrap();
    let log = ben.log(&ben.snapshot("default").unwrap(), None, 1).unwrap();
    assert_eq!(log[0].message, "Post a private version");
    // A form sends the visibility along when only the description was edited.
    set("child", Visibility::Public);
    assert_eq!(refusal(ben.version("child")), Some(ErrorKind::NotFound));
    set("child", Visibility::Protected);
    ben.writable("child").unwrap();
}

#[test]
fn a_rejected_batch_stays_hidden_when_another_version_takes_the_name_of_its_own() {
    let school = School::new();
    let ana = school.editor("ana", None);
    let ben = school.editor("ben", None);
    ben.create_version("older", "default", "", Visibility::Public).unwrap();
    ana.create_version("plan", "default", "", Visibility::Private).unwrap();
    let batch = Batch { version: "plan".into(), submitter: "ana".into(), ..Batch::default() };
    school.db.begin_batch(batch).unwrap().end(BatchOutcome::Rejected).unwrap();
    ana.delete_version("plan", Unposted::Refuse).unwrap();
    let renamed = VersionEdit { name: Some("plan".into()), ..VersionEdit::default() };
    ben.alter_version("older", renamed).unwrap();
    assert_eq!([ana.batches().unwrap().len(), ben.batches().unwrap().len()], [1, 0]);
}
