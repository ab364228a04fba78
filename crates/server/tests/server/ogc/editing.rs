use geostrata_access::{Grant, RowLimit};

use super::*;

fn feature(geometry: Json, properties: Json) -> Json {
    json!({ "type": "Feature", "geometry": geometry, "properties": properties })
}

fn point(x: f64, y: f64) -> Json {
    json!({ "type": "Point", "coordinates": [x, y] })
}

fn send(client: &Client, method: &str, path: &str, header: (&str, &str), body: &Json) -> Answer {
    let kind =
        if method == "PATCH" { "application/merge-patch+json" } else { "application/geo+json" };
    client.send(method, path, &[("Content-Type", kind), header], body.to_string().as_bytes())
}

/// A stored row, as CSV shows its cells.
fn stored(site: &Site, table: &str, key: impl Into<Value>) -> String {
    let row = site.db.snapshot("default").unwrap().table(table).unwrap().get(&[key.into()]);
    row.unwrap().unwrap().iter().map(Value::to_string).collect::<Vec<_>>().join("|")
}

#[track_caller]
fn assert_status(answer: &Answer, status: u16) {
    assert_eq!(answer.status, status, "{}", answer.text());
}

#[test]
fn lines_and_rings_that_geojson_forbids_are_refused() {
    let (_site, client) = poles();
    for (kind, coordinates, words) in [
        ("LineString", json!([[5, 52]]), "only one point"),
        ("Polygon", json!([[[5, 52], [6, 52], [5, 52]]]), "at least 4 points"),
        ("MultiPolygon", json!([[[[5, 52], [6, 52], [6, 53], [5, 53]]]]), "and ends at"),
    ] {
        let shape = json!({ "type": kind, "coordinates": coordinates });
        let answer = client.json("POST", POLES, &feature(shape, json!({ "tag": "P9" })));
        assert_status(&answer, 400);
        assert!(answer.text().contains(words), "{}", answer.text());
    }
}

#[test]
fn a_feature_is_created_replaced_patched_and_deleted() {
    let (site, client) = poles();
    let new = feature(point(1e5, 4e5), json!({ "tag": "P 5", "height": 7, "district": "west" }));
    let created = send(&client, "POST", POLES, ("Content-Crs", RD), &new);
    assert_status(&created, 201);
    let address = created.header("location").unwrap();
    assert_eq!(address, format!("{}{POLES}/P%205", client.base));
    assert_eq!(stored(&site, "poles", "P 5"), "P 5|west|7|||POINT (100000 400000)");
    assert_eq!(site.db.snapshot("default").unwrap().state().author, "ann");
    assert_status(&client.json("POST", POLES, &feature(Json::Null, json!({ "tag": "P 5" }))), 409);

    let other = feature(point(2e5, 4e5), json!({ "height": 8 }));
    assert_status(&send(&client, "PUT", address, ("Content-Crs", &format!("<{RD}>")), &other), 204);
    assert_eq!(stored(&site, "poles", "P 5"), "P 5||8|||POINT (200000 400000)");

    let patch = json!({ "properties": { "height": null, "checked": "2025-01-02" } });
    assert_status(&client.json("PATCH", address, &patch), 204);
    assert_eq!(stored(&site, "poles", "P 5"), "P 5|||2025-01-02||POINT (200000 400000)");

    assert_status(&client.send("DELETE", address, &[], &[]), 204);
    assert_status(&client.send("DELETE", address, &[], &[]), 404);
    assert_status(&client.json("PUT", address, &other), 404);
}

