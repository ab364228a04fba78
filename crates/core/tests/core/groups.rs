//! Small writes of many threads, committed in groups.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::task::{Context, Poll, Wake, Waker};

use geostrata_core::{Action, Actor, Database, Filter, RowEdit, Start, Step, VersionId, Which};
use geostrata_model::{ErrorKind, StateId, Value};

use crate::followers::{Zone, sites};
use crate::support::*;

const DEFAULT: VersionId = VersionId::DEFAULT;

fn cells(cells: &[(&str, Value)]) -> Vec<(String, Value)> {
    cells.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect()
}

fn site(code: &str, zone: i64) -> RowEdit {
    RowEdit::new("sites", Action::Upsert(cells(&[("code", code.into()), ("zone", zone.into())])))
}

fn set(code: &str, column: &str, value: i64) -> RowEdit {
    RowEdit::new(
        "sites",
        Action::Update(Which::Key(vec![code.into()]), cells(&[(column, value.into())])),
    )
}

/// Runs `work` on threads that all queue up behind one open draft.
fn queued<T: Send>(db: &Database, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (draft, started) = (db.edit("default").unwrap(), Barrier::new(threads + 1));
    std::thread::scope(|scope| {
        let (work, started) = (&work, &started);
        let spawn = |index| scope.spawn(move || (started.wait(), work(index)).1);
        let threads = Vec::from_iter((0..threads).map(spawn));
        started.wait();
        std::thread::sleep(std::time::Duration::from_millis(300));
        drop(draft);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn writes_that_wait_share_a_commit_and_each_keeps_its_author_and_its_own_verdict() {
    let (db, commits) = (poles(), Arc::new(AtomicUsize::new(0)));
    let counter = commits.clone();
    let count =
        move |step| Ok(_ = counter.fetch_add(usize::from(step == Step::Commit), Ordering::Relaxed));
    *db.environment.hook.lock().unwrap() = Some(Box::new(count));
    let crews = ["north", "south"].map(|name| db.acting_as(Actor::named(name)));
    let answers = queued(&db, 24, |n| {
        // Two threads want each serial, and one is no number.
        let serial = if n == 0 { "many".into() } else { Value::Integer(100 + n as i64 / 2) };
        let pole = cells(&[("tag", format!("N{n}").into()), ("serial", serial)]);
        crews[n / 12].edit_row(DEFAULT, RowEdit::new("poles", Action::Insert(pole)), "Survey")
    });
    assert!(commits.load(Ordering::Relaxed) < 8, "{commits:?}");
    assert_eq!(answers.iter().filter(|answer| answer.is_ok()).count(), 12);
    let view = db.snapshot("default").unwrap().table("poles").unwrap();
    for (n, answer) in answers.into_iter().enumerate() {
        assert_eq!(view.get(&[format!("N{n}").into()]).unwrap().is_some(), answer.is_ok());
        match answer {
            Ok(row) => {
                assert_eq!(db.state(row.stamp.unwrap()).unwrap().author, crews[n / 12].author())
            }
            Err(error) if n == 0 => assert_eq!(error.kind(), ErrorKind::Invalid),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Constraint),
        }
    }
    db.assert_sound();
}

/// Polls a future only when it has been woken.
fn awaited<T>(future: impl Future<Output = T>) -> T {
    struct Signal(std::sync::mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            _ = self.0.send(());
        }
    }
    let ((signal, woken), mut future) = (std::sync::mpsc::channel(), std::pin::pin!(future));
    let waker = Waker::from(Arc::new(Signal(signal)));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(answer) => return answer,
            Poll::Pending => woken.recv_timeout(std::time::Duration::from_secs(60)).unwrap(),
        }
    }
}

#[test]
fn one_thread_queues_many_writes_and_one_that_is_dropped_before_its_turn_never_commits() {
    let db = sites(1);
    let draft = db.edit("default").unwrap();
    drop(db.queue_row(DEFAULT, site("A", 1), "Add"));
    let edits = [site("B", 1), set("missing", "n", 1), site("C", 1), site("B", 2)];
    let answers = edits.map(|edit| db.queue_row(DEFAULT, edit, "Add"));
    drop(draft);
    let stamps =
        answers.map(|it| awaited(it).map(|row| row.stamp.unwrap().0).map_err(|e| e.kind()));
    assert_eq!(stamps, [Ok(2), Err(ErrorKind::NotFound), Ok(2), Ok(3)]);
    assert_eq!(db.show("default", "sites"), "B,2, C,1,");
}

