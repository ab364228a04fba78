//! The OpenAPI document, derived from the routes' requests and answers.

use axum::routing::get;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value as Json, json};

use super::members::Parameters;
use super::route::{JSON, OCTETS, Route, Work};
use super::routes::SECTIONS;
use crate::Visit;
use crate::problem::Details;

/// Describe this API
#[derive(JsonSchema)]
struct GetOpenApi {}

pub(super) const ROUTE: Route =
    Route::described::<GetOpenApi>("GET /api/openapi.json", "getOpenApi")
        .public()
        .answers::<Map<String, Json>>()
        .served_by(|_| get(async |visit: Visit| axum::Json(document(&visit.base))));

/// A member that has a default may be left out of a request, and is always in an answer.
struct Generators {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

fn document(base: &str) -> Json {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut generators = Generators {
        requests: settings.clone().for_deserialize().into_generator(),
        answers: settings.for_serialize().into_generator(),
    };
    let mut paths = json!({});
    for (tag, routes) in SECTIONS {
        for route in *routes {
            let (method, path) = route.method_and_path();
            paths[path][method.to_lowercase()] = operation(tag, route, &mut generators);
        }
    }
    let problem = json!({
        "description": "A refusal or a failure",
        "content": { "application/problem+json": { "schema": generators.answers.subschema_for::<Details>() } },
    });
    let mut schemas = generators.answers.take_definitions(true);
    schemas.extend(generators.requests.take_definitions(true));
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Geostrata",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Versions, edits, differences, merging, packages and the feed of changes.",
        },
        "servers": [{ "url": base }],
        "tags": Json::from_iter(SECTIONS.iter().map(|(name, _)| json!({ "name": name }))),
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

fn parameter(name: &str, place: &str, is_required: bool, mut schema: Json) -> Json {
    let description = schema.as_object_mut().and_then(|it| it.shift_remove("description"));
    // In a query, names have commas between them, and nothing is null.
    if let Some(types) = schema["type"].as_array() {
        schema["type"] = types[0].clone();
    }
    json!({
        "name": name,
        "in": place,
        "required": is_required,
        "description": description.unwrap_or_else(|| name.into()),
        "schema": schema,
    })
}

fn operation(tag: &str, route: &Route, generators: &mut Generators) -> Json {
    let Parameters { summary, mut properties, mut required } =
        route.parameters(&mut generators.requests);
    let mut parameters = Vec::new();
    if let Some((name, member)) = route.path_parameter() {
        required.retain(|other| other != member);
        parameters.push(parameter(
            name,
            "path",
            true,
            properties.shift_remove(member).unwrap_or_default(),
        ));
    }
    let answer = route
        .answer
        .map_or_else(|| json!({}), |describe| describe(&mut generators.answers).to_value());
    let content: Map<_, _> =
        route.media.iter().map(|&media| (media.into(), json!({ "schema": answer }))).collect();
    let problem = json!({ "$ref": "#/components/responses/Problem" });
    let mut operation = json!({
        "operationId": route.id,
        "summary": summary,
        "tags": [tag],
        "responses": {
            route.status.to_string(): { "description": "Done", "content": content },
            "4XX": problem,
            "5XX": problem,
        },
    });
    if route.has_json_body() {
        let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        operation["requestBody"] =
            json!({ "required": !required.is_empty(), "content": { JSON: { "schema": schema } } });
    } else {
        for (name, schema) in properties {
            // OpenAPI has no way to describe a family of names.
            if Parameters::is_family(&schema) {
                operation["description"] = schema["description"].clone();
            } else {
                parameters.push(parameter(&name, "query", required.contains(&name), schema));
            }
        }
    }
    if matches!(route.work, Work::Upload(..)) {
        let schema = json!({ "type": "string", "format": "binary" });
        operation["requestBody"] =
            json!({ "required": true, "content": { OCTETS: { "schema": schema } } });
    }
    operation["parameters"] = parameters.into();
    if !route.needs_credentials {
        operation["security"] = json!([]);
    }
    operation
}
