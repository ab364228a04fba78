//! Rows, history and differences.

use geostrata_access::Role;
use serde_json::{Value as Json, json};

use super::{delete, each, insert, network, northerner, update};

#[test]
fn filters_combine() {
    let (_site, admin) = network();
    for (query, keys) in [
        ("eq.district=north", json!(["P1", "P2"])),
        ("bbox=1,-1,600000,1", json!(["P2", "P3"])),
        ("map_bbox=0.9,-1,1.1,1", json!(["P2"])),
        ("map_bbox=-180,-90,180,90", json!(["P1", "P2", "P3"])),
        ("map_bbox=50,50,60,60", json!([])),
        ("where=tag%3C%3E'P1'&eq.district=north", json!(["P2"])),
        ("offset=2", json!(["P3"])),
    ] {
        assert_eq!(
            each(&admin.read(&format!("/api/tables/poles/rows?{query}"))["rows"], "key"),
            keys,
            "{query}"
        );
    }
}

#[test]
fn a_row_has_its_key_and_map_shape_whichever_columns_are_chosen() {
    let (_site, admin) = network();
    let row = &admin.read("/api/tables/poles/rows?columns=height&map=true&offset=1")["rows"][0];
    assert_eq!([&row["key"], &row["values"]], [&json!("P2"), &json!({ "height": 9.0 })]);
    assert!((row["map"]["coordinates"][0].as_f64().unwrap() - 1.0).abs() < 1e-9);
    assert_eq!(admin.pole("default&geometry=wkt", "P3")["place"], "POINT (500000 0)");
    assert_eq!(admin.pole("default", "P3")["place"]["coordinates"][0].as_f64(), Some(500000.0));
}

#[test]
fn a_cursor_keeps_to_its_state() {
    let (_site, admin) = network();
    let first = admin.read("/api/tables/poles/rows?limit=2");
    admin.edit("default", &[delete("P3"), insert("poles", json!({ "tag": "P4" }))]);
    let second = admin.read(&format!(
        "/api/tables/poles/rows?limit=2&cursor={}",
        first["next"].as_str().unwrap()
    ));
    assert_eq!(
        [&each(&second["rows"], "key"), &second["total"], &second["next"]],
        [&json!(["P3"]), &json!(3), &Json::Null]
    );
}

#[test]
fn the_log_pages_and_a_row_tells_who_changed_it() {
    let (site, admin) = network();
    admin.write("/api/markers", json!({ "name": "surveyed" }));
    site.user("ann", Role::Editor, None)
        .edit("default", &[update("P1", json!({ "place": "POINT (3 4)" }))]);
    admin.edit("default", &[delete("P3")]);
    let log = admin.read("/api/log?offset=1");
    assert_eq!(
        [&log["total"], &each(&log["states"], "markers")],
        [&json!(3), &json!([[], ["surveyed"]])]
    );
    assert_eq!(admin.read("/api/log?table=units")["total"], 1);
    let last = &admin.read("/api/tables/poles/history?key=P1&map=true")["states"][0];
    assert_eq!([&last["author"], &last["columns"]], [&json!("ann"), &json!(["place"])]);
    assert!(last["shape_change"] == "moved 5 m" && last["old_map"] != last["new_map"]);
}

#[test]
fn a_review_shows_only_the_versions_own_changes() {
    let (_site, admin) = network();
    admin.branch("work");
    admin.edit("default", &[update("P2", json!({ "height": 2 }))]);
    let new = |tag| insert("poles", json!({ "tag": tag }));
    admin.edit("work", &[new("P0"), update("P1", json!({ "height": 1 })), delete("P3"), new("P4")]);
    assert_eq!(admin.read("/api/diff?from=default&to=work")["updated"], 2);
    let own = admin.read("/api/diff?from=default&to=work&common_ancestor=true");
    assert_eq!(
        [&own["from_ref"], &own["to_ref"], &own["updated"]],
        [&json!("default@1"), &json!("work@3"), &json!(1)]
    );
    for (query, total, keys) in [
        ("offset=1&limit=2", 4, json!(["P1", "P3"])),
        ("operation=INSERT&offset=1", 2, json!(["P4"])),
        ("key=P3", 1, json!(["P3"])),
        ("key=P2", 0, json!([])),
    ] {
        let page = admin.read(&format!("/api/diff/poles/rows?from=default@1&to=work@3&{query}"));
        assert_eq!(
            [&page["total"], &each(&page["rows"], "key")],
            [&json!(total), &keys],
            "{query}"
        );
    }
    let file = admin.get("/api/diff/export?from=default@1&to=work&format=csv");
    assert_eq!(
        file.header("content-disposition"),
        Some("attachment; filename=\"differences-1-3.csv\"")
    );
    assert!(file.text().contains("P3,south,9"), "{}", file.text());
}

#[test]
fn a_limited_account_finds_only_its_rows_by_any_route() {
    let (site, admin) = network();
    let north = northerner(&site);
    admin.edit(
        "default",
        &[update("P1", json!({ "height": 1 })), update("P3", json!({ "height": 3 }))],
    );
    for path in [
        "tables",
        "tables/poles/rows",
        "tables/poles/export?format=csv",
        "diff?from=@0",
        "diff/poles/rows?from=@1",
        "diff/export?from=@1&format=geojson",
        "log",
        "tables/poles/history?key=P3",
    ] {
        let (all, part) =
            (admin.get(&format!("/api/{path}")).text(), north.get(&format!("/api/{path}")));
        let secrets = |text: &str| text.contains("south") || text.contains("units");
        assert!(
            secrets(&all) && part.status == 200 && !secrets(&part.text()),
            "{path}: {}",
            part.text()
        );
    }
    assert_eq!(north.read("/api/diff/poles/rows?from=@1&key=P3")["total"], 0);
    assert_eq!(north.get("/api/tables/poles/row?key=P3").status, 404);
    assert_eq!(north.json("POST", "/api/revert", &json!({ "state": 2 })).status, 403);
    assert_eq!(north.json("POST", "/api/restore", &json!({ "at": "@1" })).status, 403);
    assert_eq!(north.get("/api/batches").status, 403);
}

#[test]
fn a_private_state_cannot_be_reached_by_its_id() {
    let (site, admin) = network();
    admin.write("/api/versions", json!({ "name": "plan", "visibility": "private" }));
    admin.edit("plan", &[update("P1", json!({ "height": 1 }))]);
    let other = site.user("ed", Role::Editor, None);
    for path in [
        "tables/poles/rows?cursor=2.AA",
        "log?at=@2",
        "diff?from=default&to=@2",
        "versions/plan/conflicts",
    ] {
        let statuses = [&admin, &other].map(|client| client.get(&format!("/api/{path}")).status);
        assert_eq!(statuses, [200, 404], "{path}");
    }
    assert_eq!(
        other.json("POST", "/api/revert", &json!({ "state": 2, "version": "default" })).status,
        404
    );
    assert_eq!(
        other.json("POST", "/api/restore", &json!({ "at": "@2", "version": "default" })).status,
        404
    );
}

#[test]
fn a_syntax_error_is_placed_in_the_condition_as_it_was_sent() {
    let (_site, admin) = network();
    let problem =
        admin.get("/api/tables/poles/rows?eq.district=north&where=height+%3D+%3D+1").json();
    assert!(problem["detail"].as_str().unwrap().ends_with("at line 1, column 10"), "{problem}");
}
