//! Working copies of accounts that may not see or do everything.

use std::path::{Path, PathBuf};

use geostrata_access::{AccountEdit, Accounts, Grant, Role, RowLimit};
use geostrata_core::{Alteration, NewAttachment, Rule, Side, VersionEdit, Visibility};
use geostrata_load::{Guard, Silent};
use geostrata_model::{ErrorKind, Field, Position, Result, Type};
use geostrata_working_copy::{
    CheckedIn, CheckinOptions, CheckoutOptions, Search, checkin, checkout,
};

use crate::site::{Site, counts, favor, poles_in, query};
use crate::wire::Wire;

/// The owner of poles 3 and 4.
pub const HIDDEN: &str = "harbour";

pub fn poles_of(owners: &[&str]) -> Grant {
    let mut grant = Grant::new("poles");
    grant.rows.push(RowLimit::new("owner", owners.iter().map(|&it| it.into()).collect()));
    grant
}

/// A crew that has the city's poles, which are 1 and 2, and its working copy.
pub fn crew(site: &Site) -> (Wire, PathBuf) {
    site.set(3, "owner", HIDDEN);
    site.set(4, "owner", HIDDEN);
    let crew = site.add_account("crew", Role::Editor, Some(vec![poles_of(&["city"])]));
    let file = site.path("crew.gpkg");
    checkout(&crew, &file, &CheckoutOptions::default(), &Silent).unwrap();
    (crew, file)
}

pub fn regrant(site: &Site, grants: Option<Vec<Grant>>) -> Wire {
    Accounts(&site.db).alter("crew", AccountEdit { role: None, grants: Some(grants) }).unwrap();
    site.sign_in("crew")
}

#[test]
fn attachments_enter_and_leave_a_copy_with_their_rows() {
    let site = Site::new();
    let mut draft = site.db.edit("default").unwrap();
    for pole in 1..=4 {
        let content_type = "image/png".to_owned();
        let file = NewAttachment { name: format!("p{pole}"), content_type, content: vec![1] };
        draft.attach(("poles", &[pole.into()]), file, None).unwrap();
    }
    draft.commit("Photos").unwrap();
    let (crew, file) = crew(&site);
    let names = || query(&file, "SELECT group_concat(ATT_NAME, ' ') FROM poles__ATTACH");
    assert_eq!(names(), ["p1 p2"]);
    site.set(2, "owner", HIDDEN);
    site.set(3, "owner", "city");
    send(&crew, &file).unwrap();
    assert_eq!(names(), ["p1 p3"]);
    send(&regrant(&site, Some(vec![poles_of(&[HIDDEN])])), &file).unwrap();
    assert_eq!(names(), ["p2 p4"]);
    assert_eq!(site.rows("poles__ATTACH").len(), 4);
}

pub fn send(wire: &Wire, file: &Path) -> Result<CheckedIn> {
    checkin(wire, file, &CheckinOptions::default(), &Silent)
}

pub fn compare_all() -> CheckinOptions {
    CheckinOptions { search: Search::Everything, guard: Guard::Confirmed, ..Default::default() }
}

fn set_visibility(site: &Site, version: &str, visibility: Visibility) {
    let edit = VersionEdit { visibility: Some(visibility), ..VersionEdit::default() };
    site.db.alter_version(version, edit).unwrap();
}

#[test]
fn a_limited_account_gets_and_changes_only_its_rows() {
    let site = Site::new();
    let (crew, file) = crew(&site);
    assert_eq!(query(&file, "SELECT table_name FROM gpkg_contents"), ["poles"]);
    assert_eq!(poles_in(&file), "1 2");
    site.set(3, "height", 30);
    site.set(2, "owner", HIDDEN);
    site.set(4, "owner", "city");
    site.sql(
        &file,
        "UPDATE poles SET height = 1 WHERE fid = 1; INSERT INTO poles (fid, owner) VALUES (3, 'city')",
    );
    assert_eq!(counts(&checkin(&crew, &file, &compare_all(), &Silent).unwrap()), [1, 1, 0]);
    assert_eq!(poles_in(&file), "1 4 5");
    assert_eq!(site.rows("poles")[2], "3,harbour,30,POINT (30 0)");
    assert_eq!(site.rows("lamps").len(), 2);
    assert!(!crew.has_received(HIDDEN) && !crew.has_received("lamps"));
}

