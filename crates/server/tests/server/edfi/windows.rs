//! Paging, filters and change windows.

use geostrata_access::{Grant, RowLimit};
use geostrata_server::Config;

use super::*;

fn query(client: &Client, query: &str) -> Answer {
    client.get(&format!("{POLES}{query}"))
}

fn tags(client: &Client, text: &str) -> Json {
    each(&query(client, text), "tag")
}

fn set(db: &Database, version: &str, tag: i64, land_use: &str) -> u64 {
    let cells = [("land_use", land_use.into())];
    edit(db, version, |draft| draft.update("poles", &[tag.into()], &cells).unwrap())
}

fn delete(db: &Database, tag: i64) -> u64 {
    edit(db, "default", |draft| draft.delete("poles", &[tag.into()]).unwrap())
}

/// The tags on the pages from a token on.
fn follow(client: &Client, token: &str) -> Vec<Json> {
    let (mut all, mut next) = (Vec::new(), Some(token.to_owned()));
    while let Some(token) = next {
        let page = query(client, &format!("?pageToken={token}&pageSize=2&limit=1"));
        let tags = each(&page, "tag").as_array().unwrap().clone();
        next = page.header("next-page-token").map(str::to_owned);
        assert_eq!(next.is_none(), tags.is_empty());
        all.extend(tags);
    }
    all
}

#[test]
fn pages_are_filtered_counted_and_never_clamped() {
    let (_site, ann) = poles(Site::new(), 6);
    assert_eq!(tags(&ann, "?offset=1&limit=2"), json!([2, 3]));
    assert_eq!(tags(&ann, "?landUse=farm&OFFSET=1"), json!([4, 6]));
    assert_eq!(tags(&ann, "?offset=18446744073709551615"), json!([]));
    let id = query(&ann, "?tag=5").json()[0]["id"].clone();
    assert_eq!(tags(&ann, &format!("?id={}", id.as_str().unwrap())), json!([5]));
    let counted = ann.get("/Data/V3//ED-FI/Poles/?limit=0&totalCount=True&land_use=town");
    assert_eq!((counted.text(), counted.header("total-count")), ("[]".into(), Some("3")));
    let token = query(&ann, "").header("next-page-token").unwrap().to_owned();
    let wrong = "limit=501 limit=-1 offset=x pageSize=5 colour=red tag=x totalCount=1 \
        limit=1&limit=2 minChangeVersion=-1 pageToken=T&offset=0 \
        pageToken=T&limit=5 pageToken=T&pageSize=501";
    for wrong in wrong.split(' ') {
        let answer = query(&ann, &format!("?{}", wrong.replace("=T", &format!("={token}"))));
        assert_problem(&answer, 400, "bad-request");
    }
}

#[test]
fn a_token_pins_its_state_and_partitions_share_out_the_rows() {
    let (site, ann) = poles(Site::new(), 7);
    let first = query(&ann, "?limit=2");
    let partitions = query(&ann, "/partitions?number=3").json();
    delete(&site.db, 3);
    assert_eq!(follow(&ann, first.header("next-page-token").unwrap()), [3, 4, 5, 6, 7]);
    let tokens = partitions["pageTokens"].as_array().unwrap();
    let parts: Vec<_> = tokens.iter().map(|token| follow(&ann, token.as_str().unwrap())).collect();
    assert_eq!(json!(parts), json!([[1, 2, 3], [4, 5, 6], [7]]));
    assert_eq!(query(&ann, "/partitions?number=201").status, 400);
}

#[test]
fn a_token_reaches_no_other_version_and_no_later_state() {
    let (site, ann) = poles(Site::new(), 3);
    site.db.create_version("other", "default", "").unwrap();
    set(&site.db, "other", 2, "secret");
    set(&site.db, "default", 2, "later");
    let token = |root: &str| {
        let page = ann.get(&format!("{root}{POLES}?limit=1"));
        page.header("next-page-token").unwrap().to_owned()
    };
    let (foreign, own) = (token("/versions/other"), token(""));
    assert_problem(&query(&ann, &format!("?pageToken={foreign}")), 400, "bad-request");
    assert_eq!(ann.get(&format!("/versions/default@1{POLES}?pageToken={own}")).status, 400);
    for place in 0..foreign.len() {
        let altered = format!("{}_{}", &foreign[..place], &foreign[place + 1..]);
        for token in [&foreign[..place], &altered] {
            assert_eq!(query(&ann, &format!("?pageToken={token}")).status, 400);
        }
    }
}

