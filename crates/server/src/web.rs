//! The web page, which the build script has made or found.

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};

use crate::{App, Problem, Reply, Visit};

static PAGE: Dir<'_> = include_dir!("$STRATA_PAGE");

const MISSING: &str = concat!(
    "<!doctype html><html lang=en><meta charset=utf-8><title>Geostrata</title>",
    "<h1>This build has no web page</h1><p>When <code>strata</code> was built, ",
    env!("STRATA_PAGE_MISSING"),
    ".<p>Install Node.js 20.19 or later, run <code>cargo clean --release -p geostrata-server</code> ",
    "and build again. Or set <code>STRATA_WEB_DIST</code> to a ready-made page. ",
    "The APIs work without it.",
);

pub(crate) fn routes() -> Router<App> {
    Router::new().route("/assets/{name}", get(asset))
}

pub(crate) fn page(visit: &Visit) -> Response {
    // The page finds its files relative to the root, and holds the version in its own address.
    if visit.base != visit.root {
        let (name, at) = visit.reference.split_once('@').unwrap_or((&visit.reference, ""));
        let pairs = [("version", name), ("at", at)].into_iter().filter(|pair| !pair.1.is_empty());
        let view = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        return Redirect::to(&format!("{}/#/map?{view}", visit.root)).into_response();
    }
    let html = PAGE.get_file("index.html").map_or(MISSING.as_bytes(), |file| file.contents());
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy(visit.app.config.base_map.as_deref())),
        (header::CACHE_CONTROL, "no-cache".to_owned()),
    ];
    (headers, Html(html)).into_response()
}

async fn asset(Path(name): Path<String>, visit: Visit) -> Reply {
    let find = |suffix| PAGE.get_file(format!("assets/{name}{suffix}"));
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "the page has no such file");
    let plain = find("").ok_or_else(unknown)?;
    // Scripts, styles and images have a hash of their contents in their names.
    let lasting = "public, max-age=31536000, immutable";
    let (kind, caching) = match name.rsplit('.').next() {
        Some("js" | "mjs") => ("text/javascript; charset=utf-8", lasting),
        Some("css") => ("text/css; charset=utf-8", lasting),
        Some("svg") => ("image/svg+xml", lasting),
        Some("txt") => ("text/plain; charset=utf-8", "no-cache"),
        _ => return Err(unknown()),
    };
    let headers = [
        (header::CONTENT_TYPE, kind.to_owned()),
        (header::CACHE_CONTROL, caching.to_owned()),
        (header::VARY, "Accept-Encoding".to_owned()),
        // A worker obeys the policy that came with its script, not the page's.
        (header::CONTENT_SECURITY_POLICY, policy(visit.app.config.base_map.as_deref())),
    ];
    Ok(match find(".gz").filter(|_| visit.header(header::ACCEPT_ENCODING).is_some_and(has_gzip)) {
        Some(packed) => {
            (headers, [(header::CONTENT_ENCODING, "gzip")], packed.contents()).into_response()
        }
        None => (headers, plain.contents()).into_response(),
    })
}

fn has_gzip(accepted: &str) -> bool {
    accepted.split(',').any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, "q=1"));
        let weight = weight.trim().trim_start_matches("q=").parse::<f32>();
        name.trim().eq_ignore_ascii_case("gzip") && weight.is_ok_and(|weight| weight > 0.0)
    })
}

/// Lets the page reach this server and the base map's, and nothing else.
fn policy(base_map: Option<&str>) -> String {
    let map = base_map.and_then(origin).map(|origin| format!(" {origin}")).unwrap_or_default();
    format!(
        "default-src 'none'; script-src 'self'; worker-src 'self'; style-src 'self'; \
         img-src 'self' data: blob:{map}; connect-src 'self'{map}; \
         base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    )
}

/// The scheme, host and port of an address whose path may hold `{z}` and the like.
fn origin(address: &str) -> Option<String> {
    let (scheme, rest) = address.split_once("://")?;
    let uri: Uri = format!("{scheme}://{}", rest.split(['/', '?', '#']).next()?).parse().ok()?;
    let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
    let host = uri.host().filter(|host| !host.contains([';', ',', '*', '\'']))?;
    Some(format!("{scheme}://{host}{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_origin_of_the_base_map_is_let_in() {
        let tiles = "https://me@maps.example:8443/{z}/{x}/{y}.png?key=a;b";
        assert!(policy(Some(tiles)).contains("connect-src 'self' https://maps.example:8443;"));
        for address in ["/style.json", "https://a;script-src/x", "https://*/x", "https://a b/"] {
            assert_eq!(policy(Some(address)), policy(None), "{address}");
        }
    }

    #[test]
    fn gzip_is_sent_only_to_those_who_take_it() {
        assert!(has_gzip("br, gzip") && has_gzip("GZIP; q=0.5"));
        assert!(!has_gzip("identity") && !has_gzip("gzip;q=0"));
    }
}
