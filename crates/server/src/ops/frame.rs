//! What every answer gets: safe headers, problem details, a line in the log and a count.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::{Extensions, HeaderMap, HeaderValue, StatusCode, Version, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tower_http::compression::predicate::SizeAbove;
use tower_http::compression::{CompressionLayer, CompressionLevel, Predicate};

use super::Peer;
use crate::{App, Gzip, Problem};

/// What is learned about a request on its way in.
pub(crate) struct Trace {
    /// The host and port that it was sent to.
    pub host: String,
    pub user: OnceLock<String>,
    /// Whether some of the body has yet to be read.
    pub unread: AtomicBool,
    route: OnceLock<MatchedPath>,
}

impl Trace {
    pub fn of(request: &Extensions) -> &Arc<Self> {
        request.get().expect("every request is traced")
    }
}

/// Marks an answer to be compressed.
#[derive(Clone)]
struct Compress;

pub(crate) async fn note_route(request: Request) -> Request {
    if let Some(route) = request.extensions().get::<MatchedPath>() {
        Trace::of(request.extensions()).route.get_or_init(|| route.clone());
    }
    request
}

pub(crate) async fn frame(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let (began, answering) = (Instant::now(), peer.answering());
    let (method, uri, headers) =
        (request.method().clone(), request.uri().clone(), request.headers());
    let host = match headers.get(header::HOST) {
        Some(host) => String::from_utf8_lossy(host.as_bytes()).into_owned(),
        None => uri.authority().map_or("localhost", |authority| authority.as_str()).to_owned(),
    };
    let forwarded = headers.get("x-forwarded-for").cloned();
    // A browser would answer a Basic challenge with a dialog of its own.
    let browser = headers.contains_key("sec-fetch-mode") || headers.contains_key(header::REFERER);
    let unread = AtomicBool::new(!request.body().is_end_stream());
    let trace = Arc::new(Trace { host, unread, user: OnceLock::new(), route: OnceLock::new() });
    request.extensions_mut().insert(trace.clone());

    let mut response = as_problem(next.run(request).await).await;
    let status = response.status();
    add_headers(response.headers_mut(), status);
    if status == StatusCode::UNAUTHORIZED && !browser {
        let basic = HeaderValue::from_static("Basic realm=\"Geostrata\"");
        response.headers_mut().append(header::WWW_AUTHENTICATE, basic);
    }
    // The connection ends with the unread body, so the client must not send its next request there.
    let is_unread = trace.unread.load(Ordering::Relaxed);
    // Clients that are turned away must not keep the connections that others need.
    let is_turned_away = status == StatusCode::SERVICE_UNAVAILABLE;
    if is_turned_away && !is_unread {
        peer.close_at_once();
    }
    if is_unread || is_turned_away {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let wanted = match app.config.gzip {
        Gzip::Distant => !is_near(peer.address.ip()),
        gzip => gzip == Gzip::Always,
    };
    if wanted && compresses_well(response.headers()) {
        response.extensions_mut().insert(Compress);
    }

    let (route, took) = (trace.route.get().map_or("other", MatchedPath::as_str), began.elapsed());
    app.monitor.answered(&method, route, status, took);
    // The query is left out: it may hold a sign-in code, or the values that someone looks for.
    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(
                method = method.as_str(),
                path = uri.path(),
                status = status.as_u16(),
                ms = took.as_micros() as f64 / 1000.0,
                user = trace.user.get().map(String::as_str),
                peer = %peer.address.ip(),
                forwarded_for = forwarded.as_ref().and_then(|value| value.to_str().ok()),
                cause = response.extensions().get::<Problem>().and_then(|p| p.cause.as_deref()),
                "request"
            )
        };
    }
    match route {
        _ if status.is_server_error() => log!(error),
        "/health" | "/metrics" if status.is_success() => log!(debug),
        _ => log!(info),
    }

    if response.body().size_hint().exact().is_some() {
        return response;
    }
    // Between the pieces of a stream, it is not the client that is slow.
    let hold = move |_: &_| _ = &answering;
    response.map(|body| Body::from_stream(body.into_data_stream().inspect(hold)))
}

/// Turns the framework's own refusals, which are plain text or empty, into problem details.
async fn as_problem(response: Response) -> Response {
    let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    let plain = kind.is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if status.as_u16() < 400 || !plain {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
    let problem = match (status, String::from_utf8_lossy(&text).trim()) {
        (StatusCode::INTERNAL_SERVER_ERROR, cause) => Problem::failed(cause.to_owned()),
        (StatusCode::METHOD_NOT_ALLOWED, "") => {
            Problem::new(status, "this address takes only the methods in the Allow header")
        }
        (_, "") => Problem::new(status, status.canonical_reason().unwrap_or_default()),
        (_, detail) => Problem::new(status, detail),
    };
    let (own, body) = problem.into_response().into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.extend(own.headers);
    head.extensions.extend(own.extensions);
    Response::from_parts(head, body)
}

fn add_headers(headers: &mut HeaderMap, status: StatusCode) {
    let usual = [
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "private, no-cache"),
    ];
    let retry = (status == StatusCode::SERVICE_UNAVAILABLE).then_some(("retry-after", "5"));
    for (name, value) in usual.into_iter().chain(retry) {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    // What a browser keeps for one account must not be shown to the next.
    if !headers[header::CACHE_CONTROL].as_bytes().starts_with(b"public") {
        headers.append(header::VARY, HeaderValue::from_static("authorization, cookie"));
    }
}

fn is_near(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_private() || ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}

fn compresses_well(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or_default();
    let loose = ["json", "xml", "text", "javascript", "vector-tile", "arrow"];
    loose.iter().any(|word| kind.contains(word)) && !kind.contains("event-stream")
}

pub(crate) fn gzip() -> CompressionLayer<impl Predicate + Send + Sync + 'static> {
    let marked = |_: StatusCode, _: Version, _: &HeaderMap, marks: &Extensions| {
        marks.get::<Compress>().is_some()
    };
    let layer = CompressionLayer::new().quality(CompressionLevel::Fastest);
    layer.compress_when(SizeAbove::new(1024).and(marked))
}
