//! Waits for locks: their deadlines, giving them up, and drafts that stay idle.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use geostrata_core::{
    Action, Database, MergeOptions, RowEdit, Scope, Step, Timeouts, Unposted, VersionId, Waiter,
};
use geostrata_model::{ErrorKind, Result};

use crate::followers::sites;
use crate::support::*;

const BRIEF: Duration = Duration::from_millis(100);

/// Another handle, which shares no memory with the first, as in another process.
fn other_process(db: &TestDb) -> Database {
    place_of(db.folder.path()).open(Seeded::new(99)).unwrap()
}

fn add(db: &Database, version: &str, code: &str) -> Result<()> {
    let mut draft = db.edit(version)?;
    draft.add("sites", "code", code)?;
    draft.commit("Add").map(drop)
}

fn add_in_round(db: &Database, code: &str) -> Result<()> {
    let insert = Action::Insert(vec![("code".to_owned(), code.into())]);
    db.edit_row(VersionId::DEFAULT, RowEdit::new("sites", insert), "Add").map(drop)
}

fn post(db: &Database, version: &str) -> Result<()> {
    db.post(version, &Scope::All, MergeOptions::default()).map(drop)
}

/// A waiter that tells a test when its write is behind a stalled lock.
struct Watched {
    stalled: mpsc::Sender<String>,
    has_left: AtomicBool,
}

impl Watched {
    fn new() -> (Arc<Self>, mpsc::Receiver<String>) {
        let (stalled, subjects) = mpsc::channel();
        (Arc::new(Self { stalled, has_left: AtomicBool::new(false) }), subjects)
    }
}

impl Waiter for Watched {
    fn has_given_up(&self) -> bool {
        self.has_left.load(Ordering::Relaxed)
    }

    fn accepts_delay(&self, subject: &str) -> bool {
        self.stalled.send(subject.to_owned()).is_ok()
    }
}

#[test]
fn every_write_to_a_held_version_fails_in_time_and_names_it() {
    let db = sites(1);
    db.branch("work", "default");
    db.set_timeouts(Timeouts { lock: BRIEF, ..Timeouts::default() });
    let assert_names = |result: Result<()>, version: &str| {
        let error = result.unwrap_err();
        let expected =
            format!("version {version} is locked by another writer; gave up after 100ms");
        assert_eq!((error.kind(), error.message()), (ErrorKind::Busy, &*expected));
    };
    for holder in [Database::clone(&db), other_process(&db)] {
        let draft = holder.edit("default").unwrap();
        assert_names(add(&db, "default", "A"), "default");
        assert_names(add_in_round(&db, "A"), "default");
        assert_names(post(&db, "work"), "default");
        drop(draft);
        let _draft = holder.edit("work").unwrap();
        assert_names(post(&db, "work"), "work");
        assert_names(db.reconcile("work", MergeOptions::default()).map(drop), "work");
        assert_names(db.delete_version("work", Unposted::Discard).map(drop), "work");
    }
    // The waits that were given up have left nothing locked.
    db.set_timeouts(Timeouts::default());
    add(&other_process(&db), "work", "B").unwrap();
    post(&db, "work").unwrap();
    assert_eq!(db.show("default", "sites"), "B,,");
}

#[test]
fn a_compress_waits_for_another_only_until_its_deadline() {
    let db = sites(1);
    for code in ["A", "B", "C", "D"] {
        add(&db, "default", code).unwrap();
    }
    let second = other_process(&db);
    second.set_timeouts(Timeouts { lock: BRIEF, ..Timeouts::default() });
    let (sender, failures) = mpsc::channel();
    let compress_meanwhile = move |step| {
        if step == Step::Commit {
            sender.send(second.compress(None).unwrap_err()).unwrap();
        }
        Ok(())
    };
    *db.environment.hook.lock().unwrap() = Some(Box::new(compress_meanwhile));
    db.compress(None).unwrap();
    *db.environment.hook.lock().unwrap() = None;
    let error = failures.try_recv().unwrap();
    assert_eq!(error.kind(), ErrorKind::Busy);
    assert!(error.message().contains("compress"), "{error}");
}

#[test]
fn a_write_that_is_given_up_never_commits_and_those_behind_it_do() {
    type Write = fn(&Database, &str) -> Result<()>;
    let writes: [Write; 2] = [|db, code| add(db, "default", code), add_in_round];
    for write in writes {
        let db = sites(1);
        let draft = other_process(&db).edit("default").unwrap();
        let outcomes = thread::scope(|scope| {
            let start = |code| {
                let (waiter, stalled) = Watched::new();
                let (db, own) = (&db, waiter.clone());
                let thread = scope.spawn(move || Database::waiting_for(own, || write(db, code)));
                assert_eq!(stalled.recv().unwrap(), "version default");
                (waiter, thread, stalled)
            };
            let waiting = ["A", "B", "C", "D"].map(start);
            // They leave just as the lock comes free, before they have noticed.
            waiting[0].0.has_left.store(true, Ordering::Relaxed);
            waiting[2].0.has_left.store(true, Ordering::Relaxed);
            drop(draft);
            waiting.map(|(_, thread, _stalled)| thread.join().unwrap().map_err(|it| it.kind()))
        });
        assert_eq!(outcomes, [Err(ErrorKind::Busy), Ok(()), Err(ErrorKind::Busy), Ok(())]);
        assert_eq!(db.show("default", "sites"), "B,, D,,");
    }
}

