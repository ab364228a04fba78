//! Failing writes and damaged files.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use geostrata_core::{MergeOptions, Scope, Side, Step};
use geostrata_model::{ErrorKind, Result, StateId};
use jiff::Timestamp;

use crate::support::{TestDb, failure, favor, is_shared, read_wide, wide_rows, write_wide};

/// Wide enough that a few dozen rows make a file.
const WIDTH: usize = 12_000;

fn write(db: &TestDb, version: &str, ids: std::ops::Range<i64>, round: i64) -> Result<()> {
    db.try_change(version, |draft| write_wide(draft, &wide_rows(ids, round, WIDTH))).map(drop)
}

/// A parent and a version that have both rewritten some of the same rows.
fn diverged() -> TestDb {
    let db = TestDb::new(9);
    write(&db, "default", 0..60, 0).unwrap();
    write(&db, "default", 0..30, 1).unwrap();
    db.branch("work", "default");
    write(&db, "work", 10..50, 2).unwrap();
    write(&db, "default", 0..45, 3).unwrap();
    db
}

/// What each state shows; nothing for one that has been pruned.
fn states(db: &TestDb) -> Vec<Option<Vec<(i64, i64)>>> {
    let read = |state| match db.snapshot_of(StateId(state)) {
        Err(error) if error.kind() == ErrorKind::Pruned => None,
        Ok(snapshot) if snapshot.schema().find("wide").is_none() => Some(Vec::new()),
        snapshot => Some(read_wide(&snapshot.unwrap()).unwrap()),
    };
    (1..=db.newest_state().unwrap().0).map(read).collect()
}

/// Fails each durable write of `work` in turn: that one alone, and then all from it on, as a crash
/// would. Returns the steps that there were.
pub fn fail_each_write(start: &TestDb, work: impl Fn(&TestDb) -> Result<()>) -> Vec<Step> {
    fail_each_write_and_look(start, work, |_| {})
}

/// The same, and shows `look` the database as each failure has left it.
pub fn fail_each_write_and_look(
    start: &TestDb,
    work: impl Fn(&TestDb) -> Result<()>,
    look: impl Fn(&TestDb),
) -> Vec<Step> {
    let (whole, steps) = (start.copy(100), Arc::new(Mutex::new(Vec::new())));
    let noted = steps.clone();
    *whole.environment.hook.lock().unwrap() = Some(Box::new(move |step| {
        noted.lock().unwrap().push(step);
        Ok(())
    }));
    work(&whole).unwrap();
    let (before, after, steps) = (states(start), states(&whole), steps.lock().unwrap().clone());
    for (first, crash) in (0..steps.len()).flat_map(|first| [(first, false), (first, true)]) {
        let (mut db, mut count) = (start.copy(100), 0);
        let what = format!("write {first} of {steps:?}, crash {crash}");
        *db.environment.hook.lock().unwrap() = Some(Box::new(move |_| {
            count += 1;
            let fails = count == first + 1 || crash && count > first;
            if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
        }));
        let result = work(&db);
        db.reopen();
        *db.environment.hook.lock().unwrap() = None;
        let found = states(&db);
        assert!(found == after || result.is_err() && found == before, "{what}");
        assert!(result.err().is_none_or(|error| error.kind() == ErrorKind::Io), "{what}");
        db.assert_sound();
        look(&db);
        work(&db).unwrap();
        assert!(states(&db) == after, "{what}, done again");
        db.reopen();
        db.compress(None).unwrap();
        assert_eq!(db.files().len(), db.copy(101).files().len(), "{what}: files are left behind");
    }
    steps
}

#[test]
fn a_commit_is_whole_or_absent() {
    let steps = fail_each_write(&diverged(), |db| write(db, "work", 20..90, 4));
    let mut order = vec![Step::SyncSegment, Step::SyncFolder, Step::Commit, Step::Acknowledge];
    // There the commit is followed by dropping the local file, and there is no folder to sync.
    order.retain(|&step| !is_shared() || step != Step::SyncFolder);
    let steps = Vec::from_iter(
        steps.into_iter().filter(|&step| !is_shared() || step != Step::DeleteSegment),
    );
    assert!(steps[0] == Step::WriteSegment && steps.ends_with(&order), "{steps:?}");
}

