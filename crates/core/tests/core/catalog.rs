//! Damage to the catalog of a database in a folder.

use std::fs;
use std::path::Path;

use geostrata_core::Database;
use geostrata_model::{ErrorKind, Result};
use tempfile::TempDir;

use crate::faults::rewrite;
use crate::support::{Brief, failure, poles, show, values};

const CATALOG: &str = "catalog.sqlite";
const LOG: &str = "catalog.sqlite-wal";
const PAGE: usize = 4096;

fn at_rest() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    poles().backup(folder.path()).unwrap();
    folder
}

/// The files of a folder as they are, which for an open database is as a crash would leave them.
pub fn copy_of(folder: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for part in ["", "segments"] {
        fs::create_dir_all(copy.path().join(part)).unwrap();
        for file in fs::read_dir(folder.join(part)).into_iter().flatten().flatten() {
            if file.path().is_file() {
                fs::copy(file.path(), copy.path().join(part).join(file.file_name())).unwrap();
            }
        }
    }
    copy
}

/// Makes two commits, which stay in the log while the database is open.
fn grow(folder: &Path) -> Database {
    let db = Database::open(folder).unwrap();
    for height in ["11", "12"] {
        let mut draft = db.edit("default").unwrap();
        draft.set("poles", "P1", "height", height).unwrap();
        draft.commit("Grow").unwrap();
    }
    db
}

fn rows(folder: &Path) -> String {
    show(&values(&Database::open(folder).unwrap().snapshot("default").unwrap(), "poles"))
}

#[track_caller]
fn assert_found(checked: Result<geostrata_core::Checked>, what: &str) {
    match checked {
        Ok(checked) => assert!(checked.problems.concat().contains(CATALOG), "{what}"),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Damaged, "{what}: {error:?}"),
    }
}

fn check_with(start: &Path, file: &str, damage: impl Fn(&mut Vec<u8>), what: &str) {
    let copy = copy_of(start);
    rewrite(&copy.path().join(file), damage);
    assert_found(Database::open(copy.path()).and_then(|db| db.check()), what);
}

#[test]
fn a_flipped_bit_in_any_page_or_in_the_header_is_found() {
    let start = at_rest();
    let length = start.path().join(CATALOG).metadata().unwrap().len() as usize;
    for at in (0..100).chain((100..length).step_by(PAGE - 37)) {
        check_with(
            start.path(),
            CATALOG,
            |bytes| bytes[at] ^= 1 << (at % 8),
            &format!("byte {at}"),
        );
    }
}

#[test]
fn a_flipped_bit_in_a_name_or_a_row_is_an_error_for_readers() {
    let start = at_rest();
    for text in ["steel", "work"] {
        let copy = copy_of(start.path());
        rewrite(&copy.path().join(CATALOG), |bytes| {
            let at = bytes.windows(text.len()).position(|it| it == text.as_bytes()).unwrap();
            bytes[at] ^= 1;
        });
        let row = Database::open(copy.path())
            .and_then(|db| db.snapshot("work")?.table("poles")?.get(&["P2".into()]));
        assert_eq!(failure(row), ErrorKind::Damaged);
    }
}

#[test]
fn a_catalog_that_is_cut_short_or_has_a_page_in_the_wrong_place_is_found() {
    let start = at_rest();
    for length in [0, 50, PAGE, 5 * PAGE + 9] {
        check_with(start.path(), CATALOG, |bytes| bytes.truncate(length), "cut");
    }
    check_with(start.path(), CATALOG, |bytes| _ = bytes.pop(), "one byte short");
    check_with(start.path(), CATALOG, |it| it.copy_within(2 * PAGE..3 * PAGE, 3 * PAGE), "moved");
}

#[test]
fn commits_that_a_damaged_log_has_lost_are_missed() {
    let folder = at_rest();
    let _open = grow(folder.path());
    assert_eq!(rows(copy_of(folder.path()).path()), "P1,12,wood,1 P2,20,steel,2");
    let damages: [fn(&Path); 4] = [
        |log| fs::remove_file(log).unwrap(),
        |log| rewrite(log, |bytes| bytes[20] ^= 1),
        |log| rewrite(log, |bytes| bytes[1000] ^= 1),
        |log| rewrite(log, |bytes| _ = bytes.pop()),
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        let crashed = copy_of(folder.path());
        damage(&crashed.path().join(LOG));
        let log = || fs::read(crashed.path().join(LOG)).unwrap_or_default();
        let found = log();
        for _ in 0..2 {
            let error = Database::open(crashed.path()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Damaged);
            assert!(error.place().file.as_ref().unwrap().ends_with(LOG));
        }
        assert!(log() == found);
        fs::remove_file(crashed.path().join("catalog.sqlite-tally")).unwrap();
        let height = if index == 3 { 11 } else { 10 };
        assert_eq!(rows(crashed.path()), format!("P1,{height},wood,1 P2,20,steel,2"));
    }
}

