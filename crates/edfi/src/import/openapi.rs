//! Reading resources out of Swagger 2 and OpenAPI 3.

use std::collections::HashMap;

use geostrata_model::{Error, Field, KeyKind, Result, Type};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::Address;
use crate::definition::{Definition, EXTENSION};
use crate::metadata::IDENTITY;
use crate::resource::{SERVER_PROPERTIES, capitalized};
use crate::shape::{Notes, Reference, Shape};

#[derive(Clone, Copy)]
struct Document<'a>(&'a Json);

/// A resource as the document has it.
struct Described<'a> {
    address: Address,
    schema_name: &'a str,
    schema: &'a Json,
    /// Its filters, which are the flat names of its values, and whether each is of its identity.
    filters: Vec<(&'a str, bool)>,
}

fn members(object: &Json) -> impl Iterator<Item = (&String, &Json)> + Clone {
    object.as_object().into_iter().flatten()
}

fn items(array: &Json) -> impl Iterator<Item = &Json> {
    array.as_array().into_iter().flatten()
}

/// The name of the schema that an object refers to.
fn referred(object: &Json) -> Option<&str> {
    object["$ref"].as_str()?.rsplit('/').next()
}

/// The tables of the resources that a document describes.
pub(crate) fn definitions(document: &Json, notices: &mut Vec<String>) -> Result<Vec<Definition>> {
    if !document["paths"].is_object() {
        return Err(Error::invalid("this is not an OpenAPI document, since it has no paths"));
    }
    let document = Document(document);
    let described =
        members(&document.0["paths"]).filter_map(|(path, item)| document.at(path, item));
    let (mut all, mut by_schema) = (Vec::new(), HashMap::new());
    for resource in described {
        let definition = match resource.schema.get(EXTENSION) {
            Some(own) => Definition::deserialize(own).map_err(|cause| {
                Error::invalid(format!("{EXTENSION} of {} is wrong: {cause}", resource.address))
            })?,
            None => document.define(&resource),
        };
        if definition.key.is_empty() {
            notices.push(format!("{} has no identity, and is left out", resource.address));
            continue;
        }
        by_schema.insert(format!("{}Reference", resource.schema_name), all.len());
        let notes = document.notes(&resource);
        all.push(Definition { address: resource.address, notes, ..definition });
    }
    for child in 0..all.len() {
        // Our own definitions come with their foreign keys.
        let references = all[child].shape.references.iter().filter(|_| all[child].source.is_none());
        let foreign_key = |reference: &Reference<String>| {
            let parent = &all[*by_schema.get(&reference.schema)?];
            let column = |key: &String| reference.leaves.iter().find(|(leaf, _)| leaf == key);
            let columns = parent.key.iter().map(|key| Some(column(key)?.1.clone()));
            Some((columns.collect::<Option<_>>()?, parent.address.table()))
        };
        let found: Vec<_> = references.filter_map(foreign_key).collect();
        all[child].foreign_keys.extend(found);
    }
    Ok(all)
}

