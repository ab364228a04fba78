//! Keeping other sites' pages from using a visitor's browser against the server.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, Any, CorsLayer};

use super::Trace;
use crate::{App, Config, Problem, Reply};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

pub(crate) async fn check_source(State(app): State<App>, request: Request, next: Next) -> Reply {
    let host = &Trace::of(request.extensions()).host;
    check_host(&app.config, host)?;
    if !request.method().is_safe() && !may_write(&app.config, host, &request) {
        let detail = "a page of another site may not write to this server";
        return Err(Problem::new(StatusCode::FORBIDDEN, detail)
            .with("hint", "add its origin to cors_origins, or set public_url behind a proxy"));
    }
    Ok(next.run(request).await)
}

/// A site can point its own name at loopback, and so become the server's origin. It cannot do that
/// with an address or with `localhost`.
fn check_host(config: &Config, host: &str) -> Result<(), Problem> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
    let authority = host.parse::<Authority>().ok().filter(|_| host.chars().all(plain));
    let authority = authority.ok_or_else(|| Problem::bad("the Host header is malformed"))?;
    let name = authority.host().trim_end_matches('.').to_ascii_lowercase();
    let public = || config.public()?.0.split_once("://")?.1.parse::<Authority>().ok();
    let known = (!config.listen.ip().to_canonical().is_loopback() && config.hosts.is_empty())
        || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || name.rsplit('.').next() == Some("localhost")
        || config.hosts.iter().any(|host| host.eq_ignore_ascii_case(&name))
        || public().is_some_and(|public| public.host() == name);
    known.then_some(()).ok_or_else(|| {
        Problem::new(StatusCode::MISDIRECTED_REQUEST, format!("this server is not {name}"))
            .with("hint", "set public_url or hosts in its configuration")
    })
}

/// Browsers say where a request comes from, and pages cannot change that. Other clients say
/// nothing, and have no credentials but their own.
fn may_write(config: &Config, host: &str, request: &Request) -> bool {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let origin = text(header::ORIGIN);
    let own = match (text(FETCH_SITE), origin) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, None) => true,
        (None, Some(origin)) => {
            config.public().is_some_and(|(public, _)| public == origin)
                || origin.split_once("://").is_some_and(|(_, at)| at.eq_ignore_ascii_case(host))
        }
    };
    let listed = |origin: &str| config.cors_origins.iter().any(|listed| listed == origin);
    // A browser never adds a token by itself, as it does a cookie or a password.
    let scheme = text(header::AUTHORIZATION).and_then(|value| value.split(' ').next());
    let has_token = scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("bearer"));
    own || origin.is_some_and(|origin| origin != "*" && listed(origin))
        || (has_token && listed("*"))
}

/// The layer would take any OPTIONS for a preflight, but QGIS sends one to learn what it may edit.
pub(crate) async fn share(
    State(cors): State<Option<CorsLayer>>,
    request: Request,
    next: Next,
) -> Response {
    let preflight = request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    match cors.filter(|_| preflight || request.method() != Method::OPTIONS) {
        Some(cors) => {
            cors.layer(next).oneshot(request).await.unwrap_or_else(|never| match never {})
        }
        None => next.run(request).await,
    }
}

/// Lets the listed origins read answers, though never with the visitor's cookie.
pub(crate) fn cors(config: &Config) -> Option<CorsLayer> {
    let origins = match &config.cors_origins[..] {
        [] => return None,
        all if all.iter().any(|origin| origin == "*") => AllowOrigin::any(),
        all => AllowOrigin::list(all.iter().flat_map(|origin| HeaderValue::from_str(origin))),
    };
    let layer = CorsLayer::new()
        .allow_origin(origins)
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(Any);
    Some(layer.max_age(Duration::from_secs(600)))
}
