//! Working copies that have lost their triggers, their layers, their base or their version.

use geostrata_core::{Database, Unposted};
use geostrata_load::{Guard, Silent};
use geostrata_sync::{CheckinOptions, CheckoutOptions, checkin};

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
        let copy = site.path("again.gpkg");
        std::fs::copy(&file, &copy).unwrap();
        let error = checkin(&db, &copy, &CheckinOptions::default(), &Silent).unwrap_err();
        assert!(error.hint().unwrap().contains("--base"));
        let options = CheckinOptions { base: Some("default".into()), ..Default::default() };
        assert_eq!(counts(&checkin(&db, &copy, &options, &Silent).unwrap()), [0, 1, 1]);
        checkin(&db, &copy, &CheckinOptions::default(), &Silent).unwrap();
    }
}
