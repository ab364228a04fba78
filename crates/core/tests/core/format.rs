//! Storage format 1 stays readable, and later formats are refused.

use std::path::Path;

use geostrata_core::{
    BatchId, ConflictFilter, Database, Filter, MergeOptions, SavedView, Scope, Side,
};
use geostrata_model::{Error, ErrorKind, StateId};
use tempfile::TempDir;

use crate::catalog::copy_of;
use crate::faults::{fail_each_write_and_look, rewrite};
use crate::large_values::LARGE;
use crate::support::{
    Brief, Seeded, TestDb, is_shared, poles, run_on_catalog, show, values, wide_rows, write_wide,
};

/// A copy of the database that `format-1/make.sh` made.
fn frozen() -> TempDir {
    copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/database"))
}

fn rows(db: &Database, reference: &str, table: &str) -> String {
    show(&values(&db.snapshot(reference).unwrap(), table))
}

#[test]
fn a_database_of_format_1_has_its_rows_and_their_history() {
    let folder = frozen();
    let db = Database::open(folder.path()).unwrap();
    assert_eq!(db.check().unwrap().problems, [""; 0]);
    assert_is_as_frozen(&db);
}

fn assert_is_as_frozen(db: &Database) {
    let types = concat!(
        "-1,true,-32768,2147483647,9007199254740993,0.5,0.1,-12345678901234567.891,Zürich,",
        r"\x0001ff,1969-12-31,23:59:59.999999,2024-03-31T02:30:00,2024-03-31T02:30:00Z,[1.50],",
        "POINT Z (1 2 3) 2,,,,,,,,,,,,,,,"
    );
    assert_eq!(rows(db, "default", "types"), types);
    for (reference, expected) in [
        ("survey", "A,1,9 A,2,10 B,1,11"),
        ("default@6", "A,1,12 A,2,10 B,1,11"),
        ("default@8", "A,1,12, A,2,10,"),
        ("default", "A,1,12, A,2,30,"),
        ("repairs", "A,1,12, A,2,20, C,1,8,steel"),
    ] {
        assert_eq!(rows(db, reference, "poles"), expected, "{reference}");
    }
    let meter = |id| format!("{id},meter {id:080},POINT ({} {})", id % 50, id / 50);
    assert!(rows(db, "default", "meters") == Vec::from_iter((0..1900).map(meter)).join(" "));
    let filter = Filter { extent: Some("6.5,29.5,7.5,30.5".parse().unwrap()), ..Filter::default() };
    let meters = db.snapshot("default").unwrap().table("meters").unwrap();
    assert_eq!(show(&meters.scan(&filter).unwrap().values().unwrap()), meter(1507));
    let head = db.snapshot("default").unwrap();
    let number = |name| head.table_number(head.schema().table(name).unwrap()).unwrap();
    assert_eq!(["types", "meters", "poles"].map(number), [1, 2, 3].map(Some));
    let batch = db.batch(BatchId(2)).unwrap();
    assert_eq!((&*batch.submitter, batch.rows, batch.state), ("surveyor", 3, Some(StateId(5))));
    assert_eq!(Vec::from_iter(db.pins().unwrap().iter().map(|pin| pin.state)), [StateId(5)]);
}

/// The format of a database in either form, as the header of its backup's catalog gives it.
fn format_of(db: &Database) -> u8 {
    let copy = tempfile::tempdir().unwrap();
    db.backup(copy.path()).unwrap();
    std::fs::read(copy.path().join("catalog.sqlite")).unwrap()[63]
}

#[test]
fn the_first_write_makes_it_format_2_whole_or_not_at_all() {
    let folder = frozen();
    let start = TestDb::backup_of(&Database::open(folder.path()).unwrap(), 1);
    let newest = start.newest_state().unwrap();
    let add = |db: &TestDb| {
        db.try_change("default", |draft| write_wide(draft, &wide_rows(1..3, 0, LARGE))).map(drop)
    };
    let formats = std::cell::RefCell::new(std::collections::BTreeSet::new());
    fail_each_write_and_look(&start, add, |db| {
        assert_is_as_frozen(db);
        formats.borrow_mut().insert((db.newest_state().unwrap() > newest, format_of(db)));
    });
    assert_eq!(formats.into_inner(), [(false, 1), (true, 2)].into());
}

