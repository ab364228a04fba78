//! The feed of changes.

#![expect(clippy::unwrap_used, reason = "a helper that fails, fails its test")]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use arrow::ipc::reader::StreamReader;
use geostrata_access::{Accounts, Role};
use geostrata_core::{Alteration, Database};
use geostrata_model::{Field, Type};
use geostrata_server::Config;
use serde_json::{Value as Json, json};

use crate::api::{delete, each, good, insert, network, network_on, northerner, update};
use crate::site::{Client, Site};

#[track_caller]
fn events(client: &Client, query: &str) -> Vec<Json> {
    let answer = client.get(&format!("/feed?{query}"));
    assert_eq!(answer.status, 200, "{}", answer.text());
    answer.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn position(event: &Json) -> &str {
    event["position"].as_str().unwrap()
}

fn head(client: &Client, version: &str) -> String {
    position(&events(client, &format!("at={version}&start=now"))[0]).to_owned()
}

/// Each changed row as `STATE OPERATION KEY`.
fn changes(events: &[Json]) -> Vec<String> {
    let rows = events.iter().filter(|event| event["type"] == "change");
    rows.map(|it| format!("{} {} {}", it["state"], it["operation"], it["key"]).replace('"', ""))
        .collect()
}

/// Edits on both sides, a reconcile and a post.
fn busy() -> (Site, Client) {
    let (site, admin) = network();
    admin.edit("default", &[update("P1", json!({ "height": 1 }))]);
    admin.branch("work");
    admin.edit("work", &[delete("P3"), insert("units", json!({ "tag": "T2", "pole": "P2" }))]);
    admin.edit("default", &[update("P2", json!({ "height": 2 }))]);
    admin.write("/api/versions/work/reconcile", json!({}));
    admin.edit("work", &[update("P1", json!({ "tag": "P0" }))]);
    admin.write("/api/versions/work/post", json!({}));
    (site, admin)
}

#[test]
fn replaying_a_feed_gives_each_state_of_the_version() {
    let (_site, admin) = busy();
    for version in ["default", "work"] {
        let (mut copy, mut commits) = (BTreeMap::new(), Vec::new());
        for event in events(&admin, &format!("at={version}")) {
            if event["type"] == "change" {
                let place = (event["table"].to_string(), event["key"].to_string());
                assert_eq!(copy.remove(&place).unwrap_or(Json::Null), event["old"]);
                copy.extend(event["new"].is_object().then(|| (place, event["new"].clone())));
            } else if event["type"] == "commit" {
                let rows = |table| {
                    let page = admin
                        .read(&format!("/api/tables/{table}/rows?at={version}@{}", event["state"]));
                    each(&page["rows"], "values").as_array().unwrap().clone()
                };
                assert_eq!(
                    Vec::from_iter(copy.values().cloned()),
                    [rows("poles"), rows("units")].concat()
                );
                commits.push(event["state"].as_u64().unwrap());
            }
        }
        assert_eq!(commits, if version == "work" { vec![1, 2, 3, 5, 6] } else { vec![1, 2, 4, 7] });
    }
}

#[test]
fn a_feed_resumes_after_every_event() {
    let (_site, admin) = busy();
    for query in ["at=work", "at=work&start=snapshot", "table=units&keys_only=true"] {
        let all = events(&admin, query);
        for (index, event) in all[..all.len() - 1].iter().enumerate() {
            assert_eq!(
                events(&admin, &format!("{query}&after={}", position(event))),
                all[index + 1..]
            );
        }
    }
}

#[test]
fn a_large_state_is_read_in_parts_while_others_write() {
    let (_site, admin) = network();
    let mut after = head(&admin, "default");
    let rows: Vec<Json> =
        (0..2500).map(|n| insert("poles", json!({ "tag": format!("Q{n:04}") }))).collect();
    admin.edit("default", &rows);
    let mut seen = Vec::new();
    for part in 0..3 {
        admin.edit("default", &[delete(&format!("Q240{part}"))]);
        let mut part = events(&admin, &format!("limit=1100&keys_only=true&after={after}"));
        let end = part.pop().unwrap();
        seen.extend(changes(&part));
        assert_eq!((&end["more"], part[0].get("new")), (&json!(seen.len() < 2503), None));
        after = position(&end).to_owned();
    }
    let inserts = (0..2500).map(|n| format!("2 INSERT Q{n:04}"));
    assert_eq!(
        seen,
        Vec::from_iter(inserts.chain((0..3).map(|n| format!("{} DELETE Q240{n}", n + 3))))
    );
}

#[test]
fn a_position_is_refused_after_a_prune_or_a_restore_or_in_another_version() {
    let (site, admin) = busy();
    let early = position(&events(&admin, "at=default@1").pop().unwrap()).to_owned();
    let status = |client: &Client, query: String| client.get(&format!("/feed?{query}")).status;
    assert_eq!(status(&admin, format!("after={}", head(&admin, "work"))), 409);
    assert_eq!(status(&admin, "after=1-nonsense".into()), 400);
    let (_same_ids, other) = busy();
    assert_eq!(status(&other, format!("after={early}")), 409);
    let present = head(&admin, "default");
    site.db.compress(Some(site.db.now())).unwrap();
    for query in [format!("after={early}"), "after=1".into(), String::new()] {
        assert_eq!(status(&admin, query), 410);
    }
    assert_eq!(
        changes(&events(&admin, "start=snapshot&table=poles")),
        ["7 INSERT P0", "7 INSERT P2"]
    );
    admin.edit("default", &[update("P2", json!({ "height": 3 }))]);
    assert_eq!(changes(&events(&admin, &format!("after={present}"))), ["9 UPDATE P2"]);
}

#[test]
fn a_table_is_followed_through_a_rename_and_a_drop() {
    let (site, admin) = network();
    let mut draft = site.db.edit("default").unwrap();
    draft.alter_table("units", Alteration::Rename("devices".into())).unwrap();
    draft.commit("").unwrap();
    let mut draft = site.db.edit("default").unwrap();
    draft.drop_table("devices").unwrap();
    draft.commit("").unwrap();
    let all = events(&admin, "after=1&table=units");
    assert_eq!(
        each(&json!(all), "type"),
        json!(["schema", "commit", "schema", "change", "commit", "end"])
    );
    assert_eq!(
        [&all[0]["schema_changes"][0]["from"], &all[2]["definition"]],
        [&json!("units"), &Json::Null]
    );
    assert_eq!(changes(&all), ["3 DELETE T1"]);
}

#[test]
fn a_limited_account_sees_rows_enter_and_leave_and_nothing_else() {
    let (site, admin) = network();
    let north = northerner(&site);
    admin.edit("default", &[update("P3", json!({ "height": 3 }))]);
    admin.edit("default", &[update("P2", json!({ "district": "south" }))]);
    admin.edit("default", &[update("P3", json!({ "district": "north" }))]);
    let all = events(&north, "");
    assert_eq!(changes(&all), ["1 INSERT P1", "1 INSERT P2", "3 DELETE P2", "4 INSERT P3"]);
    let text = json!(all).to_string();
    assert!(!text.contains("south") && !text.contains("units") && !text.contains("\"state\":2"));
    assert_eq!(north.get("/feed?table=units").status, 404);
}

#[test]
fn the_feed_can_be_switched_off() {
    let (_site, admin) =
        network_on(Site::with(Config { change_queries: false, ..Config::default() }));
    assert_eq!(
        ["/feed", "/feed/live", "/api/log"].map(|path| admin.get(path).status),
        [404, 404, 200]
    );
}

#[test]
fn an_arrow_stream_ends_where_the_columns_change() {
    let (site, admin) = network();
    admin.edit("default", &[update("P1", json!({ "height": 1 }))]);
    let mut draft = site.db.edit("default").unwrap();
    draft.alter_table("poles", Alteration::AddColumn(Field::new("owner", Type::Text))).unwrap();
    draft.commit("").unwrap();
    admin.edit("default", &[update("P1", json!({ "owner": "city" }))]);
    let read = |after: &str| {
        let body = admin.get(&format!("/feed?format=arrow&table=poles&after={after}")).body;
        let reader = StreamReader::try_new(&body[..], None).unwrap();
        arrow::compute::concat_batches(
            &reader.schema(),
            &Vec::from_iter(reader.map(Result::unwrap)),
        )
        .unwrap()
    };
    let last = |batch: &RecordBatch, name| {
        batch[name].as_string::<i32>().value(batch.num_rows() - 1).to_owned()
    };
    let first = read("1");
    let height = |side| first[side].as_struct().column(2).as_primitive::<Float64Type>().value(0);
    assert_eq!(
        (height("old"), height("new"), last(&first, "details").as_str()),
        (9.0, 1.0, r#"{"more":true}"#)
    );
    let second = read(&last(&first, "position"));
    let owners = second["new"].as_struct().column_by_name("owner").unwrap();
    assert_eq!(
        (owners.len() - owners.null_count(), last(&second, "details").as_str()),
        (1, r#"{"more":false}"#)
    );
}

/// The events of a live feed, each checked against its id.
fn live(client: &Client, last: &str) -> impl Iterator<Item = Json> + use<> {
    let config =
        ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(60)));
    let request =
        ureq::Agent::from(config.build()).get(format!("{}/feed/live?start=now", client.base));
    let request =
        request.header("Authorization", format!("Bearer {}", client.token.as_ref().unwrap()));
    let body = request.header("Last-Event-ID", last).call().unwrap().into_body().into_reader();
    let mut id = Json::Null;
    BufReader::new(body).lines().map(Result::unwrap).filter_map(move |line| {
        if let Some(given) = line.strip_prefix("id: ") {
            id = given.into();
        }
        let event: Json = serde_json::from_str(line.strip_prefix("data: ")?).unwrap();
        assert_eq!(event["position"], id.take());
        Some(event)
    })
}

#[test]
fn a_live_feed_sees_other_writers_resumes_and_ends_with_the_server() {
    let (site, admin) = network();
    let mut first = live(&admin, "");
    assert_eq!(first.next().unwrap()["type"], "end");
    let mut draft = Database::open(site.db.path()).unwrap().edit("default").unwrap();
    for tag in ["P8", "P9"] {
        draft.insert("poles", &[("tag", tag.into())]).unwrap();
    }
    draft.commit("").unwrap();
    let change = first.next().unwrap();
    let mut second = live(&admin, position(&change));
    assert_eq!(changes(&[change, second.next().unwrap()]), ["2 INSERT P8", "2 INSERT P9"]);
    drop(site.server);
    assert_eq!(second.last().unwrap()["type"], "end");
}

#[test]
fn a_live_feed_ends_when_its_reader_loses_the_right() {
    let (site, admin) = network();
    admin.branch("work");
    let mut revoked = live(&site.user("gone", Role::Reader, None), "");
    let mut reader = site.user("stays", Role::Reader, None);
    reader.base += "/versions/work";
    let mut hidden = live(&reader, "");
    assert_eq!([&revoked.next().unwrap()["type"], &hidden.next().unwrap()["type"]], ["end"; 2]);
    Accounts(&site.db).revoke("gone").unwrap();
    good(admin.json("PATCH", "/api/versions/work", &json!({ "visibility": "private" })));
    for version in ["default", "work"] {
        admin.edit(version, &[delete("P3")]);
    }
    let statuses = |rest: Vec<Json>| each(&each(&json!(rest), "problem"), "status");
    assert_eq!(
        [statuses(revoked.collect()), statuses(hidden.collect())],
        [json!([401]), json!([404])]
    );
}
