//! Credentials, cookies and `/api/users`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geostrata_access::{Accounts, Role};
use geostrata_server::Config;
use serde_json::{Value as Json, json};

use super::{add_table, problem};
use crate::site::{Answer, Site};

fn cookie(answer: &Answer) -> String {
    answer.header("set-cookie").unwrap().split(';').next().unwrap().to_owned()
}

fn session(site: &Site, header: (&str, &str)) -> Answer {
    site.visitor().send("GET", "/api/session", &[header], &[])
}

fn with_secret(site: &Site, user: &Json) -> Answer {
    let pair = format!("{}:{}", user["key"].as_str().unwrap(), user["secret"].as_str().unwrap());
    session(site, ("Authorization", &format!("Basic {}", STANDARD.encode(pair))))
}

#[test]
fn the_first_link_signs_a_browser_in_once() {
    let site = Site::new();
    let (browser, link) = (site.visitor(), site.server.first_sign_in().unwrap().unwrap());
    problem(&browser.get("/api/session"), 401);
    let code = link.rsplit('=').next().unwrap();
    problem(&session(&site, ("Authorization", &format!("Bearer {code}"))), 401);
    assert_eq!(browser.send("HEAD", &link, &[], &[]).header("set-cookie"), None);

    let followed = browser.get(&link);
    assert_eq!((followed.status, followed.header("location")), (303, Some("/")));
    let set = followed.header("set-cookie").unwrap();
    assert!(set.contains("HttpOnly") && set.contains("SameSite=Lax") && !set.contains("Secure"));
    let jar = format!("other=1; {}", cookie(&followed));
    let expected = json!({ "name": "admin", "role": "admin", "anonymous": false, "all_tables": true, "base_map": null });
    assert_eq!(session(&site, ("Cookie", &jar)).json(), expected);
    problem(&browser.get(&link), 401);

    let out = browser.send("DELETE", "/api/session", &[("Cookie", &jar)], &[]);
    assert!(out.status == 204 && out.header("set-cookie").unwrap().contains("Max-Age=0"));
    problem(&session(&site, ("Cookie", &jar)), 401);
}

#[test]
fn a_real_admin_replaces_the_first_one_and_ends_its_links() {
    let site = Site::new();
    let link = site.server.first_sign_in().unwrap().unwrap();
    site.user("Admin", Role::Admin, None);
    problem(&site.visitor().get(&link), 401);
    assert_eq!(site.server.first_sign_in().unwrap(), None);
    assert!(Accounts(&site.db).add("admin", Role::Reader, None).is_err());
}

#[test]
fn behind_https_the_cookie_is_secure_and_links_are_public() {
    let public_url = Some("https://Maps.example.org:443/strata/".to_owned());
    let site = Site::with(Config { public_url, ..Config::default() });
    let link = site.server.first_sign_in().unwrap().unwrap();
    let followed =
        site.visitor().get(link.strip_prefix("https://maps.example.org/strata").unwrap());
    assert_eq!(followed.header("location"), Some("/strata/"));
    let set = followed.header("set-cookie").unwrap();
    assert!(set.contains("Secure") && set.contains("Path=/strata/"), "{set}");
}

#[test]
fn a_key_and_its_secret_sign_in() {
    let site = Site::new();
    let added = Accounts(&site.db).add("ana", Role::Editor, None).unwrap();
    let (key, secret) = (&added.account.key, added.secret.reveal());
    let post = |body| site.visitor().json("POST", "/api/session", &body);
    problem(&post(json!({ "key": key, "secret": "wrong" })), 401);
    problem(&post(json!({ "key": "", "secret": secret })), 401);
    let signed = post(json!({ "key": key, "secret": secret }));
    assert_eq!(signed.json()["name"], "ana");
    assert_eq!(session(&site, ("Cookie", &cookie(&signed))).json()["role"], "editor");
    Accounts(&site.db).revoke("ana").unwrap();
    problem(&session(&site, ("Cookie", &cookie(&signed))), 401);
}