#[test]
fn a_window_is_answered_as_of_its_end() {
    let (site, ann) = poles(Site::new(), 4);
    let gone = query(&ann, "?tag=3").json()[0]["id"].clone();
    assert_eq!([set(&site.db, "default", 1, "wood"), delete(&site.db, 3)], [2, 3]);
    set(&site.db, "default", 1, "town");
    let uses = |window: &str| each(&query(&ann, window), "land_use");
    assert_eq!(uses("?minChangeVersion=2&maxChangeVersion=3"), json!(["wood"]));
    assert_eq!(uses("?minChangeVersion=2&maxChangeVersion=999"), json!(["town"]));
    assert_eq!(tags(&ann, "?minChangeVersion=0&maxChangeVersion=2"), json!([1, 2, 3, 4]));
    for empty in
        ["maxChangeVersion=0", "minChangeVersion=5", "minChangeVersion=4&maxChangeVersion=2"]
    {
        assert_eq!(tags(&ann, &format!("?{empty}")), json!([]));
    }
    let deleted = json!([{ "id": gone, "changeVersion": 3, "keyValues": { "tag": 3 } }]);
    let all = query(&ann, "/Deletes?totalCount=true");
    assert_eq!((all.json(), all.header("total-count")), (deleted.clone(), Some("1")));
    assert_eq!(query(&ann, "/deletes?offset=1").json(), json!([]));

    edit(&site.db, "default", |draft| drop(draft.insert("poles", &[("tag", 3.into())])));
    assert_eq!(query(&ann, "/deletes").json(), json!([]));
    assert_eq!(query(&ann, "/deletes?minChangeVersion=3&maxChangeVersion=3").json(), deleted);
    let available = ann.get("/ChangeQueries/v1/availableChangeVersions").json();
    assert_eq!(available, json!({ "oldestChangeVersion": 0, "newestChangeVersion": 5 }));
}

#[test]
fn a_versions_rows_arrive_at_its_post() {
    let (site, ann) = poles(Site::new(), 2);
    site.db.create_version("plan/a", "default", "").unwrap();
    let body = json!({ "tag": 9 });
    assert_eq!(ann.json("POST", &format!("/versions/plan/a{POLES}"), &body).status, 201);
    assert_eq!(tags(&ann, "?minChangeVersion=2"), json!([]));
    site.db.post("plan/a", &geostrata_core::Scope::All, Default::default()).unwrap();
    assert_eq!(tags(&ann, "?minChangeVersion=3"), json!([9]));
    assert_eq!(tags(&ann, "?maxChangeVersion=2"), json!([1, 2]));
}

#[test]
fn a_window_that_starts_in_pruned_history_says_to_start_again() {
    let (site, ann) = poles(Site::new(), 3);
    delete(&site.db, 1);
    set(&site.db, "default", 2, "wood");
    pulling::prune(&site.db);
    delete(&site.db, 2);
    let available = ann.get("/changeQueries/v1/availableChangeVersions").json();
    assert_eq!(available["oldestChangeVersion"], 4);
    for route in ["", "/deletes", "/keyChanges"] {
        for min in [2, 3] {
            let answer = query(&ann, &format!("{route}?minChangeVersion={min}"));
            assert_problem(&answer, 410, "change-queries:history-pruned");
            assert!(answer.text().contains("start again"));
        }
    }
    for everything in ["?minChangeVersion=0", "?minChangeVersion=1"] {
        assert_eq!(tags(&ann, everything), json!([3]));
    }
    for window in ["", "?minChangeVersion=1", "?minChangeVersion=4"] {
        assert_eq!(each(&query(&ann, &format!("/deletes{window}")), "changeVersion"), json!([4]));
    }
}

