//! What an operation is, and how one is read from JSON by its name.

use std::collections::BTreeMap;

use geostrata_load::Progress;
use geostrata_model::{Error, Result};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::{Caller, Connection, Files};

/// A request to do one thing.
pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// What it did or found.
    type Report: Serialize + DeserializeOwned + JsonSchema;

    /// Its name over HTTP and in Python, and its id in the OpenAPI document.
    const NAME: &'static str;

    /// Whether it never changes the database. A server limits the time of those that do not.
    const READS_ONLY: bool = false;

    /// Whether doing it again changes nothing more. It is then sent without an idempotency key, and
    /// a server need not keep its answer.
    const IS_IDEMPOTENT: bool = false;

    /// Whether it reaches other hosts, or files that do not travel. Its request may hold a
    /// password, so it is never sent to a server.
    const LOCAL_ONLY: bool = false;

    /// Whether this one may change the database.
    fn writes(&self) -> bool {
        !Self::READS_ONLY
    }

    /// The files that it reads and writes. Only these travel to and from a server.
    fn files(&self) -> Files {
        Files::default()
    }

    /// Does the work, where the database is.
    fn run(self, caller: &Caller<'_>) -> Result<Self::Report>;

    /// Has the work done, from where the user is. It is overridden where a step has to wait
    /// for a file to arrive.
    fn perform(self, connection: &Connection, progress: &dyn Progress) -> Result<Self::Report> {
        connection.send(self, progress)
    }
}

/// The members of a request's JSON object. They stay as they were sent, since a number's digits
/// may not survive being read as a float.
pub type Members = BTreeMap<String, Box<RawValue>>;

/// Any operation, with its report as JSON text.
pub trait Request: Send {
    /// See [`Operation::writes`].
    fn may_write(&self) -> bool;

    /// See [`Operation::files`].
    fn named_files(&self) -> Files;

    /// See [`Operation::run`].
    fn run_as(self: Box<Self>, caller: &Caller<'_>) -> Result<String>;

    /// See [`Connection::run`].
    fn run_on(self: Box<Self>, connection: &Connection, progress: &dyn Progress) -> Result<String>;
}

pub(crate) fn json_text(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|cause| Error::invalid("it cannot be written as JSON").because(cause))
}

impl<O: Operation> Request for O {
    fn may_write(&self) -> bool {
        self.writes()
    }

    fn named_files(&self) -> Files {
        self.files()
    }

    fn run_as(self: Box<Self>, caller: &Caller<'_>) -> Result<String> {
        json_text(&self.run(caller)?)
    }

    fn run_on(self: Box<Self>, connection: &Connection, progress: &dyn Progress) -> Result<String> {
        json_text(&connection.run(*self, progress)?)
    }
}

/// A kind of operation, for front ends that choose one by name.
#[derive(Clone, Copy)]
pub struct Verb {
    /// See [`Operation::NAME`].
    pub name: &'static str,
    /// Reads a request.
    pub read: fn(Members) -> Result<Box<dyn Request>>,
    /// The schema of its request, with the members at the top.
    pub request: fn(&mut SchemaGenerator) -> Schema,
    /// The schema of its report, or a reference to that.
    pub report: fn(&mut SchemaGenerator) -> Schema,
}

impl Verb {
    /// That of an operation.
    pub const fn of<O: Operation>() -> Self {
        Self {
            name: O::NAME,
            read: |members| Ok(Box::new(read_members::<O>(members)?)),
            request: O::json_schema,
            report: SchemaGenerator::subschema_for::<O::Report>,
        }
    }

    /// The one with this name.
    pub fn named(name: &str) -> Result<Self> {
        let missing = || Error::not_found(format!("there is no operation {name:?}"));
        crate::VERBS.iter().copied().find(|verb| verb.name == name).ok_or_else(missing)
    }
}

/// Reads a request. An unknown member is refused, since a misspelt filter would give every row. A
/// member that is null counts as absent, unless null means something for it.
pub fn read_members<T: DeserializeOwned + JsonSchema>(mut members: Members) -> Result<T> {
    let schema = T::json_schema(&mut SchemaSettings::default().into_generator());
    let none = serde_json::Map::new();
    let known = schema.get("properties").and_then(Json::as_object).unwrap_or(&none);
    if let Some(unknown) = members.keys().find(|name| !known.contains_key(*name)) {
        let error = Error::invalid(format!("there is no parameter {unknown:?}"));
        let names = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
        return Err(if known.is_empty() {
            error
        } else {
            error.with_hint(format!("it takes {names}"))
        });
    }
    let takes_null = |name: &str| {
        known[name]["type"].as_array().is_some_and(|types| types.contains(&"null".into()))
    };
    members.retain(|name, value| value.get() != "null" || takes_null(name));
    serde_json::from_str(&json_text(&members)?).map_err(|cause| wrong_request(&cause))
}

/// The error for a request whose JSON does not fit its type.
pub fn wrong_request(cause: &serde_json::Error) -> Error {
    // The position is one in a text that the user has never seen.
    let position = format!(" at line {} column {}", cause.line(), cause.column());
    let cause = cause.to_string();
    Error::invalid(format!("the request is wrong: {}", cause.trim_end_matches(&position)))
}
