//! Working copies that have lost their triggers, their layers, their base or their version.

use std::sync::atomic::Ordering;
use std::time::Duration;

use geostrata_access::Session;
use geostrata_core::{Database, Preview, Unposted};
use geostrata_load::{Guard, Silent};
use geostrata_model::ErrorKind;
use geostrata_working_copy::{CheckinOptions, CheckoutOptions, Search, checkin};

use crate::site::{Site, counts};

fn rewrite_lines(rows: &str) -> String {
    format!(
        "DROP TABLE lines; CREATE TABLE lines (fid INTEGER PRIMARY KEY, code TEXT, volts INTEGER);
        INSERT INTO lines (code, volts) VALUES {rows};
        UPDATE gpkg_ogr_contents SET feature_count = (SELECT count(*) FROM lines) WHERE table_name = 'lines'"
    )
}

fn hint(site: &Site, file: &std::path::Path) -> String {
    site.try_checkin(file, &CheckinOptions::default()).unwrap_err().hint().unwrap().to_owned()
}

#[test]
fn a_rewritten_layer_is_compared_whole_and_recorded_again() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(
        &file,
        "UPDATE lines SET volts = volts WHERE code = 'A'; DELETE FROM lamps WHERE line = 'B'",
    );
    site.sql(&file, &rewrite_lines("('C', 1), ('D', 2), ('A', 230)"));
    let done = site.checkin(&file);
    assert_eq!((counts(&done), done.notices.len()), ([2, 0, 2], 1));
    site.assert_shows(&file, "default", None);
    site.sql(&file, "UPDATE lines SET volts = 0");
    let done = site.checkin(&file);
    assert_eq!((counts(&done), done.notices.len()), ([0, 3, 0], 0));
}

#[test]
fn a_rewritten_layer_that_looks_wrong_is_refused() {
    for (rows, advice) in
        [("('Z', 1)", "--force"), ("('A', 1), ('A', 2), ('B', 3)", "change its key")]
    {
        let site = Site::new();
        let file = site.checkout_all();
        site.sql(&file, &rewrite_lines(rows));
        assert!(hint(&site, &file).contains(advice));
    }
}

#[test]
fn a_lost_layer_is_written_again_by_force_and_deletes_nothing() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(&file, "DROP TABLE lines");
    assert!(hint(&site, &file).contains("--force"));
    let options = CheckinOptions { guard: Guard::Confirmed, ..Default::default() };
    assert_eq!(site.try_checkin(&file, &options).unwrap().outcome.state, None);
    site.assert_shows(&file, "default", None);
}

#[test]
fn the_edits_of_a_deleted_version_can_go_to_another() {
    let site = Site::new();
    site.db.create_version("north", "default", "").unwrap();
    site.edit("north", |draft| draft.delete("poles", &[3.into()]));
    let file =
        site.checkout(&CheckoutOptions { version: Some("north".into()), ..Default::default() });
    site.sql(&file, "UPDATE poles SET height = 1 WHERE fid = 1");
    site.db.delete_version("north", Unposted::Discard).unwrap();
    site.db.compress(Some(site.db.now())).unwrap();
    assert!(hint(&site, &file).contains("--version"));
    let options = CheckinOptions { version: Some("default".into()), ..Default::default() };
    assert_eq!(counts(&site.try_checkin(&file, &options).unwrap()), [0, 1, 0]);
    assert_eq!(site.checkin(&file).version, "default");
    site.assert_shows(&file, "default", None);
}