#[test]
fn compress_encodes_the_segments_of_format_1_and_survives_a_failure_at_any_write() {
    let folder = frozen();
    let start = TestDb::backup_of(&Database::open(folder.path()).unwrap(), 1);
    let before = start.check().unwrap().bytes;
    fail_each_write_and_look(
        &start,
        |db| db.compress(None).map(drop),
        |db| {
            assert_is_as_frozen(db);
            assert_eq!(format_of(db), if db.check().unwrap().bytes == before { 1 } else { 2 });
        },
    );
    assert!(start.compress(None).unwrap().bytes_after < before * 2 / 3);
}

#[test]
fn work_on_a_database_of_format_1_goes_on() {
    let folder = frozen();
    let db = Database::open_with(folder.path(), Seeded::new(1)).unwrap();
    let post = || db.post("repairs", &Scope::All, MergeOptions::default()).unwrap();
    assert_eq!(post().conflicts.len(), 1);
    db.resolve("repairs", &ConflictFilter::default(), Side::Edit, None).unwrap();
    assert_eq!(post().conflicts, []);
    assert!(db.compress(None).unwrap().history_rows > 0);
    assert_eq!(rows(&db, "default", "poles"), "A,1,12, A,2,20, C,1,8,steel");
    assert_eq!(rows(&db, "survey", "poles"), "A,1,9 A,2,10 B,1,11");
    assert_eq!(db.check().unwrap().problems, [""; 0]);
}

#[test]
fn rows_with_keys_past_the_limits_stay_usable() {
    let folder = copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/past-limits"));
    let db = Database::open_with(folder.path(), Seeded::new(1)).unwrap();
    let title = "k".repeat(9000);
    let mut draft = db.edit("default").unwrap();
    draft.set("trees", &i64::MAX.to_string(), "kind", "old yew").unwrap();
    draft.add("trees", "kind", "elm").unwrap();
    draft.commit("Plant").unwrap();
    let mut draft = db.edit("survey").unwrap();
    draft.set("notes", &title, "pages", "2").unwrap();
    draft.add("trees", "kind", "fir").unwrap();
    draft.commit("Survey").unwrap();
    assert_eq!(db.post("survey", &Scope::All, MergeOptions::default()).unwrap().conflicts, []);
    assert_eq!(
        rows(&db, "default", "trees"),
        format!("1,oak 2,ash 3,elm 4,fir {},old yew", i64::MAX)
    );
    assert!(rows(&db, "default", "notes") == format!("{title},2"));
}

#[test]
fn a_database_with_a_view_opens_again_in_either_form() {
    let mut db = poles();
    let view = SavedView { name: "Tall".into(), query: "SELECT * FROM poles".into() };
    db.change("default", |draft| draft.save_view(view.clone()));
    db.reopen();
    for db in [&db, &db.copy(2)] {
        assert_eq!(db.snapshot("default").unwrap().schema().views, std::slice::from_ref(&view));
        db.assert_sound();
    }
}

#[track_caller]
fn assert_newer(error: Error) {
    assert_eq!((error.kind(), error.hint()), (ErrorKind::Refused, Some("upgrade strata")));
    assert!(error.to_string().contains("newer than this program"), "{error}");
}

#[test]
fn a_newer_catalog_is_refused_whatever_its_pages_are_like() {
    for page_size in [4096_u16, 8192] {
        let folder = frozen();
        rewrite(&folder.path().join("catalog.sqlite"), |bytes| {
            bytes[16..18].copy_from_slice(&page_size.to_be_bytes());
            bytes[63] = 4;
        });
        assert_newer(Database::open(folder.path()).unwrap_err());
    }
}

#[test]
fn a_newer_segment_is_refused() {
    let folder = frozen();
    let file = folder.path().join("segments").read_dir().unwrap().next().unwrap().unwrap();
    rewrite(&file.path(), |bytes| *bytes.last_mut().unwrap() = b'4');
    let snapshot = Database::open(folder.path()).unwrap().snapshot("default").unwrap();
    assert_newer(snapshot.table("meters").map(drop).unwrap_err());
}

#[test]
fn a_newer_catalog_in_postgresql_is_refused() {
    if is_shared() {
        let db = poles();
        run_on_catalog(&db.place, "UPDATE storage SET format = 4");
        assert_newer(db.place.open(db.environment.clone()).unwrap_err());
    }
}