#[test]
fn wrong_credentials_are_never_taken_for_anonymous_ones() {
    let site = Site::with(Config { anonymous: Some(Role::Editor), ..Config::default() });
    assert_eq!(site.visitor().get("/api/session").json()["anonymous"], true);
    for value in ["Bearer nothing", "Basic bm86bm8=", "Basic !", "Basic", "Digest x"] {
        problem(&session(&site, ("Authorization", value)), 401);
    }
    let stale = cookie(&site.visitor().get(&site.server.first_sign_in().unwrap().unwrap())) + "x";
    let read = session(&site, ("Cookie", &stale));
    assert!(read.status == 200 && read.header("set-cookie").unwrap().contains("Max-Age=0"));
    let headers = [("Cookie", &*stale), ("Content-Type", "application/json")];
    problem(&site.visitor().send("POST", "/api/versions", &headers, br#"{"name":"v"}"#), 401);
}

#[test]
fn only_programs_are_challenged_for_a_password() {
    let site = Site::new();
    let basic = |answer: Answer| {
        let challenges = answer.headers.get_all("www-authenticate");
        challenges.iter().any(|challenge| challenge.as_bytes().starts_with(b"Basic"))
    };
    assert!(basic(site.visitor().get("/api/session")));
    assert!(!basic(session(&site, ("Sec-Fetch-Mode", "cors"))));
}

#[test]
fn anonymous_callers_can_be_kept_to_some_tables() {
    let (anonymous, anonymous_tables) = (Some(Role::Reader), Some(vec!["open".to_owned()]));
    let site = Site::with(Config { anonymous, anonymous_tables, ..Config::default() });
    add_table(&site.db, "open");
    add_table(&site.db, "closed");
    assert_eq!(site.visitor().get("/api/tables/open").status, 200);
    problem(&site.visitor().get("/api/tables/closed"), 404);
}

#[test]
fn an_admin_manages_accounts() {
    let site = Site::new();
    add_table(&site.db, "wells");
    let admin = site.user("root", Role::Admin, None);
    let rows = json!([{ "column": "note", "values": ["x"] }]);
    let grants = json!([{ "table": "wells", "read_only": true, "rows": rows }]);
    let new = |grants| json!({ "name": "ana", "role": "editor", "grants": grants });
    let misspelt = new(json!([{ "table": "wells", "row": rows }]));
    assert!(problem(&admin.json("POST", "/api/users", &misspelt), 400).contains("`row`"));
    let added = admin.json("POST", "/api/users", &new(grants.clone()));
    assert_eq!((added.status, added.header("cache-control")), (201, Some("no-store")));
    problem(&admin.json("POST", "/api/users", &new(Json::Null)), 409);
    assert_eq!(with_secret(&site, &added.json()).json()["role"], "editor");
    let listed = admin.get("/api/users");
    assert!(listed.json()["users"][0]["grants"] == grants && !listed.text().contains("secret"));

    let alter = |edit| admin.json("PATCH", "/api/users/ANA", &edit).json()["grants"].clone();
    assert_eq!(alter(json!({ "role": "reader" })), grants);
    assert_eq!(with_secret(&site, &added.json()).json()["role"], "reader");
    assert_eq!(alter(json!({ "grants": null })), Json::Null);

    let rotated = admin.send("POST", "/api/users/ana/rotate", &[], &[]).json();
    problem(&with_secret(&site, &added.json()), 401);
    assert_eq!(with_secret(&site, &rotated).status, 200);
    let link = admin.send("POST", "/api/users/ana/link", &[], &[]).json();
    assert_eq!(site.visitor().get(link["link"].as_str().unwrap()).status, 303);
    assert_eq!(admin.send("DELETE", "/api/users/ana", &[], &[]).json()["revoked"], true);
    problem(&with_secret(&site, &rotated), 401);
    problem(&admin.send("POST", "/api/users/ana/link", &[], &[]), 409);
    problem(&admin.get("/api/users/nobody"), 404);
}

#[test]
fn a_used_link_takes_a_browser_to_the_page() {
    let site = Site::new();
    let follow =
        |accept| site.visitor().send("GET", "/sign-in?code=used", &[("Accept", accept)], &[]);
    assert_eq!(follow("text/html,*/*;q=0.8").header("location"), Some("/#/sign-in?link=used"));
    assert_eq!(follow("*/*").status, 401);
}
