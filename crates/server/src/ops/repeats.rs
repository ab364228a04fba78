//! The header `Idempotency-Key`: a write that is repeated with it gets the first answer.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt};
use geostrata_access::{FirstRequest, Repetition, Session};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::stop::{CLIENT_HAS_LEFT, StopOnDrop};
use crate::{App, Problem, Reply, Visit};

const HEADER: &str = "idempotency-key";
const LONGEST_KEY: usize = 255;
const LONGEST_ANSWER: usize = 4 << 20;
/// How often a repeat looks whether the first request has ended.
const GLANCE: Duration = Duration::from_millis(100);

/// An answer without its body, and what it was the answer to.
#[derive(Serialize, Deserialize)]
struct Head {
    request: String,
    /// The digest of the request's body, if all of that was read.
    body: Option<String>,
    status: u16,
    headers: Vec<(String, String)>,
}

/// The digest of a body that is being read, and whether it has ended.
#[derive(Clone, Default)]
struct BodyDigest(Arc<Mutex<(XxHash3_128, bool)>>);

impl BodyDigest {
    fn update(&self, change: impl FnOnce(&mut (XxHash3_128, bool))) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn of(&self, body: Body) -> Body {
        if body.is_end_stream() {
            self.update(|(_, has_ended)| *has_ended = true);
            return body;
        }
        let digest = self.clone();
        let mut chunks = body.into_data_stream();
        Body::from_stream(futures_util::stream::poll_fn(move |context| {
            let next = std::task::ready!(chunks.poll_next_unpin(context));
            digest.update(|(hasher, has_ended)| match &next {
                Some(chunk) => chunk.iter().for_each(|bytes| hasher.write(bytes)),
                None => *has_ended = true,
            });
            next.into()
        }))
    }

    fn finish(&self) -> Option<String> {
        let (hasher, has_ended) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner);
        has_ended.then(|| format!("{:x}", hasher.finish_128()))
    }
}

pub(crate) async fn answer_once(State(app): State<App>, request: Request, next: Next) -> Reply {
    let path = request.uri().path().to_ascii_lowercase();
    let signs_in = path == "/api/session" || path.starts_with("/oauth");
    if request.method().is_safe() || signs_in || !request.headers().contains_key(HEADER) {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let visit = Visit::from_request_parts(&mut parts, &app).await?;
    let Ok(Some(session)) = visit.session() else {
        // The route refuses it, in the terms of its own protocol.
        return Ok(next.run(Request::from_parts(parts, body)).await);
    };
    let key = visit.header(HEADER).filter(|key| (1..=LONGEST_KEY).contains(&key.len()));
    let key = key.ok_or_else(|| {
        Problem::bad(format!("an Idempotency-Key is 1 to {LONGEST_KEY} ASCII characters"))
    })?;
    let line = format!("{} {} {}", parts.method, visit.reference, parts.uri);
    let digest = BodyDigest::default();
    let body = digest.of(body);
    let first = match claim(&app, &session, key).await? {
        Ok(first) => first,
        Err(answer) => return repeat(&answer, &line, body, &digest).await,
    };
    // The request goes on without its client, to keep the answer of a write that has committed.
    // Until then, it stops as any other does.
    let unwanted = StopOnDrop::default();
    let run = async move {
        let response = next.run(Request::from_parts(parts, body)).await;
        keep(&app, first, response, (line, digest.finish())).await
    };
    let running = tokio::spawn(CLIENT_HAS_LEFT.scope(unwanted.0.clone(), run));
    running.await.map_err(|error| Problem::failed(error.to_string()))?
}

/// Claims a key, or gives its first answer. It waits for a request that is under way.
async fn claim(
    app: &App,
    session: &Session,
    key: &str,
) -> Result<Result<FirstRequest, Vec<u8>>, Problem> {
    let began = Instant::now();
    while began.elapsed() < app.config.limits.time {
        let (shared, session, key) = (app.clone(), session.clone(), key.to_owned());
        let look = move || Ok(shared.gate.clear_expired().and_then(|()| session.claim(&key))?);
        match app.turns.sign_in(look).await? {
            Repetition::First(first) => return Ok(Ok(*first)),
            Repetition::Answered(answer) => return Ok(Err(answer)),
            Repetition::Running => tokio::time::sleep(GLANCE).await,
        }
    }
    let problem = Problem::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "the first request with this key is still running",
    );
    Err(problem.with("hint", "send it again later, with the same key"))
}

async fn keep(
    app: &App,
    first: FirstRequest,
    response: Response,
    (request, body): (String, Option<String>),
) -> Reply {
    let status = response.status();
    let is_refusal = status.is_client_error()
        || response.extensions().get::<Problem>().is_some_and(Problem::changed_nothing);
    let length =
        response.headers().get("content-length").and_then(|it| it.to_str().ok()?.parse().ok());
    let length = length.or(response.body().size_hint().exact());
    if is_refusal {
        // If the key stays, a repeat is judged by the states made since.
        let _ = app.turns.sign_in(|| Ok(first.refused()?)).await;
        return Ok(response);
    }
    if status.is_server_error() || length.is_none_or(|length| length > LONGEST_ANSWER as u64) {
        return Ok(response);
    }
    let (parts, answer) = response.into_parts();
    let answer = axum::body::to_bytes(answer, LONGEST_ANSWER).await;
    let answer = answer.map_err(|cause| Problem::failed(cause.to_string()))?;
    let headers = parts
        .headers
        .iter()
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
    let head = Head { request, body, status: status.as_u16(), headers: headers.collect() };
    let stored = [serde_json::json!(head).to_string().as_bytes(), b"\n", &answer].concat();
    // The write has been done, so its client is answered even if the answer cannot be kept.
    let _ = app.turns.sign_in(|| Ok(first.answered(stored)?)).await;
    Ok(Response::from_parts(parts, answer.into()))
}

async fn repeat(stored: &[u8], request: &str, body: Body, digest: &BodyDigest) -> Reply {
    let mut halves = stored.splitn(2, |&byte| byte == b'\n');
    let head = serde_json::from_slice::<Head>(halves.next().unwrap_or_default());
    let head = head.map_err(|cause| Problem::failed(cause.to_string()))?;
    let read = body.into_data_stream().try_for_each(async |_| Ok(())).await;
    read.map_err(|_| Problem::bad("the request was broken off"))?;
    if head.request != request || head.body.is_some() && head.body != digest.finish() {
        let problem = Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "this Idempotency-Key belongs to another request",
        );
        return Err(problem.with("hint", "give each request a key of its own"));
    }
    let status = StatusCode::from_u16(head.status).unwrap_or(StatusCode::OK);
    let mut response =
        (status, Body::from(halves.next().unwrap_or_default().to_vec())).into_response();
    let headers = head.headers.iter().filter_map(|(name, value)| {
        HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
    });
    response.headers_mut().extend(headers);
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    Ok(response)
}
