//! Writes that are repeated with an idempotency key, and loads that are cancelled.

use std::time::Duration;

use geostrata_access::Role;
use geostrata_core::BatchOutcome;
use serde_json::json;

use super::{good, network, update};
use crate::site::{Answer, Client};

const RAISE: &str = r#"{"query":"UPDATE poles SET height = height + 1"}"#;

fn keyed(client: &Client, key: &str, line: &str, body: &str) -> Answer {
    let (method, path) = line.split_once(' ').unwrap();
    let headers = [("Idempotency-Key", key), ("Content-Type", "application/json")];
    client.send(method, path, &headers, body.as_bytes())
}

#[test]
fn a_repeat_gets_the_first_answer_on_every_kind_of_route_and_undoes_nothing() {
    let feature = r#"{"type":"Feature","geometry":null,"properties":{"tag":"P9"}}"#;
    let writes = [
        ("POST /api/execute", RAISE),
        ("POST /api/packages?name=poles.csv", "tag,height\nP1,12\n"),
        ("POST /api/versions", r#"{"name":"v"}"#),
        ("POST /api/users", r#"{"name":"new","role":"reader"}"#),
        ("POST /data/v3/ed-fi/poles", r#"{"tag":"P1","height":5}"#),
        ("POST /ogc/collections/poles/items", feature),
        ("DELETE /ogc/collections/poles/items/P3", ""),
    ];
    for (line, body) in writes {
        let (site, admin) = network();
        let first = keyed(&admin, "k", line, body);
        assert!(first.status < 300, "{line}: {}", first.text());
        admin.edit("default", &[update("P1", json!({ "height": 50 }))]);
        let newest = site.db.newest_state().unwrap();
        let again = keyed(&admin, "k", line, body);
        let whole = |it: &Answer| (it.status, it.text(), it.header("location").map(str::to_owned));
        assert_eq!(whole(&again), whole(&first), "{line}");
        assert_eq!(again.header("idempotent-replayed"), Some("true"));
        assert_eq!(site.db.newest_state().unwrap(), newest, "{line}");
    }
}

#[test]
fn requests_with_one_key_that_race_take_effect_once() {
    let (_site, admin) = network();
    let answers: Vec<String> = std::thread::scope(|scope| {
        let send = || good(keyed(&admin, "k", "POST /api/execute", RAISE)).to_string();
        Vec::from_iter((0..6).map(|_| scope.spawn(send)))
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect()
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_eq!(admin.pole("default", "P1")["height"], 10.0);
}

#[test]
fn a_key_belongs_to_one_request_of_one_account() {
    let (site, admin) = network();
    good(keyed(&admin, "k", "POST /api/execute", RAISE));
    assert_eq!(keyed(&admin, "k", "POST /api/execute", &RAISE.replace('1', "2")).status, 422);
    assert_eq!(keyed(&admin, "k", "POST /versions/v/api/execute", RAISE).status, 422);
    good(keyed(&site.user("other", Role::Editor, None), "k", "POST /api/execute", RAISE));
    assert_eq!(admin.pole("default", "P1")["height"], 11.0);
    assert_eq!(keyed(&admin, &"k".repeat(256), "POST /api/execute", RAISE).status, 400);
}

#[test]
fn a_refused_request_can_be_sent_again_with_its_key() {
    let (_site, admin) = network();
    let send = || keyed(&admin, "k", "POST /versions/v/api/execute", RAISE);
    assert_eq!(send().status, 404);
    admin.branch("v");
    assert_eq!(good(send())["updated"], 3);
}

#[test]
fn an_answer_outlasts_its_server_and_is_not_stored_in_the_clear() {
    let (site, admin) = network();
    let add =
        |client| good(keyed(client, "k", "POST /api/users", r#"{"name":"new","role":"reader"}"#));
    let first = add(&admin);
    let other = site.copy();
    let mut client = other.visitor();
    client.token.clone_from(&admin.token);
    assert_eq!(add(&client), first);
    let (_, stored) = other.db.entries("request").unwrap().remove(0);
    let stored: serde_json::Value = serde_json::from_str(&stored).unwrap();
    let bytes = base64::Engine::decode(
        &base64::engine::general_purpose::STANDARD,
        stored["answer"].as_str().unwrap(),
    );
    assert!(!String::from_utf8_lossy(&bytes.unwrap()).contains(first["secret"].as_str().unwrap()));
}

#[test]
fn a_request_whose_server_died_runs_again_only_if_it_cannot_have_made_a_state() {
    let (site, admin) = network();
    let session =
        geostrata_access::Gate::new(site.db.clone()).session(admin.token.as_ref().unwrap());
    let session = session.unwrap().unwrap();
    for key in ["before", "after"] {
        drop(session.claim(key).unwrap());
    }
    good(keyed(&admin, "before", "POST /api/execute", RAISE));
    assert_eq!(keyed(&admin, "after", "POST /api/execute", RAISE).status, 409);
    assert_eq!(admin.pole("default", "P1")["height"], 10.0);
}

#[test]
fn a_load_of_any_process_is_cancelled_by_its_submitter_or_an_admin() {
    let (site, admin) = network();
    let folder = tempfile::tempdir().unwrap();
    let package = [folder.path().join("poles.csv")];
    std::fs::write(&package[0], "tag,height\nP7,7\n").unwrap();
    let cancel = |client: &Client| client.send("POST", "/api/batches/1/cancel", &[], &[]);
    // The load has begun its batch, and waits for this draft.
    let draft = site.db.edit("default").unwrap();
    std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            geostrata_load::load(&site.db, &package, &Default::default(), &geostrata_load::Silent)
        });
        while site.db.batches(1).unwrap().is_empty() {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(cancel(&site.user("other", Role::Editor, None)).status, 403);
        assert_eq!(good(cancel(&admin))["outcome"], "cancelled");
        drop(draft);
        assert_eq!(load.join().unwrap().unwrap().batch.outcome, BatchOutcome::Cancelled);
    });
    assert_eq!(site.db.newest_state().unwrap().0, 1);

    good(admin.send("POST", "/api/packages?name=poles.csv", &[], b"tag,height\nP7,7\n"));
    assert_eq!(admin.send("POST", "/api/batches/2/cancel", &[], &[]).status, 409);
}