#[test]
fn a_key_past_the_limit_fails_alone_among_the_writes_that_share_its_state() {
    let db = sites(1);
    db.edit_row(DEFAULT, site("A", 1), "Add").unwrap();
    let draft = db.edit("default").unwrap();
    // A change of key stages the rows that wait, which is when the long key is noticed.
    let rename = Action::Update(Which::Key(vec!["A".into()]), cells(&[("code", "Z".into())]));
    let edits = [site("B", 1), site(&"k".repeat(9000), 1), RowEdit::new("sites", rename)];
    let answers = edits.map(|edit| db.queue_row(DEFAULT, edit, "Add"));
    drop(draft);
    assert_eq!(answers.map(|answer| awaited(answer).is_ok()), [true, false, true]);
    assert_eq!(db.show("default", "sites"), "B,1, Z,1,");
}

#[test]
fn the_lead_passes_between_writes_that_block_and_writes_that_are_awaited() {
    let db = sites(1);
    queued(&db, 6, |thread| {
        for n in 0..10 {
            let edit = site(&format!("S{thread}-{n}"), 1);
            match (thread + n) % 2 {
                0 => db.edit_row(DEFAULT, edit, "Add").unwrap(),
                _ => awaited(db.queue_row(DEFAULT, edit, "Add")).unwrap(),
            };
        }
    });
    assert_eq!(db.snapshot("default").unwrap().table("sites").unwrap().count().unwrap(), 60);
}

#[test]
fn a_panic_in_a_round_breaks_its_awaited_writes_off_and_later_ones_go_ahead() {
    let db = sites(1);
    let once = std::sync::atomic::AtomicBool::new(true);
    let panics = move |step| {
        assert!(step != Step::Commit || !once.swap(false, Ordering::Relaxed));
        Ok(())
    };
    *db.environment.hook.lock().unwrap() = Some(Box::new(panics));
    assert_eq!(failure(awaited(db.queue_row(DEFAULT, site("A", 1), "Add"))), ErrorKind::Io);
    db.environment.hook.clear_poison();
    awaited(db.queue_row(DEFAULT, site("B", 1), "Add")).unwrap();
    assert_eq!(db.show("default", "sites"), "B,1,");
}

#[test]
fn increments_under_expected_stamps_are_never_lost() {
    let db = sites(1);
    db.change("default", |d| d.add("sites", "code,n", "A,0"));
    let increment = || {
        let view = db.snapshot("default").unwrap().table("sites").unwrap();
        let page =
            view.scan(&Filter::default()).unwrap().pages().page(&Start::Offset(0), 1).unwrap();
        let Value::Integer(n) = view.get(&["A".into()]).unwrap().unwrap()[2] else { panic!() };
        let edit = RowEdit { expect: Some(page.stamps[0]), ..set("A", "n", n + 1) };
        db.edit_row(DEFAULT, edit, "Count")
            .inspect_err(|e| assert_eq!(e.kind(), ErrorKind::Stale))
            .is_ok()
    };
    queued(&db, 6, |_| (0..5).for_each(|_| while !increment() {}));
    assert_eq!(db.show("default", "sites"), "A,,30");
}

#[test]
fn when_the_commit_fails_no_write_of_the_group_is_acknowledged() {
    let db = sites(1);
    let full =
        |step| if step == Step::Commit { Err(std::io::Error::other("full")) } else { Ok(()) };
    *db.environment.hook.lock().unwrap() = Some(Box::new(full));
    let answers =
        queued(&db, 8, |n| failure(db.edit_row(DEFAULT, site(&format!("S{n}"), 1), "Add")));
    assert_eq!((answers, db.show("default", "sites")), (vec![ErrorKind::Io; 8], String::new()));
    *db.environment.hook.lock().unwrap() = None;
    assert_eq!(db.edit_row(DEFAULT, site("A", 1), "Add").unwrap().stamp, Some(StateId(2)));
    assert_eq!(db.edit_row(DEFAULT, site("A", 1), "Add").unwrap().stamp, Some(StateId(2)));
}

#[test]
fn a_limited_actor_changes_only_rows_that_are_its_own_before_and_after() {
    let db = sites(1);
    db.edit_rows(DEFAULT, vec![site("A", 1), site("B", 2)], "Add").unwrap();
    let vendor = db.acting_as(Actor { limit: Some(Arc::new(Zone(1))), ..Actor::named("vendor") });
    let refusal = |edit| failure(vendor.edit_rows(DEFAULT, vec![site("C", 1), edit], "Edit"));
    assert_eq!(refusal(set("B", "n", 1)), ErrorKind::NotFound);
    for edit in [site("B", 1), site("D", 2), set("A", "zone", 2)] {
        assert_eq!(refusal(edit), ErrorKind::Forbidden);
    }
    db.branch("work", "default");
    db.change("work", |d| d.remove("sites", "B"));
    let posted = vendor.post("work", &geostrata_core::Scope::All, Default::default());
    assert_eq!(failure(posted), ErrorKind::Forbidden);
    vendor.edit_row(DEFAULT, set("A", "n", 5), "Edit").unwrap();
    assert_eq!(db.show("default", "sites"), "A,1,5 B,2,");
}