#[test]
fn edits_beyond_the_grants_are_refused_with_their_row() {
    for (sql, row) in [
        ("UPDATE poles SET owner = 'port' WHERE fid = 1", Some(1)),
        ("INSERT INTO poles (owner) VALUES ('port')", Some(5)),
        ("UPDATE poles SET height = 2 WHERE fid = 2", Some(2)),
        ("ALTER TABLE poles ADD COLUMN note TEXT", None),
    ] {
        let site = Site::new();
        let (crew, file) = crew(&site);
        site.set(2, "owner", HIDDEN);
        let before = site.rows("poles");
        site.sql(&file, sql);
        let error = checkin(&crew, &file, &favor(Side::Edit), &Silent).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Forbidden, "{sql}");
        assert_eq!(error.place().position, row.map(Position::Row), "{sql}");
        assert_eq!(site.rows("poles"), before);
        assert!(!crew.has_received(HIDDEN));
    }
}

#[test]
fn conflicts_and_broken_constraints_tell_nothing_of_other_rows() {
    let site = Site::new();
    site.alter("poles", Alteration::AddColumn(Field::new("tag", Type::Text)));
    site.alter("poles", Alteration::Constrain(Rule::Unique(vec!["tag".into()])));
    site.set(3, "tag", "T3");
    let (crew, file) = crew(&site);
    site.sql(&file, "UPDATE poles SET tag = 'T3' WHERE fid = 2; DELETE FROM poles WHERE fid = 1");
    let error = send(&crew, &file).unwrap_err();
    assert_eq!((error.kind(), error.others().len()), (ErrorKind::Constraint, 1));
    assert!(error.message().contains("not yours"), "{error}");

    let file = site.path("second.gpkg");
    checkout(&crew, &file, &CheckoutOptions::default(), &Silent).unwrap();
    site.sql(&file, "UPDATE poles SET height = 1 WHERE fid = 2");
    site.set(2, "owner", HIDDEN);
    site.set(2, "height", 2);
    let conflicts = send(&crew, &file).unwrap().outcome.conflicts;
    assert!(matches!(&conflicts[..], [it] if it.edit.is_some() && it.target.is_none()));
    assert!(!crew.has_received(HIDDEN) && !crew.has_received("lamps"));
}

#[test]
fn wider_grants_bring_rows_and_delete_none() {
    for grants in [None, Some(vec![poles_of(&["city", HIDDEN]), Grant::new("lines")])] {
        for options in [CheckinOptions::default(), compare_all()] {
            let site = Site::new();
            let (_, file) = crew(&site);
            site.sql(
                &file,
                "INSERT INTO poles (fid) VALUES (3); DELETE FROM poles WHERE fid = 3;
                UPDATE poles SET height = 1 WHERE fid = 1",
            );
            let crew = regrant(&site, grants.clone());
            assert_eq!(counts(&checkin(&crew, &file, &options, &Silent).unwrap()), [0, 1, 0]);
            assert_eq!(poles_in(&file), "1 2 3 4");
            assert_eq!(query(&file, "SELECT code FROM lines"), ["A", "B"]);
        }
    }
}

#[test]
fn narrower_grants_take_rows_away_and_lose_no_edit_unasked() {
    let site = Site::new();
    site.set(3, "owner", HIDDEN);
    site.set(4, "owner", HIDDEN);
    let file = site.path("crew.gpkg");
    let crew = site.add_account("crew", Role::Editor, None);
    checkout(&crew, &file, &CheckoutOptions::default(), &Silent).unwrap();
    site.sql(
        &file,
        "UPDATE poles SET height = 1, owner = 'city' WHERE fid IN (1, 3); UPDATE lines SET volts = 1",
    );
    site.edit("default", |draft| draft.insert("poles", &[("owner", HIDDEN.into())]));
    let crew = regrant(&site, Some(vec![poles_of(&["city"])]));
    for (table, remedy) in
        [("lines", "DROP TABLE lines"), ("poles", "DELETE FROM poles WHERE fid = 3")]
    {
        let error = send(&crew, &file).unwrap_err();
        assert_eq!(
            (error.kind(), error.place().table.as_deref()),
            (ErrorKind::Forbidden, Some(table))
        );
        site.sql(&file, remedy);
    }
    assert_eq!(counts(&send(&crew, &file).unwrap()), [0, 1, 0]);
    assert_eq!(query(&file, "SELECT table_name FROM gpkg_contents"), ["poles"]);
    assert_eq!(poles_in(&file), "1 2");
    assert_eq!(site.rows("poles").len(), 5);
    assert!(!crew.has_received(HIDDEN));
}

