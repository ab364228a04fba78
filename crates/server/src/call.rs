//! What handlers take from a request: where it came in, its parameters, and who sent it.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use geostrata_access::Session;
use geostrata_core::backend::Arrival;

use crate::mount::Mount;
use crate::ops::Trace;
use crate::{App, Problem, Reply};

/// A body of up to this size is read in less time than it takes to hand it to another thread.
const BRIEF_BYTES: usize = 8 << 10;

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
    /// The same for the server as a whole.
    pub root: String,
    trace: Arc<Trace>,
}

/// A request from someone who has been let in. As an extractor, it answers 401 to anyone else.
#[derive(Clone)]
pub(crate) struct Call {
    pub visit: Visit,
    pub session: Session,
    pub arrival: Arrival,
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

    /// The caller's session; none if they sent no credentials and the server needs some.
    pub fn session(&self) -> Result<Option<Session>, Problem> {
        let session = crate::accounts::identify(self)?;
        if let Some(session) = &session {
            self.trace.user.get_or_init(|| session.name().to_owned());
        }
        Ok(session)
    }
}

impl Call {
    /// Does a request's work on a thread that may block: as a [read](Self::read) for GET and HEAD,
    /// and otherwise as a write, which is waited for however long it takes once it has its turn.
    pub async fn run(self, work: impl FnOnce(&Self) -> Reply + Send + 'static) -> Reply {
        if self.method.is_safe() {
            return self.read(work).await;
        }
        self.write(work).await
    }

    /// Does work that may commit.
    pub async fn write(self, work: impl FnOnce(&Self) -> Reply + Send + 'static) -> Reply {
        self.app.clone().turns.write(move || work(&self)).await
    }

    /// Fails unless it is from an admin who has an account.
    pub fn require_admin(&self) -> Result<(), Problem> {
        if self.session.is_anonymous() {
            return Err(Problem::stranger());
        }
        Ok(self.session.require(geostrata_access::Role::Admin)?)
    }

    /// Does work that changes nothing. It is interrupted when its time is up or its client has gone.
    pub async fn read(self, work: impl FnOnce(&Self) -> Reply + Send + 'static) -> Reply {
        self.app.clone().turns.read(move || self.arrival.serve(|| work(&self))).await
    }

    /// Does a write that `start` only queues, after reading a body of so many bytes.
    pub async fn queue<W: Future<Output: Send> + Send + 'static>(
        self,
        bytes: usize,
        start: impl FnOnce(&Self) -> Result<W, Problem> + Send + 'static,
    ) -> Result<W::Output, Problem> {
        let app = self.app.clone();
        let is_brief = bytes <= BRIEF_BYTES && !app.is_shared;
        let start = move || self.arrival.serve(|| start(&self));
        app.turns.queue(is_brief, start).await
    }
}

impl FromRequestParts<App> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let Mount { reference, prefix } =
            parts.extensions.get().cloned().expect("every request has been mounted");
        let trace = Trace::of(&parts.extensions).clone();
        let root =
            app.config.public_url.clone().unwrap_or_else(|| format!("http://{}", trace.host));
        let base = format!("{root}{prefix}");
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let (method, headers) = (parts.method.clone(), parts.headers.clone());
        Ok(Self {
            app: app.clone(),
            method,
            headers,
            query: query.into_owned().collect(),
            reference,
            base,
            root,
            trace,
        })
    }
}

impl FromRequestParts<App> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let visit = Visit::from_request_parts(parts, app).await?;
        let arrival = Arrival::now();
        let session = arrival.serve(|| visit.session())?.ok_or_else(Problem::stranger)?;
        Ok(Self { visit, session, arrival })
    }
}
