//! A request's members, from its path, its query and its body.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use axum::http::{StatusCode, header};
use geostrata_ops::values::words_of;
use geostrata_ops::{Members, read_members};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use serde_json::{Map, Value as Json, json};

use super::route::{JSON, Route, Work};
use crate::{Problem, Visit};

/// The members that name a file on the user's machine, or wait for one to arrive there. Only the
/// command line and Python have such files.
const FOR_CLIENTS: &[&str] =
    &["file", "files", "more", "out", "errors", "rejected", "overwrite", "child_version"];

/// How an uploaded file is named.
#[derive(JsonSchema, serde::Deserialize)]
pub(super) struct Uploaded {
    /// The file's name, whose extension says what it is
    pub name: String,
}

/// Which file is downloaded.
#[derive(JsonSchema, serde::Deserialize)]
pub(super) struct Downloaded {
    /// The file's extension; zip holds Shapefiles, and csv.zip a CSV file with the record that it needs to come back
    #[schemars(extend("enum" = ["gpkg", "parquet", "geojson", "geojsonl", "csv", "tsv", "xlsx", "sqlite", "fgb", "zip", "csv.zip"]))]
    pub format: String,
}

/// What a route takes.
pub(super) struct Parameters {
    pub summary: Json,
    /// The schema of each.
    pub properties: Map<String, Json>,
    pub required: Vec<String>,
}

fn has_type(schema: &Json, name: &str) -> bool {
    let mut branches = ["oneOf", "anyOf"].iter().filter_map(|it| schema[it].as_array()).flatten();
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|types| types.contains(&name.into()))
        || branches.any(|branch| has_type(branch, name))
}

/// The value that a parameter's text stands for.
fn typed(name: &str, text: &str, schema: &Json) -> Result<Json, Problem> {
    let words = if has_type(schema, "boolean") {
        vec!["true".into(), "false".into()]
    } else {
        words_of(schema)
    };
    // A commit type may be spelt with capitals and spaces.
    let is_word =
        |word: &String| word == text || *word == text.to_lowercase().replace([' ', '_'], "-");
    let value = match has_type(schema, "string") {
        true => (words.is_empty() || words.iter().any(is_word)).then(|| text.into()),
        false if has_type(schema, "boolean") => text.parse::<bool>().ok().map(Json::from),
        false => text.parse::<u64>().ok().map(Json::from),
    };
    value.ok_or_else(|| {
        let hint = (!words.is_empty()).then(|| format!("give one of {}", words.join(", ")));
        Problem::bad(format!("{text:?} is not a valid value for {name}")).with("hint", hint)
    })
}

impl Parameters {
    /// Whether a parameter is a family of them, each named after it, a dot and a column.
    pub fn is_family(schema: &Json) -> bool {
        has_type(schema, "object")
    }

    fn unknown(&self, name: &str) -> Problem {
        let names = Vec::from_iter(self.properties.keys().map(String::as_str)).join(", ");
        let hint = (!names.is_empty()).then(|| format!("it takes {names}"));
        Problem::bad(format!("there is no parameter {name:?}")).with("hint", hint)
    }

    /// Refuses what is not as described, since a misspelt filter would give every row.
    fn of_query<'a>(
        &self,
        query: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Map<String, Json>, Problem> {
        let mut members = Map::new();
        for (given, text) in query {
            let (name, column) =
                given.split_once('.').map_or((given, None), |(name, rest)| (name, Some(rest)));
            let schema =
                self.properties.get(name).filter(|it| Self::is_family(it) == column.is_some());
            let schema = schema.ok_or_else(|| self.unknown(given))?;
            let slot = members.entry(name).or_insert(Json::Null);
            let slot = match column {
                Some(column) => &mut slot[column],
                None => slot,
            };
            match slot {
                Json::Array(earlier) => earlier.push(text.into()),
                Json::Null if column.is_some() => *slot = text.into(),
                Json::Null if schema["type"] == "array" => *slot = json!([text]),
                Json::Null => *slot = typed(name, text, schema)?,
                _ => return Err(twice(given)),
            }
        }
        Ok(members)
    }
}

