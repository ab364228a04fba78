//! The JSON API.

#![expect(clippy::unwrap_used, reason = "a helper that fails, fails its test")]

mod attachments;
mod deciding;
mod granted;
mod history;
mod merging;
mod packages;
mod reading;
mod repeats;
mod rules;

use geostrata_access::{Grant, Role, RowLimit};
use geostrata_core::{Alteration, NewTable, Rule};
use geostrata_model::{Crs, Field, OnDelete, Type};
use serde_json::{Value as Json, json};

use crate::site::{Answer, Client, Site};

/// Poles P1 to P3 in two districts, and transformer T1 on P1, as state 1; and an admin.
pub fn network() -> (Site, Client) {
    network_on(Site::new())
}

pub fn network_on(site: Site) -> (Site, Client) {
    let mut place = Field::new("place", Type::Geometry);
    place.geometry.as_mut().unwrap().crs = Some(Crs::parse("EPSG:3857").unwrap());
    let text = |name| Field::new(name, Type::Text);
    let poles = vec![text("tag"), text("district"), Field::new("height", Type::Float64), place];
    let mut draft = site.db.edit("default").unwrap();
    draft.create_table(NewTable::natural("poles", poles, &["tag"])).unwrap();
    draft
        .create_table(NewTable::natural("units", vec![text("tag"), text("pole")], &["tag"]))
        .unwrap();
    let reference = Rule::References(vec!["pole".into()], "poles".into(), OnDelete::default());
    draft.alter_table("units", Alteration::Constrain(reference)).unwrap();
    for (tag, district, x) in
        [("P1", "north", 0.0), ("P2", "north", 111319.49079327357), ("P3", "south", 500000.0)]
    {
        let place = format!("POINT ({x} 0)").into();
        let row = [
            ("tag", tag.into()),
            ("district", district.into()),
            ("height", 9.0.into()),
            ("place", place),
        ];
        draft.insert("poles", &row).unwrap();
    }
    draft.insert("units", &[("tag", "T1".into()), ("pole", "P1".into())]).unwrap();
    draft.commit("Survey").unwrap();
    let admin = site.user("root", Role::Admin, None);
    (site, admin)
}

/// An editor who has only the poles of the north.
pub fn northerner(site: &Site) -> Client {
    let mut grant = Grant::new("poles");
    grant.rows.push(RowLimit::new("district", vec!["north".into()]));
    site.user("north", Role::Editor, Some(vec![grant]))
}

#[track_caller]
pub fn good(answer: Answer) -> Json {
    assert!(matches!(answer.status, 200 | 201), "{}: {}", answer.status, answer.text());
    answer.json()
}

pub fn update(key: &str, values: Json) -> Json {
    json!({ "operation": "update", "table": "poles", "key": key, "values": values })
}

pub fn delete(key: &str) -> Json {
    json!({ "operation": "delete", "table": "poles", "key": key })
}

pub fn insert(table: &str, values: Json) -> Json {
    json!({ "operation": "insert", "table": table, "values": values })
}

impl Client {
    #[track_caller]
    pub fn read(&self, path: &str) -> Json {
        good(self.get(path))
    }

    #[track_caller]
    pub fn write(&self, path: &str, body: Json) -> Json {
        good(self.json("POST", path, &body))
    }

    #[track_caller]
    pub fn edit(&self, version: &str, edits: &[Json]) -> Json {
        self.write("/api/edits", json!({ "version": version, "edits": edits }))
    }

    #[track_caller]
    pub fn branch(&self, name: &str) {
        self.write("/api/versions", json!({ "name": name }));
    }

    #[track_caller]
    pub fn pole(&self, at: &str, key: &str) -> Json {
        self.read(&format!("/api/tables/poles/row?at={at}&key={key}"))["values"].clone()
    }
}

/// One member of each object in a list.
pub fn each(list: &Json, member: &str) -> Json {
    list.as_array().unwrap().iter().map(|object| object[member].clone()).collect()
}

#[test]
fn every_described_route_is_served_and_refuses_strangers() {
    let (site, admin) = network();
    let document = site.visitor().read("/api/openapi.json");
    for (path, operations) in document["paths"].as_object().unwrap() {
        let path = path.replace("{table}", "poles").replace("{name}", "none").replace("{id}", "1");
        for (method, operation) in operations.as_object().unwrap() {
            if operation["security"].is_null() {
                let method = method.to_uppercase();
                assert_eq!(
                    site.visitor().send(&method, &path, &[], &[]).status,
                    401,
                    "{method} {path}"
                );
            }
        }
    }
    assert_eq!(admin.get("/api/nothing").status, 404);
}

/// The web page's types are generated from that file.
#[test]
fn the_document_in_the_repository_is_the_one_that_is_served() {
    let mut served = Site::new().visitor().read("/api/openapi.json");
    served["servers"] = json!([]);
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("openapi.json");
    if std::env::var_os("STRATA_UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let stored: Json = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(
        stored == served,
        "run this test with STRATA_UPDATE_OPENAPI=1, and then update the page's types"
    );
}

#[test]
fn edits_of_several_tables_land_together_or_not_at_all() {
    let (site, admin) = network();
    let unit = |pole| insert("units", json!({ "tag": "T2", "pole": pole }));
    let pole = insert(
        "poles",
        json!({ "tag": "P4", "place": { "type": "Point", "coordinates": [1, 2] } }),
    );
    let orphan = admin.json("POST", "/api/edits", &json!({ "edits": [pole, unit("P5")] }));
    assert_eq!((orphan.status, site.db.newest_state().unwrap().0), (409, 1));
    let done = admin.edit("default", &[unit("P4"), pole]);
    assert_eq!(
        [&done["state"], &done["inserted"], &done["keys"]],
        [&json!(2), &json!(2), &json!(["T2", "P4"])]
    );
    assert_eq!(admin.read("/api/log")["states"][0]["author"], "root");
}

