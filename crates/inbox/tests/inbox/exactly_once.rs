//! Each arrival is loaded once, whatever happens to the inbox.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, io, thread};

use geostrata_core::BatchOutcome::{Cancelled, Committed, Rejected};
use geostrata_core::{Step, Timeouts};
use geostrata_inbox::outbox;

use crate::support::{BAD, GOOD, Site, zipped};

fn full_disk() -> io::Result<()> {
    Err(io::Error::other("the disk is full"))
}

fn die() -> io::Result<()> {
    resume_unwind(Box::new("killed"))
}

fn doomed_round(site: &Site) {
    let _ = catch_unwind(AssertUnwindSafe(|| site.inbox().round(&mut drop)));
}

/// Lets `mishap` strike at each durable step in turn. It is given how many steps came after that.
fn at_every_step(wells: &str, verdict: &str, mishap: fn(usize) -> io::Result<()>) {
    for step in 0.. {
        let (site, steps) = (Site::new(), Arc::new(AtomicUsize::new(0)));
        site.put("from/lab/a.zip", zipped(wells));
        let counted = steps.clone();
        site.world.at_each_step(move |_| {
            counted.fetch_add(1, SeqCst).checked_sub(step).map_or(Ok(()), mishap)
        });
        doomed_round(&site);
        let struck = steps.load(SeqCst) > step;
        site.world.heal();
        site.round();
        site.round();

        let mut ended = site.outcomes();
        ended.retain(|outcome| *outcome != Cancelled);
        assert_eq!(ended.len(), 1, "step {step}");
        assert_eq!(site.has_wells(), ended == [Committed], "step {step}");
        let requests = site.receiver.take();
        let keys: BTreeSet<_> = requests.iter().map(|r| &r.headers["idempotency-key"]).collect();
        let told: BTreeSet<_> = requests.iter().map(|request| request.to.as_str()).collect();
        assert!(keys.len() == told.len() && requests.len() <= told.len() + 1, "step {step}");
        if ended == [Committed] || ended == [Rejected] {
            assert_eq!(told, ["all", "lab"].into(), "step {step}");
            assert_eq!(site.filed(verdict)[0], "a.zip");
            assert_eq!(site.filed("rejected").contains(&"errors.csv".into()), ended == [Rejected]);
        } else {
            assert_eq!(told, ["admin"].into(), "step {step}");
            assert_eq!(site.filed("failed")[0], "a.zip");
        }
        assert!(outbox(&site.db).unwrap().is_empty());
        if !struck {
            return assert!(step >= 8, "only {step} steps were tried");
        }
    }
}

#[test]
fn one_failed_write_never_loads_twice_or_loses_a_notice() {
    at_every_step(GOOD, "accepted", |after| if after == 0 { full_disk() } else { Ok(()) });
}

#[test]
fn a_disk_that_stops_taking_writes_never_loads_twice_or_loses_a_notice() {
    at_every_step(GOOD, "accepted", |_| full_disk());
    at_every_step(BAD, "rejected", |_| full_disk());
}

#[test]
fn dying_at_any_step_never_loads_twice_or_loses_a_notice() {
    at_every_step(GOOD, "accepted", |_| die());
    at_every_step(BAD, "rejected", |_| die());
}

#[test]
fn a_package_outwaits_a_locked_version_without_failing() {
    let site = Site::new();
    site.db.set_timeouts(Timeouts { lock: Duration::ZERO, ..Timeouts::default() });
    site.put("from/lab/wells.csv", GOOD);
    let draft = site.db.edit("default").unwrap();
    for _ in 0..=site.config.attempts {
        let error = site.inbox().round(&mut drop).unwrap_err();
        assert!(error.message().contains("version default is locked"), "{error}");
    }
    drop(draft);
    site.round();
    assert_eq!(site.outcomes(), [Committed]);
}

#[test]
fn a_package_that_keeps_killing_the_inbox_is_given_up() {
    let site = Site::new();
    site.put("from/lab/wells.csv", GOOD);
    for _ in 0..3 {
        site.world.at_each_step(|_| die());
        doomed_round(&site);
    }
    site.world.heal();
    site.round();
    assert!(!site.has_wells());
    assert_eq!(site.filed("failed"), ["wells.csv"]);
    assert_eq!(site.receiver.told(), ["admin failed"]);
}

#[test]
fn stops_and_outages_do_not_count_against_a_package() {
    let site = Site::new();
    site.put("wells.csv", GOOD);
    for _ in 0..4 {
        let stop = site.stop.clone();
        site.world.at_each_step(move |_| {
            stop.store(true, SeqCst);
            Ok(())
        });
        site.round();
        site.stop.store(false, SeqCst);
        site.world.at_each_step(|step| if step == Step::Commit { full_disk() } else { Ok(()) });
        assert!(site.inbox().round(&mut drop).is_err());
    }
    site.world.heal();
    site.round();
    assert_eq!(site.outcomes(), [Cancelled, Cancelled, Cancelled, Cancelled, Committed]);
    assert_eq!(site.receiver.told(), ["all accepted"]);
}

#[test]
fn a_package_that_cannot_be_put_away_is_neither_loaded_nor_announced_again() {
    let site = Site::new();
    site.put("accepted", "a file where the folder belongs");
    site.put("wells.csv", GOOD);
    (0..3).for_each(|_| doomed_round(&site));
    fs::remove_file(site.path("accepted")).unwrap();
    site.round();
    assert_eq!(site.outcomes(), [Committed]);
    assert_eq!(site.filed("accepted"), ["wells.csv"]);
    assert_eq!(site.receiver.told(), ["all accepted"]);
    assert!(outbox(&site.db).unwrap().is_empty());
}

#[test]
fn the_same_file_dropped_again_is_a_new_arrival_and_overwrites_nothing() {
    let site = Site::new();
    for _ in 0..2 {
        site.put("wells.csv", GOOD);
        site.round();
    }
    assert_eq!(site.outcomes(), [Committed, Committed]);
    assert_eq!(site.filed("accepted"), ["wells.csv", "wells.csv"]);
}

#[test]
fn a_report_does_not_overwrite_a_package_of_its_name() {
    let site = Site::new();
    site.put("errors.csv", BAD);
    site.round();
    let folder = fs::read_dir(site.path("rejected")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_to_string(folder.join("errors.csv")).unwrap(), BAD);
}

#[test]
fn two_inboxes_on_one_folder_load_and_announce_each_package_once() {
    let site = Site::new();
    (0..6).for_each(|n| site.put(&format!("{n}.zip"), zipped(GOOD)));
    thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(|| site.round()))));
    assert_eq!(site.outcomes(), [Committed; 6]);
    assert_eq!(site.receiver.told(), ["all accepted"; 6]);
}