#[test]
fn a_protected_version_refreshes_a_copy_and_takes_no_edits() {
    let site = Site::new();
    let (crew, file) = crew(&site);
    set_visibility(&site, "default", Visibility::Protected);
    site.set(1, "height", 10);
    send(&crew, &file).unwrap();
    assert_eq!(query(&file, "SELECT height FROM poles"), ["10", "9"]);

    site.sql(&file, "UPDATE poles SET height = 2 WHERE fid = 2");
    let base = CheckinOptions { base: Some("default".into()), ..Default::default() };
    for options in [CheckinOptions::default(), favor(Side::Edit), compare_all(), base] {
        let error = checkin(&crew, &file, &options, &Silent).unwrap_err();
        assert!(error.message().contains("protected"), "{error}");
    }
    site.db.create_version("north", "default", "").unwrap();
    let north = CheckinOptions { version: Some("north".into()), ..Default::default() };
    assert_eq!(counts(&checkin(&crew, &file, &north, &Silent).unwrap()), [0, 1, 0]);
    assert_eq!(site.rows("poles")[1], "2,city,9,POINT (20 0)");
}

#[test]
fn a_private_version_is_out_of_reach_even_with_a_file_of_it() {
    let site = Site::new();
    site.db.create_version("north", "default", "").unwrap();
    let north = CheckoutOptions { version: Some("north".into()), ..Default::default() };
    let before_edit = site.path("before.gpkg");
    std::fs::rename(site.checkout(&north), &before_edit).unwrap();
    site.edit("north", |draft| draft.insert("poles", &[("owner", HIDDEN.into())]));
    let after_edit = site.checkout(&north);
    set_visibility(&site, "north", Visibility::Private);
    let crew = site.add_account("crew", Role::Editor, None);
    let error = checkout(&crew, &site.path("crew.gpkg"), &north, &Silent).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_eq!(send(&crew, &before_edit).unwrap_err().kind(), ErrorKind::NotFound);
    let elsewhere = CheckinOptions { version: Some("default".into()), ..compare_all() };
    let error = checkin(&crew, &after_edit, &elsewhere, &Silent).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(!crew.has_received(HIDDEN));
}

#[test]
fn a_reader_gets_a_copy_without_a_pin_and_changes_nothing() {
    let site = Site::new();
    let reader = site.add_account("reader", Role::Reader, None);
    let file = site.path("copy.gpkg");
    let done = checkout(&reader, &file, &CheckoutOptions::default(), &Silent).unwrap();
    assert_eq!((done.pin, done.notices.len()), (None, 1));
    site.set(1, "height", 10);
    send(&reader, &file).unwrap();
    site.assert_shows(&file, "default", None);
    site.sql(&file, "DELETE FROM poles WHERE fid = 2");
    assert_eq!(send(&reader, &file).unwrap_err().kind(), ErrorKind::Forbidden);
    assert_eq!(site.db.pins().unwrap(), []);
}

#[test]
fn copies_at_one_path_have_their_own_pins_and_an_overwritten_one_loses_its_own() {
    let site = Site::new();
    let (crew, file) = crew(&site);
    std::fs::rename(&file, site.path("on another computer.gpkg")).unwrap();
    let overwrite = CheckoutOptions { overwrite: true, ..Default::default() };
    for _ in 0..2 {
        checkout(&crew, &file, &overwrite, &Silent).unwrap();
        assert_eq!(site.db.pins().unwrap().len(), 2);
    }
    let other = site.add_account("other", Role::Editor, None);
    checkout(&other, &file, &overwrite, &Silent).unwrap();
    let mut owners =
        Vec::from_iter(site.db.pins().unwrap().into_iter().flat_map(|pin| pin.account));
    owners.sort();
    assert_eq!(owners, ["crew", "crew", "other"]);
}

#[test]
fn health_says_whose_copy_it_is_and_which_version_it_follows() {
    let site = Site::new();
    site.db.create_version("north", "default", "").unwrap();
    let crew = site.add_account("crew", Role::Editor, None);
    let north = CheckoutOptions { version: Some("north".into()), ..Default::default() };
    checkout(&crew, &site.path("west.gpkg"), &north, &Silent).unwrap();
    for _ in 0..2 {
        site.edit("north", |draft| draft.insert("poles", &[]));
    }
    let follower = site.db.health().unwrap().followers.remove(0);
    assert_eq!((follower.version.as_str(), follower.states_behind), ("north", 2));
    assert!(follower.holder.ends_with("west.gpkg of crew"), "{}", follower.holder);
}