#[test]
fn an_edit_with_an_old_stamp_is_refused() {
    let (_site, admin) = network();
    let mut edit = update("P1", json!({ "height": 10 }));
    edit["stamp"] = admin.read("/api/tables/poles/row?key=P1")["stamp"].clone();
    admin.edit("default", std::slice::from_ref(&edit));
    edit["values"]["height"] = json!(11);
    assert_eq!(admin.json("POST", "/api/edits", &json!({ "edits": [edit] })).status, 412);
    assert_eq!(admin.pole("default", "P1")["height"], 10.0);
}

#[test]
fn values_survive_being_written_read_and_written_back() {
    let (site, admin) = network();
    let types = [
        ("id", Type::Int64),
        ("part", Type::Text),
        ("price", Type::Decimal(30, 3)),
        ("ratio", Type::Float32),
        ("odd", Type::Float64),
        ("doc", Type::Json),
        ("blob", Type::Binary),
        ("seen", Type::Instant),
        ("shape", Type::Geometry),
    ];
    let fields = types.map(|(name, ty)| Field::new(name, ty)).to_vec();
    let mut draft = site.db.edit("default").unwrap();
    draft.create_table(NewTable::natural("all", fields, &["id", "part"])).unwrap();
    draft.commit("").unwrap();
    let body = br#"{"edits":[{"operation":"insert","table":"all","values":{"id":9007199254740993,"part":"a,b",
        "price":123456789012345678901234.125,"ratio":0.1,"odd":"NaN","doc":{"a":1},"blob":"\\x00ff",
        "seen":"2024-05-31T12:00:00Z","shape":"POINT M (1 2 3)"}}]}"#;
    let done =
        good(admin.send("POST", "/api/edits", &[("Content-Type", "application/json")], body));
    let row = admin.read("/api/tables/all/rows")["rows"][0].clone();
    assert_eq!([&row["key"], &done["keys"][0]], ["9007199254740993,\"a,b\""; 2]);
    let expected = json!({
        "id": "9007199254740993", "part": "a,b", "price": "123456789012345678901234.125", "ratio": 0.1,
        "odd": "NaN", "doc": "{\"a\":1}", "blob": "\\x00ff", "seen": "2024-05-31T12:00:00Z",
        "shape": "POINT M (1 2 3)",
    });
    assert_eq!(row["values"], expected);
    let again =
        json!({ "operation": "update", "table": "all", "key": row["key"], "values": expected });
    assert_eq!(admin.edit("default", &[again]).get("state"), None);
}

#[test]
fn a_wrong_request_says_what_is_wrong() {
    let (_site, admin) = network();
    for (query, word) in [
        ("wher=height>1", "wher"),
        ("limit=10001", "10000"),
        ("limit=-1", "limit"),
        ("map=yes", "map"),
        ("limit=1&limit=2", "twice"),
        ("bbox=1,2,3", "extent"),
        ("cursor=x", "cursor"),
        ("eq.height=tall", "tall"),
    ] {
        let answer = admin.get(&format!("/api/tables/poles/rows?{}", query.replace('>', "%3E")));
        assert!(answer.status == 400 && answer.text().contains(word), "{query}: {}", answer.text());
    }
    let edits = json!({ "edits": [delete("P3"), update("P1", json!({ "height": "tall" }))] });
    let problem = admin.json("POST", "/api/edits", &edits).json();
    assert_eq!(
        [&problem["status"], &problem["edit"], &problem["column"]],
        [&json!(400), &json!(1), &json!("height")]
    );
    assert_eq!(
        admin.json("POST", "/api/versions", &json!({ "name": "a", "visible": "no" })).status,
        400
    );
    assert_eq!(
        admin.send("POST", "/api/reconcile", &[("Content-Type", "text/plain")], b"{}").status,
        415
    );
    assert_eq!(
        admin.json("POST", "/versions/default@1/api/edits", &json!({ "edits": [] })).status,
        400
    );
}

#[test]
fn health_shows_what_holds_old_rows_and_who_lags() {
    let (site, admin) = network();
    admin.branch("stale");
    let first = geostrata_model::StateId(1);
    site.db.pin("copy", "replica east", first, geostrata_core::Keeps::State).unwrap();
    admin.edit("default", &[update("P1", json!({ "height": 1 })), delete("P3")]);
    admin.edit("default", &[insert("poles", json!({ "tag": "P9" }))]);
    let health = admin.read("/api/health");
    assert_eq!(each(&health["held"], "name"), json!(["stale", "copy"]));
    assert_eq!(each(&health["held"], "rows"), json!([2, 2]));
    let follower = &health["followers"][0];
    assert_eq!(
        [&follower["kind"], &follower["states_behind"], &follower["rows_behind"]],
        [&json!("replica"), &json!(2), &json!(3)]
    );
    let storage = &health["storage"];
    assert_eq!(each(&storage["timeline"], "rows"), json!([4, 6, 7]));
    assert_eq!(storage["timeline"][2]["bytes"], storage["bytes"]);
    assert_eq!(each(&storage["tables"], "table"), json!(["poles", "units"]));
    assert_eq!(site.user("ed", Role::Editor, None).get("/api/health").status, 403);
}
