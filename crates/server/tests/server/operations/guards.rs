//! Other sites, headers, the form of refusals, and who reads the metrics.

use geostrata_access::Role;
use geostrata_server::{Audience, Config, Gzip};
use serde_json::json;

use super::problem;
use crate::site::Site;

fn open(cors_origins: &[&str]) -> Site {
    let cors_origins = cors_origins.iter().map(ToString::to_string).collect();
    Site::with(Config { anonymous: Some(Role::Editor), cors_origins, ..Config::default() })
}

/// Whether a request with these headers creates a version.
fn writes(site: &Site, headers: &[(&str, &str)]) -> bool {
    let count = || site.db.versions().unwrap().len();
    let (before, headers) = (count(), [headers, &[("Content-Type", "application/json")]].concat());
    let body = json!({ "name": format!("v{before}") }).to_string();
    let answer = site.visitor().send("POST", "/api/versions", &headers, body.as_bytes());
    assert_eq!(answer.status, if count() > before { 201 } else { 403 }, "{}", answer.text());
    count() > before
}

#[test]
fn pages_of_other_sites_cannot_write() {
    let site = open(&[]);
    let own = site.visitor().base;
    assert!(writes(&site, &[]) && writes(&site, &[("Origin", &own)]));
    assert!(writes(&site, &[("Origin", &own), ("Sec-Fetch-Site", "same-origin")]));
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", "http://127.0.0.1"] {
        assert!(!writes(&site, &[("Origin", origin)]), "{origin}");
    }
    for from in ["cross-site", "same-site"] {
        assert!(!writes(&site, &[("Sec-Fetch-Site", from)]));
    }
    let read = site.visitor().send("GET", "/health", &[("Origin", "https://other.example")], &[]);
    assert_eq!(read.header("access-control-allow-origin"), None);
}

#[test]
fn listed_origins_read_and_write() {
    let (site, friend) = (open(&["https://Friend.example/"]), "https://friend.example");
    assert!(writes(&site, &[("Origin", friend), ("Sec-Fetch-Site", "cross-site")]));
    assert!(!writes(&site, &[("Origin", "https://friend.example.org")]));
    let asks = [("Origin", friend), ("Access-Control-Request-Method", "PUT")];
    let preflight = site.visitor().send("OPTIONS", "/api/versions", &asks, &[]);
    assert_eq!(preflight.header("access-control-allow-origin"), Some(friend));
    assert_eq!(preflight.header("access-control-allow-credentials"), None);
    problem(&site.visitor().send("OPTIONS", "/health", &[], &[]), 405);
}

#[test]
fn any_origin_writes_only_with_a_token() {
    let (site, origin) = (open(&["*"]), ("Origin", "https://other.example"));
    let token = format!("Bearer {}", site.user("ana", Role::Editor, None).token.unwrap());
    assert!(!writes(&site, &[origin]) && writes(&site, &[origin, ("Authorization", &token)]));
}

#[test]
fn on_loopback_only_known_host_names_are_answered() {
    let (public_url, hosts) = (Some("https://maps.example".to_owned()), vec!["gis".to_owned()]);
    let site = Site::with(Config { public_url, hosts, ..Config::default() });
    let get = |host| site.visitor().send("GET", "/health", &[("Host", host)], &[]);
    for host in ["localhost:80", "127.0.0.1", "[::1]:8765", "MAPS.example", "gis:8765"] {
        assert_eq!(get(host).status, 200, "{host}");
    }
    for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example"] {
        problem(&get(host), 421);
    }
    problem(&get("a\"b@localhost"), 400);
}

#[test]
fn the_frameworks_refusals_are_problem_details_with_safe_headers() {
    let site = Site::new();
    let (admin, json) =
        (site.user("root", Role::Admin, None), [("Content-Type", "application/json")]);
    let refusals = [
        (admin.get("/nothing"), 404),
        (admin.send("DELETE", "/health", &[], &[]), 405),
        (admin.get("/api/users/%FF"), 400),
        (admin.get("/versions/%FF/api/users"), 400),
        (admin.send("POST", "/api/session", &json, b"{"), 400),
        (admin.send("POST", "/api/session", &[], b"key=1"), 415),
    ];
    for (answer, status) in &refusals {
        assert!(!problem(answer, *status).is_empty());
        assert_eq!(answer.header("x-content-type-options"), Some("nosniff"));
        assert_eq!(answer.header("cache-control"), Some("private, no-cache"));
        assert_eq!(answer.header("content-length"), Some(&*answer.body.len().to_string()));
    }
    assert_eq!(refusals[1].0.header("allow"), Some("GET,HEAD"));
}

#[test]
fn near_clients_get_no_gzip_unless_told() {
    for (gzip, encoding) in [(Gzip::Distant, None), (Gzip::Always, Some("gzip"))] {
        let site = Site::with(Config { gzip, metrics: Audience::Anyone, ..Config::default() });
        let get = |path| site.visitor().send("GET", path, &[("Accept-Encoding", "gzip")], &[]);
        assert_eq!(get("/health").header("content-encoding"), None);
        let large = get("/metrics");
        assert_eq!(large.header("content-encoding"), encoding);
        assert_eq!(large.body.starts_with(&[0x1f, 0x8b]), encoding.is_some());
    }
}

#[test]
fn metrics_count_by_route_and_are_not_for_strangers() {
    let site = open(&[]);
    let admin = site.user("root", Role::Admin, None);
    problem(&site.visitor().get("/metrics"), 401);
    problem(&site.user("ana", Role::Editor, None).get("/metrics"), 403);
    for n in 0..3 {
        admin.get(&format!("/versions/chosen{n}/api/users/chosen{n}"));
        admin.get(&format!("/chosen{n}"));
    }
    let text = admin.get("/metrics").text();
    for route in ["/api/users/{name}", "other"] {
        let labels = format!(r#"method="GET",route="{route}",status="404""#);
        assert!(text.contains(&format!("strata_http_requests_total{{{labels}}} 3\n")), "{text}");
    }
    assert!(!text.contains("chosen"));

    let site = Site::with(Config { metrics: Audience::Accounts, ..Config::default() });
    assert_eq!(site.user("scraper", Role::Reader, Some(vec![])).get("/metrics").status, 200);
}
