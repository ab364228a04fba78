//! The schemas of an OpenAPI document.

use geostrata_core::Schema;
use geostrata_model::Type;
use serde_json::{Map, Value as Json, json};

use crate::definition::{Definition, EXTENSION};
use crate::resource::{Address, Resource, capitalized};
use crate::shape::Notes;

pub(crate) const IDENTITY: &str = "x-Ed-Fi-isIdentity";

pub(super) fn pointer(name: &str) -> Json {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// The schemas that every document has.
pub(super) fn shared() -> Map<String, Json> {
    let (text, key) = (json!({ "type": "string" }), json!({ "type": "object" }));
    let version = json!({ "type": "integer", "format": "int64" });
    let object = |properties: Json| json!({ "type": "object", "properties": properties });
    let key_change =
        json!({ "id": text, "changeVersion": version, "oldKeyValues": key, "newKeyValues": key });
    let all = [
        ("link", json!({ "rel": text, "href": text })),
        ("deletedResource", json!({ "id": text, "changeVersion": version, "keyValues": key })),
        ("keyChange", key_change),
    ];
    all.into_iter().map(|(name, properties)| (name.to_owned(), object(properties))).collect()
}

/// The schema of a column's values.
pub(super) fn of_type(ty: Type) -> Json {
    let formatted = |ty: &str, format: &str| json!({ "type": ty, "format": format });
    match ty {
        Type::Boolean => json!({ "type": "boolean" }),
        Type::Int16 | Type::Int32 => formatted("integer", "int32"),
        Type::Int64 => formatted("integer", "int64"),
        Type::Float32 => formatted("number", "float"),
        Type::Float64 => formatted("number", "double"),
        Type::Decimal(..) => json!({ "type": "number" }),
        Type::Date => formatted("string", "date"),
        Type::Instant => formatted("string", "date-time"),
        Type::Empty | Type::Text | Type::Binary | Type::Time | Type::Timestamp => {
            json!({ "type": "string" })
        }
        Type::Uuid => json!({ "type": "string", "format": "uuid" }),
        Type::Json => json!({ "description": "Any JSON value." }),
        Type::Geometry => json!({ "description": "A GeoJSON geometry, or WKT in a string." }),
    }
}

/// Adds the schemas of a resource, and returns the name of its own.
pub(super) fn add(
    resource: &Resource,
    notes: Notes,
    schema: &Schema,
    schemas: &mut Map<String, Json>,
) -> String {
    let (columns, mut required) = (&resource.table.columns, Vec::new());
    let mut properties = Map::from_iter([("id".to_owned(), json!({ "type": "string" }))]);
    schemas.extend(notes.schemas);
    for reference in &resource.shape.references {
        let mut leaves = Map::new();
        for (name, column) in &reference.leaves {
            leaves.insert(name.clone(), of_type(columns[*column].ty));
            leaves[name][IDENTITY] = json!(true);
        }
        let names: Vec<String> = leaves.keys().cloned().collect();
        leaves.insert("link".to_owned(), pointer("link"));
        let own = json!({ "type": "object", "required": names, "properties": leaves });
        schemas.insert(reference.schema.clone(), own);
        properties.insert(reference.name.clone(), pointer(&reference.schema));
        if reference.leaves.iter().all(|(_, column)| resource.is_required(*column)) {
            required.push(&reference.name);
        }
    }
    for (index, (name, column)) in resource.names.iter().zip(columns).enumerate() {
        let noted = notes.properties.get(name).and_then(Json::as_object);
        // References that share a column with a plain property leave it to that.
        if resource.is_leaf(index) && noted.is_none() {
            continue;
        }
        let mut property = match column.ty {
            Type::Json if noted.is_some() => json!({}),
            ty => of_type(ty),
        };
        for (word, value) in noted.into_iter().flatten() {
            if column.ty == Type::Json || word == "description" || word == "maxLength" {
                property[word] = value.clone();
            }
        }
        if resource.is_key(index) {
            property[IDENTITY] = json!(true);
        }
        // Clients look up the type of whatever is required.
        if resource.is_required(index) && property.get("type").or(property.get("$ref")).is_some() {
            required.push(name);
        }
        properties.insert(name.clone(), property);
    }
    properties.insert("_etag".to_owned(), of_type(Type::Text));
    properties.insert("_lastModifiedDate".to_owned(), of_type(Type::Instant));
    let mut own = json!({ "type": "object", "required": required, "properties": properties });
    own[EXTENSION] = json!(Definition::of(resource, schema));
    let mut name = schema_name(&resource.address());
    while schemas.contains_key(&name) {
        name.push('_');
    }
    schemas.insert(name.clone(), own);
    name
}

/// The name that clients derive from an address: `edFi_student` from `/ed-fi/students`.
fn schema_name(Address { namespace, resource }: &Address) -> String {
    let mut words = namespace.split(['-', '_']).map(str::to_lowercase);
    let prefix = words.next().into_iter().chain(words.map(|word| capitalized(&word)));
    let mut letters = resource.chars();
    letters.next_back();
    let singular = match resource.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None if resource == "people" => "person".to_owned(),
        None => letters.collect(),
    };
    let name = format!("{}_{singular}", prefix.collect::<String>());
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
}
