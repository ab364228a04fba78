//! The Ed-Fi API, and pulling from it.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod documents;
mod metadata;
mod pulling;
mod windows;

use geostrata_access::Role;
use geostrata_core::{Database, Draft, NewTable};
use geostrata_model::{Field, Type};
use serde_json::{Value as Json, json};

use crate::site::{Answer, Client, Site};

const POLES: &str = "/data/v3/ed-fi/poles";

/// Makes one state, and returns its change version.
fn edit(db: &Database, version: &str, change: impl FnOnce(&mut Draft)) -> u64 {
    let mut draft = db.edit(version).unwrap();
    change(&mut draft);
    draft.commit("Test").unwrap().state.map_or(0, |state| state.0)
}

/// A site whose state 1 has the poles 1 to `count`, and an editor of it.
fn poles(site: Site, count: i64) -> (Site, Client) {
    edit(&site.db, "default", |draft| {
        let fields = vec![Field::new("tag", Type::Int64), Field::new("land_use", Type::Text)];
        draft.create_table(NewTable::natural("poles", fields, &["tag"])).unwrap();
        for tag in 1..=count {
            let land_use = if tag % 2 == 0 { "farm" } else { "town" };
            draft.insert("poles", &[("tag", tag.into()), ("land_use", land_use.into())]).unwrap();
        }
    });
    let client = site.user("ann", Role::Editor, None);
    (site, client)
}

/// Schools, and enrolments whose two references to a school have different roles.
fn school_tables(db: &Database) {
    let pointer = |name: &str| json!({ "$ref": format!("#/definitions/{name}") });
    let (number, text) = (json!({ "type": "integer" }), json!({ "type": "string" }));
    let path = |schema: &str, key: &[&str], others: &[&str]| {
        let filter =
            |name| json!({ "name": name, "in": "query", "x-Ed-Fi-isIdentity": key.contains(name) });
        let page = json!({ "schema": { "type": "array", "items": pointer(schema) } });
        let filters: Vec<Json> = key.iter().chain(others).map(filter).collect();
        json!({ "get": { "parameters": filters, "responses": { "200": page } } })
    };
    let document = json!({
        "swagger": "2.0",
        "paths": {
            "/sample/enrolments":
                path("sample_enrolment", &["student", "schoolId"], &["nextSchoolId"]),
            "/ed-fi/schools": path("edFi_school", &["schoolId"], &[]),
        },
        "definitions": {
            "edFi_school": {
                "required": ["schoolId", "name"],
                "properties": {
                    "id": text, "schoolId": number,
                    "name": { "type": "string", "maxLength": 5 },
                    "grades": { "type": "array", "items": pointer("edFi_schoolGrade") },
                },
            },
            "edFi_schoolGrade": { "type": "object", "properties": { "level": text } },
            "edFi_schoolReference": { "properties": { "schoolId": number, "link": {} } },
            "sample_enrolment": {
                "required": ["student", "schoolReference"],
                "properties": {
                    "student": text,
                    "schoolReference": pointer("edFi_schoolReference"),
                    "nextSchoolReference": pointer("edFi_schoolReference"),
                    "note": text,
                },
            },
        },
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, document.to_string()).unwrap();
    edit(db, "default", |draft| {
        assert!(geostrata_edfi::import_openapi(draft, file.path(), &[]).unwrap().is_empty());
    });
}

/// One member of each object in a page.
fn each(answer: &Answer, name: &str) -> Json {
    assert_eq!(answer.status, 200, "{}", answer.text());
    answer.json().as_array().unwrap().iter().map(|object| object[name].clone()).collect()
}

#[track_caller]
fn assert_problem(answer: &Answer, status: u16, ty: &str) {
    let problem = answer.json();
    let expected = (status, &json!(format!("urn:ed-fi:api:{ty}")));
    assert_eq!((answer.status, &problem["type"]), expected, "{problem}");
    assert!(problem["detail"].is_string() && problem["correlationId"].is_string());
}
