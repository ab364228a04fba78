//! Documents and their changes.

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use geostrata_edfi::{Address, Api, Listing, POSITION_HEADER, Written};
use geostrata_model::{Result, StateId};
use serde_json::json;

use super::problems::{refusal, typed};
use super::settings;
use crate::{Call, Problem, Reply};

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

/// The path of one document.
#[derive(serde::Deserialize)]
pub(super) struct Item {
    #[serde(flatten)]
    address: Address,
    id: String,
}

fn wants_snapshot(call: &Call) -> bool {
    call.header("use-snapshot").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

async fn read(
    call: Call,
    answer: impl FnOnce(&Call, Api<'_>) -> Result<Response> + Send + 'static,
) -> Reply {
    call.run(|call| {
        let api = Api::new(&call.session, &call.reference, settings(call))?;
        Ok(answer(call, if wants_snapshot(call) { api.use_snapshot()? } else { api })?)
    })
    .await
}

async fn read_changes(
    call: Call,
    answer: impl FnOnce(&Call, Api<'_>) -> Result<Response> + Send + 'static,
) -> Reply {
    if !settings(&call).change_queries {
        let off = Problem::new(StatusCode::NOT_FOUND, "change queries are switched off");
        return Ok(typed(off, "system:configuration:feature-disabled"));
    }
    read(call, answer).await
}

/// `edit` is also given the stamp that `If-Match` asks for.
async fn write<W: Future<Output = Result<Written>> + Send + 'static>(
    call: Call,
    body: Bytes,
    edit: impl FnOnce(Api<'_>, &[u8], Option<StateId>) -> Result<W> + Send + 'static,
    answer: impl FnOnce(Written) -> Response,
) -> Reply {
    if wants_snapshot(&call) {
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, "a snapshot cannot be changed");
        let mut response = typed(problem, "snapshots:method-not-allowed");
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET"));
        return Ok(response);
    }
    let method = call.method.clone();
    let written = call.queue(body.len(), move |call| {
        let tag = call.headers.get(header::IF_MATCH).filter(|tag| *tag != "*");
        // No row has the stamp of the empty database, so a tag that is not ours never matches.
        let expect = tag.map(|tag| tag.to_str().ok().and_then(stamp_of).unwrap_or(StateId::EMPTY));
        let writing =
            edit(Api::new(&call.session, &call.reference, settings(call))?, &body, expect);
        Ok(async { writing?.await })
    });
    Ok(written.await?.map_or_else(|error| refusal(error, &method), answer))
}

fn stamp_of(tag: &str) -> Option<StateId> {
    tag.trim().trim_start_matches("W/").trim_matches('"').parse().ok().map(StateId)
}

fn etag(stamp: Option<StateId>) -> AppendHeaders<Option<(header::HeaderName, String)>> {
    AppendHeaders(stamp.map(|stamp| (header::ETAG, format!("\"{stamp}\""))))
}

fn page(Listing { json, total, next }: Listing) -> Response {
    let total = total.map(|total| ("total-count", total.to_string()));
    let next = next.map(|token| ("next-page-token", token));
    (JSON, AppendHeaders(total.into_iter().chain(next)), json).into_response()
}

pub(super) async fn available(call: Call) -> Reply {
    read_changes(call, |call, api| {
        let all = api.available(call.header(POSITION_HEADER))?;
        let body = json!({ "oldestChangeVersion": all.oldest, "newestChangeVersion": all.newest });
        Ok(([(POSITION_HEADER, all.position)], Json(body)).into_response())
    })
    .await
}

pub(super) async fn documents(call: Call, Path(at): Path<Address>) -> Reply {
    read(call, move |call, api| api.documents(&at, &call.query).map(page)).await
}

pub(super) async fn deletes(call: Call, Path(at): Path<Address>) -> Reply {
    read_changes(call, move |call, api| api.deletes(&at, &call.query).map(page)).await
}

pub(super) async fn key_changes(call: Call, Path(at): Path<Address>) -> Reply {
    read_changes(call, move |call, api| api.key_changes(&at, &call.query).map(page)).await
}

pub(super) async fn partitions(call: Call, Path(at): Path<Address>) -> Reply {
    read(call, move |call, api| Ok((JSON, api.partitions(&at, &call.query)?).into_response())).await
}

pub(super) async fn document(call: Call, Path(item): Path<Item>) -> Reply {
    read(call, move |call, api| {
        let document = api.document(&item.address, &item.id)?;
        let mut held = call.header(header::IF_NONE_MATCH).unwrap_or_default().split(',');
        let tag = etag(Some(document.stamp));
        Ok(match held.any(|held| held == "*" || stamp_of(held) == Some(document.stamp)) {
            true => (StatusCode::NOT_MODIFIED, tag).into_response(),
            false => (JSON, tag, document.json).into_response(),
        })
    })
    .await
}

pub(super) async fn post(call: Call, Path(at): Path<Address>, body: Bytes) -> Reply {
    let base = call.base.clone();
    let answer = |written: Written| {
        let status = if written.created { StatusCode::CREATED } else { StatusCode::OK };
        let location = [(header::LOCATION, format!("{base}/data/v3{}", written.path))];
        (status, location, etag(written.stamp)).into_response()
    };
    write(call, body, move |api, body, expect| api.post(&at, body, expect), answer).await
}

pub(super) async fn put(call: Call, Path(Item { address, id }): Path<Item>, body: Bytes) -> Reply {
    let answer = |written: Written| (StatusCode::NO_CONTENT, etag(written.stamp)).into_response();
    write(call, body, move |api, body, expect| api.put(&address, &id, body, expect), answer).await
}

pub(super) async fn delete(call: Call, Path(Item { address, id }): Path<Item>) -> Reply {
    let answer = |_| StatusCode::NO_CONTENT.into_response();
    write(call, Bytes::new(), move |api, _, expect| api.delete(&address, &id, expect), answer).await
}
