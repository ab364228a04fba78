//! Requests to a server of the test's own: page tokens, cursors, parameters and bodies.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use geostrata::{Error, Result};
use geostrata_access::Role;
use geostrata_server::{Config, Server};

use crate::runner::Target;
use crate::site::Site;

fn serve(site: &Site) -> Server {
    let (listen, anonymous) = (([127, 0, 0, 1], 0).into(), Some(Role::Editor));
    Server::start(site.db.clone(), Config { listen, anonymous, ..Config::default() }).unwrap()
}

/// The whole answer, if it is a success. The fault must never be the server's.
fn send(server: SocketAddr, method: &str, path: &[u8], body: &[u8]) -> Result<String> {
    let escaped = |&byte: &u8| match byte.is_ascii_graphic() && !b"\"<>`#".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let path = String::from_iter(path.iter().take(10_000).map(escaped));
    let head = format!(
        "{method} /{path} HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let (mut stream, mut answer) = (TcpStream::connect(server).unwrap(), Vec::new());
    // The server may answer and close before it has read everything.
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
    let _ = stream.read_to_end(&mut answer);
    let answer = String::from_utf8_lossy(&answer).into_owned();
    match answer.as_bytes().get("HTTP/1.0 ".len()) {
        Some(b'2') => Ok(answer),
        Some(b'3' | b'4') => Err(Error::invalid(answer)),
        _ => panic!("{method} /{path:.500}: {answer}"),
    }
}

#[test]
fn page_tokens_and_cursors() {
    let (target, site) = (Target::new(), Site::new());
    let running = serve(&site);
    let server = running.address();
    let pages = [
        ("api/tables/things/rows?limit=1", "cursor", r#""next":"([^"]+)"#),
        ("ogc/collections/things/items?limit=1", "cursor", r#"cursor=([^"&>]+)"#),
        ("data/v3/ed-fi/things?limit=1", "pageToken", r"next-page-token: (\S+)"),
    ];
    let pages = pages.map(|(path, parameter, pattern)| {
        let first = send(server, "GET", path.as_bytes(), &[]).unwrap();
        let token = regex::Regex::new(pattern).unwrap().captures(&first).unwrap()[1].to_owned();
        (format!("{}?{parameter}=", path.trim_end_matches("?limit=1")), token)
    });
    target.run(150, |mutator| {
        let (path, token) = mutator.pick(&pages);
        let mut token = token.clone().into_bytes();
        // Another digit leaves it well-formed, so that the numbers inside are reached.
        for _ in 0..mutator.below(4) {
            let at = mutator.below(token.len());
            let end = token.len().min(at + mutator.pick(&[1, 1, 11]));
            token[at..end].fill(*mutator.pick(b"09Af_"));
        }
        let token = if mutator.below(2) == 0 { mutator.bytes(&[token]) } else { token };
        send(server, "GET", &[path.as_bytes(), &token].concat(), &[]).map(drop)
    });
}

#[test]
fn parameters() {
    let (target, site) = (Target::new(), Site::new());
    let running = serve(&site);
    let server = running.address();
    let samples = [
        "api/tables/things/rows?at=default@2&offset=1&limit=5&bbox=0,0,5,5",
        "api/tables/things/history?key=P1,1&offset=0&limit=2",
        "api/diff/things/rows?from=1&to=default&offset=1&limit=2",
        "api/log?offset=1&limit=2",
        "ogc/collections/things/items?bbox=3,47,4,48&offset=1&limit=2",
        "ogc/collections/things/items?datetime=2020-01-01T00:00:00Z/..&filter=height>1",
        "data/v3/ed-fi/things?minChangeVersion=1&maxChangeVersion=3&offset=1&limit=2&totalCount=true",
        "data/v3/ed-fi/things/deletes?minChangeVersion=1&offset=1&limit=2",
        "data/v3/ed-fi/things/partitions?number=2",
        "tiles/things/10/521/356.mvt",
        "feed?table=things&after=1&limit=2",
    ];
    target.run(200, |mutator| {
        // One value at a time, since a request with a wrong name goes no further.
        let sample = *mutator.pick(&samples);
        let signs = Vec::from_iter(sample.match_indices(['=', '/']).map(|(at, _)| at + 1));
        let start = signs[mutator.below(signs.len()).max(mutator.below(signs.len()))];
        let (before, rest) = sample.split_at(start);
        let (value, after) = rest.split_at(rest.find(['&', '/', '?']).unwrap_or(rest.len()));
        let path = [before.as_bytes(), &mutator.bytes(&[value]), after.as_bytes()].concat();
        send(server, "GET", &path, &[]).map(drop)
    });
}

#[test]
fn bodies() {
    let (target, site) = (Target::new(), Site::new());
    let running = serve(&site);
    let server = running.address();
    let samples = [
        (
            "api/edits",
            r#"{"edits":[{"operation":"upsert","table":"things","values":{"tag":"a","n":1,"exact":1.5,
                "geom":"POINT (1 2)"}},{"operation":"update","table":"things","key":"P1,1","values":{"small":2}}]}"#,
        ),
        (
            "ogc/collections/things/items",
            r#"{"type":"Feature","properties":{"tag":"b","n":2,"day":"2020-01-01"},
                "geometry":{"type":"LineString","coordinates":[[5,52],[5.1,52.1]]}}"#,
        ),
        ("data/v3/ed-fi/things", r#"{"tag":"c","n":3,"height":1.5,"extra":{"a":[1]},"flag":true}"#),
    ];
    target.run(100, |mutator| {
        let (path, body) = mutator.pick(&samples);
        send(server, "POST", path.as_bytes(), &mutator.bytes(&[body])).map(drop)
    });
}