#[test]
fn an_account_limited_to_some_rows_gets_only_their_changes() {
    let (site, _) = poles(Site::new(), 4);
    let mut grant = Grant::new("poles");
    grant.rows.push(RowLimit::new("land_use", vec!["farm".to_owned()]));
    let farmer = site.user("fay", Role::Reader, Some(vec![grant]));
    delete(&site.db, 1);
    set(&site.db, "default", 2, "town");
    set(&site.db, "default", 3, "farm");
    assert_eq!(tags(&farmer, "?minChangeVersion=2"), json!([3]));
    let deletes = query(&farmer, "/deletes?minChangeVersion=2");
    assert_eq!(each(&deletes, "keyValues"), json!([{ "tag": 2 }]));
}

#[test]
fn use_snapshot_reads_the_marker_if_there_is_one() {
    let (site, ann) = poles(Site::new(), 2);
    let frozen = |path: &str| ann.send("GET", path, &[("Use-Snapshot", "true")], b"");
    assert_eq!(each(&frozen(POLES), "tag"), json!([1, 2]));
    site.db.create_marker("edfi-snapshot", "default").unwrap();
    delete(&site.db, 1);
    assert_eq!(each(&frozen(&format!("{POLES}?maxChangeVersion=2")), "tag"), json!([1, 2]));
    assert_eq!(
        frozen("/changeQueries/v1/availableChangeVersions").json()["newestChangeVersion"],
        1
    );
}

#[test]
fn change_queries_can_be_switched_off() {
    let (_site, ann) = poles(Site::with(Config { change_queries: false, ..Config::default() }), 1);
    let available = ann.get("/changeQueries/v1/availableChangeVersions");
    for answer in [available, query(&ann, "/deletes"), query(&ann, "/keyChanges")] {
        assert_problem(&answer, 404, "system:configuration:feature-disabled");
    }
    assert_eq!(query(&ann, "?minChangeVersion=1").status, 400);
    assert_eq!(tags(&ann, ""), json!([1]));
    assert!(ann.get("/").json()["urls"].get("changeQueries").is_none());
    assert!(
        !ann.get("/metadata/data/v3/resources/swagger.json").text().contains("ChangeVersion\"}")
    );
}

#[test]
fn only_an_admin_sets_the_snapshot_and_it_keeps_to_its_version() {
    let (site, ann) = poles(Site::new(), 2);
    site.db.create_version("plan", "default", "").unwrap();
    edit(&site.db, "plan", |draft| drop(draft.insert("poles", &[("tag", 3.into())]).unwrap()));
    let marker = json!({ "name": "EdFi-Snapshot", "at": "plan" });
    assert_eq!(ann.json("POST", "/api/markers", &marker).status, 403);
    let admin = site.user("root", Role::Admin, None);
    assert_eq!(admin.json("POST", "/api/markers", &marker).status, 201);
    let frozen = || each(&ann.send("GET", POLES, &[("Use-Snapshot", "true")], b""), "tag");
    assert_eq!(frozen(), json!([1, 2]));
    assert_eq!(admin.send("DELETE", "/api/versions/plan?force=true", &[], b"").status, 200);
    assert_eq!(frozen(), json!([1, 2]));
}

#[test]
fn a_position_ends_when_the_account_sees_other_rows() {
    use geostrata_access::{AccountEdit, Accounts};
    const AVAILABLE: &str = "/changeQueries/v1/availableChangeVersions";
    let (site, _) = poles(Site::new(), 2);
    let grants = |land_use: &str, read_only| {
        let mut grant = Grant::new("poles");
        grant.rows.push(RowLimit::new("land_use", vec![land_use.to_owned()]));
        grant.read_only = read_only;
        Some(vec![grant])
    };
    let fay = site.user("fay", Role::Reader, grants("farm", false));
    let position = fay.get(AVAILABLE).header("strata-position").unwrap().to_owned();
    let event = fay.get("/feed?start=now").json();
    let feed = format!("/feed?after={}", event["position"].as_str().unwrap());
    for (grants, statuses) in [
        (grants("farm", true), [200, 200]),
        (grants("town", false), [412, 409]),
        (None, [412, 409]),
    ] {
        Accounts(&site.db).alter("fay", AccountEdit { role: None, grants: Some(grants) }).unwrap();
        let answer = fay.send("GET", AVAILABLE, &[("Strata-Position", &position)], b"");
        assert_eq!([answer.status, fay.get(&feed).status], statuses);
    }
}
