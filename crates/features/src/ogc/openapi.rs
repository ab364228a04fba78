//! The API document. Clients read from it the page size, and which properties are parameters.

use geostrata_model::{Result, Table};
use serde_json::{Map, Value as Json, json};

use super::collection::segment;
use super::parameters::{self, OF_ITEMS};
use super::{GEOJSON, JSON, MERGE_PATCH, OPENAPI, SCHEMA, Service, schema};

fn in_query(name: &str, description: &str, schema: Json) -> Json {
    json!({
        "name": name, "in": "query", "description": description, "required": false,
        "style": "form", "explode": false, "schema": schema,
    })
}

fn shared(names: &[&str]) -> Vec<Json> {
    names.iter().map(|name| json!({ "$ref": format!("#/components/parameters/{name}") })).collect()
}

fn content(media_type: &str) -> Json {
    json!({ media_type: { "schema": { "type": "object" } } })
}

fn operation(summary: &str, parameters: Vec<Json>, status: &str, answer: Json) -> Json {
    let problem = json!({ "$ref": "#/components/responses/Problem" });
    let responses = json!({ status: answer, "default": problem });
    json!({ "summary": summary, "parameters": parameters, "responses": responses })
}

fn read(summary: &str, media_type: &str, parameters: Vec<Json>) -> Json {
    let answer = json!({ "description": summary, "content": content(media_type) });
    operation(summary, [shared(&["f"]), parameters].concat(), "200", answer)
}

fn write(summary: &str, media_type: Option<&str>, status: &str, parameters: &[&str]) -> Json {
    let answer = json!({ "description": "It is done, and durable" });
    let mut operation = operation(summary, shared(parameters), status, answer);
    if let Some(media_type) = media_type {
        operation["requestBody"] = json!({ "required": true, "content": content(media_type) });
    }
    operation
}

fn options() -> Json {
    let allow = json!({ "Allow": { "schema": { "type": "string" } } });
    let answer = json!({ "description": "They are in Allow", "headers": allow });
    operation("The methods that the account may use", Vec::new(), "200", answer)
}

fn items(table: Option<&Table>) -> Json {
    let properties = table.into_iter().flat_map(parameters::properties);
    let properties = properties
        .map(|it| in_query(&it.name, "Only features with this value", schema::of_type(it)));
    json!({
        "parameters": shared(if table.is_some() { &[] } else { &["collectionId"] }),
        "get": read("A page of features", GEOJSON, shared(&OF_ITEMS).into_iter().chain(properties).collect()),
        "post": write("Add a feature", Some(GEOJSON), "201", &["Content-Crs"]),
        "options": options(),
    })
}

fn paths() -> Json {
    let of_collection = |summary, media_type| json!({ "get": read(summary, media_type, shared(&["collectionId"])) });
    let change = ["Content-Crs", "If-Match", "accept-loss"];
    json!({
        "/": { "get": read("The landing page", JSON, Vec::new()) },
        "/api": { "get": read("This document", OPENAPI, Vec::new()) },
        "/conformance": { "get": read("The conformance classes", JSON, Vec::new()) },
        "/collections": { "get": read("Every collection", JSON, Vec::new()) },
        "/collections/{collectionId}": of_collection("One collection", JSON),
        "/collections/{collectionId}/schema": of_collection("Its properties", SCHEMA),
        "/collections/{collectionId}/queryables": of_collection("What filters can use", SCHEMA),
        "/collections/{collectionId}/items": items(None),
        "/collections/{collectionId}/items/{featureId}": {
            "parameters": shared(&["collectionId", "featureId"]),
            "get": read("One feature, with its ETag", GEOJSON, shared(&["crs"])),
            "put": write("Replace a feature", Some(GEOJSON), "204", &change),
            "patch": write("Change a part of a feature", Some(MERGE_PATCH), "204", &change),
            "delete": write("Delete a feature", None, "204", &["If-Match"]),
            "options": options(),
        },
    })
}

impl Service {
    fn parameters(&self) -> Map<String, Json> {
        let text = || json!({ "type": "string" });
        let uri = || json!({ "type": "string", "format": "uri" });
        let one_of =
            |values: &[&str]| json!({ "type": "string", "enum": values, "default": values[0] });
        let elsewhere = |place: &str, name: &str, description: &str| {
            json!({
                "name": name, "in": place, "description": description,
                "required": place == "path", "schema": text(),
            })
        };
        let limit = json!({
            "type": "integer", "minimum": 1, "maximum": self.page, "default": self.default_limit(),
        });
        let bbox =
            json!({ "type": "array", "minItems": 4, "maxItems": 6, "items": { "type": "number" } });
        let parameters = [
            elsewhere("path", "collectionId", "A table's name"),
            elsewhere("path", "featureId", "A row's key; several columns make one CSV record"),
            elsewhere("header", "Content-Crs", "The system of the body's coordinates"),
            elsewhere("header", "If-Match", "The ETag that the feature must still have"),
            in_query("f", "The format", one_of(&["json", "geojson"])),
            in_query("limit", "The most features in the page; more counts as the maximum", limit),
            in_query(
                "offset",
                "How many features to skip",
                json!({ "type": "integer", "minimum": 0 }),
            ),
            in_query("cursor", "Where a next link goes on, and at which state", text()),
            in_query("crs", "The system of the answer's coordinates", uri()),
            in_query("bbox", "Only features that touch this box, or have no geometry", bbox),
            in_query("bbox-crs", "The system of the box", uri()),
            in_query(
                "datetime",
                "Only features in this instant, day or interval, or of no time",
                text(),
            ),
            in_query("filter", "Only features that meet this condition", text()),
            in_query(
                "filter-lang",
                "The language of the filter",
                one_of(&["cql2-text", "cql-text"]),
            ),
            in_query("filter-crs", "The system of the filter's coordinates", uri()),
            in_query(
                "accept-loss",
                "Let a shape lose its curves, Z or M",
                json!({ "type": "boolean" }),
            ),
        ];
        let name = |parameter: &Json| parameter["name"].as_str().unwrap_or_default().to_owned();
        parameters.into_iter().map(|parameter| (name(&parameter), parameter)).collect()
    }

    /// The API document, in OpenAPI 3.0.
    pub fn openapi(&self) -> Result<Json> {
        let mut paths = paths();
        for table in &self.session.snapshot(&self.reference)?.schema().tables {
            paths[format!("/collections/{}/items", segment(&table.name))] = items(Some(table));
        }
        let problem =
            json!({ "description": "Why not", "content": content("application/problem+json") });
        Ok(json!({
            "openapi": "3.0.3",
            "info": { "title": self.title(), "version": env!("CARGO_PKG_VERSION") },
            "servers": [{ "url": self.root }],
            "security": [{ "basic": [] }, { "bearer": [] }],
            "paths": paths,
            "components": {
                "parameters": self.parameters(),
                "responses": { "Problem": problem },
                "securitySchemes": {
                    "basic": { "type": "http", "scheme": "basic" },
                    "bearer": { "type": "http", "scheme": "bearer" },
                },
            },
        }))
    }
}
