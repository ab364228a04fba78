//! What all requests share, and the routes put together.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_request};
use axum::response::IntoResponse;
use axum::routing::get;
use geostrata_access::{Gate, Grant, Session};
use geostrata_core::Database;
use geostrata_model::Result;
use tokio::sync::watch;
use tower_http::catch_panic::CatchPanicLayer;

use crate::ops::{self, Monitor, Turns};
use crate::{Config, Problem, Reply, Visit};

/// What all requests share. It has no [`Database`], so handlers reach data only through a session.
#[derive(Clone)]
pub(crate) struct App(Arc<Shared>);

pub(crate) struct Shared {
    pub gate: Gate,
    pub config: Config,
    pub anonymous: Option<Session>,
    /// Turns true when the server is told to stop. Streams end then.
    pub stopping: watch::Sender<bool>,
    pub monitor: Monitor,
    pub turns: Turns,
    /// Whether reading the catalog may mean waiting for a server.
    pub is_shared: bool,
    /// The name of the sign-in cookie. Browsers share cookies between the ports of a host, so each
    /// database has its own.
    pub cookie: String,
}

impl std::ops::Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    pub fn new(db: Database, config: Config) -> Result<Self> {
        let (gate, config) = (Gate::new(db.clone()), config.checked()?);
        let tables = config.anonymous_tables.as_ref();
        let grants = tables.map(|tables| tables.iter().map(|table| Grant::new(table)).collect());
        Ok(Self(Arc::new(Shared {
            anonymous: config.anonymous.map(|role| gate.anonymous(role, grants)).transpose()?,
            stopping: watch::Sender::new(false),
            turns: Turns::new(&config.limits),
            is_shared: db.is_shared(),
            cookie: format!("strata-{:.8}", db.token()?.to_string()),
            monitor: Monitor::new(db),
            gate,
            config,
        })))
    }

    /// Every route, as it is below a version's root.
    pub fn routes() -> Router<Self> {
        Router::new()
            .route("/", get(root))
            .merge(crate::accounts::routes())
            .merge(crate::api::routes())
            .merge(crate::edfi::routes())
            .merge(crate::ogc::routes())
            .merge(crate::ops::routes())
            .merge(crate::tiles::routes())
            .merge(crate::web::routes())
    }

    pub fn router(&self) -> Router {
        let routes = Self::routes()
            .fallback(async || {
                Problem::new(StatusCode::NOT_FOUND, "there is nothing at this address")
            })
            .layer(from_fn_with_state(self.clone(), ops::answer_once))
            .layer(map_request(ops::note_route))
            .layer(DefaultBodyLimit::max(self.config.limits.body))
            .with_state(self.clone());
        // These see a request before it is routed, the last one first.
        Router::new()
            .fallback_service(routes)
            .layer(from_fn_with_state(self.clone(), ops::limit_body))
            .layer(map_request(crate::mount::mount))
            .layer(CatchPanicLayer::custom(|panic| Problem::panicked(panic).into_response()))
            .layer(from_fn_with_state(self.clone(), ops::check_source))
            .layer(from_fn_with_state(ops::cors(&self.config), ops::share))
            .layer(from_fn_with_state(self.clone(), ops::frame))
            .layer(ops::gzip())
    }
}

async fn root(visit: Visit, headers: HeaderMap) -> Reply {
    let accept = headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    let mut response = if accept.is_some_and(|accept| accept.contains("text/html")) {
        crate::web::page(&visit)
    } else {
        crate::edfi::discovery(visit)?
    };
    response.headers_mut().append(header::VARY, HeaderValue::from_static("accept"));
    Ok(response)
}
