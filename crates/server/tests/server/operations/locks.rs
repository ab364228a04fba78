//! Requests behind a version that someone holds.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use geostrata_access::{Accounts, Role};
use geostrata_core::{Database, Draft, NewTable};
use geostrata_model::{Field, Type};
use geostrata_server::{Config, Limits};
use serde_json::json;

use super::{add_table, eventually};
use crate::site::Site;

/// How many kinds of request [`write_to_held`] makes.
const ROUTES: usize = 6;

/// A site with the version `held`, whose child `work` has a change to post.
fn site(limits: Limits) -> Site {
    let site = Site::with(Config { anonymous: Some(Role::Editor), limits, ..Config::default() });
    add_table(&site.db, "notes");
    let mut draft = site.db.edit("default").unwrap();
    let fields = vec![Field::new("code", Type::Text)];
    draft.create_table(NewTable::natural("codes", fields, &["code"])).unwrap();
    draft.commit("Start").unwrap();
    site.db.create_version("held", "default", "").unwrap();
    site.db.create_version("work", "held", "").unwrap();
    assert_eq!(insert(&site, "work", "w"), 200);
    site
}

fn insertion(version: &str, id: &str) -> serde_json::Value {
    let edit = json!({ "operation": "insert", "table": "notes", "values": { "id": id } });
    json!({ "version": version, "edits": [edit] })
}

fn insert(site: &Site, version: &str, id: &str) -> u16 {
    site.visitor().json("POST", "/api/edits", &insertion(version, id)).status
}

/// Sends a write that needs the version `held`, by each route in turn as `number` grows.
fn write_to_held(site: &Site, number: usize) -> TcpStream {
    let id = format!("row{number}");
    let feature = json!({ "type": "Feature", "geometry": null, "properties": { "id": id } });
    let (path, body) = match number % ROUTES {
        0 => ("/api/edits", insertion("held", &id).to_string()),
        1 => ("/versions/held/ogc/collections/notes/items", feature.to_string()),
        2 => ("/versions/held/data/v3/ed-fi/codes", json!({ "code": id }).to_string()),
        3 => ("/api/packages?name=notes.csv&version=held", format!("id\n{id}\n")),
        4 => ("/api/versions/work/post", "{}".to_owned()),
        _ => ("/api/versions/held/reconcile", "{}".to_owned()),
    };
    let mut stream = TcpStream::connect(site.server.address()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
    let head = "Host: localhost\r\nContent-Type: application/json";
    let length = body.len();
    write!(stream, "POST {path} HTTP/1.1\r\n{head}\r\nContent-Length: {length}\r\n\r\n{body}")
        .unwrap();
    stream
}

fn status(mut stream: &TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).parse().unwrap()
}

/// A transaction of another process.
fn hold(site: &Site) -> Draft {
    Database::open(site.db.path()).unwrap().edit("held").unwrap()
}

#[test]
fn a_write_by_any_route_is_refused_once_its_time_has_passed() {
    let mut site = site(Limits { time: Duration::from_secs(1), ..Limits::default() });
    let before = site.db.newest_state().unwrap();
    let transaction = hold(&site);
    for mut stream in Vec::from_iter((0..ROUTES).map(|number| write_to_held(&site, number))) {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 503"), "{answer}");
        assert!(answer.contains("version held is locked by another writer"), "{answer}");
    }
    drop(transaction);
    assert!(site.server.stop());
    assert_eq!(site.db.newest_state().unwrap(), before);
}

#[test]
fn a_write_whose_client_has_left_never_commits() {
    let mut site = site(Limits { writes: 1, ..Limits::default() });
    let transaction = hold(&site);
    let streams = Vec::from_iter((0..ROUTES).map(|number| write_to_held(&site, number)));
    assert_eq!(insert(&site, "default", "b"), 200);
    let before = site.db.newest_state().unwrap();
    drop(streams);
    // The writes end although the version is still held.
    assert!(site.server.stop());
    drop(transaction);
    site.db.wait_until_writable("held").unwrap();
    assert_eq!(site.db.newest_state().unwrap(), before);
}

#[test]
fn more_writes_than_there_are_connections_hold_up_no_sign_in_and_no_other_version() {
    const CONNECTIONS: usize = 16;
    let site = site(Limits { writes: 2, connections: CONNECTIONS, ..Limits::default() });
    let ana = Accounts(&site.db).add("ana", Role::Reader, None).unwrap();
    let transaction = hold(&site);
    let streams = Vec::from_iter((0..CONNECTIONS * 3).map(|number| write_to_held(&site, number)));

    let credentials = json!({ "key": ana.account.key, "secret": ana.secret.reveal() });
    assert_eq!(site.visitor().json("POST", "/api/session", &credentials).status, 200);
    assert_eq!(insert(&site, "default", "b"), 200);
    assert_eq!(insert(&site, "work", "c"), 200);

    let is_answered = |stream: &&TcpStream| {
        stream.set_nonblocking(true).unwrap();
        let is_answered = stream.peek(&mut [0]).is_ok();
        stream.set_nonblocking(false).unwrap();
        is_answered
    };
    eventually(|| streams.len() - streams.iter().filter(is_answered).count() == CONNECTIONS / 2);
    let (turned_away, waiting): (Vec<_>, Vec<_>) = streams.iter().partition(is_answered);
    assert!(turned_away.into_iter().all(|stream| status(stream) == 503));
    drop(transaction);
    assert!(waiting.into_iter().all(|stream| status(stream) < 300));
}
