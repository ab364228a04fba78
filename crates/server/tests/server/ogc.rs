//! OGC API Features.

#![expect(clippy::unwrap_used, reason = "a failure in a helper is a failed test")]

mod editing;
mod qgis;
mod reading;

use geostrata_access::Role;
use geostrata_core::{Alteration, NewTable, Rule};
use geostrata_model::{Crs, Field, GeometryInfo, Type, Value};
use serde_json::{Value as Json, json};

use crate::site::{Answer, Client, Site};

const RD: &str = "http://www.opengis.net/def/crs/EPSG/0/28992";
const LAT_LON: &str = "http://www.opengis.net/def/crs/EPSG/0/4326";
const CRS84: &str = "http://www.opengis.net/def/crs/OGC/1.3/CRS84";
const POLES: &str = "/ogc/collections/poles/items";
const SHAPES: &str = "/ogc/collections/shapes/items";
const VISITS: &str = "/ogc/collections/visits/items";

fn shape_field(crs: Option<&str>, declared: u32) -> Field {
    let crs = crs.map(|crs| Crs::parse(crs).unwrap());
    let geometry = Some(GeometryInfo { crs, declared, edges: None });
    Field { geometry, ..Field::new("geom", Type::Geometry) }
}

/// Adds a table with rows given as text, in which an empty cell is null.
fn add(site: &Site, table: NewTable, rows: &[&[&str]]) {
    let mut draft = site.db.edit("default").unwrap();
    let table = draft.create_table(table).unwrap();
    for row in rows {
        let cells = table.columns.iter().zip(*row).filter(|(_, text)| !text.is_empty());
        let cells: Vec<_> =
            cells.map(|(it, text)| (it.name.as_str(), Value::from(*text))).collect();
        draft.insert(&table.name, &cells).unwrap();
    }
    draft.commit("Add a table").unwrap();
}

/// Four poles in the Dutch grid, whose origin in Amersfoort is at the first, and an editor.
fn poles() -> (Site, Client) {
    let site = Site::new();
    let fields = vec![
        Field::new("tag", Type::Text),
        Field::new("district", Type::Text),
        Field::new("height", Type::Float64),
        Field::new("checked", Type::Date),
        Field::new("notes", Type::Json),
        shape_field(Some("EPSG:28992"), 1),
    ];
    let rows: [&[&str]; 4] = [
        &[
            "P1",
            "west",
            "9",
            "2024-05-01",
            r#"{ "a": 1.10, "b": {"c": 2} }"#,
            "POINT (155000 463000)",
        ],
        &["P2", "west", "12", "2024-05-31", "", "POINT (155100 463100)"],
        &["P3", "east", "15", "2024-06-01", "null", "POINT (250000 500000)"],
        &["P4/a b", "east", "", "", "", ""],
    ];
    add(&site, NewTable::natural("poles", fields, &["tag"]), &rows);
    let client = site.user("ann", Role::Editor, None);
    (site, client)
}

/// A table `shapes` with a name and these shapes, under the keys from 1 on, and an editor.
fn shapes(crs: Option<&str>, shapes: &[&str]) -> (Site, Client) {
    let site = Site::new();
    let fields = vec![Field::new("name", Type::Text), shape_field(crs, 0)];
    let rows: Vec<[&str; 3]> = shapes.iter().map(|shape| ["", "old", shape]).collect();
    let rows: Vec<&[&str]> = rows.iter().map(|row| &row[..]).collect();
    add(&site, NewTable::surrogate("shapes", fields, None), &rows);
    let client = site.user("ann", Role::Editor, None);
    (site, client)
}

/// A table `visits` with a local time and an instant, both null in its one row, and an editor.
fn visits() -> (Site, Client) {
    let site = Site::new();
    let fields = vec![
        Field::new("n", Type::Int64),
        Field::new("seen", Type::Timestamp),
        Field::new("sent", Type::Instant),
    ];
    add(&site, NewTable::natural("visits", fields, &["n"]), &[&["1"]]);
    let client = site.user("ann", Role::Editor, None);
    (site, client)
}

#[track_caller]
fn ok(answer: Answer) -> Json {
    assert_eq!(answer.status, 200, "{}", answer.text());
    answer.json()
}

