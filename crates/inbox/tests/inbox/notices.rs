//! Who is told what, and what happens when they cannot be reached.

use std::fs;

use geostrata_core::Unposted;
use geostrata_inbox::{Standing, Undelivered, outbox};
use geostrata_load::CommitType;

use crate::support::{BAD, GOOD, Site, zipped};

#[test]
fn faults_in_the_data_go_to_the_submitter_and_the_subscribers() {
    let site = Site::new();
    site.put("from/lab/a.zip", zipped(BAD));
    site.round();
    let requests = site.receiver.take();
    assert_eq!(requests.iter().map(|r| r.to.as_str()).collect::<Vec<_>>(), ["all", "lab"]);
    let body = &requests[1].body;
    assert_eq!((&body["event"], &body["error_count"]), (&"rejected".into(), &2.into()));
    assert_eq!((&body["errors"][0]["value"], &body["submitter"]), (&"deep".into(), &"lab".into()));
    assert_eq!(body["errors_csv"].as_str().unwrap().lines().count(), 3);
    for private in [site.root.path().to_str().unwrap(), ".work", "sesame"] {
        assert!(!body.to_string().contains(private), "{body}");
    }
    assert_eq!(site.filed("rejected"), ["a.zip", "errors.csv"]);
}

#[test]
fn other_failures_go_to_the_administrator_alone() {
    let site = Site::with("settle = '0s'\nversion = 'review'");
    site.db.create_version("review", "default", "").unwrap();
    let inbox = site.inbox();
    site.db.delete_version("review", Unposted::Discard).unwrap();
    site.put("from/lab/wells.csv", GOOD);
    inbox.round(&mut drop).unwrap();
    let requests = site.receiver.take();
    assert_eq!(requests.iter().map(|r| r.to.as_str()).collect::<Vec<_>>(), ["admin"]);
    assert!(requests[0].body["reason"].as_str().unwrap().contains("review"));
    assert_eq!(site.filed("failed"), ["wells.csv"]);
}

#[test]
fn rows_that_insert_only_rejects_are_listed_in_the_accept_notice() {
    let mut site = Site::new();
    site.config.commit_type = Some(CommitType::InsertOnly);
    site.put("wells.csv", GOOD);
    site.round();
    site.put("wells.csv", format!("{GOOD}MW-03,1\n"));
    site.round();
    let body = site.receiver.take().pop().unwrap().body;
    assert_eq!(body["event"], "accepted");
    assert_eq!((&body["inserted"], &body["rejected"]), (&1.into(), &2.into()));
    assert!(body["errors_csv"].as_str().unwrap().contains("MW-02"));
}

#[test]
fn a_long_list_of_errors_is_attached_in_part_and_filed_whole() {
    let site = Site::new();
    let rows: String = (0..6000).map(|n| format!("MW-{n},{}\n", "x".repeat(190))).collect();
    site.put("wells.csv", format!("sys_loc_code,total_depth\n{rows}"));
    site.round();
    let body = site.receiver.take().pop().unwrap().body;
    let attached = body["errors_csv"].as_str().unwrap();
    let folder = site.path("rejected").join(body["arrival"].as_str().unwrap());
    let filed = fs::read_to_string(folder.join("errors.csv")).unwrap();
    assert_eq!((filed.lines().count(), &body["error_count"]), (6001, &6000.into()));
    assert!((1_000_000..1 << 20).contains(&attached.len()));
    assert!(attached.lines().zip(filed.lines()).all(|(attached, filed)| attached == filed));
}

#[test]
fn subscribers_hear_only_of_what_they_follow_and_only_once() {
    for (filter, expected) in [
        ("formats = ['wells']", &["all accepted", "other accepted"][..]),
        ("formats = ['nysdec-v3']", &["all accepted"]),
        ("formats = ['wells']\nfacilities = ['north']", &["all accepted"]),
    ] {
        let notify = "notify = ['webhook:other', 'webhook:all']";
        let site = Site::with(&format!("settle = '0s'\n[[subscribers]]\n{notify}\n{filter}"));
        site.put("from/stranger/wells.csv", GOOD);
        site.round();
        assert_eq!(site.receiver.told(), expected, "{filter}");
        assert_eq!(site.db.batches(1).unwrap()[0].submitter, "stranger");
    }
}

#[test]
fn a_notice_is_tried_again_at_growing_intervals_under_one_key() {
    let site = Site::with("settle = '0s'\n[retry]\nfirst = '30s'\nlongest = '100s'");
    site.receiver.answer("lab", 503);
    site.put("from/lab/wells.csv", GOOD);
    site.round();
    let first = site.receiver.take();
    assert_eq!(first.len(), 2);
    for wait in [30, 60, 100, 100] {
        site.after(wait - 1);
        assert!(site.receiver.take().is_empty());
        site.after(1);
        let again = site.receiver.take();
        assert_eq!((again.len(), &again[0].body), (1, &first[1].body));
        assert_eq!(again[0].headers["idempotency-key"], first[1].headers["idempotency-key"]);
    }
    site.receiver.answer("lab", 204);
    site.after(-86_400);
    assert_eq!(site.receiver.told(), ["lab accepted"], "a clock set back delays nothing");
    assert!(outbox(&site.db).unwrap().is_empty());
}

#[test]
fn a_notice_that_fails_for_too_long_is_reported_and_can_be_sent_again() {
    let site = Site::new();
    site.receiver.answer("all", 500);
    site.put("wells.csv", GOOD);
    site.round();
    site.after(5 * 86_400);
    assert_eq!(site.receiver.told(), ["admin undeliverable", "all accepted", "all accepted"]);
    site.receiver.answer("all", 200);
    site.after(86_400);
    assert_eq!(outbox(&site.db).unwrap()[0].deliveries[0].standing, Standing::GivenUp);

    assert_eq!(site.inbox().undelivered(Undelivered::Resend).unwrap(), 1);
    site.round();
    assert_eq!(site.receiver.told(), ["all accepted"]);
}

#[test]
fn a_refusal_is_final_blocks_nobody_and_starts_no_loop() {
    let site = Site::new();
    site.receiver.answer("all", 307);
    site.receiver.answer("admin", 404);
    site.put("from/lab/wells.csv", GOOD);
    site.round();
    site.after(86_400);
    assert_eq!(site.receiver.told(), ["admin undeliverable", "all accepted", "lab accepted"]);
    assert_eq!(site.inbox().undelivered(Undelivered::Discard).unwrap(), 2);
    assert!(outbox(&site.db).unwrap().is_empty());
}

#[test]
fn an_inbox_sends_only_its_own_notices() {
    let mut site = Site::new();
    site.receiver.answer("all", 503);
    site.put("wells.csv", GOOD);
    site.round();
    site.config.folder = site.root.path().join("second");
    fs::create_dir(&site.config.folder).unwrap();
    site.after(3600);
    assert_eq!(site.receiver.told(), ["all accepted"]);
}
