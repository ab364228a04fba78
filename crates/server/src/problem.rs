//! Errors as problem details (RFC 9457).

use std::any::Any;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use geostrata_model::{Constraint, Error, ErrorKind, Wording};
use geostrata_ops::Offer;
use serde_json::{Map, Value as Json, json};

/// What a handler answers.
pub(crate) type Reply = Result<Response, Problem>;

/// A refusal or failure.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub status: StatusCode,
    members: Map<String, Json>,
    /// What only the log is told.
    pub cause: Option<String>,
}

/// Problem details (RFC 9457).
#[derive(schemars::JsonSchema)]
#[schemars(rename = "Problem")]
#[expect(dead_code, reason = "it describes the members that `Problem::with` sets")]
pub(crate) struct Details {
    r#type: String,
    title: String,
    status: u16,
    /// What failed.
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<ErrorKind>,
    /// The next step.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    /// The options that the hint names.
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<Vec<Offer>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<String>,
    /// The row or line of an uploaded file, or the number of an edit, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<u64>,
    /// The index of an edit, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    edit: Option<u64>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, members: Map::new(), cause: None }
            .with("type", "about:blank")
            .with("title", status.canonical_reason())
            .with("status", status.as_u16())
            .with("detail", detail.into())
    }

    pub fn bad(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    /// The answer to a caller without credentials.
    pub fn stranger() -> Self {
        let hint = "send a key and its secret with HTTP Basic, or a token from /oauth/token";
        Self::new(StatusCode::UNAUTHORIZED, "this needs credentials").with("hint", hint)
    }

    /// A failure whose cause only the log is told.
    pub fn failed(cause: String) -> Self {
        let detail = "the server failed; its log says why";
        Self { cause: Some(cause), ..Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail) }
    }

    pub fn panicked(panic: Box<dyn Any + Send>) -> Self {
        Self::failed(panic_text(&*panic))
    }

    /// Whether the server was only too busy. After any other failure of its own, a write may have
    /// committed all the same.
    pub fn changed_nothing(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
            && self.members.get("kind") != Some(&json!(ErrorKind::Unavailable))
    }

    /// Adds the index of the edit that is at fault.
    pub fn at_edit(self) -> Self {
        let index = self.members.get("row").and_then(Json::as_u64).map(|row| row - 1);
        self.with("edit", index)
    }

    /// The same, with what `reword` makes of its JSON.
    pub fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        let members = serde_json::from_str(&reword(json!(self.members).to_string()));
        Self { members: members.unwrap_or(self.members), ..self }
    }

    /// Sets a member, unless the value is null.
    pub fn with(mut self, name: &str, value: impl serde::Serialize) -> Self {
        let value = json!(value);
        if !value.is_null() {
            self.members.insert(name.to_owned(), value);
        }
        self
    }
}

impl Problem {
    /// Adds the error's next step, in the words of HTTP.
    pub fn with_advice(self, error: &Error) -> Self {
        let options = Some(Offer::all(error.advice(), Wording::Http)).filter(|all| !all.is_empty());
        self.with("hint", error.advice().map(|hint| hint.worded(Wording::Http)))
            .with("options", options)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let place = error.place();
        let status = match (error.kind(), &place.rule) {
            (ErrorKind::Invalid, _) => StatusCode::BAD_REQUEST,
            (_, Some(Constraint::Unique { .. } | Constraint::References { .. })) => {
                StatusCode::CONFLICT
            }
            (_, Some(_)) => StatusCode::BAD_REQUEST,
            (ErrorKind::NotFound, _) => StatusCode::NOT_FOUND,
            (ErrorKind::Forbidden, _) => StatusCode::FORBIDDEN,
            (ErrorKind::Stale, _) => StatusCode::PRECONDITION_FAILED,
            (ErrorKind::DuplicateKey | ErrorKind::Constraint | ErrorKind::Refused, _) => {
                StatusCode::CONFLICT
            }
            (ErrorKind::Pruned, _) => StatusCode::GONE,
            (ErrorKind::Busy | ErrorKind::Unavailable, _) => StatusCode::SERVICE_UNAVAILABLE,
            (ErrorKind::Damaged | ErrorKind::Io, _) => {
                // The message names the server's files.
                return Self::failed(error.in_full()).with("kind", error.kind());
            }
        };
        let at = place.column.as_ref().map(|column| format!("{column}: ")).unwrap_or_default();
        Self::new(status, format!("{at}{}", error.message()))
            .with("kind", error.kind())
            .with_advice(&error)
            .with("row", place.position.map(geostrata_model::Position::number))
            .with("table", &place.table)
            .with("key", &place.key)
            .with("column", &place.column)
    }
}

impl serde::Serialize for Problem {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.members.serialize(serializer)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let kind = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (self.status, kind, json!(self.members).to_string()).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // For the layers that log it, or put it in a protocol's own terms.
        response.extensions_mut().insert(self);
        response
    }
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("panic: {}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default())
}
