//! Several processes on one database, killed at any point. Each is this test program, run again.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use geostrata_core::{Database, Draft, NewTable, Scope, Snapshot, Unposted};
use geostrata_model::{ErrorKind, Result, StateId, Type, Value};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::large_values::photo;
use crate::support::{
    Brief, Seeded, TestDb, fields, for_seeds, place_of, read_wide, run_on_catalog, values,
    wide_rows, write_wide,
};

const TEST: &str = "processes::killed_writers_lose_nothing_that_was_acknowledged";
const WORKER: &str = "STRATA_TEST_WORKER";
const ROLES: [&str; 4] = ["edit", "edit", "post", "compress"];
const WIDE_ROWS: i64 = 30;

fn count(snapshot: &Snapshot) -> Result<i64> {
    let row = snapshot.table("counter")?.get(&[0.into()])?.unwrap();
    Ok(row[1].to_string().parse().unwrap())
}

/// A large value that stays for two counts, and comes back after a prune may have deleted it.
fn photo_at(count: i64) -> Value {
    Value::Binary(photo(count as u64 / 2 % 9))
}

/// Raises the counter, enters `ticket` in the ledger, and dates every wide row by the new count.
fn increment(draft: &mut Draft, ticket: &str) -> Result<()> {
    let next = count(draft.snapshot())? + 1;
    draft.update("counter", &[0.into()], &[("count", next.into()), ("ticket", ticket.into())])?;
    draft.update("counter", &[0.into()], &[("photo", photo_at(next))])?;
    draft.insert("ledger", &[("ticket", ticket.into())])?;
    write_wide(draft, &wide_rows(0..WIDE_ROWS, next, 10_000))
}

/// The three tables agree only if no update was lost and no state is partial.
fn consistent_count(snapshot: &Snapshot) -> Result<i64> {
    let count = count(snapshot)?;
    assert!(snapshot.table("counter")?.get(&[0.into()])?.unwrap()[3] == photo_at(count));
    assert_eq!(snapshot.table("ledger")?.count()?, count as u64);
    assert_eq!(read_wide(snapshot)?, Vec::from_iter((0..WIDE_ROWS).map(|id| (id, count))));
    Ok(count)
}

/// Does one piece of work, and says whether it raised the counter of `default`.
fn work(db: &Database, role: &str, ticket: &str) -> Result<bool> {
    let edit = |version| {
        let mut draft = db.edit(version)?;
        increment(&mut draft, ticket)?;
        draft.commit(ticket)
    };
    match role {
        "edit" => edit("default").map(|_| true),
        "post" => {
            db.create_version(ticket, "default", "")?;
            edit(ticket)?;
            let posted = db.post(ticket, &Scope::All, Default::default())?.conflicts.is_empty();
            db.delete_version(ticket, Unposted::Discard).map(|_| posted)
        }
        _ => {
            let recent = db.state(StateId(db.newest_state()?.0.saturating_sub(3)))?;
            db.compress(ticket.ends_with(['0', '4', '8']).then_some(recent.moment)).map(|_| false)
        }
    }
}

/// Works until it is killed, or until the test that reads its output has gone.
fn worker(orders: &str) {
    let [role, seed, path] = orders.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        panic!("{orders}")
    };
    let db = place_of(Path::new(path)).open(Seeded::new(seed.parse().unwrap())).unwrap();
    for round in 0.. {
        let ticket = format!("t{seed}-{round}");
        match work(&db, role, &ticket) {
            Ok(true) => println!("\ndone {ticket}"),
            Ok(false) => println!("\npassed"),
            Err(error) if error.to_string().contains("a large value was pruned") => {
                println!("\npassed")
            }
            Err(error) => println!("\nfailed {role}: {error}"),
        }
        // Leaves gaps, in which a post can get through without a conflict.
        std::thread::sleep(Duration::from_millis(round % 4 * 15));
    }
}

/// A process that is killed when this is dropped.
struct Worker(Child);