#[test]
fn a_post_that_waits_for_one_side_holds_up_no_writer_of_the_other() {
    for (held, free) in [("default", "work"), ("work", "default")] {
        let db = sites(1);
        db.branch("work", "default");
        let draft = other_process(&db).edit(held).unwrap();
        let (waiter, stalled) = Watched::new();
        thread::scope(|scope| {
            let posting = scope.spawn(|| Database::waiting_for(waiter, || post(&db, "work")));
            assert_eq!(stalled.recv().unwrap(), format!("version {held}"));
            add(&db, free, "A").unwrap();
            drop(draft);
            posting.join().unwrap().unwrap();
        });
        assert_eq!(db.show("default", "sites"), "A,,");
    }
}

#[test]
fn reconciling_all_versions_leaves_a_held_one_and_its_descendants_for_last() {
    let db = sites(1);
    for (name, parent) in [("held", "default"), ("below", "held"), ("free", "default")] {
        db.branch(name, parent);
    }
    add(&db, "default", "A").unwrap();
    let draft = other_process(&db).edit("held").unwrap();
    let (waiter, stalled) = Watched::new();
    let reconcile_all = || db.reconcile_all(MergeOptions::default()).unwrap();
    let results = thread::scope(|scope| {
        let reconciling = scope.spawn(|| Database::waiting_for(waiter, reconcile_all));
        assert_eq!(stalled.recv().unwrap(), "version held");
        assert_eq!(db.show("free", "sites"), "A,,");
        drop(draft);
        reconciling.join().unwrap()
    });
    let names = Vec::from_iter(results.iter().map(|(version, _)| version.name.as_str()));
    assert_eq!(names, ["held", "below", "free"]);
    assert_eq!(db.show("below", "sites"), "A,,");
}

#[test]
fn a_write_that_is_given_up_behind_a_stalled_catalog_never_commits() {
    let db = sites(1);
    let (sender, outcomes) = mpsc::channel();
    let (waiter, _stalled) = Watched::new();
    waiter.has_left.store(true, Ordering::Relaxed);
    let same_process = Database::clone(&db);
    let create_meanwhile = move |step| {
        if step == Step::Commit {
            let create = || same_process.create_version("late", "default", "").map(drop);
            sender.send(Database::waiting_for(waiter.clone(), create)).unwrap();
        }
        Ok(())
    };
    *db.environment.hook.lock().unwrap() = Some(Box::new(create_meanwhile));
    db.branch("first", "default");
    *db.environment.hook.lock().unwrap() = None;
    assert_eq!(failure(outcomes.try_recv().unwrap()), ErrorKind::Busy);
    assert_eq!(failure(db.version("late")), ErrorKind::NotFound);
}

#[test]
fn an_idle_draft_lets_others_write_and_is_then_refused() {
    let db = sites(1);
    db.set_timeouts(Timeouts { idle: BRIEF, ..Timeouts::default() });
    let mut idle = db.edit("default").unwrap();
    idle.add("sites", "code", "A").unwrap();
    idle.pause();
    add(&other_process(&db), "default", "B").unwrap();
    let error = idle.resume().unwrap_err();
    assert!(error.message().contains("idle for more than 100ms"), "{error}");
    assert_eq!(failure(idle.commit("Late")), ErrorKind::Busy);
    assert_eq!(db.show("default", "sites"), "B,,");
}

#[test]
fn an_idle_draft_loses_nothing_if_nobody_writes_and_one_at_work_keeps_its_lock() {
    let db = sites(1);
    db.set_timeouts(Timeouts { idle: BRIEF, ..Timeouts::default() });
    let other = other_process(&db);
    let mut draft = db.edit("default").unwrap();
    draft.add("sites", "code", "A").unwrap();
    draft.pause();
    other.wait_until_writable("default").unwrap();
    draft.resume().unwrap();

    draft.pause();
    draft.resume().unwrap();
    other.set_timeouts(Timeouts { lock: BRIEF * 3, ..Timeouts::default() });
    assert_eq!(failure(other.edit("default")), ErrorKind::Busy);
    draft.commit("Add").unwrap();
    assert_eq!(db.show("default", "sites"), "A,,");
}
