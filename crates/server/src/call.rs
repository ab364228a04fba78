//! What handlers take from a request: where it came in, its parameters, and who sent it.

use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use geostrata_access::Session;

use crate::mount::Mount;
use crate::{App, Problem, Reply};

/// A request from anyone.
#[derive(Clone)]
pub(crate) struct Visit {
    pub app: App,
    pub method: Method,
    pub headers: HeaderMap,
    /// The query's names and values, in order.
    pub query: Vec<(String, String)>,
    /// The version that the path names, or a reference to its past.
    pub reference: String,
    /// The absolute address of that version's root, without a slash at the end.
    pub base: String,
}

/// A request from someone who has been let in. As an extractor, it answers 401 to anyone else.
#[derive(Clone)]
pub(crate) struct Call {
    pub visit: Visit,
    pub session: Session,
}

impl std::ops::Deref for Call {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.visit
    }
}

impl Visit {
    /// A header that is text.
    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// A query parameter.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// A query parameter that has to parse, if it is there.
    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        let wrong = |text| Problem::bad(format!("{text:?} is not a valid value for {name}"));
        self.text(name).map(|text| text.parse().map_err(|_| wrong(text))).transpose()
    }

    /// The caller's session; none if they sent no credentials and the server needs some.
    pub fn session(&self) -> Result<Option<Session>, Problem> {
        let Some(authorization) = self.header(header::AUTHORIZATION) else {
            return Ok(self.app.anonymous.clone());
        };
        let token =
            authorization.split_once(' ').filter(|(how, _)| how.eq_ignore_ascii_case("bearer"));
        let session = self.app.gate.session(token.map_or("", |(_, token)| token.trim()))?;
        let unknown = "the token is unknown, expired or revoked";
        session.map(Some).ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, unknown))
    }
}

impl Call {
    /// Does a request's work on a thread that may block.
    pub async fn run(self, work: impl FnOnce(&Self) -> Reply + Send + 'static) -> Reply {
        let failed = |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed");
        tokio::task::spawn_blocking(move || work(&self)).await.map_err(failed)?
    }
}

impl FromRequestParts<App> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let Mount { reference, prefix } =
            parts.extensions.get().cloned().expect("every request has been mounted");
        let host = parts.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let base = format!("http://{}{prefix}", host.unwrap_or("localhost"));
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let (method, headers) = (parts.method.clone(), parts.headers.clone());
        Ok(Self {
            app: app.clone(),
            method,
            headers,
            query: query.into_owned().collect(),
            reference,
            base,
        })
    }
}

impl FromRequestParts<App> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let visit = Visit::from_request_parts(parts, app).await?;
        let needed = || Problem::new(StatusCode::UNAUTHORIZED, "this needs credentials");
        Ok(Self { session: visit.session()?.ok_or_else(needed)?, visit })
    }
}
