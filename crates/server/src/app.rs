//! What all requests share, and the routes put together.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use geostrata_access::{Gate, Session};
use geostrata_core::Database;
use geostrata_model::Result;
use tokio::sync::watch;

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
}

impl std::ops::Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    pub fn new(db: Database, config: Config) -> Result<Self> {
        let gate = Gate::new(db);
        let anonymous = config.anonymous.map(|role| gate.anonymous(role, None)).transpose()?;
        Ok(Self(Arc::new(Shared { gate, config, anonymous, stopping: watch::Sender::new(false) })))
    }

    pub fn router(&self) -> Router {
        let routes = Router::new()
            .route("/", get(root))
            .merge(crate::api::routes())
            .merge(crate::edfi::routes())
            .merge(crate::feed::routes())
            .merge(crate::ogc::routes())
            .merge(crate::sql::routes())
            .merge(crate::tiles::routes())
            .merge(crate::web::routes())
            .fallback(async || {
                Problem::new(StatusCode::NOT_FOUND, "there is nothing at this address")
            })
            .layer(DefaultBodyLimit::max(self.config.limits.body))
            .with_state(self.clone());
        // The version is taken off the path before the routes see it.
        Router::new()
            .fallback_service(routes)
            .layer(axum::middleware::map_request(crate::mount::mount))
    }
}

async fn root(State(app): State<App>, visit: Visit, headers: HeaderMap) -> Reply {
    let accept = headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    if accept.is_some_and(|accept| accept.contains("text/html")) {
        crate::web::page(&app)
    } else {
        crate::edfi::discovery(visit)
    }
}
