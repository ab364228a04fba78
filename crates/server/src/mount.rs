//! Every API is served for `default` at the root, and for any reference under `/versions/{name}/`.

use axum::extract::Request;
use axum::http::Uri;
use percent_encoding::percent_decode_str;

use crate::Problem;

/// The first segments of the APIs. A version's name may hold slashes, and ends before one of these.
const ROOTS: [&str; 8] =
    ["api", "changequeries", "data", "feed", "metadata", "oauth", "ogc", "tiles"];

/// Where in the server a request came in.
#[derive(Clone, Debug)]
pub(crate) struct Mount {
    /// The version, or a reference to its past.
    pub reference: String,
    /// The part of the path that named it, as it was sent.
    pub prefix: String,
}

pub(crate) async fn mount(mut request: Request) -> Result<Request, Problem> {
    let mut mount = Mount { reference: "default".to_owned(), prefix: String::new() };
    if let Some(rest) = request.uri().path().strip_prefix("/versions/") {
        let segments: Vec<&str> = rest.strip_suffix('/').unwrap_or(rest).split('/').collect();
        let is_root = |segment: &&&str| ROOTS.iter().any(|root| segment.eq_ignore_ascii_case(root));
        let length = 1 + segments[1..].iter().take_while(|segment| !is_root(segment)).count();
        let name = segments[..length].join("/");
        let reference = percent_decode_str(&name).decode_utf8();
        let reference = reference.map_err(|_| Problem::bad("the version's name is not UTF-8"))?;
        mount = Mount { reference: reference.into_owned(), prefix: format!("/versions/{name}") };
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let inner = format!("/{}{query}", rest[name.len()..].trim_start_matches('/'));
        *request.uri_mut() =
            inner.parse::<Uri>().map_err(|_| Problem::bad("the path is malformed"))?;
    }
    if let Some(spelled) = crate::edfi::respell(request.uri()) {
        *request.uri_mut() = spelled;
    }
    request.extensions_mut().insert(mount);
    Ok(request)
}