/// The ids in a page, joined by spaces.
#[track_caller]
fn ids(client: &Client, path: &str) -> String {
    let page = ok(client.get(path));
    let id = |it: &Json| it["id"].as_str().map_or_else(|| it["id"].to_string(), str::to_owned);
    page["features"].as_array().unwrap().iter().map(id).collect::<Vec<_>>().join(" ")
}

fn href(document: &Json, rel: &str) -> Option<String> {
    let link = document["links"].as_array()?.iter().find(|link| link["rel"] == rel)?;
    link["href"].as_str().map(str::to_owned)
}

fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[test]
fn every_link_from_the_landing_page_leads_to_its_type_within_the_version() {
    let (site, client) = poles();
    site.db.create_version("ann/plan", "default", "").unwrap();
    let root = format!("{}/versions/ann/plan/ogc", client.base);
    let (mut waiting, mut seen) = (vec![ok(client.get(&format!("{root}/")))], Vec::new());
    while let Some(document) = waiting.pop() {
        waiting.extend(document["collections"].as_array().into_iter().flatten().cloned());
        for link in document["links"].as_array().into_iter().flatten() {
            let href = link["href"].as_str().unwrap().to_owned();
            if !seen.contains(&href) {
                let answer = client.get(&href);
                assert!(href.starts_with(&root), "{href}");
                assert_eq!(answer.header("content-type"), link["type"].as_str(), "{href}");
                assert_eq!(site.visitor().get(&href).status, 401, "{href}");
                assert_eq!(client.get(&format!("{href}?colour=red")).status, 400, "{href}");
                waiting.push(ok(answer));
                seen.push(href);
            }
        }
    }
    assert_eq!(seen.len(), 8, "{seen:?}");
    assert_eq!(client.get("/versions/none/ogc").status, 404);
}

#[test]
fn the_api_document_lists_exactly_the_parameters_that_items_take() {
    let (_site, client) = poles();
    let api = ok(client.get("/ogc/api"));
    let limit = &api["components"]["parameters"]["limit"]["schema"];
    assert_eq!((&limit["default"], &limit["maximum"]), (&json!(100), &json!(10_000)));
    let listed = api["paths"]["/collections/poles/items"]["get"]["parameters"].as_array().unwrap();
    let name = |it: &Json| {
        let shared = it["$ref"].as_str().map(|to| api.pointer(&to[1..]).unwrap());
        shared.unwrap_or(it)["name"].as_str().unwrap().to_owned()
    };
    let listed = listed.iter().map(name).collect::<Vec<_>>().join(", ");
    assert!(listed.ends_with("filter-crs, tag, district, height, checked"));
    let refusal = client.get(&format!("{POLES}?notes=1")).json();
    assert_eq!(refusal["hint"], format!("the parameters here are {listed}"));
}

#[test]
fn the_schema_gives_types_roles_and_constraints() {
    let (site, client) = poles();
    let mut draft = site.db.edit("default").unwrap();
    for rule in [
        Rule::NotNull("district".into()),
        Rule::ValidValues("district".into(), vec!["east".into(), "west".into()]),
        Rule::Range("height".into(), Some("0".into()), Some("20.5".into())),
    ] {
        draft.alter_table("poles", Alteration::Constrain(rule)).unwrap();
    }
    draft.commit("Add rules").unwrap();
    let schema = ok(client.get("/ogc/collections/poles/schema"));
    assert_eq!(schema["required"], json!(["tag", "district"]));
    let expected = json!({
        "tag": { "type": "string", "x-ogc-propertySeq": 1, "x-ogc-role": "id" },
        "district": { "type": "string", "x-ogc-propertySeq": 2, "enum": ["east", "west"] },
        "height": {
            "type": "number", "format": "double", "x-ogc-propertySeq": 3,
            "minimum": 0, "maximum": 20.5,
        },
        "checked": {
            "type": "string", "format": "date", "x-ogc-propertySeq": 4,
            "x-ogc-role": "primary-instant",
        },
        "geom": {
            "format": "geometry-point", "x-ogc-propertySeq": 6, "x-ogc-role": "primary-geometry",
        },
    });
    assert_eq!(ok(client.get("/ogc/collections/poles/queryables"))["properties"], expected);
    assert!(schema["properties"]["notes"]["type"].is_array());
}