#[test]
fn a_commit_that_goes_on_to_tidy_is_whole_or_absent() {
    let db = TestDb::new(10);
    (0..7).for_each(|round| write(&db, "default", round..round + 25, round).unwrap());
    let steps = fail_each_write(&db, |db| write(db, "default", 10..35, 7));
    assert!(steps.contains(&Step::DeleteSegment));
}

#[test]
fn a_reconcile_is_whole_or_absent() {
    let steps =
        fail_each_write(&diverged(), |db| db.reconcile("work", favor(Side::Target)).map(drop));
    assert!(steps.contains(&Step::SyncSegment));
}

#[test]
fn a_post_is_on_both_sides_or_on_neither() {
    let options = MergeOptions { favor: Some(Side::Edit), ..MergeOptions::default() };
    let steps = fail_each_write(&diverged(), |db| db.post("work", &Scope::All, options).map(drop));
    assert!(steps.contains(&Step::SyncSegment));
}

#[test]
fn a_compress_that_fails_changes_no_answer() {
    let steps = fail_each_write(&diverged(), |db| db.compress(None).map(drop));
    assert!(steps.contains(&Step::DeleteSegment));
}

#[test]
fn a_prune_that_fails_loses_no_kept_state() {
    let steps = fail_each_write(&diverged(), |db| db.compress(Some(Timestamp::MAX)).map(drop));
    assert!(steps.contains(&Step::DeleteSegment));
}

/// Damages each file in turn, current and history. No read may give wrong rows, some read must
/// fail if `noticed`, and `check` must name the file.
fn assert_damage_is_found(noticed: bool, damage: impl Fn(&Path)) {
    let start = diverged();
    start.compress(None).unwrap();
    let expected = states(&start);
    for index in 0..start.files().len() {
        let mut db = start.copy(102);
        let file = &db.files()[index];
        damage(file);
        db.reopen();
        let mut errors = 0;
        for (state, expected) in (1..).zip(&expected) {
            match read_wide(&db.snapshot_of(StateId(state)).unwrap()) {
                Ok(rows) => assert_eq!(Some(rows), *expected),
                Err(error) => {
                    assert_eq!(
                        (error.kind(), error.place().file.as_ref()),
                        (ErrorKind::Damaged, Some(file))
                    );
                    errors += 1;
                }
            }
        }
        assert!(errors > 0 || !noticed);
        let (problems, name) = (db.check().unwrap().problems, file.file_name().unwrap());
        assert!(
            problems.len() == 1 && problems[0].contains(name.to_str().unwrap()),
            "{problems:?}"
        );
        assert_eq!(failure(db.backup(&db.path().join("copy"))), ErrorKind::Damaged);
    }
}

pub fn rewrite(file: &Path, change: impl Fn(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(file).unwrap();
    change(&mut bytes);
    std::fs::write(file, bytes).unwrap();
}

#[test]
fn a_flipped_bit_is_an_error_and_never_a_wrong_row() {
    assert_damage_is_found(true, |file| rewrite(file, |bytes| bytes[100_000] ^= 4));
    // The sections at the end: keys, checksums, the footer, its length and the magic.
    for from_end in [1, 6, 40, 400, 900] {
        assert_damage_is_found(false, |file| {
            rewrite(file, |bytes| *bytes.iter_mut().nth_back(from_end).unwrap() ^= 1);
        });
    }
}

#[test]
fn a_truncated_file_is_an_error() {
    for length in [0, 5, 100_000] {
        assert_damage_is_found(true, |file| rewrite(file, |bytes| bytes.truncate(length)));
    }
}

#[test]
fn a_missing_file_is_an_error() {
    assert_damage_is_found(true, |file| std::fs::remove_file(file).unwrap());
}
