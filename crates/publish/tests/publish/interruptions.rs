//! Publishers that fail or meet, and roll-ups.

use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use geostrata_core::{Alteration, Database};
use geostrata_load::Progress;
use geostrata_model::{ErrorKind, Field, Type};
use geostrata_publish::{
    Event, ExtractOptions, PublishOptions, extract_with_progress, follow, publish,
    publish_with_progress,
};

use crate::site::{Site, TABLE, only, rolling_up};

/// Does something once, as the first rows are about to be handled.
struct Meanwhile<F>(Mutex<Option<F>>);

fn meanwhile<F: FnOnce() + Send>(work: F) -> Meanwhile<F> {
    Meanwhile(Mutex::new(Some(work)))
}

impl<F: FnOnce() + Send> Progress for Meanwhile<F> {
    fn start(&self, _table: &str, _rows: u64) {
        self.0.lock().unwrap().take().into_iter().for_each(|work| work());
    }

    fn advance(&self, _rows: u64) {}
}

/// Makes a run fail just after its claim, and returns the file that it would have placed.
fn fail_after_claim(site: &Site) -> (String, Vec<u8>) {
    let (twin, db) = (site.folder.path().join("twin"), site.folder.path().join("twin-db"));
    fs::create_dir(&twin).unwrap();
    for (path, bytes) in site.contents() {
        fs::write(twin.join(path.file_name().unwrap()), bytes).unwrap();
    }
    site.db.backup(&db).unwrap();
    let done = publish(
        &Database::open(&db).unwrap(),
        TABLE,
        twin.to_str().unwrap(),
        &PublishOptions::default(),
    );
    let name = done.unwrap().files.remove(0);
    fs::create_dir_all(site.public.join(&name)).unwrap();
    assert_eq!(site.try_publish(&PublishOptions::default()).unwrap_err().kind(), ErrorKind::Io);
    fs::remove_dir(site.public.join(&name)).unwrap();
    (name.clone(), fs::read(twin.join(name)).unwrap())
}

#[test]
fn the_next_run_finishes_the_job_of_one_that_died() {
    for (published, placed) in [(false, false), (false, true), (true, false), (true, true)] {
        let site = Site::new();
        published.then(|| site.publish());
        site.alter(Alteration::AddColumn(Field::new("zone", Type::Text)));
        site.set(1, "zone", "R1");
        let (name, bytes) = fail_after_claim(&site);
        if placed {
            fs::write(site.public.join(&name), bytes).unwrap();
        }
        fs::write(site.public.join(".partial-left"), "half").unwrap();
        // The file that may be out there has settled the column's name.
        site.alter(Alteration::RenameColumn("zone".into(), "use".into()));
        site.db.compress(Some(site.set(1, "use", "R2"))).unwrap();
        assert_eq!(site.publish().files[0], name);
        assert_eq!(site.stored_rows().len(), 5);
        assert!(!site.public.join(".partial-left").exists() && site.db.pins().unwrap().len() == 1);
        site.assert_agrees();
    }
}

#[test]
fn a_backup_from_before_an_unfinished_run_is_refused() {
    let site = Site::new();
    site.publish();
    let backup = site.folder.path().join("backup");
    site.db.backup(&backup).unwrap();
    site.set(1, "owner", "Elm");
    fail_after_claim(&site);
    let site = Site { db: Database::open(&backup).unwrap(), ..site };
    site.set(1, "owner", "Oak");
    assert_eq!(
        site.try_publish(&PublishOptions::default()).unwrap_err().kind(),
        ErrorKind::Refused
    );
}

#[test]
fn a_first_run_that_loses_to_a_more_careful_one_releases_nothing() {
    let site = Site::new();
    let rival = meanwhile(|| _ = site.try_publish(&only(&["area"])).unwrap());
    let lost = publish_with_progress(&site.db, TABLE, site.url(), &only(&["owner"]), &rival);
    assert_eq!(lost.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(site.contents().len(), 4);
    assert!(site.stored_rows().iter().all(|row| !row.contains("Ash")));
}

#[test]
fn a_publisher_that_is_overtaken_adds_nothing() {
    let site = Site::new();
    site.publish();
    site.set(1, "owner", "Elm");
    let rival = meanwhile(|| {
        site.set(2, "owner", "Oak");
        site.publish();
    });
    let done =
        publish_with_progress(&site.db, TABLE, site.url(), &PublishOptions::default(), &rival);
    assert!(done.unwrap().files.is_empty());
    assert_eq!((site.stored_rows().len(), site.db.pins().unwrap().len()), (5, 1));
    site.assert_agrees();
}

#[test]
fn publishers_and_a_writer_at_once_leave_each_row_state_once() {
    let site = Site::new();
    std::thread::scope(|scope| {
        let writer =
            scope.spawn(|| (0..30i64).for_each(|area| _ = site.set(1, "area", area + 100)));
        for options in [PublishOptions::default(), PublishOptions::default(), rolling_up()] {
            let site = &site;
            scope.spawn(move || {
                for error in (0..12).filter_map(|_| site.try_publish(&options).err()) {
                    assert_eq!(error.kind(), ErrorKind::Busy, "{error}");
                }
            });
        }
        writer.join().unwrap();
    });
    site.try_publish(&rolling_up()).unwrap();
    assert_eq!((site.files().len(), site.stored_rows().len()), (1, 33));
    site.assert_agrees();
}

#[test]
fn replaced_files_stay_for_the_grace_period() {
    let site = Site::new();
    for area in 0..64i64 {
        site.set(1, "area", area);
        assert_eq!(site.publish().rolled_up, if area == 63 { 64 } else { 0 });
    }
    let mut rows = site.stored_rows();
    assert_eq!((site.publish().removed, site.files().len(), rows.len()), (0, 65, 2 * 67));
    rows.dedup();
    assert_eq!(site.try_publish(&rolling_up()).unwrap().removed, 64);
    assert_eq!(site.stored_rows(), rows);
    site.assert_agrees();
}

#[test]
fn a_reader_whose_files_are_rolled_away_starts_again() {
    let site = Site::new();
    site.publish();
    crate::large::fill(&site, 20_000);
    site.publish();
    let roll_up = meanwhile(|| assert_eq!(site.try_publish(&rolling_up()).unwrap().removed, 2));
    let done = extract_with_progress(
        site.url(),
        &site.out("all.parquet"),
        &ExtractOptions::default(),
        &roll_up,
    );
    assert_eq!(done.unwrap().rows, 20_003);
}

#[test]
fn following_publishes_each_new_state() {
    let (site, stop, mut rows) = (Site::new(), AtomicBool::new(false), Vec::new());
    let followed = follow(
        &site.db,
        TABLE,
        site.url(),
        &PublishOptions::default(),
        Duration::ZERO,
        &stop,
        |event| {
            let Event::Published(done) = event else { panic!("{event:?}") };
            rows.push(done.counts.total());
            match rows.len() {
                3 => stop.store(true, Ordering::Relaxed),
                area => _ = site.set(1, "area", area as i64),
            }
        },
    );
    followed.unwrap();
    assert_eq!(rows, [3, 1, 1]);
    site.assert_agrees();
}
