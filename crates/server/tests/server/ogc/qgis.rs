//! The answers that differ for QGIS. The interoperability tests run QGIS itself.

use super::*;

const QGIS: [(&str, &str); 1] = [("User-Agent", "Mozilla/5.0 QGIS/34407/Windows 11 Version 2009")];

#[track_caller]
fn as_qgis(client: &Client, path: &str) -> Json {
    let answer = client.send("GET", path, &QGIS, &[]);
    assert!(answer.headers.get_all("vary").iter().any(|vary| vary == "user-agent"));
    ok(answer)
}

/// Sends a patch of these properties, and returns the status.
fn patch(client: &Client, path: &str, headers: &[(&str, &str)], properties: &str) -> u16 {
    let headers = [headers, &[("Content-Type", "application/merge-patch+json")]].concat();
    let body = format!(r#"{{"properties":{properties}}}"#);
    client.send("PATCH", path, &headers, body.as_bytes()).status
}

#[test]
fn an_id_appended_to_the_url_unescaped_names_its_own_feature() {
    let keys = ["A", "A b", "A#2", "A%41", "A/../A", "A?f=json", "AA", "é"];
    let site = Site::new();
    let rows = keys.each_ref().map(std::slice::from_ref);
    add(&site, NewTable::natural("poles", vec![Field::new("tag", Type::Text)], &["tag"]), &rows);
    let client = site.user("ann", Role::Editor, None);
    assert_eq!(ids(&client, POLES), keys.join(" "));

    let page = as_qgis(&client, POLES);
    for (index, key) in keys.iter().enumerate().rev() {
        let feature = &page["features"][index];
        let path = format!("{POLES}/{}", feature["id"].as_str().unwrap());
        assert_eq!(feature["properties"]["tag"], *key);
        assert_eq!(as_qgis(&client, &path)["id"], feature["id"]);
        assert_eq!(client.send("DELETE", &path, &QGIS, &[]).status, 204);
        assert_eq!(ids(&client, POLES), keys[..index].join(" "));
    }
}

#[test]
fn instants_json_and_further_geometry_go_out_and_come_back_as_text() {
    let site = Site::new();
    let fields = vec![
        Field::new("name", Type::Text),
        Field::new("sent", Type::Instant),
        Field::new("notes", Type::Json),
        shape_field(None, 1),
        Field::new("label", Type::Geometry),
    ];
    let row = ["a", "2026-08-25T14:30:00Z", r#"{"a":1,"b":2}"#, "POINT (1 2)", "POINT (3 4)"];
    add(&site, NewTable::natural("shapes", fields, &["name"]), &[&row]);
    let client = site.user("ann", Role::Editor, None);
    let path = format!("{SHAPES}/a");
    let schema = as_qgis(&client, "/ogc/collections/shapes/schema");
    let served = as_qgis(&client, &path);
    for (name, text) in [("sent", row[1]), ("notes", row[2]), ("label", row[4])] {
        let declared = &schema["properties"][name];
        assert_eq!((&declared["type"], &declared["format"]), (&json!("string"), &Json::Null));
        assert_eq!(served["properties"][name], text);
    }

    // The text replaces the JSON value, so a member that was taken out of it is gone.
    assert_eq!(patch(&client, &path, &QGIS, r#"{"notes":"{\"a\":1}","label":"POINT (5 6)"}"#), 204);
    assert_eq!(patch(&client, &path, &QGIS, r#"{"notes":"{\"a\":"}"#), 400);
    let stored = &ok(client.get(&path))["properties"];
    assert_eq!(stored["notes"], json!({ "a": 1 }));
    assert_eq!(stored["label"]["coordinates"][0].as_f64(), Some(5.0));
}

#[test]
fn quotes_and_backslashes_are_served_as_unicode_escapes() {
    let text = r#"6" \"C:\\u0022\"#;
    let site = Site::new();
    add(
        &site,
        NewTable::natural("poles", vec![Field::new("tag", Type::Text)], &["tag"]),
        &[&[text]],
    );
    let client = site.user("ann", Role::Editor, None);
    let body = client.send("GET", POLES, &QGIS, &[]).text();
    assert!(!body.contains(r#"\""#) && !body.contains(r"\\"), "{body}");
    assert_eq!(as_qgis(&client, POLES)["features"][0]["properties"]["tag"], text);
}

#[test]
fn a_decimal_is_taken_as_the_float_that_qgis_holds_only_if_it_does_not_fit() {
    let site = Site::new();
    let fields = vec![Field::new("tag", Type::Text), Field::new("slope", Type::Decimal(30, 6))];
    add(&site, NewTable::natural("poles", fields, &["tag"]), &[&["a"]]);
    let client = site.user("ann", Role::Editor, None);
    let path = format!("{POLES}/a");
    assert_eq!(patch(&client, &path, &[], r#"{"slope":0.0006489999999999999}"#), 400);
    for (sent, status, stored) in [
        ("12345678901234567890.123456", 204, "12345678901234567890.123456"),
        ("0.0006489999999999999", 204, "0.000649"),
        ("0.0006495", 400, "0.000649"),
    ] {
        assert_eq!(patch(&client, &path, &QGIS, &format!(r#"{{"slope":{sent}}}"#)), status);
        let body = client.get(&path).text();
        assert!(body.contains(&format!(r#""slope":{stored}}}"#)), "{body}");
    }
}

#[test]
fn the_geometry_type_is_left_open_only_if_the_first_features_show_z() {
    for (declared, shape, format) in [
        (1001, "POINT Z (1 2 3)", "geometry-any"),
        (1, "POINT Z (1 2 3)", "geometry-any"),
        (1001, "", "geometry-point"),
        (1, "POINT (1 2)", "geometry-point"),
    ] {
        let site = Site::new();
        let fields = vec![Field::new("name", Type::Text), shape_field(None, declared)];
        add(&site, NewTable::natural("shapes", fields, &["name"]), &[&["a", shape]]);
        let client = site.user("ann", Role::Editor, None);
        let path = "/ogc/collections/shapes/schema";
        assert_eq!(as_qgis(&client, path)["properties"]["geom"]["format"], format, "{shape}");
        assert_eq!(ok(client.get(path))["properties"]["geom"]["format"], "geometry-point");
    }
}

#[test]
fn no_queryables_are_offered() {
    let (_site, client) = poles();
    assert_eq!(as_qgis(&client, "/ogc/collections/poles/queryables")["properties"], json!({}));
}
