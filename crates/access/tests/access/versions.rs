//! Protected and private versions.

use geostrata_core::{MergeOptions, Scope, Unposted, VersionEdit, Visibility};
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
