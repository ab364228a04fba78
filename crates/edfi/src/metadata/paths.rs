//! The paths of an OpenAPI document.

use serde_json::{Value as Json, json};

use super::schemas::{IDENTITY, of_type, pointer};
use crate::Settings;
use crate::resource::Resource;

const PAGING: [&str; 3] = ["offset", "limit", "totalCount"];
const WINDOW: [&str; 2] = ["minChangeVersion", "maxChangeVersion"];

/// The parameters that resources share.
pub(super) fn parameters(settings: Settings) -> Json {
    let (text, most) = (json!({ "type": "string" }), settings.page);
    let number = json!({ "type": "integer", "format": "int64", "minimum": 0 });
    let size = json!({ "type": "integer", "minimum": 0, "maximum": most, "default": most });
    let all = [
        ("offset", "query", &number, "How many documents to skip."),
        ("limit", "query", &size, "The most documents to return."),
        ("totalCount", "query", &json!({ "type": "boolean" }), "Adds the header Total-Count."),
        ("minChangeVersion", "query", &number, "The first change version of the window."),
        ("maxChangeVersion", "query", &number, "The window's last one, as of which it is read."),
        ("pageToken", "query", &text, "The Next-Page-Token of the page before."),
        ("pageSize", "query", &size, "The most documents to return for a pageToken."),
        ("If-Match", "header", &text, "The ETag that the document must still have."),
        ("If-None-Match", "header", &text, "The ETag of a copy that need not be sent again."),
        ("id", "path", &text, "The document's id."),
    ];
    let parameter = |(name, place, schema, about): (&str, &str, &Json, &str)| {
        let required = place == "path";
        let parameter = json!({
            "name": name, "in": place, "required": required, "description": about, "schema": schema,
        });
        (name.to_owned(), parameter)
    };
    Json::Object(all.into_iter().map(parameter).collect())
}

pub(super) fn problem() -> Json {
    let content = json!({ "application/problem+json": { "schema": { "type": "object" } } });
    json!({ "description": "The request was refused or failed.", "content": content })
}

fn shared(names: &[&str]) -> Vec<Json> {
    names.iter().map(|name| json!({ "$ref": format!("#/components/parameters/{name}") })).collect()
}

/// The paths of a resource whose schema has this name.
pub(super) fn of(resource: &Resource, schema: &str, settings: Settings) -> Vec<(String, Json)> {
    let address = resource.address();
    let operation = |summary: &str, parameters: Vec<Json>, statuses: &[(&str, &str)]| {
        let mut responses = json!({ "default": { "$ref": "#/components/responses/Problem" } });
        for (status, meaning) in statuses {
            responses[status] = json!({ "description": meaning });
        }
        json!({
            "tags": [address.resource],
            "summary": summary,
            "parameters": parameters,
            "responses": responses,
        })
    };
    let content = |schema: Json| json!({ "application/json": { "schema": schema } });
    let list = |summary: &str, parameters: Vec<Json>, items: &str| {
        let mut list = operation(summary, parameters, &[("200", "A page.")]);
        list["responses"]["200"]["content"] =
            content(json!({ "type": "array", "items": pointer(items) }));
        list
    };
    let window = if settings.change_queries { &WINDOW[..] } else { &[] };
    let paging = shared(&[&PAGING[..], window].concat());
    let mut query = [paging.clone(), shared(&["pageToken", "pageSize"])].concat();
    for column in (0..resource.names.len()).filter(|&column| resource.is_filter(column)) {
        let schema = of_type(resource.table.columns[column].ty);
        let mut filter = json!({ "name": resource.names[column], "in": "query", "schema": schema });
        if resource.is_key(column) {
            filter[IDENTITY] = json!(true);
        }
        query.push(filter);
    }
    let statuses = [("200", "It was replaced."), ("201", "It was added.")];
    let mut post =
        operation("Adds a document, or replaces the one with its key.", vec![], &statuses);
    let statuses = [("200", "The document."), ("304", "It has not changed.")];
    let mut get = operation("Reads a document.", shared(&["id", "If-None-Match"]), &statuses);
    let [mut put, delete] = ["Replaces a document. Its key may change.", "Deletes a document."]
        .map(|summary| operation(summary, shared(&["id", "If-Match"]), &[("204", "It is done.")]));
    get["responses"]["200"]["content"] = content(pointer(schema));
    put["x-Ed-Fi-isUpdatable"] = json!(true);
    for write in [&mut post, &mut put] {
        write["requestBody"] = json!({ "required": true, "content": content(pointer(schema)) });
    }
    let mut paths = vec![
        ("", json!({ "get": list("Lists documents.", query, schema), "post": post })),
        ("/{id}", json!({ "get": get, "put": put, "delete": delete })),
    ];
    if settings.change_queries {
        let deletes = list("Lists deleted documents.", paging.clone(), "deletedResource");
        let key_changes = list("Lists documents that took another key.", paging, "keyChange");
        paths.push(("/deletes", json!({ "get": deletes })));
        paths.push(("/keyChanges", json!({ "get": key_changes })));
    }
    paths.into_iter().map(|(end, item)| (format!("{address}{end}"), item)).collect()
}