fn twice(name: &str) -> Problem {
    Problem::bad(format!("the parameter {name} is given twice"))
}

/// The JSON object in a body. No body is an empty object.
fn of_body(visit: &Visit, body: &[u8]) -> Result<Members, Problem> {
    let media = visit.header(header::CONTENT_TYPE).and_then(|kind| kind.split(';').next());
    match body.trim_ascii() {
        [] => Ok(Members::new()),
        _ if !media.is_some_and(|media| media.trim().eq_ignore_ascii_case(JSON)) => {
            Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("the body has to be sent as {JSON}"),
            ))
        }
        body @ [b'{', ..] => serde_json::from_slice(body)
            .map_err(|cause| Problem::bad(format!("the body is wrong: {cause}"))),
        _ => Err(Problem::bad("the body has to be a JSON object")),
    }
}

/// Sets a member, and says whether there was none of its name.
pub(super) fn set(members: &mut Members, name: &str, value: &Json) -> bool {
    members.insert(name.to_owned(), to_raw_value(value).expect("JSON can be written")).is_none()
}

/// Takes some members out, and reads them by themselves.
pub(super) fn take<T: DeserializeOwned + JsonSchema>(
    members: &mut Members,
    name: &str,
) -> Result<T, Problem> {
    Ok(read_members(members.remove_entry(name).into_iter().collect())?)
}

impl Route {
    pub(super) fn parameters(&self, generator: &mut SchemaGenerator) -> Parameters {
        let own = (self.request)(generator).to_value();
        let more = match self.work {
            Work::Upload(..) => Uploaded::json_schema(generator).to_value(),
            Work::Download(_) => Downloaded::json_schema(generator).to_value(),
            _ => Json::Null,
        };
        let both = [&more, &own];
        let is_offered = |name: &str| !FOR_CLIENTS.contains(&name);
        let properties = both.iter().filter_map(|it| it["properties"].as_object()).flatten();
        let required = both.iter().filter_map(|it| it["required"].as_array()).flatten();
        Parameters {
            summary: own["description"].clone(),
            properties: properties
                .filter(|(name, _)| is_offered(name))
                .map(|(a, b)| (a.clone(), b.clone()))
                .collect(),
            required: required
                .filter_map(Json::as_str)
                .filter(|it| is_offered(it))
                .map(Into::into)
                .collect(),
        }
    }

    fn remembered_parameters(&self) -> Arc<Parameters> {
        static KNOWN: LazyLock<Mutex<HashMap<&str, Arc<Parameters>>>> =
            LazyLock::new(Mutex::default);
        let derive = || {
            let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
            Arc::new(self.parameters(&mut settings.into_generator()))
        };
        KNOWN
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(self.line)
            .or_insert_with(derive)
            .clone()
    }

    /// The members of a request, given the value of its path's parameter and its body.
    pub(crate) fn members(
        &self,
        visit: &Visit,
        in_path: Option<&str>,
        body: &[u8],
    ) -> Result<Members, Problem> {
        let parameters = self.remembered_parameters();
        let mut members = if self.has_json_body() { of_body(visit, body)? } else { Members::new() };
        if let Some(name) = members.keys().find(|name| !parameters.properties.contains_key(*name)) {
            return Err(parameters.unknown(name));
        }
        let from_path = self.path_parameter().map(|(_, member)| member).zip(in_path);
        let query = visit.query.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        for (name, value) in parameters.of_query(from_path.into_iter().chain(query))? {
            set(&mut members, &name, &value).then_some(()).ok_or_else(|| twice(&name))?;
        }
        match parameters.required.iter().find(|name| !members.contains_key(*name)) {
            Some(missing) => Err(Problem::bad(format!("the parameter {missing} is needed"))),
            None => Ok(members),
        }
    }
}
