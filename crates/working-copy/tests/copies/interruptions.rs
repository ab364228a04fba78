//! Checkins that fail halfway, and copies of one file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering;

use geostrata_core::{Side, Unposted};
use geostrata_load::Silent;
use geostrata_working_copy::{CheckinOptions, CheckoutOptions, checkin, checkout};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::site::{Site, favor, point, query};

/// Runs a checkin whose `nth` durable write fails. Returns false if it has fewer.
fn interrupt(site: &Site, file: &Path, nth: i64) -> bool {
    site.faults.countdown.store(nth, Ordering::Relaxed);
    let _ = site.try_checkin(file, &CheckinOptions::default());
    site.faults.countdown.swap(0, Ordering::Relaxed) <= 0
}

const OWNERS_OF_LAMPS: &str =
    "SELECT owner FROM lamps JOIN poles ON pole = poles.fid ORDER BY owner";

#[test]
fn a_checkin_can_be_repeated_after_a_failure_at_any_write() {
    for loses_triggers in [false, true] {
        let mut resumed = 0;
        for nth in 1.. {
            let site = Site::new();
            let file = site.checkout_all();
            if loses_triggers {
                site.sql(&file, "DROP TRIGGER gpkgext_geostrata_0_insert");
            }
            site.edit("default", |draft| draft.insert("poles", &[("owner", "theirs".into())]));
            site.sql(
                &file,
                &format!(
                    "INSERT INTO poles (owner, shape) VALUES ('new', {0}), ('gone', {0});
                INSERT INTO lamps (pole) SELECT fid FROM poles WHERE owner = 'new';
                UPDATE poles SET height = 12 WHERE fid IN (1, 2); DELETE FROM poles WHERE fid = 3;
                UPDATE lines SET code = 'C' WHERE code = 'A'",
                    point(0.1)
                ),
            );
            if !interrupt(&site, &file, nth) {
                break;
            }
            site.set(4, "height", 40);
            // One edit is undone, one is made again, and new rows change and go.
            site.sql(&file, "UPDATE poles SET height = 9 WHERE fid = 1; UPDATE poles SET height = 13 WHERE fid = 2;
                UPDATE poles SET height = 5 WHERE owner = 'new'; DELETE FROM poles WHERE owner = 'gone';
                INSERT INTO poles (owner) VALUES ('newer'); UPDATE lines SET code = 'D' WHERE code = 'C'");
            interrupt(&site, &file, nth);
            let notices = site.checkin(&file).notices;
            resumed += notices.iter().filter(|notice| notice.contains("interrupted")).count();
            let poles = site.rows("poles");
            let poles = Vec::from_iter(poles.iter().map(|row| row.split_once(',').unwrap().1));
            let expected = [
                "city,9,POINT (10 0)",
                "city,13,POINT (20 0)",
                "city,40,POINT (40 0)",
                "theirs,,",
                "new,5,POINT (0.1 0)",
                "newer,,",
            ];
            assert_eq!(poles, expected, "write {nth}");
            assert_eq!(site.rows("lamps")[0], "1,1,D");
            assert_eq!(query(&file, OWNERS_OF_LAMPS), ["city", "city", "new"]);
            site.assert_shows(&file, "default", None);
            let base = site.db.snapshot("default@1").unwrap().token();
            assert_eq!(site.db.entries(&format!("checkin-changes-{base}")).unwrap(), []);
            assert_eq!(site.db.pins().unwrap().len(), 1);
        }
        assert!(resumed > 0);
    }
}

/// Stops a checkin between the database's commit and the file's.
fn stop_between_commits(site: &Site, file: &Path) {
    let newest = site.db.newest_state().unwrap();
    let mut attempts = (1..).take_while(|&nth| interrupt(site, file, nth));
    assert!(attempts.any(|_| site.db.newest_state().unwrap() > newest));
    assert_ne!(query(file, "SELECT count(*) FROM gpkgext_geostrata_edits"), ["0"]);
}

#[test]
fn cells_of_a_column_that_an_interrupted_checkin_added_can_change_again() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(&file, "ALTER TABLE lines ADD COLUMN note TEXT; UPDATE lines SET note = 'first'");
    stop_between_commits(&site, &file);
    site.sql(&file, "UPDATE lines SET note = iif(code = 'A', NULL, 'second')");
    site.checkin(&file);
    assert_eq!(site.rows("lines"), ["A,230,", "B,400,second"]);
    site.assert_shows(&file, "default", None);
}

#[test]
fn edits_that_only_reached_a_deleted_version_are_not_lost() {
    let site = Site::new();
    site.db.create_version("north", "default", "").unwrap();
    let file =
        site.checkout(&CheckoutOptions { version: Some("north".into()), ..Default::default() });
    site.sql(&file, "UPDATE lines SET volts = 1; INSERT INTO poles (owner) VALUES ('new')");
    stop_between_commits(&site, &file);
    site.db.delete_version("north", Unposted::Discard).unwrap();
    let options = CheckinOptions { version: Some("default".into()), ..favor(Side::Edit) };
    site.try_checkin(&file, &options).unwrap();
    assert_eq!(site.rows("lines"), ["A,1", "B,1"]);
    assert_eq!(query(&file, "SELECT owner FROM poles WHERE fid > 4"), ["new"]);
}

