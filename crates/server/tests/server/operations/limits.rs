//! Large and slow requests, and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use geostrata_access::Role;
use geostrata_server::{Audience, Config, Limits};

use super::{eventually, problem};
use crate::site::{Client, Site};

const MOMENT: Duration = Duration::from_millis(300);
const POST: &str =
    "POST /api/versions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n";
const HEALTH: &str = "GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";

fn site(limits: Limits) -> Site {
    let (anonymous, metrics) = (Some(Role::Editor), Audience::Anyone);
    Site::with(Config { anonymous, metrics, limits, ..Config::default() })
}

fn begin(site: &Site, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(site.server.address()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// All that arrives until the server closes the connection.
fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

/// A write whose handler is waiting for the 12 bytes of its body.
fn write_under_way(site: &Site) -> TcpStream {
    let mut stream =
        begin(site, &format!("{POST}Expect: 100-continue\r\nContent-Length: 12\r\n\r\n"));
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    stream
}

#[test]
fn a_large_body_is_refused_without_being_waited_for() {
    let site = site(Limits { body: 100, ..Limits::default() });
    let announced = rest(begin(&site, &format!("{POST}Content-Length: 999999999999\r\n\r\n")));
    assert!(announced.starts_with("HTTP/1.1 413") && announced.contains("limit of 100 bytes"));
    let chunked = format!("{POST}Transfer-Encoding: chunked\r\n\r\n80\r\n{:128}\r\n", "");
    assert!(rest(begin(&site, &chunked)).contains("limit of 100 bytes"));
    // A client that sends everything before it reads still gets the answer.
    problem(&site.visitor().send("POST", "/api/versions", &[], &vec![b' '; 20 << 20]), 413);
}

#[test]
fn a_connection_is_kept_unless_a_body_was_left_unread() {
    let site = Site::new();
    let post = |client: Client| client.json("POST", "/api/versions", &serde_json::json!({}));
    assert_eq!(post(site.visitor()).header("connection"), Some("close"));
    assert_eq!(post(site.user("ana", Role::Editor, None)).header("connection"), None);
}

#[test]
fn a_slow_client_is_dropped() {
    let site = site(Limits { client_time: MOMENT, ..Limits::default() });
    let (silent, body) =
        (begin(&site, ""), begin(&site, &format!("{POST}Content-Length: 9\r\n\r\n{{")));
    let mut dripping = begin(&site, "GET /health HTTP/1.1\r\n");
    for _ in 0..20 {
        std::thread::sleep(MOMENT / 4);
        dripping.write_all(b"a: b\r\n").unwrap();
    }
    dripping.write_all(b"\r\n").unwrap();
    assert_eq!((rest(silent), rest(dripping)), (String::new(), String::new()));
    assert!(rest(body).starts_with("HTTP/1.1 408"));
}

#[test]
fn a_client_that_waits_for_a_write_is_neither_dropped_nor_refused() {
    let site = site(Limits { client_time: MOMENT, time: MOMENT, ..Limits::default() });
    let client = site.visitor();
    let answer = std::thread::scope(|scope| {
        let mut writer = None;
        let hold_the_catalog = |_: &mut Option<geostrata_access::Account>| {
            let body = serde_json::json!({ "name": "late" });
            writer = Some(scope.spawn(move || client.json("POST", "/api/versions", &body)));
            std::thread::sleep(MOMENT * 4);
            Ok(())
        };
        site.db.entries_of().update("nobody", hold_the_catalog).unwrap();
        writer.unwrap().join().unwrap()
    });
    assert_eq!(answer.status, 201, "{}", answer.text());
}

#[test]
fn connections_beyond_the_limit_wait_for_room() {
    let site = site(Limits { connections: 1, ..Limits::default() });
    let (first, second) = (begin(&site, ""), begin(&site, HEALTH));
    second.set_read_timeout(Some(MOMENT)).unwrap();
    assert!(second.peek(&mut [0]).is_err());
    drop(first);
    second.set_read_timeout(Some(MOMENT * 60)).unwrap();
    assert!(rest(second).starts_with("HTTP/1.1 200"));
}

#[test]
fn stopping_answers_the_requests_under_way() {
    let mut site = site(Limits::default());
    let (mut stream, address) = (write_under_way(&site), site.server.address());
    std::thread::scope(|scope| {
        let stopping = scope.spawn(|| site.server.stop());
        eventually(|| TcpStream::connect(address).is_err());
        stream.write_all(br#"{"name":"v"}"#).unwrap();
        assert!(rest(stream).starts_with("HTTP/1.1 201"));
        assert!(stopping.join().unwrap());
    });
    site.db.version("v").unwrap();
}

#[test]
fn stopping_has_a_deadline() {
    let anonymous = Some(Role::Editor);
    let mut site = Site::with(Config { anonymous, shutdown_time: MOMENT, ..Config::default() });
    let _stream = write_under_way(&site);
    assert!(!site.server.stop());
}