#[test]
fn a_patch_merges_into_json_and_may_change_the_key() {
    let (site, client) = poles();
    let patch =
        json!({ "properties": { "tag": "Q1", "notes": { "b": { "c": null, "d": [1] }, "e": 3 } } });
    let answer = client.json("PATCH", &format!("{POLES}/P1"), &patch);
    assert_eq!(answer.header("location"), Some(&*format!("{}{POLES}/Q1", client.base)));
    assert!(stored(&site, "poles", "Q1").contains(r#"|{"a":1.10,"b":{"d":[1]},"e":3}|"#));
    assert_status(&client.get(&format!("{POLES}/P1")), 404);
}

#[test]
fn a_surrogate_key_is_drawn_and_cannot_be_changed() {
    let (site, client) = shapes(Some("EPSG:4326"), &["POINT (1 2)"]);
    let copy = ok(client.get(&format!("{SHAPES}/1")));
    let created = client.json("POST", SHAPES, &copy);
    let key: i64 = created.header("location").unwrap().rsplit('/').next().unwrap().parse().unwrap();
    assert_ne!(key, 1);
    assert_eq!(stored(&site, "shapes", key), format!("{key}|old|POINT (1 2)"));
    let patch = json!({ "properties": { "fid": 77 } });
    assert_status(&client.json("PATCH", &format!("{SHAPES}/1"), &patch), 400);
    assert_status(&client.get(&format!("{SHAPES}/one")), 404);
}

#[test]
fn a_table_without_geometry_is_edited_by_its_composite_key() {
    let site = Site::new();
    let fields = ["site", "day", "note"].map(|name| Field::new(name, Type::Text)).to_vec();
    add(&site, NewTable::natural("lab results", fields, &["site", "day"]), &[]);
    let client = site.user("ann", Role::Editor, None);
    let items = "/ogc/collections/lab%20results/items";
    let mut new = feature(Json::Null, json!({ "site": "a,b", "day": "1" }));
    let address = client.json("POST", items, &new).header("location").unwrap().to_owned();
    assert_eq!(ok(client.get(&address))["id"], "\"a,b\",1");
    (new["id"], new["properties"]) = (json!("c,2"), json!({}));
    assert_status(&client.json("POST", items, &new), 201);
    assert_eq!(ids(&client, &format!("{items}?bbox=0,0,1,1&datetime=2024-01-01")), "\"a,b\",1 c,2");
    assert_status(&client.json("PATCH", &address, &json!({ "geometry": point(1.0, 2.0) })), 400);
}

#[test]
fn a_local_time_stays_as_it_was_typed_and_an_instant_needs_a_zone() {
    let (site, client) = visits();
    for (column, typed, status, row) in [
        ("seen", "2026-08-25T16:30:00.000", 204, "1|2026-08-25T16:30:00|"),
        ("seen", "2026-08-25T23:30:00-04:00", 204, "1|2026-08-25T23:30:00|"),
        ("seen", "2026-08-25T20:30:00Z", 400, "1|2026-08-25T23:30:00|"),
        ("seen", "2026-08-25T20:30:00+99:00", 400, "1|2026-08-25T23:30:00|"),
        ("sent", "2026-08-25T16:30:00", 400, "1|2026-08-25T23:30:00|"),
        ("sent", "2026-08-25T16:30:00+02:00", 204, "1|2026-08-25T23:30:00|2026-08-25T14:30:00Z"),
    ] {
        let patch = json!({ "properties": { column: typed } });
        assert_status(&client.json("PATCH", &format!("{VISITS}/1"), &patch), status);
        assert_eq!(stored(&site, "visits", 1), row, "{typed}");
    }
    let new = feature(Json::Null, json!({ "n": 2, "seen": "2026-01-01T00:15:00+05:30" }));
    assert_status(&client.json("POST", VISITS, &new), 201);
    assert_eq!(stored(&site, "visits", 2), "2|2026-01-01T00:15:00|");
}

const RICH: [&str; 5] = [
    "CIRCULARSTRING (155000 463000, 155010 463010, 155020 463000)",
    "LINESTRING ZM (155000.123 463000.456 1 7, 155010 463010 2 8)",
    "POINT M (155000 463000 7)",
    "POINT Z (155000 463000 7)",
    "POLYGON EMPTY",
];

#[test]
fn putting_back_the_geometry_that_was_served_leaves_the_stored_one() {
    let (site, client) = shapes(Some("EPSG:28992"), &RICH);
    for (key, shape) in (1..).zip(RICH) {
        for crs in [CRS84, LAT_LON, RD] {
            let mut served = ok(client.get(&format!("{SHAPES}/{key}?crs={crs}")));
            served["properties"]["name"] = json!(crs);
            let path = format!("{SHAPES}/{key}");
            assert_status(&send(&client, "PUT", &path, ("Content-Crs", crs), &served), 204);
            assert_eq!(stored(&site, "shapes", key), format!("{key}|{crs}|{shape}"));
        }
    }
}

#[test]
fn putting_back_a_whole_feature_makes_no_state() {
    let (site, client) = poles();
    let before = site.db.newest_state().unwrap();
    for tag in ["P1", "P3"] {
        let (path, kind) = (format!("{POLES}/{tag}"), [("Content-Type", "application/geo+json")]);
        let served = client.get(&path);
        let answer = client.send("PUT", &path, &kind, &served.body);
        assert_eq!((answer.status, answer.header("etag")), (204, served.header("etag")));
    }
    assert_eq!(site.db.newest_state().unwrap(), before);
}

#[test]
fn a_new_shape_that_would_lose_curves_z_or_m_needs_consent() {
    let (site, client) = shapes(Some("EPSG:28992"), &RICH[..4]);
    let patch = json!({ "geometry": point(1.0, 2.0) });
    for (key, shape) in (1..).zip(&RICH[..4]) {
        let patched = |query| {
            send(&client, "PATCH", &format!("{SHAPES}/{key}{query}"), ("Content-Crs", RD), &patch)
        };
        assert_status(&patched(""), 409);
        assert_eq!(stored(&site, "shapes", key), format!("{key}|old|{shape}"));
        assert_status(&patched("?accept-loss=true"), 204);
        assert_eq!(stored(&site, "shapes", key), format!("{key}|old|POINT (1 2)"));
    }
}

#[test]
fn moving_one_reprojected_vertex_leaves_the_others_exactly() {
    let line = "LINESTRING (155000.123 463000.456, 155010.7 463010.1, 155020 463000)";
    let (site, client) = shapes(Some("EPSG:28992"), &[line]);
    let mut served = ok(client.get(&format!("{SHAPES}/1")));
    served["geometry"]["coordinates"][2] = json!([6, 52]);
    assert_status(&client.json("PUT", &format!("{SHAPES}/1"), &served), 204);
    let row = stored(&site, "shapes", 1);
    assert!(row.contains("(155000.123 463000.456, 155010.7 463010.1, 19708"), "{row}");
}

#[test]
fn a_vertex_that_no_datum_shift_covers_needs_consent() {
    let (site, client) = shapes(Some("EPSG:28992"), &["POINT (155000 463000)"]);
    let patch = json!({ "geometry": point(2.35, 48.85) });
    assert_status(&client.json("PATCH", &format!("{SHAPES}/1"), &patch), 409);
    assert_eq!(stored(&site, "shapes", 1), "1|old|POINT (155000 463000)");
    assert_status(&client.json("PATCH", &format!("{SHAPES}/1?accept-loss=true"), &patch), 204);
}

#[test]
fn if_match_stops_an_edit_of_a_feature_that_has_changed() {
    let (_site, client) = poles();
    let (path, patch) = (format!("{POLES}/P1"), |n| json!({ "properties": { "height": n } }));
    let first = client.get(&path).header("etag").unwrap().to_owned();
    assert_status(&client.json("PATCH", &format!("{POLES}/P2"), &patch(1)), 204);
    let changed =
        send(&client, "PATCH", &path, ("If-Match", &format!("\"x\", {first}")), &patch(2));
    assert_status(&changed, 204);
    assert_eq!(changed.header("etag"), client.get(&path).header("etag"));
    assert_status(&send(&client, "PATCH", &path, ("If-Match", &first), &patch(3)), 412);
    assert_status(&client.send("DELETE", &path, &[("If-Match", &first)], &[]), 412);
    assert_status(&client.send("DELETE", &path, &[("If-Match", "*")], &[]), 204);
}

#[test]
fn patches_of_one_value_at_the_same_time_all_count() {
    let (_site, client) = poles();
    let path = format!("{POLES}/P2");
    std::thread::scope(|scope| {
        for name in 0..8 {
            let (client, path) = (&client, &path);
            let patch = json!({ "properties": { "notes": { name.to_string(): true } } });
            scope.spawn(move || assert_status(&client.json("PATCH", path, &patch), 204));
        }
    });
    assert_eq!(ok(client.get(&path))["properties"]["notes"].as_object().unwrap().len(), 8);
}

#[test]
fn a_malformed_edit_changes_nothing() {
    let (site, client) = poles();
    let (path, before) = (format!("{POLES}/P1"), site.db.newest_state().unwrap());
    let deep =
        format!(r#"{{"properties":{{"notes":{}1{}}}}}"#, r#"{"a":"#.repeat(9999), "}".repeat(9999));
    for (method, body) in [
        ("PATCH", "[]"),
        ("PATCH", r#"{"height":3}"#),
        ("PATCH", r#"{"properties":{"colour":"red"}}"#),
        ("PATCH", r#"{"properties":{"height":"tall"}}"#),
        ("PATCH", r#"{"properties":{"height":1,"HEIGHT":2}}"#),
        ("PATCH", r#"{"properties":{"tag":null}}"#),
        ("PATCH", r#"{"id":"P2","properties":{}}"#),
        ("PATCH", r#"{"geometry":{"type":"Point","coordinates":[155000,463000]}}"#),
        ("PATCH", r#"{"geometry":{"type":"Polygon","coordinates":[1,2]}}"#),
        ("PATCH", &deep),
        ("PUT", r#"{"type":"Feature","properties":{}}"#),
        ("PUT", r#"{"type":"FeatureCollection","geometry":null,"properties":{}}"#),
    ] {
        let answer =
            client.send(method, &path, &[("Content-Type", "application/json")], body.as_bytes());
        assert_eq!(answer.status, 400, "{body:.80}: {}", answer.text());
    }
    assert_status(&client.send("POST", POLES, &[("Content-Type", "text/plain")], b"{}"), 415);
    assert_eq!(site.db.newest_state().unwrap(), before);
}

#[test]
fn options_offer_edits_only_to_those_who_may_make_them() {
    let (site, editor) = poles();
    let past = format!("/versions/default@{}", site.db.newest_state().unwrap());
    let (mut read_only, mut west) = (Grant::new("poles"), Grant::new("poles"));
    read_only.read_only = true;
    west.rows.push(RowLimit::new("district", vec!["west".into()]));
    let west = site.user("wes", Role::Editor, Some(vec![west]));
    for (client, prefix, status) in [
        (&editor, "", 204),
        (&west, "", 204),
        (&editor, &*past, 400),
        (&site.user("rea", Role::Reader, None), "", 403),
        (&site.user("lim", Role::Editor, Some(vec![read_only])), "", 403),
    ] {
        for (path, edits) in [("", ", POST"), ("/unknown_id", ", PUT, PATCH, DELETE")] {
            let answer = client.send("OPTIONS", &format!("{prefix}{POLES}{path}"), &[], &[]);
            let allow = format!("GET, HEAD, OPTIONS{}", if status == 204 { edits } else { "" });
            assert_eq!((answer.status, answer.header("allow")), (200, Some(&*allow)));
        }
        let patch = json!({ "properties": { "height": status } });
        assert_status(&client.json("PATCH", &format!("{prefix}{POLES}/P1"), &patch), status);
    }
    assert_eq!(ok(editor.get(&format!("{past}{POLES}/P1")))["properties"]["height"], 9.0);
    let away = json!({ "properties": { "district": "east" } });
    assert_status(&west.json("PATCH", &format!("{POLES}/P1"), &away), 403);
    assert_status(&west.send("DELETE", &format!("{POLES}/P3"), &[], &[]), 404);
}
