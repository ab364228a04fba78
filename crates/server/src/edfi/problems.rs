//! Problems with the types and members that Ed-Fi gives them.

use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use geostrata_model::{Constraint, Error, ErrorKind};
use serde_json::json;

use crate::Problem;

/// Numbers the problems, so that a client's report can be found in the log.
static REFUSALS: AtomicU64 = AtomicU64::new(0);

/// Marks a response whose problem has a narrower type than its status tells.
#[derive(Clone, Copy)]
struct Type(&'static str);

pub(super) fn typed(problem: Problem, ty: &'static str) -> Response {
    let mut response = problem.into_response();
    response.extensions_mut().insert(Type(ty));
    response
}

/// The answer to a write that failed.
pub(super) fn refusal(error: Error, method: &Method) -> Response {
    let place = error.place();
    let ty = match (error.kind(), &place.rule) {
        (_, Some(Constraint::References { .. })) if method == Method::DELETE => {
            "data-conflict:dependent-item-exists"
        }
        (_, Some(Constraint::References { .. })) => "data-conflict:unresolved-reference",
        (ErrorKind::DuplicateKey, _) | (_, Some(Constraint::Unique { .. })) => {
            "data-conflict:non-unique-identity"
        }
        (ErrorKind::Invalid | ErrorKind::Constraint, _) if place.column.is_some() => {
            let path = format!("$.{}", place.column.as_deref().unwrap_or_default());
            let errors = json!({ path: [error.message()] });
            let problem = Problem::from(error).with("validationErrors", errors);
            return typed(problem, "bad-request:data-validation-failed");
        }
        _ => return Problem::from(error).into_response(),
    };
    typed(error.into(), ty)
}

/// Gives every refusal a JSON body with an Ed-Fi type.
pub(super) async fn in_edfi_terms(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 {
        return response;
    }
    let (mut head, _) = response.into_parts();
    let by_status = match status {
        StatusCode::UNAUTHORIZED => "security:authentication",
        StatusCode::FORBIDDEN => "security:authorization",
        StatusCode::NOT_FOUND => "not-found",
        StatusCode::METHOD_NOT_ALLOWED => "method-not-allowed",
        StatusCode::CONFLICT => "data-conflict",
        StatusCode::GONE => "change-queries:history-pruned",
        StatusCode::PRECONDITION_FAILED => "optimistic-lock-failed",
        _ if status.is_client_error() => "bad-request",
        _ => "system",
    };
    let ty = head.extensions.get().map_or(by_status, |Type(ty)| ty);
    let bare =
        || Problem::new(status, status.canonical_reason().unwrap_or_default().to_lowercase());
    let problem = head.extensions.remove::<Problem>().unwrap_or_else(bare);
    let number = REFUSALS.fetch_add(1, Ordering::Relaxed);
    let id = format!("{:x}-{number:x}", std::process::id());
    tracing::info!(correlation_id = id, problem = ty, cause = problem.cause, "Ed-Fi problem");
    let problem = problem.with("type", format!("urn:ed-fi:api:{ty}")).with("correlationId", id);
    let mut response = problem.into_response();
    for name in [header::ALLOW, header::RETRY_AFTER] {
        response.headers_mut().extend(head.headers.remove(&name).map(|value| (name, value)));
    }
    response
}
