//! The OpenAPI document, and the health report.

use axum::routing::get;
use serde_json::{Map, Value as Json, json};

use super::request::ok;
use super::route::Route;
use super::schema::Schema::{Count, Dictionary, List, Maybe, Moment, Named, Object, Text, Words};
use super::schema::{PROBLEM, Schema};
use crate::Visit;

const STORAGE: Schema = Object(&[
    ("bytes", Count),
    ("current_bytes", Count),
    ("history_bytes", Count),
    ("catalog_bytes", Count),
    ("segments", Count),
    ("tables", List(&Object(&[("table", Text), ("rows", Count), ("bytes", Count)]))),
    (
        "timeline",
        List(&Object(&[("moment", Moment), ("state", Count), ("bytes", Count), ("rows", Count)])),
    ),
]);

const HELD: Schema = Object(&[
    ("kind", Words(&["version", "marker", "pin"])),
    ("name", Text),
    ("state", Count),
    ("moment", Moment),
    ("rows", Count),
]);

const FOLLOWER: Schema = Object(&[
    ("name", Text),
    ("holder", Text),
    ("kind", Words(&["replica", "publication", "working-copy", "other"])),
    ("version", Text),
    ("state", Count),
    ("updated", Moment),
    ("states_behind", Count),
    ("rows_behind", Count),
    ("behind_since", Maybe(&Moment)),
]);

const HEALTH: Schema = Named(
    "Health",
    &Object(&[
        ("newest", Count),
        ("horizon", Count),
        ("storage", STORAGE),
        ("held", List(&HELD)),
        ("followers", List(&FOLLOWER)),
    ]),
);

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET /api/health", "getHealth", "Report on storage and followers, to an admin")
        .answers(HEALTH)
        .by(|request| ok(request.session.admin()?.health()?)),
    Route::new("GET /api/openapi.json", "getOpenApi", "Describe this API")
        .public()
        .answers(Dictionary("An OpenAPI 3.1 document"))
        .streamed(|_| get(async |visit: Visit| ok(document(&visit.base)))),
];

fn document(base: &str) -> Json {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    let sections = [super::SECTIONS, &[("Feed", crate::feed::ROUTES)]].concat();
    for (tag, routes) in &sections {
        for route in *routes {
            let (method, path) = route.method_and_path();
            paths[path][method.to_lowercase()] = operation(tag, route, &mut schemas);
        }
    }
    let problem = json!({
        "description": "A refusal or a failure",
        "content": { "application/problem+json": { "schema": PROBLEM.json(&mut schemas) } },
    });
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Geostrata",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Versions, edits, differences, merging, packages and the feed of changes.",
        },
        "servers": [{ "url": base }],
        "tags": Json::from_iter(sections.iter().map(|(name, _)| json!({ "name": name }))),
        "security": [{ "token": [] }, { "key": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": { "Problem": problem },
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "From /oauth/token" },
                "key": { "type": "http", "scheme": "basic", "description": "A key and its secret" },
            },
        },
    })
}

fn operation(tag: &str, route: &Route, schemas: &mut Map<String, Json>) -> Json {
    let segments = route.method_and_path().1.split('/');
    let names = segments.filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path = |name| {
        let schema = if name == "id" { Count } else { Text }.json(&mut Map::new());
        json!({ "name": name, "in": "path", "required": true, "schema": schema })
    };
    let mut parameters: Vec<Json> = names.map(in_path).collect();
    let mut notes = Vec::new();
    for parameter in route.query {
        // OpenAPI has no way to describe a family of names.
        if parameter.is_prefix() {
            notes.push(parameter.meaning);
            continue;
        }
        parameters.push(json!({
            "name": parameter.name,
            "in": "query",
            "required": parameter.is_required,
            "description": parameter.meaning,
            "schema": parameter.schema.json(schemas),
        }));
    }
    let answer = json!({ "schema": route.answer.json(schemas) });
    let content: Map<_, _> =
        route.media.iter().map(|&media| (media.into(), answer.clone())).collect();
    let problem = json!({ "$ref": "#/components/responses/Problem" });
    let mut operation = json!({
        "operationId": route.id,
        "summary": route.summary,
        "tags": [tag],
        "parameters": parameters,
        "responses": {
            route.status.to_string(): { "description": "Done", "content": content },
            "4XX": problem,
            "5XX": problem,
        },
    });
    if !notes.is_empty() {
        operation["description"] = json!(notes.join(" "));
    }
    if let Some((media, schema)) = route.body {
        let content = json!({ media: { "schema": schema.json(schemas) } });
        operation["requestBody"] = json!({ "required": true, "content": content });
    }
    if !route.needs_credentials {
        operation["security"] = json!([]);
    }
    operation
}
