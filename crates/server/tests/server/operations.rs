//! Signing in, guards, limits, metrics, jobs and stopping.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod accounts;
mod guards;
mod jobs;
mod limits;
mod locks;

use std::time::{Duration, Instant};

use geostrata_core::{Database, NewTable};
use geostrata_model::{Field, Type};

use crate::site::Answer;

fn add_table(db: &Database, name: &str) {
    let mut draft = db.edit("default").unwrap();
    let fields = vec![Field::new("id", Type::Text), Field::new("note", Type::Text)];
    draft.create_table(NewTable::natural(name, fields, &["id"])).unwrap();
    draft.insert(name, &[("id", "a".into())]).unwrap();
    draft.commit("Start").unwrap();
}

/// The detail of a problem with this status.
#[track_caller]
fn problem(answer: &Answer, status: u16) -> String {
    assert_eq!(answer.status, status, "{}", answer.text());
    assert_eq!(answer.header("content-type"), Some("application/problem+json"));
    assert_eq!(answer.json()["status"], status);
    answer.json()["detail"].as_str().unwrap().to_owned()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        std::thread::sleep(Duration::from_millis(20));
    }
}
