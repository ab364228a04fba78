//! Read-only SQL, on what the caller may see.

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get, post};
use geostrata_load::json;
use geostrata_model::{ErrorKind, Value};
use geostrata_sql::{Cancel, Limits, Sql};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::api::request::{AT, GEOMETRY, Request, spelling};
use crate::api::route::{Parameter, Route};
use crate::api::schema::Schema::{self, Any, Closed, Count, Flag, List, Named, Object, Text};
use crate::api::schema::{COLUMNS, VALUES};
use crate::stop::StopOnDrop;
use crate::{App, Call, Problem, Reply};

/// A longer text would take long to plan, and planning cannot be stopped.
const LONGEST_QUERY: usize = 256 << 10;

const QUERY: Parameter = Parameter::new("query", Text, "One SQL query").required();
const LIMIT: Parameter =
    Parameter::new("limit", Count, "The most rows to give; the server's page limit if absent");
const ANSWER: Schema =
    Named("Answer", &Object(&[("columns", COLUMNS), ("rows", List(&VALUES)), ("truncated", Flag)]));

pub(crate) const ROUTES: &[Route] = &[
    Route::new("GET /api/sql", "query", "Run a query that only reads")
        .query(&[QUERY, AT, LIMIT, GEOMETRY])
        .answers(ANSWER)
        .streamed(handler),
    Route::new(
        "POST /api/sql",
        "queryWithParameters",
        "Run a query, with values for $1, $2 and so on",
    )
    .query(&[AT, LIMIT, GEOMETRY])
    .body(Closed(&[("query", Text), ("parameters?", List(&Any))]))
    .answers(ANSWER)
    .streamed(handler),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    query: String,
    parameters: Option<Vec<Json>>,
}

#[derive(Serialize)]
struct Answer<'a> {
    columns: Json,
    rows: Vec<json::Values<'a>>,
    truncated: bool,
}

fn handler(route: &'static Route) -> MethodRouter<App> {
    let handle = move |call: Call, body: Result<Bytes, BytesRejection>| async move {
        route.check(&call)?;
        let body = body.map_err(|refusal| Problem::new(refusal.status(), refusal.body_text()))?;
        let guard = StopOnDrop::default();
        let cancel = guard.0.clone().into();
        let request = |call: &Call| Request { call: call.clone(), name: String::new(), body };
        call.read(move |call| answer(&request(call), cancel)).await
    };
    if route.body.is_some() { post(handle) } else { get(handle) }
}

fn parameter(json: Json) -> Result<Value, Problem> {
    let whole = json.as_i64().map(Value::Integer);
    let number = whole.or(json.as_f64().filter(|_| json.is_f64()).map(Value::Float));
    match json {
        Json::Null => Ok(Value::Null),
        Json::Bool(value) => Ok(value.into()),
        Json::String(text) => Ok(text.into()),
        _ => {
            number.ok_or_else(|| Problem::bad("a parameter is text, a number, true, false or null"))
        }
    }
}

fn answer(request: &Request, cancel: Cancel) -> Reply {
    let Question { query, parameters } = match request.text(QUERY.name) {
        Some(query) if request.method != Method::POST => {
            Question { query: query.into(), parameters: None }
        }
        _ => request.json()?,
    };
    if query.len() > LONGEST_QUERY {
        let detail = format!("a query may have at most {LONGEST_QUERY} bytes");
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    let limits = &request.app.config.limits;
    let limit = request.parsed(LIMIT.name)?.unwrap_or(limits.page);
    if limit > limits.page {
        return Err(Problem::bad(format!("limit can be at most {}", limits.page)));
    }
    let parameters = parameters.into_iter().flatten().map(parameter).collect::<Result<_, _>>()?;
    let sql = Sql::new(request.session.clone())
        .at(request.text(AT.name).unwrap_or(&request.reference))
        .parameters(parameters)
        .limits(Limits { time: None, memory: Some(limits.sql_memory) })
        .cancel_with(cancel);
    let read = || {
        let answer = sql.query(&query)?;
        Ok((json::loose_columns(answer.fields()), answer.first(limit)?))
    };
    // Nothing is written, so a refusal is about the query, and not about the data's state.
    let (columns, (rows, truncated)) =
        read().map_err(|error: geostrata_model::Error| match error.kind() {
            ErrorKind::Refused => {
                Problem::bad(error.to_string()).with("kind", error.kind()).with_advice(&error)
            }
            _ => error.into(),
        })?;
    let rows = rows.iter().map(|row| spelling(request).values(&columns, row)).collect();
    Ok(axum::Json(Answer { columns: json::described(&columns), rows, truncated }).into_response())
}