#[test]
fn a_file_that_is_ahead_of_a_backup_or_of_another_database_needs_a_base() {
    let (site, other) = (Site::new(), Site::new());
    site.db.backup(&site.path("backup")).unwrap();
    site.set(1, "height", 20);
    let file = site.checkout_all();
    site.sql(&file, "DELETE FROM poles WHERE fid = 2");
    for db in [Database::open(&site.path("backup")).unwrap(), other.db.clone()] {
        let db = Session::local(&db);
        let copy = site.path("again.gpkg");
        std::fs::copy(&file, &copy).unwrap();
        let error = checkin(&db, &copy, &CheckinOptions::default(), &Silent).unwrap_err();
        assert!(error.hint().unwrap().contains("--base"));
        let options = CheckinOptions { base: Some("default".into()), ..Default::default() };
        assert_eq!(counts(&checkin(&db, &copy, &options, &Silent).unwrap()), [0, 1, 1]);
        checkin(&db, &copy, &CheckinOptions::default(), &Silent).unwrap();
    }
}

#[test]
fn a_refused_checkin_leaves_the_file_at_its_own_base() {
    for search in [Search::Recorded, Search::EditedOnly] {
        let site = Site::new();
        let file = site.checkout_all();
        site.sql(&file, "DELETE FROM poles WHERE fid = 2");
        site.set(1, "height", 20);
        let (base, before) = (Some("default".into()), std::fs::read(&file).unwrap());
        let preview = Preview { dry_run: false, expect: Some("another".into()) };
        let options = CheckinOptions { base, search, preview, ..Default::default() };
        assert_eq!(site.try_checkin(&file, &options).unwrap_err().kind(), ErrorKind::Stale);
        assert!(std::fs::read(&file).unwrap() == before);
        assert_eq!(counts(&site.checkin(&file)), [0, 0, 1]);
    }
}

fn for_30_days() -> CheckoutOptions {
    CheckoutOptions { expires: Some(Duration::from_hours(30 * 24)), ..Default::default() }
}

fn prune_on_day(site: &Site, day: i64) {
    site.faults.days.store(day, Ordering::Relaxed);
    site.db.compress(Some(site.db.now())).unwrap();
}

#[test]
fn each_checkin_renews_a_pin_and_an_expired_one_comes_back_if_its_state_is_kept() {
    let site = Site::new();
    let file = site.checkout(&for_30_days());
    prune_on_day(&site, 20);
    site.checkin(&file);
    site.set(1, "height", 20);
    prune_on_day(&site, 49);
    assert_eq!(site.db.pins().unwrap().len(), 1);

    site.faults.days.store(51, Ordering::Relaxed);
    site.db.compress(None).unwrap();
    assert_eq!(site.db.pins().unwrap(), []);
    site.sql(&file, "UPDATE poles SET owner = 'port' WHERE fid = 1");
    site.checkin(&file);
    assert_eq!(site.rows("poles")[0], "1,port,20,POINT (10 0)");
    assert!(site.db.pins().unwrap()[0].expires > Some(site.db.now()));
}

#[test]
fn the_edits_of_a_pruned_copy_go_in_without_undoing_work_on_other_rows() {
    let site = Site::new();
    let file = site.checkout(&for_30_days());
    site.sql(
        &file,
        "UPDATE poles SET height = 1 WHERE fid = 1; DELETE FROM poles WHERE fid = 2;
        INSERT INTO poles (owner) VALUES ('ours'); INSERT INTO lamps (pole) VALUES (5)",
    );
    site.set(3, "height", 30);
    site.edit("default", |draft| draft.insert("poles", &[("owner", "theirs".into())]));
    prune_on_day(&site, 31);
    let error = site.try_checkin(&file, &CheckinOptions::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Pruned);
    assert!(error.hint().unwrap().contains("--base default with --edited-only"));

    let base = Some("default".into());
    let options = CheckinOptions { base, search: Search::EditedOnly, ..Default::default() };
    assert_eq!(counts(&site.try_checkin(&file, &options).unwrap()), [2, 1, 1]);
    let expected = ["3,city,30,POINT (30 0)", "4,city,9,POINT (40 0)", "5,theirs,,", "6,ours,,"];
    assert_eq!(site.rows("poles")[1..], expected);
    assert_eq!(site.rows("lamps")[2], "3,6,");
    site.assert_shows(&file, "default", None);
    assert_eq!(site.checkin(&file).refreshed, []);
}
