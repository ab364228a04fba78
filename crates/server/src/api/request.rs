//! Reading requests and making answers, in the ways that several routes share.

use axum::body::Bytes;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use geostrata_core::{Outcome, Reference};
use geostrata_load::Loss;
use geostrata_load::json::{self, Shapes, Spelling};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::route::{JSON, Parameter};
use super::schema::Schema::{Count, Flag, Text, Words};
use crate::{Call, Problem, Reply, Visit};

/// How long a page is unless the request says, and how many conflicts an outcome describes.
pub(super) const PAGE: usize = 100;

pub(crate) const AT: Parameter =
    Parameter::new("at", Text, "A version, or VERSION@X for a state id, a marker or a moment");
pub(crate) const OFFSET: Parameter = Parameter::new("offset", Count, "How many to skip");
pub(crate) const LIMIT: Parameter =
    Parameter::new("limit", Count, "The most to list; 100 if absent");
pub(crate) const TABLE: Parameter = Parameter::new("table", Text, "Only this table");
pub(crate) const KEY: Parameter = Parameter::new("key", Text, "A row's key, as one CSV record");
pub(crate) const GEOMETRY: Parameter = Parameter::new(
    "geometry",
    Words(&["geojson", "wkt", "summary"]),
    "How geometry cells are written. With geojson, one with arcs or measures is still WKT",
);
pub(crate) const ACCEPT_LOSS: Parameter =
    Parameter::new("accept_loss", Flag, "Change values that do not fit, instead of refusing them");

/// A request whose query has been checked against its route.
pub(crate) struct Request {
    pub call: Call,
    /// The path's parameter, if it has one.
    pub name: String,
    pub body: Bytes,
}

impl std::ops::Deref for Request {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl Request {
    /// The JSON object in the body. No body is an empty object.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let media = self.header(header::CONTENT_TYPE).and_then(|kind| kind.split(';').next());
        let body = match self.body.trim_ascii() {
            [] => b"{}",
            _ if !media.is_some_and(|media| media.trim().eq_ignore_ascii_case(JSON)) => {
                let detail = format!("the body has to be sent as {JSON}");
                return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
            }
            body @ [b'{', ..] => body,
            _ => return Err(Problem::bad("the body has to be a JSON object")),
        };
        serde_json::from_slice(body)
            .map_err(|cause| Problem::bad(format!("the body is wrong: {cause}")))
    }

    /// What the parameter `at` names, or else the path.
    pub fn at(&self) -> Result<Reference, Problem> {
        Ok(self.session.reference(self.text(AT.name).unwrap_or(&self.reference))?)
    }

    /// The offset and the limit.
    pub fn page(&self) -> Result<(usize, usize), Problem> {
        let most = self.app.config.limits.page;
        match self.parsed(LIMIT.name)?.unwrap_or(PAGE.min(most)) {
            limit if limit > most => Err(Problem::bad(format!("limit can be at most {most}"))),
            limit => Ok((self.parsed(OFFSET.name)?.unwrap_or(0), limit)),
        }
    }
}

pub(crate) fn flag(visit: &Visit, name: &str) -> bool {
    visit.text(name) == Some("true")
}

/// A comma-separated list.
pub(super) fn list(visit: &Visit, name: &str) -> Option<Vec<String>> {
    visit.text(name).map(|names| names.split(',').map(str::to_owned).collect())
}

pub(super) fn loss(visit: &Visit) -> Loss {
    Loss::accepted_if(flag(visit, ACCEPT_LOSS.name))
}

pub(crate) fn spelling(visit: &Visit) -> Spelling {
    Spelling::Web(match visit.text(GEOMETRY.name) {
        Some("wkt") => Shapes::Wkt,
        Some("summary") => Shapes::Summary,
        _ => Shapes::GeoJson,
    })
}

/// What a write to a version did.
pub(super) fn outcome(version: &str, outcome: &Outcome) -> Json {
    json::outcome(version, outcome, PAGE, Spelling::Web(Shapes::default()))
}

pub(super) fn ok(answer: impl Serialize) -> Reply {
    Ok(axum::Json(answer).into_response())
}

pub(super) fn created(answer: Json) -> Reply {
    Ok((StatusCode::CREATED, axum::Json(answer)).into_response())
}
