//! JSON Schemas as constants, and those that several routes share.

use serde_json::{Map, Value as Json, json};

use self::Schema::*;

/// A member's name and schema. A name that ends in `?` is of a member that may be absent.
pub(crate) type Member = (&'static str, Schema);

/// The form of a JSON value.
#[derive(Clone, Copy)]
pub(crate) enum Schema {
    Any,
    Flag,
    /// A whole number, not negative.
    Count,
    /// A whole number, at least one.
    Positive,
    Text,
    Moment,
    Bytes,
    Words(&'static [&'static str]),
    List(&'static Schema),
    /// That, or null.
    Maybe(&'static Schema),
    /// An object, to which later releases may add members.
    Object(&'static [Member]),
    /// An object with no other members, in which null stands for absent.
    Closed(&'static [Member]),
    /// An object with any members, and what they mean.
    Dictionary(&'static str),
    All(&'static [Schema]),
    Either(&'static [Schema]),
    /// One of the document's components.
    Named(&'static str, &'static Schema),
}

impl Schema {
    /// As JSON Schema. What it refers to is added to `components`.
    pub fn json(&self, components: &mut Map<String, Json>) -> Json {
        let mut each = |all: &[Self]| Json::from_iter(all.iter().map(|one| one.json(components)));
        let nullable = |schema: Json| json!({ "anyOf": [schema, { "type": "null" }] });
        match *self {
            Any => json!({}),
            Flag => json!({ "type": "boolean" }),
            Count => json!({ "type": "integer", "format": "int64", "minimum": 0 }),
            Positive => json!({ "type": "integer", "format": "int64", "minimum": 1 }),
            Text => json!({ "type": "string" }),
            Moment => json!({ "type": "string", "format": "date-time" }),
            Bytes => json!({ "type": "string", "format": "binary" }),
            Words(words) => json!({ "type": "string", "enum": words }),
            Dictionary(meaning) => json!({ "type": "object", "description": meaning }),
            All(all) => json!({ "allOf": each(all) }),
            Either(all) => json!({ "anyOf": each(all) }),
            List(item) => json!({ "type": "array", "items": item.json(components) }),
            Maybe(schema) => nullable(schema.json(components)),
            Object(members) | Closed(members) => {
                let is_closed = matches!(self, Closed(_));
                let property = |(name, schema): &Member| match name.strip_suffix('?') {
                    Some(name) if is_closed => (name.to_owned(), nullable(schema.json(components))),
                    bare => (bare.unwrap_or(name).to_owned(), schema.json(components)),
                };
                let properties: Map<_, _> = members.iter().map(property).collect();
                let names = members.iter().map(|(name, _)| *name);
                json!({
                    "type": "object",
                    "properties": properties,
                    "required": Json::from_iter(names.filter(|name| !name.ends_with('?'))),
                    "additionalProperties": !is_closed,
                })
            }
            Named(name, schema) => {
                let schema = schema.json(components);
                components.insert(name.to_owned(), schema);
                json!({ "$ref": format!("#/components/schemas/{name}") })
            }
        }
    }
}

pub(crate) const TEXTS: Schema = List(&Text);
pub(crate) const MAYBE_TEXT: Schema = Maybe(&Text);
pub(crate) const OPERATION: Schema = Words(&["INSERT", "UPDATE", "DELETE"]);
pub(crate) const SIDE: Schema = Words(&["ancestor", "edit", "target"]);
pub(crate) const SHAPE: Schema = Maybe(&Dictionary("A GeoJSON geometry in longitude and latitude"));

pub(crate) const PROBLEM: Schema = Named(
    "Problem",
    &Object(&[
        ("type", Text),
        ("title", Text),
        ("status", Count),
        ("detail", Text),
        ("kind?", Text),
        ("hint?", Text),
        ("table?", Text),
        ("key?", Text),
        ("column?", Text),
        ("edit?", Count),
    ]),
);

pub(crate) const VALUES: Schema = Named(
    "Values",
    &Dictionary(
        "Cells by column. Decimals, integers beyond 2^53, NaN, dates, bytes and JSON documents are strings",
    ),
);

pub(crate) const COUNTS: Schema =
    Named("Counts", &Object(&[("inserted", Count), ("updated", Count), ("deleted", Count)]));

pub(crate) const TABLE_COUNTS: Schema =
    Named("TableCounts", &All(&[COUNTS, Object(&[("table", Text)])]));

pub(crate) const COLUMNS: Schema = List(&Named(
    "Column",
    &Object(&[("name", Text), ("type", Text), ("provisional", Flag), ("crs", MAYBE_TEXT)]),
));

pub(crate) const SCHEMA_CHANGES: Schema =
    List(&Named("SchemaChange", &Object(&[("change", Text), ("text", Text), ("column?", Text)])));

pub(crate) const CHANGE: Schema = Named(
    "Change",
    &Object(&[
        ("operation", OPERATION),
        ("key", Text),
        ("columns", TEXTS),
        ("old", Maybe(&VALUES)),
        ("new", Maybe(&VALUES)),
        ("old_map?", SHAPE),
        ("new_map?", SHAPE),
        ("shape_change?", Text),
    ]),
);

pub(crate) const STATE: Schema = Named(
    "State",
    &All(&[
        COUNTS,
        Object(&[
            ("id", Count),
            ("moment", Moment),
            ("author", Text),
            ("message", Text),
            ("version", Text),
            ("kind", Words(&["edit", "reconcile", "post", "posted"])),
            ("tables", List(&TABLE_COUNTS)),
        ]),
    ]),
);

pub(crate) const CONFLICT_SUMMARY: Schema = Named(
    "ConflictSummary",
    &Object(&[
        ("kind", Words(&geostrata_core::ConflictKind::NAMES)),
        ("table", Text),
        ("key", MAYBE_TEXT),
        ("columns", TEXTS),
        ("detail", Text),
    ]),
);

pub(crate) const OUTCOME: Schema = Named(
    "Outcome",
    &All(&[
        COUNTS,
        Object(&[
            ("version", Text),
            ("state?", Count),
            ("tables", List(&TABLE_COUNTS)),
            ("conflicts", Count),
            ("conflict_details?", List(&CONFLICT_SUMMARY)),
            ("renumbered?", List(&Object(&[("table", MAYBE_TEXT), ("old", Any), ("new", Any)]))),
        ]),
    ]),
);