#[test]
fn a_page_of_the_log_that_goes_bad_while_in_use_is_found() {
    let folder = at_rest();
    let db = grow(folder.path());
    rewrite(&folder.path().join(LOG), |bytes| {
        let at = bytes.windows(4).rposition(|it| it == b"Grow").unwrap();
        bytes[at] ^= 1;
    });
    assert_found(db.check(), "the log");
}

#[test]
fn the_index_of_the_log_and_the_tally_may_hold_anything() {
    let folder = at_rest();
    let _open = grow(folder.path());
    for file in ["catalog.sqlite-shm", "catalog.sqlite-tally"] {
        let crashed = copy_of(folder.path());
        rewrite(&crashed.path().join(file), |bytes| bytes[12..].fill(0x5a));
        assert_eq!(rows(crashed.path()), "P1,12,wood,1 P2,20,steel,2");
    }
}

#[test]
fn a_missing_catalog_is_damage_until_a_backup_takes_its_place() {
    let (folder, backup) = (at_rest(), at_rest());
    drop(grow(folder.path()));
    fs::remove_file(folder.path().join(CATALOG)).unwrap();
    assert_eq!(failure(Database::open(folder.path())), ErrorKind::Damaged);
    assert_eq!(failure(Database::create(folder.path())), ErrorKind::Damaged);
    fs::copy(backup.path().join(CATALOG), folder.path().join(CATALOG)).unwrap();
    assert_eq!(rows(folder.path()), "P1,10,wood,1 P2,20,steel,2");
}

#[test]
#[cfg(unix)]
fn a_database_whose_log_cannot_be_made_is_read_and_not_written() {
    let folder = at_rest();
    // Unlike permissions, a link to nowhere stops root too.
    std::os::unix::fs::symlink("no/where", folder.path().join(LOG)).unwrap();
    fs::write(folder.path().join("locks"), "").unwrap();
    assert_eq!(rows(folder.path()), "P1,10,wood,1 P2,20,steel,2");
    let db = Database::open(folder.path()).unwrap();
    assert_eq!(db.check().unwrap().problems, [""; 0]);
    assert_eq!(failure(db.create_version("more", "default", "")), ErrorKind::Io);
}

#[test]
fn an_interrupted_backup_can_be_made_again() {
    let (db, folder) = (poles(), tempfile::tempdir().unwrap());
    fs::create_dir(folder.path().join("segments")).unwrap();
    assert_eq!(failure(db.backup(folder.path())), ErrorKind::Refused);
    fs::create_dir(folder.path().join("incomplete-backup")).unwrap();
    for file in ["incomplete-backup/catalog.sqlite", "segments/half.seg"] {
        fs::write(folder.path().join(file), "half").unwrap();
    }
    db.backup(folder.path()).unwrap();
    assert_eq!(rows(folder.path()), "P1,10,wood,1 P2,20,steel,2");
    assert_eq!(failure(db.backup(folder.path())), ErrorKind::Refused);
}

#[test]
fn another_sqlite_may_read_the_catalog_and_replay_its_log() {
    let folder = at_rest();
    let _open = grow(folder.path());
    let crashed = copy_of(folder.path());
    let other = rusqlite::Connection::open(crashed.path().join(CATALOG)).unwrap();
    let count = "SELECT count(*) FROM states WHERE message = 'Grow'";
    assert_eq!(other.query_row(count, [], |row| row.get(0)), Ok(2));
    other.close().unwrap();
    assert!(!crashed.path().join(LOG).exists());
    assert_eq!(rows(crashed.path()), "P1,12,wood,1 P2,20,steel,2");
    assert_eq!(Database::open(crashed.path()).unwrap().check().unwrap().problems, [""; 0]);
}

#[test]
fn a_later_format_is_left_as_it_was_found() {
    let folder = tempfile::tempdir().unwrap();
    let later = rusqlite::Connection::open(folder.path().join(CATALOG)).unwrap();
    let id = i32::from_be_bytes(*b"GSTR");
    let start = format!("PRAGMA application_id = {id}; PRAGMA user_version = 4;");
    later.execute_batch(&format!("{start} PRAGMA journal_mode = WAL; CREATE TABLE t (a)")).unwrap();
    let crashed = copy_of(folder.path());
    let files = |folder: &Path| [CATALOG, LOG].map(|name| fs::read(folder.join(name)).unwrap());
    assert_ne!(failure(Database::open(crashed.path())), ErrorKind::Damaged);
    assert!(files(crashed.path()) == files(folder.path()));
}

#[test]
fn a_backup_can_be_copied_over_what_was_restored_from_it() {
    let backup = at_rest();
    let live = copy_of(backup.path());
    drop(grow(live.path()));
    for file in fs::read_dir(backup.path()).unwrap().flatten().filter(|it| it.path().is_file()) {
        fs::copy(file.path(), live.path().join(file.file_name())).unwrap();
    }
    assert_eq!(rows(live.path()), "P1,10,wood,1 P2,20,steel,2");
}