impl Worker {
    fn start(db: &TestDb, role: &str, seed: u64, lines: Sender<String>) -> Self {
        run_on_catalog(&db.place, "UPDATE storage SET grace = 10");
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([TEST, "--exact", "--nocapture", "--quiet"])
            .env(WORKER, format!("{role} {seed} {}", db.folder.path().display()))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            output.lines().map_while(|line| line.ok()).try_for_each(|line| lines.send(line))
        });
        Self(child)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let ended_by_itself = self.0.try_wait().unwrap().is_some();
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
        assert!(!ended_by_itself || std::thread::panicking(), "a worker has panicked");
    }
}

/// Reads and takes backups until told to stop.
fn watch(db: &TestDb, stop: &AtomicBool) {
    let mut seen = 0;
    for round in (0..).take_while(|_| !stop.load(Ordering::Relaxed)) {
        match db.snapshot("default").and_then(|snapshot| consistent_count(&snapshot)) {
            Ok(count) => assert!(std::mem::replace(&mut seen, count) <= count),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Pruned, "{error}"),
        }
        if round % 20 == 10 {
            let copy = db.copy(round);
            copy.assert_sound();
            assert!(consistent_count(&copy.snapshot("default").unwrap()).unwrap() >= seen);
            db.assert_sound();
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Keeps a worker in each role, killing one now and then. Returns all that they printed.
fn kill_workers(db: &TestDb, seed: u64) -> Vec<String> {
    let (mut random, (sender, lines)) = (StdRng::seed_from_u64(seed), channel());
    let mut start = {
        let mut seeds = seed * 1000 + 1..;
        move |slot: usize| Worker::start(db, ROLES[slot], seeds.next().unwrap(), sender.clone())
    };
    let (mut workers, mut printed): (Vec<_>, _) =
        ((0..ROLES.len()).map(&mut start).collect(), Vec::new());
    for _ in 0..24 {
        loop {
            let line = lines.recv_timeout(Duration::from_secs(120)).expect("the workers are stuck");
            printed.push(line.clone());
            if line.starts_with("done") || line.starts_with("failed") {
                break;
            }
        }
        std::thread::sleep(Duration::from_micros(random.random_range(0..60_000)));
        let slot = random.random_range(0..ROLES.len());
        workers[slot] = start(slot);
    }
    drop((workers, start));
    printed.extend(lines);
    printed
}

#[test]
fn killed_writers_lose_nothing_that_was_acknowledged() {
    if let Ok(orders) = std::env::var(WORKER) {
        return worker(&orders);
    }
    for_seeds(0..1, |seed| {
        let mut db = TestDb::new(seed * 1000);
        db.change("default", |draft| {
            let columns = fields(&[
                ("id", Type::Int64),
                ("count", Type::Int64),
                ("ticket", Type::Text),
                ("photo", Type::Binary),
            ]);
            draft.create_table(NewTable::natural("ledger", columns[2..3].to_vec(), &["ticket"]))?;
            draft.create_table(NewTable::natural("counter", columns, &["id"]))?;
            draft.add("counter", "id,count", "0,0")?;
            increment(draft, "first")
        });
        let stop = AtomicBool::new(false);
        let printed = std::thread::scope(|scope| {
            scope.spawn(|| watch(&db, &stop));
            let printed = scope.spawn(|| kill_workers(&db, seed)).join();
            stop.store(true, Ordering::Relaxed);
            printed.unwrap()
        });
        db.reopen();
        let end = db.snapshot("default").unwrap();
        consistent_count(&end).unwrap();
        let ledger = values(&end, "ledger").concat();
        for line in &printed {
            assert!(!line.starts_with("failed"), "{line}");
            let ticket = line.strip_prefix("done ");
            assert!(
                ticket.is_none_or(|ticket| ledger.contains(&Value::from(ticket))),
                "{line}: lost"
            );
        }
        // A bucket keeps the files that a snapshot holds, and others for the grace period.
        drop(end);
        run_on_catalog(&db.place, "UPDATE storage SET grace = 0");
        run_on_catalog(&db.place, "UPDATE loose SET until = now() WHERE until > now()");
        db.compress(None).unwrap();
        db.assert_sound();
        assert_eq!(db.files().len(), db.copy(0).files().len(), "files are left behind");
    });
}