#[test]
fn random_edits_and_failures_end_as_the_model_does() {
    for seed in 0..4 {
        let (site, mut random) = (Site::new(), StdRng::seed_from_u64(seed));
        let file = site.checkout_all();
        // The height and the number of lamps of each owner's pole.
        let mut model: BTreeMap<String, (u32, u32)> = BTreeMap::new();
        for _ in 0..80 {
            let (owner, height) =
                (format!("o{}", random.random_range(0..5)), random.random_range(0..3));
            let pole = format!("(SELECT fid FROM poles WHERE owner = '{owner}')");
            let sql = match (random.random_range(0..8), model.get_mut(&owner)) {
                (0 | 1, _) => {
                    interrupt(&site, &file, random.random_range(1..12));
                    continue;
                }
                (2, _) => {
                    site.edit("default", |draft| draft.insert("poles", &[]));
                    continue;
                }
                (_, None) => {
                    model.insert(owner.clone(), (height, 0));
                    format!("INSERT INTO poles (owner, height) VALUES ('{owner}', {height})")
                }
                (3, Some(_)) => {
                    model.remove(&owner);
                    format!(
                        "DELETE FROM lamps WHERE pole = {pole}; DELETE FROM poles WHERE fid = {pole}"
                    )
                }
                (4, Some((_, lamps))) => {
                    *lamps += 1;
                    format!("INSERT INTO lamps (pole) VALUES ({pole})")
                }
                (_, Some((ours, _))) => {
                    *ours = height;
                    format!("UPDATE poles SET height = {height} WHERE fid = {pole}")
                }
            };
            site.sql(&file, &sql);
        }
        site.checkin(&file);
        site.assert_shows(&file, "default", None);
        let sql = "SELECT owner || ' ' || height || ' ' || (SELECT count(*) FROM lamps WHERE pole = poles.fid)
            FROM poles WHERE owner GLOB 'o*' ORDER BY owner";
        let expected =
            model.iter().map(|(owner, (height, lamps))| format!("{owner} {height} {lamps}"));
        assert_eq!(query(&file, sql), Vec::from_iter(expected), "seed {seed}");
    }
}

#[test]
fn copies_keep_their_own_new_rows_and_share_those_from_before_they_parted() {
    let site = Site::new();
    let (first, second) = (site.checkout_all(), site.path("second.gpkg"));
    site.sql(&first, "INSERT INTO poles (owner) VALUES ('shared')");
    std::fs::copy(&first, &second).unwrap();
    for (file, owner) in [(&first, "first"), (&second, "second")] {
        site.sql(
            file,
            &format!(
                "INSERT INTO poles (owner) VALUES ('{owner}'); INSERT INTO lamps (pole) VALUES (6)"
            ),
        );
        site.checkin(file);
    }
    assert_eq!(site.rows("poles")[4..], ["5,shared,,", "6,first,,", "7,second,,"]);
    assert_eq!(query(&second, OWNERS_OF_LAMPS), ["city", "city", "first", "second"]);
    assert_eq!(site.db.pins().unwrap().len(), 2);
}

#[test]
fn an_older_copy_of_a_new_row_conflicts_instead_of_undoing_later_work() {
    let site = Site::new();
    let (file, older) = (site.checkout_all(), site.path("older.gpkg"));
    site.sql(&file, "INSERT INTO poles (owner) VALUES ('draft')");
    std::fs::copy(&file, &older).unwrap();
    site.sql(&file, "UPDATE poles SET owner = 'final' WHERE fid = 5");
    site.checkin(&file);
    let stopped = site.try_checkin(&older, &CheckinOptions::default()).unwrap();
    assert_eq!(stopped.outcome.conflicts.len(), 1);
    site.try_checkin(&older, &favor(Side::Target)).unwrap();
    assert_eq!(site.rows("poles")[4..], ["5,final,,"]);
    site.assert_shows(&older, "default", None);
}

#[test]
fn a_file_that_is_moved_takes_its_pin_along() {
    let site = Site::new();
    let moved = site.path("moved.gpkg");
    std::fs::rename(site.checkout_all(), &moved).unwrap();
    site.checkin(&moved);
    let pins = site.db.pins().unwrap();
    assert!(matches!(&pins[..], [pin] if pin.name.ends_with("moved.gpkg")));
}

#[test]
fn a_checkout_and_a_checkin_can_be_repeated_after_any_request_or_answer_is_lost() {
    for nth in 1..=10 {
        let site = Site::new();
        let file = site.path("copy.gpkg");
        let wire = site.admin();
        wire.countdown.set(nth);
        if checkout(&wire, &file, &CheckoutOptions::default(), &Silent).is_err() {
            site.checkout_all();
        }
        site.sql(
            &file,
            "DROP TRIGGER gpkgext_geostrata_0_insert; INSERT INTO poles (owner) VALUES ('new')",
        );
        site.set(1, "height", 20);
        wire.countdown.set(nth);
        assert!(checkin(&wire, &file, &CheckinOptions::default(), &Silent).is_err(), "{nth}");
        site.sql(&file, "UPDATE poles SET height = 5 WHERE owner = 'new'");
        site.checkin(&file);
        assert_eq!(site.rows("poles")[4..], ["5,new,5,"]);
        site.assert_shows(&file, "default", None);
        let pins = site.db.pins().unwrap();
        assert!(matches!(&pins[..], [pin] if pin.state == site.db.newest_state().unwrap()));
    }
}