impl<'a> Document<'a> {
    /// What an object refers to, or else the object.
    fn resolve(self, object: &'a Json) -> &'a Json {
        let pointer = object["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
        pointer.and_then(|pointer| self.0.pointer(pointer)).unwrap_or(object)
    }

    /// The resource at a path; none for the paths of items, deletes and the like.
    fn at(self, path: &str, item: &'a Json) -> Option<Described<'a>> {
        let (namespace, resource) = path.strip_prefix('/')?.split_once('/')?;
        let decoded = |name| Some(percent_decode_str(name).decode_utf8().ok()?.into_owned());
        let address = Address { namespace: decoded(namespace)?, resource: decoded(resource)? };
        let page = self.resolve(&item["get"]["responses"]["200"]);
        let page = page.get("schema").unwrap_or(&page["content"]["application/json"]["schema"]);
        let parameters = items(&item["get"]["parameters"]).map(|given| self.resolve(given));
        let filters = parameters
            .filter(|given| given["in"] == "query")
            .filter_map(|given| Some((given["name"].as_str()?, given[IDENTITY] == true)));
        Some(Described {
            address,
            schema_name: referred(&page["items"]).filter(|_| !resource.contains('/'))?,
            schema: self.resolve(&page["items"]),
            filters: filters.collect(),
        })
    }

    fn define(self, resource: &Described<'a>) -> Definition {
        let Described { address, schema, filters, .. } = resource;
        let (mut fields, mut shape) = (Vec::<Field>::new(), Shape::default());
        let (mut identity, mut required, mut by_reference) = (Vec::new(), Vec::new(), Vec::new());
        let mut lengths = Vec::new();
        let mut add = |name: &str, schema: &Json| {
            lengths
                .extend(self.resolve(schema)["maxLength"].as_u64().map(|it| (name.to_owned(), it)));
            let ty = type_of(self.resolve(schema));
            match fields.iter_mut().find(|field| field.is_named(name)) {
                Some(field) => field.ty = field.ty.common(ty).unwrap_or(Type::Text),
                None => fields.push(Field::new(name, ty)),
            }
        };
        for (name, property) in members(&schema["properties"]) {
            let is_required = items(&schema["required"]).any(|given| given == name);
            let target = referred(property).filter(|target| target.ends_with("Reference"));
            if let Some(target) = target {
                let mut leaves = Vec::new();
                let own = &self.resolve(property)["properties"];
                for (leaf, schema) in members(own).filter(|(leaf, _)| *leaf != "link") {
                    // A name that another of its properties has cannot be this one's.
                    let is_free = |flat: &str| flat == leaf || own.get(flat).is_none();
                    let is_filter = |flat: &str| filters.iter().any(|(given, _)| *given == flat);
                    let column = flat_name(name, target, leaf, |f| is_free(f) && is_filter(f));
                    add(&column, schema);
                    by_reference.extend(is_required.then(|| column.clone()));
                    leaves.push((leaf.clone(), column));
                }
                shape.references.push(Reference {
                    name: name.clone(),
                    schema: target.into(),
                    leaves,
                });
            } else if !SERVER_PROPERTIES.contains(&name.as_str()) {
                add(name, property);
                identity.extend((property[IDENTITY] == true).then(|| name.clone()));
                required.extend(is_required.then(|| name.clone()));
                shape.collections.extend((property["type"] == "array").then(|| name.clone()));
            }
        }
        let has = |name: &str| fields.iter().any(|field| field.name == name);
        let marked = filters.iter().filter(|(name, marked)| *marked && has(name));
        let mut key: Vec<String> = marked.map(|(name, _)| (*name).to_owned()).collect();
        if address.is_descriptor() && has("namespace") && has("codeValue") {
            // Their numbers differ from server to server.
            key = vec!["namespace".to_owned(), "codeValue".to_owned()];
        } else {
            // Without marks on the filters, a reference that is required is the best sign.
            identity.extend(by_reference.iter().filter(|_| key.is_empty()).cloned());
            for name in identity {
                key.extend((!key.contains(&name)).then_some(name));
            }
        }
        required.extend(by_reference);
        required.retain(|name| !key.contains(name));
        fields.sort_by_key(|field| key.iter().take_while(|name| **name != field.name).count());
        shape.lengths = lengths;
        shape.namespace = (address.table() != address.resource).then(|| address.namespace.clone());
        Definition {
            address: address.clone(),
            source: None,
            fields,
            key,
            key_kind: KeyKind::Natural,
            required,
            foreign_keys: Vec::new(),
            shape,
            notes: Notes::default(),
        }
    }

    fn notes(self, resource: &Described<'a>) -> Notes {
        let tag = items(&self.0["tags"]).find(|tag| tag["name"] == *resource.address.resource);
        let description = tag.and_then(|tag| tag["description"].as_str()).map(str::to_owned);
        let mut notes = Notes { description, ..Notes::default() };
        let mut waiting = Vec::new();
        for (name, property) in members(&resource.schema["properties"]) {
            if !referred(property).is_some_and(|target| target.ends_with("Reference")) {
                notes.properties.insert(name.clone(), carried(property, &mut waiting));
            }
        }
        while let Some(pointer) = waiting.pop() {
            let (name, schema) = (referred(pointer).unwrap_or_default(), self.resolve(pointer));
            if !notes.schemas.contains_key(name) {
                notes.schemas.insert(name.to_owned(), carried(schema, &mut waiting));
            }
        }
        notes
    }
}

/// A schema as OpenAPI 3 has it. The objects in it that refer to others are added to `pointers`.
fn carried<'a>(schema: &'a Json, pointers: &mut Vec<&'a Json>) -> Json {
    if let Some(name) = referred(schema) {
        pointers.push(schema);
        return json!({ "$ref": format!("#/components/schemas/{name}") });
    }
    match schema {
        Json::Array(all) => all.iter().map(|item| carried(item, pointers)).collect(),
        Json::Object(all) => {
            let all = all.iter().map(|(name, value)| (name.clone(), carried(value, pointers)));
            Json::Object(all.collect::<Map<_, _>>())
        }
        _ => schema.clone(),
    }
}

fn type_of(schema: &Json) -> Type {
    match (schema["type"].as_str(), schema["format"].as_str()) {
        (Some("boolean"), _) => Type::Boolean,
        (Some("integer"), Some("int32")) => Type::Int32,
        (Some("integer"), _) => Type::Int64,
        (Some("number"), _) => Type::Float64,
        (Some("string"), Some("date")) => Type::Date,
        (Some("string"), Some("date-time")) => Type::Instant,
        (Some("string"), _) => Type::Text,
        _ => Type::Json,
    }
}

/// The places in a camel-case name at which words end.
fn word_ends(name: &str) -> impl DoubleEndedIterator<Item = usize> {
    let starts = name.char_indices().filter(|&(at, letter)| at > 0 && letter.is_uppercase());
    starts.map(|(at, _)| at).chain([name.len()])
}

/// The flat name of a reference's property: `nextYearSchoolId` for the `schoolId` of
/// `nextYearSchoolReference`. Ed-Fi shortens such names in several ways, and only the resource's
/// filters tell which. Where two references come to one name, they share the value.
fn flat_name(property: &str, schema: &str, leaf: &str, is_known: impl Fn(&str) -> bool) -> String {
    let stem = property.strip_suffix("Reference").unwrap_or(property);
    let kind = schema.rsplit('_').next().unwrap_or(schema).trim_end_matches("Reference");
    let role = stem.strip_suffix(&capitalized(kind)).filter(|role| !role.is_empty());
    let word = capitalized(leaf);
    let by_role = role.map(|role| format!("{role}{word}"));
    let mut candidates = Vec::from_iter(by_role.clone());
    for prefix in word_ends(stem).rev().map(|end| &stem[..end]) {
        candidates.push(format!("{prefix}{word}"));
        // Words that end the prefix and start the leaf are said once.
        let shared = word_ends(&word).filter(|&end| capitalized(prefix).ends_with(&word[..end]));
        candidates.extend(shared.map(|end| format!("{prefix}{}", &word[end..])));
    }
    candidates.push(leaf.to_owned());
    let known = candidates.into_iter().find(|name| is_known(name));
    known.or(by_role).unwrap_or_else(|| leaf.to_owned())
}
